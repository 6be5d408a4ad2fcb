"""The order in which the counts engine takes the arms, and the way back to the user's numbers."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.bandits.rewards import Bounded, RewardModel
from jaxbai.engine.game import Game
from jaxbai.inputs.modules import Internal
from jaxbai.sampling.arms import ascending, ascending_fairly, fair_ranks, numbers
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.top import top_row
from jaxbai.streams import Stream, Use, below
from jaxbai.xla.form import fenced
from jaxbai.xla.rows import look_up, look_up_own, pick, put


class Ranking(Internal):
    """This base class ranks the arms by their own numbers. Flips in phases need them by mean.

    Attributes:
        ranked: the reward model, by rank.
        target: the rank of the attack's target, or -1.
    """

    ranked: RewardModel
    target: Int[Array, "*trials"]

    def best_first(self, rows: Int[Array, "rows 1"]) -> Int[Array, "rows 1"]:
        """The ranks with which a phased learner's rows start."""
        return rows

    @property
    def moves_means(self) -> bool:
        """Whether a gradient in the means is being taken."""
        return False

    def means_at(self, ranks: Int[Array, "*picks #trials"]) -> Coin:
        return cast(Bounded, self.ranked.of_arms(ranks)).coins

    def packed_at(self, ranks: Int[Array, "*picks #trials"]) -> Int[Array, "*picks #trials"]:
        """`means_at`, packed and with no gradient."""
        return look_up_own(cast(Bounded, self.ranked).coins.packed(), ranks)

    def by_rank(self, of_means: Callable[[Array], Array], game: Game) -> Array:
        """A function of one trial's means that has an entry for each arm, by rank."""
        means = game.tile_arms.means
        return of_means(means) if game.instances is None else jax.vmap(of_means, -1, -1)(means)

    def arm(self, streams: Stream, rank: Int[Array, " trials"]) -> Int[Array, " trials"]:
        return rank

    def every_arm(self, streams: Stream, rank: Array, arm: Array) -> Int[Array, "trials ranks"]:
        """The arm at each rank, given the one that `self.arm` chose for `rank`."""
        return lax.broadcasted_iota(jnp.int32, (len(rank), len(self.ranked.means)), 1)


def ranking_of(game: Game, streams: Stream) -> Ranking:
    if game.is_phased and game.bandit.bounded:
        return SharedRanking.of(game) if game.instances is None else DrawnRanking.of(game, streams)
    model, target = fenced(game.tile_arms._reward_model), jnp.int32(game.planned.target_arm)
    return _ByNumber(model, target, ascending(0.0 - jnp.asarray(game.bandit.centred_means)))


class _ByNumber(Ranking):
    """With the best arms in the first rows, the draws for an attack on them can stop early."""

    by_falling_mean: Int[Array, " arms"]

    def best_first(self, rows: Int[Array, "rows 1"]) -> Int[Array, "rows 1"]:
        return self.by_falling_mean[rows]


class SharedRanking(Ranking):
    """The arms by falling mean. Equal arms share a run of ranks, in a random order each trial.

    Attributes:
        arms: the user's number for the arm at each rank, before equal arms are shuffled.
        run_start: for each rank, the first rank that has the same mean.
        offsets: zeros that are added to the means, to give each trial its own gradient in them.
    """

    arms: Int[Array, " ranks"]
    run_start: Int[Array, " ranks"]
    offsets: Float[Array, "ranks trials"] | None = None

    @staticmethod
    def of(game: Game) -> "SharedRanking":
        adversary, coins = game.planned, game.bandit.coins
        keys = Bounded(coins).rank_keys(adversary.target_arm)
        arms = ascending(*keys)
        differs = jnp.stack([key[arms] != jnp.roll(key[arms], 1) for key in keys]).any(0)
        run_start = lax.cummax(jnp.where(differs, jnp.arange(len(arms), dtype=jnp.int32), 0))
        return SharedRanking(
            ranked=Bounded(coins).of_arms(arms),
            target=adversary.target_rank(arms),
            arms=arms,
            run_start=run_start,
        )

    @property
    def moves_means(self) -> bool:
        return self.offsets is not None

    def means_at(self, ranks: Int[Array, "*shape"]) -> Coin:
        means = Coin.unpacked(self.packed_at(ranks))
        if self.offsets is None:
            return means
        offsets = pick(self.offsets, ranks)
        return Coin(means.heads + offsets, means.tails - offsets)

    def by_rank(self, of_means: Callable[[Array], Array], game: Game) -> Array:
        return super().by_rank(of_means, game)[self.arms]

    def arm(self, streams: Stream, rank: Int[Array, " trials"]) -> Int[Array, " trials"]:
        start = look_up(self.run_start, rank)
        run_length = look_up(jnp.zeros_like(self.arms).at[self.run_start].add(1), start)
        place = fenced(lambda: start + below(streams.word(Use.RELABEL), run_length))
        return look_up(self.arms, place)

    def every_arm(
        self, streams: Stream, rank: Int[Array, " trials"], arm: Int[Array, " trials"]
    ) -> Int[Array, "trials ranks"]:
        def one(stream: Stream, rank: Array, arm: Array) -> Array:
            arms = self.arms[ascending_fairly(stream.at(Use.RELABEL, 1).key(), self.run_start)]
            return jnp.where(arms == arm, arms[rank], arms).at[rank].set(arm)

        return jax.vmap(one)(streams, rank, arm)


class DrawnRanking(Ranking):
    """For trials that each have their own means. Equal arms are shuffled already."""

    arms: Int[Array, "ranks trials"]
    packed_means: Int[Array, "ranks trials"]

    @staticmethod
    def of(game: Game, streams: Stream) -> "DrawnRanking":
        packed = fenced(lambda: game.tile_arms.coins.packed())
        arms, ties = numbers(packed), streams.at(Use.RELABEL)
        if (count := game.planned.ranks_read) is not None:
            for rank in range(count):  # The other arms may stay in any order.
                keys = jnp.where(numbers(packed) >= rank, _rising(packed), -(2**30))
                best = top_row(keys, jnp.int32(game.arms), ties.high)[None]
                arms, packed = (_swapped(each, rank, best) for each in (arms, packed))
            return DrawnRanking._of(arms, packed, jnp.full_like(arms[0], -1))
        is_target = arms == game.planned.target_arm
        ranks = fair_ranks(ties, fenced(lambda: 2 * _rising(packed) - jnp.int32(is_target)))
        arms = put(ranks, ranks, arms)
        return DrawnRanking._of(arms, pick(packed, arms), jnp.where(is_target, ranks, -1).max(0))

    @staticmethod
    def _of(arms: Array, packed: Array, target: Array) -> "DrawnRanking":
        ranked = Bounded(Coin.unpacked(packed))
        return DrawnRanking(ranked=ranked, target=target, arms=arms, packed_means=packed)

    def means_at(self, ranks: Int[Array, "*picks #trials"]) -> Coin:
        return Coin.unpacked(self.packed_at(ranks))

    def packed_at(self, ranks: Int[Array, "*picks #trials"]) -> Int[Array, "*picks #trials"]:
        return look_up_own(self.packed_means, ranks)

    def by_rank(self, of_means: Callable[[Array], Array], game: Game) -> Array:
        return pick(super().by_rank(of_means, game), self.arms)

    def arm(self, streams: Stream, rank: Int[Array, " trials"]) -> Int[Array, " trials"]:
        return pick(self.arms, rank)

    def every_arm(self, streams: Stream, rank: Array, arm: Array) -> Int[Array, "trials ranks"]:
        return self.arms.T


def _rising(packed: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Integers in the order of the packed means. The bits of a lesser side are below 2**30."""
    return jnp.where(packed < 0, packed + 2**30, packed - 2**30 + 1)


def _swapped(rows: Array, number: int, other: Int[Array, "1 trials"]) -> Array:
    taken = fenced(lambda: pick(rows, other))
    moved = jnp.where(numbers(rows) == other, rows[number][None], rows)
    return jnp.where(numbers(rows) == number, taken, moved)
