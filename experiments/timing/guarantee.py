"""The time that a guarantee takes."""

from functools import partial

import numpy as np

import jaxbai as jb
from jaxbai.catalogue.names import learner_named
from timing.baselines import WORKLOADS, numpy_counts, three_level
from timing.clock import rates

LEARNERS = ("pss", "sh", "up", "sr", "funnel")


def _seconds(*games: tuple[jb.Bernoulli, str, int, float]) -> list[float]:
    def run(bandit: jb.Bernoulli, learner: str, horizon: int, budget: float, _: int) -> None:
        jb.certify(bandit, learner_named(learner), horizon=horizon, budget=budget)

    return [1 / rate for rate in rates(*((partial(run, *game), 1) for game in games))]


def against_trials() -> None:
    """A guarantee on `long` over 1e6 NumPy trials of it, and 9,250 distinct arms over 925."""
    arms, horizon, budget, _ = WORKLOADS["long"]
    means, rng = three_level(arms, 0.4, 0.2), np.random.default_rng(0)
    [rate] = rates((partial(numpy_counts, "up", means, horizon, budget), 200_000))
    print(f"1e6 trials of UP, the quickest, take {1e6 / rate:.2f} s")
    wide = [jb.Bernoulli(np.append(0.8, rng.uniform(0.1, 0.7, size - 1))) for size in (925, 9_250)]
    for learner in LEARNERS:
        [long] = _seconds((jb.Bernoulli(means), learner, horizon, budget))
        few, many = _seconds(*((bandit, learner, 10**9, 1_000) for bandit in wide))
        print(f"{learner:8}long {long:.3f} s, ratio {long * rate / 1e6:.3f}; arms {many / few:.1f}")
