"""The differentiable objective."""

import jax
import numpy as np
import pytest
from references import plain
from support import KEY, SIGMAS, in_blocks

import jaxbai as jb

TABLES = ("act", "down", "up")


@pytest.mark.parametrize(
    ("learner", "engine"), [(jb.PSS(3), "counts"), (jb.UP(), "counts"), (jb.PSS(3), "steps")]
)
@pytest.mark.thorough
def test_the_score_gradient_matches_enumeration(learner, engine):
    rng, means, game = np.random.default_rng(0), [0.5, 0.7, 0.3], {"horizon": 6, "budget": 2}
    attack = plain.random_attack(rng, 1, 3, (1, 1))
    attack |= {name: rng.uniform(0.2, 0.8, attack[name].shape) for name in TABLES}

    def exact(name, index, step):
        moved = attack[name].copy()
        moved[index] += step
        return (
            1 - plain.exact(means, [3, 1], in_blocks(learner), attack | {name: moved}, **game)[0][1]
        )

    def value(mixing, key):
        players = jb.Bernoulli(means), learner, mixing
        return jb.attack_value(key, *players, **game, trials=8_192, engine=engine)

    repeated = jax.jit(lambda m, keys: jax.lax.map(lambda key: jax.grad(value)(m, key), keys))
    gradients = repeated(jb.Mixing(**attack), jax.random.split(KEY, 300))
    strong = 0
    for name in TABLES:
        samples = np.asarray(getattr(gradients, name))
        for index in np.ndindex(attack[name].shape):
            slope = (exact(name, index, 1e-5) - exact(name, index, -1e-5)) / 2e-5
            column = samples[(slice(None), *index)]
            allowed = 1.15 * SIGMAS * column.std() / np.sqrt(len(column))  # 20 comparisons
            assert abs(column.mean() - slope) <= allowed, (name, index)
            strong += abs(slope) > 3 * allowed
    assert strong >= 8  # so a gradient of zero, or of twice the size, would fail


def test_the_relaxation_is_smooth_and_has_a_slope_where_true_failure_has_none():
    def value(down, budget, temperature):
        attack = jb.Mixing([[0, 0], [1, 0]], [down, 0], [0, 1])
        game = {"horizon": 10**8, "budget": budget, "temperature": temperature}
        players = jb.Bernoulli([0.6, 0.5]), jb.PSS(), attack
        return jb.attack_value(KEY, *players, **game, estimator="relaxed")

    cases = np.float32(
        [
            [0.5, 4e6, 0.2],
            [0.51, 4e6, 0.2],
            [0.49, 4e6, 0.2],
            [1, 4.9e6, 1e-3],
            [1, 5.1e6, 1e-3],
            [1, -1, 0.2],
        ]
    )
    values, slopes = map(np.asarray, jax.jit(jax.vmap(jax.value_and_grad(value)))(*cases.T))
    assert slopes[0] > 0.01
    assert slopes[0] == pytest.approx((values[1] - values[2]) / 0.02, rel=0.01)
    assert values[3] < 0.01 and values[4] > 0.99  # either side of NΔ/2
    assert np.isnan(values[5])


@pytest.mark.thorough
def test_an_invalid_trial_makes_the_value_nan():
    class Lost(jb.Batched):
        def allocate(self, key, seen):
            return seen.chances

        def recommend(self, state, key):
            return 7

    players = jb.Bernoulli([0.6, 0.4]), Lost(), jb.Mixing(np.ones((2, 2)), [1], [0])
    assert np.isnan(jb.attack_value(KEY, *players, horizon=5, budget=1, trials=4))


@pytest.mark.thorough
@pytest.mark.parametrize(("realised", "sees_pull", "columns"), [(False, True, 2), (True, False, 3)])
def test_the_engines_agree_on_the_gradient_when_pulls_are_drawn_apart(realised, sees_pull, columns):
    attack = plain.random_attack(np.random.default_rng(0), 2, columns, (1,))
    attack = jb.Mixing(**attack | {name: 0.2 + 0.6 * attack[name] for name in TABLES})
    players = jb.Bernoulli([0.5, 0.7, 0.3, 0.4]), jb.Phased([3], realised=realised, cumulative=True)
    game = {"horizon": 16, "budget": 4, "sees_pull": sees_pull, "trials": 8_192}

    def gradients(engine):
        gradient = jax.grad(lambda m, key: jb.attack_value(key, *players, m, **game, engine=engine))
        found = jax.lax.map(lambda key: gradient(attack, key), jax.random.split(KEY, 200))
        return np.hstack([np.reshape(getattr(found, name), (200, -1)) for name in TABLES])

    counts, steps = gradients("counts"), gradients("steps")
    allowed = 1.15 * SIGMAS * np.sqrt((counts.var(0) + steps.var(0)) / 200)
    assert (np.abs(counts.mean(0) - steps.mean(0)) <= allowed).all()
    assert (np.abs(steps.mean(0)) > 2 * allowed).sum() >= 4


@pytest.mark.thorough
@pytest.mark.parametrize("learner", [jb.UP(), jb.PSS()])
def test_the_relaxation_has_its_one_sided_slope_at_0_and_1(learner):
    @jax.jit
    @jax.value_and_grad
    def value(numbers):
        attack = jb.Mixing(numbers[:4].reshape(2, 2), numbers[4:6], numbers[6:])
        players = jb.Bernoulli([0.6, 0.4]), learner, attack
        return jb.attack_value(KEY, *players, horizon=40, budget=30, estimator="relaxed")

    rng, steepest = np.random.default_rng(0), 0
    for numbers in np.float32(rng.choice([0, 0, 0.3, 1, 1], (30, 8))):
        steps = np.float32(np.diag(np.where(numbers > 0.5, -5e-4, 5e-4)))
        slopes = [(value(numbers + step)[0] - value(numbers)[0]) / step.sum() for step in steps]
        np.testing.assert_allclose(value(numbers)[1], slopes, rtol=0.03, atol=5e-3)
        steepest = max(steepest, np.abs(slopes).max())
    assert steepest > 0.5
