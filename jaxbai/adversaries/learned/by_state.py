"""The attack that has learned what each state of a pull-by-pull learner is worth to it."""

import dataclasses
import math
from functools import partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, Shifts, View
from jaxbai.adversaries.learned.rule import checked_gap, flag_field, losers_among
from jaxbai.adversaries.mixing import check_target, target_or_none
from jaxbai.adversaries.strategy import Strategy
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.rewards import Bounded, RewardModel
from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.streams import Stream, Use, uniform
from jaxbai.threat import checked_direction

_WIDTHS = 32, 16  # of the network's hidden layers
_OF_THE_GAME = 5  # the features of the time and the budget
_FARTHEST = 10.0  # A number counts as at most so many deviations from its mean.
_HALF = 0.5001  # A shift of this size takes a reward past a half, where many learners round.
_NETWORK_SHARE = 0.5  # Only so much of the network's price of the budget is trusted.


class Log(NamedTuple):
    """What a trial's training keeps of it, at each mark: the `numbers`, and the budget left."""

    numbers: Float[Array, "marks numbers"]
    budget_left: Float[Array, " marks"]


def shapes(numbers: int) -> list[tuple[int, int]]:
    """Each layer's. The last column is its bias, and the last layer also reads the features."""
    features, (first, second) = numbers + _OF_THE_GAME, _WIDTHS
    return [(first, features + 1), (second, first + 1), (1, second + features + 1)]


class StateRule(Strategy, Adversary):
    """Asks the learner what state each reward would leave it in, and buys the better ones.

    A network gives the log-odds of the largest payoff from that state's numbers, the arms' means so
    far, the time and the budget. It pays for a step where the gain is worth the budget.

    Attributes:
        weights: the network's, layer by layer.
        centres: each number's mean at evenly spaced *marks* in time.
        spreads: each number's deviation late in the game.
        budget: the one that it counts as 1.
        thrift: what it adds to the price of the whole budget, in log-odds, if it is spending at an
            even pace. The network alone would undervalue a budget that its trials had wasted.
        within, target, only: as for `ValueRule`.
        pays_per_arm, flips_only: those of the `Threat` for which it was made.
        exploration: in training, how far each trial moves the logarithm of `thrift`, and how many
            times the budget it may try to spend at random.
    """

    made_for: ClassVar[type[RewardModel]] = Bounded
    reads_results: ClassVar[bool] = True
    is_learned: ClassVar[bool] = True
    asks_learner: ClassVar[bool] = True
    weights: Float[Array, " weights"] = eqx.field(converter=partial(checks.finite, "weights"))
    _: dataclasses.KW_ONLY
    centres: Float[Array, "marks numbers"] = eqx.field(converter=partial(checks.finite, "centres"))
    spreads: Float[Array, " numbers"] = eqx.field(converter=partial(checks.finite, "spreads"))
    budget: Float[Array, ""] = eqx.field(converter=partial(checks.finite, "budget"))
    thrift: Float[Array, ""] = eqx.field(converter=partial(checks.finite, "thrift"))
    within: Float[Array, ""] = eqx.field(converter=checked_gap)
    target: Int[Array, ""] = eqx.field(converter=target_or_none)
    only: str | None = eqx.field(converter=checked_direction, static=True)
    pays_per_arm: bool = flag_field("pays_per_arm")
    flips_only: bool = flag_field("flips_only")
    exploration: Float[Array, "2"] | None = eqx.field(default=None, repr=False)

    def __check_init__(self) -> None:
        fits = self.centres.ndim == 2 and self.centres.shape[1:] == self.spreads.shape
        fits = fits and len(self.centres) > 1 and self.budget.shape == self.thrift.shape == ()
        if not fits or self.weights.shape != (sum(map(math.prod, shapes(self.centres.shape[1]))),):
            raise InputError("Its arrays' shapes don't fit together; search again.")
        if self.within is None or min(self.spreads.min(), self.budget) <= 0:
            raise InputError("within is missing, or a spread isn't positive; search again.")

    def check(self, arms: int, phases: int) -> None:
        check_target(self.target, arms, -1)

    def log_odds(
        self, numbers: Float[Array, "states numbers"], time: Array, budget_left: Array
    ) -> Float[Array, " states"]:
        """`time` is the share of the horizon that is over, and both are given for each state."""
        last, time = len(self.centres) - 1, jnp.minimum(time, 1)  # A quotient may round up.
        mark = jnp.minimum(jnp.int32(time * last), last - 1)
        past, centres = (time * last - mark)[:, None], jnp.asarray(self.centres)
        centres = centres[mark] * (1 - past) + centres[mark + 1] * past
        standard = jnp.clip((numbers - centres) / self.spreads[None], -_FARTHEST, _FARTHEST)
        share, count = jnp.maximum(budget_left, 0) / self.budget, numbers.shape[1]
        # The numbers here only bring each feature to a range of about -1 to 1.
        of_time = 2 * time - 1, 2 * jnp.sqrt(1 - time) - 1, jnp.minimum(20 * (1 - time), 1)
        of_budget = 3 * share - 1.5, jnp.minimum(6 * share, 1)
        of_game = *of_time, *of_budget, jnp.ones(1, jnp.float32)

        def of_features(weights: Float[Array, "outputs features"]) -> Array:
            """A CPU would take longer to put the features side by side than to weigh them."""
            terms = (
                x[:, None] * own[None] for x, own in zip(of_game, weights.T[count:], strict=True)
            )
            return sum(terms, standard @ weights[:, :count].T)

        layers, width = shapes(count), _WIDTHS[-1]
        parts = jnp.split(self.weights, np.cumsum([*map(math.prod, layers)])[:-1])
        first, second, third = map(jnp.reshape, parts, layers)
        hidden = _bent(of_features(first))
        hidden = _bent(hidden @ second[:, :-1].T + second[None, :, -1])
        return (hidden @ third[:, :width].T + of_features(third[:, width:]))[:, 0]

    def begin_trial(self, key: PRNGKeyArray, bandit: Bandit) -> Any:
        if self.exploration is None:
            return ()
        log = Log(jnp.zeros_like(self.centres), jnp.zeros(len(self.centres), jnp.float32))
        return log, uniform(Stream.of(key).at(Use.SIGNS).high)

    def corrupt(self, state: Any, key: PRNGKeyArray, view: View) -> tuple[Any, Shifts]:
        sizes = np.float32([0, 1] if self.flips_only else [0, 1, _HALF])
        arms, drawn = jnp.arange(len(view.means), dtype=jnp.int32), view.rewards
        is_loser = losers_among(view.means, self.within, arms == self.target, self.target, view.top)
        signs = jnp.where(is_loser, -float(self.only != "up"), float(self.only != "down"))
        signs = jnp.float32(jnp.where(view.may_pull, signs, 0))
        shown = jnp.clip(drawn[None] + sizes[:, None] * signs[None], 0, 1)
        if self.exploration is None:
            return state, Shifts(arms, self._best(view, sizes, shown, self.thrift) - drawn)
        (log, own), (spread, tries) = state, self.exploration
        best = self._best(view, sizes, shown, self.thrift * jnp.exp(spread * (2 * own - 1)))
        rate = tries * own * view.budget_left / jnp.float32(view.horizon - view.step)
        best = jnp.where(uniform(Stream.of(key).high) < rate, shown[1], best)
        # Each mark keeps the last state before it.
        mark = -(-view.step * (len(self.centres) - 1) // view.horizon)
        now = Log(_numbers(view, None, drawn[0]), view.budget_left)
        log = jax.tree.map(lambda by_mark, x: by_mark.at[mark].set(x), log, now)
        return (log, own), Shifts(arms, best - drawn)

    def _best(
        self, view: View, sizes: np.ndarray, shown: Float[Array, "sizes arms"], thrift: Array
    ) -> Float[Array, " arms"]:
        """The rewards that it has the arms show, from those that shifts of each size offer."""
        arms = jnp.arange(len(view.means), dtype=jnp.int32)
        numbers = jax.vmap(jax.vmap(partial(_numbers, view)), (None, 0))(arms, shown)
        if numbers.shape[-1] != len(self.spreads):
            raise InputError(
                "This attack reads the state of another learner; use its own, or search again."
            )
        chances = view.probabilities if view._sees_pull else view._rough_chances
        # The usual next state is valued twice, the second time with a flip less.
        usual, left = (numbers[0] * chances[:, None]).sum(0), view.budget_left
        states = jnp.concatenate([numbers.reshape(shown.size, -1), jnp.stack([usual, usual])])
        time = jnp.float32(view.step + 1) / jnp.float32(view.horizon)
        odds = self.log_odds(states, time[None], left - np.float32([0] * shown.size + [0, 1]))
        pace = jnp.maximum(1 - time, 0) * self.budget / jnp.maximum(left, 1)
        price = _NETWORK_SHARE * jnp.maximum(odds[-2] - odds[-1], 0) / jnp.clip(left, _HALF, 1)
        price = jnp.where(
            view.step + 1 < view.horizon, price + thrift * jnp.sqrt(pace) / self.budget, 0.0
        )
        odds = odds[:-2].reshape(shown.shape)
        gains = jnp.where(shown != shown[:1], chances[None] * jnp.maximum(odds - odds[:1], 0), 0.0)
        if self.pays_per_arm:
            gains = jnp.where(arms[None] == jnp.argmax(gains, 1)[:, None], gains, 0.0)
        choice = jnp.argmax(jnp.where(sizes <= left, gains.sum(1) - price * sizes, 0.0))
        return jnp.where(gains > 0, shown, shown[:1])[choice]


def _bent(x: Array) -> Array:
    """A smooth ramp, so that small changes of a state have smooth effects."""
    return (x + jnp.sqrt(x * x + 1)) / 2 - 0.5


def _numbers(view: View, arm: Int[Array, ""] | None, reward: Array) -> Float[Array, " numbers"]:
    """After this arm shows this reward or, with no arm, as things stand."""
    if view._foresee is None:
        raise InputError("This attack asks the learner through the engine, so play it by itself.")
    is_pulled = jnp.arange(len(view.means), dtype=jnp.int32) == (-1 if arm is None else arm)
    totals = view.totals + jnp.where(is_pulled, reward, 0.0)
    means = (totals + view.means) / jnp.float32(view.pulls + jnp.int32(is_pulled) + 1)
    return jnp.concatenate([view._foresee(arm, reward), means, view.means])
