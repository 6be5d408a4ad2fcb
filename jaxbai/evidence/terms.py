"""What a verdict must allow for, and the units of its rewards."""

import math
from dataclasses import dataclass
from typing import Any

from jaxbai.errors import InputError, unknown
from jaxbai.evidence.pairs import checked_budget, log_risk
from jaxbai.inputs import checks

_OPPOSITE = {"up": "down", "down": "up", None: None}


@dataclass(frozen=True)
class Terms:
    """The options of `verdict`, checked."""

    budget: float
    confidence: float
    only: str | None
    epsilon: float
    lower_is_better: bool
    bounds: tuple[float, float]

    @staticmethod
    def of(
        budget: Any = 0,
        confidence: Any = 0.95,
        only: Any = None,
        epsilon: Any = 0,
        lower_is_better: Any = False,
        bounds: Any = None,
    ) -> "Terms":
        log_risk(confidence)
        if only not in (None, "up", "down"):
            raise unknown("value of only", only, ("up", "down"))
        low, high = checks.bounds((0, 1) if bounds is None else bounds)
        if not 0 <= checks.real("epsilon", epsilon) < high - low:
            raise InputError(f"epsilon is {epsilon}; give a number from 0 to below {high - low:g}.")
        return Terms(
            budget=checked_budget("budget", budget),
            confidence=float(confidence),
            only=only,
            epsilon=float(epsilon),
            lower_is_better=checks.flag("lower_is_better", lower_is_better),
            bounds=(low, high),
        )

    @property
    def width(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @property
    def as_tested(self) -> tuple[str | None, float]:
        """`only` and `epsilon` for rewards from 0 to 1, of which more is better."""
        only = _OPPOSITE[self.only] if self.lower_is_better else self.only
        return only, self.epsilon / self.width

    def log_odds(self, tests: int) -> float:
        """The log evidence that a test needs, if so many share the chance of an error."""
        return math.log(max(tests, 1)) - log_risk(self.confidence)
