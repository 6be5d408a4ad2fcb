"""The evidence that a challenger beats a rival, from the blocks in which both had pulls.

A *bet* on a log odds ratio θ gains θ times the challenger's lead in each block, and pays a price
that makes it fair between equal arms. The evidence is the mean wealth of a fixed set of bets.
"""

from dataclasses import replace

import numpy as np
import scipy
from jaxtyping import Float, Int

from jaxbai.evidence.blocks import Blocks, ByArm, ByCell, Meetings

# Most real tests differ by a log odds ratio near 0.3. The least bet suits 10¹⁴ pulls.
_DOUBLINGS = np.arange(3, -22, -1)
BETS = 0.32 * 2.0**_DOUBLINGS
WEIGHTS = 1 / (1 + (_DOUBLINGS / 2) ** 2)
WEIGHTS /= WEIGHTS.sum()
# What a bet pays for each unit of a lead's variance, and of its skew.
_PRICES = np.array([2 * np.sinh(BETS / 2) ** 2, np.sinh(BETS) - BETS])
_STAKES = np.tanh(BETS / 2)  # on the difference between two single rewards
_GRADES = 32  # Blocks are grouped by how much one flip in them moves the lead.

Some = Int[np.ndarray, " some"]


class BlockTest:
    """Each arm against its challenger. `only` and `epsilon` are as for `verdict`.

    Attributes:
        lead: the challenger's lead over each arm, in rewards, summed over their blocks.
        has_met: whether they share any block.
    """

    def __init__(
        self,
        blocks: Blocks,
        challengers: Int[np.ndarray, " arms"] | int,
        only: str | None = None,
        epsilon: float = 0.0,
    ) -> None:
        arms, grades = blocks.arms, min(_GRADES, max(blocks.count, 1))
        self._blocks, self._only, self._epsilon = blocks, only, epsilon
        self.lead, self.has_met = np.zeros(arms), np.zeros(arms, bool)
        self._sums = np.zeros((3, arms))  # the lead, its variance and its skew
        self._slopes = np.zeros((2, arms))  # the most that undoing a flip adds to the last two
        self._of_singles: Float[np.ndarray, "arms bets"] | None = None
        self._least_difference = np.full(arms, np.inf)
        # For the challenger's 1s and the rival's 0s: how many there are, and a flip's worth.
        self._room, self._worth = np.zeros((2, 2, arms, grades))
        for met in blocks.meetings(challengers):
            self._add(met)

    def log_evidence(self, arms: Some, budget: float, growth: float = 1.0) -> ByArm:
        """With `budget` undone in the worst way, if there were `growth` times as many blocks."""
        lead, *moments = growth * self._sums[:, arms]
        wealth = lead[:, None] * BETS - np.transpose(moments) @ _PRICES
        if self._of_singles is not None:
            wealth += growth * self._of_singles[arms]
        if budget:
            loss = growth * self._most_undone(arms, budget / growth)[:, None] * BETS
            wealth -= (loss + budget * self._further_cost(arms)) / (1 + self._epsilon)
        return scipy.special.logsumexp(wealth, 1, WEIGHTS)

    def flips_to_tie(self, arms: Some) -> Float[np.ndarray, "2 some"]:
        """How many of the challenger's 1s its lead rests on, and how many of the rival's 0s."""
        room, worth = self._room[:, arms, ::-1], self._worth[:, arms, ::-1]
        left = self.lead[arms, None] - (np.cumsum(room * worth, -1) - room * worth)
        return np.minimum(left.clip(0) / worth.clip(1e-300), room).sum(-1)

    def _add(self, met: Meetings) -> None:
        self.lead += self._blocks.by_arm(met.rival, met.lead)
        self.has_met[met.rival] = True
        flips = (met.totals, 1 - met.share), (met.rival_pulls - met.rival_totals, met.share)
        for side, (room, worth) in enumerate(flips):
            grades = self._room.shape[-1]
            place = met.rival * grades + np.minimum(worth * grades, grades - 1).astype(int)
            np.add.at(self._room[side].ravel(), place, room)
            np.maximum.at(self._worth[side].ravel(), place, worth)
        if epsilon := self._epsilon:  # With this head start, a rival that is better by ε is equal.
            met = replace(
                met,
                totals=(met.totals + epsilon * met.pulls) / (1 + epsilon),
                rival_totals=met.rival_totals / (1 + epsilon),
            )
        is_single = met.both_pulls == 2
        if is_single.any():
            self._add_singles(met.rival[is_single], 2 * met.lead[is_single])
            met = met.only(~is_single)
        self._add_larger(met)

    def _add_larger(self, met: Meetings) -> None:
        """Given the two arms' total, the challenger's is hypergeometric if they are equal."""
        pulls, total, share = met.both_pulls, met.totals + met.rival_totals, met.share
        scale, skew = share * (1 - share) / (pulls - 1), abs(1 - 2 * share)
        variance, slope = scale * total * (pulls - total), scale * (pulls - 2 * total)
        slope = abs(slope) if self._only is None else -slope if self._only == "up" else slope
        self._sums += [
            self._blocks.by_arm(met.rival, each) for each in (met.lead, variance, variance * skew)
        ]
        np.maximum.at(self._slopes[0], met.rival, slope)
        np.maximum.at(self._slopes[1], met.rival, slope * skew)

    def _add_singles(self, rival: Some, difference: ByCell) -> None:
        """With one pull of each arm a bet needs no price, so graded scores that agree cost nothing.

        On rewards of 0 and 1, this is McNemar's test.
        """
        if self._of_singles is None:
            self._of_singles = np.zeros((len(self.lead), len(BETS)))
        np.minimum.at(self._least_difference, rival, np.where(difference > -1, difference, 1))
        rival, difference = rival[difference != 0], difference[difference != 0]
        for bet, stake in enumerate(_STAKES):
            self._of_singles[:, bet] += self._blocks.by_arm(rival, np.log1p(stake * difference))

    def _most_undone(self, arms: Some, budget: float) -> ByArm:
        """The most that corruption added to the lead, by going where a flip is worth most."""
        sides = {"up": [0], "down": [1], None: [0, 1]}[self._only]
        room, worth = (np.hstack([x[s, arms] for s in sides]) for x in (self._room, self._worth))
        order = np.argsort(-worth, 1)
        room, worth = (np.take_along_axis(each, order, 1) for each in (room, worth))
        return (worth * np.clip(budget - (room.cumsum(1) - room), 0, room)).sum(1)

    def _further_cost(self, arms: Some) -> Float[np.ndarray, "some bets"]:
        """The most that undoing a flip takes from each bet, beyond its part of the lead."""
        of_larger = self._slopes[:, arms].T @ _PRICES
        if self._of_singles is None:
            return of_larger
        least = self._least_difference[arms, None]
        reach = 1 + least.clip(-1 + 1e-9, 1)
        of_singles = np.log1p(_STAKES * reach / (1 - _STAKES)) / reach - BETS / 2
        return np.maximum(of_larger, np.where(np.isfinite(least), of_singles, 0))
