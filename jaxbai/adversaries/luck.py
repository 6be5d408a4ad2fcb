"""Luck: random bits that stay the same throughout a trial, and that training can read too."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxbai.sampling.bits import Stream, Use, Words

Luck = tuple[Words, ...]  # a bit for each weight of a rule
_HASHES = 3  # of 64 bits each


def luck_of(key: PRNGKeyArray) -> Luck:
    """From the key with which an attack begins a trial, or from those of a tile."""
    return tuple(word for part in range(_HASHES) for word in Stream.of_each(key).at(Use.LUCK, part))


def moves_up(luck: Luck, weight: int) -> Bool[Array, "*trials"]:
    return (luck[weight // 32] >> weight % 32) & 1 > 0


def every_move_up(luck: Luck) -> Bool[Array, "weights trials"]:
    bits = jnp.arange(32, dtype=jnp.uint32)[None, :, None]
    return ((jnp.stack(luck)[:, None] >> bits) & 1 > 0).reshape(-1, len(luck[0]))
