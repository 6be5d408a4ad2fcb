"""Operations over the arms of one trial, or of each trial in a tile.

Arms are the first axis, and a tile's trials the second, where vector units find them side by side.
One trial's random choices must stay as they are, or saved experiments would change their pulls.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxbai.sampling import form
from jaxbai.sampling.bits import Stream
from jaxbai.sampling.order import ascending_fairly, fair_argmax, inverse
from jaxbai.sampling.rows import both_words, fold_rows, pick, put, row
from jaxbai.sampling.top import top_row

ByArm = Shaped[Array, "arms *trials"]
Arm = Int[Array, "*trials"]

_INDEX_BITS = 6  # Comparing every pair beats a sort for as many arms as these can number.


def numbers(like: ByArm) -> Int[Array, "arms *trials"]:
    return lax.broadcasted_iota(jnp.int32, like.shape, 0)


def is_arm(arm: Arm, like: ByArm) -> Bool[Array, "arms *trials"]:
    return numbers(like) == jnp.asarray(arm)[None]


def of_arm(values: ByArm, arm: Arm) -> Shaped[Array, "*trials"]:
    return values[arm] if values.ndim == 1 else pick(values, arm[None])[0]


def total(counts: Int[Array, "arms *trials"]) -> Int[Array, "*trials"]:
    if counts.ndim == 1:
        return counts.sum(dtype=jnp.int32)
    return fold_rows(counts, len(counts), lambda rows: rows, lax.add, 0)


def most(counts: Int[Array, "arms *trials"]) -> Int[Array, "*trials"]:
    if counts.ndim == 1:
        return counts.max()
    return fold_rows(counts, len(counts), lambda rows: rows, lax.max, 0)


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
    return top_row(_as_integers(scores), jnp.int32(len(scores)), stream.child(0, 0).high)


def fair_ranks(stream: Stream, scores: Float[Array, "arms *trials"]) -> Int[Array, "arms *trials"]:
    """Each arm's rank from the highest score, which is 0, with ties in a random order."""
    if scores.ndim == 1:
        return inverse(ascending_fairly(stream.key(), 0.0 - scores))
    keys, index = _as_integers(scores), numbers(scores)
    hashed = both_words(jnp.int32(stream.high[0] >> 1), lambda: stream.child(0, 0))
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
