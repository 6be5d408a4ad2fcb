"""A column's cells as text. Each distinct cell is held and read once, since a long log has few."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

MOST_EXACT = 1e15  # A float or a spreadsheet keeps 15 digits.


class Cells(NamedTuple):
    """One column of a file.

    Attributes:
        texts, codes: the distinct cells, and each row's place among them.
        is_typed: whether its numbers were stored as numbers, so that a point marks decimals.
        is_merged: whether some of its cells were merged across rows.
    """

    texts: list[str]
    codes: Int[np.ndarray, " rows"]
    is_typed: bool = False
    is_merged: bool = False

    @staticmethod
    def of_texts(texts: Iterable[str]) -> "Cells":
        places: dict[str, int] = defaultdict(count().__next__)  # A new text gets the next number.
        codes = np.fromiter(map(places.__getitem__, texts), np.int32)
        return Cells([*places], codes)

    @staticmethod
    def of_values(values: Sequence[Any], codes: Int[np.ndarray, " rows"] | None = None) -> "Cells":
        """From each row's value, or from the distinct ones and `codes`, where -1 is a blank."""
        cells = Cells.of_texts([*map(text_of, values), ""])
        is_typed = not any(isinstance(x, str) and x.lstrip()[:1].isdigit() for x in values)
        return Cells(
            cells.texts, cells.codes[:-1] if codes is None else cells.codes[codes], is_typed
        )


def text_of(value: Any) -> str:
    """A value with all of its digits. One that may have lost some gets an exponent."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        if abs(float(value)) >= MOST_EXACT:
            return f"{value:.16e}"
        return "" if value != value else str(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)
