"""The score-function gradient in the means of Bernoulli arms."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Shifts, View
from jaxbai.adversaries.planned import Plan, Planned, PlannedState, Standing
from jaxbai.adversaries.strategy import Clock, Strategy
from jaxbai.bandits.base import Bandit
from jaxbai.engine import steps
from jaxbai.engine.counts import phases
from jaxbai.engine.counts.ranking import Ranking
from jaxbai.engine.game import Game
from jaxbai.learners.policy import Progress
from jaxbai.sampling.bits import Stream
from jaxbai.search.attack_gradient import score_weights

# Each trial's output, and the gradient of its log-likelihood in the means.
_Scored = tuple[Int[Array, " trials"], Float[Array, "trials arms"]]


@eqx.filter_custom_jvp
def through_outputs(
    means: Float[Array, " arms"], game: Game, streams: Stream, payoffs: Float[Array, " arms"]
) -> Float[Array, ""]:
    """Zero, with the gradient that the mean payoff gets from how often each arm is named.

    The trials are played again for it, and only when a gradient in `means` is asked for.
    """
    return jnp.float32(0)


@through_outputs.def_jvp
def _through_outputs_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    (_, game, streams, payoffs), change = primals, tangents[0]
    if change is None:
        return jnp.float32(0), jnp.float32(0)
    arm, scores = (_on_counts if game.engine == "counts" and game.is_phased else _on_steps)(
        game, streams
    )
    gradient = (score_weights(payoffs[arm])[:, None] * scores).sum(0)
    # An arm that is certain to pay, or not to, never shows what the other reward would do.
    heads, tails = game.bandit.coins
    return jnp.float32(0), jnp.sum(jnp.where((heads > 0) & (tails > 0), gradient, jnp.nan) * change)


def _on_counts(game: Game, streams: Stream) -> _Scored:
    """Equal arms take their ranks in a random order, so each trial has a gradient of its own."""
    game = game.played_by(_ReachingAll(game.planned))
    ranking = Ranking.of(game)

    def log_likelihood(nudges: Float[Array, "ranks trials"]) -> tuple[Array, Array]:
        nudged = ranking._replace(nudges=nudges)
        survivors, _ = phases.play_phases(game, nudged, streams, record=False, with_likelihood=True)
        return jnp.sum(survivors.log_likelihood), survivors.ranks[0]  # type: ignore[arg-type]

    none = jnp.zeros((game.arms, len(streams.high)), jnp.float32)
    by_rank, rank = jax.grad(log_likelihood, has_aux=True)(none)
    arm = ranking.arm(streams, rank)
    arm_at_rank = ranking.every_arm(streams, rank, arm)
    return arm, jax.vmap(lambda arms, own: own.at[arms].set(own))(arm_at_rank, by_rank.T)


class _ReachingAll(Planned):
    """The same attack. The engine keeps the likelihood only of the arms that an attack reaches."""

    attack: Planned

    @property
    def segment_weights(self) -> tuple[int, ...]:
        return self.attack.segment_weights

    @property
    def target_arm(self) -> Int[Array, ""] | int:
        return self.attack.target_arm

    @property
    def reaches_all(self) -> bool:
        return True

    def plan(self, standing: Standing) -> Plan:
        return self.attack.plan(standing)


def _on_steps(game: Game, streams: Stream) -> _Scored:
    played = steps.play(game.played_by(_Witness(game.planned)), streams, record=False)
    (heads, tails), (_, ones, zeros) = game.bandit.coins, played.extra
    return played.arm, jnp.float32(ones) / heads[None] - jnp.float32(zeros) / tails[None]


_Seen = tuple[PlannedState, Int[Array, " arms"], Int[Array, " arms"]]


class _Witness(Strategy):
    """Plays an attack, and counts each arm's uncorrupted ones and zeros where they can matter."""

    attack: Planned

    @property
    def segment_weights(self) -> tuple[int, ...]:
        return self.attack.segment_weights

    def begin_trial(self, key: PRNGKeyArray, bandit: Bandit) -> _Seen:
        none = jnp.zeros(len(bandit.means), jnp.int32)
        return self.attack.begin_trial(key, bandit), none, none

    def begin_segment(
        self, state: _Seen, clock: Clock, progress: Progress, flips_left: Int[Array, ""]
    ) -> _Seen:
        return self.attack.begin_segment(state[0], clock, progress, flips_left), *state[1:]

    def corrupt(self, state: _Seen, key: PRNGKeyArray, view: View) -> tuple[_Seen, Shifts]:
        inner, ones, zeros = state
        assert inner.plan is not None
        # The attack reads the victim's and the rival's draws even when they can't be pulled.
        matters, drew_one = (
            view.may_pull.at[inner.plan.slots].set(True),
            view.rewards > 0,
        )
        seen = inner, ones + jnp.int32(matters & drew_one), zeros + jnp.int32(matters & ~drew_one)
        return seen, self.attack.corrupt(inner, key, view)[1]
