"""Random words addressed by counters, so that no draw depends on the order of the others.

This is Threefry-2x32, JAX's default generator, written as straight-line code. JAX's own
version is a loop on the CPU, which XLA neither fuses nor vectorises.
"""

from enum import IntEnum, unique
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int, PRNGKeyArray, UInt32

from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_SEED

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))  # These two are Threefry's own constants.
_PARITY = np.uint32(0x1BD11BDA)
_ROW_BITS = 24  # A counter's low bits number the row, and its high bits the `Use`.

Words = UInt32[Array, "..."]


@unique
class Use(IntEnum):
    """What a word is for. Each use has its own counters, so no word serves twice."""

    WANTED = 0
    REACHED = 1
    UNTOUCHED = 2
    ORDER = 3
    TIES = 4
    RELABEL = 5
    REWARD = 6
    PULL = 7
    LEARNER = 8
    ADVERSARY = 9
    START = 10
    END = 11
    LANES = 12
    SIGNS = 13
    INSTANCE = 14
    NOISE = 15


@jax.jit
def _threefry(key0: Words, key1: Words, x0: Words, x1: Words) -> tuple[Words, Words]:
    keys = (key0, key1, key0 ^ key1 ^ _PARITY)
    x0, x1 = x0 + key0, x1 + key1
    for group in range(1, 6):
        for turn in _ROTATIONS[(group - 1) % 2]:
            x0 = x0 + x1
            x1 = ((x1 << turn) | (x1 >> (32 - turn))) ^ x0
        x0 = x0 + keys[group % 3]
        x1 = x1 + keys[(group + 1) % 3] + np.uint32(group)
    return x0, x1


class Stream(NamedTuple):
    """A key as its two words. With array words it is one stream for each trial."""

    high: Words
    low: Words

    @staticmethod
    def of(key: PRNGKeyArray) -> "Stream":
        try:
            words = jax.random.key_data(key)
        except TypeError:
            words = None
        if words is None or words.ndim != 1:
            raise InputError(f"key is {key!r:.80}; give one JAX key, such as jax.random.key(0).")
        if len(words) == 2:
            return Stream(words[0], words[1])
        return Stream(words[0], words[1]).child(words[2], words[3])

    @staticmethod
    def of_each(keys: PRNGKeyArray) -> "Stream":
        """`of`, for one key or for the keys that the engine makes for a tile of trials."""
        words = jax.random.key_data(keys)
        return Stream.of(keys) if words.ndim == 1 else Stream(words[:, 0], words[:, 1])

    def child(self, high: Any, low: Any) -> "Stream":
        """The stream numbered by two 32-bit counters."""
        counters = (jnp.asarray(counter).astype(jnp.uint32) for counter in (high, low))
        return Stream(*_threefry(*jnp.broadcast_arrays(*self, *counters)))

    def at(self, use: Use, time: Any = 0, row: Any = 0) -> "Stream":
        return self.child(time, (int(use) << _ROW_BITS) + row)

    def word(self, use: Use, time: Any = 0, row: Any = 0) -> Words:
        return self.at(use, time, row).high

    def lot(self, number: Any) -> Words:
        """A word for breaking a tie, at a tenth of Threefry's cost. `self` must come from `at`.

        This is SplitMix: a random start, a random odd stride, and a mixer (Wellons's constants).
        """
        word = self.high + jnp.asarray(number).astype(jnp.uint32) * (self.low | 1)
        word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D)
        return (word ^ (word >> 15)) * np.uint32(0x846CA68B)

    def key(self) -> PRNGKeyArray:
        """A select, unlike a concatenation, costs nothing where the words are read back."""
        high, low = (jnp.asarray(word)[..., None] for word in self)
        is_high = lax.broadcasted_iota(jnp.int32, (*high.shape[:-1], 2), high.ndim - 1) == 0
        return jax.random.wrap_key_data(jnp.where(is_high, high, low), impl="threefry2x32")


def packed(stream: Stream) -> Complex[Array, "..."]:
    """Both words in one array. A CPU's kernel has one output, so two would take two hashes."""
    return lax.complex(*(lax.bitcast_convert_type(word, jnp.float32) for word in stream))


def unpacked(both: Complex[Array, "..."], second: Any) -> Words:
    return lax.bitcast_convert_type(jnp.where(second, both.imag, both.real), jnp.uint32)


def seed_key(seed: int) -> PRNGKeyArray:
    """`jax.random.key(seed)`, but with all 64 bits of the seed even without x64."""
    halves = divmod(checks.whole("seed", seed, 0, MAX_SEED), 2**32)
    return jax.random.wrap_key_data(
        jax.device_put(np.array(halves, np.uint32)), impl="threefry2x32"
    )


def words(key: PRNGKeyArray, indices: Int[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """One word for each index. An index's word doesn't depend on which others are asked for."""
    return Stream.of(key).child(0, indices).high


def uniform(word: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Uniform on [0, 1), in steps of 2**-24."""
    return (word >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def happens(word: UInt32[Array, "*shape"], chance: Float[Array, "*shape"]) -> Array:
    """True with probability `chance`, to within 2**-31, and exactly at 0 and 1."""
    threshold = jnp.minimum(chance * 2.0**31, 2.0**31 - 128).astype(jnp.int32)
    return ((word >> 1).astype(jnp.int32) < threshold) | (chance >= 1)


def high_product(a: Words, b: Words) -> Words:
    """The upper word of the 64-bit product."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a_high * b_low + ((a_low * b_low) >> 16)
    return a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16)


def below(word: UInt32[Array, "*shape"], count: Any) -> Int[Array, "*shape"]:
    """Uniform on 0, ..., count - 1."""
    return high_product(word, lax.convert_element_type(count, jnp.uint32)).astype(jnp.int32)
