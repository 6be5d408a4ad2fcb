"""Binomial counts from one random word each, right in float32 for n up to 2e9.

The sampler inverts the CDF, so it has no rejection loop and a larger word gives a larger
count, which is what common random numbers need. It counts the coin's rarer side. Below a mean of
12 it sums the pmf. Above, it rounds a Cornish-Fisher quantile. Far in a tail, where rare failures
come from, both lose their digits, so there the pmf is summed from that tail's own end.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbai.sampling.coin import Coin, lesser_side
from jaxbai.sampling.elementary import exp, fit, horner, leading_bits, log, log1p
from jaxbai.streams import uniform
from jaxbai.xla import form
from jaxbai.xla.rows import row, with_row

_LEAST_SMOOTH_MEAN = 12.0  # Below this mean it sums the pmf, and above it rounds a quantile.
_PASSES, _TERMS_A_PASS = 3, 12  # It sums in so many passes of so many terms.
_RECIPROCALS = 1 / np.arange(1, _PASSES * _TERMS_A_PASS + 1, dtype=np.float32).reshape(_PASSES, -1)
_ROUGH, _SMOOTH, _ROUGH_TAILS = 1, 2, 4  # These flags say which methods a row of draws needs.

_FAR_WORDS = np.uint32(2**21)  # So many words at each end make a far tail, of chance 1/2,048.
_LEAST_SMOOTH_TAIL_MEAN = 24.0  # A far tail needs this mean for a quantile.
# Below a mean of 12, a count is over 40 with a chance of 4e-11. The lower terms reach the median
# there, and the edge of the far tail below a mean of 24.
_TERMS, _LOWER_TERMS = 40, 14
_RUN = 32  # A CPU mends the far tails of so many neighbouring draws at once.

# The Cornish-Fisher series of the smooth law that rounds to the binomial, which has Sheppard's
# corrections in its cumulants. With s = pq and σ² = npq, the quantile at a normal z is
#     np + σz + (q - p)(E₀ + E₁/σ² + E₂/σ⁴) + (z/σ)(O₀ + O₁/σ²).
# Each term is a divisor and a table, whose entry [i][j] is the coefficient of z²ⁱ sʲ.
_Series = list[tuple[int, list[list[int]]]]
_EVEN: _Series = [
    (6, [[-1], [1]]),
    (1_620, [[-32, -16], [14, 7], [6, 3]]),
    (408_240, [[-256, 2816, 1472], [-5189, 4348, -923], [675, -1188, -243], [228, -240, 12]]),
]
_ODD: _Series = [
    (72, [[-2, 14], [-1, -2]]),
    (155_520, [[2684, -5416, -1732], [-548, 1612, 1024], [-207, 468, 36]]),
]


def _normal_shortfall(centred: np.ndarray) -> np.ndarray:
    """s - |z| as a function of 1/s - ½, where s = sqrt(-2 log tail)."""
    s = 1 / (centred + 0.5)
    return s + np.vectorize(NormalDist().inv_cdf)(np.exp(-0.5 * s**2))


_NORMAL_SHORTFALL = fit(_normal_shortfall, 9, -0.353, 0.35)  # for tails from 2**-33 to ½


def _tail(word: UInt32[Array, "*shape"]) -> tuple[Bool[Array, "*shape"], Float[Array, "*shape"]]:
    """Whether a word lies in the upper half, and the share of words between it and that end."""
    upper = word >= np.uint32(1 << 31)
    from_end = jnp.where(upper, ~word, word).astype(jnp.int32)
    return upper, (from_end.astype(jnp.float32) + 0.5) * 2.0**-32


def normal(word: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A standard normal that uses all 32 bits, so both tails reach past six deviations."""
    return _normal_from(word, _rough_square(word))


def _rough_square(word: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    return -2 * log(_tail(word)[1])


def _normal_from(word: UInt32[Array, "*shape"], square: Array) -> Float[Array, "*shape"]:
    s = jnp.sqrt(square)
    size = s - horner(_NORMAL_SHORTFALL, s * (1 / square) - 0.5)
    return jnp.where(_tail(word)[0], size, -size)


def split_mean(
    n: Int[Array, "*shape"], p: Float[Array, "*shape"]
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """n * p as an integer and a small rest. Products of 12-bit halves are exact in float32."""
    n_high, p_high = leading_bits(n.astype(jnp.float32)), leading_bits(p)
    n_low = (n - n_high.astype(jnp.int32)).astype(jnp.float32)
    lead = n_high * p_high
    base = jnp.floor(lead)
    return base.astype(jnp.int32), (lead - base) + (n_high * (p - p_high) + n_low * p)


def _sum_of(series: _Series, spread: Array, precision: Array, z_squared: Array) -> Array:
    """z comes in last, so that trials which share n and p share most of the work."""

    def factor(power: int) -> Array:
        rows = [(divisor, table[power : power + 1]) for divisor, table in series]
        terms = [
            horner([c / divisor for c in row[0]], spread) if row else 0 for divisor, row in rows
        ]
        return horner(terms, precision)

    return horner([factor(power) for power in range(len(series[-1][1]))], z_squared)


def _by_quantile(
    z: Float[Array, "*shape"], n: Int[Array, "#*shape"], p: Float[Array, "#*shape"]
) -> Int[Array, "*shape"]:
    spread = p * (1 - p)
    variance = n.astype(jnp.float32) * spread
    precision = 1 / variance
    even, odd = (_sum_of(series, spread, precision, z * z) for series in (_EVEN, _ODD))
    base, rest = split_mean(n, p)
    offset = jnp.sqrt(variance) * z * (1 + precision * odd) + ((1 - 2 * p) * even + (rest + 0.5))
    return jnp.clip(base + jnp.floor(offset).astype(jnp.int32), 0, n)


def _by_summing(
    word: UInt32[Array, "*shape"], n: Int[Array, "#*shape"], p: Float[Array, "#*shape"]
) -> Int[Array, "*shape"]:
    """A sum from 0 that stops as soon as it can, which suits a CPU. It isn't for far tails.

    The state is one array, since XLA on a CPU repeats a pass's work for each array it gives. It
    holds how far the sum is short of the uniform, in units of the last term added. Once the sum
    has passed the uniform, it holds -1 less the count.
    """
    steps, odds = n.astype(jnp.float32), p / (1 - p)

    def add_terms(done: Array, state: Array) -> Array:
        growth, short, term = (steps + 1) * odds, state, jnp.ones_like(odds)
        count = lax.full_like(state, (done + 1) * _TERMS_A_PASS, jnp.int32) + 1
        for reciprocal in jnp.asarray(_RECIPROCALS)[done]:
            term *= growth * reciprocal - odds
            short -= term
            count += lax.bitcast_convert_type(short, jnp.int32) >> 31  # -1 once it has passed
        after = jnp.where(short < 0, -1 - count.astype(jnp.float32), short / term)
        return jnp.where(state < 0, state, after)

    # The first term comes from the same odds as the others, so their rounding cancels in the sum.
    short = uniform(word) * exp(steps * log1p(odds)) - 1
    start = jnp.where(short < 0, -1.0, short)
    state = form.repeat_while(lambda state: jnp.any(state >= 0), _PASSES, add_terms, start)
    return (-1 - state).astype(jnp.int32)


def _from_nearer_end(
    word: UInt32[Array, "*shape"], n: Int[Array, "#*shape"], p: Float[Array, "#*shape"]
) -> Int[Array, "*shape"]:
    """A sum that starts with a tail's smallest terms, and so keeps six digits of any tail."""
    steps, odds = n.astype(jnp.float32), p / (1 - p)
    growth = (steps + 1) * odds
    # The terms and the tail are in units of the chance of a count of 0.
    ratios = (growth * np.float32(1 / count) - odds for count in range(1, _TERMS + 1))
    terms = list(accumulate(ratios, jnp.multiply, initial=jnp.ones_like(odds)))
    upper, tail = _tail(word)
    tail *= exp(steps * log1p(odds))

    def sums_past_tail(terms: list[Array]) -> Array:
        _, *shorts = accumulate(terms, jnp.subtract, initial=tail)
        return -sum(lax.bitcast_convert_type(short, jnp.int32) >> 31 for short in shorts)  # type: ignore[return-value]

    from_above = jnp.minimum(sums_past_tail(terms[:0:-1]), n)
    return jnp.where(upper, from_above, _LOWER_TERMS - sums_past_tail(terms[:_LOWER_TERMS]))


def _is_far(word: Array, n: Array, p: Array) -> Bool[Array, "*shape"]:
    """Whether a draw lies so far in a tail that only `_from_nearer_end` gets it right."""
    mean = n.astype(jnp.float32) * p
    is_low = (word < _FAR_WORDS) & (mean < _LEAST_SMOOTH_TAIL_MEAN)
    is_high = (~word < _FAR_WORDS) & ((mean < _LEAST_SMOOTH_MEAN) | (n <= _TERMS))
    return (is_low | is_high) & (mean > 0)


def binomial(
    word: UInt32[Array, "*shape"], n: Int[Array, "#*shape"], coin: Coin
) -> Int[Array, "*shape"]:
    """The heads in n tosses. A chance outside [0, 1] counts as the nearer end, and NaN as 0."""
    return packed_binomial(word, n, lax.stop_gradient(coin).packed())


def packed_binomial(
    word: UInt32[Array, "*shape"], n: Int[Array, "#*shape"], packed: Int[Array, "#*shape"]
) -> Int[Array, "*shape"]:
    """The same for a coin that is `packed` already."""
    draw = _on_cpu if form.on_cpu() else _on_accelerator
    rank = max(word.ndim, n.ndim, packed.ndim)
    return draw(*(lax.broadcast_to_rank(each, rank) for each in (word, n, packed)))


def _rarer_side(word: Array, n: Array, packed: Array) -> tuple[Array, Array, Array]:
    """The word, the tosses and the chance with which to count the coin's rarer side."""
    return jnp.where(packed < 0, ~word, word), n, lesser_side(packed)


def _as_heads(rarer: Array, n: Array, packed: Array) -> Array:
    return jnp.where(packed < 0, n - rarer, rarer)


@jax.jit
def _on_accelerator(word: Array, n: Array, packed: Array) -> Array:
    word, n, p = _rarer_side(word, n, packed)
    is_summed = (n.astype(jnp.float32) * p < _LEAST_SMOOTH_MEAN) | _is_far(word, n, p)
    rarer = jnp.where(is_summed, _from_nearer_end(word, n, p), _by_quantile(normal(word), n, p))
    return _as_heads(rarer, n, packed)


@jax.jit
def _on_cpu(word: Array, n: Array, packed: Array) -> Array:
    """Each method runs only if some draw needs it."""
    shape = jnp.broadcast_shapes(word.shape, n.shape, packed.shape)

    def regime() -> Int[Array, "#*shape"]:
        """Each branch finds it again, which is faster than reading it from memory."""
        mean = n.astype(jnp.float32) * lesser_side(packed)
        rough = jnp.where(mean > 0, jnp.int32(_ROUGH | _ROUGH_TAILS), 0)
        smooth = jnp.where(mean < _LEAST_SMOOTH_TAIL_MEAN, _SMOOTH | _ROUGH_TAILS, _SMOOTH)
        return jnp.where(mean >= _LEAST_SMOOTH_MEAN, smooth, rough)

    def fill(own: int, count: Array) -> Array:
        (words, _, p), is_own = _rarer_side(word, n, packed), regime() & own > 0
        if own == _ROUGH:
            drawn = _by_summing(words, n, jnp.where(is_own & (~words >= _FAR_WORDS), p, 0.0))
        else:
            # A CPU overlaps the trials of short kernels better than those of one long one.
            square = form.fenced(_rough_square, words)
            drawn = _by_quantile(form.fenced(_normal_from, words, square), n, p)
        return jnp.where(is_own, _as_heads(drawn, n, packed), count)

    def far_draw(word: Array, n: Array, packed: Array) -> Array:
        return _as_heads(_from_nearer_end(*_rarer_side(word, n, packed)), n, packed)

    def is_far(*draw: Array) -> Array:
        return _is_far(*_rarer_side(*draw))

    present = lax.reduce(regime(), jnp.int32(0), lax.bitwise_or, range(len(shape)))
    count = jnp.broadcast_to(jnp.where(packed < 0, n, 0), shape)
    for own in (_ROUGH, _SMOOTH):
        # The branch also stops XLA from computing a draw once for each of its uses.
        count = form.if_needed(present & own > 0, partial(fill, own), count)
    mend_tails = partial(_where_seldom, is_far, far_draw, (word, n, packed))
    return form.if_needed(present & _ROUGH_TAILS > 0, mend_tails, count)


def _where_seldom(
    test: Callable[..., Array], compute: Callable[..., Array], given: Sequence[Array], values: Array
) -> Array:
    """`where(test(*given), compute(*given), values)`, computed only in the runs where it holds."""
    in_runs = (-1, math.gcd(values.size, _RUN))
    given = [
        each.reshape(1, 1)
        if each.size == 1
        else jnp.broadcast_to(each, values.shape).reshape(in_runs)
        for each in given
    ]
    is_due = test(*given).any(1)
    runs = jnp.where(is_due, jnp.arange(len(is_due), dtype=jnp.int32), -1)

    def replace_last(state: tuple[Array, Array]) -> tuple[Array, Array]:
        run, values = state
        own = [row(each, run if len(each) > 1 else 0) for each in given]
        values = with_row(values, run, jnp.where(test(*own), compute(*own), row(values, run)))
        return jnp.where(runs < run, runs, -1).max(), values

    start = runs.max(), values.reshape(in_runs)
    return lax.while_loop(lambda state: state[0] >= 0, replace_last, start)[1].reshape(values.shape)
