"""Draws from Beta and normal posteriors, and each arm's chance of having the highest draw.

None has a loop of unknown length, and all are right in float32 up to 2e9 pulls.
"""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Array, Float, UInt32
from numpy.polynomial import chebyshev, polynomial

from jaxbai.sampling.arms import least, most, product, total
from jaxbai.sampling.binomial import normal
from jaxbai.sampling.elementary import exp, expm1, fit, horner, log, log1p
from jaxbai.xla import form

ByArm = Float[Array, "arms *trials"]

# A fit of these degrees covers every normal that a 32-bit word can give.
_MOST_DEVIATIONS, _GAMMA_DEGREES = 6.4, (11, 6)
# The integral over Beta laws has up to so many nodes, which needn't be closer than this stride.
_NODES, _LEAST_STRIDE = 96, 0.03
_TAIL = 15.0  # The integral leaves out where a density is below exp(-15) of its peak.
LEAST_CHANCE = 1e-12  # This stands for any smaller one, so that every arm stays active.


@cache
def _gamma_table() -> list[list[float]]:
    """A Gamma(a) quantile is a(1 + sh)³, where s = 1/√a. This fits h in a normal's z and in s.

    Wilson and Hilferty's h = z/3 - s/9 is its first terms. Entry [i][j] multiplies the ith power
    of z/_MOST_DEVIATIONS and the jth of 2s - 1.
    """
    nodes = chebyshev.chebpts1(48)
    scaled, centred = (each.ravel() for each in np.meshgrid(nodes, nodes))
    z, s = _MOST_DEVIATIONS * scaled, np.maximum((centred + 1) / 2, 1e-3)
    rest = (
        np.cbrt(scipy.special.gammainccinv(s**-2, scipy.special.ndtr(-z)) * s**2) - 1
    ) / s - z / 3
    weights = np.exp(-(z**2) / 4) + 1e-3  # An error matters as often as its z comes up.
    powers = polynomial.polyvander2d(scaled, 2 * s - 1, _GAMMA_DEGREES) * weights[:, None]
    solution = np.linalg.lstsq(powers, rest * weights)[0]
    return solution.reshape(_GAMMA_DEGREES[0] + 1, -1).tolist()


def gamma(word: UInt32[Array, "*shape"], shape: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A Gamma draw, by inverting its CDF."""
    z, s = normal(word), lax.rsqrt(shape)
    rest = horner([horner(row, 2 * s - 1) for row in _gamma_table()], z * (1 / _MOST_DEVIATIONS))
    return shape * jnp.maximum(1 + s * (z * (1 / 3) + rest), 1e-4) ** 3


def _stirling_rest(inverse: np.ndarray) -> np.ndarray:
    a = 1 / inverse
    return np.vectorize(math.lgamma)(a) - (a - 0.5) * np.log(a) + a - math.log(2 * math.pi) / 2


_STIRLING_REST = fit(_stirling_rest, 7, 1e-3, 1)
_NEAR = 0.25  # Within this of 0, t - log(1 + t) needs a series to keep its digits.
_SHORTFALL = fit(lambda t: (t - np.log1p(t)) / t**2, 7, -_NEAR, _NEAR)


def _shortfall(t: ByArm, log_of_one_plus: ByArm) -> ByArm:
    """t - log(1 + t), whose terms would cancel near 0."""
    return jnp.where(abs(t) < _NEAR, t * t * horner(_SHORTFALL, t), t - log_of_one_plus)


def chances_of_highest(a: ByArm, b: ByArm) -> ByArm:
    """Each arm's chance of having the highest of independent draws from Beta(a, b).

    It integrates over the log-odds, where every density is smooth. The highest draw lies above
    every arm's lower end, so a narrow law that matters lies close above the highest of those. The
    nodes therefore start there, and spread out geometrically.
    """
    p, q = a / (a + b), b / (a + b)
    log_p, log_q, spread = log(p), log(q), 2 * _TAIL * (1 / a + 1 / b)
    lower = log_p - log_q - jnp.sqrt(spread + (_TAIL / a) ** 2)
    upper = log_p - log_q + jnp.sqrt(spread + (_TAIL / b) ** 2)
    start = most(lower)[None]
    finest = least(jnp.where(upper >= start, upper - lower, jnp.inf))[None] / 3
    span = log1p((most(upper)[None] - start) / finest)
    stride = jnp.maximum(span / (_NODES - 1), _LEAST_STRIDE)
    skipped = _NODES - 1 - jnp.ceil(span / stride).astype(jnp.int32)  # These lie above every law.
    # Each node is kept as its distance from the first, which has digits that the node itself lacks.
    first, first_rest = 1 / (1 + exp(-start)), 1 / (1 + exp(start))
    to_first = jnp.where(first > 0.5, q - first_rest, first - p)
    rests = [horner(_STIRLING_REST, 1 / each) for each in (a + b, a, b)]
    peak = jnp.sqrt(a * q / (2 * math.pi)) * exp(rests[0] - rests[1] - rests[2])
    fixed = (a, b, 1 / p, 1 / q, log_p, log_q, to_first, peak), (finest, stride, first, first_rest)
    by_arm, by_trial = form.fenced(lambda: fixed)
    a, b, over_p, over_q, log_p, log_q, to_first, peak = by_arm
    finest, stride, first, first_rest = by_trial

    def add_node(turn: Array, sums: tuple[ByArm, ByArm]) -> tuple[ByArm, ByArm]:
        def node() -> tuple[Array, ...]:
            offset = finest * expm1(stride * jnp.float32(_NODES - 1 - turn))
            scale = 1 / (1 + first * expm1(offset))
            x, rest = first * exp(offset) * scale, first_rest * scale
            moved = first * first_rest * expm1(offset) * scale
            width = jnp.where(turn < skipped, 0.0, stride * (offset + finest))
            return moved, log(x), log(rest), width

        moved, log_x, log_rest, width = form.fenced(node)
        distance = to_first + moved

        def weigh() -> ByArm:
            fall = a * _shortfall(distance * over_p, log_x - log_p)
            fall += b * _shortfall(-distance * over_q, log_rest - log_q)
            return jnp.where(fall < 4 * _TAIL, peak * width * exp(-fall), 0.0)

        mass, (above, chances) = form.fenced(weigh), sums
        # This is the trapezoid rule from the top, with Euler and Maclaurin's first correction.
        slope = stride - (a + b) * distance * width
        below = jnp.clip(1 - above - mass * (0.5 + slope / 12), 1e-7, 1)
        every = form.fenced(lambda: product(below))[None]
        return above + mass, chances + mass * every / below

    first_turn = skipped.min().clip(0) if a.ndim > 1 else 0
    chances = form.repeat(first_turn, _NODES, _NODES, add_node, (jnp.zeros_like(a),) * 2)[1]
    return jnp.maximum(chances / total(chances)[None], LEAST_CHANCE)


# That over normal laws has so many, and spans so many deviations.
_NORMAL_NODES, _DEVIATIONS = 64, 5.5


def chances_of_highest_normal(means: ByArm, deviations: ByArm) -> ByArm:
    """By the trapezoid rule, on nodes that spread out as those of `chances_of_highest` do."""
    lower, upper = means - _DEVIATIONS * deviations, means + _DEVIATIONS * deviations
    start = most(lower)[None]
    finest = least(jnp.where(upper >= start, upper - lower, jnp.inf))[None] / 3
    stride = log1p((most(upper)[None] - start) / finest) / (_NORMAL_NODES - 1)
    fixed = start - means, 1 / deviations, finest, stride
    to_start, precision, finest, stride = form.fenced(lambda: fixed)

    def add_node(turn: Array, chances: ByArm) -> ByArm:
        offset = form.fenced(lambda: finest * expm1(stride * jnp.float32(turn)))
        z = (to_start + offset) * precision
        below = form.fenced(lambda: jnp.maximum(jax.scipy.special.ndtr(z), 1e-9))
        every = form.fenced(lambda: product(below)[None] * (offset + finest))
        density = jnp.where(abs(z) < 2 * _DEVIATIONS, exp(-z * z / 2) * precision, 0.0)
        return chances + density * every / below

    chances = form.repeat(0, _NORMAL_NODES, _NORMAL_NODES, add_node, jnp.zeros_like(means))
    return jnp.maximum(chances / total(chances)[None], LEAST_CHANCE)
