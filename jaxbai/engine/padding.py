"""Games of several shapes as games of one, for when compiling would take longer than playing."""

from dataclasses import replace

import numpy as np

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.engine.game import Game
from jaxbai.learners.in_phases import PhasedPolicy
from jaxbai.learners.schedule import Padded, Shared


def padded(game: Game, limits: tuple[int, ...]) -> Game:
    """A game with the same law, whose phases have room for `limits` arms.

    Its attack must be set again with `Game.against`, since that depends on the number of phases.
    """
    schedule, bandit = game.parts.schedule, game.bandit
    assert isinstance(schedule, Shared)
    if limits[0] > game.arms:
        # The counts engine starts with the arms of highest mean, so it never plays these zeros.
        assert game.engine == "counts" and np.min(bandit.means) > 0
        bandit = Bernoulli(np.pad(bandit.exact_means(), (0, limits[0] - game.arms)))
    policy = PhasedPolicy(game.parts._replace(schedule=Padded.around(schedule, limits)))
    return replace(game, bandit=bandit, policy=policy)
