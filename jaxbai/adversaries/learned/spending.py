"""Turns a rule's decision into a segment's plan, for each kind of reward and way of paying."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.flips import Allowances, FlipPlan, Flips
from jaxbai.adversaries.learned.boundary import Boundary
from jaxbai.adversaries.learned.projection import TINY, BySlot, ByTrial, Projection, Slots
from jaxbai.adversaries.planned import Planned, Standing
from jaxbai.adversaries.shifts import Levels, ShiftPlan
from jaxbai.adversaries.strategy import Clock
from jaxbai.errors import unknown
from jaxbai.inputs.limits import MAX_BUDGET
from jaxbai.xla.form import fenced
from jaxbai.xla.rows import pick, stack

# What a unit of budget buys: a shift of the pulled arm, of every arm on a step, or of one arm.
BUYS = ("pull", "step", "arm")
ALMOST = 1 - 2e-6  # Gaussian shifts plan on this share of the budget, so that rounding drops none.
_PAIR_DRAWS = [(victim, rival) for victim in (0, 1) for rival in (0, 1)]
_SPARE_DEVIATIONS = 3  # An arm's total is taken to stray by so many standard deviations.


class Buying(Planned):
    """A learned attack that plans each segment for one way of paying.

    Attributes:
        segments: the relative lengths of a phase's segments.
        buys: one of `BUYS`, which follows from the cost and from whether the pull is known.
    """

    reads_history = True
    segments: eqx.AbstractVar[Int[Array, " segments"]]
    buys: eqx.AbstractVar[str]
    target: eqx.AbstractVar[Int[Array, ""]]

    def __check_init__(self) -> None:
        if self.buys not in BUYS:
            raise unknown("value of buys", self.buys, BUYS)

    @property
    def segment_weights(self) -> Int[Array, " segments"]:
        return self.segments

    @property
    def target_arm(self) -> Int[Array, ""]:
        return self.target

    @property
    def has_allowances(self) -> bool:
        return self.buys == "pull"

    @property
    def flips_one_arm(self) -> bool:
        return self.buys == "arm"

    @property
    def reaches_all(self) -> bool:
        return self.buys == "step"

    @property
    def has_one_size(self) -> bool:
        return self.buys == "step"


class Decision(NamedTuple):
    """What a rule has decided. Distances are by how much the victim's lead should be cut.

    Attributes:
        clock, projection, boundary: what it decided on.
        may_lower, may_raise: the arms that it may move.
        unit_costs: what it costs to move each arm's score by 1, or 0 for an arm that is left alone.
        room: how much of the budget each of an arm's expected pulls could take.
        budget: what it may spend, which is 0 if it waits.
        least, aimed, affordable: the distance that just puts the victim behind, that which it
            would like, and that which the budget buys.
        by_lowering: the share of that distance that should come from lowering.
        deferred: as in `SegmentRule`.
    """

    clock: Clock
    projection: Projection
    boundary: Boundary
    may_lower: Slots
    may_raise: Slots
    unit_costs: BySlot
    room: BySlot
    budget: ByTrial
    least: ByTrial
    aimed: ByTrial
    affordable: ByTrial
    by_lowering: ByTrial
    deferred: ByTrial

    def outlays(self) -> BySlot:
        """What each arm may take in the rest of the phase. An aim out of reach takes it all."""
        # Stopping short on one block would waste it, however well later blocks draw.
        distance = jnp.minimum(self.aimed, jnp.maximum(self.affordable, self.least))
        outlays = jnp.maximum(self.boundary.moves(distance, self.by_lowering), 0) * self.unit_costs
        total, now = (
            self.projection.total(each) + TINY
            for each in (outlays, jnp.where(self.projection.pulls_now > 0, outlays, 0.0))
        )
        stretch = jnp.where(self.aimed > distance, jnp.maximum(self.budget / total, 1), 1.0)
        return outlays * jnp.minimum(stretch, self.budget / now)

    def needs(self) -> BySlot:
        """What each arm would take for the distance that it aims at, if it drew as expected."""
        return self.boundary.moves(self.aimed, self.by_lowering) * self.unit_costs

    def for_later(self) -> BySlot:
        """What each arm leaves to the phase's later segments."""
        return self.deferred * self.room * (self.projection.pulls_left - self.projection.pulls_now)

    def noise(self) -> BySlot:
        """How far each arm's total in this segment may stray."""
        projection = self.projection
        return _SPARE_DEVIATIONS * jnp.sqrt(projection.pulls_now * projection.reward_variances)

    def spare(self, outlays: BySlot, is_due: Slots) -> ByTrial:
        """An arm whose draws go against the attack may take a share of what no other needs."""
        spare = jnp.maximum(self.budget - self.projection.total(outlays), 0)
        return spare / jnp.maximum(self.projection.total(is_due), 1)


def flip_plan(decision: Decision, buys: str, size: Any, standing: Standing) -> FlipPlan:
    """For rewards in [0, 1], of which a flip moves at most `size`."""
    if buys == "pull":
        return FlipPlan.of_allowances(fenced(_allowances, decision), standing)
    return (_flips_of_one_arm if buys == "arm" else _flips_of_every_arm)(decision, size)


def _allowances(decision: Decision) -> Allowances:
    """If the pull is known, each arm's flips can set a level for its total."""
    pulls, outlays, later = decision.projection.pulls_now, decision.outlays(), decision.for_later()
    needs, noise = decision.needs() - later, decision.noise() + 1
    is_due = (decision.unit_costs > 0) & (pulls > 0) & (needs > -noise)
    flips = whole_flips(outlays - later + jnp.minimum(noise, decision.spare(outlays, is_due)))
    flips = jnp.where(is_due, flips, 0)
    return Allowances(
        flips=jnp.where(decision.boundary.falling, -flips, flips),
        skipped=whole_flips(decision.room * pulls - needs),
    )


def _flips_of_one_arm(decision: Decision, size: Any) -> FlipPlan:
    """If each arm costs its own, a segment goes to the arm with the most flips due."""
    projection, boundary = decision.projection, decision.boundary
    due = decision.outlays() - decision.for_later()
    slot = projection.first_at(projection.highest(due, projection.live), due, projection.live)
    return FlipPlan(
        act=jnp.ones((2, 2, slot.shape[-1]), jnp.float32),
        slots=slot,
        pair=Flips(*(jnp.float32(pick(x, slot)) for x in (boundary.falling, boundary.rising))),
        most_steps=whole_flips(projection.total(jnp.maximum(due, 0))[0] / size),
    )


def _flips_of_every_arm(decision: Decision, size: Any) -> FlipPlan:
    """It acts on the draws that cut the lead most, and on others only if those are too few."""
    clock, boundary = decision.clock, decision.boundary
    lowering, raising = boundary.per_paid_step(decision.unit_costs)
    victim, rival = boundary.of_pair(decision.projection.means)
    steps = jnp.clip(decision.aimed / (lowering + raising + TINY), 0, decision.budget) / size
    # Both sides move on every step, so `by_lowering` says instead how readily a lesser draw is
    # taken.
    readiness = 0.5 + 1.5 * decision.by_lowering
    share = steps * readiness / (jnp.float32(clock.length - clock.start) + TINY)
    gains = stack([(v * lowering + (1 - r) * raising)[0] for v, r in _PAIR_DRAWS])
    chances = stack([(abs(1 - v - victim) * abs(1 - r - rival))[0] for v, r in _PAIR_DRAWS])
    better, alike = (
        jnp.where(compared(gains[None], gains[:, None]), chances[None], 0.0).sum(1)
        for compared in (jnp.greater, jnp.equal)
    )
    act = jnp.where(better > 0, jnp.clip((share - better) / (alike + TINY), 0, 1), 1.0)
    act = jnp.where(gains > 0, act, 0.0)
    later = (
        decision.deferred * (act * chances).sum(0)[None] * jnp.float32(clock.length - clock.stop)
    )
    others = Flips(jnp.float32(decision.may_lower), jnp.float32(decision.may_raise))
    return FlipPlan(
        act=act.reshape(2, 2, -1),
        slots=boundary.pair,
        pair=Flips(*(pick(side, boundary.pair) for side in others)),
        others=others,
        most_steps=whole_flips(steps - later)[0],
    )


def shift_plan(
    decision: Decision, buys: str, most_steps: Int[Array, ""], standing: Standing, unit: ByTrial
) -> ShiftPlan:
    """For Gaussian rewards, which were counted in this `unit`."""
    clock, projection = decision.clock, decision.projection
    share = jnp.where(clock.stop == clock.length, 1.0, 1 - decision.deferred)
    signs = jnp.where(decision.boundary.falling, -1.0, 1.0)
    if buys == "pull":
        sizes, levels = decision.outlays() * share, signs * jnp.inf
        if standing.places is not None:
            sizes, levels = _at_ends_of_blocks(decision)
        sizes *= jnp.minimum(standing.budget_left[None] / (projection.total(sizes) + TINY), 1)
        shifts = jnp.where(projection.live, signs * sizes * unit, 0.0)
        return ShiftPlan(shifts, once=Levels(levels * unit))
    if buys == "step":
        pace = jnp.add(*decision.boundary.per_paid_step(decision.unit_costs)) + TINY
        outlays = jnp.clip(decision.aimed / pace, 0, decision.budget)
        outlays *= jnp.float32(decision.may_raise) - jnp.float32(decision.may_lower)
    else:
        outlays = signs * decision.outlays()
    steps = jnp.clip(clock.stop - clock.start, 1, most_steps)
    shifts = jnp.where(projection.live, outlays * share * unit / jnp.float32(steps), 0.0)
    return ShiftPlan(shifts, jnp.broadcast_to(steps, decision.budget.shape)[0])


def _at_ends_of_blocks(decision: Decision) -> tuple[BySlot, BySlot]:
    """The most that each arm is shifted, and its level. Only what its draws call for is spent."""
    projection, outlays = decision.projection, decision.outlays()
    pulls, needs, noise = projection.pulls_now, decision.needs(), decision.noise()
    is_due = (decision.unit_costs > 0) & (pulls > 0) & (pulls == projection.pulls_left)
    is_due &= needs > -noise
    sizes = jnp.where(is_due, outlays + jnp.minimum(noise, decision.spare(outlays, is_due)), 0.0)
    return sizes, projection.means * pulls + jnp.where(decision.boundary.falling, -needs, needs)


def whole_flips(count: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    return jnp.clip(jnp.round(count), 0, MAX_BUDGET).astype(jnp.int32)
