"""The rare-event estimator on seeded random games: a trusted answer is never a wrong one."""

import math

import exact_tails as exact
import jax
import numpy as np
import plain
import pytest
from support import KEY, SIGMAS, in_blocks

import jaxbai as jb

pytestmark = pytest.mark.thorough
# A learner, its arms, and an attack's columns, segments and whether it has a target. Each shape
# compiles once, and serves many games.
SHAPES = [
    (jb.SH(), 3, 3, (1,), False),
    (jb.PSS(), 4, 3, (1, 2), True),
    (jb.UP(), 2, 2, (1,), False),
    (jb.PSS(), 2, 2, (1,), False),
    (jb.PSS(), 3, 1, (1,), False),
    (jb.PSS(3), 7, 2, (1,), True),
    (jb.UP(), 5, 4, (2, 1), True),
    (jb.SH(), 4, 2, (1, 1), False),
    (jb.SH(), 6, 3, (1,), True),
    (jb.SH(), 8, 4, (3, 1), False),
    (jb.SR(), 5, 3, (1,), True),
    (jb.PSS(realised=True), 3, 2, (1,), False),
    (jb.Phased([2], [1, 2], cumulative=True), 5, 2, (1, 1), True),
    (jb.Phased([3, 2], [2, 1, 1], realised=True, cumulative=True), 6, 3, (1,), False),
    (jb.Phased([3, 3, 1], blocks=True, cumulative=True), 4, 2, (1,), False),
]


def random_attack(rng, shape):
    """In a third of them the attack always acts, and in half every flip is certain or never."""
    learner, arms, columns, segments, targeted = shape
    target = int(rng.integers(1, arms)) if targeted else None
    attack = plain.random_attack(rng, len(learner.sizes(arms)) - 1, columns, segments, target)
    if rng.random() < 1 / 2:
        attack |= {side: attack[side].round() for side in ("down", "up")}
    if rng.random() < 1 / 3:
        attack["act"] = np.ones_like(attack["act"])
    return attack


def moderately_rare_game(rng, shape, sees_pull):
    """A game whose failure lies from 1e-5 to 1e-2, and its plain trials."""
    while True:
        means = rng.uniform(0, 1, shape[1]).round(rng.integers(1, 4))
        players = jb.Bernoulli(means), shape[0], jb.Mixing(**random_attack(rng, shape))
        epsilon = 0.1 * (rng.random() < 0.2)
        game = {"horizon": 60, "budget": int(10 ** rng.uniform(0, 2.5)), "epsilon": epsilon}
        game["sees_pull"] = sees_pull
        goal = 10 ** rng.uniform(-4.3, -2)
        while game["horizon"] < 10**5:
            if 1 - jb.estimate(KEY, *players, **game, trials=int(8 / goal)).success < goal:
                break
            game["horizon"] += game["horizon"] // 5
        trials = int(min(2_000 / goal, 10**7))
        counted = jb.estimate(jax.random.key(1), *players, **game, trials=trials)
        if 1e-5 < 1 - counted.success < 1e-2:
            return players, game, counted


def is_wrong(found, truth, error_of_truth=0.0):
    error = (found.log10_high - found.log10_failure) * math.log(10) / 1.96
    distance = abs(found.log10_failure * math.log(10) - math.log(truth))
    return distance > SIGMAS * math.hypot(error, error_of_truth)


def assert_verdicts(verdicts, least_trusted):
    """Each verdict is whether an estimate was trusted, and whether it was wrong."""
    trusted, wrong = np.transpose(verdicts)
    print(f"{len(trusted)} games: {trusted.sum()} trusted, {(trusted & wrong).sum()} of them wrong")
    assert not np.flatnonzero(trusted & wrong).tolist()
    assert trusted.mean() >= least_trusted


def verdict_by_plain_trials(seed, shape):
    sees_pull = not in_blocks(shape[0]) and seed // len(SHAPES) % 3 == 2
    players, game, counted = moderately_rare_game(np.random.default_rng(seed), shape, sees_pull)
    found = jb.estimate_rare(jax.random.key(seed), *players, **game, trials=30_000)
    failures = counted.trials - counted.successes
    print(
        seed, game, found.failure, failures / counted.trials, found.effective_trials, found.doubts
    )
    return found.trusted, is_wrong(found, failures / counted.trials, failures**-0.5)


@pytest.mark.parametrize(
    ("games", "shapes"), [(10, 2), pytest.param(135, len(SHAPES), marks=pytest.mark.slow)]
)
def test_against_plain_trials(games, shapes):
    assert_verdicts([verdict_by_plain_trials(i, SHAPES[i % shapes]) for i in range(games)], 0.9)


DEEP_SHAPES = [
    SHAPES[0],
    SHAPES[2],
    SHAPES[3],
    (jb.PSS(), 3, 3, (1,), True),
    (jb.UP(), 3, 2, (1, 2), True),
    (jb.SH(cumulative=True), 3, 3, (1,), False),
    (jb.PSS(cumulative=True), 3, 2, (1,), False),
]


def verdict_by_enumeration(seed, shape):
    rng, (learner, arms) = np.random.default_rng(seed), shape[:2]
    sizes, truth = learner.sizes(arms), 0.0
    while not truth:
        means = [rng.uniform(0.8, 1), *np.sort(rng.uniform(0, 0.15, arms - 1))[::-1]]
        attack, budget = random_attack(rng, shape), int(rng.integers(1, 20 if arms == 2 else 7))
        horizon = 120 if arms == 2 else (len(sizes) - 1) * (72 if in_blocks(learner) else 30)
        rules = in_blocks(learner), attack, horizon, budget, getattr(learner, "cumulative", False)
        truth = exact.attacked_failure(means, sizes, *rules)
    players = jax.random.key(seed), jb.Bernoulli(means), learner, jb.Mixing(**attack)
    found = jb.estimate_rare(*players, horizon=horizon, budget=budget, trials=30_000)
    print(seed, horizon, budget, found.failure, truth, found.effective_trials, found.doubts)
    return found.trusted, is_wrong(found, truth)


@pytest.mark.parametrize(
    ("games", "shapes"), [(4, 1), pytest.param(63, len(DEEP_SHAPES), marks=pytest.mark.slow)]
)
def test_far_tails_against_enumeration(games, shapes):
    assert_verdicts([verdict_by_enumeration(i, DEEP_SHAPES[i % shapes]) for i in range(games)], 0.9)
