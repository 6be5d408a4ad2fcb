"""Draws from tilted laws, with their exact likelihood ratios.

This is NumPy's float64 on the host. A weight is an exponential of sums as large as 1e6, and the
engine's sampler is accurate to 1e-5 in probability, not in the logarithm of a far tail.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, gammaln, log_ndtr, logit, xlog1py, xlogy

Counts = Int[np.ndarray, "classes *slots trials"]
Chances = Float[np.ndarray, "classes *slots trials"]
PerTrial = Float[np.ndarray, " trials"]

MOST_TILT = 25.0
_NEWTON_STEPS = 6


def growth(p: Chances, tilt: np.ndarray) -> Chances:
    """E[exp(tilt·X)] for a coin X that shows 1 with chance p."""
    return (1 - p) + p * np.exp(tilt)


def tilted(p: Chances, tilt: np.ndarray) -> Chances:
    raised = p * np.exp(tilt)
    return raised / ((1 - p) + raised)


def log_pmf(count: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    ways = gammaln(n + 1) - gammaln(count + 1) - gammaln(n - count + 1)
    return ways + xlogy(count, p) + xlog1py(n - count, -p)


def log_odds_of_tail(cost: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """Roughly the log-odds of passing a level, from the tilt that reaches it and its divergence."""
    z = np.sign(tilt) * np.sqrt(2 * np.maximum(cost, 0))
    return log_ndtr(-z) - log_ndtr(z)


def shares_summing_to(count: int, odds: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Every log-odds raised by one amount, until `count` of the `counted` arms are expected."""
    if count <= 0 or count >= counted.sum():
        return np.full(odds.shape, float(count > 0))
    among = odds[counted]
    lift, stride = -np.partition(among, -count, 0)[-count], (np.log(len(among)) + 6) / 2
    for _ in range(7):
        lift = lift + np.where(expit(among + lift).sum(0) < count, stride, -stride)
        stride /= 2
    return expit(odds + np.maximum(lift, 0))


class TotalLaw(NamedTuple):
    """An arm's total: a sum of binomials, one for each class of step."""

    n: Counts
    p: Chances

    def reach(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tilt that brings the expected total to `level`, and the log-odds of passing it."""
        n, p = self
        certain, free = (n * (p == 1)).sum(0), (n * ((p > 0) & (p < 1))).sum(0)
        goal = np.clip(level - certain, 0.25, np.maximum(free - 0.25, 0.25))
        inside, scale = np.where(p < 1, n, 0), np.maximum(free, 1)
        tilt = np.zeros(level.shape)
        # Newton's method on the log-odds of the mean is exact in one step for one class.
        for _ in range(_NEWTON_STEPS if len(n) > 1 else 1):
            q = tilted(p, tilt)
            mean = np.clip((inside * q).sum(0) / scale, 1e-15, 1 - 1e-15)
            slope = (inside * q * (1 - q)).sum(0) / (scale * mean * (1 - mean))
            step = (logit(goal / scale) - logit(mean)) / np.maximum(slope, 0.2)
            tilt = np.where(free > 0, np.clip(tilt + step, -MOST_TILT, MOST_TILT), 0)
        cost = tilt * goal - (inside * np.log(growth(p, tilt))).sum(0)
        odds = log_odds_of_tail(cost, tilt)
        hopeless = -(1e3 + 2 * np.abs(odds).max())
        odds = np.where(level >= certain + free + 0.5, hopeless, odds)
        return tilt, np.where(level <= certain - 0.5, MOST_TILT, odds)

    def draw(
        self, rng: np.random.Generator, level: np.ndarray, tilt: PerTrial, boost: PerTrial
    ) -> tuple[np.ndarray, PerTrial]:
        """The total and its log-weight. With chance `boost` it is made to reach `level`.

        It needs only to get just past the level, so its widest class is then drawn as a geometric
        excess, and the others under `tilt`. A plain tilt would overshoot, at a cost that
        multiplies over the arms.
        """
        n, p = self
        variance = n * p * (1 - p)
        is_main = np.arange(len(n))[:, None] == variance.argmax(0)
        main_n, main_p, main_variance = ((x * is_main).sum(0) for x in (n, p, variance))
        boost = np.where(main_variance > 0, boost, 0.0)
        boosted = rng.random(len(boost)) < boost
        counts = rng.binomial(n, np.where(boosted, tilted(p, tilt), p))

        others = (counts * ~is_main).sum(0)
        least = np.maximum(level - others, 0)
        main_p = np.clip(main_p, 1e-300, 1 - 1e-16)
        slope = np.log((least + 1) / np.maximum(main_n - least, 0.5)) - logit(main_p)
        rate = (slope + np.sqrt(slope**2 + 4 / np.maximum(main_variance, 0.25))) / 2
        rate = np.clip(rate, 1e-7, MOST_TILT)
        excess = np.floor(rng.standard_exponential(len(boost)) / rate).astype(np.int64)
        main = np.minimum(np.where(boosted, least + excess, (counts * is_main).sum(0)), main_n)

        with np.errstate(divide="ignore"):
            # The excess stops at the last step, which takes the geometric's whole tail.
            log_step = np.where(main < main_n, np.log(-np.expm1(-rate)), 0.0)
            log_excess = log_step - rate * np.maximum(main - least, 0)
            log_excess = np.where(main >= np.minimum(least, main_n), log_excess, -np.inf)
            if_boosted = log_excess - log_pmf(main, main_n, main_p)
            if_boosted += tilt * others - (n * ~is_main * np.log(growth(p, tilt))).sum(0)
            return others + main, -np.logaddexp(np.log1p(-boost), np.log(boost) + if_boosted)
