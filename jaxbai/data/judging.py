"""The verdict on a table, which is never pooled on trust."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxbai.data import structure
from jaxbai.data.layouts import as_arms, by_cell, by_row
from jaxbai.data.observations import Observations
from jaxbai.data.periods import crossed, days_in, shared_rows
from jaxbai.data.request import Request
from jaxbai.data.sheet import Column, name_key
from jaxbai.errors import InputError
from jaxbai.evidence.blocks import Blocks
from jaxbai.evidence.judge import judged
from jaxbai.evidence.result import Verdict
from jaxbai.evidence.terms import Terms

_TELLING_RISES = 6  # So many counts seldom all rise by chance.


class Layout(NamedTuple):
    """The flags of `jaxbai verdict` that say how a table's rows belong together."""

    by: Sequence[str] = ()
    unit: str | None = None
    running: bool | None = None
    ignored: Sequence[str] = ()


class TableVerdict(NamedTuple):
    """With any `doubts` the verdict isn't settled, and is that of the first one's reading."""

    verdict: Verdict
    reading: str
    doubts: list[str]


@dataclass(frozen=True)
class _Reading:
    """One way to read a table's rows."""

    rows: Observations
    by: tuple[Column, ...]
    unit: Column | None
    is_running: bool = False

    def __str__(self) -> str:
        within = " and ".join(repr(column.name) for column in self.by)
        words = [
            f"Arms are compared within each {within}." if self.by else "Each arm's rows are added."
        ]
        words += ["The counts are running totals."] * self.is_running
        return " ".join(words + ([f"Each {self.unit.name!r} counts once."] if self.unit else []))


@dataclass(frozen=True)
class _Judge:
    terms: Terms
    labels: list[str]
    equal_chances: bool

    def __call__(self, reading: _Reading) -> Verdict:
        rows = reading.rows.from_running() if reading.is_running else reading.rows
        blocks = rows.with_late_rewards_moved().blocks(len(self.labels), reading.by, reading.unit)
        options = {"is_pooled": not reading.by, "equal_chances": self.equal_chances}
        return judged(blocks, self.terms, self.labels, **options)  # type: ignore[arg-type]


def table_verdict(
    path: Any, request: Request, layout: Layout, terms: Terms, equal_chances: bool
) -> TableVerdict:
    sheet = request.sheet(path, row_is_arm=False)
    if request.is_wide:
        return _of_wide(*by_cell(sheet, request), layout, terms, equal_chances)
    sheet, each_row, names = by_row(sheet, request, may_repeat=True)
    observed = as_arms(sheet, each_row, request.columns, names)
    _check_counted(
        observed.is_counted and (each_row.is_counted or len(sheet) > len(observed.views))
    )
    for row in np.flatnonzero(each_row.views % 1)[:1].tolist():
        raise sheet.column(request.columns.counted[-1]).error(row, "give a whole number of pulls")
    if observed.labels and observed.labels.count("") > 1:
        raise InputError("Several rows have no name; give each row its arm's name.")
    words = f"Read {len(sheet):,} rows of {sheet.source}. {request.in_words(each_row.totals)}"
    if names is None or (len(names.distinct) == len(sheet) and not (layout.by or layout.unit)):
        if layout.by or layout.unit:
            raise InputError(
                "--by and --unit need the arms' names; give their column with --group."
            )
        counts = Blocks.of_table(
            observed.views[None], observed.totals.clip(0, observed.views)[None]
        )
        found = judged(counts, terms, observed.labels, is_pooled=True, equal_chances=equal_chances)
        return TableVerdict(found, words, [])
    used = frozenset(map(sheet.place, [*request.columns.names, *layout.ignored]))
    rows = Observations(sheet, names.codes, each_row.views, each_row.totals, used)
    judge = _Judge(terms, observed.labels or names.distinct, equal_chances)
    found, reading, doubts = _with_doubts(_as_asked(rows, layout), layout, judge)
    return TableVerdict(found, f"{words} {reading}", doubts)


def _check_counted(is_counted: bool) -> None:
    if not is_counted:
        raise InputError(
            "A verdict needs each arm's number of pulls; name its column with --total."
        )


def _of_wide(
    labels: list[str], rewards: np.ndarray, layout: Layout, terms: Terms, equal_chances: bool
) -> TableVerdict:
    """A row's rewards may be of one question or one user, so each row is a block."""
    if layout.by or layout.unit or layout.running:
        raise InputError("With --wide each row is a block; leave out --by, --unit and --running.")
    _check_counted(len(rewards) > 1)
    pulls, totals = 1.0 * np.isfinite(rewards), np.nan_to_num(rewards)
    if is_pooled := bool(pulls.sum(1).max() < 2):
        pulls, totals = pulls.sum(0, keepdims=True), totals.sum(0, keepdims=True)
    blocks = Blocks.of_table(pulls, totals)
    found = judged(blocks, terms, labels, is_pooled=is_pooled, equal_chances=equal_chances)
    low, high = terms.bounds
    words = (
        f"Read {len(rewards):,} rows, in which each cell is one reward from {low:g} to {high:g}."
    )
    return TableVerdict(found, words + " Arms are compared within each row." * (not is_pooled), [])


def _as_asked(rows: Observations, layout: Layout) -> _Reading:
    if layout.running and rows.series.follows.any() and not rows.could_be_running:
        raise InputError(
            f"The counts of {rows.sheet.source} don't rise from row to row, so they aren't running "
            "totals; leave out --running."
        )
    if not layout.running:
        rows.refuse_repeats()
    by = tuple(_by_day(rows.sheet.column(name)) for name in layout.by)
    if not by and rows.days is not None and _are_blocks(rows, rows.days.column):
        by = (rows.days.column,)
    unit = None if layout.unit is None else rows.sheet.column(layout.unit)
    return _Reading(rows, by, unit, bool(layout.running))


def _by_day(column: Column) -> Column:
    """A log's times are far too fine for blocks. Those that the arms share are as they are."""
    days = days_in(column) if len(column.distinct) > len(column.codes) / 2 else None
    return column if days is None else days.column


def _are_blocks(rows: Observations, days: Column) -> bool:
    """Numbers that only look like Unix times, such as ids by arm, would keep the arms apart."""
    is_written = not rows.sheet.column(days.name).distinct[0][:10].replace(".", "").isdigit()
    return is_written or bool(shared_rows(days.codes, rows.arm).any())


def _with_doubts(asked: _Reading, layout: Layout, judge: _Judge) -> tuple[Verdict, str, list[str]]:
    found, note, doubts = judge(asked), "", []
    if layout.running is None and asked.rows.could_be_running:
        other = judge(running := replace(asked, is_running=True))
        if _differ(found, other) or asked.rows.series.follows.sum() >= _TELLING_RISES:
            doubt = (
                "The counts rise from row to row, so they may be running totals. If they are, add "
                "--running. If each row holds new results, add --no-running."
            )
            doubts.append((other, running, doubt))
        else:
            note = " If the counts are running totals, add --running, which gives the same verdict."
    for reading, doubt in () if doubts else _other_readings(asked):
        if _differ(found, other := judge(reading)):
            doubts.append((other, reading, doubt))
    if not doubts:
        return found, f"{asked}{note}", []
    other, reading, _ = doubts[0]
    unsettled = replace(other, settled=False, survives=None, pulls_to_settle=None)
    contenders = dict.fromkeys([*other.contenders, *found.contenders, *range(len(other.pulls))])
    unsettled = replace(unsettled, contenders=[*contenders])
    return unsettled, f"For the figures here: {reading}", [doubt for _, _, doubt in doubts]


def _differ(found: Verdict, other: Verdict) -> bool:
    return (found.settled, found.leader) != (other.settled, other.leader)


def _other_readings(asked: _Reading) -> Iterator[tuple[_Reading, str]]:
    """Those that the table's structure speaks for, each with the words that ask for it."""
    rows = asked.rows.from_running() if asked.is_running else asked.rows
    taken = {name_key(column.name) for column in (*asked.by, asked.unit) if column}
    within = crossed(np.zeros(len(rows.arm), int), *(column.codes for column in asked.by))
    is_divided = crossed(within, rows.arm).max() + 1 < len(rows.arm)
    dated = {column.name: days.column for column, days in asked.rows.dated}
    if is_divided and not (rows.is_log or asked.by or len(rows.used) < len(rows.sheet.header)):
        places = rows.series.summed(np.ones(len(rows.arm))).astype(int) - 1
        in_order = Column(
            rows.sheet, "place in the order", [*map(str, range(places.max() + 1))], places
        )
        if structure.is_block(rows, in_order, within):
            yield (
                replace(asked, by=(in_order,)),
                "The verdict changes if each arm's first rows are compared, then its second ones, "
                "and so on. Add a column of dates or, if the rows may be pooled, add them up.",
            )
    for column in rows.others() if is_divided or not rows.is_log else ():
        if name_key(column.name) in taken:
            continue
        otherwise = f"If that doesn't apply, add --ignore {column.name!r}."
        as_block = dated.get(column.name, column)
        if is_divided and structure.is_block(rows, as_block, within):
            names = ",".join(each.name for each in (*asked.by, column))
            yield (
                replace(asked, by=(*asked.by, as_block)),
                f"The verdict changes if the arms are compared within each {column.name!r}. To "
                f"compare them so, add --by {names!r}. {otherwise}",
            )
        elif asked.unit is None and structure.is_unit(rows, column):
            yield (
                replace(asked, unit=column),
                f"The verdict changes if each {column.name!r} counts once, since its rewards go "
                f"together. To count them so, add --unit {column.name!r}. {otherwise}",
            )
