"""A table as the rows of a real test, and the ways to put them into blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxbai.data.periods import (
    Codes,
    Periods,
    crossed,
    days_in,
    moments_in,
    numbered_periods,
    shared_rows,
)
from jaxbai.data.running import ByRow, Series
from jaxbai.data.sheet import Column, Sheet
from jaxbai.errors import InputError
from jaxbai.evidence.blocks import Blocks, Cells

_LEAST_TELLING_PULLS = 20  # Rows with fewer may be alike by chance.


@dataclass(frozen=True)
class Observations:
    """Each row's arm, pulls and reward total. `used` has the places of their columns."""

    sheet: Sheet
    arm: Codes
    pulls: ByRow
    totals: ByRow
    used: frozenset[int]

    @property
    def is_log(self) -> bool:
        return bool((self.pulls == 1).all())

    def others(self) -> Iterator[Column]:
        """They are read one at a time, since a table may have many."""
        places = (place for place in range(len(self.sheet.header)) if place not in self.used)
        return map(self.sheet.column_at, places)

    @cached_property
    def dated(self) -> list[tuple[Column, Periods]]:
        """Each column of dates, and its days."""
        found = ((column, days_in(column)) for column in self.others())
        return [(column, days) for column, days in found if days is not None]

    @cached_property
    def days(self) -> Periods | None:
        """The dates that vary, or of several the ones that the arms share most."""
        varying = [days for _, days in self.dated if len(days.column.distinct) > 1]
        return max(varying, key=lambda x: shared_rows(x.column.codes, self.arm).sum(), default=None)

    @cached_property
    def periods(self) -> Periods | None:
        """When each row came, down to its time of day if the table says."""
        found = (Periods(column, moments_in(column, days)) for column, days in self.dated)
        varying = [each for each in found if np.ptp(each.times)]
        shared = (each for each in varying if shared_rows(crossed(each.times), self.arm).any())
        return next(shared, None) or numbered_periods(self.others(), self.arm)

    @cached_property
    def series(self) -> Series:
        return Series.of_table(self.arm, self.periods, self.others(), self.pulls)

    @property
    def could_be_running(self) -> bool:
        return not self.is_log and self.series.could_be_running(self.pulls, self.totals)

    def from_running(self) -> "Observations":
        """With each row's own results, in place of those since the start."""
        pulls, totals = self.series.increments(self.pulls, self.totals)
        return replace(self, pulls=pulls, totals=totals)

    def with_late_rewards_moved(self) -> "Observations":
        """A day's conversions may come from an earlier day's views, and go back to those."""
        if (self.totals <= self.pulls * (1 + 1e-12)).all():
            return self
        times = (
            np.arange(len(self.arm), dtype=float) if self.periods is None else self.periods.times
        )
        series = Series.of(self.arm, times)
        pulls, totals = series.increments(series.summed(self.pulls), series.summed(self.totals))
        return replace(self, pulls=pulls, totals=totals)

    def refuse_repeats(self) -> None:
        """Exports that overlap, or a report that was sent twice, leave the same row twice."""
        if self.is_log or not self.dated:
            return
        alike = crossed(self.arm, self.pulls, self.totals)
        for column in self.others():
            if alike.max() + 1 == len(alike):
                return
            alike = crossed(alike, column.codes)
        firsts = np.unique(alike, return_index=True)[1][alike]
        is_repeat = (firsts != np.arange(len(alike))) & (self.pulls >= _LEAST_TELLING_PULLS)
        for row in np.flatnonzero(is_repeat)[:1].tolist():
            raise InputError(
                f"{self.sheet.source}, {self.sheet.where(row)} is the same as "
                f"{self.sheet.where(firsts[row])}, and would count twice. Delete one or, if both "
                "are real, add them up."
            )

    def blocks(self, arms: int, by: Sequence[Column], unit: Column | None = None) -> Blocks:
        """A unit counts as one pull of its arm, with its mean reward, in its earliest block."""
        block = crossed(*(each.codes for each in by)) if by else np.zeros(len(self.arm), int)
        rows = Cells(block, self.arm, self.pulls, self.totals.clip(0, self.pulls))
        if unit is None:
            return Blocks.of_rows(rows, arms)
        units = unit_codes(unit, self.arm)
        order = np.arange(len(units)) if self.days is None else self.days.times.argsort(stable=True)
        firsts = order[np.unique(units[order], return_index=True)[1]]
        pulls, totals = (np.bincount(units, each) for each in (rows.pulls, rows.totals))
        means = totals / np.where(pulls > 0, pulls, 1)
        return Blocks.of_rows(
            Cells(block[firsts], self.arm[firsts], 1.0 * (pulls > 0), means), arms
        )


def unit_codes(unit: Column, arm: Codes) -> Codes:
    """A number for each unit of each arm. A row that names none is a unit of its own."""
    alone = np.where(unit.where(bool), 0, 1 + np.arange(len(arm)))
    return crossed(unit.codes, arm, alone) if alone.any() else crossed(unit.codes, arm)
