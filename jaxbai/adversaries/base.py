"""What every adversary provides, and what it may see."""

import abc
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.bandits.base import Bandit
from jaxbai.learners.base import Progress
from jaxbai.sampling.bits import Stream
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.form import fenced


class View(eqx.Module):
    """What the adversary sees before it corrupts a step. The coming pull isn't in it."""

    step: Int[Array, ""]
    horizon: Int[Array, ""]
    budget_left: Float[Array, ""]
    probabilities: Float[Array, " arms"]  # of each arm being pulled on this step
    last_arm: Int[Array, ""]  # -1 on the first step
    last_reward: Float[Array, ""]  # as the learner saw it
    _bandit: Bandit
    _reward_stream: Stream

    @property
    def means(self) -> Float[Array, " arms"]:
        return self._bandit.means

    @property
    def rewards(self) -> Float[Array, " arms"]:
        """What every arm drew on this step."""
        return self.rewards_of(jnp.arange(self._bandit.arms, dtype=jnp.int32))

    def rewards_of(self, arms: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        """`rewards[arms]`, without the cost of drawing the others."""
        return fenced(self.step, lambda: self._bandit.draw(self._reward_stream.key(), arms))


class Shifts(NamedTuple):
    """A corruption of a few arms: cheaper to simulate than an array with one entry an arm."""

    arms: Int[Array, " few"]
    amounts: Float[Array, " few"]


class Clock(NamedTuple):
    """The start of a segment of a phase. Phases and segments count from 0."""

    phase: Int[Array, ""]
    segment: Int[Array, ""]
    size: Int[Array, ""]  # active arms
    keep: Int[Array, ""]  # how many of them stay
    length: Int[Array, ""]  # steps in the phase
    start: Int[Array, ""]  # steps of the phase before this segment
    stop: Int[Array, ""]


class Adversary(eqx.Module):
    """An attack: two pure functions of an explicit state.

    The engine keeps rewards in [0, 1], charges the budget, and drops a corruption that the
    budget doesn't cover. The other methods have defaults for an attack that ignores phases.
    """

    has_plans: ClassVar[bool] = False  # whether it is `Planned`, as the counts engine needs
    whole_flips: ClassVar[bool] = False  # whether it only turns a 0 into 1 or a 1 into 0

    def init(self, key: PRNGKeyArray, means: Float[Array, " arms"]) -> Any:
        """The state before the first step: any tree of arrays."""
        return ()

    def begin_trial(self, key: PRNGKeyArray, means: Coin) -> Any:
        """`init`, for an attack that needs to know how far each mean is from 1."""
        return self.init(key, means.heads)

    @abc.abstractmethod
    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"] | Shifts]:
        """The next state, and what to add to each arm's reward."""

    @property
    def segment_weights(self) -> tuple[int, ...]:
        """The relative lengths of a phase's segments."""
        return (1,)

    def begin_segment(
        self, state: Any, clock: Clock, progress: Progress, flips_left: Int[Array, ""]
    ) -> Any:
        return state

    def for_phases(self, phases: int) -> "Adversary":
        """The form in which the engines play it."""
        return self

    def check(self, arms: int, phases: int) -> None:
        """Refuse a game of another shape than this attack was made for."""

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        """Whether its numbers, which may be traced, are valid."""
        return jnp.bool_(True)
