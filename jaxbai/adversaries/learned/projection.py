"""Where the learner's scores are heading, if the attack rests until the end of the phase."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.planned import Standing
from jaxbai.xla.rows import fold_rows, pick, row_numbers

BySlot = Float[Array, "slots trials"]
Slots = Bool[Array, "slots trials"]
ByTrial = Float[Array, "1 trials"]
Measure = Callable[..., Array]  # from the entries of a few slots to a number for each
FAR = 1e12  # This is beyond every score.
TINY = 1e-9  # A smaller chance or cost counts as this, so that quotients stay finite.
_TIE_VARIANCE = 1 / 12  # A tie is broken as if by a uniform fraction of a reward.


class Projection(NamedTuple):
    """Each slot's prospects. Scores are on the scale of totals, even if they are means.

    What all the slots share has a single row.

    Attributes:
        size: how many of the first slots hold an arm that may yet be named.
        means, sd: the true mean of one reward and, if it is Gaussian, its deviation.
        scores: the expected score at the end of the phase.
        slopes: how far that score moves if the arm's total grows by 1.
        pulls_left, pulls_now: the expected pulls in the rest of the phase, and in this segment.
        pulls, usual_pulls: those that its score will have, and their average over the arms.
        has_uneven_pulls: whether the luck of the pulls moves the scores too.
    """

    size: Int[Array, ""]
    means: BySlot
    sd: BySlot | None
    scores: BySlot
    slopes: BySlot
    pulls_left: BySlot
    pulls_now: BySlot
    pulls: BySlot
    usual_pulls: ByTrial
    has_uneven_pulls: Bool[Array, ""]

    @staticmethod
    def of(standing: Standing) -> "Projection":
        """From the standing of a tile."""
        clock, own = standing.clock, standing.ranked.of_arms(standing.ranks)
        # A batch that leaves an arm out doesn't drop it.
        size = clock.size if standing.chances is None else jnp.int32(len(own.means))

        def each_of(steps: Array) -> ByTrial:
            return (jnp.float32(steps) / jnp.float32(size)).reshape(1, -1)

        def pulls_until(step: Int[Array, ""]) -> BySlot:
            if standing.places is not None:
                return jnp.float32(clock._replace(stop=step).pulls_of(standing.places))
            if standing.chances is not None:
                return jnp.float32(step - clock.start) * standing.chances
            return each_of(step - clock.start)

        left, pulls = pulls_until(clock.length), each_of(clock.length)
        usual, slopes = pulls, jnp.ones((1, 1), jnp.float32)
        is_total = (
            standing.pulls is None if standing.ignores_pulls is None else standing.ignores_pulls
        )
        if standing.pulls is not None:
            pulls = jnp.float32(standing.pulls) + left
            usual = each_of(fold_rows(pulls, size, jnp.float32, jnp.add, 0.0))
            slopes = jnp.where(is_total, 1.0, usual / jnp.maximum(pulls, 1))
        return Projection(
            size=size,
            means=own.means,
            sd=own.sd,
            scores=(jnp.float32(standing.totals) + own.means * left) * slopes,
            slopes=slopes,
            pulls_left=left,
            pulls_now=pulls_until(clock.stop),
            pulls=pulls,
            usual_pulls=usual,
            has_uneven_pulls=jnp.logical_and(is_total, standing.places is None),
        )

    def at(self, slots: Int[Array, "few trials"]) -> "Projection":
        """That of each trial's own few slots."""

        def own(by_slot: Array) -> Array:
            return pick(by_slot, slots) if by_slot.shape[:1] == (len(self.means),) else by_slot

        return jax.tree.map(own, self)

    @property
    def live(self) -> Bool[Array, "slots 1"]:
        return row_numbers(len(self.means)) < self.size

    @property
    def reward_variances(self) -> BySlot:
        return self.means * (1 - self.means) if self.sd is None else self.sd**2

    @property
    def variances(self) -> BySlot:
        """Those of the scores, from the pulls to come."""
        return self._variances(self.pulls_left) + _TIE_VARIANCE

    @property
    def full_variances(self) -> BySlot:
        """The same from all their pulls. The spread of a count of 1s follows from the count."""
        if self.sd is None:
            return jnp.maximum(self.scores, 1) * self.slopes * (1 - self.means) + _TIE_VARIANCE
        return self._variances(self.pulls) + _TIE_VARIANCE

    @property
    def pulls_counted(self) -> BySlot:
        """About how many pulls each score stands for."""
        return self.scores / (self.means + TINY) if self.sd is None else self.usual_pulls

    def _variances(self, pulls: BySlot) -> BySlot:
        of_a_pull = self.reward_variances + jnp.where(self.has_uneven_pulls, self.means**2, 0.0)
        return pulls * of_a_pull * self.slopes**2

    def total(self, values: Array) -> ByTrial:
        """Over the live slots, as are the others below."""
        return self.total_of(jnp.float32, values)

    def highest(self, values: BySlot, among: Slots) -> ByTrial:
        return self.highest_of(lambda own, counts: jnp.where(counts, own, -FAR), values, among)

    def lowest(self, values: BySlot, among: Slots) -> ByTrial:
        return self.lowest_of(lambda own, counts: jnp.where(counts, own, FAR), values, among)

    def first_at(self, level: ByTrial, values: BySlot, among: Slots) -> Int[Array, "1 trials"]:
        """The first of these slots whose value is just this."""

        def if_at_level(rows: Array, own: BySlot, counts: Slots) -> BySlot:
            return jnp.where(counts & (own == level), jnp.float32(rows), FAR)

        first = self.lowest_of(if_at_level, row_numbers(len(values)), values, among)
        return jnp.int32(jnp.minimum(first, len(values) - 1))

    def total_of(self, measure: Measure, *by_slot: Any) -> ByTrial:
        """`measure(*by_slot)` is worked out for the live slots alone, here and in the next two."""
        return fold_rows(by_slot, self.size, lambda own: measure(*own), jnp.add, 0.0)[None]

    def highest_of(self, measure: Measure, *by_slot: Any) -> ByTrial:
        return fold_rows(by_slot, self.size, lambda own: measure(*own), jnp.maximum, -FAR)[None]

    def lowest_of(self, measure: Measure, *by_slot: Any) -> ByTrial:
        return fold_rows(by_slot, self.size, lambda own: measure(*own), jnp.minimum, FAR)[None]
