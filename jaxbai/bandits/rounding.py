"""How far the steps engine's rounding can move a comparison of two arms.

Rewards are summed in whole units, so that decimals tie exactly, and one pull's chances are
multiples of 2**-31. A law with finer detail loses it, and a game whose result would show the loss
is refused.
"""

from typing import Any

import numpy as np
import scipy
from jaxtyping import Float

from jaxbai.bandits.sums import ONE

HALF_UNIT = 0.5 / ONE
Pair = Float[np.ndarray, "2"]  # the better arm, then its rival

_TERMS = 2_001  # A longer sum over the counts of 1s is taken at so many evenly spaced points.


def rounded(rewards: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.round(np.asarray(rewards, np.float64) * ONE) / ONE


def rounded_chances(chances: Any) -> Any:
    return chances * 2.0**31 // 1 / 2.0**31


def chance_grid_effect(heads: Any, tails: Any, pulls: Any) -> Any:
    """The effect of rounding Bernoulli means. It takes NumPy's arrays or JAX's."""
    xp = heads.__array_namespace__()
    pair = xp.stack([heads.argmax(), xp.where(heads < heads.max(), heads, -1).argmax()])
    heads, tails = heads[pair], tails[pair]
    rarer = xp.minimum(heads, tails)
    gap = xp.where(heads[1] > 0.5, tails[1] - tails[0], heads[0] - heads[1])
    shift = xp.where(gap > 0, (rarer - rounded_chances(rarer)).sum(), 0)
    deviation = xp.sqrt((heads * tails).sum() / pulls) + 1e-30
    nearest = xp.clip((gap - shift) / deviation, 0, 10)
    # Where an arm seldom shows its rarer reward at all, only the changed pulls can matter.
    return shift / 2 * xp.minimum(xp.exp(-(nearest**2) / 2) / deviation, pulls)


def moved_gap_effect(means: Pair, rounded_means: Pair, variances: Pair, pulls: int) -> float:
    """The effect of rounding that changes the gap between the arms, by a normal approximation."""
    gap, shift = means[0] - means[1], abs(np.diff(rounded_means - means)[0])
    if not gap or not shift:
        return 0.0
    deviation = np.sqrt(variances.sum() / pulls) + 1e-300
    nearest = max(gap - shift, 0) / deviation
    return float(min(0.5, 0.4 * shift / deviation * np.exp(-(min(nearest, 40) ** 2) / 2)))


def false_tie_effect(
    zeros: Pair, ones: Pair, shapes: Float[np.ndarray, "2 2"], pulls: int
) -> float:
    """The effect of ties between Beta totals whose every reward rounds to 0 or to 1.

    `zeros` and `ones` are the chances of that, and `shapes` holds each arm's two parameters. The
    reward that lies farthest from its end would have settled such a tie. It is a given one with
    a chance in proportion to the parameter for that end.
    """
    counts, stride = np.linspace(0, pulls, min(pulls + 1, _TERMS), retstep=True)
    ways = (
        scipy.special.gammaln(pulls + 1)
        - scipy.special.gammaln(counts + 1)
        - scipy.special.gammaln(pulls - counts + 1)
    )
    log_ties = (
        2 * ways
        + scipy.special.xlogy(counts, ones.prod())
        + scipy.special.xlogy(pulls - counts, zeros.prod())
    )
    (low, high), (rival_low, rival_high) = shapes
    wins = (pulls - counts) * low + counts * rival_high
    losses = (pulls - counts) * rival_low + counts * high
    widths = np.where((counts == 0) | (counts == pulls), 1, stride)
    return float(abs(np.sum(widths * np.exp(log_ties) * (wins / (wins + losses + 1e-300) - 0.5))))
