"""Totals when each step pulls a random active arm, with equal chances or with those of a batch.

Within a class of step the arms' totals are multinomial. They compete for the same steps, so
independent binomials would be wrong.

An accelerator draws a band of rows at once. A row's *lane* is its place in its band. The steps
are first shared between the lanes, and each lane then has a multinomial of its own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.strategy import Clock
from jaxbai.engine.counts.chances import (
    CLASSES,
    Classes,
    DrawArms,
    Drawn,
    Segment,
    coin_of,
    log_coin,
    log_power,
)
from jaxbai.sampling.binomial import binomial
from jaxbai.sampling.coin import Coin
from jaxbai.streams import Use, Words
from jaxbai.xla import form
from jaxbai.xla.rows import Band, both_words, over_rows, over_rows_with_words, row_numbers

Counts = Int[Array, "rows trials"]


# Up to this many cells, rounding moves a count by a tiny share of its noise, even at T = 2e9.
_FEW_CELLS = 32


class Urn(NamedTuple):
    """A multinomial that is drawn cell by cell: its remaining steps and their total weight."""

    steps: Int[Array, "*shape"]
    weight: Float[Array, "*shape"]
    lost: Float[Array, "*shape"] | None  # to rounding, which would favour some of many cells

    @staticmethod
    def of(steps: Int[Array, "*shape"], weight: Array, cells: int) -> "Urn":
        full = jnp.broadcast_to(weight.astype(jnp.float32), steps.shape)
        return Urn(steps, full, jnp.zeros_like(full) if cells > _FEW_CELLS else None)

    def draw(self, word: Words, weight: Float[Array, "*shape"]) -> tuple[Array, "Urn"]:
        """The count of a cell of this weight, and the urn without it."""
        rest = self.weight - weight
        others = rest if self.lost is None else rest + self.lost
        count = binomial(word, self.steps, _share(weight, others))
        lost = None if self.lost is None else self.lost + ((self.weight - rest) - weight)
        return count, Urn(self.steps - count, rest, lost)


def _share(own: Array, others: Array) -> Coin:
    """A side with no weight is exactly 0, however the device divides."""
    scale = 1 / (own + others)
    return Coin(own * scale, others * scale)


def _live_rows(rows: int, size: Int[Array, ""]) -> Int[Array, "lanes 1"]:
    """How many of the first `size` rows lie in each lane."""
    lanes = form.rows_abreast(rows)
    return (size + lanes - 1 - row_numbers(lanes)) // lanes


def shared_by_lanes(
    word: Callable[[Array], Words], steps: Int[Array, "1 trials"], weights: Array
) -> Int[Array, "lanes trials"]:
    """`steps`, shared between the lanes in proportion to their weights."""
    if len(weights) == 1:
        return steps
    weights = weights.astype(jnp.float32)

    def draw(left: Array, lane: tuple[Array, ...]) -> tuple[Array, Array]:
        number, own, later = lane
        count = binomial(word(number), left, _share(own[None], later[None]))
        return left - count, count[0]

    later = lax.cumsum(jnp.roll(weights.at[0].set(0), -1, 0), reverse=True)
    return lax.scan(draw, steps, (jnp.arange(len(weights), dtype=jnp.int32), weights, later))[1]


def _lane_words(segment: Segment, kind: Array) -> Callable[[Array], Words]:
    return lambda lane: segment.streams.word(Use.LANES, segment.time, CLASSES * lane + kind)


def draw_reached(segment: Segment) -> Drawn:
    """A segment's totals for the arms that the plan reaches, one class of step after another."""
    clock, pulls_first = segment.clock, segment.needs_pulls or segment.pull_known
    any_wanted, pull_weights = _pull_weights(segment)
    steps, word = clock.stop - clock.start, segment.streams.word(Use.WANTED, segment.time)
    classes = Classes.of(steps, binomial(word, steps, any_wanted), segment.flips_left)

    def add_class(before: Any, kind: Array) -> tuple[Any, Array | None]:
        steps = classes.size(kind)
        after: tuple[Counts, ...]
        if pulls_first:
            after = _add_pulls_then_ones(segment, kind, steps, pull_weights, *before)
        else:
            after = _add_ones(segment, kind, steps, *before)
        if segment.differentiable_reach is None:
            return after, None
        counts = jax.tree.map(jnp.subtract, after, before)
        likelihood = _of_pulls_and_ones if pulls_first else _of_ones
        return after, likelihood(segment, kind, steps, *counts)

    rows, trials = segment.reach.shape
    # Where only the pair is reached, `_add_ones` has one more row, for a pull of any other arm.
    blank = jnp.zeros(
        (rows + (not pulls_first and not segment.reach.every_slot), trials), jnp.int32
    )
    start = [
        blank if earlier is None else earlier for earlier in segment.earlier[: 1 + pulls_first]
    ]
    (ones, *pulls), by_class = lax.scan(
        add_class, tuple(start), jnp.arange(CLASSES, dtype=jnp.int32)
    )
    unreached_steps = steps - pulls[0].sum(0, dtype=jnp.int32)[None] if pulls_first else ones[-1:]
    log_likelihood = None if by_class is None else by_class.sum(0)
    flips_left = segment.flips_left - classes.corrupted
    return Drawn(
        ones[:rows], unreached_steps, flips_left, log_likelihood, pulls[0] if pulls else None
    )


def _rows_to_draw(live: Array | int, steps: Int[Array, "1 trials"]) -> Int[Array, ""]:
    """Most classes have no steps in any trial, as when the attack waits or its budget is gone."""
    return jnp.where(steps.max() > 0, live, 0)


def _add_ones(segment: Segment, kind: Array, steps: Array, ones: Counts) -> tuple[Counts]:
    """One multinomial, in which a row's cell is its arm being pulled and showing 1.

    The urn weighs 1 for each active arm. A row's cell takes its chance of a 1 from that, and what
    is never drawn is the pulls that show 0.
    """
    reach, size, shows_one = segment.reach, segment.clock.size, segment.reach.shows_one(kind)

    def draw(band: Band, words: Words, carry: tuple[Array, Urn]) -> tuple[Array, Urn]:
        ones, urn = carry
        weight = form.fenced(lambda: _cell_weights(segment, band, shows_one(band)))
        count, urn = urn.draw(words, weight)
        return band.into(ones, band.of(ones) + count), urn

    live = _live_rows(len(ones), size)
    urn = Urn.of(shared_by_lanes(_lane_words(segment, kind), steps, live), live, len(ones))
    cells = size if reach.every_slot else len(ones)
    stop, hashed = _rows_to_draw(cells, steps), partial(segment.hashed, kind=kind)
    return (over_rows_with_words(len(ones), stop, hashed, draw, (ones, urn))[0],)


def _cell_weights(segment: Segment, band: Band, shows_one: Coin) -> Float[Array, "height trials"]:
    size, rows = segment.clock.size, segment.reach.shape[0]
    if segment.reach.every_slot:
        return jnp.where(band.numbers < size, shows_one.heads, 0.0)
    return jnp.where(band.numbers < rows, shows_one.heads, (size - rows).astype(jnp.float32))


def _of_ones(segment: Segment, kind: Array, steps: Array, ones: Counts) -> Array:
    """The log-likelihood of one class."""
    assert segment.differentiable_reach is not None
    rows, size = segment.reach.shape[0], segment.clock.size.astype(jnp.float32)
    every_row = Band(jnp.int32(0), rows)
    weights = _cell_weights(
        segment, every_row, segment.differentiable_reach.shows_one(kind)(every_row)
    )
    zeros = steps[0] - ones.sum(0, dtype=jnp.int32)
    of_zeros = log_power(zeros, jnp.minimum(size, rows) - weights.sum(0))
    wanted = segment.differentiable_reach.any_wanted()
    of_class = log_power(steps, jnp.where(kind == 0, wanted.tails, wanted.heads))[0]
    return of_class + log_power(ones[:rows], weights).sum(0) + of_zeros


class _PullWeights(NamedTuple):
    """How likely a step is to pull each row, a later row of its lane, and any row of each lane.

    Each `Coin` here is just a pair of weights: heads for a wanted step, and tails for an unwanted.
    """

    own: Coin
    later: Coin
    lanes: Coin


def _pull_weights(segment: Segment) -> tuple[Coin, _PullWeights | None]:
    """Whether a step is wanted and, if the arms' chances of its pull differ, what they are.

    An adversary that sees the pull wants some arms more often than others, so a step's class
    then says something about its arm.
    """
    reach, size = segment.reach, segment.clock.size
    (rows, trials), chances = reach.shape, segment.pull_chances
    if chances is None and not segment.pull_known:
        return reach.any_wanted(), None
    if chances is None:
        chances = jnp.float32(row_numbers(rows) < size)
    wanted = reach.chances().wanted if segment.pull_known else Coin(*jnp.ones((2, 1, 1), "f4"))
    own = wanted.map(lambda side: jnp.where(chances > 0, side * chances, 0.0))
    blank = jnp.zeros((form.rows_abreast(rows), trials), jnp.float32)
    # A step that pulls an arm outside the rows is never wanted.
    outside = Coin(blank, blank + jnp.maximum(size - rows, 0).astype(jnp.float32))
    # These sums run from the end, so that the last rows' shares aren't left to a subtraction.
    lanes, later = lax.scan(
        lambda rest, band: (jax.tree.map(jnp.add, rest, band), rest),
        outside,
        own.map(lambda side: side.reshape(-1, *blank.shape)),
        reverse=True,
    )
    any_wanted = coin_of(*lanes.map(lambda side: side.sum(0, keepdims=True)))
    any_wanted = any_wanted if segment.pull_known else reach.any_wanted()
    return any_wanted, _PullWeights(own, later.map(lambda side: side.reshape(rows, -1)), lanes)


def _add_pulls_then_ones(
    segment: Segment,
    kind: Array,
    steps: Array,
    weights: _PullWeights | None,
    ones: Counts,
    pulls: Counts,
) -> tuple[Counts, Counts]:
    """For a score that needs the pulls, and for an adversary that sees them."""
    size, rows, shows_one = segment.clock.size, len(ones), segment.reach.shows_one(kind)

    def side(coin: Coin) -> Array:
        return jnp.where(kind == 0, coin.tails, coin.heads)

    def is_pulled(band: Band) -> Coin:
        """Whether a step pulls a row, if it pulls that row or a later one of its lane."""
        if weights is not None:
            return coin_of(side(weights.own.map(band.of)), side(weights.later.map(band.of)))
        later = ((size - 1 - band.numbers) // band.height).astype(jnp.float32)
        return _share(jnp.float32(band.numbers < size), jnp.maximum(later, 0))

    def draw(band: Band, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        ones, pulls, rest = carry
        first, second = both_words(lambda: segment.hashed(band.numbers, kind))
        pulled = binomial(first, rest, is_pulled(band))
        shown = binomial(second, pulled, shows_one(band))
        ones, pulls = (
            band.into(ones, band.of(ones) + shown),
            band.into(pulls, band.of(pulls) + pulled),
        )
        return ones, pulls, rest - pulled

    lanes = _live_rows(rows, size) if weights is None else side(weights.lanes)
    start = ones, pulls, shared_by_lanes(_lane_words(segment, kind), steps, lanes)
    return over_rows(rows, _rows_to_draw(jnp.minimum(size, rows), steps), draw, start)[:2]


def _of_pulls_and_ones(
    segment: Segment, kind: Array, steps: Array, ones: Counts, pulls: Counts
) -> Array:
    """The log-likelihood of one class."""
    assert segment.differentiable_reach is not None
    every_row, wanted = Band(jnp.int32(0), len(ones)), segment.differentiable_reach.chances().wanted
    of_class = log_power(pulls, jnp.where(kind == 0, wanted.tails, wanted.heads))
    return (
        of_class
        + log_coin(ones, pulls - ones, segment.differentiable_reach.shows_one(kind)(every_row))
    ).sum(0)


def unreached(
    word: Callable[[Array], Words],
    clock: Clock,
    rows: int,
    steps: Array,
    pair: Int[Array, "pair trials"],
) -> tuple[DrawArms, Urn]:
    """How to draw a whole phase of the arms that the attack leaves alone, a band at a time."""
    live = _live_rows(rows, clock.size)
    for slot in pair:
        live -= (slot[None] % len(live) == row_numbers(len(live))).astype(jnp.int32)

    def draw(words: Words, means: Array, skipped: Array, urn: Urn) -> tuple[Array, Urn]:
        return urn.draw(words, jnp.where(skipped, 0.0, Coin.unpacked(means).heads))

    return draw, Urn.of(shared_by_lanes(word, steps, live), live, rows)
