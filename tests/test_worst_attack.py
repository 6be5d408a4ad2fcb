"""The default search, against exact worst cases and against moves that were tuned by a grid."""

import jax
import numpy as np
import pytest
from own_players import Greedy, Softmax, exact_least_success, least_success_by_hand
from support import KEY

import jaxbai as jb

ADS = {"horizon": 43_000, "budget": 100, "sees_pull": True, "only": "up", "flips_only": True}
SEEN, UP, DOWN = {"sees_pull": True}, {"only": "up"}, {"only": "down"}
SHAPES = [
    (jb.SH(cumulative=True), 4, UP),
    (jb.Thompson(batches=4), 3, {}),
    (Greedy(), 3, SEEN),
    (jb.PSS(), 4, {}),
    (jb.PSS(), 5, SEEN | UP),
    (jb.SH(), 6, {}),
    (jb.SR(), 4, DOWN),
    (jb.UP(), 3, UP),
    (jb.Funnel(), 6, {}),
    (jb.Funnel(), 4, SEEN),
    (jb.Thompson(batches=8), 2, SEEN | UP),
    (jb.TopTwo(batches=5), 4, SEEN),
    (Softmax(batches=6), 3, DOWN),
    (Softmax(batches=12), 4, UP),
    (Greedy(), 4, {}),
    (Greedy(0.6), 2, UP),
    (Softmax(), 3, SEEN | DOWN),
    (jb.UCBE(), 3, {}),
    (jb.UGapEb(), 3, SEEN | UP),
    (jb.TopTwo(), 2, {}),
]
IN_CI = (0,)


def random_game(seed):
    (learner, arms, rules), rng = SHAPES[seed // 2], np.random.default_rng(seed)
    top, gap, horizon = rng.uniform(0.45, 0.85), rng.uniform(0.15, 0.3), int(rng.integers(60, 200))
    means = top - gap * rng.permutation(np.append([0, 1], rng.uniform(1, 1.5, arms - 2)))
    # A flip that the adversary aims at a known pull does about twice as much.
    budget = gap * horizon / arms * rng.uniform(0.4, 1.0) / (1 + rules.get("sees_pull", False))
    budget = max(1, round(budget)) + 0.5 * (rng.random() < 0.3)
    return jb.Bernoulli(means), learner, {"horizon": horizon, "budget": budget, **rules}


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=pytest.mark.thorough if seed in IN_CI else pytest.mark.slow)
        for seed in range(2 * len(SHAPES))
    ],
)
def test_random_games(seed):
    bandit, learner, game = random_game(seed)
    found = jb.search_attack(jax.random.key(seed), bandit, learner, **game, trials=100_000)
    rules = {name: value for name, value in game.items() if name != "only"}
    by_table = jb.estimate(KEY, bandit, learner, found.mixing, **rules).success
    by_hand = least_success_by_hand(bandit, learner, **game)
    proved = 0 if found.certificate is None else found.certificate.success
    left = found.estimate.success
    print(
        f"\n{seed} {learner!r} {game}: {left:.3f}, {by_hand=:.3f}, {by_table=:.3f}, {proved=:.3f}"
    )
    assert proved - 0.007 <= left <= min(by_hand, by_table) + 0.015
    assert found.estimate.max_spent <= game["budget"]


@pytest.mark.parametrize(
    ("bandit", "learner", "game", "most"),
    [
        pytest.param(
            jb.Bernoulli([0.05, 0.04, 0.035, 0.03]),
            jb.SH(cumulative=True),
            ADS,
            0.911,
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            jb.three_level(32, 0.4, 0.2),
            jb.PSS(),
            {"horizon": 2_000, "budget": 12.5},
            0.5,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            jb.Bernoulli([0.4, 0.7, 0.3]),
            Greedy(),
            {"horizon": 120, "budget": 8},
            0.62,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_games_in_which_a_table_of_flips_falls_short(bandit, learner, game, most):
    assert jb.search_attack(KEY, bandit, learner, **game).estimate.success <= most


@pytest.mark.parametrize(
    ("means", "learner", "horizon", "exact"),
    [
        pytest.param([0.7, 0.4], Greedy(), 100, 0.58984, marks=pytest.mark.thorough),
        pytest.param([0.65, 0.35], jb.Thompson(), 80, 0.66567, marks=pytest.mark.slow),
    ],
)
def test_whole_flips_come_near_the_exact_worst_case(means, learner, horizon, exact):
    """The exact values are from backward induction over every state of the game."""
    game = {"horizon": horizon, "budget": 8, "flips_only": True}
    found = jb.search_attack(KEY, jb.Bernoulli(means), learner, **game)
    assert exact - 0.004 <= found.estimate.success <= exact + 0.04


@pytest.mark.slow
def test_the_induction_gives_the_reference_value():
    assert exact_least_success([0.7, 0.4], 0.3, 100, 8) == pytest.approx(0.58984, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "rules"), list(enumerate([{}, SEEN, UP, SEEN | UP, DOWN, SEEN | DOWN]))
)
def test_random_games_against_backward_induction(seed, rules):
    rng = np.random.default_rng(seed)
    means, explore = (
        rng.uniform(0.55, 0.85) - np.array([0, rng.uniform(0.2, 0.4)]),
        rng.uniform(0.1, 0.7),
    )
    game = {"horizon": int(rng.integers(40, 80)), "budget": int(rng.integers(2, 6)), **rules}
    exact = exact_least_success(means, explore, **game)
    found = jb.search_attack(KEY, jb.Bernoulli(means), Greedy(explore), **game, flips_only=True)
    print(f"\n{game}: {found.estimate.success:.4f}, exactly {exact:.4f}")
    assert exact - 0.004 <= found.estimate.success <= exact + 0.02


@pytest.mark.slow
def test_two_good_arms_in_short_blocks():
    """Backward induction over each phase's totals leaves 0.433, and the best exact split 0.59."""
    game = {"horizon": 180, "budget": 9, "epsilon": 0.1, "flips_only": True}
    found = jb.search_attack(KEY, jb.Bernoulli([0.8, 0.75, 0.5, 0.45, 0.4, 0.35]), jb.SH(), **game)
    assert 0.429 < found.estimate.success < 0.55
