"""Attacks that treat every arm and every step alike."""

import jax.numpy as jnp

from jaxbai.adversaries.planned import Flips, Plan, Planned, Standing


def _plan(down: float, up: float, slots: int | None) -> Plan:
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

    @property
    def flips_one_arm(self) -> bool:
        return True

    def plan(self, standing: Standing) -> Plan:
        return _plan(0, 0, None)


class Zeros(Planned):
    """Strategy I of the paper: every active arm shows 0 while the budget lasts.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Zeros()
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.5
    """

    @property
    def reaches_all(self) -> bool:
        return True

    def plan(self, standing: Standing) -> Plan:
        return _plan(1, 0, len(standing.ranks))


class Ones(Planned):
    """Strategy II of the paper: every active arm shows 1 while the budget lasts.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Ones()
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.5
    """

    @property
    def reaches_all(self) -> bool:
        return True

    def plan(self, standing: Standing) -> Plan:
        return _plan(0, 1, len(standing.ranks))
