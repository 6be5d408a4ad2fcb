"""XLA's real GPU compiler, run for an H100 with no GPU present. Nothing here runs on one."""

import pytest
from timing import h100

from jaxbai.sweep.bandits import bandit_from

pytestmark = pytest.mark.h100


@pytest.fixture(autouse=True)
def no_alarm(capfd):
    yield
    assert "slow_operation_alarm" not in capfd.readouterr().err


def assert_never_waits(cost, open_loops=0):
    assert (cost.open_loops, cost.branches) == (open_loops, 0)


@pytest.mark.parametrize(
    ("learner", "arms", "ceiling"),
    [("pss", 32, 1e8), ("sh", 32, 1e8), ("up", 1_024, 3e6), ("pss", 1_024, 3e6)],
)
def test_simulate(learner, arms, ceiling):
    cost = h100.of_simulate(learner, arms, h100.TRIALS[arms])
    assert_never_waits(cost)
    assert h100.TRIALS[arms] / cost.seconds >= ceiling


def test_a_chunk_of_mixed_cells_is_nearly_as_fast_as_one_cell():
    one, mixed = h100.of_chunk(mixed=False), h100.of_chunk(mixed=True)
    assert_never_waits(mixed)
    assert one.seconds / mixed.seconds >= 0.7


@pytest.mark.parametrize("learner", ["pss", "p1"])
def test_the_steps_engine_waits_only_for_its_loop_over_pulls(learner):
    assert_never_waits(h100.of_simulate(learner, 32, 2**18, engine="steps"), open_loops=1)


@pytest.mark.parametrize("estimator", ["score", "relaxed"])
def test_a_gradient(estimator):
    assert_never_waits(h100.of_gradient(estimator))


@pytest.mark.parametrize("learner", ["thompson:batches=10", "toptwo:batches=10"])
def test_batches_never_wait(learner):
    assert_never_waits(h100.of_simulate(learner, 32, 2**18))


def test_gaussian_arms_from_a_prior_never_wait():
    prior = bandit_from({"normal_prior": [8, 0, 1], "sd": 1}, None)
    assert_never_waits(h100.of_simulate("pss:u=8", 8, 2**18, prior))
