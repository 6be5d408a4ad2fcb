"""Which arms count as a success: those whose gap is at most ε."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from jaxbai.errors import InputError, InputWarning
from jaxbai.inputs import checks, typed

Epsilon = float | str  # a gap, or a share of the best mean such as "10%"


def good_arms(means: Any, epsilon: Any) -> Any:
    """The arms within `epsilon` of the best. In float32 0.4 - 0.3 exceeds 0.1, hence the slack."""
    gaps, slack = means.max() - means, means.max() * 2.0**-22
    return (gaps == 0) | ((epsilon > 0) & (gaps <= epsilon + slack))


def epsilon_as_gap(epsilon: Epsilon, best_mean: Any) -> Any:
    """It is traced if it is a share of a traced mean, and otherwise a float."""
    if not isinstance(epsilon, str):
        return float(checks.between("epsilon", epsilon, 0, 1))
    if not epsilon.rstrip().endswith("%"):
        raise InputError(
            f"epsilon is {epsilon!r:.80}; give a number such as 0.01, or a share of the best mean "
            "such as '10%'."
        )
    name = "epsilon's percentage"
    share = checks.between(name, typed.number(epsilon.rstrip()[:-1], name), 0, 100) / 100
    if checks.is_traced(best_mean):
        return float(share) * best_mean
    return float(checks.exact("The share", share) * checks.exact("The best mean", best_mean))


def checked_epsilon(epsilon: Epsilon, means: Float[Array, " arms"]) -> float:
    """A user's ε as a gap, with a warning if it makes failure impossible."""
    known = np.asarray(means)
    gap = epsilon_as_gap(epsilon, known.max())
    if np.ptp(known) and good_arms(known, gap).all():
        hint = "" if isinstance(epsilon, str) else " For a share of the best mean, give '10%'."
        message = (
            f"epsilon is {gap:g}, and every arm is within that of the best mean, {known.max():g}, "
            f"so every trial is a success.{hint}"
        )
        warnings.warn(message, InputWarning, 3)
    return gap
