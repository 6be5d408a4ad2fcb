"""Sharp bounds on a pair that is ranked by totals (Lemmas 1, 2 and 6).

They compare the challenger's total less the good arm's with the random walk that it is when clean.
"""

import math

import numpy as np
from scipy.special import rel_entr

from jaxbai.guarantee.inversion import Bound, Walk, log_hinge, log_tail
from jaxbai.guarantee.setting import Setting

_NEGLIGIBLE = math.log(1e-5)


def sharp_bound(setting: Setting, good: float, challenger: float, phase: int) -> Bound:
    """On the chance that the challenger outranks the good arm. It is tight if attained."""
    clean, flips = _clean_walk(setting, good, challenger, phase), math.floor(setting.budget)
    # Any fraction of a flip that is left over breaks a tie in the challenger's favour.
    tie = 0.5 if flips == setting.budget else 1.0
    log, is_tight = log_tail(clean._replace(start=flips), tie, setting.rounding)
    size = int(setting.sizes[phase])
    if size > 2 and setting.budget and not setting.pull_known:
        # A flip counts only if its arm is then pulled, so each unit of budget scores a hit at this
        # rate. By Lemma 2 no adversary beats a Poisson count of hits, on average over any convex
        # function. A tail's step isn't convex, so a hinge above it takes its place.
        hit_rate = 2 / size if setting.swaps_for_one else 1 / (size - 1)
        hinge = log_hinge(clean._replace(jumps=hit_rate * setting.budget), setting.rounding)
        return Bound(min(log, hinge.log))
    is_duel = setting.sizes[0] == 2
    return Bound(
        log, is_tight and is_duel and _log_unspent(setting, good, challenger) < log + _NEGLIGIBLE
    )


def _clean_walk(setting: Setting, good: float, challenger: float, phase: int) -> Walk:
    if setting.in_blocks:
        return Walk(
            np.full(2, setting.pulls[phase]), np.array([good, 0]), np.array([0, challenger])
        )
    counted = slice(0 if setting.is_cumulative else phase, phase + 1)
    sizes = setting.sizes[counted]
    return Walk(setting.lengths[counted].astype(float), good / sizes, challenger / sizes)


def _log_unspent(setting: Setting, good: float, challenger: float) -> float:
    """On two arms, a bound on the chance that the attack of Lemma 6 can't spend its whole budget.

    That attack flips only on steps where the flip is sure to move the difference of the totals by
    1.
    """
    both_ways = setting.may_lower and setting.may_raise
    if not setting.budget or (setting.in_blocks and both_ways):
        # Either there is nothing to spend, or running out of flips means that the attack has won.
        return -math.inf
    steps, chance = int(setting.lengths[0]), good * (1 - challenger) * setting.swaps_for_one
    if setting.pull_known:
        chance = (good * setting.may_lower + (1 - challenger) * setting.may_raise) / 2
    share = math.ceil(setting.budget) / steps
    if share >= chance:
        return 0.0
    return -steps * float(rel_entr(share, chance) + rel_entr(1 - share, 1 - chance))
