"""Results at several times from one run, and the interval of a mean."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from support import KEY, assert_close, assert_law, assert_same_law

import jaxbai as jb
from jaxbai.estimation.interval import means_within, rates

MEANS = [0.45, 0.6, 0.3, 0.5]
TRIALS = 30_000


def assert_agrees(so_far, number, ended):
    hits = round(so_far.success.share[number] * TRIALS)
    assert_same_law([hits, TRIALS - hits], [ended.successes, TRIALS - ended.successes])
    assert_close(so_far.gap.mean[number], ended.mean_gap, 0.15, TRIALS, TRIALS)
    assert_close(so_far.spent.mean[number], ended.mean_spent, 2, TRIALS, TRIALS)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("bandit", "learner", "attack"),
    [
        (jb.Bernoulli(MEANS), jb.UCBE(a=1), jb.DecideTies(jb.Coupling())),
        (jb.Gaussian(MEANS, 0.4), jb.TopTwo(), jb.Drag(0.3)),
        (
            jb.Prior([jb.Bernoulli(MEANS), jb.Bernoulli(MEANS[::-1])]),
            jb.Phased(realised=True),
            jb.Mixing(np.ones((1, 3, 2, 2)) / 4, down=[1, 0], up=[0, 1]),
        ),
    ],
)
def test_a_checkpoint_is_a_run_that_ends_there(bandit, learner, attack):
    times, game = [60, 5, 20, 21], {"budget": 4.5, "trials": TRIALS}
    found = jb.estimate(KEY, bandit, learner, attack, horizon=60, **game, checkpoints=times)
    so_far = found.checkpoints
    assert so_far.times.tolist() == so_far.pulls.tolist() == times
    assert (so_far.success.share[0], so_far.spent.mean[0]) == (found.success, found.mean_spent)
    for number, time in enumerate(times):
        assert_agrees(
            so_far, number, jb.estimate(KEY, bandit, learner, attack, horizon=time, **game)
        )


@pytest.mark.thorough
@pytest.mark.parametrize("engine", ["counts", "steps"])
@pytest.mark.parametrize(
    "bandit",
    [jb.Bernoulli(MEANS), jb.Gaussian(MEANS, 0.4)],
)
def test_phases_are_read_as_they_end(bandit, engine):
    game = {"budget": 4, "trials": TRIALS}
    players = KEY, bandit, jb.SH(), jb.Coupling()
    found = jb.estimate(*players, horizon=80, **game, checkpoints=[39, 40, 79, 80], engine=engine)
    so_far = found.checkpoints
    assert so_far.pulls.tolist() == [0, 40, 40, 80] and so_far.spent.mean[0] == 0
    assert_law(np.round(TRIALS * abs(so_far.success.share[0] - np.arange(2))), [1 / 4, 3 / 4])
    assert_agrees(so_far, 2, jb.estimate(KEY, bandit, jb.UP(), jb.Coupling(), horizon=40, **game))
    assert so_far.success.share[3] == found.success


@pytest.mark.thorough
def test_batches_are_read_as_they_end():
    players, game = (KEY, jb.Bernoulli(MEANS)), {"budget": 4, "trials": TRIALS}
    found = jb.estimate(*players, jb.TopTwo(6), jb.Coupling(), horizon=90, **game, checkpoints=[50])
    assert found.engine == "counts" and found.checkpoints.pulls.tolist() == [45]
    ended = jb.estimate(*players, jb.TopTwo(3), jb.Coupling(), horizon=45, **game)
    assert_agrees(found.checkpoints, 0, ended)


@pytest.mark.thorough
def test_a_single_phase_of_blocks_favours_the_best_mean_so_far():
    players = KEY, jb.Gaussian([-5, -6, -7, -8], 0.01), jb.UP(), jb.NoAttack()
    found = jb.estimate(*players, horizon=40, checkpoints=[3, 11, 31], trials=TRIALS)
    for share, blocks in zip(found.checkpoints.success.share, (1, 2, 4), strict=True):
        assert_law(np.round(TRIALS * abs(share - np.arange(2))), [blocks / 4, 1 - blocks / 4])


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([101], "from 1 to 100"),
        ([0], "from 1 to"),
        ([2.5], "whole"),
        ([], "a list"),
        (20, "a list"),
    ],
)
def test_bad_checkpoints(times, cause):
    with pytest.raises(jb.InputError, match=cause):
        jb.estimate(
            KEY, jb.Bernoulli(MEANS), jb.SH(), jb.NoAttack(), horizon=100, checkpoints=times
        )


@given(st.integers(1, 10**9), st.floats(0, 1), st.floats(1e-6, 1e6))
def test_with_two_values_the_interval_of_a_mean_is_the_exact_one(trials, share, gap):
    count = round(trials * share)
    found = means_within(count * gap, count * gap**2, gap, trials)
    assert np.array(found) == pytest.approx(gap * np.array(rates(count, trials)), rel=1e-3)


@given(st.integers(0, 10**6))
def test_the_interval_of_a_mean_keeps_its_level(seed):
    """Some gaps are wide and so rare that most runs never see them."""
    rng = np.random.default_rng(seed)
    gaps, trials = np.append(0, 10 ** rng.uniform(-3, 0, 5)), int(10 ** rng.uniform(0.5, 5))
    chances = rng.dirichlet(10 ** rng.uniform(-1.5, 1.5, 6))
    counts = rng.multinomial(trials, chances, 2_000)
    _, low, high = means_within(counts @ gaps, counts @ gaps**2, gaps.max(), trials)
    truth = chances @ gaps
    for misses in ((truth < low * (1 - 1e-9)).sum(), (truth > high * (1 + 1e-9)).sum()):
        assert stats.binom.sf(misses - 1, 2_000, 0.025) > 1e-8
    deviation = np.sqrt(chances @ (gaps - truth) ** 2 / trials)
    assert np.median(high - low) < 4.5 * deviation + 8 * gaps.max() / trials


def test_a_budget_far_above_the_spend_leaves_its_interval_narrow():
    """Coupling flips each of the best arm's 50 pulls with the chance 2Δ = 0.1."""
    players = jb.Bernoulli([0.55, 0.5]), jb.UP(), jb.Coupling()
    found = jb.estimate(KEY, *players, horizon=100, budget=10**9, checkpoints=[100], trials=20_000)
    [mean], [low], [high] = found.checkpoints.spent
    deviation = np.sqrt(50 * 0.1 * 0.9)
    assert_close(mean, 5, deviation, found.trials)
    assert [mean - low, high - mean] == pytest.approx([1.96 * deviation / 20_000**0.5] * 2, rel=0.1)


def test_a_far_upper_limit_leaves_the_lower_end_of_a_mean_alone():
    low = means_within(4.5 * 10**4, (4.5**2 + 4) * 10**4, 1e9, 10**4).low
    assert low == pytest.approx(4.5 - 1.96 * 2 / 100, abs=0.002)
