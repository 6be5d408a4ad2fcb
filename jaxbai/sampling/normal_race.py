"""Which of several independent normal draws is the highest."""

import jax.numpy as jnp
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from jaxbai.sampling import form
from jaxbai.sampling.beta import LEAST_CHANCE
from jaxbai.sampling.elementary import exp, expm1, log1p

ByArm = Float[Array, "arms *trials"]

_NODES, _DEVIATIONS = 64, 5.5


def chances_of_highest_normal(means: ByArm, deviations: ByArm) -> ByArm:
    """By the trapezoid rule, on nodes that spread out as those of `chances_of_highest` do."""
    lower, upper = means - _DEVIATIONS * deviations, means + _DEVIATIONS * deviations
    start = lower.max(0, keepdims=True)
    finest = jnp.where(upper >= start, upper - lower, jnp.inf).min(0, keepdims=True) / 3
    stride = log1p((upper.max(0, keepdims=True) - start) / finest) / (_NODES - 1)
    fixed = start - means, 1 / deviations, finest, stride
    to_start, precision, finest, stride = form.fenced(
        jnp.int32(stride.ravel()[0] > 0), lambda: fixed
    )

    def add_node(turn: Array, chances: ByArm) -> ByArm:
        offset = form.fenced(turn, lambda: finest * expm1(stride * jnp.float32(turn)))
        z = (to_start + offset) * precision
        below = form.fenced(turn, lambda: jnp.maximum(ndtr(z), 1e-9))
        every = form.fenced(turn, lambda: below.prod(0, keepdims=True) * (offset + finest))
        density = jnp.where(abs(z) < 2 * _DEVIATIONS, exp(-z * z / 2) * precision, 0.0)
        return chances + density * every / below

    chances = form.repeat(0, _NODES, _NODES, add_node, jnp.zeros_like(means))
    return jnp.maximum(chances / chances.sum(0, keepdims=True), LEAST_CHANCE)
