"""Seeded games of five shapes, in which PSS(2) neither always wins nor always loses."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import jaxbai as jb

# Each gives the gaps of the arms after the best, as shares of the widest.
SHAPES: dict[str, Callable[[int, np.random.Generator], np.ndarray]] = {
    "three levels": lambda count, rng: np.append(rng.uniform(0.2, 0.5), np.ones(count - 1)),
    "one winner": lambda count, rng: np.ones(count),
    "even steps": lambda count, rng: np.arange(1, count + 1) / count,
    "a close pack": lambda count, rng: np.where(np.arange(count) < max(2, count // 5), 0.3, 1),
    "scattered": lambda count, rng: np.sort(0.1 + 0.9 * rng.beta(3, 1.5, count)),
}


class Instance(NamedTuple):
    shape: str
    bandit: jb.Bernoulli
    horizon: int
    budget: int

    @property
    def game(self) -> dict[str, int]:
        return {"horizon": self.horizon, "budget": self.budget}


def instance(shape: str, arms: int, rng: np.random.Generator) -> Instance:
    """The horizon follows the hardness H₂, and the budget follows PSS(2)'s critical budget."""
    best = round(math.exp(rng.uniform(math.log(0.05), math.log(0.9))), 2)
    gaps = best * rng.uniform(0.2, 0.6) * SHAPES[shape](arms - 1, rng)
    hardness, phases = np.max(np.arange(2, arms + 1) / gaps**2), math.ceil(math.log2(arms))
    horizon = round(best * hardness * phases * rng.uniform(1.25, 5))
    budget = math.ceil(horizon / phases * gaps[0] / 2 * rng.uniform(0.4, 1.2))
    return Instance(shape, jb.Bernoulli(best - np.append(0, gaps)), horizon, budget)


def for_choosing() -> list[Instance]:
    rng = np.random.default_rng(0)
    return [instance(shape, arms, rng) for arms in (8, 32, 128) for shape in SHAPES]


def for_checking() -> list[Instance]:
    """None has the means or even the number of arms of an instance that the rule was chosen on."""
    rng = np.random.default_rng(1)
    sizes = (5, 12, 24, 60, 200, 60, 200, 5, 12, 24)
    return [instance(shape, arms, rng) for shape, arms in zip([*SHAPES] * 2, sizes, strict=True)]
