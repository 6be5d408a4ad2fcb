"""Noise rather than malice."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxbai.adversaries.base import Shifts, View
from jaxbai.adversaries.planned import Flips, Plan, Planned, PlannedState, Standing, toss
from jaxbai.inputs import checks


class Contamination(Planned):
    """Noise and not malice: on some steps, a coin replaces every arm's reward.

    Args:
        rate: the share of steps on which it does so, while the budget lasts.
        mean: the chance that the coin shows 1.

    Raises:
        InputError: if either isn't from 0 to 1.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.9, 0.1]), jb.UP(), jb.Contamination(rate=1, mean=0.5)
        >>> found = jb.estimate(jax.random.key(0), *players, horizon=200, budget=200)
        >>> round(found.success, 1)
        0.5
    """

    rate: Float[Array, ""]
    mean: Float[Array, ""]

    def __init__(self, rate: float = 0.1, mean: float = 0.5) -> None:
        self.rate, self.mean = checks.probability("rate", rate), checks.probability("mean", mean)

    @property
    def reaches_all(self) -> bool:
        return True

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return checks.in_unit_interval(self.rate, self.mean)

    def plan(self, standing: Standing) -> Plan:
        def flips(rows: int) -> Flips:
            return Flips(jnp.full(rows, 1 - self.mean), jnp.full(rows, self.mean))

        act, slots = jnp.full((2, 2), self.rate), jnp.zeros(1, jnp.int32)
        return Plan(act, slots, flips(1), flips(len(standing.ranks)))

    def corrupt(
        self, state: PlannedState, key: PRNGKeyArray, view: View
    ) -> tuple[PlannedState, Shifts]:
        """One coin decides, so that a reward between 0 and 1 is always replaced too."""
        assert state.plan is not None
        tosses = toss(state.plan, key, view)
        shifts = tosses.up.astype(jnp.float32) - tosses.rewards
        return state, Shifts(tosses.arms, jnp.where(tosses.acts & tosses.pullable, shifts, 0.0))
