"""Indexing for arrays that hold one column for each trial.

Trials lie along the last axis, where vector units find them side by side.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, Shaped

from jaxbai.streams import Stream, Words, below, packed, unpacked
from jaxbai.xla import form
from jaxbai.xla.form import Carry

# Up to this many rows, selects beat a gather and a scatter.
_FEW_TO_PICK, _FEW_TO_PUT = 8, 2
FEW_TO_SELECT = 16  # The same where a gather would join a longer kernel, and slow all of it.
_BANDS = 8  # A tall array is folded in so many bands at a time.


def row(array: Shaped[Array, "rows *rest"], index: Any) -> Shaped[Array, "*rest"]:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def with_row(
    array: Shaped[Array, "rows *rest"], index: Any, values: Shaped[Array, "*rest"]
) -> Shaped[Array, "rows *rest"]:
    return lax.dynamic_update_index_in_dim(array, values, index, 0, allow_negative_indices=False)


class Band(NamedTuple):
    """The consecutive rows that one turn of a loop takes. On a CPU that is a single row."""

    first: Int[Array, ""]
    height: int

    @property
    def numbers(self) -> Int[Array, "height 1"]:
        return self.first + row_numbers(self.height)

    def of(self, array: Shaped[Array, "rows *rest"]) -> Shaped[Array, "height *rest"]:
        return lax.dynamic_slice_in_dim(
            array, self.first, self.height, allow_negative_indices=False
        )

    def into(self, array: Shaped[Array, "rows *rest"], values: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(
            array, values, self.first, 0, allow_negative_indices=False
        )


def over_rows(
    rows: int, stop: Any, visit: Callable[[Band, Carry], Carry], carry: Carry, start: Any = 0
) -> Carry:
    """Visit rows `start` to `stop` in order. Other rows may be visited too, to no effect."""
    height = form.rows_abreast(rows)

    def turn(number: Array, carry: Carry) -> Carry:
        return visit(Band(number * height, height), carry)

    return form.repeat(start, stop, rows // height, turn, carry)


def fold_rows(
    arrays: Any,
    size: Any,
    measure: Callable[[Any], Array],
    combine: Callable[[Array, Array], Array],
    neutral: int | float,
) -> Shaped[Array, " trials"]:
    """Combine `measure` of each of the first `size` rows, as numbers of the type of `neutral`.

    `arrays` is a tree, in which only the tallest have a row for each. A CPU never measures the
    later rows, so the more that `measure` does, the less is stored for it.
    """
    none = jnp.int32(neutral) if isinstance(neutral, int) else jnp.float32(neutral)
    rows, trials = np.max([x.shape for x in jax.tree.leaves(arrays) if x.ndim == 2], 0).tolist()
    height = form.rows_a_pass(rows) if form.on_cpu() else rows

    def fold(number: Array, folded: Array) -> Array:
        def in_pass(array: Array) -> Array:
            is_tall = array.shape[:1] == (rows,)
            return row(array.reshape(-1, height, array.shape[1]), number) if is_tall else array

        measured = measure(jax.tree.map(in_pass, arrays)).astype(none.dtype)
        values = jnp.where(number * height + row_numbers(height) < size, measured, none)
        return combine(folded, lax.reduce(values, none, combine, (0,)))

    start = jnp.full(trials, none)
    return form.repeat(0, (size + height - 1) // height, rows // height, fold, start)


def fold_all(
    combine: Callable[[Array, Array], Array], array: Shaped[Array, "rows *rest"]
) -> Shaped[Array, "*rest"]:
    """All the rows combined, for a CPU, which seldom vectorises `lax.reduce` over them.

    A few bands are combined first, in the same kernel as whatever makes the array.
    """
    odd_ones: list[Array] = []
    while len(array) > 2 * _BANDS:
        height, odd = divmod(len(array), _BANDS)
        *bands, last = lax.split(array, [height] * _BANDS + [odd])
        array, odd_ones = reduce(combine, bands), odd_ones + [last] * bool(odd)
    return form.fenced(lambda: reduce(combine, chain(*map(jnp.unstack, [array, *odd_ones]))))


def map_rows(change: Callable[[Any], Array], size: Int[Array, ""], arrays: Any) -> Array:
    """`change(arrays)`, which is like their first. A CPU skips the rows from `size` on."""
    if not form.on_cpu():
        return change(arrays)

    def visit(band: Band, changed: Array) -> Array:
        return band.into(changed, change(jax.tree.map(band.of, arrays)))

    first = jax.tree.leaves(arrays)[0]
    return over_rows(len(first), size, visit, jnp.zeros_like(first))


def both_words(hashed: Callable[[], Stream]) -> Stream:
    """`hashed()`, for the cost of one of its words."""
    if not form.on_cpu():
        return hashed()
    both = form.fenced(lambda: packed(hashed()))
    return Stream(unpacked(both, False), unpacked(both, True))


def over_rows_with_words(
    rows: int,
    stop: Any,
    hashed: Callable[[Array], Stream],
    visit: Callable[[Band, Words, Carry], Carry],
    carry: Carry,
) -> Carry:
    """`over_rows`, with a random word for each row. Rows 2i and 2i + 1 share `hashed(i)`."""
    if not form.on_cpu():

        def turn(band: Band, carry: Carry) -> Carry:
            first, second = hashed(band.numbers >> 1)
            return visit(band, jnp.where(band.numbers & 1 > 0, second, first), carry)

        return over_rows(rows, stop, turn, carry)

    def pair(number: Array, carry: Carry) -> Carry:
        both = form.fenced(lambda: packed(hashed(number)))

        def turn(band: Band, carry: Carry) -> Carry:
            return visit(band, unpacked(both, band.first & 1 > 0), carry)

        return over_rows(rows, jnp.minimum(2 * number + 2, stop), turn, carry, 2 * number)

    return form.repeat(0, (stop + 1) // 2, -(-rows // 2), pair, carry)


def row_numbers(rows: int) -> Int[Array, "rows 1"]:
    return jnp.arange(rows, dtype=jnp.int32)[:, None]


def look_up(table: Shaped[Array, " size"], index: Any) -> Shaped[Array, "*shape"]:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _places(index: Int[Array, "*picks trials"]) -> tuple[Array, ...]:
    """A CPU is faster with one flat index. An accelerator would copy the array to flatten it."""
    lanes = lax.broadcasted_iota(jnp.int32, index.shape, index.ndim - 1)
    return (index * index.shape[-1] + lanes,) if form.on_cpu() else (index, lanes)


def pick(
    array: Shaped[Array, "rows trials"], index: Int[Array, "*picks trials"], few: int = _FEW_TO_PICK
) -> Shaped[Array, "*picks trials"]:
    """Each trial's own rows, by selects if there are no more than `few`."""
    if len(array) <= few:
        picked, *others = (jnp.broadcast_to(each, index.shape) for each in array)
        for number, other in enumerate(others, 1):
            picked = jnp.where(index == number, other, picked)
        return picked
    places = _places(index)
    return look_up(array.ravel() if len(places) == 1 else array, places)


def look_up_own(
    table: Shaped[Array, "rows *trials"], index: Int[Array, "*picks #trials"]
) -> Shaped[Array, "*picks #trials"]:
    """`look_up` in a table that the trials share, or `pick` from one that each has for itself."""
    if table.ndim == 1:
        return look_up(table, index)
    return pick(table, jnp.broadcast_to(index, (*index.shape[:-1], table.shape[-1])))


def put(
    array: Shaped[Array, "rows trials"], index: Int[Array, "picks trials"], values: Array
) -> Shaped[Array, "rows trials"]:
    """`array` with each trial's own rows replaced. No trial may list a row twice."""
    if len(array) <= _FEW_TO_PUT:
        for own, value in zip(index, values, strict=True):
            array = jnp.where(row_numbers(len(array)) == own[None], value[None], array)
        return array
    places = _places(index)
    updated = (array.ravel() if len(places) == 1 else array).at[places]
    return updated.set(
        values, mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    ).reshape(array.shape)


def shuffled_rows(
    word: Callable[[Array], Array], shape: tuple[int, int], size: Int[Array, ""]
) -> Int[Array, "rows trials"]:
    """The numbers of the first `size` rows in a uniformly random order, then the others."""
    numbers = jnp.broadcast_to(row_numbers(shape[0]), shape)
    if not form.on_cpu():
        # The sort is stable, so a live row that draws the largest key still comes first.
        keys = jnp.where(numbers < size, word(numbers), np.uint32(2**32 - 1))
        return lax.sort((keys, numbers), dimension=0, num_keys=1)[1]

    def insert(band: Band, order: Array) -> Array:  # Fisher-Yates, inside out
        place = form.fenced(lambda: below(word(band.numbers), band.first + 1))
        own = jnp.full_like(place, band.first)
        return put(put(order, own, pick(order, place)), place, own)

    return over_rows(shape[0], size, insert, numbers)


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    """`jnp.stack` as selects. XLA doesn't vectorise a concatenation, nor what it fuses into one."""
    *earlier, last = (jnp.expand_dims(array, axis) for array in jnp.broadcast_arrays(*arrays))
    shape = (*last.shape[:axis], len(arrays), *last.shape[axis + 1 :])
    stacked = jnp.broadcast_to(last, shape)
    for number, array in enumerate(earlier):
        stacked = jnp.where(lax.broadcasted_iota(jnp.int32, shape, axis) == number, array, stacked)
    return stacked


def choose(conditions: Sequence[Array], choices: Sequence[Any]) -> Array:
    """The choice of the first condition that holds, or else the last choice."""
    chosen = choices[-1]
    for condition, choice in reversed(list(zip(conditions, choices, strict=False))):
        chosen = jnp.where(condition, choice, chosen)
    return chosen
