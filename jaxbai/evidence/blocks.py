"""Results in blocks, such as days or questions. Arms are compared only within a block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbai.evidence.pairs import Shown

ByArm = Float[np.ndarray, " arms"]
ByCell = Float[np.ndarray, " cells"]
Table = Float[np.ndarray, "blocks arms"]
_CELLS_AT_ONCE = 2**15  # So many stay in a processor's cache.
_MOST_LEADERS_TRIED = 10


class Cells(NamedTuple):
    """An arm's results in a block, for each that has any. They are sorted by block, then by arm."""

    block: Int[np.ndarray, " cells"]
    arm: Int[np.ndarray, " cells"]
    pulls: ByCell
    totals: ByCell


class Meetings(NamedTuple):
    """Each time that a rival had pulls in the same block as its challenger, and their results."""

    rival: Int[np.ndarray, " cells"]
    pulls: ByCell
    totals: ByCell
    rival_pulls: ByCell
    rival_totals: ByCell

    @property
    def share(self) -> ByCell:
        """The challenger's share of the two arms' pulls."""
        return self.pulls / (self.pulls + self.rival_pulls)

    @property
    def lead(self) -> ByCell:
        """By how much the challenger's total exceeds its share of the two arms' totals."""
        both = self.pulls + self.rival_pulls
        return (self.totals * self.rival_pulls - self.rival_totals * self.pulls) / both


@dataclass(frozen=True)
class Blocks:
    """`count` blocks of rewards from 0 to 1. Each of the `parts` holds some whole blocks."""

    arms: int
    count: int
    parts: list[Cells]

    @staticmethod
    def of_table(
        pulls: Table, totals: Table, read: Callable[[Table, Table, int], Any] | None = None
    ) -> "Blocks":
        """`read` checks and converts a part of the table, given the number of its first block."""
        parts, count, step = [], 0, max(1, _CELLS_AT_ONCE // pulls.shape[1])
        for first in range(0, len(pulls), step):
            own = pulls[first : first + step], totals[first : first + step]
            own_pulls, own_totals = own if read is None else read(*own, first)
            is_pulled = own_pulls > 0
            block, arm = np.nonzero(is_pulled)
            parts.append(Cells(first + block, arm, own_pulls[is_pulled], own_totals[is_pulled]))
            count += int(is_pulled.any(1).sum())
        return Blocks(pulls.shape[1], count, parts)

    @staticmethod
    def of_rows(rows: Cells, arms: int) -> "Blocks":
        """Rows may come in any order, and several may be of one block and arm."""
        keys, cell = np.unique(rows.block.astype(np.int64) * arms + rows.arm, return_inverse=True)
        pulls, totals = (np.bincount(cell, each, len(keys)) for each in (rows.pulls, rows.totals))
        cells = Cells(*(each[pulls > 0] for each in (*np.divmod(keys, arms), pulls, totals)))
        starts = np.searchsorted(cells.block, cells.block[::_CELLS_AT_ONCE])
        edges = pairwise([*np.unique(starts), len(cells.block)])
        parts = [Cells(*(each[start:stop] for each in cells)) for start, stop in edges]
        return Blocks(arms, len(np.unique(cells.block)), parts)

    def mirrored(self) -> "Blocks":
        """With 1 - x for each reward x."""
        parts = [part._replace(totals=part.pulls - part.totals) for part in self.parts]
        return Blocks(self.arms, self.count, parts)

    @cached_property
    def pooled(self) -> Shown:
        pulls, totals = np.zeros((2, self.arms))
        for part in self.parts:
            pulls += self.by_arm(part.arm, part.pulls)
            totals += self.by_arm(part.arm, part.totals)
        return Shown(totals, (pulls - totals).clip(0))

    def by_arm(self, arm: Int[np.ndarray, " cells"], values: ByCell) -> ByArm:
        return np.bincount(arm, values, self.arms)

    def meetings(self, challengers: Int[np.ndarray, " arms"] | int) -> Iterator[Meetings]:
        """Of each arm with its challenger, a part at a time."""
        challengers = np.broadcast_to(challengers, self.arms)
        for block, arm, pulls, totals in self.parts:
            keys, wanted = block * self.arms + arm, block * self.arms + challengers[arm]
            places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            own = np.flatnonzero((keys[places] == wanted) & (keys != wanted))
            other = places[own]
            yield Meetings(arm[own], pulls[other], totals[other], pulls[own], totals[own])

    def margins(self, leader: int) -> ByArm:
        """How far each mean lies below the leader's, within blocks, or NaN if they share none.

        This is the estimate of Mantel and Haenszel.
        """
        leads, weights = np.zeros((2, self.arms))
        for met in self.meetings(leader):
            leads += self.by_arm(met.rival, met.lead)
            weights += self.by_arm(met.rival, met.share * met.rival_pulls)
        return np.divide(leads, weights, out=np.full(self.arms, np.nan), where=weights > 0)

    def leader(self, among: Bool[np.ndarray, " arms"] | None = None) -> int:
        """The arm that is ahead of each other one, in the blocks that they share.

        If no arm is, it is one that does well beside the others of its blocks.
        """
        among = np.ones(self.arms, bool) if among is None else among.copy()
        scores = np.where(self.pooled.pulls > 0, self._excesses(), -2)
        leader = int(np.where(among, scores, -np.inf).argmax())
        for _ in range(_MOST_LEADERS_TRIED * (self.count > 1)):
            among[leader] = False
            margins = np.where(among, np.nan_to_num(self.margins(leader)), 0)
            if margins.min() >= -1e-15:
                break
            leader = int(margins.argmin())
        return leader

    def _excesses(self) -> ByArm:
        """Each arm's mean less that of its blocks. The plain mean breaks ties."""
        expected = np.zeros(self.arms)
        for block, arm, pulls, totals in self.parts if self.count > 1 else ():
            local = block - block[:1]
            means = np.bincount(local, totals)[local] / np.bincount(local, pulls)[local]
            expected += self.by_arm(arm, pulls * means)
        return ((1 + 1e-9) * self.pooled.ones - expected) / self.pooled.pulls.clip(1)
