"""Every learner against a plain reference."""

import math
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from references import plain_learners as plain
from support import KEY, assert_close, assert_law, assert_same_law

import jaxbai as jb
from jaxbai.catalogue.names import learner_named

MEANS, HORIZON, BUDGET = np.array([0.45, 0.7, 0.3, 0.45]), 41, 3


@pytest.mark.parametrize(
    ("name", "reference", "engine"),
    [
        ("sr", plain.sr, "counts"),
        ("sr", plain.sr, "steps"),
        ("sh:cumulative=true", plain.cumulative_sh, "counts"),
        ("sh:cumulative=true", plain.cumulative_sh, "steps"),
        ("pss:realised=true", plain.realised_pss, "counts"),
        ("pss:realised=true", plain.realised_pss, "steps"),
        ("ucbe", plain.ucbe, "auto"),
        ("ucbe:a=0.6", partial(plain.ucbe, a=0.6), "auto"),
        ("ugapeb", plain.ugapeb, "auto"),
        ("ugapeb:a=0.6", partial(plain.ugapeb, a=0.6), "auto"),
        ("cr", plain.cr, "auto"),
        ("cr:aggressive=true", partial(plain.cr, aggressive=True), "auto"),
        ("p1", plain.p1, "auto"),
    ],
)
@pytest.mark.thorough
def test_matches_its_reference_in_any_order(name, reference, engine):
    """Under Coupling, whose spend also shows how often the best arm is pulled."""
    rng, learner, arms, spends = np.random.default_rng(0), learner_named(name), [], []
    # Coupling can't foresee a random pull, so it also pays on steps that miss the best arm.
    is_blind = name.startswith(("pss", "p1"))
    budget = 5 * BUDGET if is_blind else BUDGET

    def pull(arm, active=range(4)):
        rewards = rng.random(4) < MEANS
        may_be_pulled = 1 in active if is_blind else arm == 1
        if may_be_pulled and rewards[1] and spends[-1] < budget and rng.random() < 0.5 / 0.7:
            spends[-1], rewards[1] = spends[-1] + 1, False
        return float(rewards[arm])

    for _ in range(3_000):
        spends.append(0)
        arms.append(reference(rng, pull, 4, HORIZON))
    game = {"horizon": HORIZON, "budget": budget, "engine": engine, "trials": 40_000}
    found = jb.estimate(KEY, jb.Bernoulli(MEANS), learner, jb.Coupling(), **game)
    assert_same_law(found.arm_counts, np.bincount(arms, minlength=4))
    assert np.std(spends) > 0
    assert_close(found.mean_spent, np.mean(spends), np.std(spends), found.trials, len(spends))
    reversed_ = jb.estimate(KEY, jb.Bernoulli(MEANS[::-1]), learner, jb.Coupling(), **game)
    assert_same_law(found.arm_counts, reversed_.arm_counts[::-1])
    assert_law(found.arm_counts[[0, 3]], [0.5, 0.5])


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["sr", "pss:realised=true"])
def test_the_engines_agree_under_an_attack_on_every_arm(name):
    players = jb.Bernoulli(MEANS), learner_named(name), jb.Contamination(0.5, 0.8)
    game = {"horizon": 90, "budget": 14, "trials": 100_000}
    counts, steps = (jb.estimate(KEY, *players, **game, engine=e) for e in ("counts", "steps"))
    assert_same_law(counts.arm_counts, steps.arm_counts)
    assert_close(counts.mean_spent, steps.mean_spent, 7, counts.trials, steps.trials)


@jax.jit(static_argnums=(0, 1))
def lengths(learner, arms, horizon):
    return learner.parts(arms).lengths(horizon)


@given(st.sampled_from([2, 3, 7, 40]), st.integers(240, 2 * 10**9) | st.integers(240, 999))
def test_no_schedule_overruns_and_that_of_successive_rejects_is_exact(arms, horizon):
    blocks = np.asarray(lengths(jb.SR(), arms, horizon)) // np.arange(arms, 1, -1)
    assert np.cumsum(blocks).tolist() == plain.sr_pulls(arms, horizon)
    for learner in (jb.SR(), jb.SH(), jb.PSS()):
        assert sum(lengths(learner, arms, horizon).tolist()) <= horizon


@pytest.mark.thorough
def test_the_published_error_bounds_hold():
    bandit = jb.Bernoulli([0.6, 0.5, 0.45, 0.3])
    h2, logbar = jb.theory.h2(bandit), 0.5 + 1 / 2 + 1 / 3 + 1 / 4
    for learner, horizon, bound in (
        (jb.SR(), 1_500, 4 * 3 / 2 * math.exp(-(1_500 - 4) / (logbar * h2))),
        (jb.SH(), 15_000, 3 * 2 * math.exp(-15_000 / (8 * h2 * 2))),
    ):
        found = jb.estimate(KEY, bandit, learner, jb.Coupling(), horizon=horizon, budget=0)
        assert 1 - found.low < bound < 0.1


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("means", "horizon", "published"),
    [
        ([0.5] + [0.45] * 4 + [0.4] * 5, 5_600, 0.0405),
        (0.75 - 0.05 * np.arange(10), 3_200, 0.0209),
    ],
)
def test_successive_rejects_has_the_error_rates_of_wang_et_al(means, horizon, published):
    """Each of theirs is from 40,000 runs."""
    found = jb.estimate(KEY, jb.Bernoulli(means), jb.SR(), jb.NoAttack(), horizon=horizon)
    assert_close(1 - found.success, published, math.sqrt(published), found.trials, 40_000)


@pytest.mark.thorough
def test_the_manual_s_figures_for_the_two_estimates_of_hardness():
    means, rng = 0.3 / np.arange(2, 12), np.random.default_rng(0)
    game = {"horizon": 1_500, "trials": 10_000}
    own = jb.estimate(KEY, jb.Bernoulli(means), jb.UGapEb(), jb.NoAttack(), **game)
    theirs = plain.ugapeb_with_empirical_gaps(rng, means, **game) != 0
    for error, stated in ((1 - own.success, 0.06), (theirs.mean(), 0.13)):
        assert_close(error, stated, math.sqrt(stated), game["trials"], rounding=0.005)
