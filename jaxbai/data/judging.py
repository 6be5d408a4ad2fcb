"""The verdict on a table, which is never pooled on trust."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxbai.data.layouts import as_arms, by_cell, by_row
from jaxbai.data.observations import Observations
from jaxbai.data.readings import Layout, Reading, other_readings
from jaxbai.data.request import Request
from jaxbai.errors import InputError
from jaxbai.evidence.blocks import Blocks
from jaxbai.evidence.judge import judged
from jaxbai.evidence.result import Verdict
from jaxbai.evidence.terms import Terms

_NEAR = 4  # A verdict that needs so many times its pulls is far from settled.
_TELLING_RISES = 6  # So many counts seldom all rise by chance.


class TableVerdict(NamedTuple):
    """With any `doubts` the verdict isn't settled, and is that of the first one's reading."""

    verdict: Verdict
    reading: str
    doubts: list[str]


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
    labels = observed.labels or names.distinct

    def judge(reading: Reading) -> Verdict:
        blocks, is_pooled = reading.blocks(len(labels)), not reading.by
        return judged(blocks, terms, labels, is_pooled=is_pooled, equal_chances=equal_chances)

    found, reading, doubts = _with_doubts(Reading.as_asked(rows, layout), layout, judge)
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


def _with_doubts(
    asked: Reading, layout: Layout, judge: Callable[[Reading], Verdict]
) -> tuple[Verdict, str, list[str]]:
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
    for reading, doubt in () if doubts else other_readings(asked, layout):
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
    """Between two that are far from settled, it hardly matters which arm leads."""
    is_near = any(
        each.settled or (each.pulls_to_settle or math.inf) < _NEAR * each.pulls.sum()
        for each in (found, other)
    )
    return is_near and (found.settled, found.leader) != (other.settled, other.leader)
