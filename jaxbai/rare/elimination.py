"""The totals of a phase that drops chosen arms: enough of the others are boosted past them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxbai.rare.host_game import BySlot
from jaxbai.rare.laws import PerTrial, TotalLaw, shares_summing_to

_UNBOOSTED = 0.05  # the chance, shared between the kept arms, that a likely one is left alone


class Challengers(NamedTuple):
    """The slots that may overtake the dropped arms, and what their scores are made of."""

    ones: TotalLaw
    carried: BySlot
    divisors: BySlot
    tie_breaks: BySlot


def overtake(
    rng: np.random.Generator, arms: Challengers, mark: PerTrial, mark_tie: PerTrial, keep: int
) -> tuple[BySlot, PerTrial]:
    """Each challenger's ones, and the log-weight, when `keep` of them should pass `mark`.

    Each is boosted with the chance that it would be among those that get there, so that any
    subset of many equal arms is covered.
    """
    # The least number of ones that ties with the mark. The margin allows for rounding.
    levels = np.ceil(mark * arms.divisors - arms.carried - 1e-6).astype(np.int64)
    tilts, odds = arms.ones.reach(levels + (mark_tie - 0.5))
    unaided, shares = expit(odds), shares_summing_to(keep, odds, np.ones(len(odds), bool))
    shares_left = shares[::-1].cumsum(0)[::-1]
    ones, log_weight, needed = np.zeros(levels.shape), np.zeros(len(mark)), np.full(len(mark), keep)
    for turn in range(len(levels)):
        share = shares[turn] * needed / np.maximum(shares_left[turn], 1e-300)
        share = np.minimum(share, 1 - _UNBOOSTED / keep)
        boost = np.clip((share - unaided[turn]) / np.maximum(1 - unaided[turn], 1e-9), 0, 1)
        # Leaving an arm alone is pointless once every one that remains must get there.
        boost = np.where((needed >= len(levels) - turn) & (unaided[turn] < 0.3), 1.0, boost)
        total = TotalLaw(arms.ones.n[:, turn], arms.ones.p[:, turn])
        ones[turn], own_weight = total.draw(rng, levels[turn], np.maximum(tilts[turn], 0), boost)
        log_weight += own_weight
        score = (arms.carried[turn] + ones[turn]) / arms.divisors[turn]
        needed -= (score > mark) | ((score == mark) & (arms.tie_breaks[turn] > mark_tie))
    return ones, log_weight
