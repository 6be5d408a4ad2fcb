"""The CSV files of a live experiment: the batch that goes out, and the results that come back."""

import csv
import io
from collections import Counter
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbai.bandits.amount import ONE
from jaxbai.data import numerals
from jaxbai.data.sheet import Column, Sheet, UnknownColumn, read_sheet
from jaxbai.errors import InputError
from jaxbai.inputs.typed import as_spreadsheet_text, loose
from jaxbai.live.arms import Arms, reward_units

_SKIPPED, _SKIPPED_RESULT = "skipped", -1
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


def read_report(path: Path, arms: Arms, encoding: str | None) -> Report:
    try:
        sheet = read_sheet(path, ["arm"], encoding)
    except UnknownColumn:
        raise InputError(f"{path} has no column arm; it needs {_COLUMNS}.") from None
    sheet.check_widths()
    has_totals = sheet.has("pulls") and sheet.has("total")
    if sheet.has("reward") == has_totals:
        raise InputError(f"{path} needs either {_COLUMNS}.")
    return _from_totals(sheet, arms) if has_totals else _from_pulls(sheet, arms)


def _from_pulls(sheet: Sheet, arms: Arms) -> Report:
    sheet = sheet.only(sheet.column("reward").cells)  # An empty reward is still outstanding.
    if not sheet.rows:
        raise InputError(f"{sheet.source} has no rewards; fill in its column reward.")
    arm = _arm_numbers(sheet.column("arm"), arms)
    fix = f"give a reward from 0 to 1, {_SKIPPED!r} if the pull never happened, or nothing yet"
    rewards = numerals.means(sheet.column("reward"), blanks=[_SKIPPED], fix=fix)
    units = reward_units(np.nan_to_num(rewards), len(rewards))
    results = np.where(np.isnan(rewards), _SKIPPED_RESULT, units)
    if sheet.has("pull"):
        return Rows(_whole(sheet.column("pull")), arm, results).report(arms)
    return Rows(np.zeros_like(arm), arm, results).report(arms)._replace(rows=None)


def _from_totals(sheet: Sheet, arms: Arms) -> Report:
    arm, skipped = _arm_numbers(sheet.column("arm"), arms), np.zeros(len(sheet.rows))
    pulls, totals = numerals.counts([sheet.column("pulls"), sheet.column("total")]).T
    if sheet.has(_SKIPPED):
        column = sheet.column(_SKIPPED)
        skipped = _whole(replace(column, cells=[cell or "0" for cell in column.cells]))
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


def _arm_numbers(column: Column, arms: Arms) -> Int[np.ndarray, " rows"]:
    """A name is also known with a batch's apostrophe, and as a spreadsheet saves 007."""
    shortened = Counter(name.lstrip("0") for name in arms.names)
    as_written = {
        name.lstrip("0"): name
        for name in arms.names
        if name.isdigit() and shortened[name.lstrip("0")] == 1 and name.lstrip("0")
    }
    as_written |= {loose(as_spreadsheet_text(name)): name for name in arms.names}
    numbers = {}
    for cell in dict.fromkeys(column.cells):
        try:
            numbers[cell] = arms.number(as_written.get(loose(cell), cell))
        except InputError as error:
            place = column.sheet.where(column.cells.index(cell))
            raise InputError(f"{column.sheet.source}, {place}: {error}") from None
    return np.array([numbers[cell] for cell in column.cells], np.int64)
