"""Gives a search's games one shape, since a small game takes longer to compile than to search."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxbai.adversaries.coupling import Coupling
from jaxbai.adversaries.repertoire import Repertoire
from jaxbai.engine.game import Game
from jaxbai.engine.padding import can_pad, padded
from jaxbai.search.family import Attack

_MOST_PHASES, _MOST_ROWS = 128, 2_048  # The rows are arms × phases.
_LEAST_PHASES, _SEGMENTS = 8, 8
_BY_PHASE = "act", "down", "up", "flips", "is_on"


def is_small(game: Game) -> bool:
    fits = 0 < game.phases <= _MOST_PHASES and game.arms * game.phases <= _MOST_ROWS
    return game.engine == "counts" and fits


def room_for_phases(game: Game) -> int:
    if not can_pad(game):
        return game.phases
    return max(_LEAST_PHASES, 1 << (game.phases - 1).bit_length())


class Shape:
    """One shape for games with the same allocation and score, under attacks of several kinds."""

    def __init__(self, game: Game, examples: Sequence[Attack]) -> None:
        self._phases = room_for_phases(game)
        coupling = Coupling().for_phases(game.phases)
        widened = (_widened(each, self._phases) for each in (coupling, *examples))
        self._examples = {_kind(each): each for each in widened}

    def given_to(self, game: Game) -> Game:
        """A game with the same law, in this shape if its attack is of one of the kinds."""
        attack = _widened(game.adversary, self._phases)
        if (kind := _kind(attack)) not in self._examples:
            return game
        attacks = self._examples | {kind: attack}
        most = max(len(each.segment_weights) for each in attacks.values())
        segments = _extended(np.asarray(attack.segment_weights, np.int32), most)
        chosen: Any = np.int32(list(attacks).index(kind))
        if can_pad(game):
            game = padded(game, (game.arms,) * self._phases + (1,))
        return replace(game, strategy=Repertoire(tuple(attacks.values()), chosen, segments))


def with_usual_phases(game: Game) -> Game:
    """For Gaussian arms, on which a search has just one kind of attack."""
    if not can_pad(game):
        return game
    phases = room_for_phases(game)
    game = replace(game, strategy=_widened(game.adversary, phases))
    return padded(game, (game.arms,) * phases + (1,))


def _widened(attack: Attack, phases: int) -> Attack:
    def widened(path: Any, leaf: Any) -> Any:
        name = path[-1].name
        if name == "segments":
            return _extended(leaf, max(len(leaf), _SEGMENTS))
        return _extended(np.asarray(leaf), phases) if name in _BY_PHASE else leaf

    return jax.tree.map_with_path(widened, attack)


def _extended(rows: np.ndarray, count: int) -> Any:
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


def _kind(attack: Attack) -> Hashable:
    leaves, structure = jax.tree.flatten(attack)
    return structure, tuple(np.shape(leaf) for leaf in leaves)
