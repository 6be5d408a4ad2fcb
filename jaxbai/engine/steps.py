"""The steps engine: the game as it is defined, pull by pull, for any learner and adversary.

The engine alone counts the steps, clips rewards, charges the budget and draws the pull, so neither
player can cheat.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.base import Shifts, View
from jaxbai.adversaries.strategy import Clock, attack_keys
from jaxbai.bandits.amount import ONE, Amount, from_units, to_units
from jaxbai.engine.across import across_trials
from jaxbai.engine.game import Game, Likelihood, Played, Record
from jaxbai.errors import InputError
from jaxbai.inputs.gradients import accounted_for
from jaxbai.sampling.bits import Stream, Use
from jaxbai.sampling.form import fenced

_NARROW, _STRETCH, _TRIALS = 32, 64, "trials of a tile"


class Trial(NamedTuple):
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
        results: each arm's pulls and shown total, if the attack reads them.
        sound: whether every pull and reward so far was valid.
        likelihood: that of the pulls so far, if a gradient is wanted.
    """

    adversary: Any
    left: Amount
    last_arm: Int[Array, ""]
    last_reward: Float[Array, ""]
    results: tuple[Int[Array, " arms"], Amount] | None
    sound: Bool[Array, ""]
    likelihood: Likelihood | None


class Match:
    """The moves of a game on one stream, from which `play` and `Environment` both build a trial.

    With `is_tile` the stream stands for a tile of trials, which the learner takes at once. The rest
    of the game is mapped over it piece by piece. What the adversary sees of a step comes from
    `shown`, if that had to be drawn earlier.
    """

    def __init__(
        self, game: Game, stream: Stream, is_tile: bool = False, shown: Stream | None = None
    ) -> None:
        self.game, self.stream, self.learner = game, stream, game.learner
        self.each: Any = across_trials if is_tile else lambda f: f
        self.each_learner: Any = (lambda f: f) if self.learner.plays_tiles else self.each
        self.of_learner, self.of_adversary = stream.at(Use.LEARNER), stream.at(Use.ADVERSARY)
        self.of_rewards = (shown or stream).at(Use.REWARD)
        self.pull_stream = shown if shown and game.rules.sees_pull else stream
        self.nudge_signs = None if game.nudges is None else game.nudges.signs(game.bandit.means)

    def start(self, with_likelihood: bool = False) -> Trial:
        game, none, zero = self.game, Amount.zeros((self.game.arms,)), jnp.float32(0)
        results = (none.whole, none) if game.adversary.reads_results else None
        likelihood = Likelihood(zero, zero) if with_likelihood else None

        def one(stream: Stream) -> tuple[Any, _Referee]:
            state = self.learner.init(stream.at(Use.START, 0).key(), game.arms, game.horizon)
            attack = game.adversary.begin_trial(attack_keys(stream), game.bandit.coins)
            so_far = jnp.int32(-1), zero, results, jnp.bool_(True), likelihood
            return state, _Referee(attack, game.budget, *so_far)

        return Trial(jnp.int32(0), *self.each(one)(self.stream))

    def begin_segment(self, trial: Trial, clock: Clock) -> Trial:
        def one(referee: _Referee, state: Any) -> _Referee:
            left = referee.left
            flips = left.whole if self.game.whole_flips else left.whole + jnp.sign(left.units)
            seen = clock, self.game.progress(state), flips
            return referee._replace(
                adversary=self.game.adversary.begin_segment(referee.adversary, *seen)
            )

        return trial._replace(referee=self.each(one)(trial.referee, trial.learner))

    def play_step(self, trial: Trial) -> Trial:
        step, arm = trial.step, self._pull(trial)
        referee = self.each(partial(self._corrupt, step))(
            trial.referee, trial.learner, arm, self.of_adversary, self.of_rewards
        )
        if self.learner.plays_tiles:  # Otherwise each reward would be worked out for each arm.
            referee = referee._replace(last_reward=fenced(step, lambda: referee.last_reward))
        reward = referee.last_reward > 0 if self.game.whole_costs else referee.last_reward
        key = _step_stream(self.of_learner, step).key()
        state = self.each_learner(self.learner.observe)(trial.learner, key, arm, reward)
        return Trial(step + 1, state, referee)

    def view(self, trial: Trial) -> View:
        """What the adversary sees before the next step of a single trial."""
        return self._view(
            trial.step, trial.referee, trial.learner, self._pull(trial), self.of_rewards
        )

    def close_phase(self, trial: Trial, phase: Int[Array, ""]) -> Trial:
        def one(stream: Stream, state: Any) -> Any:
            return self.learner.close_phase(state, stream.at(Use.TIES, phase).key())

        return trial._replace(learner=self.each(one)(self.stream, trial.learner))

    def named_arm(self, trial: Trial) -> Int[Array, "*trials"]:
        """The learner's answer, or -1 if the trial was invalid."""

        def one(stream: Stream, state: Any, referee: _Referee) -> Array:
            log_likelihood = accounted_for(self.game.adversary.log_likelihood(referee.adversary))
            sound = referee.sound & ~jnp.isnan(log_likelihood)
            arm = jnp.asarray(self.learner.recommend(state, stream.at(Use.END).key()), jnp.int32)
            return jnp.where(sound & (arm >= 0) & (arm < self.game.arms), arm, -1)

        return self.each(one)(self.stream, trial.learner, trial.referee)

    def _pull(self, trial: Trial) -> Int[Array, "*trials"]:
        def draw() -> Array:
            stream = self.pull_stream.at(Use.PULL, trial.step)
            return self.each_learner(self.learner.pull)(trial.learner, stream)

        return accounted_for(fenced(trial.step, draw))

    def _view(
        self, step: Array, referee: _Referee, learner_state: Any, arm: Array, of_rewards: Stream
    ) -> View:
        game, learner = self.game, self.learner
        probabilities = learner.select(learner_state).astype(jnp.float32)
        rough = learner.rough_chances(learner_state).astype(jnp.float32)
        may_pull = accounted_for(learner.may_pull(learner_state))
        if game.rules.sees_pull:
            may_pull = jnp.arange(game.arms, dtype=jnp.int32) == arm
            probabilities = may_pull.astype(jnp.float32)
        pulls, totals = referee.results or (None, None)
        return View(
            step=step,
            horizon=game.horizon,
            budget_left=referee.left.value(),
            probabilities=probabilities,
            may_pull=may_pull,
            last_arm=referee.last_arm,
            last_reward=referee.last_reward,
            pulls=pulls,  # type: ignore[arg-type]
            _totals=totals,  # type: ignore[arg-type]
            _rough_chances=rough,
            _sees_pull=game.rules.sees_pull,
            _bandit=game.bandit,
            _reward_stream=_step_stream(of_rewards, step),
        )

    def _corrupt(
        self,
        step: Int[Array, ""],
        before: _Referee,
        learner_state: Any,
        arm: Int[Array, ""],
        of_adversary: Stream,
        of_rewards: Stream,
    ) -> _Referee:
        """One step's rewards, their corruption and its cost. `last_reward` is what `arm` shows."""
        game, view = self.game, self._view(step, before, learner_state, arm, of_rewards)
        key = _step_stream(of_adversary, step).key()
        adversary, wish = game.adversary.corrupt(before.adversary, key, view)
        if game.whole_flips or (game.bandit.binary and game.adversary.keeps_bounds):
            # The library's own code made these shifts, so checking them would only draw again.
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
        if game.nudges is not None and self.nudge_signs is not None:
            shown = jnp.clip(shown + game.nudges.size * self.nudge_signs[arm], 0, ONE)
        after = before._replace(
            adversary=adversary,
            left=left.where(covered, before.left),
            last_arm=arm,
            last_reward=jnp.float32(shown > 0) if game.whole_costs else from_units(shown),
            sound=before.sound & (arm >= 0) & (drawn >= 0) & (drawn <= 1),
        )
        pulled = jnp.int32(jnp.arange(game.arms, dtype=jnp.int32) == arm)
        if before.results is not None:
            pulls, (whole, units) = before.results
            totals = Amount.carried(whole, units + pulled * shown)
            after = after._replace(results=(pulls + pulled, totals))
        if before.likelihood is not None:
            chances = self.learner.select(learner_state).astype(jnp.float32)
            after = after._replace(likelihood=before.likelihood.with_pulls(pulled, chances))
        if (stopped := self.learner.has_stopped(learner_state)) is None:
            return after
        return jax.tree.map(partial(lax.select, stopped), before, after)


def play(game: Game, streams: Stream, record: bool, likelihood_steps: int | None = None) -> Played:
    """One trial for each stream. For a `Likelihood`, give a horizon that isn't traced."""
    if not (game.learner.plays_tiles or (likelihood_steps is None and _is_narrow(game, streams))):
        play_one = partial(_play, record=record, likelihood_steps=likelihood_steps)
        return jax.vmap(lambda one: play_one(Match(game, one)), axis_name=_TRIALS)(streams)
    played = _play(Match(game, streams, is_tile=True), record, likelihood_steps)
    return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), played)


def _is_narrow(game: Game, streams: Stream) -> bool:
    """Whether a step reads all of a few short arrays, for which a CPU wants `across_trials`."""
    if not game.on_cpu or game.learner.in_batches or game.arms > _NARROW:
        return False
    start = jax.eval_shape(Match(game, Stream(*(word[0] for word in streams))).start)
    return max(leaf.size for leaf in jax.tree.leaves(start)) <= _NARROW


def _play(match: Match, record: bool, likelihood_steps: int | None) -> Played:
    game = match.game
    loop = lax.fori_loop if likelihood_steps is None else partial(_reversible, likelihood_steps)
    if game.learner.may_stop and likelihood_steps is None:
        loop = partial(_until_all_stop, match)

    def play_phase(before: Trial, phase: Array) -> tuple[Trial, Any]:
        def play_segment(segment: Array, trial: Trial) -> Trial:
            clock = game.clock(phase, jnp.int32(segment))
            stop = jnp.minimum(clock.stop, clock.start + (game.horizon - trial.step))
            trial = match.begin_segment(trial, clock)
            return loop(clock.start, stop, lambda _, trial: match.play_step(trial), trial)

        def entry(state: Any, spent: Amount) -> Record:
            active, _, scores, *_ = game.learner.progress(state, game.arms)
            return Record(active, jnp.where(active, scores, jnp.nan), spent.value())

        after = lax.fori_loop(0, game.segments, play_segment, before)
        spent = before.referee.left.minus(after.referee.left)
        kept = match.each(entry)(after.learner, spent) if record else None
        return match.close_phase(after, phase), (spent.value(), kept)

    start = match.start(with_likelihood=likelihood_steps is not None)
    end, (spent, kept) = lax.scan(play_phase, start, jnp.arange(game.phases, dtype=jnp.int32))
    extra, of_pulls = end.referee.adversary, end.referee.likelihood
    if of_pulls is not None:
        extra = of_pulls._replace(log=of_pulls.log + game.adversary.log_likelihood(extra))
    stop = game.learner.stop(end.learner) if game.learner.may_stop else None
    in_all = game.budget.minus(end.referee.left)
    return Played(match.named_arm(end), in_all, spent, kept, extra, stop)


def _until_all_stop(
    match: Match, start: Array, stop: Array, body: Callable[[Array, Trial], Trial], trial: Trial
) -> Trial:
    """`lax.fori_loop`, which ends soon after every trial of the tile has stopped."""

    def is_open(state: tuple[Array, Trial]) -> Bool[Array, ""]:
        going = jnp.int32(~match.learner.stop(state[1].learner).stopped)
        return (state[0] < stop) & ((going.max() if going.ndim else lax.pmax(going, _TRIALS)) > 0)

    def stretch(state: tuple[Array, Trial]) -> tuple[Array, Trial]:
        end = state[0] + jnp.minimum(_STRETCH, stop - state[0])
        return end, lax.fori_loop(state[0], end, body, state[1])

    return lax.while_loop(is_open, stretch, (start, trial))[1]


def _reversible(
    most: int, start: Array, stop: Array, body: Callable[[Array, Trial], Trial], trial: Trial
) -> Trial:
    """`lax.fori_loop` of at most `most` turns, in a form that reverse mode can cross.

    It keeps about √most trials, and plays the steps between them again.
    """
    width = math.isqrt(most) + 1
    offsets = jnp.arange(width, dtype=jnp.int32)

    def if_due(advance: Callable[[Array, Trial], Trial]) -> Any:
        def turn(trial: Trial, number: Array) -> tuple[Trial, None]:
            return lax.cond(number < stop, advance, lambda _, same: same, number, trial), None

        return jax.checkpoint(turn)

    def stretch(first: Array, trial: Trial) -> Trial:
        return lax.scan(if_due(body), trial, first + offsets)[0]

    return lax.scan(if_due(stretch), trial, start + width * offsets)[0]


def _step_stream(own: Stream, step: Int[Array, ""]) -> Stream:
    """Threefry's outputs under consecutive keys are as independent as under hashed ones."""
    return Stream(own.high, own.low + step.astype(jnp.uint32))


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
