"""The steps engine: the game as it is defined, pull by pull, for any learner and adversary.

The engine alone counts the steps, clips rewards, charges the budget and draws the pull, so neither
player can cheat.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.base import Shifts, View
from jaxbai.adversaries.planned import Planned
from jaxbai.bandits.amount import ONE, Amount, from_units, to_units
from jaxbai.engine.game import Game, Played, Record
from jaxbai.errors import InputError
from jaxbai.sampling.bits import Stream, Use
from jaxbai.sampling.form import fenced


class _Trial(NamedTuple):
    """Everything that changes during a trial.

    Attributes:
        step: the step's number, which all the trials of a tile share.
        learner: the learner's state.
        referee: the rest.
    """

    step: Int[Array, ""]
    learner: Any
    referee: "_Referee"


class _Referee(NamedTuple):
    """The part of a trial that the learner doesn't see.

    Attributes:
        adversary: the attack's state.
        left: the budget that is left.
        last_arm, last_reward: the latest pull, and what it showed.
        sound: whether every pull and reward so far was valid.
    """

    adversary: Any
    left: Amount
    last_arm: Int[Array, ""]
    last_reward: Float[Array, ""]
    sound: Bool[Array, ""]


def play(game: Game, streams: Stream, record: bool) -> Played:
    """One trial for each stream. `extra` is the adversary's last state."""
    if not game.learner.plays_tiles:
        return jax.vmap(lambda stream: _play_trial(game, stream, record, lambda f: f))(streams)
    # The learner takes the whole tile, and the rest of the game is mapped over it piece by piece.
    played = _play_trial(game, streams, record, partial(jax.vmap, in_axes=-1, out_axes=-1))
    return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), played)


def _play_trial(game: Game, stream: Stream, record: bool, each: Callable[..., Any]) -> Played:
    """`each` turns a function of one trial into a function of all that `stream` stands for."""
    learner, adversary = game.learner, game.adversary
    of_learner, *of_referee = (stream.at(use) for use in (Use.LEARNER, Use.ADVERSARY, Use.REWARD))

    def play_step(_: Array, trial: _Trial) -> _Trial:
        step = trial.step
        arm = fenced(step, lambda: learner.pull(trial.learner, stream.at(Use.PULL, step)))
        referee = each(partial(_corrupt, game, step))(
            trial.referee, trial.learner, arm, *of_referee
        )
        if learner.plays_tiles:  # Otherwise each reward would be worked out again for each arm.
            referee = referee._replace(last_reward=fenced(step, lambda: referee.last_reward))
        reward = referee.last_reward > 0 if game.whole_costs else referee.last_reward
        key = _step_stream(of_learner, step).key()
        return _Trial(step + 1, learner.observe(trial.learner, key, arm, reward), referee)

    def play_phase(trial: _Trial, phase: Array) -> tuple[_Trial, Record | None]:
        def play_segment(segment: Array, trial: _Trial) -> _Trial:
            clock = game.clock(phase, segment)

            def begin(referee: _Referee, state: Any) -> _Referee:
                seen = clock, learner.progress(state, game.arms), referee.left.whole
                return referee._replace(adversary=adversary.begin_segment(referee.adversary, *seen))

            trial = trial._replace(referee=each(begin)(trial.referee, trial.learner))
            stop = jnp.minimum(clock.stop, clock.start + (game.horizon - trial.step))
            return lax.fori_loop(clock.start, stop, play_step, trial)

        def close(stream: Stream, state: Any, spent: Amount) -> tuple[Any, Record | None]:
            active, _, scores, *_ = learner.progress(state, game.arms)
            entry = Record(active, jnp.where(active, scores, jnp.nan), spent.value())
            closed = learner.close_phase(state, stream.at(Use.TIES, phase).key())
            return closed, entry if record else None

        after = lax.fori_loop(0, game.segments, lambda n, t: play_segment(jnp.int32(n), t), trial)
        spent = trial.referee.left.minus(after.referee.left)
        closed, entry = each(close)(stream, after.learner, spent)
        return after._replace(learner=closed), entry

    def start(stream: Stream) -> tuple[Any, _Referee]:
        state = learner.init(stream.at(Use.START, 0).key(), game.arms, game.horizon)
        attack = adversary.begin_trial(stream.at(Use.START, 1).key(), game.bandit.coins)
        return state, _Referee(attack, game.budget, jnp.int32(-1), jnp.float32(0), jnp.bool_(True))

    def named_arm(stream: Stream, state: Any, sound: Array) -> Array:
        arm = jnp.asarray(learner.recommend(state, stream.at(Use.END).key()), jnp.int32)
        return jnp.where(sound & (arm >= 0) & (arm < game.arms), arm, -1)

    phases = jnp.arange(game.phases, dtype=jnp.int32)
    end, entries = lax.scan(play_phase, _Trial(jnp.int32(0), *each(start)(stream)), phases)
    arm = each(named_arm)(stream, end.learner, end.referee.sound)
    return Played(arm, game.budget.minus(end.referee.left), entries, end.referee.adversary)


def _step_stream(own: Stream, step: Int[Array, ""]) -> Stream:
    """Threefry's outputs under consecutive keys are as independent as under hashed ones."""
    return Stream(own.high, own.low + step.astype(jnp.uint32))


def _corrupt(
    game: Game,
    step: Int[Array, ""],
    before: _Referee,
    learner_state: Any,
    arm: Int[Array, ""],
    of_adversary: Stream,
    of_rewards: Stream,
) -> _Referee:
    """One step's rewards, their corruption and its cost. `last_reward` is what `arm` shows."""
    probabilities = game.learner.select(learner_state).astype(jnp.float32)
    may_pull = game.learner.may_pull(learner_state)
    if game.rules.sees_pull:
        may_pull = jnp.arange(game.arms, dtype=jnp.int32) == arm
        probabilities = may_pull.astype(jnp.float32)
    view = View(
        step=step,
        horizon=game.horizon,
        budget_left=before.left.value(),
        probabilities=probabilities,
        may_pull=may_pull,
        last_arm=before.last_arm,
        last_reward=before.last_reward,
        _bandit=game.bandit,
        _reward_stream=_step_stream(of_rewards, step),
    )
    key = _step_stream(of_adversary, step).key()
    adversary, wish = game.adversary.corrupt(before.adversary, key, view)
    if isinstance(game.adversary, Planned) and game.whole_costs:
        # The library's own code made these flips, so checking them would only draw rewards again.
        arms, shifts = wish[0], to_units(wish[1])
    else:
        arms, shifts = _allowed(wish, view)
    cost = (
        Amount.total(abs(shifts))
        if game.rules.cost == "sum"
        else Amount.carried(0, abs(shifts).max())
    )
    left = before.left.minus(cost)
    covered = left.whole >= 0
    # An arm that is listed twice moves by one shift at most, as that is all that `max` charges.
    mine = jnp.where(covered & (arms == arm), shifts, 0)
    drawn = view.rewards_of(arm)
    shown = to_units(drawn) + jnp.where(mine.max() > 0, mine.max(), mine.min())
    after = _Referee(
        adversary=adversary,
        left=left.where(covered, before.left),
        last_arm=arm,
        last_reward=jnp.float32(shown > 0) if game.whole_costs else from_units(shown),
        sound=before.sound & (arm >= 0) & (drawn >= 0) & (drawn <= 1),
    )
    if (stopped := game.learner.has_stopped(learner_state)) is None:
        return after
    return jax.tree.map(partial(lax.select, stopped), before, after)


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
