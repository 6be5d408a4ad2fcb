"""Finds the header and the table in rows of text, which may start with a title."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np

from jaxbai.data.cells import Cells
from jaxbai.data.sheet import HEAD_ROWS, MISSING, Sheet, name_key, named_width, unknown_column
from jaxbai.errors import InputError

TOP_ROWS = 52  # A header may follow 50 title rows, and the row under it shows what it heads.
KEPT_COLUMNS = 8  # in memory at once, of those that were read
_REWARD = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?\s*%?|true|false|yes|no|", re.IGNORECASE)

Row = tuple[int, tuple[str, ...]]  # its first line, and its cells
Header = tuple[str, int, tuple[str, ...]]  # the separator, the line and the cells


def header_among(path: Path, tops: dict[str, list[Row]], names: Sequence[str]) -> Header:
    """`tops` has the first rows under each separator. With no `names`, the table is a wide one."""
    return _named_header(path, tops, names) if names else _wide_header(path, tops)


def sheet_under(path: Path, found: Header, rows: Iterable[Row], names: Sequence[str]) -> Sheet:
    separator, header_line, header = found
    lines, body = [], []
    # Keeping the pairs of a long log would give the garbage collector a million more to walk.
    for line, cells in rows:
        if line > header_line:
            lines.append(line)
            body.append(cells)
    _refuse_second_header(path, header, names, lines, body)
    named, widths = named_width(header), np.fromiter(map(len, body), int, len(body))
    overflows = widths > named
    overflows[overflows] = [bool("".join(body[i][named:]).strip()) for i in overflows.nonzero()[0]]

    @lru_cache(KEPT_COLUMNS)
    def load(place: int) -> Cells:
        if (place < widths).all():
            return Cells.of_texts(map(itemgetter(place), body))
        return Cells.of_texts(row[place] if place < len(row) else "" for row in body)

    def head(place: int) -> list[str]:
        return [row[place] for row in body[:HEAD_ROWS] if place < len(row)]

    every_row, numbers = np.arange(len(body)), np.array(lines, int)
    return Sheet(str(path), separator, header, load, head, every_row, numbers, widths, overflows)


def _refuse_second_header(
    path: Path,
    header: Sequence[str],
    names: Sequence[str],
    lines: list[int],
    body: list[tuple[str, ...]],
) -> None:
    wanted = {*map(name_key, names if len(names) > 1 else header)} - {""}
    mark = next((cell for cell in header if name_key(cell) in wanted), None)
    for line, row in zip(lines, body, strict=True):
        if mark in row and wanted <= {*map(name_key, row)}:
            raise InputError(
                f"{path} holds two tables: line {line} is the header of a second one. Keep one "
                "table in the file or, if the rows belong together, delete the lines between them."
            )


def _named_header(path: Path, tops: dict[str, list[Row]], names: Sequence[str]) -> Header:
    """The first row that has every name."""
    wanted = {name_key(name) for name in names}
    candidates = [
        (len(wanted & set(map(name_key, row))), len(row), -line, separator, row)
        for separator, rows in tops.items()
        for line, row in rows
    ]
    complete = [each for each in candidates if each[0] == len(wanted)]
    if complete:
        # The first one: taking a later, wider header would drop the rows above it.
        _, _, line, separator, header = max(complete, key=lambda each: (each[2], each[1]))
        return separator, -line, header
    header = max(candidates, key=lambda each: each[:3])[-1]
    missing = next(name for name in names if name_key(name) not in map(name_key, header))
    raise unknown_column(str(path), missing, header)


def _wide_header(path: Path, tops: dict[str, list[Row]]) -> Header:
    """The first row of several names that aren't all rewards, with rewards under each."""
    found = []
    for separator, rows in tops.items():
        for (line, row), (_, under) in pairwise(rows):
            named = [pair for pair in zip(row, under, strict=False) if name_key(pair[0])]
            is_header = len(named) > 1 and not all(_is_reward(name) for name, _ in named)
            cells = (cell.strip().casefold() for _, cell in named)
            if is_header and all(cell in MISSING or _REWARD.fullmatch(cell) for cell in cells):
                found.append((separator, line, row))
    if not found:
        raise InputError(
            f"{path} has no row of arms' names with only numbers under it; add such a header or, "
            "if some columns aren't arms, list the arms' columns in the option wide."
        )
    separator, line, header = min(found, key=lambda each: (each[1], -len(each[2])))
    # Taking a row of data for the header would drop the rows above it.
    has_rival = any(at < line and len(row) == len(header) for at, row in tops[separator])
    if has_rival and any(cell.strip() and _is_reward(cell) for cell in header):
        raise InputError(
            f"{path}, line {line} mixes rewards with other text; correct it, or list the arms' "
            "columns in the option wide."
        )
    return separator, line, header


def _is_reward(cell: str) -> bool:
    """A whole number above 1 may be an arm's name."""
    return bool(_REWARD.fullmatch(cell.strip())) and not re.fullmatch(
        r"[2-9]|[1-9]\d+", cell.strip()
    )
