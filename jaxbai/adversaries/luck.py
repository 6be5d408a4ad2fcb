"""Luck: random bits that stay the same throughout a trial, and that training can read too."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxbai.sampling.bits import Stream, Use, Words

Luck = tuple[Words, Words, Words, Words]  # a bit for each of up to 128 weights


def luck_of(key: PRNGKeyArray) -> Luck:
    """From the key with which an attack begins a trial, or from those of a tile."""
    first, second = (Stream.of_each(key).at(Use.LUCK, half) for half in range(2))
    return (*first, *second)


def moves_up(luck: Luck, weight: int) -> Bool[Array, "*trials"]:
    return (luck[weight // 32] >> weight % 32) & 1 > 0


def every_move_up(luck: Luck) -> Bool[Array, "weights trials"]:
    bits = jnp.arange(32, dtype=jnp.uint32)[None, :, None]
    return ((jnp.stack(luck)[:, None] >> bits) & 1 > 0).reshape(-1, len(luck[0]))
