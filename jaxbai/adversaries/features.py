"""What an `Adaptive` attack reads from the game so far.

Each feature is scaled to a range of a few units, so that one step size suits all their weights.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.learned.projection import Projection
from jaxbai.adversaries.planned import Standing
from jaxbai.bisection import bisected

# Saved attacks store one weight for each of these, so their order and meaning are fixed.
FEATURES = (
    "the share of the victim's chances that a flip now would remove",
    "the chance that the victim is dropped anyway",
    "the chance that spending everything now saves the rival",
    "the chance that the rival is dropped anyway",
    "the budget left",
    "the phase",
    "the time within the phase",
    "the victim being the best arm",
    "the victim's lead over the rival in true mean",
    "the victim's share of the coming pulls",
    "the rival's share of the coming pulls",
    "the room to spend the budget on the victim later in the phase",
)
_HALVINGS = 9  # They place the cut to within 1/512 of the totals' range.
_LOGISTIC = 1.7  # sigmoid(1.7 z) is within 0.01 of the normal CDF


def features(standing: Standing, pair: Int[Array, "2"]) -> list[Float[Array, ""]]:
    """A value for each of `FEATURES`. `pair` has the slots of the victim and the rival."""
    clock = jax.tree.map(lambda count: count.astype(jnp.float32), standing.clock)
    slots, (victim, rival) = jnp.arange(len(standing.ranks), dtype=jnp.int32), pair
    ahead = jax.tree.map(lambda x: x[:, 0] if x.ndim else x, Projection.of(standing.as_tile()))
    live, means = slots < ahead.size, ahead.means
    left, now = (jnp.broadcast_to(x, means.shape) for x in (ahead.pulls_left, ahead.pulls_now))
    (margin, noise), (rival_margin, rival_noise) = (
        _margin(ahead.scores, ahead.variances, live & (slots != own), own, clock.keep)
        for own in pair
    )
    flips, mean = standing.budget_left.astype(jnp.float32), means[victim]
    if standing.places is None:
        # Any step's 1 can be flipped. Swapping it with another arm's 0 moves the margin by 2,
        # if that arm or this one is then pulled.
        steps_a_pull = clock.size
        burst = jnp.maximum(jnp.minimum(flips, mean * left[victim] * steps_a_pull), 1)
        fall = rise = 2 * burst / clock.size
    else:
        # Only an arm's own block can be flipped, and every flip there counts.
        steps_a_pull = 1.0
        fall = jnp.minimum(flips, mean * left[victim])
        rise = jnp.minimum(flips, (1 - means[rival]) * left[rival])
        burst = jnp.maximum(fall, 1)
    ones_later = mean * (left - now)[victim] * steps_a_pull
    phase_noise, steps_now = jnp.sqrt(mean * clock.length + 0.25), clock.stop - clock.start

    def dropped(margin: Array, noise: Array) -> Array:
        return jax.nn.sigmoid(-_LOGISTIC * margin / noise)

    def log_kept(margin: Array) -> Array:
        return jax.nn.log_sigmoid(_LOGISTIC * margin / noise)

    arms = len(standing.ranked.means)
    return [
        # Budget is worth nothing once the victim is out, so this ratio is what a burst buys.
        -4 * jnp.expm1((log_kept(margin - fall) - log_kept(margin)) * phase_noise / burst),
        2 * dropped(margin, noise),
        4 * (dropped(rival_margin, rival_noise) - dropped(rival_margin + rise, rival_noise)),
        2 * dropped(rival_margin, rival_noise),
        jnp.tanh(flips / phase_noise),
        1 - jnp.log(clock.size - 1) / jnp.log(jnp.float32(max(arms - 1, 2))),
        clock.start / jnp.maximum(clock.length, 1),
        (mean == standing.ranked.means[0]).astype(jnp.float32),
        2 * jnp.tanh((mean - means[rival]) * clock.length / (8 * phase_noise)),
        now[victim] / jnp.maximum(steps_now, 1),
        now[rival] / jnp.maximum(steps_now, 1),
        2 * jnp.minimum(ones_later / jnp.maximum(flips, 1), 1),
    ]


def _margin(
    totals: Float[Array, " slots"],
    variances: Float[Array, " slots"],
    others: Bool[Array, " slots"],
    slot: Array,
    keep: Array,
) -> tuple[Array, Array]:
    """How far a slot is expected to finish above the cut, and that margin's standard deviation.

    The cut is the level that `keep` - ½ of the others are expected to pass.
    """
    sharpness = jnp.where(others, _LOGISTIC * lax.rsqrt(variances), 0.0)

    def passing(cut: Array) -> Array:
        # An algebraic stand-in for the normal CDF, which is far cheaper.
        z = (totals - cut) * sharpness
        return jnp.where(others, 0.5 + 0.5 * z * lax.rsqrt(z * z + 3), 0.0)

    room = 2 * jnp.sqrt(jnp.where(others, variances, variances[slot]).max())
    ends = (
        jnp.where(others, totals, jnp.inf).min() - room,
        jnp.where(others, totals, 0).max() + room,
    )
    cut = jnp.add(*bisected(lambda cut: passing(cut).sum() >= keep - 0.5, *ends, _HALVINGS)) / 2
    near = passing(cut) * (1 - passing(cut))
    cut_variance = jnp.sum(near * variances) / jnp.maximum(4 * near.sum() ** 2, near.sum() + 1e-9)
    return totals[slot] - cut, jnp.sqrt(variances[slot] + cut_variance)
