"""Successive halving, for attacks and for learners."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

Entrant = TypeVar("Entrant")
Rounds = Sequence[tuple[float, int]]  # each round's batches of trials, and how many entrants go on
# From a pool and so many batches to each entrant's value, and the standard error of one of those.
Measure = Callable[[list[Entrant], float], tuple[np.ndarray, float]]

_CLEAR = 4  # An entrant that is so many standard errors behind the leader is dropped.


def race(pool: Sequence[Entrant], rounds: Rounds, measure: Measure) -> list[Entrant]:
    """The survivors, best first. It ends early once one is clearly ahead."""
    survivors = list(pool)
    for batches, count in rounds:
        if len(survivors) > 1:
            survivors = contenders(survivors, *measure(survivors, batches), count)
    return survivors


def contenders(
    pool: Sequence[Entrant], values: np.ndarray, error: float, count: int
) -> list[Entrant]:
    return best_of(pool, values, min(count, (values >= values.max() - _CLEAR * error).sum()))


def best_of(pool: Sequence[Entrant], values: np.ndarray, count: int) -> list[Entrant]:
    """Earlier entrants win ties."""
    return [pool[index] for index in np.argsort(-values, kind="stable")[:count]]
