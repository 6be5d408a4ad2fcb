"""One checked setting: who plays whom, for how long, and on which engine."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbai import checks
from jaxbai.adversaries.base import Adversary, Clock
from jaxbai.adversaries.planned import Planned
from jaxbai.amount import ONE, Amount, to_units
from jaxbai.bandits.base import Bandit
from jaxbai.errors import InputError, unknown
from jaxbai.learners.base import Learner
from jaxbai.learners.phased import Phased
from jaxbai.limits import MAX_BUDGET, MAX_HORIZON

ENGINES = ("auto", "counts", "steps")
COSTS = ("max", "sum")
_SLOW_HORIZON = 20_000
_MOST_ROUNDED_UP = 0.01  # of a flip; a large float32 budget has fractions that are meant
_NOTICEABLE = 0.002  # about the error of an estimate from the default number of trials


class Record(NamedTuple):
    """A trial phase by phase. An arm that is active in a phase and not the next was dropped."""

    active: Bool[Array, "*trials phases arms"]
    scores: Float[Array, "*trials phases arms"]  # NaN where inactive
    spent: Float[Array, "*trials phases"]


class Played(NamedTuple):
    """What an engine returns. `extra` is whatever else that engine was asked to keep."""

    arm: Int[Array, " trials"]
    spent: Amount
    record: Record | None
    extra: Any = None


class Game(eqx.Module):
    bandit: Bandit
    learner: Learner
    adversary: Adversary
    horizon: Int[Array, ""]
    budget: Amount
    asked_engine: str = eqx.field(static=True)
    cost: str = eqx.field(static=True)
    sees_pull: bool = eqx.field(static=True)
    slow_trials: bool = eqx.field(static=True, default=False)  # so few of them are asked for

    @property
    def arms(self) -> int:
        return self.bandit.arms

    @property
    def engine(self) -> str:
        return "steps" if self.asked_engine == "steps" or self.counts_obstacle() else "counts"

    @property
    def phases(self) -> int:
        return len(self.learner.sizes(self.arms)) - 1

    @property
    def segments(self) -> int:
        return len(self.adversary.segment_weights)

    @property
    def whole_costs(self) -> bool:
        return self.bandit.binary and self.adversary.counts_obstacle(False) is None

    def counts_obstacle(self) -> str | None:
        """Why the counts engine can't run this game, if it can't."""
        if not self.bandit.binary:
            return f"{type(self.bandit).__name__} rewards are not just 0 and 1"
        if obstacle := self.learner.counts_obstacle():
            return obstacle
        # Against blocks only the pulled arm is corrupted, whatever the cost or what is seen.
        if self.sees_pull and not self.phased.in_blocks:
            return "the adversary sees random pulls before it pays"
        return self.adversary.counts_obstacle(self.cost == "sum" and not self.phased.in_blocks)

    @property
    def phased(self) -> Phased:
        """The learner, in a game that the counts engine can run."""
        return cast(Phased, self.learner)

    @property
    def planned(self) -> Planned:
        return cast(Planned, self.adversary)

    def against(self, adversary: Adversary) -> "Game":
        return replace(self, adversary=adversary)

    def with_budget(self, budget: Any) -> "Game":
        return replace(self, budget=_budget(budget))

    def clock(self, phase: Int[Array, ""], segment: Int[Array, ""]) -> Clock:
        sizes = jnp.asarray(np.array(self.learner.sizes(self.arms), np.int32))
        length = self.learner.length(phase, self.arms, self.horizon)
        start, stop = (self.adversary.boundary(edge, length) for edge in (segment, segment + 1))
        return Clock(phase, segment, sizes[phase], sizes[phase + 1], length, start, stop)

    def is_sound(self) -> Bool[Array, ""]:
        """False for traced input that would have raised had it been concrete."""
        timed = self.horizon >= self.learner.least_horizon(self.arms)
        parts = (
            self.bandit.is_sound() & self.learner.is_sound() & self.adversary.is_sound(self.arms)
        )
        return timed & (self.budget.whole >= 0) & parts


def make_game(
    bandit: Bandit,
    learner: Learner,
    adversary: Adversary,
    *,
    horizon: Any,
    budget: Any,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
) -> Game:
    for name, value, kind, example in (
        ("bandit", bandit, Bandit, "Bernoulli([0.5, 0.4])"),
        ("learner", learner, Learner, "PSS()"),
        ("adversary", adversary, Adversary, "Coupling()"),
    ):
        if not isinstance(value, kind):
            raise InputError(f"{name} is {value!r:.80}; give one such as jaxbai.{example}.")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if cost not in COSTS:
        raise unknown("cost", cost, COSTS)
    sees_pull = checks.flag("sees_pull", sees_pull)
    adversary.check(bandit.arms, len(learner.sizes(bandit.arms)) - 1)
    steps = _horizon(horizon, learner, bandit.arms)
    if not bandit.binary and not checks.is_traced((bandit, learner, steps)):
        _check_rounding(bandit, learner, int(steps))
    # "auto" and "counts" then differ no more, so they share their compilations.
    asked = "steps" if engine == "steps" else "auto"
    game = Game(
        bandit.unlabelled(), learner, adversary, steps, _budget(budget), asked, cost, sees_pull
    )
    if engine == "counts" and (obstacle := game.counts_obstacle()):
        raise InputError(f"The counts engine doesn't apply: {obstacle}. Use engine 'steps'.")
    slow = game.engine == "steps" and not checks.is_traced(steps) and steps > _SLOW_HORIZON
    return replace(game, slow_trials=bool(slow))


def _check_rounding(bandit: Bandit, learner: Learner, horizon: int) -> None:
    """Refuse a game whose result would depend on how fractional rewards are rounded."""
    phases = max(1, len(learner.sizes(bandit.arms)) - 1)
    fewest, most = max(1, horizon // phases // bandit.arms), max(1, horizon // phases // 2)
    effect = max(bandit.rounding_effect(pulls) for pulls in {fewest, most})
    if effect > _NOTICEABLE:
        raise InputError(
            f"Rewards are rounded to multiples of 1/{ONE:,}, and these {type(bandit).__name__} "
            f"rewards are so fine that this could move a success rate by {effect:.1%}. Rescale "
            "them away from 0 and 1, raise the concentration, or use Bernoulli arms."
        )


def _horizon(horizon: Any, learner: Learner, arms: int) -> Any:
    least = learner.least_horizon(arms)
    if checks.is_traced(horizon) and least <= MAX_HORIZON:
        steps = _floor_or_flag(horizon, MAX_HORIZON)
        return jnp.where(steps.astype(horizon.dtype) == horizon, steps, -1)
    if not checks.is_traced(horizon) and checks.real("horizon", horizon) >= least:
        return np.int32(checks.whole("horizon", horizon, least, MAX_HORIZON))
    raise InputError(
        f"horizon is {horizon}, too short for {type(learner).__name__} on {arms:,} arms; "
        f"give at least {least}."
    )


def _relative_error(value: Any) -> float:
    """What a few operations may leave in a number of this precision."""
    return 2.0**-22 if getattr(value, "dtype", None) == np.float32 else 2.0**-48


def _budget(budget: Any) -> Amount:
    """A budget that misses a whole number by rounding error, as 0.29 * 100 does, counts as it."""
    if not checks.is_traced(budget):
        number = Fraction(checks.between("budget", budget, 0, MAX_BUDGET))
        slack = min(_relative_error(budget) * number, _MOST_ROUNDED_UP)
        return Amount.of(math.ceil(number) if math.ceil(number) - number <= slack else number)
    if jnp.issubdtype(budget.dtype, jnp.floating):
        reach = jnp.minimum(_relative_error(budget) * budget, _MOST_ROUNDED_UP)
        budget = jnp.where(jnp.ceil(budget) - budget <= reach, jnp.ceil(budget), budget)
    whole = _floor_or_flag(budget, MAX_BUDGET)
    return Amount(
        whole, jnp.where(whole < 0, 0, jnp.minimum(to_units(budget - jnp.floor(budget)), ONE - 1))
    )


def _floor_or_flag(value: Array, most: int) -> Int[Array, ""]:
    """A traced number rounded down, or -1 if it is NaN or out of range."""
    if jnp.ndim(value):
        raise InputError(f"A horizon or budget has shape {value.shape}; use jax.vmap for several.")
    if value.dtype.itemsize < 4:
        value = value.astype(jnp.float32)
    return jnp.where((value >= 0) & (value <= most), jnp.floor(value).astype(jnp.int32), -1)
