import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from references import plain
from support import REFERENCE, bandit_of

import jaxbai as jb
from jaxbai import theory

PAPER = jb.three_level(32, 0.4, 0.2)
TWO_LEVEL = [0.6] + [0.5] * 31


@given(st.integers(1, 3_000), st.sampled_from([1.05, 1.1, 1.5, 2, 2.5, 3, 5, 10, 5_000]))
def test_the_schedule_is_exact(arms, u):
    assert list(jb.PSS(u).sizes(arms)) == plain.schedule(arms, u)


def test_schedules_that_floats_get_wrong():
    assert jb.PSS(5).sizes(125) == (125, 25, 5, 1)
    assert jb.PSS(1.1).sizes(121)[:3] == (121, 110, 100)
    assert jb.PSS(math.inf).sizes(9) == (9, 1)


def test_hardness():
    assert theory.h2([0.2, 0.5, 0.4]) == pytest.approx(200)
    assert theory.h2(PAPER) == pytest.approx(800)
    assert theory.h2_tilde(PAPER, 2) == pytest.approx(900)
    assert theory.h2_tilde(PAPER, 32) == pytest.approx(7_200)
    assert theory.h2([0.5, 0.5]) == theory.h2_tilde([0.5, 0.5]) == math.inf


def test_theorem_4_1():
    assert theory.pss_gap_bound(PAPER, 2_004, 12.5) == 0.25
    assert theory.pss_safe_budget(PAPER, 6_000) == 10
    assert theory.pss_failure_bound(PAPER, 864_000) == pytest.approx(620 / math.e, rel=1e-5)
    assert theory.pss_log_failure_bound(PAPER, 864 * 10**6) == pytest.approx(math.log(620) - 1_000)
    assert theory.pss_failure_bound([0.5], 10) == 0


def test_theorems_4_2_to_4_4():
    assert theory.coupling_budget(PAPER, 1_000, 0.5) == 201
    assert theory.coupling_failure_bound(PAPER, 90, 0.5) == pytest.approx((1 - 1 / math.e) / 2)
    assert theory.sh_attack_budget(TWO_LEVEL, 1_600, 0.5) == 3
    expected = 1 - 32 * math.exp(-6) - math.exp(-20)
    assert theory.sh_failure_bound(TWO_LEVEL, 192_000, 0.5) == pytest.approx(expected)
    means = [0.3, 0.4, 0.2, 0.1]
    assert theory.zeros_budget(means, 10, 0.5) == 28
    assert theory.ones_budget(means, 10, 0.5) == 38
    assert theory.zeros_failure_bound(means, 10, 0.5, 0.1) == pytest.approx(0.5 - math.exp(-3))
    assert theory.ones_failure_bound(means, 10, 0.5) == pytest.approx(0.75 - math.exp(-0.5))


@pytest.mark.parametrize(("number", "row"), list(enumerate(REFERENCE["table_a1"]))[::3])
def test_the_experiments_budget_loses_no_flip(number, row):
    bandit, lam = bandit_of(row), 0.5 if number < 9 else 0.9
    for means in (bandit, np.asarray(bandit.means)):
        budget = theory.experiment_budget(means, 2_000, lam)
        assert budget == pytest.approx(row["budget"]) and int(budget) == int(row["budget"])
    printed = theory.experiment_budget(bandit, 2_000, lam, printed=True)
    assert printed == pytest.approx(budget * row["three_level"][1] / 2)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: theory.coupling_budget(PAPER, 100, 9),
        lambda: theory.coupling_failure_bound([0.5, 0.4, 0.3], 100, 0.5),
        lambda: theory.coupling_budget([1, 0.9, 0.5], 100, 0.5),
        lambda: theory.coupling_budget([0.95, 0.9, 0.5, 0], 100, 0.5),
        lambda: theory.sh_failure_bound(PAPER, 1_000, 0.5),
        lambda: theory.sh_attack_budget([0.9, 0.6], 1_000, 0.5),
        lambda: theory.zeros_budget(PAPER, 100, 1),
        lambda: theory.h2([0.5, 2]),
    ],
)
def test_input_outside_a_theorem_is_refused(mistake):
    with pytest.raises(jb.InputError):
        mistake()
