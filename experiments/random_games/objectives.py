"""The search against hand-written attacks, on seeded random games.

The hand-written ones raise one arm, lower the good arms, or do both, from any one phase on.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import jax
import numpy as np
from support import KEY

import jaxbai as jb

POINT = 0.01  # of the largest payoff
LEARNERS = [jb.UP(), jb.SH(), jb.PSS(), jb.PSS(4, realised=True, cumulative=True)]
GOALS = ["failure", "epsilon", "gap", "target"]
SHAPES = [*product([4, 12, 100], LEARNERS, GOALS), *product([40], [jb.UP()], GOALS)]


def random_game(seed: int, arms: int, learner: jb.Learner, goal: str) -> tuple:
    """The players, the game, the search's options, and what the attacker gets for each arm."""
    rng = np.random.default_rng(seed)
    top, spread = rng.uniform(0.3, 0.9), rng.uniform(0.1, 0.25)
    levels = np.append(0, rng.uniform(0.2, 1, rng.choice([1, 3, arms - 1])))
    if len(levels) < arms:  # Whole groups of arms are tied, the best among them.
        levels = np.append(levels, rng.choice(levels, arms - len(levels)))
    gaps = spread * rng.permutation(levels)
    horizon = int(arms * 10 ** rng.uniform(0.7, 1.7) / spread**2)
    distinct = np.unique(gaps)
    epsilon = float(distinct[len(distinct) // 2 - 1 :][:2].mean())
    target = int(rng.choice(np.flatnonzero(gaps)))
    options, payoffs = {
        "failure": ({}, gaps > 0),
        "epsilon": ({"epsilon": epsilon}, gaps > epsilon),
        "gap": ({"objective": "gap"}, gaps),
        "target": ({"target": target}, np.arange(arms) == target),
    }[goal]
    players, payoffs = (jb.Bernoulli(top - gaps), learner), payoffs / payoffs.max()
    budget = doubtful_budget(
        players, horizon, payoffs, options.get("target"), rng.uniform(0.2, 0.8)
    )
    return players, {"horizon": horizon, "budget": budget}, options, payoffs


def doubtful_budget(
    players: tuple, horizon: int, payoffs: np.ndarray, target: int | None, share: float
) -> int:
    """One at which an attack gains that share of what it could, so that better ones show."""
    attacks = list(hand_written(*players, payoffs, target))
    attacks = [each for each in attacks if each.target == attacks[0].target]

    def best(budget: int) -> float:
        game = {"horizon": horizon, "budget": budget}
        return max(value(players, game, payoffs, attack, 2_048) for attack in attacks)

    goal, low, high = (1 - share) * best(0) + share * best(horizon), 0, horizon
    while high > 1.02 * low + 1:
        middle = (low + high) // 2
        low, high = (middle, high) if best(middle) < goal else (low, middle)
    return high


def value(players: tuple, game: dict, payoffs: np.ndarray, attack: jb.Mixing, trials: int) -> float:
    return jb.estimate(KEY, *players, attack, **game, trials=trials).arm_counts @ payoffs / trials


def hand_written(
    bandit: jb.Bandit, learner: jb.Learner, payoffs: np.ndarray, target: int | None
) -> Iterator[jb.Mixing]:
    means, phases = np.asarray(bandit.means), len(learner.sizes(bandit.arms)) - 1
    paying = np.flatnonzero(payoffs)
    raised = paying[np.unique(means[paying], return_index=True)[1]]
    good = (payoffs == 0).sum() if target is None else (means > means[target]).sum()
    for first, arm, (down, up) in product(range(phases), raised, [(0, 1), (1, 0), (1, 1)]):
        act = np.ones((phases, 2, 2)) * (np.arange(phases) >= first)[:, None, None]
        if up or arm == raised[-1]:
            yield jb.Mixing(act, [0, down], [up, 0], target=arm, tiers=[good])


def best_by_hand(players: tuple, game: dict, payoffs: np.ndarray, target: int | None) -> float:
    measure = partial(value, players, game, payoffs)
    ranked = sorted(hand_written(*players, payoffs, target), key=lambda each: -measure(each, 2_048))
    return max(measure(attack, 100_000) for attack in ranked[:4])


def against_tables(seed: int) -> None:
    arms, learner, goal = SHAPES[seed % len(SHAPES)]
    players, game, options, payoffs = random_game(seed, arms, learner, goal)
    found = jb.search_attack(jax.random.key(seed), *players, **game, **options, trials=100_000)
    searched = found.estimate.arm_counts @ payoffs / found.estimate.trials
    by_hand = best_by_hand(players, game, payoffs, options.get("target"))
    print(f"{seed} {arms} {learner!r} {goal}: searched {searched:.4f}, by hand {by_hand:.4f}")
    assert searched >= by_hand - POINT
