"""Games of several shapes as games of one, for when compiling would take longer than playing."""

from dataclasses import replace

import numpy as np

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.engine.game import Game
from jaxbai.learners.in_phases import PhasedPolicy
from jaxbai.learners.parts import Parts
from jaxbai.learners.schedule import Listed


def padded(game: Game, limits: tuple[int, ...]) -> Game:
    """A game with the same law at its own horizon, whose phases have room for `limits` arms.

    Its attack must be set again with `Game.against`, since that depends on the number of phases.
    """
    (_, allocation, score), bandit = game.parts, game.bandit
    spare = len(limits) - len(game.sizes)
    sizes = np.array(game.sizes + (1,) * spare, np.int32)
    assert spare >= 0 and (sizes <= limits).all() and can_pad(game)
    if limits[0] > game.arms:
        # The counts engine starts with the arms of highest mean, so it never plays these zeros.
        assert np.min(bandit.means) > 0
        bandit = Bernoulli(np.pad(bandit.exact_means(), (0, limits[0] - game.arms)))
    lengths = np.int32([*game.parts.host_lengths(game.horizon), *[0] * spare])  # type: ignore[arg-type]
    either = type(score)(True, really_cumulative=np.bool_(score.cumulative))  # type: ignore[arg-type]
    parts = Parts(Listed(limits, sizes, lengths), allocation, either)  # type: ignore[arg-type]
    return replace(game, bandit=bandit, policy=PhasedPolicy(parts))


def can_pad(game: Game) -> bool:
    """A phase with one arm would be taken for padding."""
    return game.is_phased and game.engine == "counts" and 1 not in game.sizes[:-1]
