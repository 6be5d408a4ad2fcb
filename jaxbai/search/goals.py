"""What an attack is after, as a payoff for each arm that the learner may name."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbai.bandits.base import Bandit
from jaxbai.bandits.tolerance import Epsilon, epsilon_as_gap, good_arms
from jaxbai.errors import InputError, unknown
from jaxbai.inputs import checks

OBJECTIVES = ("failure", "gap", "target")
ABOUT_STOPS = ("wrong_stop", "late_stop")  # Only a search takes these.


def payoff_by_arm(
    bandit: Bandit, objective: str, epsilon: Epsilon, target: Any
) -> Float[Array, " arms"]:
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    if (objective == "target") != (target is not None):
        raise InputError(
            f"objective is {objective!r} and target is {target}; give a target arm with the "
            "objective 'target', and only then."
        )
    xp: Any = jnp if checks.is_traced((bandit, target)) else np
    means = xp.asarray(bandit.centred_means)
    epsilon = epsilon_as_gap(epsilon, abs(xp.asarray(bandit.means).max()), bandit.bounded)
    if objective == "target":
        if not checks.is_traced(target):
            target = checks.whole("target", target, 0, len(means) - 1)
        return (xp.arange(len(means)) == target).astype(np.float32)
    return (
        means.max() - means
        if objective == "gap"
        else (~good_arms(means, epsilon)).astype(np.float32)
    )
