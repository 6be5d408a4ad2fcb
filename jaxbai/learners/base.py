"""What every learner provides."""

import abc
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxbai.inputs.readable import Readable
from jaxbai.learners.parts import Parts
from jaxbai.sampling.bits import uniform


class Progress(NamedTuple):
    """Where a learner stands within a phase, for the adversary and the record.

    Attributes:
        active: which arms are still in the game.
        totals: the whole part of the reward total that each arm's score counts.
        scores: what the arms are ranked by, or NaN for a learner that doesn't say.
        pulls: each arm's pulls, if its score is divided by them.
        places: each arm's place in the order of blocks, if there are blocks.
    """

    active: Bool[Array, " arms"]
    totals: Int[Array, " arms"]
    scores: Float[Array, " arms"]
    pulls: Int[Array, " arms"] | None = None
    places: Int[Array, " arms"] | None = None


class Learner(Readable):
    """A fixed-budget learner. To write your own, define `init`, `select`, `update` and `recommend`.

    They are pure JAX functions of an explicit state, which is any tree of arrays that keeps its
    shapes and types. Fields that are numbers are traced, and others need
    `equinox.field(static=True)`. `check_learner` says which rule a class breaks.

    The other methods are for the engines. Their defaults describe one phase with every arm active.

    Example:
        >>> import jax.numpy as jnp, jaxbai as jb
        >>> class Uniform(jb.Learner):
        ...     def init(self, key, arms, horizon):
        ...         return jnp.zeros(arms)
        ...
        ...     def select(self, totals):
        ...         return jnp.full(len(totals), 1 / len(totals))
        ...
        ...     def update(self, totals, key, arm, reward):
        ...         return totals.at[arm].add(reward)
        ...
        ...     def recommend(self, totals, key):
        ...         return jb.fair_argmax(key, totals)
        >>> jb.check_learner(Uniform(), run=False)
    """

    _offered: ClassVar[tuple[str, ...]] = ("init", "select", "update", "recommend", "sizes")

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, arms: int, horizon: Int[Array, ""]) -> Any:
        """Start a game.

        Args:
            key: a JAX key for this call alone.
            arms: the number of arms, as a Python integer.
            horizon: the number of steps, which may be traced.

        Returns:
            The state before the first pull.
        """

    @abc.abstractmethod
    def select(self, state: Any) -> Float[Array, " arms"]:
        """Give the next pull's chances. The adversary sees them before the engine draws it.

        Args:
            state: the learner's state.

        Returns:
            Each arm's probability of being pulled. They must sum to 1.
        """

    @abc.abstractmethod
    def update(
        self, state: Any, key: PRNGKeyArray, arm: Int[Array, ""], reward: Float[Array, ""]
    ) -> Any:
        """Learn from one pull.

        Args:
            state: the state before the pull.
            key: a JAX key for this call alone.
            arm: the arm that was pulled.
            reward: what it showed, after any corruption.

        Returns:
            The next state, with the same shapes and types.
        """

    @abc.abstractmethod
    def recommend(self, state: Any, key: PRNGKeyArray) -> Int[Array, ""]:
        """Name an arm.

        Args:
            state: the state after the last pull.
            key: a JAX key, for breaking ties.

        Returns:
            The arm, counting from 0.
        """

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
        """Count the active arms through a game.

        Args:
            arms: the number of arms.

        Returns:
            The number of active arms before each phase, and after the last.
        """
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
        """The state at the start of the next phase."""
        return state

    def progress(self, state: Any, arms: int) -> Progress:
        """What an adaptive attack and a record may read of the state."""
        unscored = jnp.full(arms, jnp.nan, jnp.float32)
        return Progress(jnp.ones(arms, bool), jnp.zeros(arms, jnp.int32), unscored)

    def state_rules(self, state: Any, horizon: int, pulls: int) -> dict[str, Any]:
        """What must hold of a concrete state after `pulls`, in words, and whether it does."""
        return {}
