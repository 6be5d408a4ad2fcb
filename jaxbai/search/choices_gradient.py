"""The score-function gradient in the numbers of a user's own learner or `Trainable` attack."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbai.engine import steps
from jaxbai.engine.counts import engine as counts
from jaxbai.engine.game import Game, Likelihood
from jaxbai.errors import InputError
from jaxbai.sampling.bits import Stream
from jaxbai.search.attack_gradient import score_weights
from jaxbai.search.dependence import BY_JUMPS, NOT_AT_ALL, SMOOTHLY, dependence

_REFUSAL = "attack_value has no unbiased gradient in these numbers, because "
_DECIDES = _REFUSAL + (
    "they decide something with no random draw between. A learner's numbers may set only its "
    "pull chances, and not what `recommend` or `stops` reads. An attack's may set only the "
    "log-odds of a jaxbai.Trainable, which are also all that may read those chances. Hold the "
    "others fixed with jax.lax.stop_gradient."
)
_JUMPS = _REFUSAL + (
    "a chance jumps as they change, as it does after an argmax, a comparison or a rounding. Use "
    "jax.nn.softmax, jax.nn.sigmoid or jnp.maximum there, or hold those numbers fixed."
)


@eqx.filter_custom_jvp
def through_choices(
    players: tuple[Any, Any],
    game: Game,
    streams: Stream,
    payoffs: Float[Array, " arms"],
    horizon: int | None,
) -> Float[Array, ""]:
    """Zero, with the gradient that the mean payoff gets from the chances of pulls and of moves.

    `players` are the game's policy and strategy. The trials are played again for it, and only when
    a gradient in those is asked for.
    """
    return jnp.float32(0)


@through_choices.def_jvp
def _through_choices_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    players, game, streams, payoffs, horizon = primals
    layout: Any
    leaves, layout = jax.tree.flatten(players)
    changes = dict(enumerate(layout.flatten_up_to(tangents[0])))
    changes = {place: change for place, change in changes.items() if change is not None}
    if not changes:
        return jnp.float32(0), jnp.float32(0)
    if game.engine == "steps" and horizon is None:
        raise InputError("This gradient needs a horizon that isn't traced; pass it as a number.")

    def play(moved: dict[int, Array]) -> tuple[Likelihood, Array]:
        policy, strategy = layout.unflatten(moved.get(i, leaf) for i, leaf in enumerate(leaves))
        own = replace(game, policy=policy, strategy=strategy)
        if own.engine == "counts":
            played = counts.play(own, streams, record=False, with_likelihood=True)
        else:
            played = steps.play(own, streams, record=False, likelihood_steps=horizon)
        return played.extra, played.arm

    moved = {place: leaves[place] for place in changes}
    of_chances, _, of_arm = dependence(jax.make_jaxpr(play)(moved), [SMOOTHLY] * len(moved))
    if of_arm != NOT_AT_ALL or of_chances == BY_JUMPS:
        raise InputError(_JUMPS if of_arm == NOT_AT_ALL else _DECIDES)
    _, pull_back, arm = jax.vjp(play, moved, has_aux=True)
    weights = score_weights(jnp.where(arm < 0, jnp.nan, payoffs[arm]))
    [slopes], [missed] = (
        pull_back(Likelihood(*each))
        for each in ((weights, 0 * weights), (0 * weights, jnp.ones_like(weights)))
    )
    # No trial makes a pull that has no chance, so none shows what raising that chance would do.
    terms = (jnp.where(missed[i] == 0, slopes[i], jnp.nan) * changes[i] for i in changes)
    return jnp.float32(0), sum(jnp.float32(term.sum()) for term in terms)
