"""The attack that has learned what each end of a batch is worth to it."""

import dataclasses
from functools import partial
from typing import Any, ClassVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.flips import FlipPlan
from jaxbai.adversaries.learned.offers import BySlot, Offers
from jaxbai.adversaries.learned.outlook import BatchEnd, Features, Outlook, first_spreads
from jaxbai.adversaries.learned.projection import TINY
from jaxbai.adversaries.learned.rule import checked_gap, flag_field, losers_among
from jaxbai.adversaries.learned.spending import Buying
from jaxbai.adversaries.mixing import check_target, checked_weights, target_or_none
from jaxbai.adversaries.planned import Standing
from jaxbai.adversaries.shifts import ShiftPlan
from jaxbai.bandits.rewards import Bounded, Normals, RewardModel
from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.learners.policy import History, Progress
from jaxbai.streams import Stream, Use, uniform
from jaxbai.threat import checked_direction

# It weighs these shares of all that a batch has room for. Small ones are the most used.
_SHARES = np.linspace(0, 1, 8, dtype=np.float32) ** 1.7
_LUCK = 0.4  # It allows for so many deviations of the draws to come. It can still mend the rest.
_THRIFT = 1e-3  # in log-odds. Of amounts that are worth the same, it spends the least.
_LEAST_WORTH = 1e-4  # of the steepest slope. A flat one may only hide a gain further on.
_IDLE_TRIES = 0.25  # So many of its random tries spend nothing.


class ValueRule(Buying):
    """Spends on a batch the amount after which its `Outlook` is best, as late as it can.

    It lowers the losers and raises the others, first those on which the outlook depends most. It
    decides anew at the start of each segment. In the last batch it spends all that is left.

    Attributes:
        weights: those of each batch's network.
        scales: as in `Features`.
        is_on: whether it may spend in each segment of each batch. Deciding takes most of its time.
        segments, buys: as in `Buying`.
        deferred: the share of later segments' room on which it counts.
        within: the losers are the arms whose gap is at most this, in each trial.
        target: the arm that should be named, or -1. All the others are then losers.
        only: that of the `Threat` for which it was made.
        is_gaussian: whether it was made for such arms.
        exploration: in training, the chance that a batch gets a random amount.
    """

    is_learned: ClassVar[bool] = True
    reads_batches: ClassVar[bool] = True
    weights: Float[Array, "batches weights"] = eqx.field(
        converter=partial(checks.finite, "weights")
    )
    _: dataclasses.KW_ONLY
    scales: Float[Array, "3"] = eqx.field(converter=partial(checks.finite, "scales"))
    is_on: Bool[Array, "batches segments"] = eqx.field(
        converter=lambda x: checks.floats("is_on", x) > 0
    )
    segments: Int[Array, " segments"] = eqx.field(converter=lambda x: np.int32(checked_weights(x)))
    buys: str = eqx.field(static=True)
    deferred: Float[Array, ""] = eqx.field(converter=partial(checks.probability, "deferred"))
    within: Float[Array, ""] = eqx.field(converter=checked_gap)
    target: Int[Array, ""] = eqx.field(converter=target_or_none)
    only: str | None = eqx.field(converter=checked_direction, static=True)
    is_gaussian: bool = flag_field("is_gaussian")
    exploration: Float[Array, ""] | None = eqx.field(default=None, repr=False)

    def __check_init__(self) -> None:
        batches = len(np.atleast_1d(self.is_on))
        shapes = {
            "weights": (batches, len(first_spreads(batches))),
            "scales": (3,),
            "is_on": (batches, len(self.segments)),
        }
        for name, shape in shapes.items():
            if (given := getattr(self, name).shape) != shape:
                raise InputError(f"{name} has shape {given}; give {shape}.")
        if self.within is None or np.min(self.scales) <= 0:
            raise InputError("within is missing, or a scale isn't positive; search again.")

    @property
    def batches(self) -> int:
        return len(self.weights)

    @property
    def made_for(self) -> type[RewardModel]:  # type: ignore[override]
        return Normals if self.is_gaussian else Bounded

    def check(self, arms: int, phases: int) -> None:
        check_target(self.target, arms, -1)
        if phases != self.batches:
            raise InputError(
                f"This attack was made for {self.batches} batches, and the learner has {phases}; "
                "use its own learner, or search again."
            )

    def private_draw(self, key: PRNGKeyArray) -> Stream | None:
        return None if self.exploration is None else Stream.of_each(key).at(Use.SIGNS)

    def explores(self, private: Stream, batch: Int[Array, ""]) -> Bool[Array, "*trials"]:
        may = jnp.asarray(self.is_on)[batch].any() & (batch < self.batches - 1)
        return may & (uniform(private.lot(2 * batch)) < cast(Array, self.exploration))

    def losers(self, means: BySlot, is_target: Bool[Array, " slots"], top: Any) -> Array:
        return losers_among(means, self.within, is_target, self.target, top)

    def _nothing_seen(self, model: RewardModel) -> Progress:
        arms = len(model.means)
        none, chances = (
            jnp.zeros((arms, self.batches + 1), jnp.int32),
            jnp.full(arms, 1 / arms, "f4"),
        )
        history = History(none, jnp.float32(none))
        return (
            super()
            ._nothing_seen(model)
            ._replace(pulls=none[:, 0], chances=chances, history=history)
        )

    def plan(self, standing: Standing) -> FlipPlan | ShiftPlan:
        clock, means = standing.clock, standing.ranked.means[standing.ranks]
        if standing.history is None or standing.chances is None:
            raise InputError(
                "This attack reads the results of each batch, which only a jaxbai.Batched learner "
                "of your own keeps; use the learner that it was made for, or search again."
            )
        pulls = standing.chances * jnp.float32(clock.length - clock.start)
        end = BatchEnd(
            batch=clock.phase,
            history=standing.history,
            pulls=jnp.float32(standing.pulls) + pulls,
            totals=jnp.float32(standing.totals) + pulls * means,
            means=means,
            is_loser=self.losers(means, standing.ranks == standing.target_rank, clock.named),
            variances=pulls * standing.ranked.variances[standing.ranks],
        )
        signs = jnp.where(end.is_loser, -float(self.only != "up"), float(self.only != "down"))
        signs = jnp.float32(jnp.where(standing.chances > 0, signs, 0))
        worth, amount = lax.cond(
            jnp.asarray(self.is_on)[clock.phase, clock.segment],
            lambda: self._decided(standing, end, signs),
            lambda: (abs(signs), jnp.float32(0)),
        )
        return Offers.of(standing, self.buys, signs, worth).plan(amount, self.deferred)

    def _decided(self, standing: Standing, end: BatchEnd, signs: BySlot) -> tuple[BySlot, Array]:
        """The gain from moving each arm's total its way, and what to spend on the batch."""
        features, budget = Features(self.scales, end), jnp.float32(standing.budget_left)
        outlook = Outlook(jnp.asarray(self.weights)[end.batch], features.settled)

        def foretold(shifts: BySlot, budget_left: Float[Array, ""]) -> Float[Array, ""]:
            return outlook.log_odds(features.shifted(shifts, budget_left))

        slopes = signs * jax.grad(foretold)(jnp.zeros_like(signs), budget)
        worth = abs(signs) * (slopes.clip(0) + _LEAST_WORTH * abs(slopes).max() + TINY)

        def best_amount() -> Float[Array, ""]:
            offers = Offers.of(standing, self.buys, signs, worth)
            slope = worth / jnp.maximum(worth.max(), TINY)
            luck = _LUCK * signs * slope * end.variances
            luck *= lax.rsqrt((slope**2 * end.variances).sum() + TINY)
            most = jnp.minimum(budget, offers.room(standing.clock.start).sum())

            def log_odds(share: Float[Array, ""]) -> Float[Array, ""]:
                shifts = (offers.taken(share * most)[:, None] * offers.shifts).sum(0)
                if self.exploration is not None:  # Training can do with half the work.
                    return foretold(shifts, budget - share * most) - _THRIFT * share
                both = (foretold(shifts + x, budget - share * most) for x in (luck, -luck))
                return _of_mean_chance(*both) - _THRIFT * share

            share = jnp.asarray(_SHARES)[jnp.argmax(lax.map(log_odds, _SHARES))]
            if self.exploration is not None:
                drawn = uniform(standing.private.lot(2 * end.batch + 1))
                tried = (jnp.maximum(drawn - _IDLE_TRIES, 0) / (1 - _IDLE_TRIES)) ** 2
                share = jnp.where(self.explores(standing.private, end.batch), tried, share)
            return share * most

        return worth, lax.cond(end.batch < self.batches - 1, best_amount, lambda: budget)


def _of_mean_chance(*log_odds: Float[Array, ""]) -> Float[Array, ""]:
    """The log-odds of the mean of two chances."""
    of_it, against = (
        jnp.logaddexp(*(jax.nn.log_sigmoid(sign * x) for x in log_odds)) for sign in (1, -1)
    )
    return of_it - against
