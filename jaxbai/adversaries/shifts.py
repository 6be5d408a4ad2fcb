"""Attacks that move rewards by an amount, and a segment's plan of such shifts on Gaussian arms."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, Corruption, Shifts, View
from jaxbai.adversaries.mixing import check_target, checked_target
from jaxbai.adversaries.planned import Planned, Seats, Standing, within_steps
from jaxbai.adversaries.strategy import Clock, Strategy
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.rewards import Normals, RewardModel
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_BUDGET
from jaxbai.learners.policy import Progress
from jaxbai.sampling.arms import numbers
from jaxbai.xla.rows import look_up_own


class Levels(NamedTuple):
    """Each row is shifted just once, on its block's last pull in the segment or else on its first.

    Attributes:
        levels: the row's total for the segment at which its shift stops. Without blocks it is
            infinite.
        pulls_to_go, totals: on the steps engine, the row's pulls until then, and its clean total.
    """

    levels: Float[Array, "rows *trials"]
    pulls_to_go: Int[Array, " arms"] | None = None
    totals: Float[Array, " arms"] | None = None

    def shifts(self, most: Array, totals: Array) -> Float[Array, "rows *trials"]:
        """Given the rows' clean totals for the segment, and their largest signed shifts."""
        return jnp.clip(self.levels - totals, jnp.minimum(most, 0), jnp.maximum(most, 0))


class ShiftPlan(NamedTuple):
    """One segment's attack on Gaussian arms. Given its pulls, an arm's total is then normal.

    Attributes:
        shifts: what is added to each row's reward, on each step that is paid for.
        most_steps: how many steps it may pay for, if fewer than the budget allows.
        once: if it is given, each row gets one shift of at most that size. The budget covers all.
    """

    shifts: Float[Array, "rows *trials"]
    most_steps: Int[Array, "*trials"] | None = None
    once: Levels | None = None

    def by_arm(self, seats: Seats, clock: Clock, progress: Progress) -> "ShiftPlan":
        arms, slots = seats
        shifts, once = jax.tree.map(lambda x: x[slots], (self.shifts, self.once))
        to_go = jnp.ones_like(arms) if progress.places is None else clock.pulls_of(progress.places)
        once = once and Levels(once.levels, to_go, jnp.zeros_like(shifts))
        return ShiftPlan(shifts, self.most_steps, once)

    def played(self, key: PRNGKeyArray, view: View) -> tuple["ShiftPlan", Corruption]:
        if self.once is None:
            most_steps, shifts = within_steps(
                self.most_steps, jnp.where(view.may_pull, self.shifts, 0.0)
            )
            return self._replace(most_steps=most_steps), shifts
        levels, to_go, totals = self.once
        assert to_go is not None and totals is not None
        arm = jnp.argmax(view.may_pull).astype(jnp.int32)[None]
        totals += jnp.where(view.may_pull, view._centred_rewards_of(arm), 0.0)
        to_go -= jnp.int32(view.may_pull)
        shifts = jnp.where(to_go == 0, self.once.shifts(self.shifts, totals), 0.0)
        return self._replace(once=Levels(levels, to_go, totals)), Shifts(arm, shifts[arm])


class Steady(Planned):
    """The form on Gaussian arms of `NoAttack`, `Coupling`, `Drag` and `Promote`.

    Attributes:
        size, gaps: each shift is `size`, plus so many times the gap Δ.
        target: the arm to raise, while all that are as good are lowered. -1 lowers just the best.
        is_on: whether it acts in each phase.
    """

    made_for: ClassVar[type[RewardModel]] = Normals
    plans_tiles: ClassVar[bool] = True
    size: Float[ArrayLike, ""]
    gaps: Float[ArrayLike, ""]
    target: Any
    is_on: Bool[ArrayLike, " phases"]

    @staticmethod
    def of(
        phases: int, size: Any = 0, gaps: float = 0, target: Any = -1, is_on: Any = True
    ) -> "Steady":
        xp, is_on = checks.arrays_for((size, target)), np.broadcast_to(is_on, max(1, phases))
        return Steady(xp.float32(size), np.float32(gaps), xp.int32(target), is_on)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return jnp.asarray(
            (jnp.asarray(self.size) >= 0) & (self.target >= -1) & (self.target < arms)
        )

    def plan(self, standing: Standing) -> ShiftPlan:
        gaps = standing.ranked.means.max(0, keepdims=True) - standing.ranked.means
        has_one_best = (gaps == 0).sum(0, dtype=jnp.int32) == 1
        least_gap = jnp.where(has_one_best, jnp.where(gaps > 0, gaps, jnp.inf).min(0), 0.0)
        is_on = jnp.asarray(self.is_on)[standing.clock.phase]
        size = jnp.where(is_on, self.size + self.gaps * least_gap, 0.0)[None]
        lowered = gaps <= jnp.where(self.target < 0, 0.0, gaps[self.target])[None]
        shifts = jnp.where(numbers(gaps) == self.target, size, jnp.where(lowered, -size, 0.0))
        return ShiftPlan(look_up_own(shifts, standing.ranks))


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
        return self if bandit.bounded else Steady.of(phases, self.shift)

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
        return Steady.of(phases, self.shift, target=target)

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"]]:
        shifts = jnp.where(view.means >= view.means[self.target], -self.shift, 0.0)
        return state, jnp.where(view.may_pull, shifts.at[self.target].set(self.shift), 0.0)
