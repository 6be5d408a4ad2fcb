"""The sizes of PSS(u) and SH, in exact arithmetic. In floats, log(125) / log(5) exceeds 3."""

import math
from fractions import Fraction
from functools import lru_cache

from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_PHASES


def shrink_rate(u: float) -> Fraction:
    if checks.is_traced(u):
        raise InputError("u fixes the number of phases, so it can't be traced; pass a number.")
    if not checks.real("u", u) > 1:
        raise InputError(f"u is {u}; give a number above 1, such as 2.")
    rate = checks.exact("u", min(u, 2**53))
    return rate if rate > 1 else Fraction(float(u))


@lru_cache(maxsize=256)
def shrinking_sizes(arms: int, u: Fraction) -> tuple[int, ...]:
    """⌈L / u^m⌉ for m = 0, 1, ..., up to the first that is 1."""
    log_u = math.log1p(u - 1)
    if math.log(arms) > MAX_PHASES * log_u:
        raise InputError(
            f"u = {float(u)} gives {arms:,} arms more than {MAX_PHASES:,} phases; give a larger u."
        )
    sizes = [arms]
    while sizes[-1] > 1:
        rough = arms * math.exp(-len(sizes) * log_u)
        # Exact powers are slow for thousands of phases, and matter only next to an integer.
        doubtful = abs(rough - round(rough)) < 1e-12 * rough
        sizes.append(math.ceil(arms / u ** len(sizes) if doubtful else rough))
    return tuple(sizes)
