"""Where the learner's scores are heading, if the attack rests until the end of the phase."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.planned import Standing
from jaxbai.learners.allocation import Blocks
from jaxbai.sampling.rows import fold_rows, look_up, row_numbers

BySlot = Float[Array, "slots trials"]
Slots = Bool[Array, "slots trials"]
ByTrial = Float[Array, "1 trials"]
FAR = 1e12  # beyond every score


class Outlook(NamedTuple):
    """Each slot's prospects. Scores are on the scale of totals, even if they are means.

    Attributes:
        size: how many of the first slots hold an arm that may yet be named.
        means: their true means.
        scores, variances: the expected score at the end of the phase, and its variance.
        worth: how far one more 1 would move that score.
        pulls_left, pulls_now: the expected pulls in the rest of the phase, and in this segment.
    """

    size: Int[Array, ""]
    means: BySlot
    scores: BySlot
    variances: BySlot
    worth: BySlot
    pulls_left: BySlot
    pulls_now: BySlot

    @staticmethod
    def of(standing: Standing) -> "Outlook":
        """From the standing of a tile."""
        clock, means = standing.clock, look_up(standing.ranked_means, standing.ranks)
        # A batch that leaves an arm out doesn't drop it.
        size = clock.size if standing.chances is None else jnp.int32(len(means))

        def pulls_until(step: Int[Array, ""]) -> BySlot:
            if standing.places is not None:
                span = clock.start, step, clock.length, size
                return jnp.float32(Blocks.pulls_between(standing.places, *span))
            if standing.chances is not None:
                return jnp.float32(step - clock.start) * standing.chances
            return jnp.full_like(means, jnp.float32(step - clock.start) / jnp.float32(size))

        left, worth = pulls_until(clock.length), jnp.ones_like(means)
        scores, variances = jnp.float32(standing.totals) + means * left, means * left
        if standing.places is not None or standing.pulls is not None:
            variances *= 1 - means  # Luck in the number of pulls doesn't move these scores.
        if standing.pulls is not None:
            pulls = jnp.float32(standing.pulls) + left
            usual = fold_rows(pulls, size, jnp.float32, jnp.add, 0.0)[None] / jnp.float32(size)
            worth = usual / jnp.maximum(pulls, 1)
        # A tie is broken as if by a random fraction, whose variance is 1/12.
        variances = variances * worth**2 + 1 / 12
        return Outlook(size, means, scores * worth, variances, worth, left, pulls_until(clock.stop))

    @property
    def live(self) -> Bool[Array, "slots 1"]:
        return row_numbers(len(self.means)) < self.size

    def total(self, values: Array, measure: Callable[[Array], Array] = jnp.float32) -> ByTrial:
        """Over the live slots, as are the others below."""
        return fold_rows(values, self.size, measure, jnp.add, 0.0)[None]

    def highest(self, values: BySlot, among: Slots) -> ByTrial:
        values = jnp.where(among, values, -FAR)
        return fold_rows(values, self.size, jnp.float32, jnp.maximum, -FAR)[None]

    def lowest(self, values: BySlot, among: Slots) -> ByTrial:
        return -self.highest(-values, among)

    def first(self, flags: Slots) -> Int[Array, "1 trials"]:
        rows = jnp.float32(row_numbers(len(flags)))
        return jnp.int32(jnp.minimum(self.lowest(rows, flags), len(flags) - 1))
