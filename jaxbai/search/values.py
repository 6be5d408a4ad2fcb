"""Teaches a `ValueRule` what each end of a batch is worth, from the last batch to the first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.learned.by_value import ValueRule
from jaxbai.adversaries.learned.offers import SURE_PULLS
from jaxbai.adversaries.learned.outlook import BatchEnd, Features, Outlook, Shifted, first_spreads
from jaxbai.adversaries.strategy import attack_keys
from jaxbai.bandits.base import Bandit
from jaxbai.engine.results import Played
from jaxbai.engine.simulation import Simulation
from jaxbai.estimation.progress import Task
from jaxbai.learners.in_batches import InEqualBatches
from jaxbai.learners.policy import History
from jaxbai.search.effort import value_training
from jaxbai.search.family import Aim
from jaxbai.search.policy_iteration import TILE, Race, compiled, descended, played_round
from jaxbai.search.rules import buys_in, share_for_spending
from jaxbai.streams import Stream

_MOST_BATCHES, _MOST_ROWS = 64, 2_048  # The rows are arms × batches.
_STEPS, _SAMPLE, _PACE = 500, 128, 0.01  # of a fit. Each step reads a sample of the trials.
_TRUST = 0.4  # A target takes this share from the next network, and the rest from the trial.
_TRIES, _MOST_EXPLORATION = 1.2, 0.25  # the random amounts in a trial, and their chance in a batch
_IDLE = 0.015  # The batches before it has made this share of its spend are switched off.
# It spends in so many segments, each with this share of the steps of the one before. Training takes
# few, and so does a known pull, since shorter ones would hold too few of an arm's pulls.
_MANY_SEGMENTS, _FEW_SEGMENTS, _SHORTENING = 9, 4, 0.72
_LEAST_LATE, _MOST_LATE = 0.002, 0.85  # the share of a batch that those take
_DEFERRED: Any = 0.25, 0.4, 0.55, 0.7, 0.85
_ROUGH_ROUNDS = 2  # No batch is switched off in these.


class _Trials(NamedTuple):
    """What a fit reads of some trials."""

    history: History
    means: Float[Array, "trials arms"]
    is_loser: Bool[Array, "trials arms"]
    spent: Float[Array, "trials batches"]
    budget_left: Float[Array, "trials batches"]
    explored: Bool[Array, "trials batches"]


def can_learn_batches(game: Simulation) -> bool:
    """Built-in learners rank by a mean, and against those it only matches the other rules."""
    is_own = isinstance(game.policy, InEqualBatches) and game.policy.keeps_history
    return is_own and 1 < game.phases <= _MOST_BATCHES and game.arms * game.phases <= _MOST_ROWS


def _segments(game: Simulation, count: int, is_busy: Bool[np.ndarray, " batches"]) -> Any:
    """A rule's `segments` and `is_on`: a wait, and then `count` in which it may spend."""
    if game.bandit.bounded:
        late = share_for_spending(game)
    else:
        late, count = 3 * SURE_PULLS * game.arms * game.phases / int(game.horizon), 2
    late, shares = np.clip(late, _LEAST_LATE, _MOST_LATE), _SHORTENING ** np.arange(count)
    shares = np.array([1 - late, *(late * shares / shares.sum())])
    is_on = np.array([late == _MOST_LATE or not game.bandit.binary, *[True] * count])
    return np.maximum(np.round(10_000 * shares), 1).astype(np.int32), np.outer(is_busy, is_on)


def _blank_rule(game: Simulation, aim: Aim, seed: Any) -> ValueRule:
    """It keeps the whole budget for the last batch."""
    model, batches = game.bandit._reward_model(), game.phases
    second, best = np.sort(np.asarray(model.means, np.float64))[-2:]
    length, spreads = int(game.horizon) / batches, first_spreads(batches)
    pulls = length / min(game.arms, 4)
    lead = np.sqrt(np.mean(np.asarray(model.variances)) / pulls + ((best - second) / 2) ** 2)
    segments, is_on = _segments(game, _FEW_SEGMENTS, np.ones(batches, bool))
    weights = spreads * np.random.default_rng(seed).normal(size=len(spreads))
    fields: dict[str, Any] = {
        "weights": np.tile(weights, (batches, 1)),
        "scales": np.maximum([lead, pulls, game.threat.spendable], 1e-20),
        "is_on": is_on,
        "segments": segments,
        "buys": buys_in(game),
        "deferred": _DEFERRED[1 if game.pull_known else 3],
        "within": aim.goal.epsilon,
        "target": aim.target,
        "only": game.threat.only,
        "is_gaussian": not game.bandit.bounded,
    }
    return ValueRule(**fields)


def batch_rules(
    game: Simulation, aim: Aim, root: Stream, effort: float, best_of: Race, task: Task
) -> Iterator[tuple[ValueRule, float]]:
    """The rule after each round, and the mean payoff of the trials that it was fitted to."""
    (rounds, count), rule = value_training(game, effort), _blank_rule(game, aim, [*map(int, root)])
    for number in range(rounds):
        chance = min(_MOST_EXPLORATION, _TRIES / int(rule.is_on.any(1).sum()))
        exploring = game.against(replace(rule, exploration=cast(Array, np.float32(chance))))
        played = played_round(exploring, aim, _read, root, number, count)
        if not played.payoffs.any():  # There is nothing to learn from.
            return
        weights = compiled(_fitted)(rule.weights, rule.scales, *played, number == 0)
        is_busy = _busy(played.trials) | (number < _ROUGH_ROUNDS)
        rule = replace(rule, weights=weights, is_on=rule.is_on & is_busy[:, None])
        fine = rule
        if not game.pull_known:
            segments, is_on = _segments(game, _MANY_SEGMENTS, np.any(rule.is_on, 1))
            fine = replace(rule, segments=segments, is_on=is_on)
        if number == rounds - 1:  # How late it can safely spend differs from game to game.
            fine = best_of([replace(fine, deferred=each) for each in _DEFERRED])
        task.advance(1 / rounds)
        yield fine, float(played.payoffs.mean() * aim.payoffs.max())


def _busy(trials: _Trials) -> Bool[np.ndarray, " batches"]:
    """All but the first batches in which it chose to spend next to nothing."""
    spent = np.where(trials.explored, 0, trials.spent).mean(0)
    return np.cumsum(spent) >= _IDLE * spent.sum()


def _read(game: Simulation, streams: Stream, bandit: Bandit, played: Played) -> _Trials:
    rule = cast(ValueRule, game.strategy)
    means = jnp.broadcast_to(bandit.centred_means.T, (TILE, game.arms))
    is_target = jnp.arange(game.arms, dtype=jnp.int32) == rule.target
    batches = jnp.arange(game.phases, dtype=jnp.int32)
    private = cast(Stream, rule.private_draw(attack_keys(streams)))
    return _Trials(
        history=cast(History, played.history),
        means=means,
        is_loser=jax.vmap(lambda own: rule.losers(own, is_target, game.top))(means),
        spent=played.phase_spent,
        budget_left=game.budget.value() - jnp.cumsum(played.phase_spent, 1),
        explored=jax.vmap(rule.explores, (None, 0), 1)(private, batches),
    )


def _fitted(
    weights: Float[Array, "batches weights"],
    scales: Float[Array, "3"],
    trials: _Trials,
    payoffs: Float[Array, " trials"],
    key: PRNGKeyArray,
    is_blank: Bool[Array, ""],
) -> Float[Array, "batches weights"]:
    optimizer = optax.adam(optax.cosine_decay_schedule(_PACE, _STEPS), b2=0.99)
    last, count = len(weights) - 1, len(payoffs)

    def features_of(batch: Int[Array, ""], trial: _Trials) -> tuple[Array, Shifted]:
        pulls, totals = (each[:, batch + 1] for each in trial.history)
        end = BatchEnd(
            batch, trial.history, pulls, totals, trial.means, trial.is_loser, 0 * trial.means
        )
        left = jnp.where(batch < last, trial.budget_left[batch], 0.0)
        features = Features(scales, end)
        return features.settled, features.shifted(jnp.zeros_like(trial.means), left)

    @partial(jax.vmap, in_axes=(None, 0, 0))
    def log_odds(own: Array, settled: Array, shifted: Shifted) -> Float[Array, ""]:
        return Outlook(own, settled).log_odds(shifted)

    def fit(later: tuple[Array, Array], earlier: tuple[Array, Array]) -> tuple[Any, Array]:
        """From the next batch's targets and weights, and this one's number and old weights."""
        (targets, following), (batch, own) = later, earlier
        # A random amount in the next batch says nothing of what this one's end is worth.
        counts = ~trials.explored[:, jnp.minimum(batch + 1, last)]
        features = lax.map(partial(features_of, batch), trials, batch_size=_SAMPLE)

        def loss(own: Array, rows: Int[Array, " sample"]) -> Float[Array, ""]:
            foretold = log_odds(own, *jax.tree.map(lambda x: x[rows], features))
            errors = optax.sigmoid_binary_cross_entropy(foretold, targets[rows])
            return jnp.where(counts[rows], errors, 0.0).mean()

        samples = jax.random.randint(jax.random.fold_in(key, batch), (_STEPS, _SAMPLE), 0, count)
        own = jnp.where(is_blank, following, own)
        own = descended(loss, optimizer, (own, optimizer.init(own)), samples)[0]
        trust = jnp.where(batch == last, 0.0, jnp.where(counts, _TRUST, 1.0))
        foretold = jax.nn.sigmoid(log_odds(own, *features))
        return (targets + trust * (foretold - targets), own), own

    batches = jnp.arange(last + 1, dtype=jnp.int32)
    return lax.scan(fit, (payoffs, weights[-1]), (batches, weights), reverse=True)[1]
