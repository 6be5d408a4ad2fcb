"""What every learner provides."""

import abc
from fractions import Fraction
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxbai.learners.parts import Parts
from jaxbai.sampling.bits import uniform


class Progress(NamedTuple):
    """Where a learner stands within a phase, for the adversary and the record."""

    active: Bool[Array, " arms"]
    totals: Int[Array, " arms"]
    scores: Float[Array, " arms"]
    pulls: Int[Array, " arms"] | None = None  # if a score is a total over the arm's own pulls
    places: Int[Array, " arms"] | None = None  # in the order of blocks, if there are blocks


class Learner(eqx.Module):
    """A fixed-budget learner: four pure functions of an explicit state.

    The other methods have defaults that describe one phase with every arm active. A learner
    overrides them only to have phases or to run faster.
    """

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, arms: int, horizon: Int[Array, ""]) -> Any:
        """The state before the first pull: any tree of arrays."""

    @abc.abstractmethod
    def select(self, state: Any) -> Float[Array, " arms"]:
        """Each arm's probability of being pulled next. The adversary sees these."""

    @abc.abstractmethod
    def update(
        self, state: Any, key: PRNGKeyArray, arm: Int[Array, ""], reward: Float[Array, ""]
    ) -> Any:
        """The state after `arm` showed `reward`."""

    @abc.abstractmethod
    def recommend(self, state: Any, key: PRNGKeyArray) -> Int[Array, ""]:
        """The arm to name."""

    def parts(self, arms: int) -> Parts | None:
        """A phased learner's schedule, allocation and score. None means that it isn't phased."""
        return None

    def for_arms(self, arms: int) -> "Learner":
        """The form in which the engines play it."""
        return self

    @property
    def guaranteed_rate(self) -> Fraction | None:
        """The u with which Theorem 4.1 covers it, if it does."""
        return None

    @property
    def plays_tiles(self) -> bool:
        """Whether `pull` and `observe` also take a tile, with trials on each array's last axis."""
        return False

    @property
    def least_arms(self) -> int:
        return 1

    def least_horizon(self, arms: int) -> int:
        return 1

    def is_sound(self) -> Bool[Array, ""]:
        """Whether its numbers, which may be traced, are valid."""
        return jnp.bool_(True)

    def pull(self, state: Any, word: UInt32[Array, ""]) -> Int[Array, ""]:
        """An arm drawn from `select`, or -1 if that isn't a distribution."""
        chances = self.select(state).astype(jnp.float32)
        cumulative = lax.associative_scan(jnp.add, chances)
        past = (cumulative > uniform(word) * cumulative[-1]) & (chances > 0)
        sound = jnp.all(chances >= 0) & (jnp.abs(cumulative[-1] - 1) < 1e-3)
        return jnp.where(sound, jnp.argmax(jnp.where(past, 2.0, chances)), -1).astype(jnp.int32)

    def sizes(self, arms: int) -> tuple[int, ...]:
        """The number of active arms before each phase, and after the last."""
        return (arms, 1) if arms > 1 else (1,)

    def length(self, phase: Int[Array, ""], arms: int, horizon: Int[Array, ""]) -> Int[Array, ""]:
        """The number of pulls in a phase. Phases count from 0."""
        return horizon

    def observe(
        self, state: Any, key: PRNGKeyArray, arm: Int[Array, ""], reward: Float[Array, ""]
    ) -> Any:
        """`update` without its test for the end of a phase, which the engine knows already.

        A reward that can only be 0 or 1 comes as a bool.
        """
        return self.update(state, key, arm, reward.astype(jnp.float32))

    def close_phase(self, state: Any, key: PRNGKeyArray) -> Any:
        return state

    def progress(self, state: Any, arms: int) -> Progress:
        unscored = jnp.full(arms, jnp.nan, jnp.float32)
        return Progress(jnp.ones(arms, bool), jnp.zeros(arms, jnp.int32), unscored)

    def state_rules(self, state: Any, horizon: int, pulls: int) -> dict[str, Any]:
        """What must hold of a concrete state after `pulls`, in words, and whether it does."""
        return {}
