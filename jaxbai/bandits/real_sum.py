"""Sums of numbers of any size, kept to about 14 digits in two float32 words.

A single float32 would stall long before 1e9 terms. The methods are those of `Amount`, so a learner
keeps its totals in either.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.bandits.amount import Amount, from_units, to_units


class RealSum(NamedTuple):
    """The number `high + low`, of which `high` is the nearest float32."""

    high: Float[Array, "*shape"]
    low: Float[Array, "*shape"]

    @staticmethod
    def of(value: Float[Array, "*shape"]) -> "RealSum":
        return RealSum(value, jnp.zeros_like(value))

    @staticmethod
    def of_amount(amount: Amount) -> "RealSum":
        high = jnp.float32(amount.whole)
        rest = jnp.float32(amount.whole - jnp.int32(high)) + from_units(jnp.int32(amount.units))
        return RealSum.of(high).plus(RealSum.of(rest))

    def as_amount(self) -> Amount:
        """For a sum from 0 to 2e9."""
        rest = (self.high - jnp.floor(self.high)) + self.low
        whole = jnp.int32(jnp.floor(self.high)) + jnp.int32(jnp.floor(rest))
        return Amount.carried(whole, to_units(rest - jnp.floor(rest)))

    def plus(self, other: "RealSum") -> "RealSum":
        """Knuth's two-sum recovers what the rounding of a sum has lost."""
        rough = self.high + other.high
        taken = rough - self.high
        low = ((self.high - (rough - taken)) + (other.high - taken)) + (self.low + other.low)
        high = rough + low
        return RealSum(high, low - (high - rough))

    def minus(self, other: "RealSum") -> "RealSum":
        return self.plus(RealSum(-other.high, -other.low))

    def added_at(self, index: Int[Array, ""], reward: Float[Array, ""]) -> "RealSum":
        total = RealSum(self.high[index], self.low[index]).plus(RealSum.of(reward))
        return RealSum(self.high.at[index].set(total.high), self.low.at[index].set(total.low))

    def added_where(self, chosen: Bool[Array, "*shape"], reward: Array) -> "RealSum":
        return self.plus(RealSum.of(jnp.where(chosen, reward, 0.0)))

    def keys(self) -> list[Array]:
        return [_in_order(self.high)]

    def mean_over(self, count: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """Integers in the order of the means. An arm with no pull comes last, as 0 is no floor."""
        return jnp.where(count > 0, _in_order(self.high / jnp.float32(jnp.maximum(count, 1))), 0)

    def where(self, condition: Bool[Array, "*shape"], other: "RealSum") -> "RealSum":
        return RealSum(*(jnp.where(condition, *pair) for pair in zip(self, other, strict=True)))

    def value(self) -> Float[Array, "*shape"]:
        return self.high


Total = Amount | RealSum


def _in_order(numbers: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Positive integers, as selections need. That costs a float its last bit."""
    bits = lax.bitcast_convert_type(numbers, jnp.int32)
    size = (bits & 0x7FFFFFFF) >> 1
    return 2**30 + jnp.where(bits < 0, -size, size)


def with_real_sums(blank: Any) -> Any:
    """A state that has seen nothing yet, with a `RealSum` in the place of each `Amount`."""

    def is_amount(node: Any) -> bool:
        return isinstance(node, Amount)

    def changed(node: Any) -> Any:
        return RealSum.of(jnp.float32(node.whole)) if is_amount(node) else node

    return jax.tree.map(changed, blank, is_leaf=is_amount)
