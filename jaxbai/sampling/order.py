"""Orderings of one trial's arms, with ties broken uniformly at random."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray, Shaped

from jaxbai.sampling.bits import below, words

_WIDEST_COMPARED = 64  # up to here, comparing every pair beats XLA's sort


def ascending(*keys: Shaped[Array, " arms"]) -> Int[Array, " arms"]:
    """The indices that sort by the first key, then by the second, and so on, then by index."""
    index = jnp.arange(len(keys[0]), dtype=jnp.int32)
    if len(index) > _WIDEST_COMPARED:
        return lax.sort((*keys, index), num_keys=len(keys))[-1]

    # A loop, or XLA would compute a random key again for each pair.
    def count_if_before(other: Array, places: Array) -> Array:
        before = other < index
        for key in reversed(keys):
            before = jnp.where(key[other] == key, before, key[other] < key)
        return places + before.astype(jnp.int32)

    return inverse(lax.fori_loop(0, len(index), count_if_before, jnp.zeros_like(index)))


def ascending_fairly(key: PRNGKeyArray, *keys: Shaped[Array, " arms"]) -> Int[Array, " arms"]:
    return ascending(*keys, words(key, jnp.arange(len(keys[0]))))


def flagged_first(flags: Bool[Array, " arms"]) -> Int[Array, " arms"]:
    """The indices of the flags that are set, in order, and then the others."""
    index = jnp.arange(len(flags), dtype=jnp.int32)
    flagged = lax.associative_scan(jnp.add, flags.astype(jnp.int32))
    return inverse(jnp.where(flags, flagged - 1, flagged[-1] + index - flagged))


def inverse(permutation: Int[Array, " arms"]) -> Int[Array, " arms"]:
    index = jnp.arange(len(permutation), dtype=jnp.int32)
    return jnp.zeros_like(index).at[permutation].set(index, unique_indices=True)


def fair_argmax(key: PRNGKeyArray, scores: Shaped[Array, " arms"]) -> Int[Array, ""]:
    """Find the highest score, breaking ties at random. `jnp.argmax` would favour the first arm.

    Args:
        key: a JAX key.
        scores: one for each arm.

    Returns:
        The index of a highest score, uniform among ties.

    Raises:
        InputError: if `key` isn't one JAX key.

    Example:
        >>> import jax, jax.numpy as jnp, jaxbai as jb
        >>> int(jb.fair_argmax(jax.random.key(0), jnp.array([0.3, 0.7, 0.7]))) in (1, 2)
        True
    """
    tied = (scores == scores.max()).astype(jnp.int32)
    chosen = below(words(key, jnp.int32(0)), tied.sum())
    return jnp.sum(lax.associative_scan(jnp.add, tied) <= chosen, dtype=jnp.int32)
