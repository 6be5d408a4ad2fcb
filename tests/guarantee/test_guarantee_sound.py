"""No adversary exceeds the guarantee: a slice of `experiments/random_games`."""

import pytest
from random_games import guarantee

SLICES = [
    0,
    pytest.param(1, marks=pytest.mark.thorough),
    pytest.param(2, marks=pytest.mark.thorough),
]


@pytest.mark.parametrize("part", SLICES)
def test_the_best_of_all_adversaries_in_small_games(part):
    assert sum(map(guarantee.against_induction, range(12 * part, 12 * part + 12))) >= 6


@pytest.mark.parametrize("part", SLICES)
def test_the_best_of_all_adversaries_on_one_pair(part):
    for seed in range(20 * part, 20 * part + 20):
        guarantee.one_pair_against_induction(seed)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_searched_and_fractional_attacks(seed):
    guarantee.against_attacks(seed)
