"""The least horizon that `certify` proves to be enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

from jaxbai.design.round_numbers import FINELY, ROUGHLY, least_round, log_of
from jaxbai.engine.game import Game
from jaxbai.goals import Goal
from jaxbai.guarantee.certificate import Guarantor
from jaxbai.inputs.limits import MAX_HORIZON

LEAST_MEASURED_FAILURE = Fraction(1, 10_000)  # Rarer failure takes too many trials to place.
_ONE_BY_ONE = 24  # Right above the least horizon, ties and rounded phases can still undo a proof.
_USUAL_GAIN = 0.6  # The simulated horizon is first sought at this share of the analytic one.
# A simulated bound covers one horizon. So that those just above it are likely to be enough too, it
# takes the budget of a horizon that is longer by this share, and this share more of its margin.
_STRIDE, _SPARE_MARGIN = 0.02, 0.5
# In a game this short ties matter, so it checks a run of so many horizons.
_SHORT, _NEXT = 1_000, 4


@dataclass
class GuaranteedHorizon:
    """Success doesn't simply rise with the horizon: it drops each time the budget gains a flip.

    So the analytic bound is checked for longer horizons too, at ever wider steps, each with the
    budget of the next.
    """

    game_at: Callable[[int], Game]
    goal: Goal
    level: Fraction
    shortest: int
    _guarantors: dict[tuple[int, ...], Guarantor] = field(default_factory=dict)

    def least(self, guess: float) -> float:
        least_of = partial(least_round, log_allowed=self._log_allowed, least=self.shortest)
        analytic = least_of(self._analytic, guess=guess, most=MAX_HORIZON, resolution=ROUGHLY)
        longest = int(min(analytic, MAX_HORIZON))
        guarantor, budget = self._range(longest, longest)
        may_simulate = not (
            1 - self.level < LEAST_MEASURED_FAILURE or guarantor.analytic(budget).exact
        )
        if may_simulate and self._forecast(longest) <= self._log_allowed:
            guess = min(guess, longest) if analytic == math.inf else _USUAL_GAIN * longest
            near = least_of(self._forecast, guess=guess, most=longest, resolution=ROUGHLY)
            least = least_of(self._simulated, guess=near, most=longest, resolution=FINELY)
            while least < min(_SHORT, longest) and any(
                self._simulated(int(least) + x) > self._log_allowed for x in range(_NEXT)
            ):
                least += 1
            if least < longest and self._analytic(int(least)) > self._log_allowed:
                return least
        return self._from_then_on(longest)

    def _range(self, first: int, last: int) -> tuple[Guarantor, Any]:
        """Neighbouring horizons often give the same phases, and then share their guarantees."""
        game = self.game_at(first)
        key = tuple(game.host_lengths.tolist())
        guarantor = self._guarantors.setdefault(key, Guarantor(game, self.goal))
        return guarantor, self.game_at(min(last, MAX_HORIZON)).budget

    def _with_room(self, horizon: int) -> tuple[Guarantor, Any]:
        return self._range(horizon, horizon + max(int(_STRIDE * horizon), _ONE_BY_ONE))

    @cached_property
    def _log_allowed(self) -> float:
        allowed = 1 - self.level
        return math.log(allowed.numerator) - math.log(allowed.denominator)

    def _analytic(self, first: int, width: int = 1) -> float:
        """The logarithm of a bound on failure, like the next two. It covers `width` horizons."""
        guarantor, budget = self._range(first, first + width - 1)
        return guarantor.analytic(budget).log10_failure * math.log(10)

    def _forecast(self, horizon: int) -> float:
        guarantor, budget = self._with_room(horizon)
        return log_of(guarantor.forecast(budget))

    def _simulated(self, horizon: int) -> float:
        guarantor, budget = self._with_room(horizon)
        proved = guarantor.at(budget)
        return log_of(proved.failure + _SPARE_MARGIN * proved._margin)

    def _from_then_on(self, guess: float) -> float:
        """The least horizon from which the analytic bound proves every range, or infinity."""
        unproved: int | None = 0
        while unproved is not None:
            ends = max(self.shortest, unproved + 1), MAX_HORIZON
            least = least_round(self._analytic, self._log_allowed, unproved or guess, *ends)
            unproved = None if least == math.inf else self._first_unproved(int(least))
        return least

    def _first_unproved(self, start: int) -> int | None:
        """The first horizon from `start` on that lacks a proof. It takes ever wider ranges."""
        first, width = start, 1
        while first <= MAX_HORIZON:
            if self._analytic(first, width) <= self._log_allowed:
                first += width
                width *= 1 if first < start + _ONE_BY_ONE else 4
            elif width == 1:
                return first
            else:
                width //= 2
        return None
