"""How much of its budget an adversary can land on random pulls that it doesn't see (Lemmas 5 to 8).

A *hit* is a shift of the arm that is then pulled. Each bound here is a tail mean: the mean of the
highest share of some law. An adversary can't pass it more often than that share, even by gambling
on whole flips while it is behind and switching to tiny shifts once it is ahead.
"""

import math
from functools import cache

import numpy as np
import scipy
from jaxtyping import Float

from jaxbai.guarantee.premises import Premises

# The table of Poisson tail means has these means, and tails whose share is exp(-depth). A mean or
# a depth is rounded up to the next entry, and a depth past the table gives no limit.
_LEAST_MEAN, _ROWS_AN_OCTAVE, _OCTAVES = 2.0**-12, 8, 44
_SUMMED_OCTAVES = 25  # Larger means lose digits, and take Bernstein's bound.
_COLUMNS_A_UNIT, _DEEPEST = 8, 14
_ROUNDING = 1e-6  # It covers the table's own error, and the priorities of ties.


def most_exposure(premises: Premises, risk: float) -> float:
    """The adversary's exposure over the whole game passes this with a chance of at most `risk`."""
    flips = math.ceil(premises.budget)
    return (
        flips * scipy.special.gammaincc(flips + 1, scipy.special.gammainccinv(flips, risk)) / risk
    )


def most_hits(
    rng: np.random.Generator,
    movable: Float[np.ndarray, "trials slots"],
    chance: Float[np.ndarray, "#trials slots"],
    steps: int,
    exposures: Float[np.ndarray, " exposures"],
) -> Float[np.ndarray, "exposures trials slots"]:
    """Independent limits on the slots' hits, given how many of their pulls were `movable`."""
    exposed = exposures[:, None, None]
    means = movable * (exposed / np.maximum((steps + 1) * chance, exposed))
    rows = np.ceil(_ROWS_AN_OCTAVE * np.log2(np.maximum(means / _LEAST_MEAN, 1))).astype(np.intp)
    depths = rng.standard_exponential(movable.shape).clip(max=_DEEPEST + 1)
    columns = (_COLUMNS_A_UNIT * depths).astype(np.intp)
    return np.minimum(means + _poisson_excesses()[rows, columns], movable + _ROUNDING)


@cache
def _poisson_excesses() -> Float[np.ndarray, "means depths"]:
    """A Poisson law's tail mean less its mean, which rises with the mean and with the depth."""
    octaves = np.arange(_ROWS_AN_OCTAVE * _OCTAVES + 1)[:, None] / _ROWS_AN_OCTAVE
    means = _LEAST_MEAN * 2**octaves
    depths = np.arange(1, _COLUMNS_A_UNIT * _DEEPEST + 1) / _COLUMNS_A_UNIT
    excesses = np.sqrt(2 * means * depths) + depths / 3
    means, shares = means[: _ROWS_AN_OCTAVE * _SUMMED_OCTAVES], np.exp(-depths)
    # Any cut gives at least the tail mean, and the tail's own edge gives just that.
    z = -scipy.special.ndtri(shares)
    cuts = np.add.outer([-2, -1, 0], np.rint(means + z * np.sqrt(means) + z * z / 6)).clip(0)
    reached = np.where(cuts > 0, scipy.special.pdtrc((cuts - 1).clip(0), means), 1)
    above = means * reached - cuts * scipy.special.pdtrc(cuts, means)
    excesses[: len(means)] = (cuts - means + above / shares).min(0)
    excesses += _ROUNDING * (1 + excesses)
    return np.pad(excesses, ((0, 0), (0, _COLUMNS_A_UNIT + 1)), constant_values=np.inf)


def most_hits_in_all(premises: Premises, phase: int, most_good: int, risk: float) -> float:
    """The hits that can help in a phase add up to more with a chance of at most `risk`."""
    flips, rate = math.ceil(premises.budget), _hit_rate(premises, phase, most_good)
    cut = round(flips * rate - scipy.special.ndtri(risk) * math.sqrt(flips * rate * (1 - rate)))
    if not 0 < cut < flips - 1:
        return min(premises.budget, flips * rate / risk + _ROUNDING)
    reached, passed = scipy.special.betainc([cut, cut + 1], flips - cut, rate)
    above = flips * rate * reached - cut * passed
    return min(premises.budget, cut + above / risk + _ROUNDING * (1 + cut))


def _hit_rate(premises: Premises, phase: int, most_good: int) -> float:
    """The chance that a flip lands where it can help, in any phase that this one's scores count."""
    threat, size = premises.threat, int(premises.sizes[phase])
    if threat.pays_per_arm:
        return 1 / size
    if not threat.may_raise:
        return min(1, (premises.top if phase else most_good) / size)
    if not threat.may_lower:
        return 1 - premises.top / int(premises.sizes[0 if premises.is_cumulative else phase])
    return 1
