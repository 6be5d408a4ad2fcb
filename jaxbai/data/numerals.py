"""Columns of numbers as spreadsheets write them. An ambiguous one is refused, not guessed.

Each distinct cell is read once, since a long log has few.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
from jaxtyping import Float

from jaxbai.data.sheet import Column

_DECIMAL = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'’ \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}", re.ASCII)  # thousands, or three decimals
_ANSWERS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_MOST_COUNT = 10**18


def _decimal(text: str) -> Decimal | None:
    if text.casefold() in _ANSWERS:
        return Decimal(_ANSWERS[text.casefold()])
    return Decimal(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None


def _spread(column: Column, values: Mapping[str, Decimal]) -> Float[np.ndarray, " rows"]:
    floats = {cell: float(value) for cell, value in values.items()}
    return np.fromiter(map(floats.__getitem__, column.cells), float, len(column.cells))


def means(
    column: Column, percent: bool = False, blanks: Sequence[str] = (), fix: str = ""
) -> Float[np.ndarray, " rows"]:
    """Numbers from 0 to 1, or percentages. A cell that is one of `blanks` gives NaN.

    `fix` replaces the usual advice for a cell that isn't such a number.
    """
    distinct = dict.fromkeys(column.cells)
    blank = {cell: Decimal("NaN") for cell in distinct if cell.casefold() in blanks}
    signed, values = any("%" in cell for cell in distinct), {}
    for cell in (cell for cell in distinct if cell not in blank):
        value = _decimal(cell.removesuffix("%").strip())
        if value is None:
            raise column.error_at(cell, fix or "give a number from 0 to 1, or a percentage")
        if value and signed and "%" not in cell and not percent:
            raise column.error_at(cell, "other rows have a % sign, so give this one a % sign too")
        values[cell] = value
    top = max(values, key=values.__getitem__, default="")
    largest = values.get(top, 0)
    # Where blanks are allowed, the header is an arm's name, which may be "10% off".
    titled = not blanks and bool(re.search(r"%|percent|pct", column.name, re.IGNORECASE))
    if titled and not (signed or percent) and 0 < largest <= 1:
        problem = "the header says percent, but no value is above 1"
        raise column.error_at(top, f"{problem}; give the option percent, or rename the column")
    scale = 100 if percent or titled or signed else 1
    if largest > scale:
        hint = "100%" if scale > 1 else "1, so if these are out of 100, give the option percent"
        raise column.error_at(top, fix or f"a mean is at most {hint}")
    return _spread(column, {cell: value / scale for cell, value in values.items()} | blank)


def counts(columns: Sequence[Column]) -> Float[np.ndarray, "rows columns"]:
    """Numbers of 0 or more, with or without thousands separators."""
    distinct = [dict.fromkeys(column.cells) for column in columns]
    table = []
    for column, cells in zip(columns, distinct, strict=True):
        points = {"."} if column.is_typed else _decimal_marks(cells)
        _refuse_two_readings(column, points, [cell for each in distinct for cell in each])
        table.append(_spread(column, {cell: _count(column, cell, points) for cell in cells}))
    return np.transpose(table)


def _count(column: Column, cell: str, points: set[str]) -> Decimal:
    grouped = _GROUPED.fullmatch(cell)
    value = _decimal(cell.replace(grouped[1], "") if grouped and grouped[1] not in points else cell)
    if value is None or value > _MOST_COUNT:
        raise column.error_at(cell, "give a count of 0 or more, in plain digits")
    return value


def _decimal_marks(cells: Sequence[str] | Mapping[str, None]) -> set[str]:
    """The marks that some cell shows to be decimal points, as 0.125 and 12.5 do."""
    unmistakable = (
        re.fullmatch(r"\d*([.,])\d+", c) for c in cells if not _TWO_READINGS.fullmatch(c)
    )
    return {match[1] for match in unmistakable if match}


def _refuse_two_readings(column: Column, points: set[str], every_count: list[str]) -> None:
    """12.125 is read as thousands, unless the table's other counts speak against that."""
    nonzero = [cell for cell in dict.fromkeys(column.cells) if _decimal(cell) != 0]
    # A file whose cells are separated by commas has no decimal commas.
    settled = points | ({","} if column.sheet.separator in (",", "") else set())
    doubtful = [
        cell for cell in nonzero if _TWO_READINGS.fullmatch(cell) and cell[-4] not in settled
    ]
    if not doubtful:
        return
    mark = doubtful[0][-4]
    all_round = len(doubtful) == len(nonzero) and all(cell.endswith("000") for cell in doubtful)
    # A thousand written some other way shows that this mark may not be the one that groups digits.
    other_way = re.compile(r"\d{4,}|[1-9]\d{0,2}(%s\d{3})+" % (r"\." if mark == "," else ","))
    if (
        all_round
        or mark in _decimal_marks(every_count)
        or any(map(other_way.fullmatch, every_count))
    ):
        problem = "that may be thousands or three decimal places; save counts as plain digits"
        raise column.error_at(doubtful[0], f"{problem}, or with two decimal places")
