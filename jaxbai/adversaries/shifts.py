"""Attacks that move rewards by a fixed amount. They pay only for arms that may be pulled."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, View
from jaxbai.adversaries.mixing import check_target, checked_target
from jaxbai.adversaries.strategy import Strategy
from jaxbai.inputs import checks


class Drag(Strategy, Adversary):
    """Lowers the best arm's reward, as far as 0. It runs on the steps engine.

    Args:
        shift: by how much, from 0 to 1. Tied best arms are all lowered.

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
        self.shift = checks.probability("shift", shift)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return checks.in_unit_interval(self.shift)

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"]]:
        lowered = (view.means == view.means.max()) & view.may_pull
        return state, jnp.where(lowered, -self.shift, 0.0)


class Promote(Strategy, Adversary):
    """Raises one arm's reward, and lowers each arm that is at least as good.

    It runs on the steps engine.

    Args:
        target: the arm to raise, counting from 0.
        shift: how far each of those rewards moves, from 0 to 1.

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
        self.target, self.shift = checked_target(target), checks.probability("shift", shift)

    def check(self, arms: int, phases: int) -> None:
        check_target(self.target, arms)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return checks.in_unit_interval(self.shift) & (self.target >= 0) & (self.target < arms)

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"]]:
        shifts = jnp.where(view.means >= view.means[self.target], -self.shift, 0.0)
        return state, jnp.where(view.may_pull, shifts.at[self.target].set(self.shift), 0.0)
