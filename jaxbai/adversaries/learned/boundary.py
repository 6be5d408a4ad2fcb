"""Which arms must move, and how far, for a phase to keep the arms that an attack wants."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.learned.projection import FAR, TINY, BySlot, ByTrial, Projection, Slots
from jaxbai.adversaries.strategy import Clock
from jaxbai.bisection import bisected
from jaxbai.xla.rows import pick, row_numbers, stack

_HALVINGS = 10  # These find a score to within 1/1,024 of the scores' range.
_SECANT_STEPS = 2  # The cost is nearly convex in the distance, so secants soon settle.


class Boundary(NamedTuple):
    """The arms that should be dropped, and those that should stay. Distances are between scores.

    Attributes:
        falling, rising: those two sets. Both are empty if there is nothing to gain.
        pair: the slots of the victim and the rival, which are the highest of the first set and the
            lowest of the second.
        lead: by how much the victim leads the rival.
        slack: how far each falling arm is below the victim, and each rising one above the rival.
        most_fall, most_rise: how far the attack can move each set, whatever its budget.
    """

    falling: Slots
    rising: Slots
    pair: Int[Array, "2 trials"]
    lead: ByTrial
    slack: BySlot
    most_fall: ByTrial
    most_rise: ByTrial

    @staticmethod
    def of(
        projection: Projection, favoured: Slots, keep: Int[Array, ""], down: BySlot, up: BySlot
    ) -> "Boundary":
        """`favoured` are the arms that should win. `down` and `up` are how far each can be moved.

        With enough of them to fill the next phase, it drops all the others. Otherwise it only saves
        the best of them, and the `keep` - 1 highest of the rest may stay too.
        """
        scores, live, rows = projection.scores, projection.live, row_numbers(len(favoured))
        highest, lowest, places = projection.highest, projection.lowest, jnp.float32(keep)
        drops_others = projection.total(favoured) >= places

        def lowered_unless_favoured(score: BySlot, fall: BySlot, is_favoured: Slots) -> BySlot:
            return jnp.where(is_favoured, -FAR, score - fall)

        to_pass = projection.highest_of(lowered_unless_favoured, scores, down, favoured)
        can_pass = favoured & (scores + up >= to_pass)
        best = projection.first_at(highest(scores, favoured), scores, favoured)
        best_wanted = favoured & (rows == best)
        # The boundary lies at the `keep`th highest score among these contenders.
        contenders = jnp.where(projection.total(can_pass) >= places, can_pass, favoured)
        contenders = jnp.where(drops_others, contenders, live & ~best_wanted)
        level = _kth_highest(projection, contenders, keep)
        falling = jnp.where(drops_others, live & ~favoured, contenders & (scores <= level))
        rising = jnp.where(drops_others, contenders & (scores >= level), best_wanted)
        top, bottom = highest(scores, falling), lowest(scores, rising)
        is_open = (top > -FAR) & (bottom < FAR) & (projection.size > keep)
        falling, rising = falling & is_open, rising & is_open
        slack = jnp.where(falling, top - scores, jnp.where(rising, scores - bottom, FAR))
        ends = (top, falling), (bottom, rising)
        pair = stack([projection.first_at(end, scores, side)[0] for end, side in ends])

        def reach(moves: Slots, spare: BySlot, room: BySlot) -> BySlot:
            return jnp.where(moves, spare + room, FAR)

        return Boundary(
            falling=falling,
            rising=rising,
            pair=jnp.where(is_open, pair, row_numbers(2)),
            lead=jnp.where(is_open, top - bottom, 0),
            slack=slack,
            most_fall=projection.lowest_of(reach, falling, slack, down),
            most_rise=projection.lowest_of(reach, rising, slack, up),
        )

    def of_pair(self, by_slot: BySlot) -> tuple[ByTrial, ByTrial]:
        """The victim's entry and the rival's."""
        return victim_and_rival(pick(by_slot, self.pair))

    def moves(self, distance: ByTrial, by_lowering: ByTrial) -> BySlot:
        """How far each arm must move to cut the lead by `distance`, that share of it by lowering.

        It is negative for an arm with room to spare.
        """
        fall = jnp.maximum(by_lowering * distance, distance - self.most_rise)
        fall = jnp.minimum(fall, self.most_fall)
        fall, rise = (jnp.where(distance > 0, each, distance) for each in (fall, distance - fall))
        return jnp.where(self.falling, fall, rise) - self.slack

    def per_paid_step(self, unit_costs: BySlot) -> list[ByTrial]:
        """How far a flip of the victim cuts the lead on average, and the same for the rival."""
        return [jnp.where(cost > 0, 1 / (cost + TINY), 0.0) for cost in self.of_pair(unit_costs)]

    def affordable(
        self, projection: Projection, budget: ByTrial, unit_costs: BySlot, by_lowering: ByTrial
    ) -> ByTrial:
        """About the distance that the budget buys, at these costs of moving each score by 1."""

        def cost(distance: ByTrial) -> ByTrial:
            def outlays(own: Boundary, costs: BySlot) -> BySlot:
                return jnp.maximum(own.moves(distance, by_lowering), 0) * costs

            return projection.total_of(outlays, self, unit_costs)

        # The first guess moves the victim and the rival alone.
        lowering, raising = self.of_pair(unit_costs)
        distance = budget / jnp.maximum(
            by_lowering * lowering + (1 - by_lowering) * raising, 1 / FAR
        )
        before, spent_before = jnp.zeros_like(distance), jnp.zeros_like(distance)
        for _ in range(_SECANT_STEPS):
            spent = cost(distance)
            slope = (spent - spent_before) / (distance - before)
            step = jnp.where(slope > 0, (spent - budget) / slope, 0.0)
            before, spent_before, distance = distance, spent, jnp.maximum(distance - step, 0)
        return distance


def victim_and_rival(of_pair: Float[Array, "#2 trials"]) -> tuple[ByTrial, ByTrial]:
    """An entry that all slots share serves both."""
    return of_pair[:1], of_pair[-1:]


def spared(projection: Projection, is_loser: Slots, clock: Clock) -> Slots:
    """A learner that names k arms fails with k - 1 losers left, so the highest of those may stay.

    None does if the phase must keep more than that, since it can then only save another arm.
    """
    losers, scores = projection.live & is_loser, projection.scores
    level = _kth_highest(projection, losers, clock.named)
    at_level = row_numbers(len(scores)) == projection.first_at(level, scores, losers)
    can_drop = projection.total(~losers) + jnp.float32(clock.named - 1) >= jnp.float32(clock.keep)
    has_won = projection.total(losers) < jnp.float32(clock.named)
    return has_won | (can_drop & (scores >= level) & ~at_level)


def _kth_highest(projection: Projection, among: Slots, count: Int[Array, ""]) -> ByTrial:
    """One of the scores. It may be a lower one, if the bisection can't tell the two apart."""
    scores = jnp.where(among, projection.scores, -FAR)

    def leaves_enough(level: ByTrial) -> Array:
        return projection.total_of(lambda own: own >= level, scores) >= jnp.float32(count)

    ends = projection.lowest(scores, among), projection.highest(scores, among)
    low, _ = bisected(leaves_enough, *ends, _HALVINGS)
    level = projection.lowest_of(lambda own: jnp.where(own >= low, own, FAR), scores)
    return jnp.where(count == 1, ends[1], level)
