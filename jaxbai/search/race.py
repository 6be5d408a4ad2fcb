"""Successive halving, for attacks and for learners."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

Entrant = TypeVar("Entrant")
Rounds = Sequence[tuple[int, int]]  # each round's batches of trials, and how many entrants go on


def race(
    pool: Sequence[Entrant], rounds: Rounds, values_of: Callable[[list[Entrant], int], np.ndarray]
) -> list[Entrant]:
    """The last round's survivors, best first. `values_of` measures a pool on so many batches."""
    survivors = list(pool)
    for batches, count in rounds:
        survivors = best_of(survivors, values_of(survivors, batches), count)
    return survivors


def best_of(pool: Sequence[Entrant], values: np.ndarray, count: int) -> list[Entrant]:
    """Earlier entrants win ties."""
    return [pool[index] for index in np.argsort(-values, kind="stable")[:count]]
