"""Attacks that move rewards by a fixed amount. They pay only for arms that may be pulled."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, View
from jaxbai.adversaries.mixing import check_target, checked_target
from jaxbai.adversaries.shifting import Steady, in_every_phase
from jaxbai.adversaries.strategy import Strategy
from jaxbai.bandits.base import Bandit
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_BUDGET


def _checked_shift(shift: Any) -> Float[Array, ""]:
    if checks.is_traced(shift):
        return jnp.asarray(shift, jnp.float32)
    return checks.constant(np.array(float(checks.between("shift", shift, 0, MAX_BUDGET))))


class Drag(Strategy, Adversary):
    """Lowers the best arm's reward. One in [0, 1] stops at 0, and needs the steps engine.

    Args:
        shift: by how much. Tied best arms are all lowered.

    Raises:
        InputError: if `shift` is out of range.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Drag(shift=1)
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.0
    """

    shift: Float[Array, ""]

    def __init__(self, shift: float = 1.0) -> None:
        self.shift = _checked_shift(shift)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return self.shift >= 0

    def for_arms(self, bandit: Bandit, phases: int) -> Strategy:
        return self if bandit.bounded else Steady.of(in_every_phase(phases), self.shift)

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"]]:
        lowered = (view.means == view.means.max()) & view.may_pull
        return state, jnp.where(lowered, -self.shift, 0.0)


class Promote(Strategy, Adversary):
    """Raises one arm's reward, and lowers each arm that is at least as good.

    Rewards in [0, 1] stay there, and need the steps engine.

    Args:
        target: the arm to raise, counting from 0.
        shift: how far each of those rewards moves.

    Raises:
        InputError: if a number is out of range. A game raises it too, if it has no such arm.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Promote(target=1, shift=0.5)
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.0
    """

    target: Int[Array, ""]
    shift: Float[Array, ""]

    def __init__(self, target: int, shift: float = 1.0) -> None:
        self.target, self.shift = checked_target(target), _checked_shift(shift)

    def check(self, arms: int, phases: int) -> None:
        check_target(self.target, arms)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return (self.shift >= 0) & (self.target >= 0) & (self.target < arms)

    def for_arms(self, bandit: Bandit, phases: int) -> Strategy:
        if bandit.bounded:
            return self
        # A traced target of -1 must stay invalid, and not turn this into `Drag`.
        target = self.target - (self.target < 0).astype(np.int32)
        return Steady.of(in_every_phase(phases), self.shift, target=target)

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"]]:
        shifts = jnp.where(view.means >= view.means[self.target], -self.shift, 0.0)
        return state, jnp.where(view.may_pull, shifts.at[self.target].set(self.shift), 0.0)
