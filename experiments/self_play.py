"""Trains a learner and an attack against each other, and then lets the search judge the learner."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

import jaxbai as jb

BANDIT, GAME = jb.Bernoulli([0.4, 0.7, 0.3]), {"horizon": 120, "budget": 8}
STEPS, TRIALS, SEEDS = 400, 1_024, (0, 1)
LEARNER_RATE, ATTACK_RATE = 0.03, 0.1


class Scoring(jb.Batched):
    """Pulls by a softmax of each arm's features. No feature knows an arm's number."""

    weights: jax.Array

    def allocate(self, key: jax.Array, seen: jb.Seen) -> jax.Array:
        pulls, time = seen.pulls + 1.0, seen.step / seen.horizon
        means = (seen.totals + 0.5) / pulls
        behind = 5 * (means - means.max())
        share = len(pulls) * pulls / pulls.sum()
        features = behind, behind * time, behind * jnp.sqrt(pulls) / 4, share, 4 / pulls
        return jax.nn.softmax((self.weights[:, None] * jnp.stack(features)).sum(0))


class Waiting(jb.Trainable):
    """Decides at each step whether to show 0 for the best arm and 1 for the others."""

    weights: jax.Array

    def moves(self, state: Any, view: jb.View) -> tuple[Any, jax.Array, jax.Array]:
        is_best = view.means == view.means.max()
        shifts = jnp.where(is_best, -view.rewards, 1 - view.rewards)
        means = (view.totals + 0.5) / (view.pulls + 1)
        seen = view.probabilities * abs(shifts)
        lowered, raised = jnp.where(is_best, seen, 0).sum(), jnp.where(is_best, 0, seen).sum()
        lead = jnp.where(is_best, means, 0).max() - jnp.where(is_best, 0, means).max()
        time, left = view.step / view.horizon, view.budget_left / GAME["budget"]
        worth = (seen / jnp.sqrt(view.pulls + 1)).sum()
        features = 1, 4 * lowered, 4 * raised, 8 * worth, 2 * time, left, 3 * lead, 3 * abs(lead)
        log_odds = (self.weights * jnp.stack(features)).sum() - 3
        return state, jnp.stack([0, log_odds]), jnp.stack([0 * shifts, shifts])


def train(key: jax.Array, budget: int) -> tuple[Scoring, Waiting]:
    """Both take a step at once: the attack up the gradient of failure, and the learner down it."""
    players = Scoring(jnp.zeros(5)), Waiting(jnp.zeros(8))
    rates = (optax.cosine_decay_schedule(rate, STEPS) for rate in (LEARNER_RATE, -ATTACK_RATE))
    optimizer = optax.multi_transform(dict(enumerate(map(optax.adam, rates))), (0, 1))
    state = optimizer.init(players)
    for step_key in jax.random.split(key, STEPS):
        moves, state = optimizer.update(_gradients(players, step_key, budget), state)
        players = optax.apply_updates(players, moves)
    return players


@jax.jit
@jax.grad
def _gradients(players: tuple[Scoring, Waiting], key: jax.Array, budget: int) -> jax.Array:
    game = GAME | {"budget": budget, "trials": TRIALS}
    return jb.attack_value(key, BANDIT, *players, **game)


def report(name: str, key: jax.Array, learner: Scoring, attack: Waiting | None = None) -> None:
    found = jb.search_attack(key, BANDIT, learner, **GAME, trials=100_000)
    measure = partial(jb.estimate, key, BANDIT, learner, **GAME)
    partner = "" if attack is None else f"{100 * measure(attack).success:.1f}"
    rates = f"{100 * found.no_attack.success:.1f} | {partner} | {100 * found.estimate.success:.1f}"
    print(f"| {name} | {rates} |  {learner!r}", flush=True)


if __name__ == "__main__":
    print("| learner | no attack | the attack that it trained with | its own searched attack |")
    for seed in SEEDS:
        training, judging = jax.random.split(jax.random.key(seed))
        report(f"trained with no attack, seed {seed}", judging, train(training, 0)[0])
        report(
            f"trained against the attack, seed {seed}", judging, *train(training, GAME["budget"])
        )
    report("uniform pulls, where training starts", judging, Scoring(jnp.zeros(5)))
