"""The laws that a mode's trials are drawn from: enough of them to cover its likely scenarios."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit, rel_entr

from jaxbai.rare.explore import Explored, joined, take
from jaxbai.rare.failure_modes import FailureMode
from jaxbai.rare.host_game import HostGame
from jaxbai.rare.laws import MOST_TILT, log_odds_of_tail, shares_summing_to
from jaxbai.rare.saddle import Saddle
from jaxbai.rare.scenarios import Scenarios
from jaxbai.rare.trials import Proposal, log_ratio

_MOST_PROPOSALS = 16
_COVERED = 1.0  # nats by which a proposal may serve a scenario worse than the scenario's own would
_MISSED = 5.0  # likewise, past which trials would hardly ever find the scenario


class Cover(NamedTuple):
    """A mode's proposals, the untilted game first, and whether they miss a likely scenario."""

    proposals: list[Proposal]
    incomplete: bool


def cover(
    rng: np.random.Generator, host_game: HostGame, found: Explored, log_likeliest_mode: float
) -> Cover:
    """Scenarios matter against `log_likeliest_mode`, the least that its chance can be."""
    mode, groups = found.mode, found.groups
    paths = [mode.as_sampled(group.saddle.path) for group in groups]
    own = [_proposals(host_game, mode, *group) for group in groups]

    def served(proposals: list[Proposal]) -> Float[np.ndarray, " scenarios"]:
        pairs = zip(proposals, paths, strict=True)
        return np.concatenate([log_ratio(rng, host_game, each, path) for each, path in pairs])

    candidates, merit = joined(own), np.concatenate([group.merit for group in groups])
    # An unlikely scenario can bear heavier weights, unless it stands for one of many like arms.
    needed, log_arms = served(own), np.log(host_game.sizes[0])
    if found.log_bound > -np.inf:
        bounds = np.concatenate([group.saddle.log_bound for group in groups])
        likeliest = max(found.log_bound, log_likeliest_mode - (found.log_most - found.log_bound))
        needed -= np.maximum(likeliest - bounds - log_arms, 0)
    proposals = [Proposal.untilted(mode.phases, host_game.sizes[0])]
    deficit = np.full(len(merit), np.inf)
    while len(proposals) <= _MOST_PROPOSALS and (deficit > _COVERED).any():
        waiting = np.flatnonzero(deficit > _COVERED)
        scenario = waiting[merit[waiting].argmax()]
        proposals.append(take(candidates, [scenario]))
        deficit = np.minimum(deficit, needed - served([proposals[-1]] * len(paths)))
        deficit[scenario] = 0
    matters = merit > merit.max() - log_arms - _MISSED
    return Cover(proposals, bool((deficit[matters] > _MISSED).any()))


def _proposals(
    host_game: HostGame, mode: FailureMode, scenarios: Scenarios, saddle: Saddle
) -> Proposal:
    """Each scenario's tilts. Other arms may stand in for those that it lifts past the cut."""
    pushes, lifts, chances = saddle.pushes.copy(), *np.zeros((2, *saddle.pushes.shape))
    good = len(mode.dropped_in)
    for phase in set(mode.dropped_in):
        level = saddle.levels[phase].clip(1e-12, 1 - 1e-12)
        active, kept = saddle.active[phase, good:], saddle.sides[phase, good:] > 0
        shown = np.where(active, saddle.scores[phase, good:], host_game.means[good:, None])
        # An arm's unpushed mean is taken as that of the coin which its push brings to the level.
        pushed = kept & (pushes[phase, good:] > 0)
        means = np.where(pushed, expit(logit(level) - pushes[phase, good:]), shown)
        means = means.clip(1e-15, 1 - 1e-15)
        lift = logit(level) - logit(means)
        cost = rel_entr(level, means) + rel_entr(1 - level, 1 - means)
        odds = log_odds_of_tail(cost * host_game.expected_pulls[phase], lift)
        # An arm that could do better than the scenario's own has a scenario of its own.
        odds = np.where(kept, odds, np.minimum(odds, np.where(kept, odds, np.inf).min(0)))
        # Any arm can stand in that is active when the score starts to count.
        eligible = host_game.parts.score.counted(saddle.active)[phase, good:] > 0
        for scenario in range(len(level)):
            count, counted = int(kept[:, scenario].sum()), eligible[:, scenario]
            chances[phase, good:, scenario] = shares_summing_to(count, odds[:, scenario], counted)
        lifts[phase, good:] = np.where(kept & ~pushed, 0, lift.clip(0, MOST_TILT / 2))
        pushes[phase, good:] = pushes[phase, good:].clip(None, 0)
    chances = np.where(lifts > 0, chances, 0)
    return Proposal(pushes, lifts, chances, saddle.levels, saddle.price, scenarios.key_shifts)
