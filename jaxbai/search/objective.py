"""`attack_value`: the differentiable objective."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbai import checks
from jaxbai.adversaries.mixing import Mixing
from jaxbai.bandits.base import Bandit
from jaxbai.engine.game import Game, make_game
from jaxbai.engine.tiles import made_safe, tile_streams
from jaxbai.errors import InputError, unknown
from jaxbai.learners.base import Learner
from jaxbai.sampling.bits import Stream
from jaxbai.search.goals import payoffs
from jaxbai.search.relaxed import relaxed_value
from jaxbai.search.score import scored_value

_ESTIMATORS = ("score", "relaxed")


def attack_value(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    adversary: Mixing,
    *,
    horizon: Any,
    budget: Any,
    objective: str = "failure",
    epsilon: float = 0.0,
    target: Any = None,
    estimator: str = "score",
    trials: int = 2_048,
    temperature: Any = 0.1,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
) -> Float[Array, ""]:
    """What an attack achieves, higher being worse for the learner. It is pure, and `jax.grad`
    differentiates it with respect to the attack's probabilities.

    Args:
        objective: "failure" is P[gap > epsilon], "gap" is the mean gap, and "target" is the
            probability that arm `target` is named.
        estimator: "score" averages `trials` true trials, and its gradient is unbiased where no
            probability is exactly 0 or 1. "relaxed" is a smooth approximation with no noise.
        temperature: how much "relaxed" blurs each score, as a share of the gap.
    """
    if estimator not in _ESTIMATORS:
        raise unknown("estimator", estimator, _ESTIMATORS)
    if not isinstance(adversary, Mixing):
        raise InputError(f"adversary is {adversary!r:.80}; give a Mixing, which has probabilities.")
    game = make_game(
        bandit,
        learner,
        adversary,
        horizon=horizon,
        budget=budget,
        engine=engine,
        cost=cost,
        sees_pull=sees_pull,
    )
    if estimator == "relaxed" and (game.engine != "counts" or adversary.reads_history(game.arms)):
        raise InputError(
            "The relaxation needs a game that the counts engine runs, and an attack that ignores "
            "the running totals and the budget left; use estimator='score'."
        )
    paid = payoffs(bandit.means, objective, epsilon, target)
    trials = checks.whole("trials", trials, 2, 2**24)
    return _value(key, game, paid, temperature, trials if estimator == "score" else None)


@partial(jax.jit, static_argnums=4)
def _value(
    key: PRNGKeyArray, game: Game, paid: Array, temperature: Any, trials: int | None
) -> Array:
    sound = game.is_sound()
    game = made_safe(lax.stop_gradient(game).against(game.adversary))
    if game.arms == 1:
        value = paid[0]
    elif trials is None:
        value, _ = relaxed_value(game, paid, temperature)
    else:
        value = scored_value(
            game, tile_streams(Stream.of(key), jnp.zeros(2, jnp.uint32), trials), paid
        )
    return value * jnp.where(sound, 1.0, jnp.nan)
