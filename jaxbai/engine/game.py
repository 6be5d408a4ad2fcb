"""One checked setting: who plays whom, for how long, and on which engine."""

from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbai.adversaries.base import Adversary, Clock
from jaxbai.adversaries.mixing import checked_weights
from jaxbai.adversaries.planned import Planned
from jaxbai.bandits.amount import ONE, Amount
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.rounding import chance_grid_effect
from jaxbai.engine.resources import budget_amount, horizon_steps
from jaxbai.errors import InputError, unknown
from jaxbai.inputs import checks
from jaxbai.learners.base import Learner
from jaxbai.learners.fit import check_fit, fits
from jaxbai.learners.parts import Parts
from jaxbai.sampling import form

ENGINES = ("auto", "counts", "steps")
COSTS = ("max", "sum")
_SLOW_HORIZON = 20_000
_NOTICEABLE = 0.002  # about the error of an estimate from the default number of trials


class Record(NamedTuple):
    """A trial phase by phase. An arm that is active in a phase and not in the next was dropped.

    Attributes:
        active: which arms were active in each phase.
        scores: each arm's score at the end of each phase, or NaN where it wasn't active.
        spent: what the adversary spent in each phase.
    """

    active: Bool[Array, "*trials phases arms"]
    scores: Float[Array, "*trials phases arms"]
    spent: Float[Array, "*trials phases"]


class Played(NamedTuple):
    """What an engine returns, with one entry for each trial.

    Attributes:
        arm: the arm that the learner named, or -1 if the trial was invalid.
        spent: what the adversary spent.
        record: the trial phase by phase, if that was asked for.
        extra: the log-likelihood from the counts engine, or the attack's last state from the steps
            engine. The gradients need these.
    """

    arm: Int[Array, " trials"]
    spent: Amount
    record: Record | None
    extra: Any = None


class Game(eqx.Module):
    """The players and the rules, checked. Its numbers are traced, and the rest fixes a compilation.

    Attributes:
        bandit, learner, adversary: the players, in the form in which the engines play them.
        horizon, budget: T and C. Each is -1 if it was traced and invalid.
        needs_counts: whether the user asked for the counts engine. It is traced, so that "auto" and
            "counts" share their compilations.
        needs_steps: whether the user asked for the steps engine.
        cost, sees_pull: the rules of `estimate`.
        slow_trials: whether a trial takes so long that tiles should be smaller.
        on_cpu: which form of the engines plays it, so that each form has its own trace.
    """

    bandit: Bandit
    learner: Learner
    adversary: Adversary
    horizon: Int[Array, ""]
    budget: Amount
    needs_counts: Bool[Array, ""]
    needs_steps: bool = eqx.field(static=True)
    cost: str = eqx.field(static=True)
    sees_pull: bool = eqx.field(static=True)
    slow_trials: bool = eqx.field(static=True, default=False)
    on_cpu: bool = eqx.field(static=True, default_factory=form.on_cpu)

    @property
    def arms(self) -> int:
        return self.bandit.arms

    @property
    def engine(self) -> str:
        return "steps" if self.needs_steps or self.counts_obstacle() else "counts"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.learner.sizes(self.arms)

    @property
    def phases(self) -> int:
        return len(self.sizes) - 1

    @property
    def segments(self) -> int:
        return len(self.adversary.segment_weights)

    @property
    def is_phased(self) -> bool:
        return self.learner.parts(self.arms) is not None

    @property
    def parts(self) -> Parts:
        """The learner's parts, in a game that is phased."""
        return cast(Parts, self.learner.parts(self.arms))

    @property
    def planned(self) -> Planned:
        """The adversary, in a game that the counts engine can run."""
        return cast(Planned, self.adversary)

    @property
    def pull_known(self) -> bool:
        """Whether the adversary is sure to know each pull, and so pays only for the pulled arm."""
        return self.sees_pull or (self.is_phased and self.parts.allocation.foreseeable)

    @property
    def whole_costs(self) -> bool:
        return self.bandit.binary and self.adversary.whole_flips

    def counts_obstacle(self) -> str | None:
        """Why the counts engine can't run this game, and what it could run, if it can't."""
        bandit, attack = type(self.bandit).__name__, type(self.adversary).__name__
        if not self.is_phased:
            return not_phased(self.learner)
        if not self.bandit.binary:
            return f"{bandit} rewards are not just 0 and 1, as those of jaxbai.Bernoulli are"
        if not self.adversary.has_plans:
            return f"{attack} is not in the family of jaxbai.Mixing"
        if self.cost == "sum" and not (self.pull_known or self.planned.flips_one_arm):
            return f"{attack} can flip several arms on a step, each of which cost='sum' charges"
        return None

    def against(self, adversary: Adversary) -> "Game":
        """The game under another attack, on the engine that was asked for."""
        game = replace(self, adversary=adversary.for_phases(self.phases))
        if checks.is_traced(self.needs_counts):
            return game
        if self.needs_counts and (obstacle := game.counts_obstacle()):
            raise InputError(f"The counts engine doesn't apply: {obstacle}. Use engine 'steps'.")
        if not checks.is_traced((self.bandit, self.horizon)):
            _check_rounding(game)
        long = not checks.is_traced(self.horizon) and self.horizon > _SLOW_HORIZON
        return replace(game, slow_trials=bool(long and game.engine == "steps"))

    def with_budget(self, budget: Any) -> "Game":
        return replace(self, budget=budget_amount(budget))

    def clock(self, phase: Int[Array, ""], segment: Int[Array, ""]) -> Clock:
        sizes = jnp.asarray(np.array(self.sizes, np.int32))
        size_of = self.parts.schedule.size if self.is_phased else sizes.__getitem__
        length = self.learner.length(phase, self.arms, self.horizon)
        marks = (0, *accumulate(self.adversary.segment_weights))
        at = jnp.asarray(np.array(marks, np.int32))
        start, stop = (
            length // marks[-1] * at[edge] + length % marks[-1] * at[edge] // marks[-1]
            for edge in (segment, segment + 1)
        )
        return Clock(phase, segment, size_of(phase), size_of(phase + 1), length, start, stop)

    def is_sound(self) -> Bool[Array, ""]:
        """False for traced input that would have raised had it been concrete."""
        players = (
            self.bandit.is_sound() & self.learner.is_sound() & self.adversary.is_sound(self.arms)
        )
        if self.bandit.binary and self.engine == "steps":
            for pulls in self._pulls_compared(jnp.maximum(self.horizon, 1).astype(jnp.float32)):
                players &= chance_grid_effect(*self.bandit.coins, pulls) <= 2 * _NOTICEABLE
        return fits(self.learner, self.arms, self.horizon) & (self.budget.whole >= 0) & players

    def rounding_effect(self) -> float:
        """About how far the steps engine's rounding can move this game's success rate."""
        if self.engine == "counts":
            return 0.0
        pulls = {max(1, int(pulls)) for pulls in self._pulls_compared(int(self.horizon))}
        return max(map(self.bandit.rounding_effect, pulls))

    def _pulls_compared(self, horizon: Any) -> tuple[Any, Any]:
        """About the fewest and the most pulls of each arm on which a learner compares two."""
        length = horizon / max(1, self.phases)
        return length / self.arms, length / 2


def not_phased(learner: Learner) -> str:
    return (
        f"{type(learner).__name__} chooses pull by pull. A learner that drops arms in phases can "
        "be written as a jaxbai.Phased, whose cost doesn't grow with the horizon"
    )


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
    check_fit(learner, bandit.arms, horizon)
    adversary.check(bandit.arms, len(learner.sizes(bandit.arms)) - 1)
    checked_weights(adversary.segment_weights)
    game = Game(
        bandit=bandit.unlabelled(),
        learner=learner.for_arms(bandit.arms),
        adversary=adversary,
        horizon=horizon_steps(horizon),
        budget=budget_amount(budget),
        needs_counts=np.bool_(engine == "counts"),  # type: ignore[arg-type]
        needs_steps=engine == "steps",
        cost=cost,
        sees_pull=sees_pull,
    )
    return game.against(adversary)


def _check_rounding(game: Game) -> None:
    """Refuse a game whose result would depend on how the steps engine rounds."""
    if (effect := game.rounding_effect()) <= _NOTICEABLE:
        return
    if game.bandit.binary:
        obstacle = game.counts_obstacle()
        raise InputError(
            "The steps engine rounds a mean to a multiple of 2**-31, and these means are so close "
            f"to 0 or 1 that this could move a success rate by {effect:.1%}. Use the counts engine"
            + (f", which doesn't apply as long as {obstacle}." if obstacle else ".")
        )
    raise InputError(
        f"Rewards are rounded to multiples of 1/{ONE:,}, and these {type(game.bandit).__name__} "
        f"rewards are so fine that this could move a success rate by {effect:.1%}. Rescale "
        "them away from 0 and 1, raise the concentration, or use Bernoulli arms."
    )
