"""The unbiased gradient, by the score function (REINFORCE).

Each true trial's payoff is weighted by the gradient of its log-likelihood. In this file and in
`means_gradient` that gradient is the trial's *score*, which has nothing to do with an arm's.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Shifts, View
from jaxbai.adversaries.planned import Plan, Planned, PlannedState, toss
from jaxbai.adversaries.strategy import Clock, Strategy
from jaxbai.bandits.base import Bandit
from jaxbai.engine import steps
from jaxbai.engine.counts import engine as counts
from jaxbai.engine.counts.segment import log_coin
from jaxbai.engine.game import Game
from jaxbai.learners.policy import Progress
from jaxbai.sampling.bits import Stream
from jaxbai.sampling.coin import Coin


def scored_value(game: Game, streams: Stream, payoffs: Float[Array, " arms"]) -> Float[Array, ""]:
    """The mean payoff. Its gradient is the score-function estimate."""
    if game.engine == "counts":
        played = counts.play(game, streams, record=False, with_likelihood=True)
        arm, log_likelihood = played.arm, played.extra.log
    else:
        arm, log_likelihood = _play_steps(game, streams)
    payoff = jnp.where(arm < 0, jnp.nan, payoffs[arm])
    scores = log_likelihood - lax.stop_gradient(log_likelihood)
    return payoff.mean() + jnp.sum(score_weights(payoff) * scores)


def score_weights(payoff: Float[Array, " trials"]) -> Float[Array, " trials"]:
    """Each trial's baseline is the mean of the others, which cuts variance and adds no bias."""
    return (payoff - payoff.mean()) / (len(payoff) - 1)


def _play_steps(game: Game, streams: Stream) -> tuple[Int[Array, " trials"], Array]:
    """Reverse mode can't cross the loop over steps, so each trial sums its own score as it goes."""
    start = game.progress(game.learner.init(jax.random.key(0), game.arms, game.horizon))
    scorer = _Scorer(lax.stop_gradient(game.planned), start)
    played = steps.play(game.played_by(scorer), streams, record=False)
    scores = jax.tree.leaves(jax.vmap(scorer.total)(played.extra))
    numbers = jax.tree.leaves(_numbers(game.adversary))
    products = (score * number[None] for score, number in zip(scores, numbers, strict=True))
    return played.arm, sum(product.reshape(len(product), -1).sum(1) for product in products)  # type: ignore[return-value]


def _numbers(tree: Any) -> Any:
    return eqx.filter(tree, eqx.is_inexact_array)


class _Scores(NamedTuple):
    inner: PlannedState
    seen: tuple[Clock, Progress, Int[Array, ""]]  # what the current plan was made from
    of_plan: Plan  # over the current segment
    of_attack: Planned  # over the earlier ones


class _Scorer(Strategy):
    """Plays an attack, and sums the gradient of the log-probability of its coins."""

    attack: Planned
    start: Progress  # of the learner, which gives the state its shape before the first segment

    @property
    def segment_weights(self) -> tuple[int, ...]:
        return self.attack.segment_weights

    def begin_trial(self, key: PRNGKeyArray, bandit: Bandit) -> _Scores:
        inner = self.attack.begin_trial(key, bandit)
        clock = Clock(*jnp.array([0, 0, 2, 1, 1, 0, 1], jnp.int32))
        seen = clock, self.start, clock.start
        return _Scores(
            inner, seen, *jax.tree.map(jnp.zeros_like, _numbers((inner.plan, self.attack)))
        )

    def total(self, state: _Scores) -> Planned:
        def plan(attack: Planned) -> Plan:
            return _numbers(attack.plan_by_arm(state.inner, *state.seen))

        [latest] = eqx.filter_vjp(plan, self.attack)[1](state.of_plan)
        return jax.tree.map(jnp.add, state.of_attack, latest)

    def begin_segment(
        self, state: _Scores, clock: Clock, progress: Progress, flips_left: Int[Array, ""]
    ) -> _Scores:
        seen = clock, progress, flips_left
        inner = self.attack.begin_segment(state.inner, *seen)
        return _Scores(inner, seen, jax.tree.map(jnp.zeros_like, state.of_plan), self.total(state))

    def corrupt(self, state: _Scores, key: PRNGKeyArray, view: View) -> tuple[_Scores, Shifts]:
        def log_probability(plan: Plan) -> Float[Array, ""]:
            # A coin that can't change the step would add only noise.
            coins, funded = toss(plan, key, view), view.budget_left > 0
            flipping = funded & coins.acts & coins.pullable
            tossed = (
                (coins.acts, coins.act_chance, funded & jnp.any(coins.shifts_if_acting() != 0)),
                (coins.down, coins.flip_chances.down, flipping & (coins.rewards > 0)),
                (coins.up, coins.flip_chances.up, flipping & (coins.rewards < 1)),
            )
            logs = (
                log_coin(came & matters, ~came & matters, Coin.of(p)) for came, p, matters in tossed
            )
            return sum(log.sum() for log in logs)  # type: ignore[return-value]

        step = eqx.filter_grad(log_probability)(state.inner.plan)  # type: ignore[arg-type]
        state = state._replace(of_plan=jax.tree.map(jnp.add, state.of_plan, step))
        return state, self.attack.corrupt(state.inner, key, view)[1]
