"""A probability together with its complement.

Float32 holds 0.9999989 only to within 3e-8, which is 3% of its distance from 1. A count near its
ceiling depends on that distance, so the distance is carried as a number of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float


class Coin(NamedTuple):
    """The chances of heads and of tails. They sum to 1, and each is accurate however small."""

    heads: Float[Array, "*shape"]
    tails: Float[Array, "*shape"]

    @staticmethod
    def of(heads: Float[Array, "*shape"]) -> "Coin":
        """For a chance that float32 holds exactly, or that isn't close to 1."""
        return Coin(heads, 1 - heads)

    def map(self, change: Callable[[Array], Array]) -> "Coin":
        """The coin with both sides indexed or reshaped alike."""
        return Coin(change(self.heads), change(self.tails))

    def signed(self) -> Float[Array, "*shape"]:
        """The coin as one number: its lesser side, with a minus sign if that is tails."""
        flipped = self.heads > 0.5
        lesser = jnp.where(flipped, self.tails, self.heads)
        lesser = jnp.where(lesser > 0, lesser, 0.0)
        return jnp.where(flipped, -lesser, lesser)

    @staticmethod
    def from_signed(signed: Float[Array, "*shape"]) -> "Coin":
        flipped = jnp.signbit(signed)
        return Coin(jnp.where(flipped, 1 + signed, signed), jnp.where(flipped, -signed, 1 - signed))
