"""Logarithms, exponentials and quotients that are as accurate on every device.

A TPU's float32 `log` may be 4,000 units in the last place off, and a GPU's division isn't exactly
rounded. These functions need only sums and products, which every device rounds correctly.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.xla.form import on_cpu

Floats = Float[Array, "*shape"]

_LONGEST_CHAIN = 5  # A polynomial of more terms is split into its even and its odd part.
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LN2_HIGH = 355 / 512  # so short that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH


def fit(function: Callable[..., np.ndarray], degree: int, low: float, high: float) -> list[float]:
    """The coefficients of a polynomial that follows `function`, the constant first."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, [low, high])
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def horner(coefficients: Sequence[Any], x: Floats) -> Floats:
    """The polynomial with these coefficients, the constant first."""
    if len(coefficients) > _LONGEST_CHAIN:  # A processor overlaps two chains of half the length.
        even, odd = (horner(coefficients[first::2], x * x) for first in (0, 1))
        return odd * x + even
    return reduce(lambda total, coefficient: total * x + coefficient, coefficients[::-1])


# Each is what is left after the first term of a series, which is then added exactly.
_LOG_REST = fit(lambda x: (np.log1p(x) - x) / x**2, 8, 0.5**0.5 - 1, 2**0.5 - 1)
_EXP_REST = fit(lambda x: (np.expm1(x) - x) / x**2, 5, -0.35, 0.35)


def _bits(x: Floats) -> Int[Array, "*shape"]:
    return lax.bitcast_convert_type(x, jnp.int32)


def _power_of_two(exponent: Int[Array, "*shape"]) -> Floats:
    return lax.bitcast_convert_type((exponent + _EXPONENT_BIAS) << _MANTISSA_BITS, jnp.float32)


def _log_of_sum(x: Floats, addend: float) -> Floats:
    """log(x + addend). The sum is scaled to lie near 1 before it is rounded."""
    exponent = (_bits(x + addend) - np.float32(0.5**0.5).view(np.int32)) >> _MANTISSA_BITS
    scale = _power_of_two(-exponent)
    excess = x * scale + (addend * scale - 1 if addend else -1)
    near_one = excess + excess * excess * horner(_LOG_REST, excess)
    return exponent.astype(jnp.float32) * math.log(2) + near_one


def log(x: Floats) -> Floats:
    """For x from 1e-37 to 1e37."""
    return _log_of_sum(x, 0)


def log1p(x: Floats) -> Floats:
    """log(1 + x), for x above -1."""
    return _log_of_sum(x, 1)


def _split_exp(x: Floats) -> tuple[Floats, Floats]:
    """A power of two, and the share by which exp(x) exceeds it. x is cut off at ±87."""
    x = jnp.where(x < -87, -87, jnp.where(x > 87, 87, x))
    doublings = lax.stop_gradient(jnp.floor(x * (1 / math.log(2)) + 0.5))
    rest = (x - doublings * _LN2_HIGH) - doublings * _LN2_LOW
    excess = rest + rest * rest * horner(_EXP_REST, rest)
    return _power_of_two(doublings.astype(jnp.int32)), excess


def exp(x: Floats) -> Floats:
    power, excess = _split_exp(x)
    return power * excess + power


def expm1(x: Floats) -> Floats:
    """exp(x) - 1."""
    power, excess = _split_exp(x)
    return power * excess + (power - 1)


def leading_bits(x: Floats) -> Floats:
    """The first 12 of a number's 24 bits. The product of two such halves is exact."""
    return lax.bitcast_convert_type(_bits(x) & -4096, jnp.float32)


def divide(top: Floats, bottom: Floats) -> Floats:
    """A quotient with which 2/6 ties with 1/3, and x/x is 1, as a CPU's own is."""
    return top / bottom if on_cpu() else corrected_quotient(top, bottom)


@jax.custom_jvp
def corrected_quotient(top: Floats, bottom: Floats) -> Floats:
    """A device's quotient, corrected by its remainder."""
    inverse = 1 / bottom
    rough = top * inverse
    remainder, high, bottom_high = top, leading_bits(rough), leading_bits(bottom)
    for part in (high, rough - high):
        remainder = (remainder - part * bottom_high) - part * (bottom - bottom_high)
    return rough + remainder * inverse


@corrected_quotient.defjvp
def _slope(numbers: tuple[Floats, Floats], changes: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return corrected_quotient(*numbers), jax.jvp(jnp.divide, numbers, changes)[1]
