"""The search on random games: a slice of `experiments/random_games`."""

import pytest
from random_games import objectives, worst_attack

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("seed", range(4, 8), ids=objectives.GOALS)
def test_each_objective_against_hand_written_tables(seed):
    objectives.against_tables(seed)


@pytest.mark.parametrize("seed", [0, 2], ids=["phases", "batches"])
def test_against_tuned_moves(seed):
    worst_attack.against_tuned_moves(seed)


def test_against_backward_induction():
    worst_attack.against_induction(0)


def test_against_tuned_bursts_on_gaussian_arms():
    worst_attack.against_tuned_bursts(0)
