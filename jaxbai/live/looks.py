"""The results on which a live experiment's sharper test compares its arms."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int

from jaxbai.evidence.verdict import Comparisons
from jaxbai.live.ledger import Results


@dataclass
class Looks:
    """A *look* comes whenever no pull is outstanding, since a part of a batch may be a biased one.

    Attributes:
        own: each arm's results at the last look, for just the pulls that were handed out.
        challengers: for each arm, those of the leader at the last look at which it was active.
    """

    own: Results
    challengers: Results

    @staticmethod
    def from_rows(rows: Int[np.ndarray, "4 arms"]) -> "Looks":
        return Looks(Results(*rows[:2]), Results(*rows[2:]))

    def rows(self) -> Int[np.ndarray, "4 arms"]:
        return np.array([*self.own, *self.challengers])

    def add(self, new: Results, active: Bool[np.ndarray, " arms"]) -> None:
        """`active` are the arms that had equal chances of the `new` pulls."""
        self.own = self.own.plus(Results(*np.where(active, new, 0)))
        leader = np.where(active, self.own.shown().shares()[0], -1).argmax()
        self.challengers = Results(
            *np.where(active, np.array(self.own)[:, leader, None], self.challengers)
        )

    def comparisons(self, remaining: Bool[np.ndarray, " arms"]) -> Comparisons:
        return Comparisons(self.challengers.shown(), self.own.shown(), True, remaining)
