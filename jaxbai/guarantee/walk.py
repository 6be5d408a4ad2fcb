"""Sharp bounds on a pair that is ranked by totals (Lemmas 1, 2 and 6).

They compare the challenger's total less the good arm's with the random walk that it is when clean.
"""

import math

import numpy as np
from scipy.special import rel_entr

from jaxbai.guarantee.inversion import Bound, Walk, log_hinge, log_tail
from jaxbai.guarantee.premises import Premises

_NEGLIGIBLE = math.log(1e-5)


def sharp_bound(premises: Premises, good: float, challenger: float, phase: int) -> Bound:
    """On the chance that the challenger outranks the good arm. It is tight if attained."""
    clean, flips = _clean_walk(premises, good, challenger, phase), math.floor(premises.budget)
    # Any fraction of a flip that is left over breaks a tie in the challenger's favour.
    tie = 0.5 if flips == premises.budget else 1.0
    log, is_tight = log_tail(clean._replace(start=flips), tie, premises.rounding)
    size = int(premises.sizes[phase])
    if size > 2 and premises.budget and not premises.pull_known:
        # A flip counts only if its arm is then pulled, so each unit of budget scores a hit at this
        # rate. By Lemma 2 no adversary beats a Poisson count of hits, on average over any convex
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
    """On two arms, a bound on the chance that the attack of Lemma 6 can't spend its whole budget.

    That attack flips only on steps where the flip is sure to move the difference of the totals by
    1.
    """
    both_ways = premises.may_lower and premises.may_raise
    if not premises.budget or (premises.in_blocks and both_ways):
        # Either there is nothing to spend, or running out of flips means that the attack has won.
        return -math.inf
    steps, chance = int(premises.lengths[0]), good * (1 - challenger) * premises.swaps_for_one
    if premises.pull_known:
        chance = (good * premises.may_lower + (1 - challenger) * premises.may_raise) / 2
    share = math.ceil(premises.budget) / steps
    if share >= chance:
        return 0.0
    return -steps * float(rel_entr(share, chance) + rel_entr(1 - share, 1 - chance))
