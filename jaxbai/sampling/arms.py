"""Choices among the arms of one trial, or of each trial in a tile. Ties break at random.

Arms are the first axis, and a tile's trials the second, where vector units find them side by side.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import accumulate

import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxbai.sampling.top import top_row
from jaxbai.streams import Stream, below, words
from jaxbai.xla import form
from jaxbai.xla.rows import FEW_TO_SELECT, both_words, fold_all, pick, put, row

FAIR_TIE = "fair tie"  # marks the word that breaks a tie, whose chances are known exactly
_WIDEST_COMPARED = 64  # up to here, comparing every pair beats XLA's sort


def ascending(*keys: Shaped[Array, " arms"]) -> Int[Array, " arms"]:
    """The indices that sort by the first key, then by the second, and so on, then by index."""
    index = jnp.arange(len(keys[0]), dtype=jnp.int32)
    if len(index) > _WIDEST_COMPARED:
        return lax.sort((*keys, index), num_keys=len(keys))[-1]

    # A loop, or XLA would compute a random key again for each pair.
    def count_if_before(other: Array, places: Array) -> Array:
        before = other < index
        for key in reversed(keys):
            before = jnp.where(key[other] == key, before, key[other] < key)
        return places + before.astype(jnp.int32)

    return inverse(lax.fori_loop(0, len(index), count_if_before, jnp.zeros_like(index)))


def ascending_fairly(key: PRNGKeyArray, *keys: Shaped[Array, " arms"]) -> Int[Array, " arms"]:
    return ascending(*keys, words(key, jnp.arange(len(keys[0]))))


def flagged_first(flags: Bool[Array, " arms"]) -> Int[Array, " arms"]:
    """The indices of the flags that are set, in order, and then the others."""
    index = jnp.arange(len(flags), dtype=jnp.int32)
    flagged = lax.associative_scan(jnp.add, flags.astype(jnp.int32))
    return inverse(jnp.where(flags, flagged - 1, flagged[-1] + index - flagged))


def inverse(permutation: Int[Array, " arms"]) -> Int[Array, " arms"]:
    index = jnp.arange(len(permutation), dtype=jnp.int32)
    return jnp.zeros_like(index).at[permutation].set(index, unique_indices=True)


def fair_argmax(key: PRNGKeyArray, scores: Shaped[Array, " arms"]) -> Int[Array, ""]:
    """Find the highest score, breaking ties at random. `jnp.argmax` would favour the first arm.

    Args:
        key: a JAX key.
        scores: one for each arm.

    Returns:
        The index of a highest score, uniform among ties.

    Raises:
        InputError: if `key` isn't one JAX key.

    Example:
        >>> import jax, jax.numpy as jnp, jaxbai as jb
        >>> int(jb.fair_argmax(jax.random.key(0), jnp.array([0.3, 0.7, 0.7]))) in (1, 2)
        True
    """
    tied = (scores == scores.max()).astype(jnp.int32)
    chosen = below(checkpoint_name(words(key, jnp.int32(0)), FAIR_TIE), tied.sum())
    return jnp.sum(lax.associative_scan(jnp.add, tied) <= chosen, dtype=jnp.int32)


ByArm = Shaped[Array, "arms *trials"]
Arm = Int[Array, "*trials"]

MOST_UNROLLED = 128  # A CPU's kernel reads up to so many arms without a loop.
_MOST_IN_ONE_KERNEL = 32  # Past so many arms, XLA would find the highest score again for each.
_INDEX_BITS = 6  # Comparing every pair beats a sort for as many arms as these can number.


def numbers(like: ByArm) -> Int[Array, "arms *trials"]:
    return lax.broadcasted_iota(jnp.int32, like.shape, 0)


def is_arm(arm: Arm, like: ByArm) -> Bool[Array, "arms *trials"]:
    return numbers(like) == jnp.asarray(arm)[None]


def of_arm(values: ByArm, arm: Arm) -> Shaped[Array, "*trials"]:
    return values[arm] if values.ndim == 1 else pick(values, arm, FEW_TO_SELECT)


def total(values: ByArm) -> Shaped[Array, "*trials"]:
    """Over the arms, as are the next three. Flags are counted."""
    values = jnp.int32(values) if values.dtype == bool else values
    return fold_all(lax.add, values) if _is_cpu_tile(values) else values.sum(0, values.dtype)


def product(values: ByArm) -> Shaped[Array, "*trials"]:
    return fold_all(lax.mul, values) if _is_cpu_tile(values) else values.prod(0)


def most(values: ByArm) -> Shaped[Array, "*trials"]:
    """It may pass over a NaN."""
    return fold_all(_greater, values) if _is_cpu_tile(values) else values.max(0)


def least(values: ByArm) -> Shaped[Array, "*trials"]:
    """It may pass over a NaN."""
    return fold_all(_lesser, values) if _is_cpu_tile(values) else values.min(0)


def _greater(one: Array, other: Array) -> Array:
    """A CPU takes four operations for `lax.max`, which has to pass on any NaN."""
    return lax.select(lax.gt(one, other), one, other)


def _lesser(one: Array, other: Array) -> Array:
    return lax.select(lax.lt(one, other), one, other)


def _is_cpu_tile(values: ByArm) -> bool:
    """XLA's own reductions of those are often not vectorised, even over two arms."""
    return values.ndim > 1 and form.on_cpu()


def first_past(weights: Iterable[Array], level_of: Callable[[Array], Array]) -> Arm:
    """The first arm at which the running sum of these rows passes `level_of` their total."""
    *sums, whole = accumulate(weights, lax.add)
    level = level_of(whole)
    passed = (lax.convert_element_type(lax.le(each, level), jnp.int32) for each in sums)
    return reduce(lax.add, passed, jnp.zeros(whole.shape, jnp.int32))


def highest_two(scores: ByArm) -> tuple[Float[Array, "1 *trials"], Float[Array, "1 *trials"]]:
    """They are equal if two arms share the lead. The scores must round alike in each use."""
    top = most(scores)[None]
    is_top = scores == top
    below_top = most(jnp.where(is_top, -jnp.inf, scores))[None]
    return top, jnp.where(total(is_top)[None] > 1, top, below_top)


def _as_integers(scores: ByArm) -> Int[Array, "arms *trials"]:
    """Integers in the same order, with the same ties."""
    if scores.dtype == jnp.int32:
        return scores
    bits = lax.bitcast_convert_type(scores.astype(jnp.float32), jnp.int32)
    return jnp.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


def best_arm(stream: Stream, scores: ByArm) -> Arm:
    """The arm of the highest score, uniform among ties."""
    if scores.ndim == 1:
        return fair_argmax(stream.key(), scores)
    if not form.on_cpu() or len(scores) > MOST_UNROLLED:
        return top_row(_as_integers(scores), jnp.int32(len(scores)), stream.child(0, 0).high)

    def drawn_from(is_tied: Iterable[Array]) -> Arm:
        return first_past(is_tied, partial(below, stream.child(0, 0).high))

    def in_one_kernel() -> Arm:
        top = reduce(_greater, rows := jnp.unstack(scores))
        return drawn_from(lax.convert_element_type(lax.eq(each, top), jnp.int32) for each in rows)

    def in_three() -> Arm:
        is_tied = jnp.int32(scores == most(scores)[None])
        return form.fenced(lambda: drawn_from(jnp.unstack(is_tied)))

    # The fence also stores the scores. Two kernels might each round them differently.
    return form.fenced(in_one_kernel if len(scores) <= _MOST_IN_ONE_KERNEL else in_three)


def fair_ranks(stream: Stream, scores: Float[Array, "arms *trials"]) -> Int[Array, "arms *trials"]:
    """Each arm's rank from the highest score, which is 0, with ties in a random order."""
    if scores.ndim == 1:
        return inverse(ascending_fairly(stream.key(), 0.0 - scores))
    keys, index = _as_integers(scores), numbers(scores)
    hashed = both_words(lambda: stream.child(0, 0))
    lots = Stream(*(word[None] for word in hashed)).lot(index).astype(jnp.int32)
    if len(keys) > 2**_INDEX_BITS:
        order = lax.sort((-keys, lots, index), dimension=0, num_keys=2)[-1]
        return put(index, order, index)
    lots = lots >> _INDEX_BITS << _INDEX_BITS | index  # so that no two are equal
    height = form.rows_a_pass(len(keys))

    def count_those_ahead(turn: Array, ranks: Array) -> Array:
        for other in (turn * height + offset for offset in range(height)):
            wins_tie = jnp.int32(row(lots, other)[None] > lots)
            ranks += jnp.int32(row(keys, other)[None] + wins_tie > keys)
        return ranks

    passes = len(keys) // height
    return form.repeat(0, passes, passes, count_those_ahead, jnp.zeros_like(index))


def are_top(stream: Stream, scores: ByArm, top: int) -> Bool[Array, "arms *trials"]:
    """Whether each arm is among the `top` of highest score, with ties broken at random."""
    return (
        is_arm(best_arm(stream, scores), scores) if top == 1 else fair_ranks(stream, scores) < top
    )
