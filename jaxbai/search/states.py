"""Teaches a `StateRule` what each state of the learner is worth, by temporal differences."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbai.adversaries.learned.by_state import Log, StateRule, shapes
from jaxbai.bandits.base import Bandit
from jaxbai.engine.results import Played
from jaxbai.engine.simulation import Simulation
from jaxbai.estimation.progress import Task
from jaxbai.inputs.modules import user_code
from jaxbai.learners.foresight import known_numbers
from jaxbai.search.effort import value_training
from jaxbai.search.family import Aim, with_fields
from jaxbai.search.policy_iteration import Race, compiled, descended, played_round
from jaxbai.streams import Stream

_MOST_ARMS, _MOST_NUMBERS, _HORIZONS = 8, 96, range(4, 2_001)
_MARKS = 64
_SWEEPS, _STEPS, _SAMPLE, _PACE = 16, 200, 512, 0.005  # Each sweep of a fit has new targets.
_TRUST = 0.8  # A target takes this share from the next mark's value, and the rest from its target.
_FIRST_TRIES, _TRIES = 4.0, 0.1  # as in `StateRule.exploration`
_FIRST_SPREAD, _NARROWING, _LAST_SPREAD = 2.5, 0.65, 0.4
_FIRST_THRIFT, _THRIFTS = 2.0, (0.5, 0.7, 1, 1.4, 2)  # A last race tries these multiples.
_FIRST_BONUS = 1.5  # Early rounds have a larger budget, so that more of their trials pay.


def can_learn_states(game: Simulation) -> bool:
    """Built-in learners rank by a mean or its bound, which the rule for each step reads."""
    policy, is_short = game.policy, int(game.horizon) in _HORIZONS and game.arms <= _MOST_ARMS
    if policy.in_batches or policy.may_stop or not (game.bandit.bounded and is_short):
        return False
    return any(user_code(policy)) and _count(game) <= _MOST_NUMBERS


def _count(game: Simulation) -> int:
    """How many numbers the rule reads: the learner's, and each arm's shown and true mean."""
    model, key = game.bandit._reward_model(), jax.random.key(0)
    numbers = known_numbers(game.policy, model, game.horizon)
    own = jax.eval_shape(lambda: numbers(game.policy.start(key, model, game.horizon)))
    return own.size + 2 * game.arms


def _blank_rule(game: Simulation, aim: Aim, seed: Any) -> StateRule:
    """Its last layer is 0, so it sees no gain in any shift."""
    count, rng = _count(game), np.random.default_rng(seed)
    layers = [rng.normal(0, (rows > 1) / math.sqrt(n), rows * n) for rows, n in shapes(count)]
    fields: dict[str, Any] = {
        "weights": np.concatenate(layers),
        "centres": np.zeros((min(_MARKS, int(game.horizon) // 2) + 1, count)),
        "spreads": np.ones(count),
        "budget": game.threat.spendable,
        "thrift": _FIRST_THRIFT,
        "within": aim.goal.epsilon,
        "target": aim.target,
        "only": game.threat.only,
        "pays_per_arm": game.threat.pays_per_arm,
        "flips_only": game.threat.flips_only,
    }
    return StateRule(**fields)


def state_rules(
    game: Simulation, aim: Aim, root: Stream, effort: float, best_of: Race, task: Task
) -> Iterator[tuple[StateRule, float]]:
    """The rule after each round, and the mean payoff of the trials that it was fitted to."""
    (rounds, count), rule = value_training(game, effort), _blank_rule(game, aim, [*map(int, root)])
    budget = min(game.threat.spendable, int(game.horizon) * game.arms)
    for number in range(rounds):
        spread = max(_LAST_SPREAD, _FIRST_SPREAD * _NARROWING**number)
        exploration = jnp.float32([spread, _TRIES if number else _FIRST_TRIES])
        exploring = game.against(replace(rule, exploration=exploration))
        exploring = exploring.with_budget(budget * (1 + _FIRST_BONUS / 2**number))
        (log, own), payoffs, key = played_round(exploring, aim, _read, root, number, count)
        if not payoffs.any():  # There is nothing to learn from.
            return
        if number == 0:
            late = log.numbers.std(0, np.float64)[len(rule.centres) // 2 :].mean(0)
            spreads = np.maximum(late, 1e-3 * np.maximum(abs(log.numbers).max((0, 1)), 1))
            rule = replace(rule, centres=log.numbers.mean(0, np.float64), spreads=spreads)
        else:
            moves = np.linspace(-1, 1, 9)
            move = moves[np.polyval(np.polyfit(2 * own - 1, payoffs, 2), moves).argmax()]
            rule = replace(rule, thrift=rule.thrift * math.exp(spread * move))
        rule = replace(rule, weights=compiled(_fitted)(rule, log, payoffs, key))
        if number == rounds - 1:
            rule = best_of([replace(rule, thrift=rule.thrift * each) for each in _THRIFTS])
        task.advance(1 / rounds)
        yield rule, float(payoffs.mean() * aim.payoffs.max())


def _read(game: Simulation, streams: Stream, bandit: Bandit, played: Played) -> Any:
    """Each trial's `Log`, and the draw that moved its thrift."""
    return played.extra


def _fitted(
    rule: StateRule, log: Log, payoffs: Float[Array, " trials"], key: PRNGKeyArray
) -> Float[Array, " weights"]:
    optimizer = optax.adam(optax.cosine_decay_schedule(_PACE, _SWEEPS * _STEPS), b2=0.99)
    (trials, marks), numbered = log.budget_left.shape, lambda n: jnp.arange(n, dtype=jnp.int32)

    def log_odds(weights: Array, trial: Int[Array, " n"], mark: Int[Array, " n"]) -> Array:
        seen = log.numbers[trial, mark], jnp.float32(mark) / (marks - 1)
        return with_fields(rule, {"weights": weights}).log_odds(*seen, log.budget_left[trial, mark])

    def sweep(position: tuple[Array, Any], number: Int[Array, ""]) -> tuple[Any, None]:
        def back(target: Array, mark: Int[Array, ""]) -> tuple[Array, Array]:
            odds = log_odds(position[0], numbered(trials), jnp.full(trials, mark))
            trust = jnp.where(number == 0, 0.0, _TRUST)
            return target + trust * (jax.nn.sigmoid(odds) - target), target

        targets = lax.scan(back, payoffs, numbered(marks), reverse=True)[1]

        def loss(weights: Array, sample: Int[Array, " sample"]) -> Float[Array, ""]:
            trial, mark = sample // marks, sample % marks
            foretold = log_odds(weights, trial, mark)
            return optax.sigmoid_binary_cross_entropy(foretold, targets[mark, trial]).mean()

        own = jax.random.fold_in(key, number)
        samples = jax.random.randint(own, (_STEPS, _SAMPLE), 0, trials * marks)
        return descended(loss, optimizer, position, samples), None

    return lax.scan(sweep, (rule.weights, optimizer.init(rule.weights)), numbered(_SWEEPS))[0][0]
