"""The steps engine: the game as it is defined, pull by pull, for any learner and adversary.

The engine alone counts the steps, clips rewards, charges the budget and draws the pull, so neither
player can cheat.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.base import View
from jaxbai.adversaries.strategy import Clock, attack_keys
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.rewards import RewardModel
from jaxbai.bandits.sums import Amount
from jaxbai.engine.checkpoints import SoFar, noted
from jaxbai.engine.referee import Referee, after_pull, paid_for
from jaxbai.engine.results import Likelihood, Played, Record
from jaxbai.engine.simulation import Simulation
from jaxbai.goals import weakest
from jaxbai.inputs.gradients import accounted_for
from jaxbai.inputs.limits import MAX_HORIZON
from jaxbai.learners.foresight import known_numbers
from jaxbai.streams import Stream, Use
from jaxbai.xla.across import across_trials, trials_first
from jaxbai.xla.form import fenced

_NARROW = 32  # A state whose arrays are no longer than this is best kept across the trials.
_STRETCH = 64  # So many steps pass between two checks of whether every trial has stopped.
_TRIALS = "trials of a tile"


Mapper = Callable[[Callable[..., Any]], Callable[..., Any]]  # from one trial to those at hand


class Trial(NamedTuple):
    """Everything that changes during a trial.

    Attributes:
        step: the step's number, which all the trials of a tile share.
        learner: the learner's state.
        referee: the rest.
    """

    step: Int[Array, ""]
    learner: Any
    referee: Referee


class _Instance(NamedTuple):
    """A trial's arms, with what its steps need of them worked out once."""

    bandit: Bandit
    model: RewardModel
    table: Any
    nudges: Int[Array, " arms"] | None


class Match:
    """The moves of a game on one stream, from which `play` and `Environment` both build a trial.

    With `is_tile` the stream stands for a tile of trials, which the learner takes at once. The rest
    of the game is mapped over it piece by piece. What the adversary sees of a step comes from
    `shown`, if that had to be drawn earlier.
    """

    def __init__(
        self, game: Simulation, stream: Stream, is_tile: bool = False, shown: Stream | None = None
    ) -> None:
        self.game, self.stream, self.policy, self.is_tile = game, stream, game.policy, is_tile
        self.each: Mapper = across_trials if is_tile else lambda f: f
        self.each_learner: Mapper = (lambda f: f) if self.policy.plays_tiles else self.each
        self.of_learner, self.of_adversary = stream.at(Use.LEARNER), stream.at(Use.ADVERSARY)
        self.of_rewards = (shown or stream).at(Use.REWARD)
        self.pull_stream = shown if shown and game.threat.sees_pull else stream

        def instance(bandit: Bandit) -> _Instance:
            ties = game.nudges
            nudges = None if ties is None else ties.size * ties.signs(bandit.means)
            return _Instance(bandit, bandit._reward_model(), bandit._table(), nudges)

        # Each method that is mapped over the trials takes their own instances, or None.
        self.shared = instance(game.bandit)
        self.instances = game.instances and self.each(instance)(game.instances)

    def start(self, with_likelihood: bool = False) -> Trial:
        game, none, zero = self.game, Amount.zeros((self.game.arms,)), jnp.float32(0)
        keeps_results = game.strategy.reads_results or game.counts_pulls

        def one(stream: Stream, own_arms: _Instance | None) -> tuple[Any, Referee]:
            bandit, model, *_ = own_arms or self.shared
            referee = Referee(
                adversary=game.strategy.begin_trial(attack_keys(stream), bandit),
                left=model.funds(game.budget),
                last_arm=jnp.int32(-1),
                last_reward=zero,
                results=(none.whole, model.with_own_sums(none)) if keeps_results else None,
                sound=jnp.bool_(True),
                likelihood=Likelihood(zero, zero) if with_likelihood else None,
            )
            return self.policy.start(stream.at(Use.START, 0).key(), model, game.horizon), referee

        learner, referee = self.each(one)(self.stream, self.instances)
        learner = self.policy.for_tile(learner) if self.is_tile else learner
        return Trial(jnp.int32(0), learner, referee)

    def begin_segment(self, trial: Trial, clock: Clock) -> Trial:
        def one(referee: Referee, state: Any, own_arms: _Instance | None) -> Referee:
            game = self.game.on_instance(own_arms and own_arms.bandit)
            left = self.shared.model.to_plan_with(referee.left, game.whole_flips)
            planned = game.strategy.begin_segment(
                referee.adversary, clock, game.progress(state), left
            )
            return referee._replace(adversary=planned)

        return trial._replace(referee=self.each(one)(trial.referee, trial.learner, self.instances))

    def play_step(self, trial: Trial) -> Trial:
        step, arm = trial.step, self._pull(trial)
        referee = self.each(partial(self._corrupt, step))(
            trial.referee, trial.learner, arm, self.of_adversary, self.of_rewards, self.instances
        )
        reward = referee.last_reward > 0 if self.game.whole_costs else referee.last_reward
        if not self.policy.takes_centred_rewards:
            reward = (self.instances or self.shared).model.uncentred(reward)
        key = _step_stream(self.of_learner, step).key()
        state = self.each_learner(self.policy.observe)(trial.learner, key, arm, reward)
        return Trial(step + 1, state, referee)

    def view(self, trial: Trial) -> View:
        """What the adversary sees before the next step of a single trial."""
        step, state, referee = trial
        return self._view(step, referee, state, self._pull(trial), self.of_rewards, self.shared)

    def spent(self, before: Trial, after: Trial) -> Amount:
        return self.shared.model.spent(self.game.budget, before.referee.left, after.referee.left)

    def so_far(self, start: Trial, trial: Trial) -> SoFar:
        def one(stream: Stream, state: Any) -> Array:
            return self.policy.favourites(state, stream.at(Use.END).key(), self.game.top)

        favourites = self.each(one)(self.stream, trial.learner)
        return SoFar.of(self._means, favourites, self.spent(start, trial), self.arm_pulls(trial))

    def arm_pulls(self, trial: Trial) -> Int[Array, "arms *trials"] | None:
        results = trial.referee.results
        return results[0] if results and self.game.counts_pulls else None

    @property
    def _means(self) -> Float[Array, "arms *trials"]:
        return (self.instances or self.shared).model.means

    def close_phase(self, trial: Trial, phase: Int[Array, ""]) -> Trial:
        def one(stream: Stream, state: Any) -> Any:
            return self.policy.close_phase(state, stream.at(Use.TIES, phase).key())

        return trial._replace(learner=self.each(one)(self.stream, trial.learner))

    def answer(self, trial: Trial) -> tuple[Int[Array, "*trials"], Int[Array, "top *trials"]]:
        """The named arm of lowest mean, which is -1 if the trial was invalid, and all of them."""

        def one(stream: Stream, state: Any, referee: Referee) -> Array:
            log_likelihood = accounted_for(self.game.strategy.log_likelihood(referee.adversary))
            named = self.policy.named(state, stream.at(Use.END).key(), self.game.top)
            return jnp.where(referee.sound & ~jnp.isnan(log_likelihood), named, -1)

        named = self.each(one)(self.stream, trial.learner, trial.referee)
        return weakest(self._means, named), named

    def _pull(self, trial: Trial) -> Int[Array, "*trials"]:
        def draw() -> Array:
            stream = self.pull_stream.at(Use.PULL, trial.step)
            return self.each_learner(self.policy.pull)(trial.learner, stream)

        return accounted_for(draw() if self.policy.settles_pulls else fenced(draw))

    def _view(
        self,
        step: Array,
        referee: Referee,
        learner_state: Any,
        arm: Array,
        of_rewards: Stream,
        instance: _Instance,
    ) -> View:
        game, learner = self.game, self.policy
        probabilities = learner.select(learner_state).astype(jnp.float32)
        rough = learner.rough_chances(learner_state).astype(jnp.float32)
        may_pull = accounted_for(learner.may_pull(learner_state))
        if game.threat.sees_pull:
            may_pull = jnp.arange(game.arms, dtype=jnp.int32) == arm
            probabilities = may_pull.astype(jnp.float32)
        pulls, totals = referee.results or (None, None)

        def foresee(pulled: Array | None, reward: Array) -> Float[Array, " numbers"]:
            after = learner_state
            if pulled is not None:
                after = learner.observe(after, jax.random.key(0), pulled, reward)
            return known_numbers(learner, self.shared.model, game.horizon)(after)

        return View(
            step=step,
            horizon=game.horizon,
            budget_left=instance.model.available(referee.left),
            probabilities=probabilities,
            may_pull=may_pull,
            last_arm=referee.last_arm,
            last_reward=instance.model.uncentred(referee.last_reward, referee.last_arm >= 0),
            pulls=pulls,  # type: ignore[arg-type]
            _totals=totals,  # type: ignore[arg-type]
            _rough_chances=rough,
            top=game.top,
            _foresee=foresee if game.strategy.asks_learner else None,
            _sees_pull=game.threat.sees_pull,
            _bandit=instance.bandit,
            _model=instance.model,
            _table=instance.table,
            _reward_stream=_step_stream(of_rewards, step),
        )

    def _corrupt(
        self,
        step: Int[Array, ""],
        before: Referee,
        learner_state: Any,
        arm: Int[Array, ""],
        of_adversary: Stream,
        of_rewards: Stream,
        own_arms: _Instance | None,
    ) -> Referee:
        """One step's rewards, their corruption and its cost. `last_reward` is what `arm` shows."""
        game, instance = self.game, own_arms or self.shared
        view = self._view(step, before, learner_state, arm, of_rewards, instance)
        adversary, left, shift = before.adversary, before.left, None
        if not game.strategy.is_idle:
            key = _step_stream(of_adversary, step).key()
            adversary, wish = game.strategy.corrupt(adversary, key, view)
            left, shift = paid_for(game, left, view, wish, arm)
        after = after_pull(game, before, view, arm, shift, instance.nudges)
        after = after._replace(adversary=adversary, left=left)
        if before.likelihood is not None:
            pulled = jnp.int32(jnp.arange(game.arms, dtype=jnp.int32) == arm)
            chances = self.policy.select(learner_state).astype(jnp.float32)
            after = after._replace(likelihood=before.likelihood.with_pulls(pulled, chances))
        if (stopped := self.policy.has_stopped(learner_state)) is None:
            return after
        return jax.tree.map(partial(lax.select, stopped), before, after)


def play(
    game: Simulation, streams: Stream, record: bool, likelihood_steps: int | None = None
) -> Played:
    """One trial for each stream. For a `Likelihood`, give a horizon that isn't traced."""
    if not (game.policy.plays_tiles or (likelihood_steps is None and _is_narrow(game, streams))):

        def play_one(stream: Stream, own_arms: Bandit | None) -> Played:
            return _play(Match(game.on_instance(own_arms), stream), record, likelihood_steps)

        # With the trials left on the last axis, every step would transpose the instances.
        instances = game.instances and fenced(lambda: trials_first(game.instances))
        return jax.vmap(play_one, axis_name=_TRIALS)(streams, instances)
    played = _play(Match(game, streams, is_tile=True), record, likelihood_steps)
    return trials_first(played)


def _is_narrow(game: Simulation, streams: Stream) -> bool:
    """Whether a step reads all of a few short arrays, for which a CPU wants `across_trials`."""
    if not game.on_cpu or game.policy.in_batches or game.arms > _NARROW:
        return False
    if game.strategy.asks_learner:  # Its network multiplies matrices, with a row for each trial.
        return False
    start = jax.eval_shape(
        Match(replace(game, instances=None), Stream(*(x[0] for x in streams))).start
    )
    return max(leaf.size for leaf in jax.tree.leaves(start)) <= _NARROW


def _play(match: Match, record: bool, likelihood_steps: int | None) -> Played:
    game = match.game
    loop = lax.fori_loop if likelihood_steps is None else partial(_reversible, likelihood_steps)
    if game.policy.may_stop and likelihood_steps is None:
        loop = partial(_until_all_stop, match)

    marks, start = game.checkpoints, match.start(with_likelihood=likelihood_steps is not None)

    def steps(first: Array, stop: Array, trial: Trial) -> Trial:
        return loop(first, stop, lambda _, trial: match.play_step(trial), trial)

    def read(trial: Trial, so_far: SoFar | None, reached: Array) -> SoFar | None:
        return noted(so_far, marks, reached, lambda: match.so_far(start, trial))

    def play_phase(carry: tuple[Trial, Any], phase: Array) -> tuple[tuple[Trial, Any], Any]:
        length = game.policy.chosen_length(carry[0].learner)

        def play_segment(segment: Array, carry: tuple[Trial, Any]) -> tuple[Trial, Any]:
            clock, (trial, so_far) = game.clock(phase, jnp.int32(segment), length), carry
            stop = jnp.minimum(clock.stop, clock.start + (game.horizon - trial.step))
            trial = match.begin_segment(trial, clock)
            if marks is None or not marks.by_step:
                return steps(clock.start, stop, trial), so_far
            edges = jnp.pad(marks.marks, 1, constant_values=(0, MAX_HORIZON)).clip(
                clock.start, stop
            )

            def to_next_mark(number: Array, carry: tuple[Trial, Any]) -> tuple[Trial, Any]:
                first, last = edges[number], edges[number + 1]
                trial = steps(first, last, carry[0])
                return trial, read(trial, carry[1], jnp.where(last > first, last, -1))

            return lax.fori_loop(0, len(edges) - 1, to_next_mark, (trial, so_far))

        def entry(state: Any, spent: Amount, own_arms: _Instance | None) -> Record:
            seen = game.policy.progress(state, game.arms)
            scores = game.on_instance(own_arms and own_arms.bandit).shown_scores(
                seen.scores, seen.pulls
            )
            return Record(seen.active, jnp.where(seen.active, scores, jnp.nan), spent.value())

        after, so_far = lax.fori_loop(0, game.segments, play_segment, carry)
        if marks is not None and not marks.by_step:
            so_far = read(after, so_far, phase + 1)
        spent = match.spent(carry[0], after)
        kept = match.each(entry)(after.learner, spent, match.instances) if record else None
        return (match.close_phase(after, phase), so_far), (spent.value(), kept)

    first = start, SoFar.start(game, match.stream)
    phases = jnp.arange(game.phases, dtype=jnp.int32)
    (end, so_far), (spent, kept) = lax.scan(play_phase, first, phases)
    arm, named = match.answer(end)
    extra, of_pulls = end.referee.adversary, end.referee.likelihood
    if of_pulls is not None:
        extra = of_pulls._replace(log=of_pulls.log + game.strategy.log_likelihood(extra))
    return Played(
        arm=arm,
        spent=match.spent(start, end),
        phase_spent=spent,
        record=kept,
        extra=extra,
        stop=game.policy.stop(end.learner) if game.policy.may_stop else None,
        so_far=so_far,
        arm_pulls=match.arm_pulls(end),
        named=named if game.top > 1 else None,
        history=match.each(game.progress)(end.learner).history if record else None,
    )


def _until_all_stop(
    match: Match, start: Array, stop: Array, body: Callable[[Array, Trial], Trial], trial: Trial
) -> Trial:
    """`lax.fori_loop`, which ends soon after every trial of the tile has stopped."""

    def is_open(state: tuple[Array, Trial]) -> Bool[Array, ""]:
        going = jnp.int32(~match.policy.stop(state[1].learner).stopped)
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
