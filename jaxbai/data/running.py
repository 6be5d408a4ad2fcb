"""Running totals and rolling sums, which count earlier results again and must not be added up."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy

from jaxbai.data.dates import Periods
from jaxbai.data.sheet import ByRow, Codes, Column, Mask, combinations, crossed

_MOST_CORRECTED = 0.05  # Running totals may fall by this share of their rises, as fraud is removed.
_LEAST_RISING = 0.75  # If this share of the changes are rises, they may fall by more than that.
_CHANCE = 0.01  # Daily counts would rise so often with at most this chance.
_LEAST_KEPT = 0.75  # Totals that fall below this share of the last ones have started again.
_STEADY_CHANCE = 0.005  # Each test of rolling sums takes independent days for them so often.
_LEAST_STEPS = 6  # Fewer steps from one period to the next say nothing of their variance.
_LEAST_VARIANCE = 2  # A step in successes with less variance is too coarse to be nearly normal.
_LONGEST_WINDOW = 365  # Rates steadier than sums of so many days would be were made by a formula.
_LEAST_MEASUREMENTS = 100  # Fewer different fractions may be names, such as versions or prices.
_METRIC = re.compile(r"[-+\s$€£%.,\d]*(e[-+]?\d+)?|n/?a", re.IGNORECASE)


class Series(NamedTuple):
    """Rows in order of time, within each series. A series is an arm, or its part in one segment.

    Attributes:
        order: the rows' numbers, one series after another.
        follows: in that order, whether a row continues the one before.
    """

    order: Codes
    follows: Mask

    @staticmethod
    def of(series: Codes, times: ByRow) -> "Series":
        order = np.lexsort((times, series))
        return Series(order, np.append(False, np.diff(series[order]) == 0))

    @staticmethod
    def of_table(
        arm: Codes, periods: Periods | None, others: Iterable[Column], pulls: ByRow
    ) -> "Series":
        """`others` may tell an arm's segments apart. Without `periods`, the rows are in order."""
        series, times = arm, np.zeros(len(arm)) if periods is None else periods.times
        for column in others:
            if (cells := combinations(series, times)) == len(arm):
                break
            if is_segment(column):
                finer = crossed(series, column.codes)
                series = finer if combinations(finer, times) > cells else series
        if periods is not None and periods.is_ordered:
            return Series.of(series, times)
        times = np.arange(len(arm), dtype=float) if periods is None else times
        forward = Series.of(series, times)
        return forward if forward.changes(pulls).sum() >= 0 else Series.of(series, -times)

    def changes(self, counts: ByRow) -> np.ndarray:
        return np.diff(counts[self.order])[self.follows[1:]]

    def could_be_running(self, pulls: ByRow, totals: ByRow) -> bool:
        """Whether they rise, but for a few corrections, by no more than the new pulls could."""
        more, gained = self.changes(pulls), self.changes(totals)
        if not (more > 0).any() or (more >= 0).mean() <= 0.5:
            return False
        # So many rises are no chance, however far the others fall.
        rises, moves = ((more > 0) & (gained >= 0)).sum(), (more != 0).sum()
        if rises >= _LEAST_RISING * moves and scipy.special.bdtrc(rises - 1, moves, 0.5) < _CHANCE:
            return True
        falls = (-more).clip(0).sum() / more.clip(0).sum()
        strays = abs(gained - gained.clip(0, more.clip(0))).sum()
        return bool(falls <= _MOST_CORRECTED and strays <= _MOST_CORRECTED * gained.clip(0).sum())

    def could_be_rolling(self, pulls: ByRow, totals: ByRow, times: ByRow) -> bool:
        """Whether the rates of success change less between periods than independent pulls allow.

        Sums of the last k days share all days but one, so their steps have 1/k of the variance.
        Drift only adds to it, and a second test takes out the drift that the series share.
        """
        rows = np.array([self.order[:-1], self.order[1:]])[:, self.follows[1:]]
        rows = rows[:, (pulls[rows] > 0).all(0) & (times[rows[0]] != times[rows[1]])]
        rate = totals[rows].sum(0) / pulls[rows].sum(0)
        weights, variance = 1 / (1 / pulls[rows]).sum(0), rate * (1 - rate)
        is_telling = weights * variance >= _LEAST_VARIANCE
        if is_telling.sum() < _LEAST_STEPS:
            return False
        rows, weights = rows[:, is_telling], weights[is_telling]
        steps = np.diff(totals[rows] / pulls[rows], axis=0)[0] / np.sqrt(variance[is_telling])
        period = crossed(times[rows[1]])
        shared = np.bincount(period, weights * steps) / np.bincount(period, weights)
        return _is_too_steady(weights @ steps**2, len(steps)) or _is_too_steady(
            weights @ (steps - shared[period]) ** 2, len(steps) - len(shared)
        )

    def restarts(self, pulls: ByRow) -> Codes:
        """The rows whose pulls fall by more than a correction would."""
        ordered = pulls[self.order]
        return self.order[self.follows & (ordered < _LEAST_KEPT * np.roll(ordered, 1))]

    def summed(self, counts: ByRow) -> ByRow:
        """The running totals of each period's own counts."""
        sums, ordered = np.empty(len(counts)), counts[self.order]
        starts = np.maximum.accumulate(np.where(self.follows, 0, np.arange(len(counts))))
        running = ordered.cumsum()
        sums[self.order] = running - (running - ordered)[starts]
        return sums

    def increments(self, pulls: ByRow, totals: ByRow) -> tuple[ByRow, ByRow]:
        """Each period's own results. A correction is taken from the periods just before it.

        They add up to each series' last row.
        """
        counts = np.array([pulls, totals], float)[:, self.order]
        rows = np.flatnonzero(~np.append(self.follows[1:], False))
        while len(rows := rows[self.follows[rows]] - 1):
            later_pulls, later_totals = counts[:, rows + 1]
            counts[0, rows] = own = np.minimum(counts[0, rows], later_pulls)
            least, most = later_totals - (later_pulls - own), np.minimum(later_totals, own)
            counts[1, rows] = np.clip(counts[1, rows], least, most)
        own_counts = np.empty_like(counts)
        own_counts[:, self.order] = counts - np.roll(counts, 1, 1) * self.follows
        return own_counts[0], own_counts[1].clip(0, own_counts[0])


def _is_too_steady(squares: float, steps: int) -> bool:
    """Successive steps share a row, which leaves their χ² two thirds of its degrees of freedom."""
    is_telling = steps >= _LEAST_STEPS and squares > steps / _LONGEST_WINDOW
    return bool(is_telling and scipy.special.chdtr(2 / 3 * steps, 2 / 3 * squares) < _STEADY_CHANCE)


def are_measurements(cells: list[str]) -> bool:
    """Whether these are many numbers with fractions, nearly all different."""
    fractions = {cell for cell in cells if re.fullmatch(r"-?\d{1,9}\.\d*[1-9]\d*(e-\d+)?", cell)}
    return len(fractions) >= max(_LEAST_MEASUREMENTS, 0.8 * len(cells))


def is_numeric(column: Column) -> bool:
    return all(map(_METRIC.fullmatch, column.distinct))


def is_segment(column: Column) -> bool:
    """A figure, such as the spend, tells rows apart too, but it names no part of the traffic."""
    is_whole = not any("." in cell.rstrip("0").removesuffix(".") for cell in column.distinct)
    return not is_numeric(column) or (is_whole and len(column.distinct) <= len(column.codes) / 2)
