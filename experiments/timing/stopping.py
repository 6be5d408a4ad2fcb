"""How a race's cost grows with its pulls, and a verdict's with its arms and its blocks."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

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


def _on_blocks(blocks: int, arms: int, pulls: int, path: Path) -> list[Callable[[int], Any]]:
    """Reading and grouping an export with pandas, and then the settled verdict on that."""
    rng, (block, arm) = np.random.default_rng(0), np.indices((blocks, arms)).reshape(2, -1)
    means = np.append(0.06, rng.uniform(0.01, 0.05, arms - 1)) * (12 if pulls == 1 else 1)
    rows = {"block": block, "arm": arm, "pulls": pulls, "total": rng.binomial(pulls, means[arm])}
    pd.DataFrame(rows).to_csv(path, index=False)

    def grouped(_: int) -> pd.DataFrame:
        return pd.read_csv(path).groupby(["block", "arm"]).sum()

    table = grouped(0).unstack()
    return [grouped, lambda _: jb.verdict(table.pulls, table.total, 10)]


def with_pulls_and_arms() -> None:
    """A race that stops near 1e9 pulls over one near 1e6, and 10,000 arms' verdict over 1,000's."""
    races, trials = (_race(5e-3), _race(1.9e-4)), enough(16_384)
    pulls = " and ".join(f"{race(trials).mean_pulls:.2g}" for race in races)
    short, long = rates(*((race, trials) for race in races))
    print(f"race: {pulls} pulls, {short:,.0f} and {long:,.0f} trials a second, {short / long:.2f}")
    for equal_chances in (False, True):
        few, many = rates(*((_verdict(arms, equal_chances), 1) for arms in (1_000, 10_000)))
        print(f"verdict, {equal_chances=}: {1 / few:.3f} and {1 / many:.3f} s, {few / many:.1f}")
    for name, (blocks, arms, pulls) in {
        "days": (365, 1_000, 900),
        "questions": (10**4, 50, 1),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            reading, small = _on_blocks(blocks, arms, pulls, Path(folder, "small.csv"))
            large = _on_blocks(10 * blocks, arms, pulls, Path(folder, "large.csv"))[1]
            read, few, many = rates((reading, 1), (small, 1), (large, 1))
        print(
            f"verdict on {name}: {read / few:.1f} of pandas; ten times the rows, {few / many:.1f}"
        )
