"""95% intervals for shares of the trials and for means, which count the engines' own error in."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from jaxbai.bisection import bisected
from jaxbai.engine.simulation import Simulation

# The tests hold the binomial sampler's effect on a race between L arms to this times √L.
SAMPLER_BIAS = 1.5e-5
# A bias of a quarter of a standard error takes less than one point from an interval's level.
_HARMLESS = 1 / 4
UNSEEN = 2  # An interval allows for one more trial with so many times the most that was seen.
_SUMS_ERROR = 2.0**-21  # This is what float32 may leave in a tile's mean, as a share of its terms.
_HALVINGS = 128  # They leave every digit of a quantile as small as 1e-22.


class Rates(NamedTuple):
    """Shares of the trials.

    Attributes:
        share: the share itself.
        low, high: the ends of its 95% interval.
    """

    share: Float[np.ndarray, "*shape"]
    low: Float[np.ndarray, "*shape"]
    high: Float[np.ndarray, "*shape"]


class Means(NamedTuple):
    """Averages over the trials.

    Attributes:
        mean: the average itself.
        low, high: the ends of its 95% interval.
    """

    mean: Float[np.ndarray, "*shape"]
    low: Float[np.ndarray, "*shape"]
    high: Float[np.ndarray, "*shape"]


def engine_bias(game: Simulation) -> float:
    """How far the engine may move a chance p, in units of one trial's deviation, √(p(1 - p))."""
    if game.arms == 1:
        return 0.0
    return SAMPLER_BIAS * math.sqrt(game.arms) + 2 * game.rounding_effect()


def effective_trials(trials: Any, bias: float) -> Any:
    """How many exact trials these are worth. However many they are, that is below 1/bias²."""
    return trials / np.maximum(1, 1 + trials * bias**2 - _HARMLESS**2)


def rates(counts: Any, trials: Any, bias: float = 0.0) -> Rates:
    """Clopper-Pearson intervals from the effective trials. They hold even for counts of 0."""
    worth = effective_trials(trials, bias) / trials
    hits, misses = (worth * np.asarray(each, float) for each in (counts, trials - counts))
    low = np.where(hits > 0, beta_quantile(np.where(hits > 0, hits, 1), misses + 1, 0.025), 0.0)
    high = np.where(misses > 0, beta_quantile(hits + 1, np.where(misses > 0, misses, 1), 0.975), 1)
    return Rates(np.asarray(counts, float) / trials, low, high)


def means_within(total: Any, squares: Any, most: Any, trials: int, bias: float = 0.0) -> Means:
    """For a quantity from 0 to `most`, from its sum and that of its squares.

    Each end is that of a Bayesian bootstrap with one more trial at 0 or at `most` (Gaffke, 2005),
    by the Beta law of the same mean and variance. With just two values that is Clopper-Pearson, and
    it allows for a large value that no trial has shown yet.
    """
    mean, count = np.asarray(total, float) / trials, effective_trials(trials, bias)
    if not np.any(most):
        return Means(mean, mean, mean)
    sums, squares = count * mean / most, count * np.asarray(squares, float) / (trials * most**2)

    def end(added: int, level: float) -> Float[np.ndarray, "*shape"]:
        share = np.asarray((sums + added) / (count + 1)).clip(0, 1)
        widest = share * (1 - share)
        # Rounding may take the variance below what the added trial alone gives.
        least = (share - added) ** 2 / (count + 1)
        variance = np.clip((squares + added) / (count + 1) - share**2, least, widest)
        is_open = variance > 0
        size = (count + 2) * widest / np.where(is_open, variance, 1) - 1
        shapes = (np.where(is_open, size * side, 1) for side in (share, 1 - share))
        return most * np.where(is_open, beta_quantile(*shapes, level), share)  # type: ignore[call-arg]

    return Means(mean, np.minimum(end(0, 0.025), mean), np.maximum(end(1, 0.975), mean))


def open_means(moments: Any, trials: int, bias: float, signed: bool = False) -> Means:
    """For a quantity whose limit may lie far beyond anything seen, as that of regret does.

    `moments` has its sum, that of its squares and its largest size, on a last axis. The interval
    allows for one more trial of twice that size. A `signed` quantity may be as far below 0.
    """
    total, squares, largest = np.moveaxis(np.asarray(moments, float), -1, 0)
    most = UNSEEN * largest
    shift = most * signed
    shifted = total + trials * shift, squares + shift * (2 * total + trials * shift)
    _, low, high = means_within(*shifted, np.where(most > 0, most + shift, 1), trials, bias)
    mean, rounding = total / trials, _SUMS_ERROR * largest
    ends = np.maximum(low - shift - rounding, -shift), high - shift + rounding
    return Means(mean, *(np.where(most > 0, end, mean) for end in ends))


def beta_quantile(a: Any, b: Any, level: float) -> Float[np.ndarray, "*shape"]:
    """SciPy's quantile, checked against its CDF: 1.17's is far off at a shape of 1,000."""
    a, b = np.broadcast_arrays(a, b)
    quantile = np.array(scipy.special.betaincinv(a, b, level))
    wrong = ~(abs(scipy.special.betainc(a, b, quantile) - level) < min(1e-6, 1e-4 * level))
    if wrong.any():
        ends = np.zeros(wrong.sum()), np.ones(wrong.sum())
        _, quantile[wrong] = bisected(
            lambda x: scipy.special.betainc(a[wrong], b[wrong], x) < level, *ends, _HALVINGS
        )
    return quantile
