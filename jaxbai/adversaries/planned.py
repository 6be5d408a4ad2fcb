"""Attacks that fix their plan for a segment at a time.

Inside a segment the steps are then alike, which is what lets the counts engine skip them.
"""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from jaxbai.adversaries.base import Adversary, Corruption, View
from jaxbai.adversaries.strategy import Clock, Strategy
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.rewards import Bounded, RewardModel
from jaxbai.learners.policy import History, Progress
from jaxbai.sampling.arms import flagged_first, inverse, numbers
from jaxbai.sampling.coin import Coin
from jaxbai.xla.across import across_trials
from jaxbai.xla.form import fenced, shortcut


class Standing(NamedTuple):
    """What a plan may depend on. A *slot* is a place among the active arms, in order of rank.

    Slots from `clock.size` on are empty, and their entries mean nothing. Only an attack that
    `reads_history` is sure to get up-to-date `totals`, `pulls` and `places`. The trials of a tile
    share the first three fields, unless they have their own batches or are drawn from a prior.

    Attributes:
        clock: where the segment lies in the game.
        ranked: the reward model, with the arms in the order of its `ranking`. An arm's *rank* is
            its place here, so a bounded arm of rank 0 has the highest mean.
        target_rank: the rank of the attack's target, or -1.
        ranks: the rank of the arm in each slot.
        totals, pulls, places, chances, history: as in `Progress`, by slot.
        budget_left: what may still be spent. For bounded rewards that is a number of steps, however
            many arms each one flips.
        private: the attack's `private_draw`.
        ignores_pulls: whether the learner's score is a total, though `pulls` are given.
    """

    clock: Clock
    ranked: RewardModel
    target_rank: Int[Array, ""]
    ranks: Int[Array, " slots"]
    totals: Real[Array, " slots"]
    budget_left: Real[Array, ""]
    pulls: Int[Array, " slots"] | None = None
    places: Int[Array, " slots"] | None = None
    chances: Float[Array, " slots"] | None = None
    history: History | None = None
    private: Any = None
    ignores_pulls: Bool[ArrayLike, ""] | None = None

    def as_tile(self) -> "Standing":
        """One trial's standing as that of a tile, whose arrays have a last axis of trials."""
        own = jax.tree.map(lambda array: jnp.asarray(array)[..., None], self)
        return own._replace(clock=self.clock, ranked=self.ranked, target_rank=self.target_rank)


class Seats(NamedTuple):
    """The arm in each slot, and the slot of each arm."""

    arms: Int[Array, " slots"]
    slots: Int[Array, " arms"]

    @staticmethod
    def of(arms: Int[Array, " slots"]) -> "Seats":
        return Seats(arms, inverse(arms))


class Plan(Protocol):
    """A `FlipPlan` or a `ShiftPlan`, as the steps engine plays it."""

    def by_arm(self, seats: Seats, clock: Clock, progress: Progress) -> Self:
        """One trial's plan with the arms in place of their slots, ready for its first step."""

    def played(self, key: PRNGKeyArray, view: View) -> tuple[Self, Corruption]:
        """What is left of that plan after a step, and the step's shifts."""


class PlannedState(NamedTuple):
    """A planned attack's state in one trial.

    Attributes:
        ranking: the arms' seats while all are active, and each has the slot of its rank.
        ranked, private: as in `Standing`.
        plan: the current segment's plan, `by_arm`.
    """

    ranking: Seats
    ranked: RewardModel
    private: Any
    plan: Any


class Planned(Strategy, Adversary):
    """An attack defined by `plan`. It never pays for an arm that can't be pulled.

    Its properties say what its plans can hold, from which the counts engine chooses its work.
    """

    made_for: ClassVar[type[RewardModel]] = Bounded
    has_plans: ClassVar[bool] = True
    plans_tiles: ClassVar[bool] = False  # whether `plan` takes a tile, and never a single trial
    ranks_read: ClassVar[int | None] = None  # how many of the best arms it tells apart, if few

    @abc.abstractmethod
    def plan(self, standing: Standing) -> Any:
        """The coming segment's `Plan`."""

    def plan_tile(self, standing: Standing) -> Any:
        """The plans of a tile, with trials on each array's last axis."""
        if self.plans_tiles:
            return self.plan(standing)
        own = None if standing.ranked.means.ndim == 1 else -1
        clock = jax.tree.map(lambda x: x[0] if jnp.ndim(x) else x, standing.clock)
        of_clock = Clock._make(-1 if getattr(x, "ndim", 0) else None for x in clock)
        axes = dict.fromkeys(Standing._fields, -1) | dict(
            clock=of_clock, ranked=own, target_rank=own, ignores_pulls=None
        )
        in_axes = (Standing._make(axes.values()),)
        return jax.vmap(self.plan, in_axes, -1)(standing._replace(clock=clock))

    @property
    def largest_shift(self) -> Float[Array, ""] | None:
        """If it has one, its flips stop there, or at the budget left."""
        return None

    @property
    def whole_flips(self) -> bool:
        return self.made_for is Bounded and self.largest_shift is None

    @property
    def target_arm(self) -> Int[Array, ""] | int:
        return -1

    @property
    def reads_history(self) -> bool:
        """Whether its plans read the running scores, the order of blocks or the budget left."""
        return False

    @property
    def has_allowances(self) -> bool:
        """Whether it sets an exact amount for each arm, for which it must know the pull."""
        return False

    @property
    def flips_one_arm(self) -> bool:
        return False

    @property
    def reaches_all(self) -> bool:
        """Whether its flips reach arms other than the victim and the rival."""
        return False

    @property
    def has_one_size(self) -> bool:
        """Whether all of a plan's shifts that aren't 0 are equally large."""
        return True

    def target_rank(self, ranking: Int[Array, "arms *trials"]) -> Int[Array, "*trials"]:
        return jnp.where(ranking == self.target_arm, numbers(ranking), -1).max(0)

    def init(self, key: PRNGKeyArray, means: Float[Array, " arms"]) -> PlannedState:
        """Inside a user's own attack it sees no phases, and so keeps its first plan."""
        return self._begun(key, Bounded(Coin.of(means)))

    def begin_trial(self, key: PRNGKeyArray, bandit: Bandit) -> PlannedState:
        """The first segment replaces the plan, so only its shape matters here."""
        state = self.unplanned(key, bandit._reward_model())
        shapes = jax.eval_shape(lambda: self._begun(key, state.ranked).plan)
        return state._replace(plan=jax.tree.map(jnp.zeros_like, shapes))

    def unplanned(self, key: PRNGKeyArray, model: RewardModel) -> PlannedState:
        ranking = model.ranking(key, self.target_arm)
        return PlannedState(Seats.of(ranking), model.of_arms(ranking), self.private_draw(key), None)

    def _begun(self, key: PRNGKeyArray, model: RewardModel) -> PlannedState:
        """With its plan for a game of one step."""
        clock, progress = Clock.of_one_step(len(model.means)), self._nothing_seen(model)
        return self.begin_segment(self.unplanned(key, model), clock, progress, clock.length)

    def _nothing_seen(self, model: RewardModel) -> Progress:
        arms = len(model.means)
        return Progress(jnp.ones(arms, bool), jnp.zeros(arms, jnp.int32), model.means)

    def begin_segment(
        self, state: PlannedState, clock: Clock, progress: Progress, budget_left: Real[Array, ""]
    ) -> PlannedState:
        """For one trial, or for a tile of a batched learner's, in which each has its own arms."""
        is_tile = state.ranking.arms.ndim > 1

        def each(function: Callable[..., Any], *arguments: Any) -> Any:
            return fenced(across_trials(function), *arguments) if is_tile else function(*arguments)

        def active_first(ranking: Int[Array, " arms"], active: Array) -> tuple[Array, Seats]:
            ranks = flagged_first(active[ranking])
            return ranks, Seats.of(ranking[ranks])

        active, read = progress.active, progress._replace(active=None, scores=None)  # type: ignore[arg-type]
        seated = partial(each, active_first, state.ranking.arms, active)
        if is_tile:
            ranks, seats = shortcut(active.all(), lambda: (numbers(active), state.ranking), seated)
        else:
            ranks, seats = seated()
        by_slot = each(lambda arms, seen: jax.tree.map(lambda x: x[arms], seen), seats.arms, read)
        if progress.chances is not None:  # Only the end of the game drops any arm.
            size = active.sum(0, jnp.int32, keepdims=is_tile)
            clock = clock._replace(size=size, keep=jnp.int32(clock.named))
        standing = Standing(
            clock=clock,
            ranked=state.ranked,
            target_rank=self.target_rank(state.ranking.arms),
            ranks=ranks,
            totals=by_slot.totals,
            budget_left=budget_left,
            pulls=by_slot.pulls,
            places=by_slot.places,
            chances=by_slot.chances,
            history=by_slot.history,
            private=state.private,
        )
        if is_tile:
            plan = self.plan_tile(standing)
        elif self.plans_tiles:
            plan = jax.tree.map(lambda array: array[..., 0], self.plan(standing.as_tile()))
        else:
            plan = self.plan(standing)
        plan = each(lambda plan, own, seen: plan.by_arm(own, clock, seen), plan, seats, progress)
        return state._replace(plan=plan)

    def corrupt(
        self, state: PlannedState, key: PRNGKeyArray, view: View
    ) -> tuple[PlannedState, Any]:
        plan, shifts = state.plan.played(key, view)
        if self.largest_shift is not None:
            most = jnp.minimum(self.largest_shift, view.budget_left)
            shifts = shifts._replace(amounts=jnp.clip(shifts.amounts, -most, most))
        return state._replace(plan=plan), shifts


def within_steps(most_steps: Int[Array, ""] | None, shifts: Array) -> tuple[Array | None, Array]:
    """How many more steps a plan may pay for after this one, and this one's shifts."""
    if most_steps is None:
        return None, shifts
    shifts = jnp.where(most_steps > 0, shifts, 0.0)
    return most_steps - jnp.int32(jnp.any(shifts != 0)), shifts
