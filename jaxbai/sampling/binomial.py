"""Binomial counts from one random word each, right in float32 for n up to 2e9.

The sampler inverts the CDF, so it has no rejection loop and a larger word gives a larger
count, which is what common random numbers need. Below variance 16 it sums the pmf. Above, it
rounds a Cornish-Fisher quantile.
"""

from collections.abc import Callable
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxbai.sampling.bits import uniform
from jaxbai.sampling.coin import Coin

_LEAST_SMOOTH_VARIANCE = 16.0
_TERMS_PER_PASS = 8
_RECIPROCALS = (1 / np.arange(1, 73, dtype=np.float32)).reshape(-1, _TERMS_PER_PASS)


def _fit_normal_quantile() -> np.polynomial.Polynomial:
    """s - |z| as a polynomial in 1/s, where s = sqrt(-2 log tail), for tails down to 2**-33."""
    quantile = np.vectorize(NormalDist().inv_cdf)
    fit = np.polynomial.Chebyshev.interpolate(
        lambda x: 1 / x + quantile(np.exp(-0.5 / x**2)), deg=9, domain=[0.147, 0.85]
    )
    return fit.convert(kind=np.polynomial.Polynomial, domain=fit.domain)


_NORMAL_FIT = _fit_normal_quantile()


def normal(word: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A standard normal that uses all 32 bits, so both tails reach past six deviations."""
    upper = word >= np.uint32(1 << 31)
    tail = (jnp.where(upper, ~word, word).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-32
    square = -2 * jnp.log(tail)
    inverse = lax.rsqrt(square)
    offset, scale = map(float, _NORMAL_FIT.mapparms())
    x, fitted = inverse * scale + offset, jnp.zeros_like(inverse)
    for coefficient in _NORMAL_FIT.coef[::-1].tolist():
        fitted = fitted * x + coefficient
    size = square * inverse - fitted
    return jnp.where(upper, size, -size)


def _leading_bits(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return lax.bitcast_convert_type(lax.bitcast_convert_type(x, jnp.int32) & -4096, jnp.float32)


def split_mean(
    n: Int[Array, "*shape"], p: Float[Array, "*shape"]
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """n * p as an integer and a small rest. Products of 12-bit halves are exact in float32."""
    n_high, p_high = _leading_bits(n.astype(jnp.float32)), _leading_bits(p)
    n_low = (n - n_high.astype(jnp.int32)).astype(jnp.float32)
    lead = n_high * p_high
    base = jnp.floor(lead)
    return base.astype(jnp.int32), (lead - base) + (n_high * (p - p_high) + n_low * p)


def _by_quantile(
    word: UInt32[Array, "*shape"], n: Int[Array, "*shape"], p: Float[Array, "*shape"]
) -> Int[Array, "*shape"]:
    spread, skew = p * (1 - p), 1 - 2 * p
    variance = jnp.maximum(n.astype(jnp.float32) * spread, _LEAST_SMOOTH_VARIANCE)
    # Sheppard's corrections give the cumulants of the smooth law that rounds to the binomial.
    second = variance - 1 / 12
    r = lax.rsqrt(second)
    r2 = r * r
    g1 = variance * r2 * skew * r
    g2 = (variance * (1 - 6 * spread) + 1 / 120) * r2 * r2
    g3 = g1 * (1 - 12 * spread) * r2
    g4 = (variance * (1 - 30 * spread + 120 * spread * spread) - 1 / 252) * r2 * r2 * r2
    z = normal(word)
    y, g11 = z * z, g1 * g1

    def quadratic(a: int, b: int, c: int, divisor: int) -> Float[Array, "*shape"]:
        return (a / divisor * y + b / divisor) * y + c / divisor

    even = g3 * quadratic(1, -6, 3, 120) + g1 * (
        (y - 1) * (1 / 6) - g2 * quadratic(1, -5, 2, 24) + g11 * quadratic(12, -53, 17, 324)
    )
    odd = (
        g2 * ((y - 3) * (1 / 24) - g2 * quadratic(3, -24, 29, 384))
        + g4 * quadratic(1, -10, 15, 720)
        - g1 * g3 * quadratic(2, -17, 21, 180)
        + g11 * (g2 * quadratic(14, -103, 107, 288) - (2 * y - 5) * (1 / 36))
        - g11 * g11 * quadratic(252, -1688, 1511, 7776)
    )
    base, rest = split_mean(n, p)
    offset = jnp.floor(second * r * (z + (z * odd + even)) + (rest + 0.5))
    return jnp.clip(base + offset.astype(jnp.int32), 0, n)


def _log_complement(p: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """log(1 - p) for p up to ½, as a series for -2·atanh(p / (2 - p)). It beats log1p threefold."""
    x = p / (2 - p)
    series = jnp.zeros_like(x)
    for power in range(15, 0, -2):
        series = series * (x * x) - 2 / power
    return x * series


def _by_summing(
    word: UInt32[Array, "*shape"], n: Int[Array, "*shape"], p: Float[Array, "*shape"]
) -> Int[Array, "*shape"]:
    steps = n.astype(jnp.float32)
    odds, mean = p / (1 - p), steps * p
    growth = (steps + 1) * odds
    first = jnp.exp(steps * _log_complement(p))
    # Rounding can leave the sum a hair short of 1, so it ends where the tail is negligible.
    last = jnp.minimum(steps, jnp.floor(mean + 5.5 * jnp.sqrt(mean * (1 - p)) + 5))

    def add_terms(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        done, term, short, count = carry
        for reciprocal in jnp.asarray(_RECIPROCALS)[done]:
            count += (short >= 0).astype(jnp.float32)
            term *= growth * reciprocal - odds
            short -= term
        return done + 1, term, short, count

    def unfinished(carry: tuple[Array, ...]) -> Bool[Array, ""]:
        done, _, short, _ = carry
        return jnp.any((short >= 0) & (last > (done * _TERMS_PER_PASS).astype(jnp.float32)))

    start: tuple[Array, ...] = (jnp.int32(0), first, uniform(word) - first, jnp.zeros_like(first))
    count = lax.while_loop(unfinished, add_terms, start)[-1]
    return jnp.minimum(count, last).astype(jnp.int32)


@jax.jit
def binomial(
    word: UInt32[Array, "*shape"], n: Int[Array, "#*shape"], coin: Coin
) -> Int[Array, "*shape"]:
    """The heads in n tosses. A chance outside [0, 1] counts as the nearer end, and NaN as 0."""
    word, n, p, q = jnp.broadcast_arrays(word, n, *lax.stop_gradient(coin))
    variance = n.astype(jnp.float32) * p * q
    smooth = variance >= _LEAST_SMOOTH_VARIANCE
    rough = ~smooth & (variance > 0)

    def fill(count: Array, needed: Array, method: Callable[..., Array]) -> Array:
        def draw() -> Array:
            mirrored = p > 0.5
            lesser = jnp.where(needed, jnp.where(mirrored, q, p), 0.0)
            drawn = method(jnp.where(mirrored, ~word, word), n, lesser)
            return jnp.where(needed, jnp.where(mirrored, n - drawn, drawn), count)

        # Besides skipping a method that no element needs, the cond stops XLA from fusing the
        # sampler into its consumers and computing it once for each.
        return lax.cond(jnp.any(needed), draw, lambda: count)

    return fill(fill(jnp.where(q <= 0, n, 0), rough, _by_summing), smooth, _by_quantile)
