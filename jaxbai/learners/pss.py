"""Probabilistic Sequential Shrinking."""

from fractions import Fraction

import equinox as eqx

from jaxbai import checks
from jaxbai.learners.in_phases import InPhases
from jaxbai.learners.parts import Parts
from jaxbai.learners.schedule import Shared
from jaxbai.learners.shrinking import shrink_rate, shrinking_sizes


class PSS(InPhases):
    """PSS(u) of Zhong, Cheung and Tan (ICML 2021).

    Each step pulls a uniformly random active arm, and each phase keeps a share 1/u of them.
    An arm's score is its reward total divided by its expected pulls or, with `realised`, by
    the pulls that it got. An arm with no pull scores 0. With `cumulative`, totals and pulls
    carry over from phase to phase. Theorem 4.1 covers neither option.
    """

    u: Fraction = eqx.field(static=True)
    realised: bool = eqx.field(static=True)
    cumulative: bool = eqx.field(static=True)

    def __init__(self, u: float = 2, realised: bool = False, cumulative: bool = False) -> None:
        self.realised = checks.flag("realised", realised)
        self.cumulative = checks.flag("cumulative", cumulative)
        self.u = shrink_rate(u)

    @property
    def guaranteed_rate(self) -> Fraction | None:
        changed = self.realised or self.cumulative or checks.overridden(self, "sizes", "parts")
        return None if changed else self.u

    def sizes(self, arms: int) -> tuple[int, ...]:
        return shrinking_sizes(arms, self.u)

    def parts(self, arms: int) -> Parts:
        schedule = Shared.of(self.sizes(arms))
        return Parts.of(schedule, realised=self.realised, cumulative=self.cumulative)
