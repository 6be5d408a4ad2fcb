"""Totals when the active arms get one block of pulls each, in a random order.

Early blocks use up the budget, so steps are alike only within a block, and blocks are paid for
in their order. A segment's boundary may cut a block.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxbai.adversaries.strategy import Clock
from jaxbai.engine.counts.chances import CLASSES, Classes, DrawArms, Drawn, Segment, log_coin
from jaxbai.sampling.binomial import binomial, packed_binomial
from jaxbai.sampling.coin import Coin
from jaxbai.streams import Stream, Use, Words, below
from jaxbai.xla import form
from jaxbai.xla.rows import Band, over_rows, put, row_numbers, shuffled_rows, stack


def _order_words(streams: Stream, clock: Clock) -> Callable[[Any], Words]:
    return partial(streams.word, Use.ORDER, clock.phase)


def slots_in_order(streams: Stream, clock: Clock, slots: int) -> Int[Array, "slots trials"]:
    """The order of a phase's blocks, when every slot is played."""
    return shuffled_rows(_order_words(streams, clock), (slots, streams.high.shape[-1]), clock.size)


def block_places(streams: Stream, clock: Clock, slots: int) -> Int[Array, "slots trials"]:
    """Each slot's place in that order."""
    order = slots_in_order(streams, clock, slots)
    return put(jnp.zeros_like(order), order, jnp.broadcast_to(row_numbers(slots), order.shape))


def _block_order(segment: Segment) -> tuple[Int[Array, "rows trials"], Int[Array, "rows trials"]]:
    """The rows in the order of their blocks, and the numbers of those blocks."""
    clock, shape = segment.clock, segment.reach.shape
    in_turn = jnp.broadcast_to(row_numbers(shape[0]), shape)
    word = _order_words(segment.streams, clock)
    if segment.reach.every_slot:
        return shuffled_rows(word, shape, clock.size), row_numbers(shape[0])
    if shape[0] == 1 and segment.is_whole_phase:
        return in_turn, row_numbers(1)  # With nothing else to pay for, its place doesn't matter.
    victim = below(word(0), clock.size)
    if shape[0] == 1:
        return in_turn, victim
    rival = below(word(1), clock.size - 1)
    rival += (rival >= victim).astype(jnp.int32)
    order = jnp.where(victim < rival, in_turn, 1 - in_turn)
    return order, stack([jnp.minimum(victim, rival)[0], jnp.maximum(victim, rival)[0]])


def draw_reached(segment: Segment) -> Drawn:
    """A segment's totals for the arms that the plan reaches, one block after another."""
    clock, (rows, trials) = segment.clock, segment.reach.shape
    order, blocks = _block_order(segment)

    def draw_blocks(band: Band, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        ones, flips_left, history = carry
        pulls = clock.pulls_of(band.of(blocks))
        own, word = band.of(order), segment.streams.word(Use.WANTED, segment.time, band.numbers)
        any_wanted, *by_class = segment.reach.chances(own)
        wanted = binomial(word, pulls, any_wanted)
        left = jnp.maximum(flips_left - (jnp.cumsum(wanted, 0, dtype=jnp.int32) - wanted), 0)
        classes = Classes.of(pulls, wanted, left)

        def add_class(total: Array, kind: Array) -> tuple[Array, Any]:
            steps = classes.size(kind)

            def draw(none: Array) -> Array:
                coin = Coin(*(lax.select_n(kind, *sides) for sides in zip(*by_class, strict=True)))
                return binomial(segment.hashed(band.numbers, kind).high, steps, coin)

            count = form.if_needed(steps.max() > 0, draw, jnp.zeros_like(steps))
            return total + count, None if history is None else (steps, count)

        kinds = jnp.arange(CLASSES, dtype=jnp.int32)
        total, counts = lax.scan(add_class, jnp.zeros_like(wanted), kinds)
        if history is not None:
            history = [
                band.into(old, new.swapaxes(0, 1)) for old, new in zip(history, counts, strict=True)
            ]
        return put(ones, own, total), (left - classes.corrupted)[-1:], history

    first, stop = jnp.int32(0), jnp.int32(rows)
    if segment.reach.every_slot:
        each = jnp.maximum(clock.length // clock.size, 1)
        first, stop = clock.start // each, (clock.stop - 1) // each + 1
    blank = (
        None
        if segment.differentiable_reach is None
        else [jnp.zeros((rows, CLASSES, trials), jnp.int32)] * 2
    )
    start = jnp.zeros_like(order), segment.flips_left, blank
    ones, flips_left, history = over_rows(rows, stop, draw_blocks, start, first)
    log_likelihood = None
    if segment.differentiable_reach is not None and history is not None:
        (sizes, counts), (wanted, *by_class) = history, segment.differentiable_reach.chances(order)
        log_likelihood = log_coin(sizes[:, 1] + sizes[:, 2], sizes[:, 0], wanted).sum(0)
        for kind, coin in enumerate(by_class):
            log_likelihood += log_coin(counts[:, kind], (sizes - counts)[:, kind], coin).sum(0)
    ones = ones if segment.earlier[0] is None else segment.earlier[0] + ones
    return Drawn(ones, jnp.zeros_like(flips_left), flips_left, log_likelihood)


def unreached(
    word: Callable[[Array], Words],
    clock: Clock,
    rows: int,
    steps: Array,
    pair: Int[Array, "pair trials"],
) -> tuple[DrawArms, None]:
    """How to draw a whole phase of the arms that the attack leaves alone, a band at a time."""
    each = clock.length // clock.size
    return lambda words, mean, *_: (packed_binomial(words, each, mean), None), None
