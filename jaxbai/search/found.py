"""What the results of a search can say about their attack."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxbai.bandits.prior import Arms
from jaxbai.engine.game import Game
from jaxbai.estimation.progress import Task
from jaxbai.guarantee.certificate import Certificate, certificate_of, obstacle
from jaxbai.search.description import describe
from jaxbai.search.effort import affordable
from jaxbai.search.searcher import Searcher


@dataclass(frozen=True, eq=False, kw_only=True)
class Found:
    """The base of a search's results. `bandit` is the one that was searched, with its labels."""

    bandit: Arms = field(repr=False)
    _game: Game = field(repr=False)  # under the attack
    _searcher: Searcher = field(repr=False)

    @cached_property
    def certificate(self) -> Certificate | None:
        """What `certify` proves for the same game, or None where it doesn't apply."""
        return None if obstacle(self._game) else self._certify(self._game)

    def _certify(self, game: Game) -> Certificate:
        aim = self._searcher.aim
        return certificate_of(game, aim.epsilon, aim.only, aim.flips_only)

    @cached_property
    def phase_spent(self) -> Float[np.ndarray, " phases"]:
        """The attack's mean spend in each phase."""
        game = self._game
        trials, root = affordable(game, 8_192, 64), self._searcher.root
        [tally] = self._searcher.tallies([game], trials, Task(), root)
        return tally["phase_spent"][: game.phases] / trials

    @property
    def phase_sizes(self) -> tuple[int, ...]:
        """The number of active arms in each phase."""
        return self._game.sizes[:-1]

    @property
    def _part(self) -> str:
        """What this learner's phases are called."""
        return "batch" if self._game.learner.in_batches and not self._game.is_phased else "phase"

    def describe(self) -> str:
        """Put the attack into words.

        Returns:
            A few lines that say when it spends, and on which arms.
        """
        adversary = self.adversary  # type: ignore[attr-defined]
        return describe(adversary, self.phase_spent, self.phase_sizes, self.bandit, self._part)
