"""The CSV files of a live experiment: the batch that goes out, and the results that come back."""

import csv
import io
from collections import Counter
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbai.bandits.amount import ONE
from jaxbai.data import numerals
from jaxbai.data.sheet import Column, Sheet, UnknownColumn
from jaxbai.data.sources import read_sheet
from jaxbai.data.summaries import say_total
from jaxbai.errors import InputError
from jaxbai.inputs.typed import as_spreadsheet_text, loose
from jaxbai.live.arms import Arms, reward_units

_SKIPPED, _SKIPPED_RESULT = "skipped", -1
_USUAL_SUCCESSES = "clicks", "link clicks", "conversions", "successes"
_USUAL_TOTALS = "impressions", "impr.", "views", "visitors", "users", "pulls"
_COLUMNS = "the columns arm and reward, with a row for each pull, or else arm, pulls and total"


class Report(NamedTuple):
    """Each arm's pulls that happened, their total reward, and its pulls that never did.

    `rows` holds the pulls one by one, if the file gave their numbers. `last_rows` holds each
    arm's last pulls and total, if the file has several rows for an arm that only ever rise.
    """

    pulls: Float[np.ndarray, " arms"]
    totals: Float[np.ndarray, " arms"]
    skipped: Int[np.ndarray, " arms"]
    rows: "Rows | None" = None
    last_rows: Float[np.ndarray, "2 arms"] | None = None

    def digest(self, arms: Int[np.ndarray, " some"] | slice = slice(None)) -> str:
        """A hash of these arms' results. It is the same however the file was saved or sorted."""
        return sha256(np.array(self[:3], "<f8")[:, arms].round(4).tobytes()).hexdigest()[:16]


class Rows(NamedTuple):
    """Each pull's number and arm, and its reward in units, or -1 if it never happened."""

    tickets: Int[np.ndarray, " rows"]
    arms: Int[np.ndarray, " rows"]
    results: Int[np.ndarray, " rows"]

    def report(self, arms: Arms) -> Report:
        happened = self.results != _SKIPPED_RESULT
        pulls, units = (arms.tally(self.arms, x) for x in (happened, happened * self.results))
        return Report(pulls, units / ONE, arms.tally(self.arms[~happened]), self)


def batch_text(arms: Arms, batch: Int[np.ndarray, " pulls"], first_ticket: int) -> str:
    text, names = io.StringIO(), [as_spreadsheet_text(name) for name in arms.names]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["pull", "arm", "reward"])
    writer.writerows((ticket, names[arm], "") for ticket, arm in enumerate(batch, first_ticket))
    # A spreadsheet reads names beyond ASCII rightly only after a byte-order mark.
    return "\ufeff" * (not text.getvalue().isascii()) + text.getvalue()


def read_report(
    path: Path,
    arms: Arms,
    usual: Mapping[str, str],
    label: str | None = None,
    successes: str | None = None,
    total: str | None = None,
    blank: Any = None,
    **reading: Any,
) -> Report:
    """The columns are as for `load_bandit`. Without them it tries a batch's, and then the `usual`.

    `reading` holds further options of `read_sheet`.
    """
    sheet, label = _sheet_with(path, [label] if label else ["arm", usual.get("label")], reading)
    sheet = _without_totals(sheet, label, arms)
    if not (successes or total):
        has_totals = sheet.has("pulls") and sheet.has("total")
        if sheet.has("reward") and has_totals:
            raise InputError(f"{path} needs either {_COLUMNS}.")
        if has_totals or sheet.has("reward"):
            successes, total = ("total", "pulls") if has_totals else ("reward", None)
    if successes is None:
        successes = usual.get("successes") or _only_one(sheet, _USUAL_SUCCESSES, "--successes")
    if total is None and not sheet.has("reward"):
        total = usual.get("total") or _only_one(sheet, _USUAL_TOTALS, "--total", required=False)
    sheet = sheet.with_blanks([successes, *([total] if total else [])], blank)
    if total is None:
        if not sheet.has("reward") and len(sheet.column(label).distinct) == len(sheet):
            raise InputError(
                f"{path} has a row for each arm; name its column of pulls with --total."
            )
        return _from_pulls(sheet, arms, label, successes)
    return _from_totals(sheet, arms, label, successes, total)


def _sheet_with(path: Path, labels: list[Any], reading: dict[str, Any]) -> tuple[Sheet, str]:
    for label in filter(None, labels):
        try:
            return read_sheet(path, [label], **reading), label
        except UnknownColumn:
            if len(labels) == 1 or reading.get("where"):
                raise
    raise InputError(
        f"{path} has no column arm; it needs {_COLUMNS}. For a platform's own report, name its "
        "columns with --label, --successes and --total."
    )


def _only_one(sheet: Sheet, names: tuple[str, ...], flag: str, required: bool = True) -> Any:
    found = [name for name in names if sheet.has(name)]
    if len(found) > 1 or (required and not found):
        raise InputError(
            f"{sheet.source} needs either {_COLUMNS}. For a platform's own report, name one of "
            f"{', '.join(map(str.strip, sheet.header)):.200} with {flag}."
        )
    return next(iter(found), None)


def _without_totals(sheet: Sheet, label: str, arms: Arms) -> Sheet:
    """The arms' names are known, so only a row that has none of them can be a total."""
    known, names = _spellings(arms), sheet.column(label)
    sheet = sheet.only(names.where(lambda cell: loose(cell) in known) | ~say_total(names))
    sheet.check_widths()
    return sheet


def _from_pulls(sheet: Sheet, arms: Arms, label: str, reward: str) -> Report:
    sheet = sheet.only(sheet.column(reward).where(bool))  # An empty reward is still outstanding.
    if not len(sheet):
        raise InputError(f"{sheet.source} has no rewards; fill in its column {reward}.")
    arm = _arm_numbers(sheet.column(label), arms)
    fix = f"give a reward from 0 to 1, {_SKIPPED!r} if the pull never happened, or nothing yet"
    fix += ". If a row counts many pulls, name their column with --total" * (reward != "reward")
    rewards = numerals.means(sheet.column(reward), blanks=[_SKIPPED], fix=fix)
    units = reward_units(np.nan_to_num(rewards), len(rewards))
    results = np.where(np.isnan(rewards), _SKIPPED_RESULT, units)
    if sheet.has("pull"):
        return Rows(_whole(sheet.column("pull")), arm, results).report(arms)
    return Rows(np.zeros_like(arm), arm, results).report(arms)._replace(rows=None)


def _from_totals(sheet: Sheet, arms: Arms, label: str, successes: str, total: str) -> Report:
    arm, skipped = _arm_numbers(sheet.column(label), arms), np.zeros(len(sheet))
    pulls, totals = numerals.counts([sheet.column(total), sheet.column(successes)]).T
    if sheet.has(_SKIPPED):
        skipped = _whole(sheet.with_blanks([_SKIPPED], 0).column(_SKIPPED))
    sums = [np.bincount(arm, each, arms.count) for each in (pulls, totals)]
    last_rows = _last_rows(arm, pulls, totals, arms.count)
    return Report(sums[0], sums[1], arms.tally(arm, skipped), last_rows=last_rows)


def _last_rows(
    arm: Int[np.ndarray, " rows"], pulls: np.ndarray, totals: np.ndarray, arms: int
) -> Float[np.ndarray, "2 arms"] | None:
    """Running totals rise down each arm's rows, or fall if the latest comes first."""
    order = np.argsort(arm, kind="stable")
    changes = np.diff([pulls[order], totals[order]])[:, np.diff(arm[order]) == 0]
    if not changes[0].any() or not ((changes >= 0).all() or (changes <= 0).all()):
        return None
    last = np.zeros((2, arms))
    for most, column in zip(last, (pulls, totals), strict=True):
        np.maximum.at(most, arm, column)
    return last


def _whole(column: Column) -> Int[np.ndarray, " rows"]:
    [numbers] = numerals.counts([column]).T
    for row in np.flatnonzero(numbers % 1).tolist():
        raise column.error(row, "give a whole number")
    return numbers.astype(np.int64)


def _spellings(arms: Arms) -> dict[str, str]:
    """A name is also known with a batch's apostrophe, and as a spreadsheet saves 007."""
    shortened = Counter(name.lstrip("0") for name in arms.names)
    as_written = {
        name.lstrip("0"): name
        for name in arms.names
        if name.isdigit() and shortened[name.lstrip("0")] == 1 and name.lstrip("0")
    }
    as_written |= {loose(name): name for name in arms.names}
    return as_written | {loose(as_spreadsheet_text(name)): name for name in arms.names}


def _arm_numbers(column: Column, arms: Arms) -> Int[np.ndarray, " rows"]:
    as_written = _spellings(arms)
    numbers = {}
    for cell in column.distinct:
        try:
            numbers[cell] = arms.number(as_written.get(loose(cell), cell))
        except InputError as error:
            place = column.sheet.where(int(np.argmax(column.cells == cell)))
            raise InputError(f"{column.sheet.source}, {place}: {error}") from None
    return np.array([numbers[cell] for cell in column.distinct], np.int64)[column.codes]
