"""How a race's cost grows with its pulls, and a verdict's with its arms."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxbai as jb
from timing.clock import enough, rates


def _race(gap: float) -> Callable[[int], Any]:
    bandit = jb.Bernoulli(0.5 - gap * np.array([0, 1, 1.5, 2]))
    players = jax.random.key(0), bandit, jb.Race(tolerate=10), jb.Coupling()
    game = {"horizon": 2 * 10**9, "budget": 10, "progress": False}
    return lambda trials: jb.estimate(*players, **game, trials=trials)


def _verdict(arms: int, equal_chances: bool) -> Callable[[int], Any]:
    """It is settled, so that the budget which it survives must be found too."""
    rng = np.random.default_rng(0)
    totals = rng.binomial(10**6, np.append(0.06, rng.uniform(0.01, 0.05, arms - 1)))
    return lambda _: jb.verdict([10**6] * arms, totals, 100, equal_chances=equal_chances)


def with_pulls_and_arms() -> None:
    """A race that stops near 1e9 pulls over one near 1e6, and 10,000 arms' verdict over 1,000's."""
    races, trials = (_race(5e-3), _race(1.9e-4)), enough(16_384)
    pulls = " and ".join(f"{race(trials).mean_pulls:.2g}" for race in races)
    short, long = rates(*((race, trials) for race in races))
    print(f"race: {pulls} pulls, {short:,.0f} and {long:,.0f} trials a second, {short / long:.2f}")
    for equal_chances in (False, True):
        few, many = rates(*((_verdict(arms, equal_chances), 1) for arms in (1_000, 10_000)))
        print(f"verdict, {equal_chances=}: {1 / few:.3f} and {1 / many:.3f} s, {few / many:.1f}")
