"""The test within blocks, against exact sums over every outcome and on random real tests."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from stopping_study import drift
from support import ALARM

import jaxbai as jb
from jaxbai.evidence.blocks import Blocks, Cells
from jaxbai.evidence.within_blocks import BETS, WEIGHTS, BlockTest

SHARE, WAYS = st.floats(0, 1), st.sampled_from([None, "up", "down"])
SIZE = st.integers(1, 3) | st.integers(1, 25)


def wealth(pulls, totals, budget=0, only=None, epsilon=0.0):
    """Of arm 0 over arm 1, for each of many tests. `totals` is [tests, blocks, 2]."""
    totals = np.asarray(totals, float).transpose(1, 0, 2)
    pulls = np.broadcast_to(np.asarray(pulls, float)[:, None], totals.shape)
    blocks = Blocks.of_table(*(each.reshape(len(each), -1) for each in (pulls, totals)))
    test = BlockTest(blocks, np.arange(blocks.arms) // 2 * 2, only, epsilon)
    return np.exp(test.log_evidence(np.arange(1, blocks.arms, 2), budget))


@pytest.mark.parametrize("bet", range(5))
@given(SIZE, SIZE, SHARE, SHARE, st.sampled_from([0, 0.1]), SHARE, st.sampled_from([0, 0.5, 0.9]))
def test_each_bet_is_at_best_fair_if_the_rival_is_as_good(bet, n, m, a, b, epsilon, top, floor):
    """An arm shows one of two values with its mean, so this covers graded rewards."""
    mean = a * (1 - epsilon)
    means = np.array([mean, mean + epsilon + b**4 * (1 - mean - epsilon)])
    low, high = means * [floor, 0], means + (1 - means) * [1, max(top, 0.01)]
    hits = np.array([*product(range(n + 1), range(m + 1))])
    chance = np.clip((means - low) / (high - low).clip(1e-9), 0, 1).round(12)
    chances = stats.binom.pmf(hits, [n, m], chance).prod(1)
    totals = low * [n, m] + hits * (high - low)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxbai.evidence.within_blocks.WEIGHTS", 1.0 * (BETS[bet] == BETS))
        assert chances @ wealth([[n, m]], totals[:, None], epsilon=epsilon) <= 1 + 1e-8


@given(st.integers(0, 10**6), WAYS, st.sampled_from([0, 0.1]), st.sampled_from([0.5, 1, 2, 7]))
def test_no_use_of_the_budget_lifts_the_evidence_above_the_clean_one(seed, only, epsilon, budget):
    rng = np.random.default_rng(seed)
    pulls = rng.choice([1, 1, 1, 2, 5, 40], (rng.integers(1, 6), 2))
    clean = np.where(rng.random(pulls.shape) < 0.3, rng.random(pulls.shape) * pulls, 0)
    clean += (clean == 0) * rng.binomial(pulls, rng.random())
    shifts = budget * rng.dirichlet(np.full(pulls.size, 0.05), 400).reshape(-1, *pulls.shape)
    shifts *= {None: rng.choice([-1, 1], shifts.shape), "up": 1, "down": -1}[only]
    shown = wealth(pulls, (clean + shifts).clip(0, pulls), budget, only, epsilon)
    assert shown.max() <= wealth(pulls, [clean], epsilon=epsilon)[0] * (1 + 1e-9)


def test_it_is_near_the_exact_likelihood_ratio_and_is_mcnemar_s_for_pairs():
    pulls, totals = [[900, 1_100], [3_000, 500]], [[60, 45], [400, 50]]
    ratios = [
        stats.nchypergeom_fisher.pmf(x, n + m, n, x + y, np.exp(BETS))
        / stats.hypergeom.pmf(x, n + m, n, x + y)
        for (n, m), (x, y) in zip(pulls, totals, strict=True)
    ]
    exact = WEIGHTS @ np.prod(ratios, 0)
    assert exact / 2 < wealth(pulls, [totals])[0] <= exact
    pairs, odds = [[1, 0]] * 25 + [[0, 1]] * 3 + [[1, 1], [0, 0]] * 50, 1 / (1 + np.exp(-BETS))
    mcnemar = WEIGHTS @ ((2 * odds) ** 25 * (2 - 2 * odds) ** 3)
    assert wealth(np.ones((128, 2)), [pairs])[0] == pytest.approx(mcnemar)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.thorough) for x in range(1, 20))]
)
def test_wrong_verdicts_keep_their_limit_on_random_tests(seed):
    assert 60 * drift.wrong_share(seed, 60) <= stats.binom.isf(ALARM, 60, 1 - drift.CONFIDENCE)


def test_those_tests_break_a_verdict_that_pools():
    assert max(drift.wrong_share(seed, 8, pooled=True) for seed in range(12)) == 1


def test_five_percent_against_four_settles_within_20_000_pulls():
    assert (drift.pulls_to_settle(200) <= 20_000).sum() >= stats.binom.ppf(ALARM, 200, 0.6)


def test_close_graded_scores_on_the_same_questions_settle():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.2, 0.7, (300, 1)) + rng.uniform(0, 0.1, (300, 2)) + [0, 0.04]
    found = jb.verdict(np.ones((300, 2)), scores)
    assert found.settled and found.leader == 1
    assert not jb.verdict([300, 300], scores.sum(0)).settled


@given(st.integers(0, 10**6))
def test_the_leader_is_the_arm_that_is_ahead_of_each_other_where_they_meet(seed):
    rng = np.random.default_rng(seed)
    pulls = rng.integers(0, 3, (6, 5)) ** 6 * 1_000 + 100 * (np.arange(6) == 0)[:, None]
    effects = rng.permutation(5) / 100
    totals = pulls * (rng.uniform(0, 0.9, (6, 1)) + effects)
    found = jb.verdict(pulls, totals)
    assert found.leader == effects.argmax()
    mirrored = jb.verdict(
        pulls, 20 * (pulls - totals) - 10 * pulls, lower_is_better=True, bounds=(-10, 10)
    )
    assert (mirrored.leader, mirrored.survives) == (found.leader, found.survives)
    np.testing.assert_allclose(mirrored.means, 10 - 20 * found.means, atol=1e-9)
    np.testing.assert_allclose(mirrored.low, 10 - 20 * found.high, atol=1e-9)


def test_parts_and_the_order_of_rows_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    pulls = rng.integers(0, 4, (300, 4))
    totals = rng.binomial(pulls, [0.7, 0.3, 0.4, 0.35])
    whole = BlockTest(Blocks.of_table(1.0 * pulls, 1.0 * totals), 0).log_evidence(np.arange(4), 3)
    monkeypatch.setattr("jaxbai.evidence.blocks._CELLS_AT_ONCE", 50)
    rows = rng.permutation(np.transpose([*np.indices(pulls.shape), pulls, totals]).reshape(-1, 4))
    for blocks in (Blocks.of_rows(Cells(*rows.T), 4), Blocks.of_table(1.0 * pulls, 1.0 * totals)):
        assert len(blocks.parts) > 9
        np.testing.assert_allclose(BlockTest(blocks, 0).log_evidence(np.arange(4), 3), whole)


def test_a_pivot_table_with_gaps_and_another_order():
    pulls = pd.DataFrame({"old": [9_000, 5_000, 700], "new": [1_000, 5_000, None]}, [*"xyz"])
    totals = pd.DataFrame({"new": [None, 170, 75], "old": [9, 100, 450]}, [*"zyx"])
    found = jb.verdict(pulls, totals)
    assert (found.labels[found.leader], found.settled, found.blocks) == ("new", True, 3)
    assert jb.verdict(pulls.convert_dtypes(), totals.convert_dtypes()).survives == found.survives
    assert (
        jb.verdict(pulls.to_dict("list"), totals[::-1].to_dict("list")).survives == found.survives
    )
    with pytest.raises(jb.InputError, match="different blocks"):
        jb.verdict(pulls, totals[:2])
    with pytest.raises(jb.InputError, match="total of nan from 700 pulls in block 2"):
        jb.verdict(pulls, totals.replace(9, np.nan))


def test_arms_that_never_meet_are_never_settled():
    found = jb.verdict([[9_000, 0], [0, 9_000]], [[900, 0], [0, 90]], labels=["before", "after"])
    assert not found.settled and "No block yet has results of both it and after" in str(found)
    assert found.pulls_to_settle is None and found.overturned_by is None
