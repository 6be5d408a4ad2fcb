"""What `jaxbai live` remembers of its batches and reports, so that nothing counts twice.

Each pull that goes out gets a *ticket*, which is its number in the batch's file.
"""

import base64
import zlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxbai.errors import InputError
from jaxbai.live.arms import Arms
from jaxbai.live.ledger import Results
from jaxbai.live.reports import Report, Rows

_OPEN = -2  # This is the result of a ticket that hasn't been reported.
_ARRAYS = ("arms", "results", "last_reported_arms")
_empty = partial(np.zeros, 0, np.int64)


@dataclass
class Receipts:
    """They cover the tickets since the last time that no pull was outstanding.

    Attributes:
        issued: the number of the last ticket.
        arms, results: each of those tickets' arm, and its result as `Rows` holds it.
        digests: the digest of every report so far.
        last_reported_arms: the arms of the latest report without tickets, among these pulls.
        last_digest: that report's digest.
        marks: the results so far, as they stood when these tickets began and when the phase did.
            Running totals may count from either, or from the start.
    """

    issued: int = 0
    arms: Int[np.ndarray, " tickets"] = field(default_factory=_empty)
    results: Int[np.ndarray, " tickets"] = field(default_factory=_empty)
    digests: list[str] = field(default_factory=list)
    last_reported_arms: Int[np.ndarray, " some"] = field(default_factory=_empty)
    last_digest: str = ""
    marks: dict[str, list[list[int]]] = field(default_factory=dict)

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Receipts":
        read: Any = {name: _unpacked(x) if name in _ARRAYS else x for name, x in fields.items()}
        return Receipts(**read)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {name: _packed(getattr(self, name)) for name in _ARRAYS}

    def issue(self, batch: Int[np.ndarray, " pulls"]) -> None:
        self.issued += len(batch)
        self.arms = np.append(self.arms, batch)
        self.results = np.append(self.results, np.full(len(batch), _OPEN))

    def settled(self, seen: Results, ends_phase: bool) -> "Receipts":
        """What is left to remember once no pull is outstanding."""
        marks = dict.fromkeys(["tickets"] + ["phase"] * ends_phase, np.array(seen).tolist())
        return Receipts(self.issued, digests=self.digests, marks=self.marks | marks)

    def latest(self, seen: Results) -> Results:
        """The fewest earlier results that running totals would have in them."""
        since = (np.array(seen) - self.marks.get(mark, 0) for mark in ("tickets", "phase"))
        return next((Results(*results) for results in since if results.any()), seen)

    def is_whole_batch(self, report: Report, arms: Arms) -> bool:
        """Whether it has just the pulls that went out, none of which was reported before."""
        is_untouched = not self.last_digest and (self.results == _OPEN).all()
        return bool(is_untouched and (report.pulls + report.skipped == arms.tally(self.arms)).all())

    def take(self, path: Path, report: Report, arms: Arms, again: bool) -> Report:
        """The part of a report that is new. `again` vouches for what can't be checked."""
        if report.rows is not None:
            if self.last_digest and not again:
                raise InputError(
                    f"Some of the pulls in {path} may have been reported already, without their "
                    "numbers. If its results are all new, add --again."
                )
            report = self._new_rows(path, report.rows, arms).report(arms)
        else:
            repeats_last = report.digest(self.last_reported_arms) == self.last_digest
            if (repeats_last or report.digest() in self.digests) and not again:
                raise InputError(
                    f"{path} repeats the results of an earlier report. Leave those out or, if they "
                    "are new ones, add --again."
                )
            if report.pulls.any() and (self.results >= 0).any() and not again:
                raise InputError(
                    f"Some of the pulls in {path} may have been reported already, with their "
                    "numbers. If it counts from the start of the experiment, add --running. If its "
                    "results are all new, add --again."
                )
            self.last_reported_arms = np.flatnonzero(report.pulls + report.skipped)
            self.last_digest = report.digest(self.last_reported_arms)
        self.digests.append(report.digest())
        return report

    def _new_rows(self, path: Path, rows: Rows, arms: Arms) -> Rows:
        """A file may be filled in bit by bit, so rows that come again unchanged are passed over."""
        distinct, times = np.unique(rows.tickets, return_counts=True)
        for ticket in distinct[times > 1]:
            raise InputError(f"{path} has pull {ticket} twice; keep one of its rows.")
        for ticket in distinct[(distinct < 1) | (distinct > self.issued)]:
            raise InputError(f"{path} has pull {ticket}, which this experiment never handed out.")
        index = rows.tickets - 1 - (self.issued - len(self.arms))
        repeated = f"{path} has pull {distinct[0]}, which was reported before"
        if (index < 0).any() or (self.results[index] != _OPEN).all():
            raise InputError(f"{repeated}; report only new results.")
        for row in np.flatnonzero(rows.arms != self.arms[index]):
            raise InputError(
                f"{path} gives pull {rows.tickets[row]} to {arms.shown(rows.arms[row])}, but it "
                f"was handed out for {arms.shown(self.arms[index[row]])}; check that the file is "
                "this experiment's, and that its rows are intact."
            )
        is_new = self.results[index] == _OPEN
        for ticket in rows.tickets[~is_new & (rows.results != self.results[index])]:
            raise InputError(
                f"{path} has pull {ticket}, which was reported before with another result. A "
                "result can't be changed; restore it, or delete its row."
            )
        self.results[index] = rows.results
        return Rows(*(column[is_new] for column in rows))


def _packed(numbers: Int[np.ndarray, " count"]) -> str:
    """A list in JSON would be too large for a batch of ten million pulls."""
    return base64.b64encode(zlib.compress(numbers.astype("<i4").tobytes(), 1)).decode()


def _unpacked(text: str) -> Int[np.ndarray, " count"]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i4").astype(np.int64)
