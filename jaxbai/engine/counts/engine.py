"""Hands a game to the scan that suits its learner."""

from jaxbai.engine.counts import batches, phases
from jaxbai.engine.game import Game, Played
from jaxbai.sampling.bits import Stream


def play(game: Game, streams: Stream, record: bool, with_likelihood: bool = False) -> Played:
    """One trial for each stream. `with_likelihood` puts a differentiable one in `extra`."""
    return (phases if game.is_phased else batches).play(game, streams, record, with_likelihood)
