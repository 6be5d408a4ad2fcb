"""From a sheet to what was observed of each arm: a row for each, many rows, or a column."""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbai.data import numerals
from jaxbai.data.sheet import MISSING, Column, Sheet, first_rows, name_key
from jaxbai.data.summaries import (
    arms_of_header,
    refuse_average,
    refuse_summing_group,
    without_totals,
)
from jaxbai.errors import InputError, InputWarning
from jaxbai.inputs.limits import MAX_ARMS
from jaxbai.inputs.typed import loose, quoted, visible

_TIMES = ("day", "date", "week", "month", "hour", "time", "timestamp")
_LEAST_LOG_ROWS, _LEAST_NAMELESS_LOG_ROWS = 4, 20
_PRIOR_ROWS = 20
_LOST_DIGITS = re.compile(r"-?\d([.,]\d+)?e\+(1[1-9]|[2-9]\d)", re.IGNORECASE)
_SCORE = re.compile(r"^(score|stars|rating|grade|reward)s?$")  # Such a column holds no rates.
_NO_VIEWS = "an arm with no observations has no mean; remove it, or give the option shrink"


class Observed(NamedTuple):
    """Each arm's reward total and its number of views.

    Without `is_counted` the table gave only means, and each stands as one view. `ratings` counts
    each rating, if the table did. `lacks_views` is the error for the first arm with none.
    `dispersion` is the variance of a view's reward, as a share of that of a 0 or 1 with its mean.
    """

    totals: Float[np.ndarray, " arms"]
    views: Float[np.ndarray, " arms"]
    labels: list[str] | None
    is_counted: bool
    ratings: Float[np.ndarray, "arms ratings"] | None = None
    lacks_views: InputError | None = None
    dispersion: float = 1.0


class Columns(NamedTuple):
    """The names of the columns, as `load_bandit` takes them."""

    mean: str | None
    successes: list[str]
    ratings: Mapping[str, float]
    total: str | None
    label: str | None
    group: str | None

    @property
    def counted(self) -> list[str]:
        return [*self.successes, *self.ratings, *([] if self.total is None else [self.total])]

    @property
    def names(self) -> list[str]:
        others = (name for name in (self.mean, self.label, self.group) if name is not None)
        return [*self.counted, *others]


def from_rows(sheet: Sheet, columns: Columns, out_of: float | None) -> Observed:
    def counts_of(sheet: Sheet) -> np.ndarray:
        return numerals.counts([sheet.column(name) for name in columns.counted])

    naming = columns.label if columns.group is None else columns.group
    label_place = None if naming is None else sheet.place(naming)
    has_counts = bool(columns.ratings or (columns.successes and columns.total))
    sheet = without_totals(sheet, label_place, counts_of if has_counts else None)
    rows = _each_row(sheet, columns, counts_of(sheet) if columns.counted else None, out_of)
    if columns.group is not None:
        group = arms_in(sheet.column(columns.group))
        pooled = _pooled(rows, group, columns)
        if columns.total or columns.ratings:
            refuse_summing_group(group, pooled.totals, pooled.views)
        return pooled
    if not has_counts:
        refuse_average(sheet, rows.totals, rows.views if rows.is_counted else None, rows.labels)
    _check_rows_are_arms(rows, sheet, columns)
    return rows._replace(labels=rows.labels or _unnamed_labels(sheet))


def _each_row(
    sheet: Sheet, columns: Columns, counts: np.ndarray | None, out_of: float | None
) -> Observed:
    labels = None if columns.label is None else names_in(sheet.column(columns.label)).cells.tolist()
    if counts is None:
        means = numerals.means(sheet.column(columns.mean or ""), out_of)
        return Observed(means, np.ones(len(means)), labels, is_counted=False)
    last, parts = sheet.column(columns.counted[-1]), counts[:, : -1 if columns.total else None]
    summed = parts.sum(1)
    views = counts[:, -1] if columns.total else summed if columns.ratings else np.ones(len(counts))
    slack = 1e-12 * views  # Fractions don't add up exactly in floats.
    for row in np.flatnonzero(
        (abs(summed - views) if columns.ratings else summed - views) > slack
    ).tolist():
        if not columns.total:
            raise last.error(row, "without the option total, each row is one view; give total")
        if columns.ratings or columns.group is None:
            raise last.error(row, f"the row's counts sum to {summed[row]:,.12g}; check the columns")
    lacks_views = None if views.all() else last.error(int(views.argmin()), _NO_VIEWS)
    if columns.ratings:
        totals = parts @ np.array(list(columns.ratings.values()), float)
        return Observed(totals, views, labels, True, parts, lacks_views)
    if columns.mean is not None:
        summed = views * numerals.means(sheet.column(columns.mean), out_of)
    return Observed(summed, views, labels, True, None, lacks_views)


def names_in(column: Column) -> Column:
    """An accent may be stored as part of its letter or apart from it, and looks the same."""
    for cell in filter(_LOST_DIGITS.fullmatch, column.distinct):
        raise column.error_at(
            cell, "it was stored as a number, and may have lost digits. Export such ids as text"
        )
    return column.respelled(unicodedata.normalize("NFC", cell) for cell in column.distinct)


def arms_in(column: Column) -> Column:
    """A column in which the rows that agree are one arm."""
    names = names_in(column)
    if "" in names.distinct:
        raise names.error_at("", "every row needs its arm's name, so fill it in or delete the row")
    if len(names.distinct) > MAX_ARMS:
        raise InputError(
            f"{names.name!r} has {len(names.distinct):,} values; the limit is {MAX_ARMS:,} arms."
        )
    _refuse_lookalikes(names)
    return names


def _pooled(rows: Observed, group: Column, columns: Columns) -> Observed:
    """The arms come in the order of their first rows."""
    arm, firsts = group.codes, first_rows(group.codes, len(group.distinct))
    totals, views = np.bincount(arm, rows.totals), np.bincount(arm, rows.views)
    # A day's conversions may come from an earlier day's views, so only the sums must agree.
    for first in firsts[totals > views * (1 + 1e-12)]:
        raise group.error(first, "its successes sum to more than its total; check the columns")
    is_log = np.isin(rows.totals, (0, 1)).all()
    if not (rows.is_counted or is_log or _SCORE.search(name_key(columns.mean or ""))):
        message = f"Each row's {columns.mean!r} counts equally in its arm's mean."
        warnings.warn(
            f"{message} If they are rates, weigh them by the option total.", InputWarning, 2
        )
    ratings = rows.ratings
    return Observed(
        totals,
        views,
        group.distinct if rows.labels is None else _group_labels(group, rows.labels, arm),
        True,
        None if ratings is None else np.transpose([np.bincount(arm, each) for each in ratings.T]),
        None if views.all() else group.error(firsts[views.argmin()], _NO_VIEWS),
        1.0 if rows.is_counted else _dispersion(totals, views, np.bincount(arm, rows.totals**2)),
    )


def _refuse_lookalikes(column: Column) -> None:
    """Two spellings of one name would split an arm in two."""
    spellings: dict[str, str] = {}
    for cell in filter(None, column.distinct):
        if (other := spellings.setdefault(visible(cell).removesuffix("."), cell)) != cell:
            raise column.error_at(cell, f"another row has {other!r}, so spell them alike or apart")


def _dispersion(totals: np.ndarray, views: np.ndarray, squares: np.ndarray) -> float:
    """From the spread within the arms. A few rows say little of that, so it then stays near 1."""
    explained = totals**2 / views.clip(1)
    spread, most, rows = (
        (squares - explained).sum(),
        (totals - explained).sum(),
        (views - 1).clip(0).sum(),
    )
    share = spread / most if most > 1e-9 else 1.0
    return float((rows * share + _PRIOR_ROWS) / (rows + _PRIOR_ROWS))


def _group_labels(group: Column, labels: list[str], arm: np.ndarray) -> list[str]:
    """A group with two labels is likely a test of several options, and no arm at all."""
    first_labels: dict[int, str] = {}
    for index, label in dict.fromkeys(zip(arm.tolist(), labels, strict=True)):
        if label and loose(first := first_labels.setdefault(index, label)) != loose(label):
            raise group.error(
                int(np.argmax((arm == index) & np.equal(labels, label))),
                f"its rows have two labels, {quoted(first)} and {quoted(label)}, and would be "
                "pooled as one arm. If each label is an arm, group by the labels' column, in a "
                "table of one test. Otherwise leave out label",
            )
    return [first_labels.get(index, "") for index in range(arm.max() + 1)]


def _check_rows_are_arms(rows: Observed, sheet: Sheet, columns: Columns) -> None:
    """Refuse a log of impressions, and a table with a row for each arm and day, device or test."""
    is_named = columns.label is not None or _unnamed_labels(sheet) is not None
    used = {name_key(name) for name in (*columns.names, *_TIMES)}
    spare = [place for place, name in enumerate(sheet.header) if name_key(name) not in used]
    # Without names, the first spare column most likely says which arm a row is of.
    names = names_in(sheet.column(columns.label or "")) if is_named else None
    names = names or sheet.column_at(spare[0] if spare else 0)
    counts = np.bincount(names.codes, names.where(bool) & bool(is_named or spare))
    name, times = names.distinct[counts.argmax()], int(counts.max())
    fix = (
        f"pool them with --group {names.name!r}, or in Python with group={names.name!r}."
        if times > 1
        else "pool them with the option group (--group)."
    )
    is_binary = (rows.views == 1).all() and np.isin(rows.totals, (0, 1)).all()
    is_nameless = columns.label is None and len(sheet) >= _LEAST_NAMELESS_LOG_ROWS
    if is_binary and (
        (times > 1 and len(sheet) >= _LEAST_LOG_ROWS) or (is_nameless and rows.totals.sum() > 1)
    ):
        raise InputError(
            f"{sheet.source} looks like a log, since each of its {len(sheet):,} rows is a "
            f"single 0 or 1. To make arms of such rows, {fix}"
        )
    dated = [place for place, name in enumerate(sheet.header) if name_key(name) in _TIMES]
    is_dated = any(len(sheet.column_at(place).distinct) > 1 for place in dated)
    if is_dated and times == 1:
        _refuse_lookalikes(names)
    if times > 1 and (is_dated or is_named):
        raise InputError(
            f"{sheet.source} has {times:,} rows for {quoted(name)}. If they are one arm, {fix} "
            "If they are from several tests, choose one with where (--where). If each row is an "
            "arm, give as label (--label) a column that tells them apart, or no label."
        )


def _unnamed_labels(sheet: Sheet) -> list[str] | None:
    """The text under an empty first header, which is how pandas saves an index."""
    cells = sheet.column_at(0).cells.tolist()
    is_index = not name_key(sheet.header[0]) and all(cells) and not "".join(cells).isdigit()
    return cells if is_index else None


def from_columns(sheet: Sheet, names: Sequence[str], out_of: float | None, blank: Any) -> Observed:
    """Each named column, or else each that has a name, holds one arm's rewards."""
    sheet = without_totals(sheet, None)
    arms = names or arms_of_header(sheet)
    columns = [*map(sheet.with_blanks(arms, blank).column, arms)]
    fix = "give rewards from 0 to 1, or their top in the option out_of, or the option percent"
    fix += ". If this column isn't an arm, list those that are in the option wide" * (not names)
    rewards = np.array([numerals.means(column, out_of, MISSING, fix) for column in columns])
    views = np.isfinite(rewards).sum(1).astype(float)
    lacks_views = None if views.all() else columns[views.argmin()].error(0, _NO_VIEWS)
    labels = [column.name for column in columns]
    totals, squares = np.nansum(rewards, 1), np.nansum(rewards**2, 1)
    dispersion = _dispersion(totals, views, squares)
    return Observed(totals, views, labels, len(sheet) > 1, None, lacks_views, dispersion)
