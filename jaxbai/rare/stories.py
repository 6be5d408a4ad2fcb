"""Stories of how a route might come about.

A story settles what makes the problem of the likeliest failure lumpy: which arms survive each
phase, the order of the blocks, and roughly how fast the budget goes. Arrays have stories on their
last axis.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbai.rare.host_game import BySlot, HostGame
from jaxbai.rare.laws import tilted
from jaxbai.rare.phase import Carryover, PhaseStart, Tilt, at_slots, pull
from jaxbai.rare.routes import Route

ByArm = Float[np.ndarray, "phases arms stories"]

_END_OF_ORDER = 2.5  # in standard deviations of a block's key
_MUTATION = 0.25


class Stories(NamedTuple):
    favour: Float[np.ndarray, "arms stories"]  # added to an arm's score when survivors are picked
    luck: ByArm  # the same, for one phase
    keys: ByArm  # the blocks come in the order of `keys + key_shifts`
    key_shifts: ByArm
    price: Float[np.ndarray, " stories"]  # where the search for the budget's price starts
    pushes: ByArm  # the sizes of the pushes on the scores, where their search starts

    @staticmethod
    def random(
        rng: np.random.Generator, host_game: HostGame, route: Route, count: int
    ) -> "Stories":
        """Only a few arms are singled out in each, most often those that attacks single out."""
        arms, good = host_game.sizes[0], len(route.dropped_in)
        shape, rate = (route.phases, arms, count), np.full((arms, 1), min(0.4, 1.5 / arms))
        rate[[*range(good + 1), max(host_game.target, 0)]] = 0.4
        # A quarter of the stories take everything as it comes.
        unusual = rng.random(count) < 0.75

        def sometimes(values: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
            return values * (rng.random(values.shape) < chance) * unusual

        ends = _END_OF_ORDER * rng.choice([-1, -1, 1], shape)
        return Stories(
            favour=sometimes(rng.normal(1, 2, shape[1:]), rate),
            luck=sometimes(rng.normal(0, 1, shape), rate / 2),
            keys=rng.normal(size=shape),
            key_shifts=sometimes(ends, rate * host_game.cells.ordered * (host_game.budget > 0)),
            price=sometimes(rng.laplace(0, 2, count), 0.7 * (host_game.budget > 0)),
            pushes=sometimes(rng.exponential(1, shape), rate),
        )

    def varied(self, rng: np.random.Generator, fresh: "Stories") -> "Stories":
        """Each story with some of its choices taken from a fresh one."""
        mixed = (
            np.where(rng.random(own.shape) < _MUTATION, new, own)
            for own, new in zip(self, fresh, strict=True)
        )
        return Stories(*mixed)


class Chapter(NamedTuple):
    """A story's phase. `sides` is 1 where a score must reach the cut, and -1 where it must not."""

    start: PhaseStart
    sides: BySlot


def chapters(host_game: HostGame, route: Route, stories: Stories) -> list[Chapter]:
    """Arms survive by their expected scores, except where the route or the story says otherwise."""
    count, told = len(stories.price), []
    ranks = np.tile(np.arange(host_game.sizes[0])[:, None], count)
    left, carryover = np.full(count, float(host_game.budget)), Carryover(host_game, count)
    for phase in range(route.phases):
        keys = at_slots(stories.keys[phase] + stories.key_shifts[phase], ranks)
        # The search may save budget that this pass spends, so the attack's chances are kept.
        start = PhaseStart.of(host_game, phase, ranks, keys, np.array(host_game.budget))
        tilt = Tilt(np.zeros(ranks.shape), np.zeros(ranks.shape), stories.price)
        pulled = pull(host_game.cells, start, tilt, left, None)
        left = left - pulled.spent
        totals, pulls = carryover.carried(ranks)
        totals += (pulled.pulls * tilted(start.law.shows_one, tilt.per_one)).sum(0)
        pulls += pulled.pulls.sum(0)
        carryover.close_phase(ranks, totals, pulls)
        merit = totals / host_game.divisors(phase, pulls)
        merit += at_slots(stories.favour + stories.luck[phase], ranks)
        alive, dropped = route.alive(phase), route.dropped_slots(phase)
        merit[:alive], merit[dropped] = np.inf, -np.inf
        kept = np.sort(np.argsort(-merit, 0, kind="stable")[: host_game.sizes[phase + 1]], 0)
        # Once the last good arm is out, it doesn't matter who else is.
        sides = np.full(ranks.shape, -1.0 if phase + 1 < route.phases else 0.0)
        sides[dropped] = -1
        np.put_along_axis(sides, kept, 1, 0)
        told.append(Chapter(start, sides))
        ranks = np.take_along_axis(ranks, kept, 0)
    return told
