"""Any schedule, allocation and score, on both engines, against the plain simulator."""

import json
import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from random_games import schedules
from support import KEY

import jaxbai as jb
from jaxbai.errors import SlowRun
from jaxbai.estimation import forecast
from jaxbai.sweep.run import planned
from jaxbai.sweep.spec import read_spec

PAPER, TABLE = jb.three_level(32, 0.4, 0.2), {"horizon": 2_000, "budget": 12.5}
SMALL = jb.Bernoulli([0.6, 0.5, 0.3, 0.2])


@pytest.mark.thorough
@pytest.mark.parametrize("choices", [(0, 0, 1, 1, 2), (0, 1, 1, 0, 3), (1, 1, 0, 0, 3)], ids=str)
def test_random_schedules(choices):
    schedules.against_plain_simulator(schedules.CHOICES.index(choices))


@pytest.mark.thorough
@pytest.mark.parametrize("blocks", [False, True])
def test_phases_with_one_arm_left_are_played_and_paid_for(blocks):
    for seed in range(4):
        schedules.assert_engines_match_plain(
            np.random.default_rng(seed), [3, 1, 1], 2, False, blocks=blocks
        )


@pytest.mark.thorough
def test_pss_is_a_phased_learner_seed_for_seed_and_shares_its_compilation(compilations):
    def outcomes(learner):
        return jax.device_get(
            jb.simulate(KEY, PAPER, learner, jb.Coupling(), **TABLE, trials=5_000)
        )

    expected = outcomes(jb.PSS())
    compilations.clear()
    for learner in (jb.Phased(keep=[16, 8, 4, 2]), jb.PSS(2.001)):
        jax.tree.map(np.testing.assert_array_equal, outcomes(learner), expected)
    assert (outcomes(jb.Phased([16, 8, 4, 2], [5, 4, 3, 2, 1])).arm != expected.arm).any()
    assert not compilations


@jax.jit
def lengths(learner, horizon):
    return (learner.parts(3) if isinstance(learner, jb.Phased) else learner).lengths(horizon)


@given(
    st.lists(st.integers(1, 999), min_size=3, max_size=3),
    st.sampled_from([1, 10, 1_000]),
    st.integers(1, 2 * 10**9) | st.integers(1, 20).map(lambda n: 10**8 * n),
    st.booleans(),
)
def test_phase_lengths_are_exact_whether_or_not_the_shares_are_traced(
    weights, scale, horizon, round_
):
    horizon -= horizon % sum(weights) * round_  # so that a product is whole, and could lose a step
    learner = jb.Phased([2, 2], [weight / scale for weight in weights])
    expected = [math.floor(Fraction(horizon * weight, sum(weights))) for weight in weights]
    assert lengths(learner, horizon).tolist() == expected
    assert lengths(learner.parts(3), horizon).tolist() == expected


@pytest.mark.thorough
def test_traced_shares_that_do_not_fit_give_no_arm():
    def arm(shares):
        learner = jb.Phased([2], shares, blocks=True)
        return jb.run_trial(KEY, jb.Bernoulli([0, 1, 0]), learner, jb.NoAttack(), horizon=30).arm

    shares = jnp.array([[1, 2], [1, 0], [-1, -1], [jnp.nan, 1], [1, 10], [jnp.inf, 1]])
    assert jax.vmap(arm)(shares).tolist() == [1, -1, -1, -1, -1, -1]


def play(learner, horizon=100, **options):
    return jb.estimate(KEY, SMALL, learner, jb.NoAttack(), horizon=horizon, **options)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: play(jb.Phased([4])), "4 survivors, and there are 4 arms"),
        (lambda: jb.Phased([2, 3]), "3 survivors after 2"),
        (lambda: jb.Phased([0]), "keep is 0"),
        (lambda: jb.Phased([2.5]), "whole number"),
        (lambda: jb.Phased([2], [1, 0]), "positive"),
        (lambda: jb.Phased([2], [1, np.nan]), "positive"),
        (lambda: jb.Phased([2], [1, 1, 1]), "2 phases"),
        (lambda: jb.Phased([2], blocks="yes"), "true or false"),
        (lambda: play(jb.Phased([2], [1, 30], blocks=True)), "at least 124"),
        (lambda: play(jb.Phased([2], [1, 100])), "at least 101"),
        (lambda: type("C", (jb.PSS,), {"sizes": lambda *_: (4, 1)})(), "overrides sizes.*Phased"),
        (lambda: type("C", (jb.PSS,), {"parts": lambda *_: 3})(), "overrides parts"),
        (lambda: play(jb.P1(), engine="counts"), "jaxbai.Phased"),
        (
            lambda: jb.search_attack(
                KEY, SMALL, jb.PSS(), horizon=99, budget=9, target=3, cost="sum", engine="counts"
            ),
            "counts engine doesn't apply",
        ),
    ],
)
def test_refused(mistake, message):
    with pytest.raises(jb.InputError, match=message):
        mistake()


def test_a_long_run_says_so_and_a_short_one_does_not(monkeypatch, recwarn):
    monkeypatch.setattr(forecast, "_seconds_per_draw", lambda *_: 1e-7)
    monkeypatch.setattr("jaxbai.estimation.estimate.run_jobs", lambda *_, **__: 1 / 0)
    for horizon in (1_000, 10**6):
        with pytest.raises(ZeroDivisionError):
            play(jb.P1(), horizon)
    [warning] = [str(each.message) for each in recwarn if each.category is SlowRun]
    assert "about 3 hours" in warning and "jaxbai.Phased" in warning


@pytest.mark.thorough
def test_by_name_on_the_command_line_and_in_a_sweep(command):
    name = "phased:keep=8+2,shares=1+1+2"
    line = "run --three-level 32,0.4,0.2 --attack coupling --horizon 2000 --budget 12.5 --json"
    found = json.loads(command(line, "--learner", name.upper())[1])
    spec = TABLE | {"attacks": "coupling", "bandits": {"three_level": [32, 0.4, 0.2]}}
    [row] = jb.run_sweep(spec | {"learners": [name, jb.Phased([8, 2], [1, 1, 2])]}).itertuples()
    assert (row.learner, row.success, row.engine) == (name, found["success"], "counts")


def test_theorem_4_1_is_claimed_for_plain_pss_only():
    learners = ["pss", "pss:cumulative=true", "pss:realised=true", "phased"]
    spec = {"learners": learners, "horizon": 80, "bandits": {"means": [0.6, 0.4]}}
    cells = planned(read_spec(spec)).cells
    assert [math.isnan(cell.facts["theorem_4_1"]) for cell in cells] == [False, True, True, True]


@pytest.mark.thorough
def test_the_search_finds_the_critical_budget_of_a_schedule():
    # The last phase has N = 6·10⁶ steps, and a flip moves the finalists' difference by 1. So the
    # budget is NΔ/2.
    players = jb.Bernoulli([0.6, 0.5, 0.1, 0.1]), jb.Phased([2], [2, 3])
    found = jb.critical_budget(KEY, *players, horizon=10**7, sees_pull=True, engine="counts")
    assert found.budget == pytest.approx(300_000, rel=0.03)
