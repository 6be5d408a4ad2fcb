"""The learned rule that plans a segment at a time, and so runs on the counts engine."""

import dataclasses
from typing import Any, ClassVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.flips import FlipPlan
from jaxbai.adversaries.learned.boundary import Boundary, spared, victim_and_rival
from jaxbai.adversaries.learned.projection import TINY, BySlot, ByTrial, Projection, Slots
from jaxbai.adversaries.learned.rule import Rule, as_share, flag_field, squashed, whole_field
from jaxbai.adversaries.learned.spending import ALMOST, Buying, Decision, flip_plan, shift_plan
from jaxbai.adversaries.mixing import checked_weights
from jaxbai.adversaries.planned import Standing
from jaxbai.adversaries.shifts import ShiftPlan
from jaxbai.bandits.rewards import Bounded, Normals, RewardModel
from jaxbai.goals import good_arms
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_HORIZON, MAX_PHASES
from jaxbai.xla.form import fenced
from jaxbai.xla.rows import look_up_own, pick

_LEAST_SIZE = 1e-6  # A size of 0 counts as this, so that a number of steps stays finite.


class SegmentRule(Rule, Buying):
    """Works out the shifts that would put the losers behind, and makes them late in the phase.

    Its outputs are these.

    - "attack": it spends only if this is positive, or the phase is the last.
    - "tie margin": the victim should end behind by up to a flip and a half, so that it can't tie.
    - "safety margin": and by so many halves of a standard deviation more.
    - "by lowering": the share of the work that lowers arms, while the rest raises others. If one
      payment moves every arm, it says instead how readily a flip is made on a less useful draw.
    - "deferred": the share of later segments' pulls on which it counts, and so leaves work to. A
      Gaussian shift needs only one pull, so there it is the share of the work that is left.
    - "postponed": the losers in this top share of their range of scores are left for a later phase.

    Attributes:
        phases: how many the learner has.
        segments, buys: as in `Buying`.
        piecemeal: whether it may postpone losers, which doubles its work.
        size: for rewards in [0, 1], the largest shift, as for `Mixing`.
        steps: it is given for Gaussian arms alone. A segment's spend is spread over so many steps,
            unless the pull is known. Few are a gamble.
        is_centred: whether the learner's Gaussian totals are counted from the arms' origin.
        is_blind: whether it ignores the rewards and the pulls, and so is a fixed plan.
    """

    OUTPUTS: ClassVar[tuple[str, ...]] = (
        "attack",
        "tie margin",
        "safety margin",
        "by lowering",
        "deferred",
        "postponed",
    )
    FEATURES: ClassVar[dict[str, str]] = {
        "bias": "",
        "phase": "the game is late",
        "first": "the phase is the first",
        "last but one": "the phase is the last but one",
        "last": "the phase is the last",
        "time": "the phase is nearly over",
        "last segment": "the segment is the last of its phase",
        "kept": "the phase keeps most of its arms",
        "odds without": "the victim is likely to fall behind anyway",
        "odds with": "spending everything is likely to put the victim behind",
        "gain": "spending everything would remove much of the victim's chance",
        "cheap": "putting the victim behind would take little of the budget",
        "power": "the budget can cut the victim's lead by many standard errors",
        "lead": "the victim leads by many standard errors",
        "true lead": "the pulls so far are enough to tell the victim from the rival",
        "victim chance": "the victim is likely to be pulled",
        "rival chance": "the rival is likely to be pulled",
        "lowering cheaper": "lowering is cheaper than raising",
        "room": "the phase has room for the whole budget",
        "several": "more than one arm must be put behind",
    }
    plans_tiles: ClassVar[bool] = True
    _: dataclasses.KW_ONLY
    phases: Int[Array, ""] = whole_field("phases", 1, MAX_PHASES)
    segments: Int[Array, " segments"] = eqx.field(converter=lambda x: np.int32(checked_weights(x)))
    buys: str = eqx.field(static=True)
    piecemeal: bool = flag_field("piecemeal", default=False)
    size: Any = eqx.field(
        converter=lambda x: None if x is None else checks.probability("size", x), default=None
    )
    steps: Any = eqx.field(
        converter=lambda x: (
            None if x is None else np.int32(checks.whole("steps", x, 1, MAX_HORIZON))
        ),
        default=None,
    )
    is_centred: bool = flag_field("is_centred", default=False)
    is_blind: bool = flag_field("is_blind", default=False)

    @property
    def made_for(self) -> type[RewardModel]:  # type: ignore[override]
        return Bounded if self.steps is None else Normals

    @property
    def largest_shift(self) -> Float[Array, ""] | None:
        return self.size

    def plan(self, standing: Standing) -> FlipPlan | ShiftPlan:
        is_loser = standing.ranks < self.losers
        if self.within is not None:
            is_loser = look_up_own(
                good_arms(standing.ranked.means, self.within, standing.clock.named), standing.ranks
            )
        if self.steps is None:
            size = 1.0 if self.size is None else jnp.maximum(self.size, _LEAST_SIZE)
            return flip_plan(self._decision(standing, is_loser, size), self.buys, size, standing)
        standing, unit = self._in_deviations(standing)
        decision = self._decision(standing, is_loser, None)
        return fenced(shift_plan, decision, self.buys, self.steps, standing, unit)

    def _in_deviations(self, standing: Standing) -> tuple[Standing, ByTrial]:
        """A Gaussian standing in units of the largest deviation, and that unit."""
        model, clock = cast(Normals, standing.ranked), standing.clock
        unit = model.sd.max(0, keepdims=True)
        means = model.means if self.is_centred else model.uncentred(model.means)
        scaled, unit = Normals(model.origin, means / unit, model.sd / unit), unit.reshape(1, -1)
        totals, arms = standing.totals / unit, len(standing.ranks)
        if standing.chances is not None:  # Only the end of the game drops any arm.
            clock = clock._replace(size=jnp.int32(arms), keep=jnp.int32(clock.named))
        if self.is_blind:
            equal = None if standing.chances is None else jnp.full_like(totals, 1 / arms)
            totals = jnp.zeros_like(totals)
            standing = standing._replace(pulls=None, places=None, chances=equal)
        budget = ALMOST * standing.budget_left / unit[0]
        return standing._replace(
            clock=clock, ranked=scaled, totals=totals, budget_left=budget
        ), unit

    def _decision(self, standing: Standing, is_loser: Slots, size: Any) -> Decision:
        clock, projection = standing.clock, fenced(Projection.of, standing)
        is_target = projection.live & (standing.ranks == standing.target_rank.reshape(1, -1))
        has_target = projection.total(is_target) > 0
        if clock.top is not None:
            is_loser &= ~fenced(spared, projection, is_loser, clock)
        favoured = jnp.where(has_target, is_target, projection.live & ~is_loser)
        may_move = self.may_shift(~favoured)
        may_lower, may_raise = may_move & ~favoured, may_move & favoured
        down, up = standing.ranked.room(projection.means, size)
        down, up = jnp.where(may_lower, down, 0.0), jnp.where(may_raise, up, 0.0)
        most_moves = [each * projection.pulls_left * projection.slopes for each in (down, up)]
        is_seen: BySlot | float = 1.0  # the chance that the learner sees a shift that is paid for
        if self.buys != "pull":
            is_seen = (
                projection.pulls_left / (jnp.float32(clock.length - clock.start) + TINY) + TINY
            )

        def to_keep(staying: Slots) -> tuple[Decision, ByTrial]:
            boundary = fenced(Boundary.of, projection, staying, clock.keep, *most_moves)
            moves = (boundary.falling & may_lower) | (boundary.rising & may_raise)
            unit_costs = jnp.where(moves, 1 / (projection.slopes * is_seen + TINY), 0.0)
            choices, postponed = fenced(self._choices, standing, projection, boundary, unit_costs)
            decision = Decision(
                clock=clock,
                projection=projection,
                boundary=boundary,
                may_lower=may_lower,
                may_raise=may_raise,
                unit_costs=unit_costs,
                room=(down + up) / is_seen,
                **choices,
            )
            return decision, postponed

        decision, postponed = to_keep(favoured)
        if not self.piecemeal:
            return decision
        losers, scores = projection.live & is_loser, projection.scores
        high, low = projection.highest(scores, losers), projection.lowest(scores, losers)
        is_postponed = (scores > high - postponed * (high - low)) & (scores > low)
        return to_keep(favoured | (is_postponed & losers & ~has_target))[0]

    def _choices(
        self, standing: Standing, projection: Projection, boundary: Boundary, unit_costs: BySlot
    ) -> tuple[dict[str, ByTrial], ByTrial]:
        """The fields of a `Decision` that the weights set, and the share of losers to postpone."""
        clock, lead, pair = standing.clock, boundary.lead, projection.at(boundary.pair)
        budget, in_batches = jnp.float32(standing.budget_left)[None], standing.chances is not None
        # The lead's standard deviation from the pulls to come, and its standard error from all.
        noise = jnp.sqrt(jnp.add(*victim_and_rival(pair.variances)))
        error = jnp.sqrt(jnp.add(*victim_and_rival(pair.full_variances)))

        def if_near(side: Slots, slack: BySlot, costs: BySlot) -> BySlot:
            return jnp.where(side & (slack <= noise), costs, 0.0)

        to_lower, to_raise = (
            projection.total_of(if_near, side, boundary.slack, unit_costs) + TINY
            for side in (boundary.falling, boundary.rising)
        )
        lowering_cheaper = squashed(4 * jnp.log(to_raise / to_lower))
        if self.buys == "step":
            affordable = budget * jnp.add(*boundary.per_paid_step(unit_costs))
        else:
            shares: dict[str | None, Any] = {
                None: (1 + lowering_cheaper) / 2,
                "up": 0.0,
                "down": 1.0,
            }
            affordable = boundary.affordable(projection, budget, unit_costs, shares[self.only])
        most_cut = jnp.minimum(affordable, boundary.most_fall + boundary.most_rise)
        without, with_all = (squashed((shift - lead) / noise) for shift in (0, most_cut))
        is_last = (clock.phase >= self.phases - 1) | (
            (clock.keep == clock.named) & (not in_batches)
        )
        true_lead = (
            jnp.subtract(*victim_and_rival(pair.means)) * victim_and_rival(pair.pulls_counted)[0]
        )
        victim_pulls, rival_pulls = victim_and_rival(pair.pulls_now)
        # The numbers here only bring each feature to a range of about -1 to 1.
        features = {
            "bias": 1,
            "phase": _signed_share(clock.phase, self.phases - 1),
            "first": clock.phase == 0,
            "last but one": clock.phase == self.phases - 2,
            "last": is_last,
            "time": _signed_share(clock.start, clock.length),
            "last segment": clock.stop == clock.length,
            "kept": _signed_share(clock.keep, clock.size),
            "odds without": without,
            "odds with": with_all,
            "gain": 2 * (with_all - without) / (1.001 - without) - 1,
            "cheap": 1 - 2 * squashed(2 * jnp.maximum(lead + noise, 0) / (affordable + TINY)),
            "power": 2 * squashed(affordable / error / 2) - 1,
            "lead": 2 * squashed(lead / error / 2),
            "true lead": squashed(true_lead / error / 2),
            "victim chance": _signed_share(victim_pulls, clock.stop - clock.start),
            "rival chance": _signed_share(rival_pulls, clock.stop - clock.start),
            "lowering cheaper": lowering_cheaper,
            "room": 2 * most_cut / (affordable + TINY) - 1,
            "several": projection.total(boundary.falling) > 1,
        }
        private = jax.tree.map(lambda by_trial: by_trial[None], standing.private)
        outputs = self.outputs(fenced(lambda: features), private)
        attacks = ((outputs["attack"] > 0) | is_last) & pick(boundary.falling, boundary.pair[:1])
        least = (
            lead
            + jnp.minimum(*victim_and_rival(pair.slopes)) * as_share(outputs["tie margin"]) * 1.5
        )
        # A batch settles nothing, so the victim must also stay behind through the batches to come.
        deviation = jnp.where(in_batches & ~is_last, jnp.hypot(noise, error), noise)
        choices = {
            "budget": jnp.where(attacks, budget, 0.0),
            "least": least,
            "aimed": least + outputs["safety margin"] * deviation / 2,
            "affordable": affordable,
            "by_lowering": as_share(outputs["by lowering"]),
            "deferred": as_share(outputs["deferred"]),
        }
        return choices, jnp.where(is_last, 0.0, jnp.clip(outputs["postponed"] / 3, 0, 1))


def _signed_share(part: Array, whole: Array) -> Array:
    """From -1 for none to 1 for all."""
    return 2 * jnp.float32(part) / jnp.float32(jnp.maximum(whole, 1)) - 1
