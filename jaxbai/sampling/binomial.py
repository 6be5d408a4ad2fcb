"""Binomial counts from one random word each, right in float32 for n up to 2e9.

The sampler inverts the CDF, so it has no rejection loop and a larger word gives a larger
count, which is what common random numbers need. It counts the coin's rarer side. Below a mean of
12 it sums the pmf. Above, it rounds a Cornish-Fisher quantile.
"""

from functools import partial
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxbai.sampling import form
from jaxbai.sampling.bits import uniform
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.elementary import exp, fit, horner, leading_bits, log, log1p

_LEAST_SMOOTH_MEAN = 12.0
_PASSES, _TERMS_A_PASS = 3, 12  # Below that mean, a count is over 36 with a chance of 1e-8.
_RECIPROCALS = 1 / np.arange(1, _PASSES * _TERMS_A_PASS + 1, dtype=np.float32).reshape(_PASSES, -1)
_ROUGH, _SMOOTH = 1, 2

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


def normal(word: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A standard normal that uses all 32 bits, so both tails reach past six deviations."""
    upper = word >= np.uint32(1 << 31)
    tail = (jnp.where(upper, ~word, word).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-32
    square = -2 * log(tail)
    s = jnp.sqrt(square)
    size = s - horner(_NORMAL_SHORTFALL, s * (1 / square) - 0.5)
    return jnp.where(upper, size, -size)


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
    """The state is one array, since XLA on a CPU repeats a pass's work for each array it gives.

    It holds how far the sum is short of the uniform, in units of the last term added. Once the
    sum has passed the uniform, it holds -1 less the count.
    """
    steps, odds = n.astype(jnp.float32), p / (1 - p)

    def add_terms(done: Array, state: Array) -> Array:
        growth, short, term = (steps + 1) * odds, state, jnp.ones_like(odds)
        count = lax.full_like(state, (done + 1) * _TERMS_A_PASS, jnp.int32) + 1
        for reciprocal in jnp.asarray(_RECIPROCALS)[done]:
            term *= growth * reciprocal - odds
            short -= term
            count += lax.bitcast_convert_type(short, jnp.int32) >> 31  # -1 once it has passed
        # Rounding can leave the whole sum a hair short of 1. The state then stays large.
        unfinished = jnp.where(term > 1e-20 * short, short / term, 1e20)
        after = jnp.where(short < 0, -1 - count.astype(jnp.float32), unfinished)
        return jnp.where(state < 0, state, after)

    # The first term comes from the same odds as the others, so their rounding cancels in the sum.
    short = uniform(word) * exp(steps * log1p(odds)) - 1
    start = jnp.where(short < 0, -1.0, short)
    state = form.repeat_while(lambda state: jnp.any(state >= 0), _PASSES, add_terms, start)
    mean = steps * p
    last = jnp.minimum(n, (mean + 5.5 * jnp.sqrt(mean) + 5).astype(jnp.int32))
    return jnp.where(state < 0, jnp.minimum((-1 - state).astype(jnp.int32), last), last)


def binomial(
    word: UInt32[Array, "*shape"], n: Int[Array, "#*shape"], coin: Coin
) -> Int[Array, "*shape"]:
    """The heads in n tosses. A chance outside [0, 1] counts as the nearer end, and NaN as 0."""
    return _binomial(word, n, lax.stop_gradient(coin).signed(), form.on_cpu())


@partial(jax.jit, static_argnums=3)  # The form is an argument, so that each has its own trace.
def _binomial(word: Array, n: Array, signed: Array, on_cpu: bool) -> Array:
    shape = jnp.broadcast_shapes(word.shape, n.shape, signed.shape)
    word, n, signed = (lax.broadcast_to_rank(each, len(shape)) for each in (word, n, signed))

    def regime() -> Int[Array, "#*shape"]:
        """Each branch finds it again, which is faster than reading it from memory."""
        mean = n.astype(jnp.float32) * abs(signed)
        rough = jnp.where(mean > 0, jnp.int32(_ROUGH), 0)
        return jnp.where(mean >= _LEAST_SMOOTH_MEAN, _SMOOTH, rough)

    def fill(own: int, count: Array) -> Array:
        mirrored, is_own = jnp.signbit(signed), regime() == own
        words = jnp.where(mirrored, ~word, word)
        if own == _ROUGH:
            drawn = _by_summing(words, n, jnp.where(is_own, abs(signed), 0.0))
        else:
            # A CPU overlaps the trials of two short kernels better than those of one long one.
            drawn = _by_quantile(form.fenced(present, lambda: normal(words)), n, abs(signed))
        return jnp.where(is_own, jnp.where(mirrored, n - drawn, drawn), count)

    present = lax.reduce(regime(), jnp.int32(0), lax.bitwise_or, range(len(shape)))
    count = jnp.broadcast_to(jnp.where(jnp.signbit(signed), n, 0), shape)
    for own in (_ROUGH, _SMOOTH):
        # On a CPU the branch also stops XLA from computing a draw once for each of its uses.
        count = form.if_needed(present & own > 0, partial(fill, own), count)
    return count
