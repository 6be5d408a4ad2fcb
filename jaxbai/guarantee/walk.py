"""Sharp bounds on a pair that is ranked by totals (Lemmas A1, A2, A5 and A6).

They compare the challenger's total less the good arm's with the random walk that it is when clean.
Expectations of that walk come from its moments, and err only upward.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Complex, Float

from jaxbai.guarantee.premises import Premises
from jaxbai.guarantee.priced import best_tilt

_MOST_FREQUENCIES = 256  # Higher ones are bounded, and not summed.
# The sum's period spans so many of the walk's deviations, and so many more steps.
_PERIOD_DEVIATIONS, _LEAST_PERIOD = 24, 32
_TIGHT = 1e-5  # the most relative slack of a bound that is called tight


class Walk(NamedTuple):
    """`start`, plus a Poisson count of mean `jumps`, plus independent steps of -1, 0 or 1.

    There are `counts[i]` steps that go down with chance `downs[i]` and up with chance `ups[i]`.
    """

    counts: Float[np.ndarray, " kinds"]
    downs: Float[np.ndarray, " kinds"]
    ups: Float[np.ndarray, " kinds"]
    start: int = 0
    jumps: float = 0.0

    def log_moment(self, s: Any) -> Any:
        """log E[exp(s × the walk's end)], for real or complex s."""
        down, up = scipy.special.expm1(-s), scipy.special.expm1(s)
        steps = scipy.special.log1p(
            np.multiply.outer(down, self.downs) + np.multiply.outer(up, self.ups)
        )
        return (steps * self.counts).sum(-1) + s * self.start + self.jumps * up

    def spread(self, tilt: float) -> tuple[float, float]:
        """Under the tilt, the end's standard deviation and the rate at which its moments fade.

        At frequency ω, a moment is at most exp(-rate × (1 - cos ω)) times that at frequency 0.
        """
        odds = self.downs / math.exp(tilt), 1 - self.downs - self.ups, self.ups * math.exp(tilt)
        fall, stay, rise = odds / np.sum(odds, 0)
        jumps, fading = self.jumps * math.exp(tilt), stay * (fall + rise)
        variance = self.counts @ (fading + 4 * fall * rise) + jumps
        return math.sqrt(variance), self.counts @ fading + jumps


class Bound(NamedTuple):
    log: float
    is_tight: bool = False  # whether it is the true value, to five digits


Transform = Callable[[Complex[np.ndarray, " frequencies"], float], np.ndarray]


def log_tail(walk: Walk, at_zero: float, rounding: Callable[[Any], Any]) -> Bound:
    """P[end > 0] + `at_zero` × P[end = 0]."""
    return _inverted(walk, lambda s, _: (at_zero + 1 / scipy.special.expm1(s))[None], rounding)


def log_hinge(walk: Walk, rounding: Callable[[Any], Any]) -> Bound:
    """E[max(0, 1 + end / h)], at the best of a few whole h."""

    def transform(s: np.ndarray, tilt: float) -> np.ndarray:
        widths = np.ceil(np.array([[0.4], [0.6], [0.8], [1.0], [1.3]]) / tilt)
        return np.exp(s * (widths - 1)) / scipy.special.expm1(-s) ** 2 / widths

    return _inverted(walk, transform, rounding)


def _inverted(walk: Walk, transform: Transform, rounding: Callable[[Any], Any]) -> Bound:
    """The least E[f(end)] among some f ≥ 0. `transform` gives Σ f(y) exp(-sy) for each."""
    tilt = float(best_tilt(lambda each: walk.log_moment(each) + rounding(each))[0])
    # Too small a tilt would let the periodic copies of f add to the sum.
    tilt = max(tilt, 1 / max(walk.spread(tilt)[0], 1))
    deviation, fading = walk.spread(tilt)
    half = math.ceil((deviation * (_PERIOD_DEVIATIONS + tilt * deviation) + _LEAST_PERIOD) / 2)
    period, scale = 2 * half + 1, float(walk.log_moment(tilt))
    frequencies = 2 * np.pi / period * np.arange(min(half, _MOST_FREQUENCIES) + 1)
    s = tilt + 1j * frequencies
    kernels = transform(s, tilt)
    # A negative frequency gives the conjugate of a positive one.
    terms = kernels * np.exp(walk.log_moment(s) - scale) * np.where(frequencies, 2, 1) / period
    with np.errstate(over="ignore"):  # An infinite bound is still a bound.
        slack = np.expm1(rounding(tilt)) * np.abs(terms).sum(1)
    if half > _MOST_FREQUENCIES:
        slack += np.abs(kernels[:, -1]) * math.exp(-2 * fading * math.sin(frequencies[-1] / 2) ** 2)
    values = terms.real.sum(1) + slack
    best = int(values.argmin())
    log = scale + math.log(values[best])
    is_tight = slack[best] < _TIGHT * values[best] and -tilt * period < log + math.log(_TIGHT)
    return Bound(log, bool(is_tight))


_NEGLIGIBLE = math.log(1e-5)  # So small a share of a bound leaves it exact.


def sharp_bound(premises: Premises, good: float, challenger: float, phase: int) -> Bound:
    """On the chance that the challenger outranks the good arm. It is tight if attained."""
    clean, flips = _clean_walk(premises, good, challenger, phase), math.floor(premises.budget)
    # Any fraction of a flip that is left over breaks a tie in the challenger's favour.
    tie = 0.5 if flips == premises.budget else 1.0
    log, is_tight = log_tail(clean._replace(start=flips), tie, premises.rounding)
    size = int(premises.sizes[phase])
    if size > 2 and premises.budget and not premises.pull_known:
        # A flip counts only if its arm is then pulled, so each unit of budget scores a hit at this
        # rate. By Lemma A2 no adversary beats a Poisson count of hits, on average over any convex
        # function. A tail's step isn't convex, so a hinge above it takes its place.
        hit_rate = 2 / size if premises.swaps_for_one else 1 / (size - 1)
        hinge = log_hinge(clean._replace(jumps=hit_rate * premises.budget), premises.rounding)
        return Bound(min(log, hinge.log))
    is_duel = premises.sizes[0] == 2
    return Bound(
        log, is_tight and is_duel and _log_unspent(premises, good, challenger) < log + _NEGLIGIBLE
    )


def _clean_walk(premises: Premises, good: float, challenger: float, phase: int) -> Walk:
    if premises.in_blocks:
        return Walk(
            np.full(2, premises.pulls[phase]), np.array([good, 0]), np.array([0, challenger])
        )
    counted = slice(0 if premises.is_cumulative else phase, phase + 1)
    sizes = premises.sizes[counted]
    return Walk(premises.lengths[counted].astype(float), good / sizes, challenger / sizes)


def _log_unspent(premises: Premises, good: float, challenger: float) -> float:
    """On two arms, a bound on the chance that the attack of Lemma A6 can't spend its whole budget.

    That attack flips only on steps where the flip is sure to move the difference of the totals by
    1.
    """
    both_ways = premises.threat.may_lower and premises.threat.may_raise
    if not premises.budget or (premises.in_blocks and both_ways):
        # Either there is nothing to spend, or running out of flips means that the attack has won.
        return -math.inf
    steps, chance = int(premises.lengths[0]), good * (1 - challenger) * premises.swaps_for_one
    if premises.pull_known:
        chance = (
            good * premises.threat.may_lower + (1 - challenger) * premises.threat.may_raise
        ) / 2
    share = math.ceil(premises.budget) / steps
    if share >= chance:
        return 0.0
    return -steps * float(
        scipy.special.rel_entr(share, chance) + scipy.special.rel_entr(1 - share, 1 - chance)
    )
