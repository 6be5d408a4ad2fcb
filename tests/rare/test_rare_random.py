"""A trusted answer is never a wrong one: a slice of `experiments/random_games`."""

import pytest
from random_games import rare

pytestmark = pytest.mark.thorough


def test_against_plain_trials():
    """Three shapes of game, each of which compiles once."""
    seeds = [shape + turn * len(rare.SHAPES) for shape in (0, 1, 12) for turn in (0, 1, 3)]
    assert sum(map(rare.against_plain_trials, seeds)) >= 7


def test_far_tails_against_enumeration():
    assert all(map(rare.against_enumeration, (0, 2, 7, 9)))


def test_the_paper_s_instance_against_plain_trials():
    rare.on_the_paper_instance(0)


def test_its_intervals_cover():
    rare.coverage(0, repeats=60)
