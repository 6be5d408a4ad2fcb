"""Gradients of `attack_value` in the means, the budget and the shares, and its refusals."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from references import plain
from support import KEY, SIGMAS, in_blocks

import jaxbai as jb
from jaxbai.adversaries.features import FEATURES

TABLES = np.full((2, 2), 0.5), [0.5, 0.5], [0.5, 0.5]


def assert_score_matches(exact, means, learner, attack, **game):
    """`exact` gives the objective from the means, and its slopes are central differences."""

    def value(means, key):
        return jb.attack_value(key, jb.Bernoulli(means), learner, attack, **game, trials=4_096)

    repeated = jax.jit(lambda m, keys: jax.lax.map(lambda key: jax.grad(value)(m, key), keys))
    samples = np.asarray(repeated(jnp.array(means), jax.random.split(KEY, 200)))
    slopes = [
        (exact(means + step) - exact(means - step)) / 2e-5 for step in 1e-5 * np.eye(len(means))
    ]
    allowed = 1.1 * SIGMAS * samples.std(0) / np.sqrt(len(samples))
    assert (abs(samples.mean(0) - slopes) <= allowed).all(), (samples.mean(0), slopes)
    assert (np.abs(slopes) > 5 * allowed).sum() >= 2  # so a gradient of zero would fail


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("learner", "engine", "columns", "target"),
    [
        (jb.PSS(), "counts", 2, 2),
        (jb.PSS(), "steps", 3, None),
        (jb.SH(), "counts", 1, None),
    ],
)
def test_the_score_in_the_means_matches_enumeration(learner, engine, columns, target):
    rng, game = np.random.default_rng(columns), {"horizon": 8, "budget": 2}
    means = rng.permutation([0.25, 0.5, 0.8])
    attack = plain.random_attack(rng, 2, columns, (1, 1), target)

    def gap(means):
        outputs, _ = plain.exact(means, [3, 2, 1], in_blocks(learner), attack, **game)
        return outputs @ (means.max() - means)

    assert_score_matches(
        gap, means, learner, jb.Mixing(**attack), **game, objective="gap", engine=engine
    )


@pytest.mark.thorough
def test_a_target_that_ties_with_another_arm_has_its_own_slope():
    attack, game = plain.random_attack(np.random.default_rng(0), 2, 3, (1,)), {"horizon": 8}

    def named(means):
        """Either of the tied arms is the attack's rival half of the time."""
        orders = (means + np.array([lead, 0, 0]) for lead in (1e-3, -1e-3))
        laws = (plain.exact(each, [3, 2, 1], False, attack, **game, budget=2) for each in orders)
        return np.mean([outputs[2] for outputs, _ in laws])

    options = {"objective": "target", "target": 2, "budget": 2, **game}
    assert_score_matches(named, np.array([0.4, 0.7, 0.4]), jb.PSS(), jb.Mixing(**attack), **options)


@pytest.mark.thorough
def test_the_engines_agree_on_the_score_in_the_means_when_pulls_are_drawn_apart():
    attack = jb.Mixing(**plain.random_attack(np.random.default_rng(0), 2, 2, (1,)))
    learner, means = jb.Phased([3], realised=True, cumulative=True), jnp.array([0.5, 0.7, 0.3, 0.4])
    game = {"horizon": 16, "budget": 4, "sees_pull": True, "trials": 4_096}

    def gradients(engine):
        def value(means, key):
            return jb.attack_value(key, jb.Bernoulli(means), learner, attack, **game, engine=engine)

        keys = jax.random.split(KEY, 200)
        return np.asarray(jax.lax.map(lambda key: jax.grad(value)(means, key), keys))

    counts, steps = gradients("counts"), gradients("steps")
    allowed = 1.1 * SIGMAS * np.sqrt((counts.var(0) + steps.var(0)) / 200)
    assert (abs(counts.mean(0) - steps.mean(0)) <= allowed).all()
    assert (abs(steps.mean(0)) > 5 * allowed).sum() >= 2  # so two gradients of zero would fail


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("choices", "goal"),
    [
        ({"realised": True, "cumulative": True}, {"objective": "gap"}),
        ({"blocks": True}, {"objective": "target", "target": 2}),
    ],
)
def test_the_relaxation_matches_finite_differences_on_random_games(choices, goal):
    @jax.jit
    @jax.value_and_grad
    def value(numbers, attack):
        means, shares, budget = numbers[:5], numbers[5:8], 100 * numbers[8]
        players = jb.Bernoulli(means), jb.Phased([3, 2], shares, **choices), attack
        game = {"horizon": 300, "budget": budget, "estimator": "relaxed"}
        return jb.attack_value(KEY, *players, **game, **goal)

    rng, strong = np.random.default_rng(0), np.zeros(9)
    for _ in range(10):
        means = rng.permutation(np.linspace(0.35, 0.65, 5) + rng.uniform(-0.02, 0.02, 5))
        numbers = np.float32([*means, *rng.uniform(0.1, 0.3, 3), rng.uniform(0.05, 0.4)])
        attack = jb.Mixing(**plain.random_attack(rng, 3, 3, (1, 2), goal.get("target")))
        slopes = np.array(
            [
                (value(numbers + step, attack)[0] - value(numbers - step, attack)[0]) / 2e-3
                for step in 1e-3 * np.eye(9, dtype=np.float32)
            ]
        )
        np.testing.assert_allclose(value(numbers, attack)[1], slopes, rtol=0.02, atol=2e-3)
        strong += abs(slopes) > 0.01
    assert strong.all()  # so a gradient of zero in any of the nine would fail


def value_of(bandit=None, learner=None, attack=None, **game):
    players = bandit or jb.Bernoulli([0.6, 0.5, 0.4]), learner or jb.PSS()
    game = {"horizon": 30, "budget": 2} | game
    return jb.attack_value(KEY, *players, attack or jb.Mixing(*TABLES), **game)


@pytest.mark.parametrize(
    "compiled",
    [lambda f: f, pytest.param(jax.jit, marks=pytest.mark.thorough)],
    ids=["eager", "jit"],
)
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda x: value_of(budget=x), "budget .* estimator='relaxed'"),
        (lambda x: value_of(horizon=60 * x, estimator="relaxed"), "horizon"),
        (lambda x: value_of(learner=jb.Phased([2], [x, 1.0])), "shares .* estimator='relaxed'"),
        (lambda x: value_of(learner=jb.UCBE(x)), "learner's numbers"),
        (lambda x: value_of(jb.Beta([x, 0.3], 4)), "Bernoulli"),
        (
            lambda x: value_of(
                jb.Bernoulli([x, 0.3]), attack=jb.Adaptive(*TABLES, np.ones(len(FEATURES)))
            ),
            "means if the attack",
        ),
    ],
)
def test_a_gradient_that_is_not_offered_is_refused(value, message, compiled):
    with pytest.raises(jb.InputError, match=f"no gradient in .*{message}"):
        jax.eval_shape(jax.grad(compiled(value)), 0.5)


def test_a_number_that_is_traced_but_not_differentiated_is_not_refused():
    def value(attack, budget, shares):
        return value_of(attack=attack, budget=budget, learner=jb.Phased([2], shares))

    slopes = jax.eval_shape(jax.grad(jax.jit(value)), jb.Mixing(*TABLES), 2.0, jnp.ones(2))
    assert slopes.act.shape == (1, 1, 2, 2)


@pytest.mark.thorough
def test_the_score_says_nan_for_a_certain_arm():
    slopes = jax.grad(lambda m: value_of(jb.Bernoulli(m), engine="steps"))(jnp.array([1, 0.9, 0]))
    assert np.isnan(slopes).tolist() == [True, False, True]


@pytest.mark.thorough
def test_an_optimizer_trains_a_targeted_attack_and_keeps_its_target():
    attack, optimizer = jb.Mixing(*TABLES, target=2), optax.sgd(-0.1)
    game = {"objective": "target", "target": 2, "estimator": "relaxed"}
    value = jax.jit(jax.value_and_grad(lambda attack: value_of(attack=attack, **game)))
    before, slopes = value(attack)
    trained = optax.apply_updates(attack, optimizer.update(slopes, optimizer.init(attack))[0])
    assert value(trained)[0] > before and "abc"[trained.target] == "c"
    assert np.isnan(value(jax.tree.map(lambda leaf: 0.99 * leaf, attack))[0])


def test_a_target_can_be_replaced_and_stacked():
    attack = jb.Mixing(*TABLES, target=2)
    others = (dataclasses.replace(attack, target=arm) for arm in (1, 0))
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), attack, *others)
    assert stacked.target.tolist() == [2, 1, 0] and attack.target.dtype == np.int32


def gap_of(play, x, where):
    class Leaning(jb.Batched):
        def allocate(self, key, seen):
            return seen.chances

        def recommend(self, state, key):
            return jnp.int32(jax.random.uniform(key) < x)

    players = {"bandit": jb.Bernoulli([0.6, 0.4]), "learner": jb.UP(), "adversary": jb.Zeros()}
    changed = {
        "means": {"bandit": jb.Bernoulli([x, 0.4])},
        "learner": {"learner": jb.UCBE(x)},
        "closure": {"learner": Leaning()},
        "attack": {"adversary": jb.Mixing(np.ones((2, 2)), [x], [0])},
        "budget": {"budget": 10 * x},
    }
    return play(KEY, **players | changed[where], horizon=100)


@pytest.mark.parametrize("where", ["means", "learner", "closure", "attack", "budget"])
@pytest.mark.parametrize("play", [jb.run_trial, partial(jb.simulate, trials=4)])
def test_an_outcome_has_no_gradient(play, where):
    def gap(x):
        return gap_of(play, x, where).gap.mean()

    for function in (gap, jax.jit(gap)) if where == "closure" else (gap,):
        with pytest.raises(jb.InputError, match=r"no gradient.*attack_value"):
            jax.eval_shape(jax.grad(function), 0.6)


def test_an_outcome_that_is_held_fixed_may_stand_in_a_loss():
    def loss(x):
        return x * gap_of(jb.run_trial, jax.lax.stop_gradient(x), "closure").gap

    assert jax.eval_shape(jax.grad(loss), 0.6).shape == ()


@pytest.mark.thorough
def test_the_score_refuses_a_certain_flip():
    def failure(attack):
        return value_of(jb.Bernoulli([0.6, 0.4]), jb.UP(), attack, horizon=40, budget=40)

    with pytest.raises(jb.InputError, match=r"exactly 0 or 1.*sigmoid"):
        jax.grad(lambda down: failure(jb.Mixing(np.ones((2, 2)), [down], [0])))(0.0)
    slopes = jax.grad(failure)(jb.Mixing([[1, 1], [1, 0.5]], [0.3], [0]))
    assert np.isnan(slopes.act).ravel().tolist() == [True, True, True, False]
    assert slopes.down > 0 and np.isnan(slopes.up)
