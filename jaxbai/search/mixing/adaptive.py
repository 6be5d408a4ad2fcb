"""`Adaptive` attacks that build on a fixed one. Only when they act is trained."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from jaxbai.adversaries.adaptive import Adaptive
from jaxbai.adversaries.features import FEATURES
from jaxbai.adversaries.mixing import Mixing
from jaxbai.search.mixing.family import MixingFamily, with_tables

_CERTAIN = 14.0  # These log-odds are as good as certain, and yet weights can overcome them.
_BLOCK_SEGMENTS = 16  # With up to eight active arms, this gives a decision inside each block.
# The starts read two of `FEATURES`. The first is a strike's worth, where a strike is to spend the
# budget on the victim now. The second says whether there is time to do so later.
_STRIKE, _CAN_WAIT = 0, 11
_THRESHOLDS = (0.5, 1.0, 1.5, 2.25, 3.0, 3.6)  # A start strikes above such a worth, out of 4.
# Against random pulls, segments are measured in thousandths of a phase. Each of the last two is
# long enough for 0.6 of the budget, within these limits.
_PHASE, _BUDGET_SHARE, _LATE_LENGTHS = 1_000, 0.6, (5, 400)


@dataclass(frozen=True, eq=False)
class AdaptiveFamily(MixingFamily):
    fixed: Mixing

    @property
    def can_relax(self) -> bool:
        return False

    def starts(self) -> list[Mixing]:
        """A copy of the fixed attack, and attacks that strike early only where that pays."""
        segments = self._segments()
        act, down, up = (
            np.repeat(np.asarray(table), len(segments), 1)
            for table in (self.fixed.act, self.fixed.down, self.fixed.up)
        )
        options: Any = {
            "segments": segments,
            "target": self.fixed.target,
            "tiers": self.fixed.tiers,
        }
        # A chance of exactly 0 or 1 could never move, so each is brought within reach.
        act = np.clip(act, expit(-2 * _CERTAIN), expit(_CERTAIN))
        starts: list[Mixing] = [Adaptive(act, down, up, np.zeros(len(FEATURES)), **options)]
        down[:-1], up[:-1] = self.sides(self.layout.first_depths[:1])[0]
        if self._in_blocks:
            up[:-1] *= self.only == "up"  # Every flip is paid for, and lowering does more.
            act[:-1] = expit(-_CERTAIN)
        else:
            # It never strikes in the first segment, nor on a step on which the victim drew 0.
            act[:-1], act[:-1, 1:, 1] = expit(-5 * _CERTAIN), expit(-_CERTAIN)
        for threshold in _THRESHOLDS:
            for patience in (0, _CERTAIN / 4) if self._in_blocks else (0,):
                weights = np.zeros(len(FEATURES))
                weights[[_STRIKE, _CAN_WAIT]] = _CERTAIN / threshold, -patience
                starts.append(Adaptive(act, down, up, weights, **options))
        return starts

    def variations(self, attack: Mixing) -> list[Mixing]:
        return []

    def parameters(self, attack: Any) -> dict[str, np.ndarray]:
        """The weights, and a shift of the log-odds of acting in each phase or segment."""
        phases, segments = attack.act.shape[:2]
        # Blocks come in a random order, so the features tell their segments apart.
        shifts = np.zeros((phases, 1 if self._in_blocks else segments, 1, 1), np.float32)
        return {"weights": np.asarray(attack.weights), "shifts": shifts}

    @staticmethod
    def with_parameters(attack: Mixing, parameters: dict[str, Any]) -> Mixing:
        act = expit(logit(np.asarray(attack.act)) + np.asarray(parameters["shifts"]))
        return with_tables(attack, {"act": act, "weights": np.asarray(parameters["weights"])})

    def rounded(self, attack: Mixing) -> Mixing:
        """The weights can overcome a near-certainty, so none is made certain."""
        return attack

    @property
    def _in_blocks(self) -> bool:
        return self.game.learner.foreseeable

    def _segments(self) -> tuple[int, ...]:
        """Random pulls get two last segments, about as long together as spending the budget takes.

        The later a strike, the more is known.
        """
        if self._in_blocks:
            return (1,) * _BLOCK_SEGMENTS
        game = self.game
        ones = float(np.max(np.asarray(game.bandit.means))) * int(game.horizon) / game.phases
        length = _PHASE * _BUDGET_SHARE * int(game.budget.whole) / max(ones, 1)
        late = int(np.clip(round(length), *_LATE_LENGTHS))
        return _PHASE - 2 * late, late, late


def adaptive_family(family: Any, fixed: Mixing) -> AdaptiveFamily:
    """The attacks that build on one of a `MixingFamily`, and react to the game so far."""
    return AdaptiveFamily(family.game, family.layout, family.only, family.starting_periods, fixed)
