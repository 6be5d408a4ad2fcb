"""The counts engine plays on arms sorted by true mean. This maps its results back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.engine.game import Game
from jaxbai.sampling.bits import Stream, Use, below
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.form import fenced
from jaxbai.sampling.order import ascending, ascending_fairly
from jaxbai.sampling.rows import look_up, pick


class Ranking(NamedTuple):
    """The arms by falling mean. Equal arms share a run of ranks, in a random order each trial.

    Attributes:
        arms: the user's number for the arm at each rank, before equal arms are shuffled.
        means: the mean at each rank.
        target: the rank of the attack's target, or -1.
        run_start: for each rank, the first rank that has the same mean.
        nudges: zeros that are added to the means, to give each trial its own gradient in them.
    """

    arms: Int[Array, " ranks"]
    means: Coin
    target: Int[Array, ""]
    run_start: Int[Array, " ranks"]
    nudges: Float[Array, "ranks trials"] | None = None

    @staticmethod
    def of(game: Game) -> "Ranking":
        adversary = game.planned
        coins = game.bandit.coins
        keys = adversary.rank_keys(coins)
        arms = ascending(*keys)
        differs = jnp.stack([key[arms] != jnp.roll(key[arms], 1) for key in keys]).any(0)
        run_start = lax.cummax(jnp.where(differs, jnp.arange(len(arms), dtype=jnp.int32), 0))
        return Ranking(
            arms, coins.map(lambda side: side[arms]), adversary.target_rank(arms), run_start
        )

    def means_at(self, ranks: Int[Array, "*shape"]) -> Coin:
        means = Coin.unpacked(look_up(self.means.packed(), ranks))
        if self.nudges is None:
            return means
        nudges = pick(self.nudges, ranks)
        return Coin(means.heads + nudges, means.tails - nudges)

    def arm(self, streams: Stream, rank: Int[Array, " trials"]) -> Int[Array, " trials"]:
        start = look_up(self.run_start, rank)
        run_length = look_up(jnp.zeros_like(self.arms).at[self.run_start].add(1), start)
        place = fenced(rank[0], lambda: start + below(streams.word(Use.RELABEL), run_length))
        return look_up(self.arms, place)

    def every_arm(
        self, streams: Stream, rank: Int[Array, " trials"], arm: Int[Array, " trials"]
    ) -> Int[Array, "trials ranks"]:
        """The arm at each rank, given the one that `self.arm` chose for `rank`."""

        def one(stream: Stream, rank: Array, arm: Array) -> Array:
            arms = self.arms[ascending_fairly(stream.at(Use.RELABEL, 1).key(), self.run_start)]
            return jnp.where(arms == arm, arms[rank], arms).at[rank].set(arm)

        return jax.vmap(one)(streams, rank, arm)
