"""The numbers of the pulls in a batch's file, which are those results' identity."""

import base64
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxbai.errors import InputError
from jaxbai.live.arms import Arms
from jaxbai.live.reports import Rows

OPEN = -2  # This is the result of a pull that hasn't been reported.
_MOST_LETTERS = 20_000_000  # Past that the oldest batches' numbers go, so that the file loads.


@dataclass
class Tickets:
    """`batches` has each one's place among all batches, first number, size, arms and results."""

    issued: int
    batches: list[dict[str, Any]]

    @staticmethod
    def in_notes(notes: dict[str, Any]) -> "Tickets":
        return Tickets(**notes.get("tickets", {"issued": 0, "batches": []}))

    def issue(self, batch: int, arms: Int[np.ndarray, " pulls"]) -> None:
        numbers = {"batch": batch, "first": self.issued + 1, "size": len(arms)}
        self.batches.append(numbers | {"arms": packed(arms), "results": packed(0 * arms + OPEN)})
        self.issued += len(arms)
        while sum(len(x["arms"]) + len(x["results"]) for x in self.batches[:-2]) > _MOST_LETTERS:
            del self.batches[0]

    def take(self, path: Path, rows: Rows, arms: Arms) -> Iterator[tuple[int, Rows, Rows]]:
        """Each batch that has changed rows, with those as they were and as they are now."""
        distinct, times = np.unique(rows.tickets, return_counts=True)
        for ticket in distinct[times > 1]:
            raise InputError(f"{path} has pull {ticket} twice; keep one of its rows.")
        for ticket in distinct[(distinct < 1) | (distinct > self.issued)]:
            raise InputError(f"{path} has pull {ticket}, which this experiment never handed out.")
        if distinct[0] < min((each["first"] for each in self.batches), default=self.issued + 1):
            raise InputError(
                f"{path} has pull {distinct[0]}, which was reported before, too long ago to be "
                "corrected; leave out its batch."
            )
        for stored in self.batches:
            places = rows.tickets - stored["first"]
            if not (is_own := (places >= 0) & (places < stored["size"])).any():
                continue
            own, places = rows.only(is_own), places[is_own]
            asked, results = unpacked(stored["arms"])[places], unpacked(stored["results"])
            for row in np.flatnonzero(own.arms != asked):
                raise InputError(
                    f"{path} gives pull {own.tickets[row]} to {arms.shown(own.arms[row])}, but it "
                    f"was handed out for {arms.shown(asked[row])}; check that the file is this "
                    "experiment's, and that its rows are intact."
                )
            before, results[places] = own._replace(results=results[places]), own.results
            if (has_changed := before.results != own.results).any():
                stored["results"] = packed(results)
                yield stored["batch"], before.only(has_changed), own.only(has_changed)

    def reported(self, batch: int) -> int:
        """How many of a batch's pulls came back with their numbers."""
        own = (unpacked(each["results"]) for each in self.batches if each["batch"] == batch)
        return sum(int((results != OPEN).sum()) for results in own)


def packed(numbers: Int[np.ndarray, " count"]) -> str:
    """A list in JSON would be too large for a batch of ten million pulls."""
    return base64.b64encode(zlib.compress(numbers.astype("<i4").tobytes(), 1)).decode()


def unpacked(text: str) -> Int[np.ndarray, " count"]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i4").astype(np.int64)
