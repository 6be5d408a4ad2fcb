"""What Gaussian arms, a prior and checkpoints cost, beside the same game without them."""

from functools import partial
from typing import Any

import jax
import numpy as np

import jaxbai as jb
from jaxbai.catalogue.names import learner_named
from timing.baselines import WORKLOADS
from timing.clock import LEARNERS, enough, rates

_ARMS, _HORIZON, _BUDGET, _ = WORKLOADS["table"]
_BERNOULLI = jb.three_level(_ARMS, 0.4, 0.2)


def _shares(learner: str, trials: int, *games: dict[str, Any]) -> list[float]:
    """Each game's rate over that of the first."""

    def play(game: dict[str, Any], trials: int) -> object:
        usual = {"bandit": _BERNOULLI, "horizon": _HORIZON, "budget": _BUDGET, "progress": False}
        players = {"learner": learner_named(learner), "adversary": jb.Coupling()}
        return jb.estimate(jax.random.key(0), **usual | players | game, trials=trials)

    for game in games:
        play(game, enough(trials))
    first, *others = rates(*((partial(play, game), enough(trials)) for game in games))
    return [rate / first for rate in others]


def gaussian_and_prior() -> None:
    """Rates on `table` over that of its Bernoulli arms. The stack has them shuffled."""
    means, rng = _BERNOULLI.exact_means(), np.random.default_rng(0)
    bandits = (
        jb.Gaussian(means, sd=0.5),
        jb.Prior([jb.Bernoulli(rng.permutation(means)) for _ in range(100)]),
        jb.Prior(lambda key: jb.Bernoulli(jax.random.uniform(key, (_ARMS,)))),
    )
    print("learner engine  Gaussian  stack  function")
    for learner, engine in [*((name, "counts") for name in LEARNERS), ("pss", "steps")]:
        games = ({"bandit": each, "engine": engine} for each in (_BERNOULLI, *bandits))
        shares = _shares(learner, 500_000 if engine == "counts" else 8_192, *games)
        print(f"{learner:8}{engine:7}" + "".join(f"{each:8.2f}" for each in shares), flush=True)


def checkpoints() -> None:
    """The time of a run on `table` with 20 checkpoints, over that of one without."""
    times = {"checkpoints": np.linspace(0, _HORIZON, 21)[1:]}
    trials = {"pss": 500_000, "sh": 500_000, "toptwo:batches=20": 20_000, "ucbe:a=2": 8_192}
    for learner, count in trials.items():
        print(f"{learner:20}{1 / _shares(learner, count, {}, times)[0]:.2f}", flush=True)
