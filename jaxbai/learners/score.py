"""What a phase ranks its arms by, and what carries over to the next."""

import abc
from typing import Any, ClassVar, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbai.bandits.sums import Total, in_order
from jaxbai.inputs.modules import Internal
from jaxbai.learners.allocation import Allocation

Sums = TypeVar("Sums")


class Results(NamedTuple):
    """What a score is a function of. Each array has an entry for each arm, and any trials.

    Attributes:
        totals, pulls: the arms' reward totals and, if the score needs them, their pulls.
        statistics: each of `Score.statistics`, summed over those pulls.
    """

    totals: Total
    pulls: Int[Array, "*shape"] | None
    statistics: tuple[Array, ...] = ()


class Score(Internal):
    """A new score defines `value` and, if a total and its pulls aren't enough, `statistics`.

    Attributes:
        cumulative: whether it counts every phase so far, and not just the current one.
        really_cumulative: the same choice, traced, so that both kinds share a compilation.
        really_total: whether the counts engine ranks by totals instead, traced for the same reason.
    """

    cumulative: bool = eqx.field(static=True, default=False)
    really_cumulative: Bool[ArrayLike, ""] | None = eqx.field(default=None, kw_only=True)
    really_total: Bool[ArrayLike, ""] | None = eqx.field(default=None, kw_only=True)
    needs_pulls: ClassVar[bool] = True  # whether each arm's pulls must be counted

    @abc.abstractmethod
    def value(self, results: Results, expected_pulls: Any) -> Float[Array, "*shape"]:
        """Each arm's score, from its own results alone. It must be a number even with no pull."""

    def statistics(self, reward: Float[Array, "*shape"]) -> tuple[Array, ...]:
        """What else one pull adds to its arm's results, entry by entry, such as a bin's count."""
        return ()

    def summands(self, reward: Float[Array, "*shape"]) -> tuple[Array, ...]:
        """`statistics`, with each flag as a count."""
        return tuple(jnp.int32(x) if x.dtype == bool else x for x in self.statistics(reward))

    def keys(self, results: Results) -> list[Array]:
        """Integers from 0 up that order the scores, the most significant first.

        The first is enough where every reward is 0 or 1.
        """
        return [in_order(self.value(results, 1.0))]

    def variance(self, mean: Any, size: Any, allocation: Allocation) -> Any:
        """The variance of a Bernoulli arm's score, times its expected pulls."""
        return mean * (1 - mean)

    @property
    def is_ratio(self) -> bool:
        """Whether it is a total over a `divisor`, as proofs and formulas about scores assume."""
        return type(self) in (RewardTotal, RealisedMean)

    @property
    def has_statistics(self) -> bool:
        return type(self).statistics is not Score.statistics

    def carried(self, sums: Sums) -> Sums | None:
        """What the next phase keeps of this one's totals and pulls. None means nothing."""
        if (keeps := self.really_cumulative) is not None:
            return jax.tree.map(lambda each: jnp.where(keeps, each, 0), sums)
        return sums if self.cumulative else None

    def counted(self, by_phase: Any) -> Any:
        """What each phase's score counts, from what each phase adds. Phases are the first axis."""
        if self.really_cumulative is not None:
            return jnp.where(self.really_cumulative, by_phase.cumsum(0), by_phase)
        return by_phase.cumsum(0) if self.cumulative else by_phase


class RewardTotal(Score):
    """The total over the pulls that an arm could expect, which are the same for every arm."""

    needs_pulls: ClassVar[bool] = False

    def value(self, results: Results, expected_pulls: Any) -> Float[Array, "*shape"]:
        return results.totals.value() / expected_pulls

    def divisor(self, pulls: Any, expected_pulls: Any) -> Any:
        return expected_pulls

    def keys(self, results: Results) -> list[Array]:
        return results.totals.keys()

    def variance(self, mean: Any, size: Any, allocation: Allocation) -> Any:
        return allocation.variance(mean, size)


class RealisedMean(Score):
    """The total over the pulls that an arm got, and 0 with none."""

    def value(self, results: Results, expected_pulls: Any) -> Float[Array, "*shape"]:
        return results.totals.value() / jnp.float32(self.divisor(results.pulls, expected_pulls))

    def divisor(self, pulls: Any, expected_pulls: Any) -> Any:
        return pulls + (pulls == 0).astype(pulls.dtype)

    def keys(self, results: Results) -> list[Array]:
        assert results.pulls is not None
        return [results.totals.mean_over(results.pulls)]
