"""The rare-event estimator on seeded random games: a trusted answer is never a wrong one."""

import math

import jax
import numpy as np
from references import exact_tails as exact, plain
from scipy import stats
from support import ALARM, KEY, SIGMAS, in_blocks

import jaxbai as jb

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


def random_attack(rng: np.random.Generator, shape: tuple) -> dict:
    """In a third of them the attack always acts, and in half every flip is certain or never."""
    learner, arms, columns, segments, targeted = shape
    target = int(rng.integers(1, arms)) if targeted else None
    attack = plain.random_attack(rng, len(learner.sizes(arms)) - 1, columns, segments, target)
    if rng.random() < 1 / 2:
        attack |= {side: attack[side].round() for side in ("down", "up")}
    if rng.random() < 1 / 3:
        attack["act"] = np.ones_like(attack["act"])
    return attack


def moderately_rare_game(rng: np.random.Generator, shape: tuple, sees_pull: bool) -> tuple:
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


def right_if_trusted(found: jb.RareEstimate, truth: float, error_of_truth: float = 0.0) -> bool:
    """Whether the estimate is trusted. Errors are relative."""
    error = (found.log10_high - found.log10_failure) * math.log(10) / 1.96
    distance = abs(found.log10_failure * math.log(10) - math.log(truth))
    assert not found.trusted or distance <= SIGMAS * math.hypot(error, error_of_truth)
    return bool(found.trusted)


def against_plain_trials(seed: int) -> bool:
    shape = SHAPES[seed % len(SHAPES)]
    sees_pull = not in_blocks(shape[0]) and seed // len(SHAPES) % 3 == 2
    players, game, counted = moderately_rare_game(np.random.default_rng(seed), shape, sees_pull)
    found = jb.estimate_rare(jax.random.key(seed), *players, **game, trials=30_000)
    failures = counted.trials - counted.successes
    print(
        seed, game, found.failure, failures / counted.trials, found.effective_trials, found.doubts
    )
    return right_if_trusted(found, failures / counted.trials, failures**-0.5)


DEEP_SHAPES = [
    SHAPES[0],
    SHAPES[2],
    SHAPES[3],
    (jb.PSS(), 3, 3, (1,), True),
    (jb.UP(), 3, 2, (1, 2), True),
    (jb.SH(cumulative=True), 3, 3, (1,), False),
    (jb.PSS(cumulative=True), 3, 2, (1,), False),
]


def against_enumeration(seed: int) -> bool:
    """Far in the tail, where plain trials see nothing."""
    shape = DEEP_SHAPES[seed % len(DEEP_SHAPES)]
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
    return right_if_trusted(found, truth)


PAPER_GAMES = [
    (jb.UP(), 80_000, 24),
    (jb.UP(), 60_000, 0),
    (jb.PSS(), 30_000, 0),
    (jb.PSS(), 32_000, 60),
    (jb.SH(), 20_000, 0),
    (jb.SH(), 36_000, 12),
]


def on_the_paper_instance(seed: int) -> None:
    """Against plain trials, on 32 arms, where failure is near 1e-5."""
    learner, horizon, budget = PAPER_GAMES[seed % len(PAPER_GAMES)]
    players = KEY, jb.three_level(32, 0.4, 0.2), learner, jb.Coupling()
    found = jb.estimate_rare(*players, horizon=horizon, budget=budget, trials=100_000)
    counted = jb.estimate(*players, horizon=horizon, budget=budget, trials=4 * 10**7)
    failures = counted.trials - counted.successes
    print(f"weighted {found.failure:.4g}, plain {failures / counted.trials:.4g} ({failures})")
    assert 2e-6 < found.failure < 1e-4
    assert right_if_trusted(found, failures / counted.trials, failures**-0.5)


COVERED_GAMES = [
    ([0.6, 0.4], jb.PSS(), 1_500, 40),
    ([0.6, 0.5, 0.5, 0.5], jb.SH(), 40_000, 0),
    ([0.6, 0.5, 0.45], jb.SH(), 27_000, 0),
]


def coverage(seed: int, repeats: int = 200) -> None:
    """The intervals of many runs on one game cover its exact failure rate often enough."""
    means, learner, horizon, budget = COVERED_GAMES[seed % len(COVERED_GAMES)]
    truth = (
        exact.two_arm_pss_failure(means, horizon, budget)
        if budget
        else exact.halving_failure(means, horizon)
    )
    players = jb.Bernoulli(means), learner, jb.Mixing([[0, 0], [1, 0]], [1, 0], [0, 1])
    game = {"horizon": horizon, "budget": budget, "trials": 5_000}
    found = [jb.estimate_rare(jax.random.key(run), *players, **game) for run in range(repeats)]
    covered = sum(each.low <= truth <= each.high for each in found)
    print(f"covered {covered} of {repeats}")
    assert covered >= stats.binom.ppf(ALARM, repeats, 0.95)
