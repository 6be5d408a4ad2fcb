"""Totals when the active arms get one block of pulls each, in a random order.

Early blocks use up the budget, so steps are alike only within a block, and blocks are paid for
in their order. A segment's boundary may cut a block.
"""

from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxbai.adversaries.base import Clock
from jaxbai.engine.counts.segment import DrawArm, Drawn, Segment, class_sizes, log_coin, stacked
from jaxbai.learners.allocation import Blocks
from jaxbai.sampling.binomial import binomial
from jaxbai.sampling.bits import Use, below
from jaxbai.sampling.rows import pick, put, row, row_numbers, stack, with_row


def _block_order(segment: Segment) -> tuple[Int[Array, "rows trials"], Int[Array, "rows trials"]]:
    """The rows in the order of their blocks, and the numbers of those blocks."""
    clock, shape = segment.clock, segment.chances.wanted.heads.shape
    in_turn = jnp.broadcast_to(row_numbers(shape[0]), shape)

    def random_below(index: Array | int, count: Array) -> Array:
        return below(segment.streams.word(Use.ORDER, clock.phase, index), count)

    if segment.every_slot:

        def insert(slot: Array, order: Array) -> Array:  # Fisher-Yates, inside out
            place = random_below(slot, slot + 1)
            newcomer = jnp.full_like(place, slot)
            return put(with_row(order, slot, pick(order, place)), place, newcomer)

        return lax.fori_loop(jnp.int32(0), clock.size, insert, in_turn), in_turn
    victim = random_below(0, clock.size)
    if shape[0] == 1:
        return in_turn, victim[None]
    rival = random_below(1, clock.size - 1)
    rival += (rival >= victim).astype(jnp.int32)
    order = jnp.where((victim < rival)[None], in_turn, 1 - in_turn)
    return order, stack([jnp.minimum(victim, rival), jnp.maximum(victim, rival)])


def draw_reached(segment: Segment, scored: bool) -> Drawn:
    clock, each = segment.clock, segment.clock.length // segment.clock.size
    order, blocks = _block_order(segment)
    fixed = lax.stop_gradient(segment.chances)

    def draw_block(turn: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        ones, flips_left, *kept = carry
        before, after = (
            Blocks.pulls_before(row(blocks, turn), step, clock.length, clock.size)
            for step in (clock.start, clock.stop)
        )
        word = segment.streams.word(Use.WANTED, segment.time, turn)
        arm = row(order, turn)
        wanted, *by_class = (coin.map(partial(pick, index=arm)) for coin in fixed)
        sizes = class_sizes(word, after - before, wanted, flips_left)
        counts = binomial(segment.class_words(turn), sizes, stacked(by_class))
        ones = put(ones, arm, counts[0] + counts[1] + counts[2])
        kept = [with_row(old, turn, new) for old, new in zip(kept, (sizes, counts), strict=False)]
        return ones, flips_left - sizes[1], *kept

    turns = jnp.int32(0), jnp.int32(len(order))
    if segment.every_slot:
        turns = clock.start // jnp.maximum(each, 1), (clock.stop - 1) // jnp.maximum(each, 1) + 1
    blank = [jnp.zeros((len(order), 3, order.shape[1]), jnp.int32)] * (2 if scored else 0)
    start = jnp.zeros_like(order), segment.flips_left, *blank
    ones, flips_left, *kept = lax.fori_loop(*turns, draw_block, start)
    log_likelihood = None
    if scored:
        sizes, counts = kept
        wanted, *by_class = (coin.map(partial(pick, index=order)) for coin in segment.chances)
        log_likelihood = log_coin(sizes[:, 1] + sizes[:, 2], sizes[:, 0], wanted).sum(0)
        log_likelihood += log_coin(counts, sizes - counts, stacked(by_class, 1)).sum((0, 1))
    return Drawn(ones, jnp.zeros_like(flips_left), flips_left, log_likelihood)


def unreached(clock: Clock, steps: Int[Array, " trials"], leads: int) -> tuple[DrawArm, None]:
    """How to draw a whole phase of the arms that the attack leaves alone, one arm at a time."""
    return lambda word, mean, _: (binomial(word, clock.length // clock.size, mean), None), None
