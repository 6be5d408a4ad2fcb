"""`Batched`, Thompson and top-two sampling, on both engines and against plain versions."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import plain, plain_batched
from scipy import integrate, stats
from support import KEY, REFERENCE, SIGMAS, assert_close, assert_law, assert_same_law

import jaxbai as jb
from jaxbai.bandits.sums import Amount
from jaxbai.catalogue.names import attack_named, learner_named
from jaxbai.engine.simulation import make_game
from jaxbai.errors import InputWarning
from jaxbai.sampling.posteriors import chances_of_highest, gamma

ROWS = [
    pytest.param(
        row, engine, marks=[pytest.mark.thorough] * (engine == "steps" and "=" in row["learner"])
    )
    for row in REFERENCE["batched"]
    for engine in ["steps"] + ["counts"] * ("batches" in row["learner"])
]


@pytest.mark.parametrize(("row", "engine"), ROWS)
def test_reference_row(row, engine):
    players = jb.Bernoulli(row["means"]), learner_named(row["learner"]), attack_named(row["attack"])
    game = {name: row[name] for name in ("horizon", "budget", "sees_pull")}
    found, truth = jb.estimate(KEY, *players, **game, trials=40_000, engine=engine), row["success"]
    print(f"{found.success:.4f} for {truth:.4f}")
    assert_close(found.success, truth, (truth * (1 - truth)) ** 0.5, found.trials, row["trials"])


def tilted(xp, weights, greed, floor, batch, pulls, totals):
    """Very unequal chances, which are 0 where a weight is, or where an arm has fallen behind."""
    means = (totals + 0.5) / (pulls + 1)
    own = weights[batch] * xp.exp(greed * means)
    own = xp.where(own > floor * own.max(-1, keepdims=True), own, 0)
    return own / own.sum(-1, keepdims=True)


class Tilted(jb.Batched):
    weights: jax.Array
    greed: float
    floor: float

    def allocate(self, key, seen):
        numbers = self.weights, self.greed, self.floor
        return tilted(jnp, *numbers, seen.batch, seen.pulls, seen.totals)


def random_game(rng, arms, batches, columns):
    weights = 10 ** rng.uniform(-3, 0, (batches, arms)) * (rng.random((batches, arms)) < 0.75)
    weights[np.arange(batches), rng.integers(arms, size=batches)] = 0.3
    numbers = np.float32(weights), float(rng.uniform(0, 6)), float(rng.choice([0, 0.07]))
    game = {"horizon": int(rng.integers(batches, 40)), "budget": int(rng.integers(0, 12))}
    means = rng.permutation(np.linspace(0, 1, 9))[:arms]
    return means, numbers, plain.random_attack(rng, batches, columns, (1, 2)), game


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("arms", "columns", "sees_pull"),
    [
        (4, 3, False),
        (4, 2, True),
        (2, 1, False),
        (5, 4, True),
    ],
)
def test_the_engines_match_a_plain_version_on_random_games(arms, columns, sees_pull):
    rng, trials = np.random.default_rng(arms + columns), 20_000
    for _ in range(8):
        means, numbers, attack, game = random_game(rng, arms, 3, columns)

        def allocate(*seen, numbers=numbers):
            return tilted(np, *numbers, *seen)

        named, spent = plain_batched.sample(
            rng, means, allocate, 3, attack, **game, trials=trials, sees_pull=sees_pull
        )
        players = jb.Bernoulli(means), Tilted(*numbers, batches=3), jb.Mixing(**attack)
        for engine in ("counts", "steps"):
            rules = {"sees_pull": sees_pull, "engine": engine}
            found = jb.estimate(KEY, *players, **game, **rules, trials=trials)
            assert_same_law(found.arm_counts, np.bincount(named, minlength=arms))
            assert_close(found.mean_spent, spent.mean(), spent.std() + 0.05, trials, trials)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "attack",
    [
        jb.Contamination(0.3),
        jb.Mixing(np.full((2, 2), 0.6), [0.1, 0.9, 0.5], [0.9, 0, 0.2], target=3, tiers=[1, 2]),
        jb.Adaptive(
            [[0, 0.1], [0.6, 0.3]], [1, 0], [0, 1], np.linspace(-1, 1, 12), segments=[2, 1]
        ),
    ],
    ids=lambda attack: type(attack).__name__,
)
def test_the_engines_agree_under_every_kind_of_attack(attack):
    _, numbers, _, _ = random_game(np.random.default_rng(1), 4, 3, 3)
    players = jb.Bernoulli([0.5, 0.7, 0.5, 0.3]), Tilted(*numbers, batches=3), attack
    counts, steps = (
        jb.estimate(KEY, *players, horizon=31, budget=9, engine=engine, record=True)
        for engine in ("counts", "steps")
    )
    assert_same_law(counts.arm_counts, steps.arm_counts)
    assert_same_law(*([*x.lost_counts, x.successes] for x in (counts, steps)))
    for both in zip(counts.phase_spent, steps.phase_spent, strict=True):
        assert_close(*both, 4.5, counts.trials, steps.trials)


class Reporting(jb.Batched):
    """Names arm 1 if its history adds up, and the rare arm was pulled."""

    def allocate(self, key, seen):
        return jnp.array([1 - 1e-9, 0, 1e-9])

    def recommend(self, state, key):
        edges = state.horizon // 7 * jnp.arange(8) + state.horizon % 7 * jnp.arange(8) // 7
        adds_up = (state.batch_pulls.sum(1) == jnp.diff(edges)).all() & (state.pulls[1] == 0)
        adds_up &= (state.batch_totals[:, 2] == state.batch_pulls[:, 2]).all()
        return jnp.where(adds_up, jnp.int32(state.pulls[2] > 0), 2)


@pytest.mark.thorough
def test_a_tiny_chance_and_the_history_at_a_billion_pulls(each_form):
    players = jb.Bernoulli([0.5, 0.5, 1]), Reporting(batches=7), jb.NoAttack()
    found = jb.estimate(KEY, *players, horizon=10**9 + 3, trials=50_000)
    assert_law(found.arm_counts, [np.exp(-1), 1 - np.exp(-1), 0])


class Impatient(jb.Batched):
    def allocate(self, key, seen):
        return jnp.full(len(seen.pulls), 1 / len(seen.pulls))

    def stops(self, seen):
        return seen.totals.sum() > 0


@pytest.mark.thorough
@pytest.mark.parametrize(("batches", "engine"), [(5, "counts"), (5, "steps"), (None, "auto")])
def test_a_learner_that_stops_is_attacked_no_longer(batches, engine):
    players = jb.Bernoulli([0, 0]), Impatient(batches=batches), jb.Ones()
    found = jb.estimate(KEY, *players, horizon=50, budget=50, trials=99, engine=engine)
    assert found.mean_spent == found.max_spent == (10 if batches else 1)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Raw favours")
@pytest.mark.parametrize(
    ("chances", "message"),
    [([0.5, 0.6], "no valid result"), ([np.nan, 1], "no valid result"), ([1.0], "each of the 2")],
)
def test_chances_that_are_none_are_refused(chances, message):
    learner = type("Raw", (jb.Batched,), {"allocate": lambda *_: jnp.array(chances)})(batches=1)
    with pytest.raises(jb.InputError, match=message):
        jb.estimate(KEY, jb.Bernoulli([0.6, 0.4]), learner, jb.NoAttack(), horizon=9, trials=9)


@pytest.mark.thorough
def test_the_engines_agree_on_the_gradient():
    _, numbers, attack, _ = random_game(np.random.default_rng(3), 3, 2, 3)
    attack = jb.Mixing(
        **attack | {name: 0.2 + 0.6 * attack[name] for name in ("act", "down", "up")}
    )
    players = jb.Bernoulli([0.5, 0.7, 0.3]), Tilted(np.ones((2, 3)), *numbers[1:], batches=2)

    def gradients(engine):
        game = {"horizon": 12, "budget": 4, "engine": engine, "trials": 4_096}
        gradient = jax.grad(lambda attack, key: jb.attack_value(key, *players, attack, **game))
        found = jax.lax.map(lambda key: gradient(attack, key), jax.random.split(KEY, 200))
        return np.hstack([np.reshape(table, (200, -1)) for table in jax.tree.leaves(found)])

    counts, steps = gradients("counts"), gradients("steps")
    allowed = 1.15 * SIGMAS * np.sqrt((counts.var(0) + steps.var(0)) / 200)
    assert (np.abs(counts.mean(0) - steps.mean(0)) <= allowed).all()
    assert (np.abs(steps.mean(0)) > 2 * allowed).sum() >= 4


@pytest.mark.thorough
def test_a_search_and_a_sweep_take_a_batched_learner():
    spec = {
        "learners": jb.TopTwo(4),
        "attacks": ["coupling", "search:adaptive=false"],
        "trials": 20_000,
    }
    table = jb.run_sweep(
        spec | {"horizon": 200, "budget": 8, "bandits": {"means": [0.6, 0.4, 0.3]}}
    )
    assert set(table.engine) == {"counts"} and set(table.learner) == {"toptwo:batches=4"}
    assert table.high[1] < table.low[0]


@pytest.mark.thorough
@pytest.mark.parametrize("learner", [jb.Thompson(4), jb.TopTwo(4), Impatient(batches=4)])
def test_live_batches_are_the_pulls_of_one_at_a_time(learner, tmp_path):
    single, batched = (jb.Experiment(learner, 3, 90, seed=1) for _ in range(2))
    rewards = np.array([0.2, 0.9, 0.4])
    while not batched.done:
        arms = batched.select_batch(15)
        batched.save(tmp_path / "state.json")
        batched = jb.Experiment.load(tmp_path / "state.json", learner)
        batched.update_batch(arms, rewards[arms])
        for arm in arms:
            assert single.select() == arm
            single.update(arm, rewards[arm])
    assert single.done and single.recommend() == batched.recommend() == 1
    assert batched.pulls == (22 if isinstance(learner, Impatient) else 90)
    assert not len(batched.select_batch(9))


def test_a_gamma_draw_inverts_its_cdf():
    words = np.linspace(0, 2**32 - 1, 4_001).astype(np.uint32)[None]
    shapes = np.float32(np.append(np.linspace(1, 4, 31), np.geomspace(4, 1e4, 30)))[:, None]
    drawn = np.asarray(jax.jit(gamma)(*np.broadcast_arrays(words, shapes)), float)
    error = abs(stats.gamma.cdf(drawn, shapes.astype(float)) - (words + 0.5) / 2**32).max()
    print(f"CDF error {error:.2g}")
    assert error < 3e-5


def exact_chances(a, b):
    laws = stats.beta(a, b)
    levels = stats.norm.cdf(np.linspace(-6, 6, 1_201))
    nodes = np.unique(laws.ppf(levels[:, None]))
    nodes = nodes[np.isfinite(nodes), None]  # SciPy 1.14 fails to find a few of them.
    logs = np.log(np.maximum(laws.cdf(nodes), 1e-300))
    return integrate.trapezoid(np.exp(logs.sum(1)[:, None] - logs), np.exp(logs), axis=0)


@pytest.mark.parametrize(("arms", "most_pulls"), [(2, 30), (5, 1e4), (3, 2e9), (12, 1e7)])
def test_thompson_s_chances_match_quadrature(arms, most_pulls):
    rng, games = np.random.default_rng(arms), 40
    pulls = np.floor(most_pulls ** rng.random((games, arms)))
    rates = rng.choice([0, 0.003, 0.3, 0.5, 0.98, 1], (games, 1))
    ones = rng.binomial(pulls.astype(int), rates)
    a, b = np.float32([1 + ones, 1 + pulls - ones])
    found = np.asarray(jax.jit(chances_of_highest)(a.T, b.T)).T
    exact = [exact_chances(*pair) for pair in zip(a.astype(float), b.astype(float), strict=True)]
    errors = abs(found - exact).max(1)
    print(f"error: median {np.median(errors):.2g}, most {errors.max():.2g}")
    assert errors.max() < 1e-4


def test_thompson_s_chances_in_one_trial_owe_nothing_to_the_others_of_its_tile():
    a, b = np.float32([[[4, 9, 2]] * 2, [[7, 8, 5]] * 2])
    wide = np.float32([[4, 9, 2], [1e8, 1, 1]]), np.float32([[7, 8, 5], [1e8, 1, 1]])
    alike, unlike = (jax.jit(chances_of_highest)(x.T, y.T)[:, 0] for x, y in ((a, b), wide))
    np.testing.assert_array_equal(alike, unlike)


def test_top_two_picks_the_challenger_of_its_definition():
    rng, learner = np.random.default_rng(0), jb.TopTwo()
    allocate, start = jax.jit(learner.allocate), learner.init(KEY, 5, 100)
    for most in np.geomspace(10, 4e8, 300):
        pulls = rng.integers(1, most, 5)
        ones = rng.binomial(pulls, rng.choice([0.01, 0.5, 0.9]))
        leader, challenger, margin = plain_batched.top_two(pulls, ones)
        if margin > 0.02 and np.diff(np.sort(ones / pulls))[-1] > 1e-6:
            totals = Amount(np.int32(ones), np.zeros(5, np.int32))
            chances = allocate(KEY, replace(start, pulls=np.int32(pulls), _totals=totals))
            assert set(np.flatnonzero(chances == 0.5)) == {leader, challenger}


class Greedy(jb.Batched):
    is_fair: bool = eqx.field(static=True)

    def allocate(self, key, seen):
        leader = jb.fair_argmax(key, seen.means) if self.is_fair else jnp.argmax(seen.means)
        return 0.25 + 0.5 * (jnp.arange(2) == leader).astype(jnp.float32)


@pytest.mark.parametrize("bandit", [jb.Bernoulli([0.6, 0.4]), jb.Gaussian([1, 0], sd=[1, 2])])
def test_ties_that_go_to_the_first_arm_get_a_warning(bandit, recwarn):
    make_game(bandit, Greedy(True, batches=3), jb.NoAttack(), horizon=30, budget=0)
    assert not recwarn
    with pytest.warns(InputWarning, match="order of the arms"):
        make_game(bandit, Greedy(False, batches=3), jb.NoAttack(), horizon=30, budget=0)
