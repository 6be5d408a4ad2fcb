"""The engines against enumeration, a plain simulator and each other.

Compiling takes longer than running, so the tests reuse a few shapes with many values.
"""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from references import plain
from support import KEY, assert_close, assert_law, assert_same_law

import jaxbai as jb

ARMS, SEGMENTS = 5, (2, 3)
LEARNERS = {"pss": (jb.PSS(2.5), plain.schedule(ARMS, 2.5)), "sh": (jb.SH(), [5, 3, 2, 1])}
each_learner = pytest.mark.parametrize("name", LEARNERS)
each_width = pytest.mark.parametrize("columns", [pytest.param(2, marks=pytest.mark.thorough), 4])
each_engine = pytest.mark.parametrize("engine", ["counts", "steps"])


def random_game(seed, name, columns):
    rng, sizes = np.random.default_rng(seed), LEARNERS[name][1]
    attack = plain.random_attack(rng, len(sizes) - 1, columns, SEGMENTS, int(rng.integers(ARMS)))
    return rng, rng.uniform(0.05, 0.95, ARMS), attack


def run(name, means, attack, trials, **game):
    players = jb.Bernoulli(means), LEARNERS[name][0], jb.Mixing(**attack)
    found = jb.estimate(KEY, *players, trials=trials, **game)
    assert found.max_spent <= game["budget"]
    return found


def blanket(name, down, up):
    attack = random_game(0, name, 4)[2]
    return attack | {
        k: np.full_like(attack[k], v) for k, v in [("act", 1), ("down", down), ("up", up)]
    }


@each_width
@each_learner
def test_tiny_games_match_enumeration(name, columns):
    _, means, attack = random_game(columns, name, columns)
    game = {"horizon": 7 if name == "pss" else 15, "budget": 2.5}
    chances, spent = plain.exact(means, LEARNERS[name][1], name == "sh", attack, **game)
    for engine in ("counts", "steps"):
        found = run(name, means, attack, 400_000, engine=engine, **game)
        assert_law(found.arm_counts, chances)
        assert_close(found.mean_spent, spent, 1, found.trials)


@pytest.mark.parametrize("seed", range(4))
@each_width
@each_learner
def test_random_games_match_each_other_and_the_plain_simulator(name, columns, seed):
    rng, means, attack = random_game(100 + seed, name, columns)
    horizon = int(rng.integers(30, 400))
    game = {"horizon": horizon, "budget": rng.uniform(0, 0.3) * horizon}
    arms, spent = plain.sample(
        rng, means, LEARNERS[name][1], name == "sh", attack, **game, trials=8_000
    )
    counts = run(name, means, attack, 200_000, engine="counts", **game)
    steps = run(name, means, attack, 30_000, engine="steps", **game)
    assert_same_law(counts.arm_counts, steps.arm_counts)
    deviation = spent.std() + 0.5
    assert_close(counts.mean_spent, steps.mean_spent, deviation, counts.trials, steps.trials)
    for found in (counts, steps):
        assert_same_law(found.arm_counts, np.bincount(arms, minlength=ARMS))
        assert_close(found.mean_spent, spent.mean(), deviation, found.trials, len(spent))


@pytest.mark.thorough
def test_the_sum_cost_matches_the_plain_simulator():
    rng, means, attack = random_game(7, "pss", 4)
    game = {"horizon": 60, "budget": 41, "cost": "sum"}
    arms, spent = plain.sample(rng, means, LEARNERS["pss"][1], False, attack, **game, trials=40_000)
    found = run("pss", means, attack, 100_000, **game)
    assert found.engine == "steps"
    assert_same_law(found.arm_counts, np.bincount(arms, minlength=ARMS))
    assert_close(found.mean_spent, spent.mean(), spent.std() + 0.1, found.trials, len(spent))


@each_engine
@each_learner
def test_the_order_of_the_arms_changes_no_probability(name, engine):
    attack = random_game(8, name, 4)[2] | {"target": 2}
    means, order = np.array([0.6, 0.6, 0.6, 0.3, 0.3]), np.array([3, 2, 1, 4, 0])
    game = {"horizon": 60, "budget": 12, "engine": engine}
    listed = run(name, means, attack, 100_000, **game).arm_counts
    shuffled = run(name, means[order], attack | {"target": 1}, 100_000, **game).arm_counts
    assert_same_law(listed[order], shuffled)
    for twins in (listed[:2], listed[3:]):
        assert_law(twins, [0.5, 0.5])


@pytest.mark.parametrize("flips", [(1, 0), (0, 1)], ids=["zeros", "ones"])
@each_learner
def test_a_blanket_attack_leaves_no_trace_of_the_means_at_the_longest_horizon(name, flips):
    game = {"horizon": 2 * 10**9, "budget": 2 * 10**9}
    found = run(name, [0.9, 0.7, 1 / 3, 0.1, 0.001], blanket(name, *flips), 100_000, **game)
    assert_law(found.arm_counts, [1 / ARMS] * ARMS)


@each_learner
def test_a_budget_past_float32_is_spent_to_the_last_flip(name):
    found = run(name, [0.5] * ARMS, blanket(name, 1, 0), 100, horizon=10**9, budget=123_456_789.9)
    assert found.mean_spent == found.max_spent == 123_456_789


@each_engine
@each_learner
def test_means_of_exactly_zero_and_one(name, engine):
    means, attack = np.array([0.0, 1.0, 0.0, 0.0, 0.0]), blanket(name, 0, 0)
    # PSS's two phases of one pull each leave most arms unpulled.
    game = {"horizon": 2 if name == "pss" else 15, "budget": 0}
    best = (1 / 5 + 4 / 5 * 2 / 5) * (1 / 2 + 1 / 4) if name == "pss" else 1
    found = run(name, means, attack, 50_000, engine=engine, **game)
    assert_law(found.arm_counts, np.where(means, best, (1 - best) / 4))


@given(
    means=st.lists(st.sampled_from([0, 0.25, 0.5, 0.75, 1]), min_size=ARMS, max_size=ARMS),
    horizon=st.integers(15, 80),
    budget=st.floats(0, 60),
    seed=st.integers(0, 1_000),
    name=st.sampled_from(list(LEARNERS)),
    engine=st.sampled_from(["counts", "steps"]),
)
def test_no_trial_overspends(means, horizon, budget, seed, name, engine):
    attack = random_game(seed, name, 4)[2]
    found = run(name, means, attack, 256, horizon=horizon, budget=budget, engine=engine)
    assert found.max_spent <= min(int(budget), horizon)
    assert found.arm_counts.sum() == 256


@pytest.mark.thorough
def test_rounding_favours_no_place_among_thousands_of_arms():
    arms = 3_000
    bandit = jb.Bernoulli(0.3 + 3e-8 * np.arange(arms))  # distinct, so relabelling hides nothing
    found = jb.estimate(KEY, bandit, jb.PSS(arms), jb.NoAttack(), horizon=2 * 10**9, trials=20_000)
    # The winner of a race of normals moves with its mean as exp(z * shift), z ≈ 3.6 here.
    shift = (np.asarray(bandit.means) - 0.3) * np.sqrt(2e9 / arms / 0.3)
    weights = np.exp(3.56 * shift).reshape(3, -1).sum(1)
    assert_law(found.arm_counts.reshape(3, -1).sum(1), weights / weights.sum())
