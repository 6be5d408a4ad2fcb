"""Arms that pay 0 or 1."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbai import checks
from jaxbai.bandits.base import Bandit
from jaxbai.errors import InputError
from jaxbai.limits import MAX_ARMS
from jaxbai.sampling.bits import threshold, words


class Bernoulli(Bandit):
    """Arm i pays 1 with probability `means[i]`, and 0 otherwise."""

    binary: ClassVar[bool] = True

    def __init__(self, means: Any, labels: Sequence[str] | None = None) -> None:
        super().__init__(means, labels)

    def __check_init__(self) -> None:
        checks.refuse_overrides(self, "draw")

    def draw(self, key: PRNGKeyArray, arms: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        return (words(key, arms) >> 1 < threshold(self.coins)[arms]).astype(jnp.float32)


def three_level(arms: int, best: float, rest: float) -> Bernoulli:
    """The paper's instance: one arm at `best`, one a third of the way down, others at `rest`."""
    arms = checks.whole("three_level's number of arms", arms, 2, MAX_ARMS)
    if not checks.is_traced((best, rest)):
        checks.between("three_level's best mean", best, 0, 1)
        checks.between("three_level's other mean", rest, 0, 1)
        if rest > best:
            raise InputError(f"three_level's best mean {best} is below {rest}; swap the two.")
    return Bernoulli([best, best - (best - rest) / 3] + [rest] * (arms - 2))
