"""A scan over phases, for a tile of trials at once. Arrays have trials on their last axis."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.base import Clock
from jaxbai.adversaries.planned import Flips, Plan, Standing
from jaxbai.amount import Amount
from jaxbai.engine.counts import block_pulls, random_pulls
from jaxbai.engine.counts.chances import Chances, reached_chances
from jaxbai.engine.counts.ranking import Ranking
from jaxbai.engine.counts.segment import Segment
from jaxbai.engine.game import Game, Played, Record
from jaxbai.learners.allocation import Blocks, RandomPulls
from jaxbai.sampling.bits import Stream, Use
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.rows import pick, row, row_numbers, with_row
from jaxbai.sampling.top import keep_top, top_row

_NUMERICS = {RandomPulls: random_pulls, Blocks: block_pulls}


class Field(NamedTuple):
    """The trials' state. The active arms fill the first slots, by falling true mean."""

    ranks: Int[Array, "slots trials"]
    totals: Int[Array, "slots trials"]
    pulls: Int[Array, "slots trials"] | None
    flips_left: Int[Array, " trials"]
    log_likelihood: Float[Array, " trials"] | None

    @staticmethod
    def start(game: Game, trials: int, scored: bool = False) -> "Field":
        ranks = jnp.broadcast_to(row_numbers(game.arms), (game.arms, trials))
        flips = jnp.full(trials, game.budget.whole, jnp.int32)
        log_likelihood = jnp.zeros(trials, jnp.float32) if scored else None
        pulls = jnp.zeros_like(ranks) if game.parts.score.needs_pulls else None
        return Field(ranks, jnp.zeros_like(ranks), pulls, flips, log_likelihood)


def play(game: Game, streams: Stream, record: bool, scored: bool = False) -> Played:
    """One trial for each stream. If `scored`, `extra` is a differentiable log-likelihood."""
    ranking = Ranking.of(game)

    def play_phase(field: Field, phase: Array) -> tuple[Field, Any]:
        drawn = draw_phase(game, ranking, streams, field, phase)
        entry = (
            (drawn.ranks, drawn.totals, drawn.pulls, field.flips_left - drawn.flips_left)
            if record
            else None
        )
        return shrink(game, streams, drawn, phase), entry

    start = Field.start(game, len(streams.high), scored)
    end, entries = lax.scan(play_phase, start, jnp.arange(game.phases, dtype=jnp.int32))
    arm = ranking.arm(streams, end.ranks[0])
    spent = Amount(start.flips_left - end.flips_left, jnp.zeros_like(arm))
    kept = (
        _record(game, ranking.every_arm(streams, end.ranks[0], arm), *entries) if record else None
    )
    return Played(arm, spent, kept, end.log_likelihood)


def segment_chances(
    game: Game, ranking: Ranking, field: Field, clock: Clock
) -> tuple[Int[Array, "leads trials"], Chances]:
    """The leads' slots, and the chances of the arms that the attack reaches."""
    adversary = game.planned

    def plan_one(ranks: Array, totals: Array, flips_left: Array) -> Plan:
        return adversary.plan(
            Standing(clock, ranking.means, ranking.target, ranks, totals, flips_left)
        )

    plan = jax.vmap(plan_one, -1, -1)(field.ranks, field.totals, field.flips_left)
    if plays_every_slot(game) and plan.others is None:
        plan = plan._replace(others=Flips(*jnp.zeros((2, *field.ranks.shape), jnp.float32)))
    lead_means = [ranking.means_at(pick(field.ranks, slot)) for slot in plan.slots]
    means = ranking.means_at(field.ranks)
    return plan.slots, reached_chances(plan, lead_means, means, clock.size, game.pull_known)


def draw_phase(
    game: Game, ranking: Ranking, streams: Stream, field: Field, phase: Int[Array, ""]
) -> Field:
    """The field at the end of a phase, before any arm is dropped."""
    score, pulls = game.parts.score, _NUMERICS[type(game.parts.allocation)]
    every_slot, scored = plays_every_slot(game), field.log_likelihood is not None

    def play_segment(field: Field, number: Array) -> tuple[Field, Any]:
        clock, time = game.clock(phase, number), phase * game.segments + number
        slots, reached = segment_chances(game, ranking, field, clock)
        segment = Segment(
            streams,
            clock,
            time,
            reached,
            every_slot,
            score.needs_pulls,
            game.pull_known,
            field.flips_left,
        )
        drawn = pulls.draw_reached(segment, scored)
        field = field._replace(flips_left=drawn.flips_left)
        if scored:
            field = field._replace(log_likelihood=field.log_likelihood + drawn.log_likelihood)
        if field.pulls is not None:
            field = field._replace(pulls=field.pulls + drawn.pulls)
        if every_slot:
            return field._replace(totals=field.totals + drawn.ones), None
        return field, (slots, drawn.ones, drawn.unreached_steps)

    field, leads = lax.scan(play_segment, field, jnp.arange(game.segments, dtype=jnp.int32))
    if every_slot:
        return field
    # The attack never looked at the other arms, so one draw covers all their segments.
    slots, lead_ones, steps = leads[0][0], *(x.sum(0, dtype=jnp.int32) for x in leads[1:])

    def slot_row(slot: Array) -> tuple[Coin, Array]:
        """The slot's mean, or 0 for a lead, and the ones that it has already."""
        mean, ones = ranking.means_at(row(field.ranks, slot)), jnp.int32(0)
        for lead, count in zip(slots, lead_ones, strict=True):
            is_lead = lead == slot
            mean = Coin(jnp.where(is_lead, 0.0, mean.heads), jnp.where(is_lead, 1.0, mean.tails))
            ones = jnp.where(is_lead, count, ones)
        return mean, ones

    clock = game.clock(phase, jnp.int32(0))
    draw, state = pulls.unreached(clock, steps, len(slots))

    def draw_slot(slot: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        (totals, state), (mean, ones) = carry, slot_row(slot)
        count, state = draw(streams.word(Use.UNTOUCHED, phase, slot), mean, state)
        earlier = score.carried(row(field.totals, slot))
        return with_row(totals, slot, ones + count + (0 if earlier is None else earlier)), state

    totals, _ = lax.fori_loop(jnp.int32(0), clock.size, draw_slot, (field.totals, state))
    return field._replace(totals=totals)


def shrink(game: Game, streams: Stream, field: Field, phase: Int[Array, ""]) -> Field:
    """The field at the start of the next phase."""
    clock = game.clock(phase, jnp.int32(0))

    def tie_word(slot: Array) -> Array:
        return streams.word(Use.TIES, phase, slot)

    score, sums = game.parts.score, (field.totals, field.pulls)
    scores, *_ = score.keys(Amount(field.totals, jnp.zeros_like(field.totals)), field.pulls)
    if game.phases == 1:
        winner = top_row(scores, tie_word(jnp.int32(0)))
        return field._replace(ranks=with_row(field.ranks, 0, winner))
    cargo = field.ranks, score.carried(sums)
    ranks, carried = keep_top(scores, clock.size, clock.keep, tie_word, cargo)
    # Where only the leads are reached, the next phase overwrites every live total.
    blank = jax.tree.map(jnp.zeros_like, sums) if plays_every_slot(game) else sums
    totals, pulls = carried or blank
    return field._replace(ranks=ranks, totals=totals, pulls=pulls)


def plays_every_slot(game: Game) -> bool:
    """Whether each segment draws every arm, and not just the attack's victim and rival."""
    attack = game.planned
    lacks_rival = 1 in game.sizes[:-1]
    reads_all = attack.reads_history(game.arms) or game.parts.score.needs_pulls
    return attack.reaches_all or reads_all or lacks_rival


def _record(
    game: Game,
    arm_at_rank: Int[Array, "trials ranks"],
    ranks: Int[Array, "phases slots trials"],
    totals: Int[Array, "phases slots trials"],
    pulls: Int[Array, "phases slots trials"] | None,
    spent: Int[Array, "phases trials"],
) -> Record:
    parts = game.parts

    def one(arm_at_rank: Array, phase: Array, ranks: Array, totals: Array, pulls: Any) -> Array:
        live = jnp.arange(game.arms, dtype=jnp.int32) < parts.schedule.size(phase)
        scores = parts.scores(Amount(totals, 0 * totals), pulls, phase, game.horizon)
        arms = jnp.where(live, arm_at_rank[ranks], game.arms)
        return jnp.full(game.arms, jnp.nan, jnp.float32).at[arms].set(scores, mode="drop")

    every = jax.vmap(jax.vmap(one, (None, 0, 0, 0, 0)), (0, None, -1, -1, -1))
    scores = every(arm_at_rank, jnp.arange(game.phases, dtype=jnp.int32), ranks, totals, pulls)
    return Record(~jnp.isnan(scores), scores, Amount(spent.T, jnp.zeros_like(spent.T)).value())
