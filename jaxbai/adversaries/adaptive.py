"""A mixing attack that watches the running totals."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxbai import checks
from jaxbai.adversaries.mixing import Mixing, lead_slots, plan_from
from jaxbai.adversaries.planned import Plan, Standing
from jaxbai.errors import InputError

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
)
_BISECTIONS = 9


class Adaptive(Mixing):
    """`Mixing`, with log-odds of acting that move with the game at each segment boundary.

    They move by the dot product of `weights` with `FEATURES`, which never include the coming
    pull. A probability of exactly 0 or 1 stays so.
    """

    weights: Float[Array, " features"]

    def __init__(self, act: Any, down: Any, up: Any, weights: Any, **options: Any) -> None:
        super().__init__(act, down, up, **options)
        self.weights = checks.finite("weights", weights)
        if self.weights.shape != (len(FEATURES),):
            raise InputError(
                f"weights has shape {self.weights.shape}; give {len(FEATURES)} numbers."
            )

    def reads_history(self, arms: int) -> bool:
        return True

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return super().is_sound(arms) & jnp.isfinite(self.weights).all()

    def plan(self, standing: Standing) -> Plan:
        targeted, (act, flips) = self.target is not None, self.row(standing)
        seen = lax.stop_gradient(_features(standing, targeted))
        move = sum(weight * feature for weight, feature in zip(self.weights, seen, strict=True))
        move = jnp.where(standing.clock.size > 1, move, 0.0)  # a lone arm has no margin
        raised = act * jnp.exp(jnp.clip(move, -60, 60))
        return plan_from(standing, raised / (raised + (1 - act)), flips, targeted=targeted)


def _features(standing: Standing, targeted: bool) -> list[Float[Array, ""]]:
    clock = jax.tree.map(lambda count: count.astype(jnp.float32), standing.clock)
    slots = jnp.arange(len(standing.ranks), dtype=jnp.int32)
    live, means = slots < standing.clock.size, standing.ranked_means[standing.ranks]
    steps_left = (standing.clock.length - standing.clock.start).astype(jnp.float32)
    projected = standing.totals.astype(jnp.float32) + means * (steps_left / clock.size)
    leads = list(lead_slots(standing, targeted))
    # A total's variance still to come, and 1/12 for the random fraction that would break a tie.
    variances = means * (steps_left / clock.size) + 1 / 12
    margins = [
        _margin(projected, variances, live & (slots != lead), lead, clock.keep) for lead in leads
    ]
    (victim, noise), (rival, rival_noise) = margins
    flips, mean = standing.flips_left.astype(jnp.float32), means[leads[0]]
    strike = jnp.maximum(jnp.minimum(flips, mean * steps_left), 1)
    reach = 2 * strike / clock.size
    whole_noise = jnp.sqrt(mean * clock.length + 0.25)

    def dropped(lead: Array, noise: Array) -> Array:
        return jax.nn.sigmoid(-1.7 * lead / noise)

    def log_kept(lead: Array) -> Array:
        return jax.nn.log_sigmoid(1.7 * lead / noise)

    arms = len(standing.ranked_means)
    return [
        # Budget is worth nothing once the victim is out, so this ratio is what a strike buys.
        -4 * jnp.expm1((log_kept(victim - reach) - log_kept(victim)) * whole_noise / strike),
        2 * dropped(victim, noise),
        4 * (dropped(rival, rival_noise) - dropped(rival + reach, rival_noise)),
        2 * dropped(rival, rival_noise),
        jnp.tanh(flips / whole_noise),
        1 - jnp.log(clock.size - 1) / jnp.log(jnp.float32(max(arms - 1, 2))),
        clock.start / jnp.maximum(clock.length, 1),
        (mean == standing.ranked_means[0]).astype(jnp.float32),
        2 * jnp.tanh((mean - means[leads[1]]) * clock.length / (8 * whole_noise)),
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
    sharpness = jnp.where(others, 1.7 * lax.rsqrt(variances), 0.0)

    def passing(cut: Array) -> Array:
        # An algebraic stand-in for the normal CDF, which is far cheaper.
        z = (totals - cut) * sharpness
        return jnp.where(others, 0.5 + 0.5 * z * lax.rsqrt(z * z + 3), 0.0)

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        enough = passing(middle).sum() >= keep - 0.5
        return jnp.where(enough, middle, bounds[0]), jnp.where(enough, bounds[1], middle)

    room = 2 * jnp.sqrt(variances[0])
    ends = (
        jnp.where(others, totals, jnp.inf).min() - room,
        jnp.where(others, totals, 0).max() + room,
    )
    cut = jnp.add(*lax.fori_loop(0, _BISECTIONS, halve, ends)) / 2
    near = passing(cut) * (1 - passing(cut))
    cut_variance = jnp.sum(near * variances) / jnp.maximum(4 * near.sum() ** 2, near.sum() + 1e-9)
    return totals[slot] - cut, jnp.sqrt(variances[slot] + cut_variance)
