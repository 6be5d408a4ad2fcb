"""The steps engine: the game as it is defined, pull by pull, for any learner and adversary.

The engine alone counts the steps, clips rewards, charges the budget and draws the pull, so neither
player can cheat.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.base import Shifts, View
from jaxbai.amount import ONE, Amount, from_units, to_units
from jaxbai.engine.game import Game, Played, Record
from jaxbai.errors import InputError
from jaxbai.sampling.bits import Stream, Use
from jaxbai.sampling.fence import fenced


class _Table(NamedTuple):
    """Everything that changes during a trial."""

    step: Int[Array, ""]
    learner: Any
    adversary: Any
    left: Amount
    last_arm: Int[Array, ""]
    last_reward: Float[Array, ""]
    sound: Bool[Array, ""]


def play(game: Game, streams: Stream, record: bool) -> Played:
    """One trial for each stream. `extra` is the adversary's last state."""
    return jax.vmap(lambda stream: _trial(game, stream, record))(streams)


def _trial(game: Game, stream: Stream, record: bool) -> Played:
    learner, adversary = game.learner, game.adversary

    players = [stream.at(use) for use in (Use.LEARNER, Use.ADVERSARY)]

    def play_phase(table: _Table, phase: Array) -> tuple[_Table, Record | None]:
        def play_segment(segment: Array, table: _Table) -> _Table:
            clock, progress = game.clock(phase, segment), learner.progress(table.learner, game.arms)
            state = adversary.begin_segment(table.adversary, clock, progress, table.left.whole)
            table = table._replace(adversary=state)
            stop = jnp.minimum(clock.stop, clock.start + (game.horizon - table.step))
            return lax.fori_loop(
                clock.start, stop, lambda _, t: _step(game, stream, players, t), table
            )

        after = lax.fori_loop(jnp.int32(0), jnp.int32(game.segments), play_segment, table)
        active, _, scores = learner.progress(after.learner, game.arms)
        spent = table.left.minus(after.left).value()
        entry = Record(active, jnp.where(active, scores, jnp.nan), spent) if record else None
        closed = learner.close_phase(after.learner, stream.at(Use.TIES, phase).key())
        return after._replace(learner=closed), entry

    start = _Table(
        step=jnp.int32(0),
        learner=learner.init(stream.at(Use.START, 0).key(), game.arms, game.horizon),
        adversary=adversary.begin_trial(stream.at(Use.START, 1).key(), game.bandit.coins),
        left=game.budget,
        last_arm=jnp.int32(-1),
        last_reward=jnp.float32(0),
        sound=jnp.bool_(True),
    )
    end, entries = lax.scan(play_phase, start, jnp.arange(game.phases, dtype=jnp.int32))
    arm = jnp.asarray(learner.recommend(end.learner, stream.at(Use.END).key()), jnp.int32)
    arm = jnp.where(end.sound & (arm >= 0) & (arm < game.arms), arm, -1)
    return Played(arm, game.budget.minus(end.left), entries, end.adversary)


def _step_key(own: Stream, step: Int[Array, ""]) -> Array:
    """Threefry's outputs under consecutive keys are as independent as under hashed ones."""
    return Stream(own.high, own.low + step.astype(jnp.uint32)).key()


def _step(game: Game, stream: Stream, players: list[Stream], table: _Table) -> _Table:
    word = stream.word(Use.PULL, table.step)
    arm = fenced(table.step, lambda: game.learner.pull(table.learner, word))
    probabilities = game.learner.select(table.learner).astype(jnp.float32)
    if game.sees_pull:
        probabilities = (jnp.arange(game.arms, dtype=jnp.int32) == arm).astype(jnp.float32)
    view = View(
        step=table.step,
        horizon=game.horizon,
        budget_left=table.left.value(),
        probabilities=probabilities,
        last_arm=table.last_arm,
        last_reward=table.last_reward,
        _bandit=game.bandit,
        _reward_stream=fenced(table.step, lambda: stream.at(Use.REWARD, table.step)),
    )
    adversary, wish = game.adversary.corrupt(
        table.adversary, _step_key(players[1], table.step), view
    )
    arms, shifts = _allowed(wish, view)
    cost = Amount.total(abs(shifts)) if game.cost == "sum" else Amount.carried(0, abs(shifts).max())
    left = table.left.minus(cost)
    covered = left.whole >= 0
    # An arm that is listed twice moves by one shift at most, as that is all that `max` charges.
    mine = jnp.where(covered & (arms == arm), shifts, 0)
    drawn = view.rewards_of(arm)
    reward = from_units(to_units(drawn) + jnp.where(mine.max() > 0, mine.max(), mine.min()))
    return _Table(
        step=table.step + 1,
        learner=game.learner.observe(
            table.learner,
            _step_key(players[0], table.step),
            arm,
            reward > 0 if game.whole_costs else reward,
        ),
        adversary=adversary,
        left=left.where(covered, table.left),
        last_arm=arm,
        last_reward=reward,
        sound=table.sound & (arm >= 0) & (drawn >= 0) & (drawn <= 1),
    )


def _allowed(
    wish: Float[Array, " arms"] | Shifts, view: View
) -> tuple[Int[Array, " few"], Int[Array, " few"]]:
    """The arms and their shifts in units, cut so that rewards stay in [0, 1]."""
    every_arm = jnp.arange(len(view.means), dtype=jnp.int32)
    arms, amounts = map(jnp.asarray, wish if isinstance(wish, Shifts) else (every_arm, wish))
    if amounts.shape != arms.shape or arms.ndim != 1 or len(arms) > len(every_arm):
        raise InputError(
            f"The adversary's corruption has shape {amounts.shape}; return one amount for each "
            f"of the {len(every_arm)} arms."
        )
    arms = arms.astype(jnp.int32)
    rewards = to_units(view.rewards_of(arms))
    shifts = to_units(jnp.clip(jnp.nan_to_num(amounts.astype(jnp.float32)), -1, 1))
    return arms, jnp.clip(shifts, -rewards, ONE - rewards)
