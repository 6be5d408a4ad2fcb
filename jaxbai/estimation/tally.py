"""Plays a tile, scores its trials and sums their measures."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxbai.bandits.base import Bandit
from jaxbai.engine import tiles
from jaxbai.engine.game import Game, Played
from jaxbai.estimation.measures import MEASURES, Payoffs, Recorder, Scored, Truth
from jaxbai.sampling.bits import Stream


class Tile(NamedTuple):
    """Which trials to play: those from place `start` to `stop` of the tile that `first` begins."""

    root: Stream
    first: UInt32[Array, "2"]
    start: Int[Array, ""]
    stop: Int[Array, ""]


class Contest(NamedTuple):
    """A game, with any rival that plays the same trials, and the largest gap that is a success.

    That gap is `epsilon`, plus the `share` of each trial's best mean.
    """

    games: tuple[Game, ...]
    epsilon: Float[Array, ""]
    share: Float[Array, ""]
    payoffs: Payoffs | None = None

    def tile_size(self, recorder: Recorder) -> int:
        return min(tiles.tile_size(game, recorder.needs_record) for game in self.games)


def sum_tile(contest: Contest, tile: Tile, recorder: Recorder) -> dict[str, Array]:
    size, game = contest.tile_size(recorder), contest.games[0]
    streams, place = tiles.tile_streams(tile.root, tile.first, size), jnp.arange(size, dtype="i4")
    counted = (place >= tile.start) & (place < tile.stop)
    drawn = game.instances(streams)
    sides = _play_each(contest.games, streams, recorder.needs_record, drawn)
    bandit = drawn or game.bandit
    epsilon = contest.epsilon + contest.share * abs(bandit.means.max(0))
    means = jnp.asarray(bandit.centred_means)
    truth = Truth(means, means.max(0).reshape(-1), epsilon.reshape(-1))
    succeeded, *rivals = (truth.are_good(side.arm) & counted for side in sides)
    # A pair is invalid if either side is.
    played = sides[0]._replace(arm=jnp.where(sides[-1].arm < 0, -1, sides[0].arm))
    rival = rivals[0] if rivals else None
    scored = Scored(game, played, truth, counted, succeeded, rival, streams, contest.payoffs)
    sums = {name: MEASURES[name].of_tile(scored) for name in recorder.measures}
    return {name: each for name, each in sums.items() if each is not None}


def _play_each(
    games: tuple[Game, ...], streams: Stream, record: bool, drawn: Bandit | None
) -> list[Played]:
    """Games of one shape take turns in one loop, which is compiled once."""
    shapes = [(jax.tree.structure(g), [*map(jax.typeof, jax.tree.leaves(g))]) for g in games]
    if len(games) == 1 or shapes[0] != shapes[1]:
        return [tiles.play(game, streams, record, drawn) for game in games]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *games)
    both = lax.map(lambda game: tiles.play(game, streams, record, drawn), stacked)
    return [jax.tree.map(lambda leaf, side=side: leaf[side], both) for side in range(len(games))]


class Tally(dict[str, Any]):
    """Each measure's value over any number of trials, on the host."""

    @property
    def trials(self) -> int:
        return int(self["outputs"].sum())

    @staticmethod
    def of(sums: dict[str, np.ndarray]) -> "Tally":
        """The total of several tiles, whose sums are stacked on a first axis."""
        wide = {name: each.astype(f"{each.dtype.kind}8") for name, each in sums.items()}
        return Tally({name: MEASURES[name].of_tiles(each) for name, each in wide.items()})

    def as_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in self.items()}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Tally":
        return Tally({k: np.array(v) if isinstance(v, list) else v for k, v in fields.items()})

    def __add__(self, other: "Tally") -> "Tally":
        """A measure that only one of them has, as after an upgrade, is unknown for the whole."""
        shared = (name for name in self if name in other)
        return Tally({name: MEASURES[name].joined(self[name], other[name]) for name in shared})
