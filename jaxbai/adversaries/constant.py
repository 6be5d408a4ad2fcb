"""Attacks that treat every arm and every step alike."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxbai.adversaries.planned import Flips, Plan, Planned, Standing
from jaxbai.adversaries.shifting import Steady, in_every_phase
from jaxbai.adversaries.strategy import Strategy
from jaxbai.bandits.base import Bandit


def _plan(down: Any, up: Any, slots: int | None) -> Plan:
    def flips(rows: int) -> Flips:
        return Flips(jnp.full(rows, down, jnp.float32), jnp.full(rows, up, jnp.float32))

    others = None if slots is None else flips(slots)
    return Plan(jnp.ones((2, 2), jnp.float32), jnp.zeros(1, jnp.int32), flips(1), others)


class NoAttack(Planned):
    """An adversary that leaves every reward alone.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.NoAttack()
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=0)
        >>> round(found.success, 1)
        1.0
    """

    ranks_read: ClassVar[int | None] = 0

    @property
    def flips_one_arm(self) -> bool:
        return True

    def for_arms(self, bandit: Bandit, phases: int) -> Strategy:
        return self if bandit.bounded else Steady.of(in_every_phase(phases))

    def plan(self, standing: Standing) -> Plan:
        return _plan(0, 0, None)


class _ShowsOnly(Planned):
    """Every active arm shows `_reward`, which is 0 or 1, while the budget lasts."""

    _reward: eqx.AbstractVar[Any]

    @property
    def reaches_all(self) -> bool:
        return True

    def for_phases(self, phases: int) -> Planned:
        return _ShowsEither(np.float32(self._reward))

    def plan(self, standing: Standing) -> Plan:
        return _plan(1 - self._reward, self._reward, len(standing.ranks))


class _ShowsEither(_ShowsOnly):
    """The form in which `Zeros` and `Ones` share a compilation."""

    _reward: Any

    def for_phases(self, phases: int) -> Planned:
        return self


class Zeros(_ShowsOnly):
    """Strategy I of the paper: every active arm shows 0 while the budget lasts.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Zeros()
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.5
    """

    _reward: ClassVar[float] = 0.0  # type: ignore[misc]


class Ones(_ShowsOnly):
    """Strategy II of the paper: every active arm shows 1 while the budget lasts.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Ones()
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.5
    """

    _reward: ClassVar[float] = 1.0  # type: ignore[misc]
