"""The sets of an environment's actions and observations, with the members that gymnax's have."""

import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

# gymnax's wrappers insist on its own classes. Whoever uses them has imported this module.
_GYMNAX = "gymnax.environments.spaces"


class Box(NamedTuple):
    low: float
    high: float
    shape: tuple[int, ...]
    dtype: Any = jnp.float32

    def sample(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, self.shape, self.dtype, self.low, self.high)

    def contains(self, point: Array) -> Bool[Array, ""]:
        return jnp.all((point >= self.low) & (point <= self.high))


class Discrete(NamedTuple):
    n: int
    shape: tuple[int, ...] = ()
    dtype: Any = jnp.int32

    def sample(self, key: PRNGKeyArray) -> Array:
        return jax.random.randint(key, self.shape, 0, self.n, self.dtype)

    def contains(self, point: Array) -> Bool[Array, ""]:
        return jnp.all((point >= 0) & (point < self.n))


def box(low: float, high: float, shape: tuple[int, ...]) -> Box:
    return getattr(sys.modules.get(_GYMNAX), "Box", Box)(low, high, shape)


def discrete(count: int) -> Discrete:
    return getattr(sys.modules.get(_GYMNAX), "Discrete", Discrete)(count)
