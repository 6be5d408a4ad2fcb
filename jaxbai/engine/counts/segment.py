"""What the two allocations share: a segment's inputs and results, and its three classes of step."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.base import Clock
from jaxbai.engine.counts.chances import Chances
from jaxbai.sampling.binomial import binomial
from jaxbai.sampling.bits import Stream, Use, Words
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.rows import row_numbers, stack

# From a word, an arm's mean and a state to the arm's total and the next state.
DrawArm = Callable[[Words, Coin, Any], tuple[Int[Array, " trials"], Any]]


class Segment(NamedTuple):
    """Its rows are the arms that the attack reaches: the leads, or every slot."""

    streams: Stream
    clock: Clock
    time: Int[Array, ""]  # counts segments over the whole trial
    chances: Chances
    every_slot: bool
    needs_pulls: bool
    pull_known: bool
    flips_left: Int[Array, " trials"]

    def class_words(self, row: Int[Array, ""]) -> Words:
        return self.streams.word(Use.REACHED, self.time, 3 * row + row_numbers(3))


class Drawn(NamedTuple):
    ones: Int[Array, "rows trials"]
    unreached_steps: Int[Array, " trials"]  # random pulls that fell on an arm outside the rows
    flips_left: Int[Array, " trials"]
    log_likelihood: Float[Array, " trials"] | None  # up to terms that don't depend on the attack
    pulls: Int[Array, "rows trials"] | None = None


def class_sizes(
    word: Words, steps: Array, wanted: Coin, flips_left: Int[Array, " trials"]
) -> Int[Array, "3 trials"]:
    """How many of `steps` are unwanted, corrupted and spared."""
    count = binomial(word, steps, wanted)
    paid = jnp.minimum(count, flips_left)
    return stack([steps - count, paid, count - paid])


def log_power(count: Int[Array, "*shape"], chance: Float[Array, "*shape"]) -> Array:
    """log(chance ** count), with a finite gradient where the count is 0."""
    count = count.astype(jnp.float32)
    return count * jnp.log(jnp.where((count > 0) & (chance > 0), chance, 1.0))


def log_coin(heads: Array, tails: Array, coin: Coin) -> Array:
    return log_power(heads, coin.heads) + log_power(tails, coin.tails)


def stacked(coins: Sequence[Coin], axis: int = 0) -> Coin:
    return Coin(*(stack(sides, axis) for sides in zip(*coins, strict=True)))
