"""Intervals for the arms' means, which hold at all times and despite a budget."""

import math

import numpy as np

from jaxbai.evidence.blocks import ByArm
from jaxbai.evidence.pairs import Shown
from jaxbai.evidence.within_blocks import BETS, WEIGHTS


def mean_bounds(arms: Shown, budget: float, only: str | None, log_odds: float) -> list[ByArm]:
    """Each arm's interval fails with a chance of at most exp(-log_odds).

    It is for the average of the arm's mean over its own pulls, so it allows for drift.
    """

    def least(count: ByArm) -> ByArm:
        bound, pulls = np.zeros_like(count), arms.pulls.clip(1)
        for bet, weight in zip(BETS, WEIGHTS, strict=True):
            allowed = log_odds - math.log(weight / 2)
            bound = np.maximum(bound, np.expm1((bet * count - allowed) / pulls) / math.expm1(bet))
        return bound

    ones, zeros = arms.ones - budget * (only != "down"), arms.zeros - budget * (only != "up")
    return [least(ones), 1 - least(zeros)]
