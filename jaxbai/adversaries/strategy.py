"""An attack as the engines play it, with the segments and checks that users never write."""

import abc
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, Shifts, View
from jaxbai.learners.policy import Progress
from jaxbai.sampling.coin import Coin


class Clock(NamedTuple):
    """Where a segment lies in the game. That is a stretch of a phase with one plan of attack.

    Attributes:
        phase, segment: their numbers, from 0.
        size: the number of active arms.
        keep: how many of them the phase keeps.
        length: the number of steps in the phase.
        start, stop: the segment's first step and the one after its last, counted within the phase.
    """

    phase: Int[Array, ""]
    segment: Int[Array, ""]
    size: Int[Array, ""]
    keep: Int[Array, ""]
    length: Int[Array, ""]
    start: Int[Array, ""]
    stop: Int[Array, ""]


class Strategy(eqx.Module):
    """`Adversary.corrupt`, and defaults for an attack that ignores phases."""

    has_plans: ClassVar[bool] = False  # whether it is `Planned`, as the counts engine needs
    whole_flips: ClassVar[bool] = False  # whether it only turns a 0 into 1 or a 1 into 0

    def begin_trial(self, key: PRNGKeyArray, means: Coin) -> Any:
        """`Adversary.init`, with each mean's distance from 1 too."""
        return ()

    @abc.abstractmethod
    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"] | Shifts]: ...

    @property
    def segment_weights(self) -> tuple[int, ...]:
        """The relative lengths of a phase's segments."""
        return (1,)

    def begin_segment(
        self, state: Any, clock: Clock, progress: Progress, flips_left: Int[Array, ""]
    ) -> Any:
        """The state after seeing how the learner stands at the start of a segment."""
        return state

    def for_phases(self, phases: int) -> "Strategy":
        """The same attack, in a form that shares more compilations."""
        return self

    def check(self, arms: int, phases: int) -> None:
        """Refuse a game of another shape than this attack was made for."""

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        """Whether its numbers, which may be traced, are valid."""
        return jnp.bool_(True)


class _AsWritten(Strategy):
    """A user's attack, played by its own methods."""

    adversary: Adversary

    def begin_trial(self, key: PRNGKeyArray, means: Coin) -> Any:
        return self.adversary.init(key, means.heads)

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"] | Shifts]:
        return self.adversary.corrupt(state, key, view)


def strategy_of(adversary: Adversary | Strategy) -> Strategy:
    return adversary if isinstance(adversary, Strategy) else _AsWritten(adversary)
