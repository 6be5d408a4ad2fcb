"""The ways to read a table's rows: the one that was asked for, and those that it speaks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxbai.data import structure
from jaxbai.data.observations import Observations
from jaxbai.data.periods import crossed, days_in
from jaxbai.data.sheet import Column, name_key
from jaxbai.evidence.blocks import Blocks


class Layout(NamedTuple):
    """The flags of `jaxbai verdict` that say how a table's rows belong together."""

    by: Sequence[str] = ()
    unit: str | None = None
    running: bool | None = None
    ignored: Sequence[str] = ()


@dataclass(frozen=True)
class Reading:
    """The columns that make the blocks, and the one whose values count once."""

    rows: Observations
    by: tuple[Column, ...]
    unit: Column | None
    is_running: bool = False

    @staticmethod
    def as_asked(rows: Observations, layout: Layout) -> "Reading":
        if layout.running:
            rows.check_running()
        else:
            rows.refuse_repeats()
        by = tuple(_as_block(rows, rows.sheet.column(name)) for name in layout.by)
        if not by and rows.days is not None:
            by = (rows.time_blocks(rows.days),)
        unit = None if layout.unit is None else rows.sheet.column(layout.unit)
        return Reading(rows, by, unit, bool(layout.running))

    @property
    def own_rows(self) -> Observations:
        return self.rows.from_running() if self.is_running else self.rows

    def blocks(self, arms: int) -> Blocks:
        return self.own_rows.with_late_rewards_moved().blocks(arms, self.by, self.unit)

    def __str__(self) -> str:
        within = " and ".join(f"{column.part}{column.name!r}" for column in self.by)
        words = [
            f"Arms are compared within each {within}." if within else "Each arm's rows are added."
        ]
        words += ["The counts are running totals."] * self.is_running
        if self.unit:
            blanks = ", and so do all of an arm's rows that name none" * ("" in self.unit.distinct)
            words.append(f"Each {self.unit.name!r} counts once{blanks}.")
        return " ".join(words)


Doubt = tuple[Reading, str]


def _as_block(rows: Observations, column: Column) -> Column:
    return column if (days := days_in(column)) is None else rows.time_blocks(days)


def other_readings(asked: Reading, layout: Layout) -> Iterator[Doubt]:
    """Each comes with the words that ask for it."""
    rows, ignored = asked.own_rows, {*map(name_key, layout.ignored)}
    taken = {name_key(column.name) for column in (*asked.by, asked.unit) if column}
    within = crossed(np.zeros(len(rows.arm), int), *(column.codes for column in asked.by))
    is_divided = crossed(within, rows.arm).max() + 1 < len(rows.arm)
    if is_divided and not (rows.is_log or asked.by or len(rows.used) < len(rows.sheet.header)):
        yield from _in_order(asked)
    for column in asked.by if layout.by else ():
        if name_key(column.name) not in ignored:
            yield from _once_in_each(asked, column, "")
    for column in (each for each in rows.others() if name_key(each.name) not in taken):
        block = _as_block(rows, column)
        # Dates that nobody asked for give way to a column that they would leave no pairs of.
        if is_divided and structure.is_block(rows, block, within):
            by = (*asked.by, block)
        elif asked.by and not layout.by and structure.is_pairing(rows, block, within):
            by = (block,)
        else:
            if asked.unit is None and structure.is_unit(rows, column):
                yield replace(asked, unit=column), _count_once(column, "")
            continue
        flag = f"--by {','.join(each.name for each in by)!r}"
        yield (
            replace(asked, by=by),
            f"The verdict changes if the arms are compared within each {column.name!r}. If the arm "
            f"itself affects that, as it may a basket or an answer's length, add --ignore "
            f"{column.name!r}. Otherwise add {flag}.",
        )
        yield from _once_in_each(replace(asked, by=by), block, f"{flag} ")


def _once_in_each(reading: Reading, column: Column, flags: str) -> Iterator[Doubt]:
    """Several answers to one question aren't as many questions."""
    if reading.unit is None and not column.part and structure.has_repeats(reading.own_rows, column):
        yield replace(reading, unit=column), _count_once(column, flags)


def _count_once(column: Column, flags: str) -> str:
    return (
        f"The verdict changes if each {column.name!r} counts once, since its rewards go together. "
        f"To count them so, add {flags}--unit {column.name!r}. If they are independent after all, "
        f"add --ignore {column.name!r}."
    )


def _in_order(asked: Reading) -> Iterator[Doubt]:
    """A table of nothing but counts may still list its days in order."""
    rows = asked.own_rows
    places = rows.series.summed(np.ones(len(rows.arm))).astype(int) - 1
    column = Column(rows.sheet, "place in the order", [*map(str, range(places.max() + 1))], places)
    if structure.is_block(rows, column, 0 * places):
        yield (
            replace(asked, by=(column,)),
            "The verdict changes if each arm's first rows are compared, then its second ones, and "
            "so on. Add a column of dates or, if the rows may be pooled, add them up.",
        )
