"""Any schedule, allocation and score, on both engines, against the plain simulator."""

from itertools import product

import numpy as np
from references import plain
from support import KEY, assert_close, assert_same_law

import jaxbai as jb

# Blocks, realised, cumulative, sees_pull, and the attack's columns.
CHOICES = list(product((0, 1), (0, 1), (0, 1), (0, 1), (2, 3)))


def assert_engines_match_plain(
    rng: np.random.Generator, sizes: list[int], columns: int, sees_pull: bool, **choices: bool
) -> None:
    shares = rng.integers(5, 30, len(sizes) - 1) / 10
    means, target = rng.uniform(0.05, 0.95, sizes[0]), int(rng.integers(sizes[0]))
    attack = plain.random_attack(rng, len(shares), columns, (2, 3), target)
    horizon = int(rng.integers(150, 300))
    game = {"horizon": horizon, "budget": rng.uniform(0, 0.3) * horizon, "sees_pull": sees_pull}
    arms, spent = plain.sample(
        rng,
        means,
        sizes,
        choices["blocks"],
        attack,
        **game,
        trials=10_000,
        shares=shares,
        **choices,
    )
    players = jb.Bernoulli(means), jb.Phased(sizes[1:-1], shares, **choices), jb.Mixing(**attack)
    counts = jb.estimate(KEY, *players, **game, engine="counts", trials=200_000)
    steps = jb.estimate(KEY, *players, **game, engine="steps", trials=30_000)
    deviation = spent.std() + 0.5
    assert_same_law(counts.arm_counts, steps.arm_counts)
    assert_close(counts.mean_spent, steps.mean_spent, deviation, counts.trials, steps.trials)
    for found in (counts, steps):
        assert_same_law(found.arm_counts, np.bincount(arms, minlength=sizes[0]))
        assert_close(found.mean_spent, spent.mean(), deviation, found.trials, len(spent))


def against_plain_simulator(seed: int) -> None:
    blocks, realised, cumulative, sees_pull, columns = CHOICES[seed % len(CHOICES)]
    rng = np.random.default_rng(seed)
    arms = int(rng.integers(4, 8))
    sizes = [arms, *sorted(rng.integers(2, arms, rng.integers(1, 4)).tolist(), reverse=True), 1]
    choices = {"blocks": blocks > 0, "realised": realised > 0, "cumulative": cumulative > 0}
    for _ in range(2):
        assert_engines_match_plain(rng, sizes, columns, sees_pull > 0, **choices)
