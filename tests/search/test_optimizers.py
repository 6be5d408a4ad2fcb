"""A rule trains with any kind of optax optimizer, on a payoff whose peak is known."""

import numpy as np
import optax
import pytest
from support import KEY

import jaxbai as jb
from jaxbai.engine.simulation import make_game
from jaxbai.estimation.progress import Task
from jaxbai.goals import Failure
from jaxbai.search import training
from jaxbai.search.arena import families
from jaxbai.search.worst_attack import searcher_for


@pytest.mark.parametrize("optimizer", [None, optax.sgd(0.3), optax.lbfgs()])
def test_a_rule_climbs_to_the_peak(optimizer, monkeypatch):
    game = make_game(jb.Bernoulli([0.6, 0.5, 0.4]), jb.PSS(), jb.Coupling(), horizon=90, budget=2)
    [family] = families(game, searcher_for(KEY, game, Failure()).aim)[-1]
    start = family.example()
    peak = start.weights + np.random.default_rng(0).normal(size=start.weights.shape).astype("f4")

    def value_and_slope(rule, noise, play):
        return -float(((rule.weights - peak) ** 2).sum()) / 2, peak - rule.weights

    monkeypatch.setattr(training, "value_and_slope", value_and_slope)
    [curve] = training.train_rule(start, 1.0, None, optimizer, 80, Task()).curves
    assert curve[-1] > 0.01 * curve[0]
