"""Weights that each trial moves up or down at random, so that one tile tries many rules.

A good rule is nearly all or nothing, so coins of its own would say little about its thresholds. The
same trials under opposite moves differ only where the two rules decide differently.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxbai.sampling.bits import Stream, Use, Words

MOST_WEIGHTS = 128
Luck = tuple[Words, Words, Words, Words]  # a bit for each weight


def luck_of(key: PRNGKeyArray) -> Luck:
    """From the key with which an attack begins a trial, or from those of a tile."""
    first, second = (Stream.of_each(key).at(Use.JITTER, half) for half in range(2))
    return (*first, *second)


def moves_up(luck: Luck, weight: int) -> Bool[Array, "*trials"]:
    return (luck[weight // 32] >> weight % 32) & 1 > 0


class Jittered(NamedTuple):
    """One trial's weights. `spread` is how far each moves, and is 0 except in training."""

    weights: Float[Array, "heads features"]
    spread: Float[Array, "heads features"]
    luck: Luck

    def heads(self, features: list[Array]) -> list[Float[Array, ""]]:
        """Each head's weighted sum of the features."""
        high, low = self.weights + self.spread, self.weights - self.spread

        def weight(*place: int) -> Float[Array, ""]:
            is_up = moves_up(self.luck, place[0] * len(features) + place[1])
            return jnp.where(is_up, high[place], low[place])

        return [
            sum(weight(head, number) * value for number, value in enumerate(features))  # type: ignore[misc]
            for head in range(len(self.weights))
        ]
