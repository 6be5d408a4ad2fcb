"""`Mixing` attacks of one layout: their starts, their log-odds and their rounding."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, logit

from jaxbai.adversaries.mixing import DIRECTIONS, Mixing
from jaxbai.engine.game import Game
from jaxbai.inputs import checks
from jaxbai.search.family import SIZES, Aim, Family, with_fields
from jaxbai.search.mixing.layouts import Layout, evenly, layouts_for

# The starts try so many times at which to begin spending, and the variations try so many.
_STARTING_PERIODS, _MOST_PERIODS = 32, 128
_MOST_DEPTHS = 12  # The variations try so many choices of how many arms to lower.
_UNPHASED_SEGMENTS = 8
_EVEN_PACES = (8, 32)  # These multiples of the slow rate spread the budget over most of a game.
# Training starts with chances no nearer to 0 or 1 than this, so that they have a gradient.
_SOFT_FLIPS, _SOFT_ACT = (0.02, 0.98), 0.95
_NEARLY_NEVER, _NEARLY_ALWAYS = 0.15, 0.85  # Past these, a trained chance is rounded.
_PATTERNS = (  # when to act, by the victim's draw and then the rival's
    np.ones((2, 2)),
    np.array([[0.0, 0.0], [1.0, 0.0]]),
)
_OTHER_DRAWS, _PROBED_PHASES = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]]]), 8

Sides = tuple[Bool[np.ndarray, " columns"], Bool[np.ndarray, " columns"]]  # lowered, and raised


def table_families(game: Game, aim: Aim) -> list["MixingFamily"]:
    layouts = layouts_for(game, aim.payoffs, aim.target, aim.only)
    periods = _STARTING_PERIODS if len(layouts) == 1 else _STARTING_PERIODS // 4
    sizes = (None,) if game.bandit.binary or aim.flips_only else SIZES
    return [MixingFamily(game, layout, aim.only, periods, sizes) for layout in layouts]


@dataclass(frozen=True, eq=False)
class MixingFamily(Family):
    """A start waits for a period and then spends at full rate, or spends at an even rate.

    A period is a phase or, for a learner without phases, a segment of time. With `only`, the table
    for the other direction is 0 and is never trained.
    """

    game: Game
    layout: Layout
    only: str | None
    starting_periods: int
    sizes: tuple[float | None, ...]

    @property
    def can_relax(self) -> bool:
        """Whether the smooth relaxation can play these attacks."""
        is_tiered = self.layout.tiers is not None and len(self.layout.tiers) > 0
        return (
            not is_tiered
            and self.game.is_phased
            and self.game.against(self.example()).engine == "counts"
        )

    def starts(self) -> list[Mixing]:
        timings, sides = self._timings(self.starting_periods), self._sides(self.layout.first_depths)
        choices = product(timings, _PATTERNS, sides, self.layout.first_targets)
        return [
            self._attack(timing * pattern, down, up, arm, self.sizes[0])
            for timing, pattern, (down, up), arm in choices
        ]

    def variations(self, attack: Mixing) -> list[Mixing]:
        act, down, up = map(np.asarray, (attack.act, attack.down, attack.up))
        timing, pattern = (
            act.max((2, 3), keepdims=True),
            act[-1, -1] / max(act[-1, -1].max(), 1e-30),
        )
        acts = [each * pattern for each in self._timings(_MOST_PERIODS)]
        acts += [timing * each for each in _PATTERNS]
        depths = np.geomspace(1, self.layout.columns, _MOST_DEPTHS).round()
        arm, size = attack.target, attack.size
        return [
            *(self._attack(each, down, up, arm, size) for each in acts),
            *(self._attack(act, *both, arm, size) for both in self._sides(np.unique(depths))),
            *(self._attack(act, down, up, each, size) for each in self.layout.targets),
            *(self._attack(act, down, up, arm, each) for each in self.sizes),
        ]

    def probes(self, attack: Mixing) -> list[Mixing]:
        """Small steps toward acting more or less, which show whether a gradient can gain."""
        act, found = np.asarray(attack.act), []
        rates = self._slow_rate * np.array([1, 4]) * len(act)
        for phase in evenly(list(range(len(act))), _PROBED_PHASES):
            own, is_phase = act[phase], (np.arange(len(act)) == phase)[:, None, None, None]
            wider = [np.maximum(own, 0.3 * own.max() * draws) for draws in _OTHER_DRAWS]
            rows = [own / 2, *wider] if own.any() else [min(1, 4 * r) * act[-1] for r in rates]
            found += [
                with_fields(attack, {"act": np.float32(np.where(is_phase, x, act))}) for x in rows
            ]
        return found

    def parameters(self, attack: Mixing) -> dict[str, np.ndarray]:
        """The tables' log-odds. Where the attack rested, it now acts too rarely to waste much."""
        ranges = {"act": (self._slow_rate / 8, _SOFT_ACT), "down": _SOFT_FLIPS, "up": _SOFT_FLIPS}
        return {
            name: logit(np.clip(np.asarray(getattr(attack, name)), *ranges[name])).astype(
                np.float32
            )
            for name in ("act", *([self.only] if self.only else DIRECTIONS))
        }

    @staticmethod
    def with_parameters(attack: Mixing, parameters: dict[str, Any]) -> Mixing:
        chance: Any = jax.nn.sigmoid if checks.is_traced(parameters) else expit
        return with_fields(attack, {name: chance(odds) for name, odds in parameters.items()})

    def rounded(self, attack: Mixing) -> Mixing:
        """A trained attack, with its near-certainties made certain."""
        tables = {}
        floors = {"act": self._slow_rate, "down": _NEARLY_NEVER, "up": _NEARLY_NEVER}
        for name, floor in floors.items():
            table = np.asarray(getattr(attack, name))
            tables[name] = np.where(table < floor, 0, np.where(table > _NEARLY_ALWAYS, 1, table))
        return with_fields(attack, tables)

    def _sides(self, depths: Iterable[int]) -> list[Sides]:
        """Lower the best arms, raise the rival or all the rest, or do both."""
        column, found = np.arange(self.layout.columns), {}
        is_rival = column == self.layout.rival_column
        # A target is never lowered, and nor is the rival when it has the only column.
        never_lowered = is_rival & (self.layout.targets != [None] or self.layout.tiers is not None)
        for depth in depths:
            best = (np.cumsum(~never_lowered) <= depth) & ~never_lowered
            none = np.zeros_like(best)
            for raised, lowered in product((~best, none, is_rival & ~best), (best, none)):
                lowered, raised = lowered & (self.only != "up"), raised & (self.only != "down")
                found[lowered.tobytes(), raised.tobytes()] = lowered, raised
        return [both for both in found.values() if np.any(both)] or list(found.values())

    @property
    def _periods(self) -> tuple[int, int]:
        """The numbers of phases and of segments."""
        return max(1, self.game.phases), 1 if self.game.learner.in_batches else _UNPHASED_SEGMENTS

    @property
    def _slow_rate(self) -> float:
        """A rate of acting that would spend at most a quarter of the budget over the game."""
        return float(np.clip(0.25 * self.game.budget.whole / self.game.horizon, 1e-9, 0.05))

    def _timings(self, most: int) -> list[Float[np.ndarray, "phases segments 1 1"]]:
        periods = np.arange(np.prod(self._periods)).reshape(*self._periods, 1, 1)
        waits = [periods >= first for first in evenly(list(range(periods.size)), most)]
        return waits + [
            np.full(periods.shape, min(1, pace * self._slow_rate)) for pace in _EVEN_PACES
        ]

    def example(self) -> Mixing:
        none = np.zeros(self.layout.columns)
        never = np.zeros((*self._periods, 2, 2))
        return self._attack(never, none, none, self.layout.targets[0], self.sizes[0])

    def _attack(
        self, act: np.ndarray, down: np.ndarray, up: np.ndarray, target: Any, size: Any
    ) -> Mixing:
        shape = *self._periods, self.layout.columns
        sides = (np.broadcast_to(side, shape).astype(np.float32) for side in (down, up))
        return Mixing(act, *sides, target=target, tiers=self.layout.tiers, size=size)
