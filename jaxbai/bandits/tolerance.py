"""Which arms count as a success: those whose gap is at most ε."""

import warnings
from typing import Any

import numpy as np

from jaxbai.bandits.prior import Arms, Prior, typical_of
from jaxbai.errors import InputError, InputWarning
from jaxbai.inputs import checks, typed
from jaxbai.inputs.limits import MAX_MEAN

Epsilon = float | str  # a gap, or a share of the best mean such as "10%"


class ShareOfBest(float):
    """ε under a prior: each trial allows this `share` of its own best mean.

    As a number it is the gap that the prior's typical instance allows.
    """

    share: float


def is_within(best: Any, means: Any, epsilon: Any) -> Any:
    """In float32 0.4 - 0.3 exceeds 0.1, hence the slack. Centred means lie below 0."""
    gaps = best - means
    slack = (abs(best) - means * (means < 0).astype(means.dtype)) * 2.0**-22
    return (gaps == 0) | ((epsilon > 0) & (gaps <= epsilon + slack))


def good_arms(means: Any, epsilon: Any) -> Any:
    """The arms within `epsilon` of the best."""
    return is_within(means.max(), means, epsilon)


def epsilon_as_gap(epsilon: Epsilon, best_mean: Any, bounded: bool = True) -> Any:
    """It is traced if it is a share of a traced mean, and otherwise a float."""
    if not isinstance(epsilon, str):
        return float(checks.between("epsilon", epsilon, 0, 1 if bounded else MAX_MEAN))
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


def checked_epsilon(epsilon: Epsilon, arms: Arms, is_typical: bool = False) -> float:
    """A user's ε as a gap, with a warning if it makes failure impossible.

    `is_typical` says that a bandit stands for a prior.
    """
    if isinstance(epsilon, ShareOfBest):
        return epsilon
    bandit = typical_of(arms)
    best, known = np.asarray(bandit.means).max(), np.asarray(bandit.centred_means)
    gap = epsilon_as_gap(epsilon, abs(best), bandit.bounded)
    if is_typical or isinstance(arms, Prior):
        if isinstance(epsilon, str):
            gap = ShareOfBest(gap)
            gap.share = epsilon_as_gap(epsilon, 1)
    elif np.ptp(known) and good_arms(known, gap).all():
        hint = "" if isinstance(epsilon, str) else " For a share of the best mean, give '10%'."
        message = (
            f"epsilon is {gap:g}, and every arm is within that of the best mean, {best:g}, "
            f"so every trial is a success.{hint}"
        )
        warnings.warn(message, InputWarning, 3)
    return gap
