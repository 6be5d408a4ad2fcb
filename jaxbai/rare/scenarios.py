"""The discrete choices within a failure mode.

Finding the likeliest failure is a mixed discrete and continuous problem. A scenario fixes the
discrete part: which arms survive each phase, the order of the blocks, and roughly how fast the
budget goes. `saddle` then solves the continuous part. Arrays have scenarios on their last axis.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbai.rare.failure_modes import FailureMode
from jaxbai.rare.host_game import BySlot, HostGame
from jaxbai.rare.laws import tilted
from jaxbai.rare.phase import Carryover, PhaseStart, Tilt, at_slots, pull

ByArm = Float[np.ndarray, "phases arms scenarios"]

_END_OF_ORDER = 2.5  # in standard deviations of a block's key
_MUTATION = 0.25


class Scenarios(NamedTuple):
    favour: Float[np.ndarray, "arms scenarios"]  # added to an arm's score when survivors are picked
    luck: ByArm  # the same, for one phase
    keys: ByArm  # the blocks come in the order of `keys + key_shifts`
    key_shifts: ByArm
    price: Float[np.ndarray, " scenarios"]  # where the search for the budget's price starts
    pushes: ByArm  # the sizes of the pushes on the scores, where their search starts

    @staticmethod
    def random(
        rng: np.random.Generator, host_game: HostGame, mode: FailureMode, count: int
    ) -> "Scenarios":
        """Only a few arms are singled out in each, most often those that attacks single out."""
        arms, good = host_game.sizes[0], len(mode.dropped_in)
        shape, rate = (mode.phases, arms, count), np.full((arms, 1), min(0.4, 1.5 / arms))
        rate[[*range(good + 1), max(host_game.target, 0)]] = 0.4
        # A quarter of the scenarios take everything as it comes.
        unusual = rng.random(count) < 0.75

        def sometimes(values: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
            return values * (rng.random(values.shape) < chance) * unusual

        ends = _END_OF_ORDER * rng.choice([-1, -1, 1], shape)
        return Scenarios(
            favour=sometimes(rng.normal(1, 2, shape[1:]), rate),
            luck=sometimes(rng.normal(0, 1, shape), rate / 2),
            keys=rng.normal(size=shape),
            key_shifts=sometimes(ends, rate * host_game.cells.ordered * (host_game.budget > 0)),
            price=sometimes(rng.laplace(0, 2, count), 0.7 * (host_game.budget > 0)),
            pushes=sometimes(rng.exponential(1, shape), rate),
        )

    def varied(self, rng: np.random.Generator, fresh: "Scenarios") -> "Scenarios":
        """Each scenario with some of its choices taken from a fresh one."""
        mixed = (
            np.where(rng.random(own.shape) < _MUTATION, new, own)
            for own, new in zip(self, fresh, strict=True)
        )
        return Scenarios(*mixed)


class ScenarioPhase(NamedTuple):
    """`sides` is 1 for an arm whose score must reach the cut, and -1 for one whose must not."""

    start: PhaseStart
    sides: BySlot


def phases_of(host_game: HostGame, mode: FailureMode, scenarios: Scenarios) -> list[ScenarioPhase]:
    """Arms survive by their expected scores, unless the mode or the scenario says otherwise."""
    count, phases = len(scenarios.price), []
    ranks = np.tile(np.arange(host_game.sizes[0])[:, None], count)
    left, carryover = np.full(count, float(host_game.budget)), Carryover(host_game, count)
    for phase in range(mode.phases):
        keys = at_slots(scenarios.keys[phase] + scenarios.key_shifts[phase], ranks)
        # The search may save budget that this pass spends, so the attack's chances are kept.
        start = PhaseStart.of(host_game, phase, ranks, keys, np.array(host_game.budget))
        tilt = Tilt(np.zeros(ranks.shape), np.zeros(ranks.shape), scenarios.price)
        pulled = pull(host_game.cells, start, tilt, left, None)
        left = left - pulled.spent
        totals, pulls = carryover.carried(ranks)
        totals += (pulled.pulls * tilted(start.law.shows_one, tilt.per_one)).sum(0)
        pulls += pulled.pulls.sum(0)
        carryover.close_phase(ranks, totals, pulls)
        merit = totals / host_game.divisors(phase, pulls)
        merit += at_slots(scenarios.favour + scenarios.luck[phase], ranks)
        alive, dropped = mode.alive(phase), mode.dropped_slots(phase)
        merit[:alive], merit[dropped] = np.inf, -np.inf
        kept = np.sort(np.argsort(-merit, 0, kind="stable")[: host_game.sizes[phase + 1]], 0)
        # Once the last good arm is out, it doesn't matter who else is.
        sides = np.full(ranks.shape, -1.0 if phase + 1 < mode.phases else 0.0)
        sides[dropped] = -1
        np.put_along_axis(sides, kept, 1, 0)
        phases.append(ScenarioPhase(start, sides))
        ranks = np.take_along_axis(ranks, kept, 0)
    return phases
