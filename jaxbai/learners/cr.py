"""Continuous Rejects."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbai.inputs import checks
from jaxbai.learners.base import refuse_several
from jaxbai.learners.policy import Policy
from jaxbai.learners.tracking import Tracked, Tracking
from jaxbai.sampling.arms import Arm, best_arm, is_arm, most, of_arm, total
from jaxbai.streams import Stream
from jaxbai.xla import form

_WARM_UP = 1e-5  # θ₀: the share of the horizon before any arm may be dropped


class CR(Tracking):
    """Continuous Rejects of Wang, Tzeng and Proutiere (NeurIPS 2023), as in the authors' code.

    It pulls the j active arms in turn. While j > 2 it drops the worst as soon as that arm has
    more pulls than any dropped one and trails by more than 1/√β - 1, where β is logbar(j) times
    the active arms' share of the pulls that the dropped ones left.

    Args:
        aggressive: measure how far the worst arm trails from the average of the others (CR-A), and
            not from the second worst (CR-C).

    Raises:
        InputError: if `aggressive` isn't a bool.

    Example:
        >>> import jaxbai as jb
        >>> experiment = jb.Experiment(jb.CR(), arms=3, horizon=60, seed=0)
        >>> while not experiment.done:
        ...     arm = experiment.select()
        ...     experiment.update(arm, reward=arm == 1)
        >>> experiment.recommend()
        1
    """

    aggressive: bool = eqx.field(static=True)

    def __init__(self, aggressive: bool = False) -> None:
        self.aggressive = checks.flag("aggressive", aggressive)

    def first_memory(self, arms: int) -> Bool[Array, " arms"]:
        return jnp.ones(arms, bool)

    def choose(self, state: Tracked, stream: Stream) -> tuple[Arm, Any]:
        active, arms = state.memory, len(state.pulls)
        shortfalls = form.fenced(lambda: jnp.where(active, -state.means(), -jnp.inf))
        worst, size = best_arm(stream.child(1, 0), shortfalls), total(active)
        is_worst = is_arm(worst, active)
        if self.aggressive:
            mark = total(jnp.where(active & ~is_worst, shortfalls, 0)) / jnp.float32(size - 1)
        else:
            mark = most(jnp.where(is_worst, -jnp.inf, shortfalls))
        dropped_pulls, used = jnp.where(active, 0, state.pulls), total(state.pulls)
        logbar = jnp.asarray(np.cumsum(1 / np.arange(1, arms + 1)) - 0.5, jnp.float32)[size - 1]
        spent = total(dropped_pulls)
        share = jnp.float32(used - spent) / jnp.float32(state.horizon - spent)
        drops = (
            (size > 2)
            & (jnp.float32(used) >= jnp.maximum(arms, _WARM_UP * jnp.float32(state.horizon)))
            & (used < state.horizon)
            & (of_arm(state.pulls, worst) > most(dropped_pulls))
            & (of_arm(shortfalls, worst) - mark > state.in_spans(1 / jnp.sqrt(logbar * share) - 1))
        )
        active &= ~is_arm(jnp.where(drops, worst, -1), active)
        fewest_first = jnp.where(active, -state.pulls, -state.horizon[None] - 1)
        return best_arm(stream.child(1, 1), fewest_first), active

    def final_scores(self, state: Tracked) -> Float[Array, " arms"]:
        return jnp.where(state.memory, state.means(), -jnp.inf)

    def _policy(self, arms: int, top: int = 1) -> Policy:
        refuse_several(self, top)
        return self
