"""A phased learner's three parts, and what follows from them together."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from jaxbai.bandits.real_sum import Total
from jaxbai.learners.allocation import Allocation, Blocks, RandomPulls
from jaxbai.learners.schedule import Schedule
from jaxbai.learners.score import RealisedMean, RewardTotal, Score


class Parts(NamedTuple):
    """Each phase's arms and steps, how it shares its pulls, and how it ranks the arms."""

    schedule: Schedule
    allocation: Allocation
    score: Score

    @staticmethod
    def of(
        schedule: Schedule, blocks: bool = False, realised: bool = False, cumulative: bool = False
    ) -> "Parts":
        allocation = Blocks() if blocks else RandomPulls()
        # With equal pulls the two scores are the same number, and the total is cheaper.
        score = RealisedMean if realised and not allocation.equal_pulls else RewardTotal
        return Parts(schedule, allocation, score(cumulative))

    def least_horizon(self) -> int:
        needs = [self.allocation.least_steps(size) for size in self.schedule.sizes[:-1]]
        return self.schedule.least_horizon(needs)

    def length(self, phase: Int[Array, "*shape"], horizon: Int[Array, ""]) -> Int[Array, "*shape"]:
        """The number of pulls in a phase."""
        return self.allocation.length(
            self.schedule.steps(phase, horizon), self.schedule.size(phase)
        )

    def lengths(self, horizon: Int[Array, ""]) -> Int[Array, " phases"]:
        return self.length(jnp.arange(self.schedule.phases, dtype=jnp.int32), horizon)

    def host_lengths(self, horizon: Any) -> Int[np.ndarray, " phases"]:
        """`lengths` for a horizon that isn't traced, with nothing to compile."""
        phases: Any = np.arange(self.schedule.phases)
        return np.asarray(self.length(phases, np.int64(horizon)), np.int64)  # type: ignore[arg-type]

    def fits(self, horizon: Int[Array, ""]) -> Bool[Array, ""]:
        """Whether every phase has the pulls that it needs. Shares and horizon may be traced."""
        return jnp.all(self.lengths(horizon) > 0) | self.schedule.may_skip

    def expected_pulls(self, horizon: Int[Array, ""]) -> Float[Array, " phases"]:
        """How many pulls, on average, an arm's score counts at the end of each phase."""
        return self.pulls_from(self.lengths(horizon))

    def pulls_from(self, lengths: Real[Array, " phases"]) -> Float[Array, " phases"]:
        """`expected_pulls`, for phases of these lengths."""
        sizes = self.schedule.size(jnp.arange(len(lengths), dtype=jnp.int32))
        return self.score.counted(lengths.astype(jnp.float32) / sizes.astype(jnp.float32))

    def scores(
        self, totals: Total, pulls: Array | None, phase: Int[Array, ""], horizon: Int[Array, ""]
    ) -> Float[Array, " arms"]:
        expected = self.expected_pulls(horizon).at[phase].get(mode="clip")
        return self.score.value(
            totals.value(), None if pulls is None else jnp.float32(pulls), expected
        )

    def variance(self, mean: Any, size: Any) -> Any:
        return self.score.variance(mean, size, self.allocation)
