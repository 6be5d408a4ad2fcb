"""The default search, in games whose worst case is known, or where a table of flips falls short."""

import pytest
from references.own_players import Greedy, exact_least_success
from support import KEY

import jaxbai as jb

pytestmark = pytest.mark.thorough


def test_fake_clicks_are_split_among_the_ads():
    game = {"horizon": 43_000, "budget": 100, "sees_pull": True, "only": "up", "flips_only": True}
    players = jb.Bernoulli([0.05, 0.04, 0.035, 0.03]), jb.SH(cumulative=True)
    assert jb.search_attack(KEY, *players, **game).estimate.success <= 0.911


@pytest.mark.parametrize(
    ("means", "learner", "horizon", "exact"),
    [([0.7, 0.4], Greedy(), 100, 0.58984), ([0.65, 0.35], jb.Thompson(), 80, 0.66567)],
)
def test_whole_flips_come_near_the_exact_worst_case(means, learner, horizon, exact):
    """The exact values are from backward induction over every state of the game."""
    game = {"horizon": horizon, "budget": 8, "flips_only": True}
    found = jb.search_attack(KEY, jb.Bernoulli(means), learner, **game)
    assert exact - 0.004 <= found.estimate.success <= exact + 0.04


def test_the_induction_gives_the_reference_value():
    assert exact_least_success([0.7, 0.4], 0.3, 100, 8) == pytest.approx(0.58984, abs=1e-5)


def test_two_good_arms_in_short_blocks():
    """Backward induction over each phase's totals leaves 0.433, and the best exact split 0.59."""
    game = {"horizon": 180, "budget": 9, "epsilon": 0.1, "flips_only": True}
    found = jb.search_attack(KEY, jb.Bernoulli([0.8, 0.75, 0.5, 0.45, 0.4, 0.35]), jb.SH(), **game)
    assert 0.429 < found.estimate.success < 0.55
