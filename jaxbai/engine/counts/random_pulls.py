"""Totals when each step pulls a random active arm.

Within a class of step the arms' totals are multinomial. They compete for the same steps, so
independent binomials would be wrong.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.base import Clock
from jaxbai.engine.counts.segment import (
    DrawArm,
    Drawn,
    Segment,
    class_sizes,
    log_coin,
    log_power,
    stacked,
)
from jaxbai.sampling.binomial import binomial
from jaxbai.sampling.bits import Use, Words
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.rows import row, row_numbers, stack, with_row


class Urn(NamedTuple):
    """A multinomial that is drawn cell by cell: its remaining steps and their total weight."""

    steps: Int[Array, "*shape"]
    weight: Float[Array, "*shape"]
    lost: Float[Array, "*shape"]  # to rounding, which over thousands of arms would favour some

    @staticmethod
    def of(steps: Int[Array, "*shape"], weight: Int[Array, ""]) -> "Urn":
        full = jnp.full(steps.shape, weight, jnp.float32)
        return Urn(steps, full, jnp.zeros_like(full))

    def chance(self, weight: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return weight / (self.weight + self.lost)

    def without(self, count: Int[Array, "*shape"], weight: Float[Array, "*shape"]) -> "Urn":
        rest = self.weight - weight
        return Urn(self.steps - count, rest, self.lost + ((self.weight - rest) - weight))


def _draw_cell(word: Words, weight: Float[Array, "*shape"], urn: Urn) -> tuple[Array, Urn]:
    count = binomial(word, urn.steps, Coin.of(urn.chance(weight)))
    return count, urn.without(count, weight)


def draw_reached(segment: Segment, scored: bool) -> Drawn:
    clock, (wanted, *by_class) = segment.clock, segment.chances
    wanted, shows_one = wanted.map(lambda rows: rows[0]), stacked(by_class, 1)
    word = segment.streams.word(Use.WANTED, segment.time)
    sizes = class_sizes(word, clock.stop - clock.start, wanted, segment.flips_left)
    draw = _draw_pulls_then_ones if segment.counts_pulls else _draw_ones
    drawn = draw(segment, sizes, shows_one, scored)
    if drawn.log_likelihood is not None:
        log_sizes = log_coin(sizes[1] + sizes[2], sizes[0], wanted)
        drawn = drawn._replace(log_likelihood=drawn.log_likelihood + log_sizes)
    return drawn._replace(flips_left=segment.flips_left - sizes[1])


def _draw_ones(
    segment: Segment, sizes: Int[Array, "3 trials"], shows_one: Coin, scored: bool
) -> Drawn:
    """Each row's cell is its arm being pulled and showing 1. Each pull weighs 1 in all."""
    clock, weights, reached = segment.clock, shows_one.heads, len(shows_one.heads)
    if not segment.every_slot:  # one more cell, for a pull of any other arm
        weights = stack([*weights, (clock.size - reached).astype(jnp.float32)])
    cells = clock.size if segment.every_slot else jnp.int32(len(weights))
    fixed = lax.stop_gradient(weights)

    def draw(cell: Array, carry: tuple[Array, Urn]) -> tuple[Array, Urn]:
        count, urn = _draw_cell(segment.class_words(cell), row(fixed, cell), carry[1])
        return with_row(carry[0], cell, count), urn

    start = jnp.zeros(weights.shape, jnp.int32), Urn.of(sizes, clock.size)
    ones, urn = lax.fori_loop(jnp.int32(0), cells, draw, start)
    log_likelihood = None
    if scored:
        live = jnp.where(row_numbers(len(weights))[..., None] < cells, weights, 0.0)
        rest = log_power(urn.steps, clock.size.astype(jnp.float32) - live.sum(0))
        log_likelihood = (log_power(ones, weights).sum(0) + rest).sum(0)
    totals = _over_classes(ones)
    unreached_steps = jnp.zeros_like(totals[0]) if segment.every_slot else totals[-1]
    return Drawn(totals[:reached], unreached_steps, segment.flips_left, log_likelihood)


def _draw_pulls_then_ones(
    segment: Segment, sizes: Int[Array, "3 trials"], shows_one: Coin, scored: bool
) -> Drawn:
    """Every slot has a row. Its pulls are drawn apart from its ones, since the score needs both."""
    rows, fixed = len(shows_one.heads), lax.stop_gradient(shows_one)

    def draw(slot: Array, carry: tuple[Array, Array, Urn]) -> tuple[Array, Array, Urn]:
        pulled, urn = _draw_cell(segment.class_words(slot), jnp.float32(1), carry[2])
        coin = fixed.map(lambda side: row(side, slot))
        shown = binomial(segment.class_words(rows + slot), pulled, coin)
        return with_row(carry[0], slot, pulled), with_row(carry[1], slot, shown), urn

    blank = jnp.zeros(shows_one.heads.shape, jnp.int32)
    start = blank, blank, Urn.of(sizes, segment.clock.size)
    pulls, ones, _ = lax.fori_loop(jnp.int32(0), segment.clock.size, draw, start)
    log_likelihood = log_coin(ones, pulls - ones, shows_one).sum((0, 1)) if scored else None
    nothing, left = jnp.zeros_like(segment.flips_left), segment.flips_left
    return Drawn(_over_classes(ones), nothing, left, log_likelihood, _over_classes(pulls))


def _over_classes(counts: Int[Array, "rows 3 trials"]) -> Int[Array, "rows trials"]:
    return counts[:, 0] + counts[:, 1] + counts[:, 2]


def unreached(clock: Clock, steps: Int[Array, " trials"], leads: int) -> tuple[DrawArm, Urn]:
    """How to draw a whole phase of the arms that the attack leaves alone, one arm at a time."""
    return lambda word, mean, urn: _draw_cell(word, mean.heads, urn), Urn.of(
        steps, clock.size - leads
    )
