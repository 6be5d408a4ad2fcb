"""One search: train from generic starts, then choose among the results on the true simulator."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxbai.adversaries.mixing import Mixing
from jaxbai.engine.game import Game
from jaxbai.engine.tiles import tile_size, tiles_abreast
from jaxbai.estimation.runner import Job, run_jobs
from jaxbai.sampling.bits import Stream
from jaxbai.search import family
from jaxbai.search.evolution import evolve
from jaxbai.search.training import train_relaxed, train_scored

_RELAXED_RESTARTS, _RELAXED_STEPS = 16, 150
_SCORED_RESTARTS, _SCORED_STEPS = 2, 100
_MOST_TRAINING_TRIALS = 2_048
_MOST_ROOM = 32  # which is also about how many attacks are measured side by side
_RACE = ((1, 12), (6, 4), (32, 2))  # a round's trials in batches, and how many attacks go on
_LATER_BATCHES = 12 * 6 + 7 * 6 + 4 * 32  # in the rounds that follow the first
_GRADIENT_COST = 2  # of a trial with its gradient, in plain trials
_CLEAR = 0.01  # an outcome this far from certain gives true trials a usable gradient
_VISIBLE = 1e-3
_EASY_WORK = {"counts": 500, "steps": 125}  # per trial; harder games get fewer trials


def affordable(game: Game, trials: int, least: int) -> int:
    """`trials`, halved until a costly game takes about as long as the paper's."""
    work = int(game.horizon) if game.engine == "steps" else game.arms * max(1, game.phases)
    while work > _EASY_WORK[game.engine] and trials >= 2 * least:
        work, trials = work // 2, trials // 2
    return trials


def _room(game: Game) -> int:
    """How many times a CPU's trials an accelerator needs to be kept busy by a search."""
    return max(1, min(_MOST_ROOM, tiles_abreast(game) // _MOST_ROOM))


def _batch_trials(game: Game) -> int:
    return affordable(game, 4_096, min(tile_size(game), 512)) * _room(game)


def _training_trials(game: Game) -> int:
    trials = affordable(game, _MOST_TRAINING_TRIALS, 64 if game.slow_trials else 256)
    return min(trials, tile_size(game)) * _room(game)


@dataclass
class Searcher:
    """`game`'s own adversary is ignored. `curves` collects each stage's payoff by step."""

    game: Game
    paid: Float[np.ndarray, " arms"]
    target: int | None
    root: Stream
    optimizer: Any = None
    curves: dict[str, Float[np.ndarray, "restarts steps"]] = field(default_factory=dict)
    _streams_used: int = 0

    @property
    def has_choice(self) -> bool:
        """Whether one attack can do better than another."""
        return any(self.game.budget) and bool(np.ptp(self.paid))

    def fresh_stream(self) -> Stream:
        """Trials that nothing before has seen."""
        self._streams_used += 1
        words = np.random.SeedSequence([*map(int, self.root), self._streams_used]).generate_state(2)
        return Stream(*words)

    def starts(self) -> list[Mixing]:
        return _distinct(family.starting_points(self.game, self.paid, self.target))

    def work(self) -> tuple[Game, int]:
        """A game, and about how many of its trials would take as long as one search."""
        starts = self.starts()
        game = self.game.against(starts[0])
        batches = len(starts) + _LATER_BATCHES
        climbed = _GRADIENT_COST * _SCORED_RESTARTS * _SCORED_STEPS * _training_trials(game)
        return game, (batches * _batch_trials(game) + climbed) * self.has_choice

    def fixed_attacks(self, extra: list[Mixing] | None = None) -> list[Mixing]:
        """Attacks that ignore history, best first."""
        starts = self.starts() + (extra or [])
        if not self.has_choice:
            return starts[:1]
        game = self.game.against(starts[0])
        tied = self._race(starts, _RACE[:1], keep_ties=True)
        pool = self._race(tied[: _RACE[0][1]], _RACE[1:2])
        # The relaxation finds a slope where true trials show none, and tries more restarts,
        # which matters when there is more to decide than how to drop one arm.
        one_victim = self.target is None and (self.paid < self.paid.max()).sum() == 1
        if game.engine == "counts" and not (one_victim and self._signal(pool[0]) > _CLEAR):
            pool = self._race(self._relax(tied) + pool, _RACE[:2])
        if self._signal(pool[0]) > 0:
            log_odds = [family.to_log_odds(attack, game) for attack in pool[:_SCORED_RESTARTS]]
            pool = pool[:3] + self._polish(log_odds)
        return self._race(pool, _RACE[1:])

    def adaptive_attacks(self, fixed: Mixing) -> list[Mixing]:
        seed = int(self.fresh_stream().high)
        starts = family.adaptive_starts(fixed, self.game, self.paid)
        start = starts[int(np.argmax(self._payoffs([family.plain(each) for each in starts], 8)))]
        measure = partial(self._payoffs, batches=1)
        attack, self.curves["adaptive"] = evolve(start, measure, self.optimizer, seed)
        return self._race([fixed, family.plain(start), attack], _RACE[2:])

    def _payoffs(self, attacks: list[Mixing], batches: int) -> Float[np.ndarray, " attacks"]:
        """Mean payoffs on fresh trials that the attacks share."""
        games, root = [self.game.against(attack) for attack in attacks], self.fresh_stream()
        trials = batches * _batch_trials(games[0])
        tallies = dict(run_jobs([Job(game, root, 0, trials) for game in games]))
        return np.array([tallies[i].outputs @ self.paid / trials for i in range(len(games))])

    def _race(self, attacks: list[Mixing], rounds: Any, keep_ties: bool = False) -> list[Mixing]:
        """Successive halving, best first. Earlier attacks win ties."""
        attacks = _distinct(attacks)
        for batches, survivors in rounds:
            payoffs = self._payoffs(attacks, batches)
            order = np.argsort(-payoffs, kind="stable")
            if keep_ties and len(order) > survivors:
                survivors = int((payoffs >= payoffs[order[survivors - 1]]).sum())
            attacks = [attacks[index] for index in order[:survivors]]
        return attacks

    def _signal(self, attack: Mixing) -> float:
        """How far from certain the outcome is where training would start from `attack`."""
        softened = family.plain(family.to_log_odds(attack, self.game))
        share = self._payoffs([softened], 1)[0] / self.paid.max()
        return min(share, 1 - share)

    def _relax(self, starts: list[Mixing]) -> list[Mixing]:
        # Ties can leave more starts than restarts, so take them evenly.
        chosen = np.linspace(0, len(starts) - 1, _RELAXED_RESTARTS).round().astype(int)
        log_odds = [family.to_log_odds(starts[index], self.game) for index in chosen]
        ends, curves = train_relaxed(
            log_odds, self.game.against(starts[0]), self.paid, self.optimizer, _RELAXED_STEPS
        )
        self.curves["relaxed"] = curves
        # Far below the critical budget every cold payoff is 0, so rank by the last that shows.
        visible = np.flatnonzero(curves.max(0) > _VISIBLE * self.paid.max())
        order = np.argsort(-curves[:, visible.max(initial=0)], kind="stable")
        return self._attacks([ends[index] for index in order])

    def _polish(self, starts: list[Mixing]) -> list[Mixing]:
        game = self.game.against(starts[0])
        trials = _training_trials(game)
        ends, self.curves["score"] = train_scored(
            starts, game, self.paid, self.fresh_stream(), self.optimizer, _SCORED_STEPS, trials
        )
        return self._attacks(ends)

    def _attacks(self, log_odds: list[Mixing]) -> list[Mixing]:
        return [
            a for end in map(family.plain, log_odds) for a in (family.rounded(end, self.game), end)
        ]


def _distinct(attacks: list[Mixing]) -> list[Mixing]:
    def content(attack: Mixing) -> bytes:
        return b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(attack))

    return list({content(attack): attack for attack in attacks}.values())
