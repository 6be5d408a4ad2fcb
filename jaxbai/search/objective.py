"""`attack_value`: the differentiable objective."""

from functools import partial
from operator import attrgetter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbai.adversaries.mixing import Mixing
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.tolerance import Epsilon, checked_epsilon
from jaxbai.engine.game import Game, make_game
from jaxbai.engine.rules import Rules
from jaxbai.engine.tiles import made_safe, tile_streams
from jaxbai.errors import InputError, unknown
from jaxbai.inputs import checks
from jaxbai.inputs.gradients import refuse_hidden_gradient, uncertain_only, without_gradient
from jaxbai.learners.base import Learner
from jaxbai.learners.phased import Phased
from jaxbai.sampling.bits import Stream
from jaxbai.search.attack_gradient import scored_value
from jaxbai.search.goals import payoff_by_arm
from jaxbai.search.means_gradient import through_outputs
from jaxbai.search.relaxed import relaxed_value

_ESTIMATORS = ("score", "relaxed")
_USE_RELAXED = "of true trials, which count whole steps; use estimator='relaxed'."
_HIDDEN = (
    "attack_value has no gradient in a number that your own code takes from outside; make it a "
    "field of your Mixing, or hold it fixed."
)


def attack_value(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    adversary: Mixing,
    *,
    horizon: Any,
    budget: Any,
    objective: str = "failure",
    epsilon: Epsilon = 0.0,
    target: Any = None,
    estimator: str = "score",
    trials: int = 2_048,
    temperature: Any = 0.1,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
) -> Float[Array, ""]:
    """Compute what an attack achieves, where higher is worse for the learner. It is pure.

    `jax.grad` differentiates it in the attack's probabilities and the means of Bernoulli arms.
    With estimator="relaxed" it also does so in the budget and a `Phased` learner's shares.

    Args:
        key: a JAX key. Use a new one at each step of training.
        bandit: the arms.
        learner: any learner.
        adversary: a `Mixing` attack.
        horizon, budget, epsilon, engine, cost, sees_pull: the game, as for `estimate`.
        objective: "failure" is P[gap > epsilon], "gap" is the mean gap, and "target" is the
            probability that arm `target` is named.
        target: that arm, counting from 0.
        estimator: "score" averages true trials, and its gradient is unbiased. It has none in a
            probability of exactly 0 or 1. That entry is NaN, and if all are, it raises outside
            `jit`. "relaxed" is a smooth approximation with no noise.
        trials: how many trials "score" averages.
        temperature: how much "relaxed" blurs each score, as a share of the gap.

    Returns:
        The objective, as a scalar. It is NaN if traced input is invalid.

    Raises:
        InputError: if concrete input is invalid, or a gradient is asked for that isn't offered.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.6, 0.4]), jb.PSS(), jb.Mixing([[0, 0], [1, 0]], [1], [0])
        >>> def failure(budget):
        ...     game = dict(horizon=200, budget=budget, estimator="relaxed")
        ...     return jb.attack_value(jax.random.key(0), *players, **game)
        >>> bool(jax.grad(failure)(10.0) > 0)
        True
    """
    if estimator not in _ESTIMATORS:
        raise unknown("estimator", estimator, _ESTIMATORS)
    if not isinstance(adversary, Mixing):
        raise InputError(f"adversary is {adversary!r:.80}; give a Mixing, which has probabilities.")
    relaxed = estimator == "relaxed"
    horizon = _held_fixed(horizon, "the horizon, which is a whole number; hold it fixed.")
    if not relaxed:
        budget = _held_fixed(budget, f"the budget {_USE_RELAXED}")
        tables = attrgetter("act", "down", "up")
        if checks.is_traced(tables(adversary)):
            adversary = eqx.tree_at(tables, adversary, uncertain_only(tables(adversary)))
    if not isinstance(learner, Phased):
        learner = _held_fixed(learner, "this learner's numbers; only jaxbai.Phased has one.")
    elif not relaxed:
        learner = _held_fixed(learner, f"the shares {_USE_RELAXED}")
    rules = Rules(engine, cost, sees_pull)
    game = make_game(bandit, learner, adversary, horizon=horizon, budget=budget, rules=rules)
    if relaxed and (
        game.engine != "counts" or not game.is_phased or adversary.reads_history(game.arms)
    ):
        raise InputError(
            "The relaxation needs a phased learner on the counts engine, and an attack that "
            "ignores the running totals and the budget left; use estimator='score'."
        )
    if relaxed and adversary.tiers is not None and len(adversary.tiers):
        raise InputError(
            "The relaxation blends the arms that may survive, so it can't follow an attack's "
            "tiers; use estimator='score'."
        )
    if not bandit.binary:
        bandit = _held_fixed(bandit, "these arms' rewards; use jaxbai.Bernoulli arms.")
    elif not relaxed and (adversary.reads_history(game.arms) or adversary.has_own_plan):
        bandit = _held_fixed(bandit, "the means if the attack may read them; use a Mixing.")
    if not checks.is_traced(bandit.means):
        epsilon = checked_epsilon(epsilon, bandit.means)
    payoffs = payoff_by_arm(bandit.means, objective, epsilon, target)
    trials = checks.whole("trials", trials, 2, 2**24)
    if not relaxed:
        refuse_hidden_gradient(_HIDDEN, lambda g, p: _scored(key, g, p, trials), game, payoffs)
        return _scored(key, game, payoffs, trials)
    shares = learner.shares if isinstance(learner, Phased) else None
    budget = jnp.float32(budget if checks.is_traced(budget) else game.budget.value())
    return _relaxed(game, payoffs, temperature, budget, shares)


def _held_fixed(tree: Any, what: str) -> Any:
    return without_gradient(tree, f"attack_value has no gradient in {what}")


@partial(jax.jit, static_argnums=3)
def _scored(key: PRNGKeyArray, game: Game, payoffs: Array, trials: int) -> Array:
    if game.arms == 1:
        return _if_sound(game, payoffs[0])
    streams = tile_streams(Stream.of(key), jnp.zeros(2, jnp.uint32), trials)
    fixed = made_safe(lax.stop_gradient(game))
    value = scored_value(fixed.played_by(game.adversary), streams, payoffs)
    return _if_sound(game, value + through_outputs(game.bandit.means, fixed, streams, payoffs))


@jax.jit
def _relaxed(game: Game, payoffs: Array, temperature: Any, budget: Array, shares: Any) -> Array:
    if game.arms == 1:
        return _if_sound(game, payoffs[0])
    shares = None if shares is None else shares.astype(jnp.float32)
    return _if_sound(game, relaxed_value(made_safe(game), payoffs, temperature, budget, shares))


def _if_sound(game: Game, value: Float[Array, ""]) -> Float[Array, ""]:
    """A product, so that the gradient is NaN too."""
    return value * jnp.where(game.is_sound(), 1.0, jnp.nan)
