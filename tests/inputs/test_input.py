"""Bad input names the value and the fix."""

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from support import KEY

import jaxbai as jb
from jaxbai.inputs.typed import abridged

ACT = np.ones((2, 2))


def trial(learner=None, attack=None, key=KEY, **changes):
    players = jb.Bernoulli([0.5, 0.4, 0.3, 0.2]), learner or jb.PSS(), attack or jb.Zeros()
    return jb.estimate(key, *players, **{"horizon": 100, "budget": 1} | changes)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: jb.Bernoulli([0.5, 1.2]), r"means\[1\] is 1.2.*from 0 to 1"),
        (lambda: jb.Bernoulli([1 + 1e-12]), "from 0 to 1"),
        (lambda: jb.Bernoulli([np.nan]), "is nan"),
        (lambda: jb.Bernoulli([]), "1 to 250,000 arms"),
        (lambda: jb.Bernoulli(np.zeros(250_001)), "1 to 250,000 arms"),
        (lambda: jb.Bernoulli(["a"]), "array of numbers"),
        (lambda: jb.Bernoulli([0.5, 0.5 + 1e-9]), "equal in float32"),
        (lambda: jb.Bernoulli(np.ma.array([0.5, 0.9], mask=[0, 1])), "masked"),
        (lambda: jb.Ratings([np.ma.array([1, 2], mask=[0, 1])], [0, 1]), "masked"),
        (lambda: trial(budget=np.ma.masked), "masked"),
        (lambda: jb.three_level(32, 0.2, 0.4), "swap"),
        (lambda: jb.PSS(1), "u is 1.*above 1"),
        (lambda: jb.PSS(np.nan), "u is nan"),
        (lambda: trial(jb.PSS(1 + 1e-9)), "larger u"),
        (lambda: trial(budget=-1), "budget is -1.*from 0"),
        (lambda: trial(budget=np.inf), "budget is inf"),
        (lambda: trial(budget=2e9 + 1), "to 2,000,000,000"),
        (lambda: trial(horizon=2**32 + 100), "to 2,000,000,000"),
        (lambda: trial(horizon=100.5), "whole number"),
        (lambda: trial(horizon=1), "at least 2"),
        (lambda: trial(jb.SH(), horizon=7), "horizon is 7.*at least 8"),
        (lambda: trial(jb.UP(), horizon=3), "at least 4"),
        (lambda: trial(trials=0), "trials is 0"),
        (lambda: trial(epsilon=-0.1), "epsilon is -0.1"),
        (lambda: trial(engine="count"), "Did you mean 'counts'"),
        (lambda: trial(cost="l1"), "max, sum"),
        (lambda: trial(cost="sum", engine="counts"), "several arms.*'steps'"),
        (lambda: trial(learner=jb.PSS), r"such as jaxbai.PSS\(\)"),
        (lambda: trial(key=0), r"jax.random.key\(0\)"),
        (lambda: jb.Coupling(phases=[0]), "from 1"),
        (lambda: trial(attack=jb.Coupling(3)), "1 to 2"),
        (lambda: jb.Mixing(ACT, [1.1], [0]), r"down\[0\] is 1.1"),
        (lambda: jb.Mixing(ACT, [1, 0], [0]), "same number of columns"),
        (lambda: jb.Mixing([ACT] * 2, [[1]] * 3, [0]), "agree"),
        (lambda: trial(attack=jb.Mixing([ACT] * 3, [1], [0])), "3 phases and the learner has 2"),
        (lambda: trial(attack=jb.Mixing(ACT, [1], [0], target=4)), "target is 4"),
    ],
)
def test_refused(mistake, message):
    with pytest.raises(jb.InputError, match=message):
        mistake()


@given(
    st.lists(
        st.lists(st.sampled_from(["Summer sale ", "A", "B", "x" * 40]), max_size=9).map("".join)
    ),
    st.integers(8, 60),
)
def test_abridged_names_stay_apart_and_show_their_cuts(names, width):
    names = [*{name.strip() for name in names}]
    short = abridged(names, width)
    assert len(set(short)) == len(names)
    assert all(own == name or "…" in own for own, name in zip(short, names, strict=True))
    assert all(len(abridged([name], width)[0]) <= width + 1 for name in names)


def test_long_names_that_differ_in_the_middle_are_told_apart():
    names = [f"{'Spring campaign ' * 5}{colour}{' for returning visitors' * 3}" for colour in "AB"]
    found = jb.verdict([9_000, 9_000], [400, 900], labels=names)
    assert f"Settled: {names[1]} is" in str(found)
    ticks = [tick.get_text() for tick in jb.plots.verdict_intervals(found).get_yticklabels()]
    assert ["B for" in tick for tick in ticks] == [True, False] and len(ticks[0]) < 40


def test_failure_is_nan_in_an_invalid_traced_game():
    def failure(budget):
        players = jb.Bernoulli([0.6, 0.4]), jb.UP(), jb.Zeros()
        trials = jb.simulate(KEY, *players, horizon=100, budget=budget, trials=50)
        return trials.failed.mean(), (trials.arm != 0).mean()

    failed, wrong = jax.vmap(failure)(np.array([-1.0, 20.0]))
    assert np.isnan(failed[0]) and failed[1] == wrong[1] > 0
