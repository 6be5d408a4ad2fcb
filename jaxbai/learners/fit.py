"""Whether a learner's phases fit a game. The engines rely on it to enforce the horizon."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_HORIZON
from jaxbai.learners.base import Learner


def phase_lengths(learner: Learner, arms: int, horizon: Int[Array, ""]) -> Int[Array, " phases"]:
    phases = jnp.arange(len(learner.sizes(arms)) - 1, dtype=jnp.int32)
    return jax.vmap(lambda phase: learner.length(phase, arms, horizon))(phases)


def fits(learner: Learner, arms: int, horizon: Int[Array, ""]) -> Bool[Array, ""]:
    """Whether the horizon is long enough, and the phases stay within it. Either may be traced."""
    long_enough = horizon >= min(learner.least_horizon(arms), MAX_HORIZON + 1)
    if parts := learner.parts(arms):
        return long_enough & parts.fits(horizon)
    lengths = phase_lengths(learner, arms, horizon).astype(jnp.int32)
    # Each term is below 2**31, so the first running sum past the horizon hasn't wrapped around.
    ends = jnp.cumsum(lengths.astype(jnp.uint32), dtype=jnp.uint32)
    return long_enough & jnp.all((lengths >= 0) & (ends <= jnp.asarray(horizon).astype(jnp.uint32)))


def check_fit(learner: Learner, arms: int, horizon: Any) -> None:
    """Refuse what is concrete and doesn't fit. `fits` flags the rest."""
    name, sizes = type(learner).__name__, learner.sizes(arms)
    if checks.overridden(learner, "sizes") and not _shrinks(sizes, arms):
        raise InputError(
            f"{name}.sizes gives {sizes!r:.80}; give a tuple of whole numbers that starts at the "
            f"{arms:,} arms, never rises, and ends at 1."
        )
    least = learner.least_horizon(arms)
    if least > MAX_HORIZON or not (
        checks.is_traced(horizon) or checks.real("horizon", horizon) >= least
    ):
        raise InputError(
            f"horizon is {horizon}, too short for {name} on {arms:,} arms; give at least {least}"
            + (", so that every phase can pull its arms." if learner.parts(arms) else ".")
        )
    if learner.parts(arms) or not checks.overridden(learner, "sizes", "length"):
        return
    if not checks.is_traced((learner, horizon)) and not checks.under_jit():
        steps = jnp.int32(checks.whole("horizon", horizon, least, MAX_HORIZON))
        if not fits(learner, arms, steps):
            raise InputError(
                f"{name}'s phases take {phase_lengths(learner, arms, steps).tolist()!r:.80} pulls, "
                f"and the horizon is {int(steps):,}. Make `length` share the horizon between the "
                "phases of `sizes`, or use jaxbai.Phased."
            )


def _shrinks(sizes: Any, arms: int) -> bool:
    if not (isinstance(sizes, tuple | list) and all(isinstance(each, Integral) for each in sizes)):
        return False
    falls = all(after <= before for before, after in pairwise(sizes))
    return falls and (*sizes[:1], *sizes[-1:]) == (arms, 1)
