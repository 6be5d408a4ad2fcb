"""Thompson and top-two sampling, pull by pull and in batches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxbai as jb
from timing.adaptive_baselines import numba_sampling, numpy_thompson
from timing.baselines import three_level
from timing.clock import enough, rates

_GAMES = {
    "five arms": (np.array([0.5, 0.42, 0.4, 0.3, 0.3]), 600, 6),
    "table": (three_level(32, 0.4, 0.2), 2_000, 12.5),
}


def _estimator(
    learner: Any, means: np.ndarray, horizon: int, budget: float
) -> Callable[[int], Any]:
    players = jax.random.key(0), jb.Bernoulli(means), learner, jb.Coupling()
    game = {"horizon": horizon, "budget": budget, "sees_pull": True, "progress": False}
    return lambda trials: jb.estimate(*players, **game, trials=trials).success


def against_baselines() -> None:
    """Trials a second and their ratio, then both successes. Ten batches also at T = 1e9 and 1e6."""
    for name, (means, *game) in _GAMES.items():
        trials = 160_000 // len(means)
        contests = {
            "thompson": (jb.Thompson(), partial(numba_sampling, means, False, *game), trials // 4),
            "toptwo": (jb.TopTwo(), partial(numba_sampling, means, True, *game), trials),
            "thompson:batches=10": (
                jb.Thompson(10),
                partial(numpy_thompson, means, 10, *game),
                2_000,
            ),
        }
        for label, (learner, theirs, count) in contests.items():
            ours = _estimator(learner, means, *game)
            successes = f"{ours(enough(2 * trials)):8.3f}{theirs(count):7.3f}"
            own, other = rates((ours, enough(2 * trials)), (theirs, count))
            print(f"{name:10}{label:20}{own:10,.0f}{other:10,.0f}{own / other:7.2f}{successes}")
        for learner in (jb.Thompson(10), jb.TopTwo(10)):
            runs = [
                _estimator(learner, means, horizon, horizon / 160) for horizon in (10**6, 10**9)
            ]
            runs[0](enough(4 * trials))
            short, long = rates(*((run, enough(4 * trials)) for run in runs))
            print(f"{name:10}{learner!r:21}cost at 1e9 over 1e6 {short / long:.2f}", flush=True)
