"""The evidence that a leader beats a rival, if each pull was as likely to go to either.

A *bet* wins on the leader's 1s and the rival's 0s, and loses on the others. The evidence is the
mean wealth of a fixed set of bets.
"""

from functools import cache
from typing import Any

import numpy as np

from jaxbai.evidence.pairs import Shown, numerics
from jaxbai.sampling import elementary

# A bet suits rewards whose mean is near its centre. Most real rates are small, so 0 weighs most.
_CENTRES = {0.0: 0.7, 0.35: 0.15, 0.65: 0.075, 1.0: 0.075}
_HALVINGS = np.arange(1, 17)  # A stake of 2**-16 tells arms apart after two billion pulls.
_STAKE_WEIGHTS = np.minimum(np.minimum((_HALVINGS / 2) ** 2, 1), (4 / _HALVINGS) ** 4)


def log_evidence(
    both: Shown, lead: Shown, budget: Any, only: str | None = None, epsilon: float = 0.0
) -> Any:
    """The log of the mean wealth, with `budget` undone in the worst way.

    `both` is the sum of the two arms' results, and `lead` the leader's less the rival's. In that
    form no large terms cancel.
    """
    xp = numerics(both)
    exp, log = (np.exp, np.log) if xp is np else (elementary.exp, elementary.log)
    # The bets lie along a further, last axis.
    *gains, weights = (
        each.astype(both.ones.dtype).reshape((1,) * both.ones.ndim + (-1,))
        for each in _bets(only, epsilon)
    )
    amounts = *both, *lead, xp.zeros_like(both.ones) - (0.0 if budget is None else budget)
    wealth: Any = sum(each[..., None] * gain for each, gain in zip(amounts, gains, strict=True))
    top = wealth.max(-1, keepdims=True)
    return top[..., 0] + log((exp(wealth - top) * weights).sum(-1))


@cache
def _bets(only: str | None, epsilon: float) -> list[np.ndarray]:
    """What each of the amounts in `log_evidence` adds to each bet's log-wealth, and its weight."""
    centres = np.array([*_CENTRES])[:, None]
    stakes = 0.5**_HALVINGS / np.maximum(centres, 1 - centres)
    on_one, on_zero, fair = stakes * (1 - centres), stakes * centres, 1 + stakes * epsilon / 2
    leader_one, rival_one = np.log(fair + on_one), np.log(fair - on_one)
    leader_zero, rival_zero = np.log(fair - on_zero), np.log(fair + on_zero)
    flips = {"up": leader_one - leader_zero, "down": rival_zero - rival_one}
    weights = np.outer([*_CENTRES.values()], _STAKE_WEIGHTS)
    tables = (
        (leader_one + rival_one) / 2,
        (leader_zero + rival_zero) / 2,
        (leader_one - rival_one) / 2,
        (leader_zero - rival_zero) / 2,
        flips[only] if only else np.maximum(*flips.values()),
        weights / weights.sum(),
    )
    return [table.ravel() for table in tables]
