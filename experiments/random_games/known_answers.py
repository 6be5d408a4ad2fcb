"""Searches and designs on the paper's instance, whose answers are known, under several seeds."""

import math

import jax
from support import KEY, REFERENCE, assert_same_law, bandit_of

import jaxbai as jb
from jaxbai.catalogue.names import learner_named


def best_known_attack(seed: int) -> None:
    row = REFERENCE["search"][seed % 3]
    players = jax.random.key(seed // 3), bandit_of(row), learner_named(row["learner"])
    found = jb.search_attack(*players, horizon=row["horizon"], budget=row["budget"])
    print(seed, found.estimate)
    assert found.estimate.success <= row["success_at_most"] + 0.005


def critical_budget(seed: int) -> None:
    row = REFERENCE["critical_budget"][seed % 3]
    players = jax.random.key(seed // 3), bandit_of(row), learner_named(row["learner"])
    found = jb.critical_budget(*players, horizon=row["horizon"])
    print(seed, found.budget)
    assert math.isclose(found.budget, row["budget"], rel_tol=0.03)


def design(seed: int) -> None:
    """The design keeps a level with and without its own attack, on both engines."""
    horizon, budget, least = [(2_000, 12.5, 0.75), (20_000, 180, 0.98)][seed % 2]
    bandit, game = jb.three_level(32, 0.4, 0.2), {"horizon": horizon, "budget": budget}
    found = jb.design_learner(jax.random.key(seed // 2), bandit, **game)
    print(seed, found, found.no_attack.success)
    results = [(found.attack, found.estimate, least), (jb.NoAttack(), found.no_attack, 0.88)]
    for attack, counts, at_least in results:
        on_steps = {"engine": "steps", "trials": 4 * 10**7 // horizon}
        steps = jb.estimate(KEY, bandit, found.learner, attack, **game, **on_steps)
        assert min(counts.success, steps.success) >= at_least
        assert_same_law(counts.arm_counts[:3], steps.arm_counts[:3])
