"""Trials of one mode under a mixture of proposals, each weighted by its likelihood ratio."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, log_expit, logit, logsumexp

from jaxbai.rare.elimination import Challengers, overtake
from jaxbai.rare.failure_modes import FailureMode
from jaxbai.rare.host_game import HostGame
from jaxbai.rare.laws import PerTrial, TotalLaw, tilted
from jaxbai.rare.phase import (
    Carryover,
    PhaseStart,
    PlayedPhase,
    Tilt,
    at_slots,
    by_rank,
    pull,
    tilts_of,
)

ByArm = Float[np.ndarray, "phases arms #trials"]
Lifted = Bool[np.ndarray, "phases arms trials"]

_SURE = 1e-6  # a chance this close to 0 or 1 is treated as that


class Proposal(NamedTuple):
    """Pushes on each phase's scores, towards its level, and a price on the budget.

    Each arm also gets its entry of `lifts` with its entry of `chances`, so that one proposal
    covers every choice among similar arms. `key_shifts` make blocks come early or late.
    """

    pushes: ByArm
    lifts: ByArm
    chances: ByArm
    levels: Float[np.ndarray, "phases #trials"]
    price: Float[np.ndarray, " #trials"]
    key_shifts: ByArm

    @staticmethod
    def untilted(phases: int, arms: int) -> "Proposal":
        none = np.zeros((phases, arms, 1))
        return Proposal(none, none, none, none[:, 0], np.zeros(1), none)

    @property
    def odds(self) -> ByArm:
        """The log-odds of each lift."""
        return logit(
            np.select([self.chances < _SURE, self.chances > 1 - _SURE], [0, 1], self.chances)
        )

    def tilts(self, host_game: HostGame, lifted: np.ndarray) -> list[Tilt]:
        """Each phase's tilt, by rank."""
        by_phase = tilts_of(host_game, self.pushes + lifted * self.lifts, self.levels)
        return [Tilt(*pair, self.price) for pair in zip(*by_phase, strict=True)]


class Batch(NamedTuple):
    """The trials that fail in one mode. `credit` is the chance that each proposal made each."""

    log_weights: PerTrial
    credit: Float[np.ndarray, "proposals trials"]
    keys: ByArm


def play(
    rng: np.random.Generator,
    host_game: HostGame,
    mode: FailureMode,
    proposals: list[Proposal],
    shares: Float[np.ndarray, " proposals"],
    trials: int,
) -> Batch:
    """Each trial is drawn from one proposal, and weighted against the mixture of them all."""
    picks = rng.choice(len(proposals), trials, p=shares)
    drawn = Proposal(
        *(np.concatenate(each, -1)[..., picks] for each in zip(*proposals, strict=True))
    )
    lifted = rng.random(drawn.chances.shape) < expit(drawn.odds)
    keys = drawn.key_shifts + (rng.normal(size=lifted.shape) if host_game.budget else 0)
    path, log_boosts, in_mode = _path(rng, host_game, mode, drawn.tilts(host_game, lifted), keys)
    path, log_boosts, picks, lifted, keys = jax.tree.map(
        lambda array: array[..., in_mode], (path, log_boosts, picks, lifted, keys)
    )
    logs = np.zeros((len(proposals), len(picks)))
    for number, proposal in enumerate(proposals if len(picks) else []):
        shifts = proposal.key_shifts
        logs[number] = np.log(shares[number]) + (shifts * (keys - shifts / 2)).sum((0, 1))
        logs[number] += log_ratio(rng, host_game, proposal, path, (picks == number, lifted))
    mixture = logsumexp(logs, 0)
    return Batch(log_boosts - mixture, np.exp(logs - mixture), keys)


def _path(
    rng: np.random.Generator, host_game: HostGame, mode: FailureMode, tilts: list[Tilt], keys: ByArm
) -> tuple[list[PlayedPhase], PerTrial, Bool[np.ndarray, " trials"]]:
    """The phases, the log-weight of their boosts, and which trials fail in this mode."""
    trials, path = keys.shape[-1], []
    ranks = np.tile(np.arange(host_game.sizes[0])[:, None], trials)
    left, carryover = np.full(trials, host_game.budget), Carryover(host_game, trials)
    log_boosts, in_mode = np.zeros(trials), np.ones(trials, bool)
    for phase in range(mode.phases):
        start = PhaseStart.of(host_game, phase, ranks, at_slots(keys[phase], ranks), left)
        tilt, keep = _at_slots(tilts[phase], start), host_game.sizes[phase + 1]
        pulled = pull(host_game.cells, start, tilt, left, rng)
        left = left - pulled.spent
        carried, pulls = carryover.carried(ranks)
        pulls += pulled.pulls.sum(0)
        divisors, tie_breaks = host_game.divisors(phase, pulls), rng.random(ranks.shape)
        used = pulled.pulls.any((1, 2)) | (np.arange(len(pulled.pulls)) == 0) * (
            not pulled.pulls.any()
        )
        n, p = pulled.pulls[used], start.law.shows_one[used]
        boosted, ones = mode.boosted_slots(phase, len(ranks)), np.zeros(ranks.shape)
        unboosted = ~boosted
        ones[unboosted] = rng.binomial(
            n[:, unboosted], tilted(p[:, unboosted], tilt.per_one[unboosted])
        ).sum(0)
        if boosted.any():
            scores = ((carried + ones) / divisors)[unboosted]
            mark = scores.max(0)
            mark_tie = np.where(scores == mark, tie_breaks[unboosted], 0).max(0)
            rest = (each[boosted] for each in (carried, divisors, tie_breaks))
            others = Challengers(TotalLaw(n[:, boosted], p[:, boosted]), *rest)
            ones[boosted], log_weight = overtake(rng, others, mark, mark_tie, keep)
            log_boosts += log_weight
        path.append(PlayedPhase(start, pulled, ones, np.tile(boosted[:, None], trials)))
        carryover.close_phase(ranks, carried + ones, pulls)
        kept = np.sort(np.lexsort((tie_breaks, (carried + ones) / divisors), axis=0)[-keep:], 0)
        ranks = np.take_along_axis(ranks, kept, 0)
        in_mode &= mode.agrees_with(phase, ranks)
    return path, log_boosts, in_mode


def log_ratio(
    rng: np.random.Generator,
    host_game: HostGame,
    proposal: Proposal,
    path: list[PlayedPhase],
    known: tuple[Bool[np.ndarray, " trials"], Lifted] | None = None,
) -> PerTrial:
    """The logarithm of a path's chance under a proposal over its true chance, boosts apart.

    Summing over every set of lifted arms would take too long. So one set is drawn from what the
    path suggests, and its term is divided by the chance of that draw, which leaves the estimate
    unbiased. `known` marks the trials that this proposal made, and holds their own sets.
    """
    priors, total = proposal.odds, np.zeros(path[0].ones.shape[-1])
    lifted = priors > 0
    for cut in np.flatnonzero(np.isfinite(priors).any((1, 2))).tolist():
        prior, unsure = priors[cut], np.isfinite(priors[cut])
        odds = prior + _evidence(host_game, proposal, path, cut)
        drawn = rng.random(odds.shape) < expit(odds)
        drawn = drawn if known is None else np.where(known[0], known[1][cut], drawn)
        signs = np.where(drawn, 1, -1)
        before, after = (log_expit(signs * np.where(unsure, each, 0)) for each in (prior, odds))
        total += (before - after).sum(0)
        lifted = np.where((np.arange(len(priors)) == cut)[:, None, None], drawn, lifted)
    for played, tilt in zip(path, proposal.tilts(host_game, lifted), strict=True):
        if tilt.per_one.any() or tilt.per_pull.any() or tilt.price.any():
            total += played.log_ratio(host_game.cells, _at_slots(tilt, played.start))
    return total


def _evidence(
    host_game: HostGame, proposal: Proposal, path: list[PlayedPhase], cut: int
) -> Float[np.ndarray, "arms trials"]:
    """The log-likelihood ratio that a path gives for each arm's lift past one phase's cut."""
    phases, arms, _ = proposal.chances.shape
    evidence, here = np.zeros((arms, path[0].ones.shape[-1])), np.arange(phases) == cut
    options = (np.where(here[:, None, None], end, proposal.chances) for end in (0, 1))
    by_option = (proposal.tilts(host_game, each) for each in (proposal.chances, *options))
    for played, *tilts in zip(path, *by_option, strict=True):
        if (tilts[1].per_one != tilts[2].per_one).any():
            gains = played.evidence(host_game.cells, *(_at_slots(t, played.start) for t in tilts))
            evidence += by_rank(gains, played.start.ranks, arms)
    return evidence


def _at_slots(tilt: Tilt, start: PhaseStart) -> Tilt:
    per_one, per_pull = (at_slots(each, start.ranks) for each in (tilt.per_one, tilt.per_pull))
    return Tilt(per_one, per_pull, tilt.price)
