"""How much memory a computation holds, read from its trace."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, Var, jaxprs_in_params


def bytes_of(tree: Any) -> int:
    return sum(_bytes(jax.typeof(leaf)) for leaf in jax.tree.leaves(tree))


def peak_bytes(function: Callable[..., Any], *arguments: Any) -> int:
    """The most that its intermediate arrays take at once, if none were fused away."""
    return _peak(jax.make_jaxpr(function)(*arguments).jaxpr)


def _peak(jaxpr: Jaxpr) -> int:
    """It walks backwards, so that an array is live from its last use to where it was made."""
    made = {name for step in jaxpr.eqns for name in step.outvars}
    live = {name for name in jaxpr.outvars if isinstance(name, Var) and name in made}
    held = peak = sum(_bytes(name.aval) for name in live)
    for step in reversed(jaxpr.eqns):
        read = {name for name in step.invars if isinstance(name, Var) and name in made} - live
        written = live.intersection(step.outvars)
        held += sum(_bytes(name.aval) for name in read)
        peak = max(peak, held + max(map(_peak, jaxprs_in_params(step.params)), default=0))
        held -= sum(_bytes(name.aval) for name in written)
        live -= written
        live |= read
    return peak


def _bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize if hasattr(array, "dtype") else 0
