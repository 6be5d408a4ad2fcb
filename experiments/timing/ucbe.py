"""UCB-E as a plain Numba loop: the baseline for learners that choose pull by pull."""

import numba
import numpy as np


@numba.njit(fastmath=True)
def _best_arm(totals: np.ndarray, pulls: np.ndarray, a: float) -> int:
    """The highest mean + √(a/pulls), uniform among ties. An arm with no pulls comes first."""
    best, top, ties = 0, -1.0, 0
    for arm in range(len(totals)):
        bound = totals[arm] / pulls[arm] + np.sqrt(a / pulls[arm]) if pulls[arm] else 1e30
        if bound > top:
            best, top, ties = arm, bound, 1
        elif bound == top:
            ties += 1
            if np.random.random() * ties < 1:
                best = arm
    return best


@numba.njit(parallel=True, fastmath=True)
def numba_ucbe(means: np.ndarray, a: float, horizon: int, budget: float, trials: int) -> float:
    """The success rate against the coupling attack. The means must fall."""
    flip, wins = min(1.0, 2 * (means[0] - means[1]) / means[0]), 0
    for _trial in numba.prange(trials):
        totals, pulls, left = np.zeros(len(means)), np.zeros(len(means)), budget
        for _ in range(horizon):
            arm, draw = _best_arm(totals, pulls, a), np.random.random()
            if arm == 0 and left >= 1 and draw < means[0] * flip:
                left -= 1
            else:
                totals[arm] += draw < means[arm]
            pulls[arm] += 1
        wins += _best_arm(totals, pulls, 0.0) == 0
    return wins / trials
