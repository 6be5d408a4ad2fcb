"""Click fraud."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxbai.adversaries.mixing import check_target, checked_target, plan_from
from jaxbai.adversaries.planned import Flips, Plan, Planned, Standing
from jaxbai.inputs import checks


class Inflate(Planned):
    """Turns one arm's 0s into 1s while it is active and the budget lasts, and never removes a 1.

    With `sees_pull=True` it pays only when that arm is pulled, so the budget counts fake clicks.

    Args:
        target: the arm to raise, counting from 0.

    Raises:
        InputError: if `target` isn't a whole number. A game raises it too, if it has no such arm.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.5, 0.1]), jb.UP(), jb.Inflate(target=1)
        >>> jb.estimate(jax.random.key(0), *players, horizon=200, budget=100).success
        0.0
    """

    target: Int[Array, ""]

    def __init__(self, target: int) -> None:
        self.target = checked_target(
            target if checks.is_traced(target) else checks.real("target", target)
        )

    @property
    def target_arm(self) -> Int[Array, ""]:
        return self.target

    @property
    def flips_one_arm(self) -> bool:
        return True

    def check(self, arms: int, phases: int) -> None:
        check_target(self.target, arms)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return jnp.asarray((self.target >= 0) & (self.target < arms))

    def plan(self, standing: Standing) -> Plan:
        always, no_tiers = jnp.ones((2, 2), jnp.float32), jnp.zeros(0, jnp.int32)
        raised = Flips(down=jnp.zeros(1, jnp.float32), up=jnp.ones(1, jnp.float32))
        return plan_from(standing, always, raised, no_tiers, targeted=True)
