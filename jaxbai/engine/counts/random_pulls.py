"""Totals when each step pulls a random active arm.

Within a class of step the arms' totals are multinomial. They compete for the same steps, so
independent binomials would be wrong.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.base import Clock
from jaxbai.engine.counts.chances import coin_of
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
    apart = segment.needs_pulls or segment.pull_known
    return (_draw_pulls_then_ones if apart else _draw_ones)(segment, scored)


def _class_sizes(segment: Segment, wanted: Coin) -> Int[Array, "3 trials"]:
    clock, word = segment.clock, segment.streams.word(Use.WANTED, segment.time)
    return class_sizes(word, clock.stop - clock.start, wanted, segment.flips_left)


def _draw_ones(segment: Segment, scored: bool) -> Drawn:
    """Each row's cell is its arm being pulled and showing 1. Each pull weighs 1 in all."""
    clock, (wanted, *by_class) = segment.clock, segment.chances
    wanted, weights = wanted.map(lambda rows: rows[0]), stacked(by_class, 1).heads
    sizes, reached = _class_sizes(segment, wanted), len(weights)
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
        log_likelihood = log_coin(sizes[1] + sizes[2], sizes[0], wanted)
        log_likelihood += (log_power(ones, weights).sum(0) + rest).sum(0)
    totals = _over_classes(ones)
    unreached_steps = jnp.zeros_like(totals[0]) if segment.every_slot else totals[-1]
    return Drawn(totals[:reached], unreached_steps, segment.flips_left - sizes[1], log_likelihood)


def _draw_pulls_then_ones(segment: Segment, scored: bool) -> Drawn:
    """For a score that needs the pulls, and for an adversary that sees them."""
    clock, (wanted, *by_class) = segment.clock, segment.chances
    shows_one, rows = stacked(by_class, 1), len(wanted.heads)
    fixed, live = lax.stop_gradient(shows_one), jnp.minimum(clock.size, rows)
    any_wanted, is_pulled = _pull_chances(segment)
    sizes = _class_sizes(segment, any_wanted)

    def draw(slot: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        pulls, ones, rest = carry
        pulled = binomial(segment.class_words(slot), rest, is_pulled(slot))
        coin = fixed.map(lambda side: row(side, slot))
        shown = binomial(segment.class_words(rows + slot), pulled, coin)
        return with_row(pulls, slot, pulled), with_row(ones, slot, shown), rest - pulled

    blank = jnp.zeros(shows_one.heads.shape, jnp.int32)
    pulls, ones, rest = lax.fori_loop(jnp.int32(0), live, draw, (blank, blank, sizes))
    log_likelihood = None
    if scored:
        log_likelihood = log_coin(pulls[:, 1] + pulls[:, 2], pulls[:, 0], wanted).sum(0)
        log_likelihood += log_coin(ones, pulls - ones, shows_one).sum((0, 1))
    flips_left = segment.flips_left - sizes[1]
    return Drawn(_over_classes(ones), rest[0], flips_left, log_likelihood, _over_classes(pulls))


def _pull_chances(segment: Segment) -> tuple[Coin, Callable[[Array], Coin]]:
    """Whether a step is wanted, and whether one of each class pulls a row, if none before it.

    An adversary that sees the pull wants some arms more often than others, so a step's class
    then says something about its arm.
    """
    size, wanted = segment.clock.size, lax.stop_gradient(segment.chances.wanted)
    if not segment.pull_known:
        any_wanted = wanted.map(lambda rows: rows[0])
        return any_wanted, lambda slot: Coin.of(1 / (size - slot).astype(jnp.float32))
    rows = len(wanted.heads)
    weights = stack([wanted.tails, wanted.heads, wanted.heads], 1)
    weights = jnp.where(row_numbers(rows)[..., None] < size, weights, 0.0)
    # A step that pulls an arm outside the rows is never wanted.
    outside = jnp.where(row_numbers(3) == 0, jnp.maximum(size - rows, 0).astype(jnp.float32), 0.0)
    # These sums run from the end, so that the last rows' shares aren't left to a subtraction.
    start = jnp.broadcast_to(outside, weights.shape[1:])
    total, later = lax.scan(lambda rest, own: (rest + own, rest), start, weights, reverse=True)
    return coin_of(total[1], total[0]), lambda slot: coin_of(row(weights, slot), row(later, slot))


def _over_classes(counts: Int[Array, "rows 3 trials"]) -> Int[Array, "rows trials"]:
    return counts[:, 0] + counts[:, 1] + counts[:, 2]


def unreached(clock: Clock, steps: Int[Array, " trials"], leads: int) -> tuple[DrawArm, Urn]:
    """How to draw a whole phase of the arms that the attack leaves alone, one arm at a time."""
    return lambda word, mean, urn: _draw_cell(word, mean.heads, urn), Urn.of(
        steps, clock.size - leads
    )
