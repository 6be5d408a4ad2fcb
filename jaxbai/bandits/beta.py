"""Arms with Beta rewards."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.bandits import rounding
from jaxbai.bandits.base import Bandit, top_two
from jaxbai.inputs import checks
from jaxbai.streams import Stream

_CONCENTRATIONS = 1e-3, 1e4  # within which float32 gamma draws are accurate


class Beta(Bandit):
    """Arms whose rewards are Beta(κ·w, κ·(1-w)), where w is the arm's mean.

    They run on the steps engine.

    Args:
        means: each arm's mean, from 0 to 1.
        concentration: κ, from 0.001 to 10,000. A larger one gives less noise.
        labels: a name for each arm.

    Raises:
        InputError: if a number is out of range, or the labels don't match the arms.

    Example:
        >>> import jaxbai as jb
        >>> jb.Beta([0.6, 0.4], concentration=4)
        Beta(means=[0.6, 0.4], concentration=4)
    """

    _option: ClassVar[str] = "concentration"
    _step_cost: ClassVar[int] = 8
    concentration: Float[Array, ""]

    def __init__(self, means: Any, concentration: Any, labels: Sequence[str] | None = None) -> None:
        super().__init__(means, labels)
        if not checks.is_traced(concentration):
            concentration = np.float32(
                checks.between("concentration", concentration, *_CONCENTRATIONS)
            )
        self.concentration = concentration

    def draw(self, key: PRNGKeyArray, arms: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        def one(arm: Array) -> Array:
            mean = self.means[arm]
            varies = (mean > 0) & (mean < 1) & self._is_concentrated()
            a, b = (jnp.where(varies, self.concentration * side, 1.0) for side in (mean, 1 - mean))
            drawn = jax.random.beta(Stream.of(key).child(0, arm).key(), a, b, dtype=jnp.float32)
            return jnp.where(varies, drawn, mean)

        return jnp.vectorize(one)(arms)

    def rounding_effect(self, pulls: int) -> float:
        means = self.exact_means()
        means, concentration = means[top_two(means)], float(self.concentration)
        shapes = concentration * np.stack([means, 1 - means], 1)
        zeros, ones = (
            scipy.special.betainc(*sides, rounding.HALF_UNIT)
            for sides in (shapes.T, shapes.T[::-1])
        )
        zeros, ones = np.nan_to_num(zeros, nan=means == 0), np.nan_to_num(ones, nan=means == 1)
        # Rounding is even-handed except next to the ends, where it takes what lies within reach.
        lost_low, lost_high = (
            side * scipy.special.betainc(own + 1, other, rounding.HALF_UNIT)
            for side, (own, other) in ((means, shapes.T), (1 - means, shapes.T[::-1]))
        )
        shown = means - np.nan_to_num(lost_low) + np.nan_to_num(lost_high)
        variances = means * (1 - means) / (concentration + 1)
        return max(
            rounding.false_tie_effect(zeros, ones, shapes, pulls),
            rounding.moved_gap_effect(means, shown, variances, pulls),
        )

    def is_sound(self) -> Bool[Array, ""]:
        return super().is_sound() & self._is_concentrated()

    def _is_concentrated(self) -> Bool[Array, ""]:
        least, most = _CONCENTRATIONS
        return jnp.logical_and(self.concentration >= least, self.concentration <= most)
