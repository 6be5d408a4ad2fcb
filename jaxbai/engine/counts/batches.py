"""A scan over a batched learner's batches, for a tile of trials at once.

Any arm may come back into play, so a row is simply an arm, in the user's order.
"""

from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.planned import Flips, Plan
from jaxbai.bandits.amount import Amount
from jaxbai.engine.counts import random_pulls
from jaxbai.engine.counts.chances import Reach
from jaxbai.engine.counts.segment import Segment
from jaxbai.engine.game import Game, Played, Record
from jaxbai.learners.batched import InEqualBatches, Seen
from jaxbai.learners.policy import are_chances
from jaxbai.sampling import form
from jaxbai.sampling.bits import Stream, Use
from jaxbai.sampling.rows import look_up, pick, row_numbers

_each = partial(jax.vmap, in_axes=-1, out_axes=-1)


class _Trials(NamedTuple):
    """What changes during the trials of a tile.

    Attributes:
        seen: the learner's state.
        flips_left: how many more steps the budget can corrupt.
        sound: whether every batch's chances so far were valid.
        log_likelihood: that of the draws so far, if a gradient is wanted.
    """

    seen: Seen
    flips_left: Int[Array, "1 trials"]
    sound: Bool[Array, " trials"]
    log_likelihood: Float[Array, " trials"] | None


def play(game: Game, streams: Stream, record: bool, with_likelihood: bool) -> Played:
    policy, count = cast(InEqualBatches, game.learner), len(streams.high)

    def start(stream: Stream) -> tuple[Seen, Any]:
        attack = game.planned.begin_trial(stream.at(Use.START, 1).key(), game.bandit.coins)
        return policy.nothing_seen(game.arms, game.horizon), attack._replace(plan=None)

    def open_batch(seen: Seen, stream: Stream) -> Seen:
        return policy.opened(seen, stream.key())

    def play_batch(trials: _Trials, batch: Int[Array, ""]) -> tuple[_Trials, Record | None]:
        opening = open_batch if policy.allocates_tiles else _each(open_batch)
        seen = form.fenced(batch, lambda: opening(trials.seen, streams.at(Use.LEARNER, batch)))
        before = trials._replace(seen=seen, sound=trials.sound & are_chances(seen.chances))
        segments = jnp.arange(game.segments, dtype=jnp.int32)
        after = lax.scan(partial(_play_segment, game, streams, attack, batch), before, segments)[0]
        entry = None
        if record:
            active, _, scores, *_ = _each(lambda seen: policy.progress(seen, game.arms))(after.seen)
            spent = Amount((before.flips_left - after.flips_left)[0], jnp.zeros(count, jnp.int32))
            entry = Record(active, jnp.where(active, scores, jnp.nan), spent.value())
        return after._replace(seen=_each(policy.closed)(after.seen)), entry

    def named_arm(seen: Seen, stream: Stream) -> Int[Array, ""]:
        return jnp.asarray(policy.recommend(seen, stream.at(Use.END).key()), jnp.int32)

    seen, attack = _each(start)(streams)
    flips = jnp.full((1, count), game.budget.whole, jnp.int32)
    log_likelihood = jnp.zeros(count, jnp.float32) if with_likelihood else None
    first = _Trials(seen, flips, jnp.ones(count, bool), log_likelihood)
    end, entries = lax.scan(play_batch, first, jnp.arange(game.phases, dtype=jnp.int32))
    arm = _each(named_arm)(end.seen, streams)
    arm = jnp.where(end.sound & (arm >= 0) & (arm < game.arms), arm, -1)
    spent = Amount(game.budget.whole - end.flips_left[0], jnp.zeros_like(arm))
    kept = jax.tree.map(lambda by_batch: jnp.moveaxis(by_batch, -1, 0), entries)
    return Played(arm, spent, kept, end.log_likelihood)


def _play_segment(
    game: Game, streams: Stream, attack: Any, batch: Array, trials: _Trials, number: Array
) -> tuple[_Trials, None]:
    policy, clock, seen = cast(InEqualBatches, game.learner), game.clock(batch, number), trials.seen

    def plan_one(attack: Any, seen: Seen, flips_left: Int[Array, ""]) -> Plan:
        return game.planned.plan_by_arm(attack, clock, policy.progress(seen, game.arms), flips_left)

    plan = _among_active(_each(plan_one)(attack, seen, trials.flips_left[0]), seen.chances > 0)
    if (stopped := policy.has_stopped(seen)) is not None:
        clock = clock._replace(stop=jnp.where(stopped, clock.start, clock.stop)[None])
    with_likelihood, coins = trials.log_likelihood is not None, game.bandit.coins
    clock = clock._replace(size=jnp.int32(game.arms))
    reach = Reach.of(
        plan.while_funded(trials.flips_left),
        jnp.broadcast_to(row_numbers(game.arms), seen.pulls.shape),
        lambda arms: coins.map(lambda side: look_up(side, arms)),
        clock.size,
        pull_known=game.pull_known,
        differentiable=with_likelihood,
    )
    segment = Segment(
        streams=Stream(*(word[None] for word in streams)),
        clock=clock,
        time=batch * game.segments + number,
        is_whole_phase=game.segments == 1,
        reach=reach.without_gradient(),
        differentiable_reach=reach if with_likelihood else None,
        needs_pulls=True,
        pull_known=game.pull_known,
        flips_left=trials.flips_left,
        earlier=(None, None),
        pull_chances=lax.stop_gradient(seen.chances),
    )
    drawn = random_pulls.draw_reached(segment)
    assert drawn.pulls is not None
    seen = _each(policy.plus)(seen, Amount(drawn.ones, jnp.zeros_like(drawn.ones)), drawn.pulls)
    log_likelihood = jax.tree.map(jnp.add, trials.log_likelihood, drawn.log_likelihood)
    return _Trials(seen, drawn.flips_left, trials.sound, log_likelihood), None


def _among_active(plan: Plan, active: Bool[Array, "arms trials"]) -> Plan:
    """The plan for every arm, with no flips of those that can't be pulled."""
    others = plan.others or Flips(*jnp.zeros((2, *active.shape), jnp.float32))
    return plan._replace(
        leads=Flips(*(jnp.where(pick(active, plan.slots), side, 0.0) for side in plan.leads)),
        others=Flips(*(jnp.where(active, side, 0.0) for side in others)),
    )
