"""A round's totals on Bernoulli arms, under an attack of whole flips.

Within a segment the attack has one plan, so the steps are alike. A step is *wanted* if the attack
would change something on it. One binomial gives the number of wanted steps, and the budget splits
them into *corrupted* and *spared* ones. The rest are *unwanted*. Within each of these three classes
an arm shows 1 with a known chance, so its total is a few more binomials.
"""

from functools import partial, reduce
from types import ModuleType
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxbai.adversaries.flips import FlipPlan, Flips
from jaxbai.adversaries.planned import PlannedState
from jaxbai.adversaries.strategy import Clock, attack_keys
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.sums import ONE, Amount, from_units
from jaxbai.engine.counts import block_pulls, random_pulls
from jaxbai.engine.counts.chances import Drawn, Reach, Segment
from jaxbai.engine.counts.ranking import Ranking
from jaxbai.engine.counts.round import Draws, Round, Rows
from jaxbai.engine.simulation import Simulation
from jaxbai.sampling.binomial import packed_binomial
from jaxbai.sampling.coin import Coin
from jaxbai.streams import Stream, Use
from jaxbai.xla import form
from jaxbai.xla.rows import (
    Band,
    both_words,
    choose,
    look_up_own,
    map_rows,
    over_rows,
    over_rows_with_words,
    pick,
)


class BernoulliDraws(Draws):
    """Its funds are a number of steps, however many arms each one flips."""

    total_type = jnp.int32

    def __init__(
        self, game: Simulation, ranking: Ranking, streams: Stream, with_likelihood: bool
    ) -> None:
        super().__init__(game, ranking, streams, with_likelihood)

        def unplanned(stream: Stream, instance: Bandit | None) -> PlannedState:
            return game.planned.unplanned(
                attack_keys(stream), (instance or game.bandit)._reward_model()
            )

        self._unplanned = (
            None if game.is_phased else jax.vmap(unplanned, -1, -1)(streams, game.instances)
        )
        self._nudge_signs = game.nudges and ranking.by_rank(game.nudges.signs, game)

    def funds(self) -> Int[Array, "1 trials"]:
        return jnp.full(self.streams.high.shape, self.game.budget.whole, jnp.int32)

    def spent(self, before: Array, after: Array) -> Amount:
        return Amount((before - after)[0], jnp.zeros_like(after[0]))

    def totals(self, rows: Rows) -> Amount:
        if (nudges := self.game.nudges) is None:
            return Amount(rows.totals, jnp.zeros_like(rows.totals))
        # All the nudges of a game come to less than 1.
        landed = nudges.landed(
            look_up_own(cast(Array, self._nudge_signs), rows.ranks), rows.totals, rows.pulls
        )
        return Amount.carried(rows.totals, nudges.size * landed)

    def statistics(self, rows: Rows) -> tuple[Array, ...]:
        score, nudges = self.game.parts.score, self.game.nudges
        if not score.has_statistics:
            return ()
        units, ones, zeros = jnp.zeros_like(rows.totals), rows.totals, rows.pulls - rows.totals  # type: ignore[operator]
        if nudges is not None:
            units = nudges.size * look_up_own(cast(Array, self._nudge_signs), rows.ranks)
        of_0, of_1 = (score.summands(from_units(jnp.clip(x + units, 0, ONE))) for x in (0, ONE))
        return jax.tree.map(
            lambda x, y: zeros.astype(x.dtype) * x + ones.astype(y.dtype) * y, of_0, of_1
        )

    @property
    def draws_every_row(self) -> bool:
        """Whether each segment draws every arm, and not just the attack's victim and rival."""
        attack, lacks_rival = self.game.planned, 1 in self.game.sizes[:-1]
        needs_all = attack.reaches_all or attack.reads_history or lacks_rival
        # Only the arms that are drawn in each segment count in the likelihood.
        in_likelihood = self.ranking.moves_means or (self.with_likelihood and self.counts_pulls)
        return needs_all or in_likelihood or not self.game.is_phased

    @property
    def overwrites_totals(self) -> bool:
        """Not with pulls, since a phase's own are read as a difference."""
        return not (self.draws_every_row or self.counts_pulls)

    def drawn(self, round_: Round) -> Round:
        if self.draws_every_row:
            draw = partial(self._with_segment, self.places(round_), self._packed_means(round_))
            return self.over_segments(round_, draw)

        def draw_pair(before: Round, number: Array) -> tuple[Round, Any]:
            clock = self.game.clock(round_.number, number)
            plan = self.plan(before, clock)
            after, drawn = self._under(plan, clock, before)
            pulls = drawn.pulls if self.counts_pulls else None
            return after, (plan.slots, drawn.ones, pulls, drawn.unreached_steps)

        segments = jnp.arange(self.game.segments, dtype=jnp.int32)
        after, (slots, *by_segment) = lax.scan(draw_pair, round_, segments)
        ones, pulls, steps = jax.tree.map(lambda each: each.sum(0, dtype=jnp.int32), by_segment)
        return after._replace(rows=self._with_unreached(after, Rows(slots[0], ones, pulls), steps))

    def plan(self, round_: Round, clock: Clock, places: Array | None = None) -> FlipPlan:
        """The coming segment's, by row."""
        if round_.earlier is not None:
            return self._plan_of_batch(round_, clock)
        plan = self.game.planned.plan_tile(self.standing(round_, clock, round_.budget_left, places))
        if self.draws_every_row and plan.others is None:
            # The other arms must be drawn in this segment too, so they join with no flips.
            plan = plan._replace(others=_no_flips(round_.rows.ranks.shape))
        return plan

    def _plan_of_batch(self, round_: Round, clock: Clock) -> FlipPlan:
        """Each trial has its own active arms, so it ranks them and plans as on the steps engine."""
        state, left = cast(PlannedState, self._unplanned), round_.budget_left[0]
        plan = self.game.planned.begin_segment(state, clock, round_.progress(), left).plan
        active = cast(Array, round_.chances) > 0
        others = plan.others or _no_flips(active.shape)
        return plan._replace(
            pair=Flips(*(jnp.where(pick(active, plan.slots), side, 0.0) for side in plan.pair)),
            others=Flips(*(jnp.where(active, side, 0.0) for side in others)),
        )

    def _packed_means(self, round_: Round) -> Int[Array, "rows trials"] | None:
        """A CPU looks the rows' means up once a round, and not in each class of each segment."""
        if self.with_likelihood or not form.on_cpu():
            return None
        size = self.game.clock(round_.number, jnp.int32(0)).size
        return map_rows(self.ranking.packed_at, size, round_.rows.ranks)

    def _with_segment(self, places: Any, means: Array | None, clock: Clock, before: Round) -> Round:
        plan, rows = self.plan(before, clock, places), before.rows
        after, drawn = self._under(plan, clock, before, means)
        ones, left = drawn.ones, after.budget_left
        if plan.allowances is not None:
            pulls = drawn.pulls - rows.pulls if places is None else clock.pulls_of(places)  # type: ignore[operator]
            flips = plan.allowances.made(ones - rows.totals, pulls)
            ones, left = ones + flips, left - abs(flips).sum(0, keepdims=True, dtype=jnp.int32)
        pulls = None if rows.pulls is None else drawn.pulls
        return after._replace(rows=Rows(rows.ranks, ones, pulls), budget_left=left)

    def _under(
        self, plan: FlipPlan, clock: Clock, before: Round, means: Array | None = None
    ) -> tuple[Round, Drawn]:
        """The round with a segment's spend and likelihood, and what the plan's arms drew."""
        game, rows, likelihood = self.game, before.rows, before.likelihood
        reach = Reach.of(
            plan.while_funded(before.budget_left),
            rows.ranks if means is None else means,
            self.ranking.means_at if means is None else Coin.unpacked,
            clock.size,
            pull_known=game.pull_known,
            differentiable=likelihood is not None,
        )
        segment = Segment(
            streams=self.streams,
            clock=clock,
            time=clock.phase * game.segments + clock.segment,
            is_whole_phase=game.segments == 1,
            reach=reach.without_gradient(),
            differentiable_reach=None if likelihood is None else reach,
            needs_pulls=rows.pulls is not None,
            pull_known=game.pull_known,
            flips_left=plan.payable(before.budget_left),
            earlier=(rows.totals, rows.pulls) if self.draws_every_row else (None, None),
            pull_chances=before.chances,
        )
        drawn = self._allocation.draw_reached(segment)
        if likelihood is not None:
            likelihood = likelihood._replace(log=likelihood.log + drawn.log_likelihood)
        left = before.budget_left - (segment.flips_left - drawn.flips_left)
        return before._replace(budget_left=left, likelihood=likelihood), drawn

    def _with_unreached(self, round_: Round, pair: Rows, steps: Int[Array, "1 trials"]) -> Rows:
        """The attack never looks at the other arms, so one draw covers their whole phase.

        `pair` has the slots of the attack's own arms in place of their ranks.
        """
        game, phase, ranks = self.game, round_.number, round_.rows.ranks
        clock, lane_word = (
            game.clock(phase, jnp.int32(0)),
            partial(self.streams.word, Use.LANES, phase),
        )
        draw, start = self._allocation.unreached(lane_word, clock, len(ranks), steps, pair.ranks)
        hashed = partial(self.streams.at, Use.UNTOUCHED, phase)

        def draw_band(band: Band, words: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            (sums, state), is_paired = carry, [band.numbers == slot[None] for slot in pair.ranks]
            skipped = reduce(jnp.logical_or, is_paired, band.numbers >= clock.size)

            def in_first_phase() -> tuple[Array, Any]:
                """Every trial still has the same arms, so the trials share some of the work."""
                shared = jnp.minimum(band.numbers, game.arms - 1)
                return draw(words, self.ranking.packed_at(shared), skipped, state)

            def in_any_phase() -> tuple[Array, Any]:
                return draw(words, self.ranking.packed_at(band.of(ranks)), skipped, state)

            def added(sums: Array, of_pair: Array, drawn: Array) -> Array:
                drawn = choose(is_paired, [*of_pair[:, None], drawn])
                earlier = game.parts.score.carried(band.of(sums))
                return band.into(sums, drawn if earlier is None else earlier + drawn)

            pulls = None
            if pair.pulls is not None:  # A pull is a 1 of an arm that always shows 1.
                pulls, state = draw(words.high, Coin.of(jnp.float32(1)).packed(), skipped, state)
                ones = packed_binomial(words.low, pulls, self.ranking.packed_at(band.of(ranks)))
            elif game.phases == 1:
                ones, state = in_first_phase()
            elif game.parts.allocation.equal_pulls and game.instances is None:
                ones, state = form.shortcut(phase == 0, in_first_phase, in_any_phase)
            else:
                ones, state = in_any_phase()
            return jax.tree.map(added, sums, pair[1:], (ones, pulls)), state

        def with_two_words(band: Band, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            return draw_band(band, both_words(lambda: hashed(band.numbers)), carry)

        first = round_.rows[1:], start
        if pair.pulls is None:
            sums, _ = over_rows_with_words(len(ranks), clock.size, hashed, draw_band, first)
        else:
            sums, _ = over_rows(len(ranks), clock.size, with_two_words, first)
        return Rows(ranks, *sums)

    @property
    def _allocation(self) -> ModuleType:
        return block_pulls if self.game.policy.foreseeable else random_pulls


def _no_flips(shape: tuple[int, ...]) -> Flips:
    return Flips(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))
