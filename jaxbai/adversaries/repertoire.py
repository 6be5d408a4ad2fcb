"""Several kinds of attack as one, so that a search compiles once for all of them."""

from functools import partial
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxbai.adversaries.planned import Allowances, Flips, Plan, Planned, Standing
from jaxbai.inputs.limits import MAX_BUDGET


class Repertoire(Planned):
    """Plays one of its attacks, all of which make whole flips.

    Attributes:
        attacks: one of each kind.
        chosen: the number of the one that plays.
        segments: that one's segments, followed by empty ones.
    """

    plans_tiles: ClassVar[bool] = True
    attacks: tuple[Planned, ...]
    chosen: Int[Array, ""]
    segments: Int[Array, " segments"]

    @property
    def reads_luck(self) -> bool:  # type: ignore[override]
        return any(each.reads_luck for each in self.attacks)

    @property
    def has_allowances(self) -> bool:
        return any(each.has_allowances for each in self.attacks)

    @property
    def flips_one_arm(self) -> bool:
        return all(each.flips_one_arm for each in self.attacks)

    @property
    def reaches_all(self) -> bool:
        return True

    @property
    def segment_weights(self) -> Int[Array, " segments"]:
        return self.segments

    @property
    def target_arm(self) -> Int[Array, ""]:
        return jnp.stack([jnp.int32(each.target_arm) for each in self.attacks])[self.chosen]

    def reads_history(self, arms: int) -> bool:
        return any(each.reads_history(arms) for each in self.attacks)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return jnp.stack([each.is_sound(arms) for each in self.attacks])[self.chosen]

    def plan(self, standing: Standing) -> Plan:
        plans = [partial(self._in_full, each, standing) for each in self.attacks]
        return lax.switch(self.chosen, plans)

    def plan_tile(self, standing: Standing) -> Plan:
        return self.plan(standing)  # Each attack has been granted its own allowances.

    def _in_full(self, attack: Planned, standing: Standing) -> Plan:
        """An attack's plan, with every part that another's may have."""
        plan, none = attack.plan_tile(standing), jnp.zeros_like(standing.ranks)
        if len(plan.slots) == 1:
            slots = jnp.concatenate([plan.slots, jnp.int32(plan.slots == 0)])
            leads = Flips(*(jnp.pad(side, ((0, 1), (0, 0))) for side in plan.leads))
            plan = plan._replace(slots=slots, leads=leads)
        usual: dict[str, Any] = {
            "others": Flips(jnp.float32(none), jnp.float32(none)),
            "most_steps": none[0] + MAX_BUDGET,
            "allowances": Allowances(none, none) if self.has_allowances else None,
        }
        return plan._replace(
            **{name: x for name, x in usual.items() if getattr(plan, name) is None}
        )
