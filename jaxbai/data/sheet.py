"""The header and the cells of a table's file, or of a DataFrame, as text."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress, dropwhile, islice, pairwise
from pathlib import Path
from typing import Any

from jaxbai.data.frames import WORKBOOKS, is_for_pandas, read_frames
from jaxbai.errors import InputError, unknown
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_ARMS, MAX_FILE_BYTES
from jaxbai.inputs.typed import loose, visible
from jaxbai.storage.reading import read_text

_SEPARATORS = ";\t,|"  # in a one-column file a comma is a decimal comma, so ; comes first
_MOST_TITLE_ROWS = 50
MISSING = ("", "na", "n/a", "nan", "null")  # These leave a gap in a wide table.
_BLANKS = ("", "-", "--", "–", "—")
_REWARD = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?\s*%?|true|false|yes|no|", re.IGNORECASE)

Row = tuple[int, tuple[str, ...]]  # its first line, and its cells
Header = tuple[str, int, tuple[str, ...]]  # the separator, the line and the cells


class UnknownColumn(InputError):
    """The table has no column of a name that was asked for."""


@dataclass(frozen=True)
class Sheet:
    """The rows under a header, none of them empty.

    In a DataFrame, `lines` are positions, and `typed` holds the columns that were numbers already.
    """

    source: str
    separator: str
    header: tuple[str, ...]
    lines: Sequence[int]
    rows: Sequence[tuple[str, ...]]
    typed: frozenset[int] = frozenset()

    def has(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.header)

    def place(self, name: str) -> int:
        """The column's index. The name "" means the first that has none."""
        keys = [name_key(cell) for cell in self.header]
        if name_key(name) not in keys:
            raise _unknown_column(self.source, name, self.header)
        if name_key(name) and keys.count(name_key(name)) > 1:
            raise InputError(f"{self.source} has two columns named {name!r}; rename one.")
        return keys.index(name_key(name))

    def column(self, name: str) -> "Column":
        return self.column_at(self.place(name))

    def column_at(self, place: int) -> "Column":
        """A row that is too short for it gives an empty cell."""
        cells = [row[place].strip() if place < len(row) else "" for row in self.rows]
        return Column(self, self.header[place].strip(), cells, place in self.typed)

    def only(self, kept: Sequence[Any]) -> "Sheet":
        lines, rows = list(compress(self.lines, kept)), list(compress(self.rows, kept))
        return replace(self, lines=lines, rows=rows)

    def matching(self, name: str, wanted: Any) -> "Sheet":
        """The rows with this value in a column, or with any of a list of values."""
        values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
        keys, column = {_value_key(str(each)) for each in values}, self.column(name)
        fits = {cell: _value_key(cell) in keys for cell in dict.fromkeys(column.cells)}
        for cell, fit in fits.items():
            if not fit and not cell.isprintable() and _value_key(visible(cell)) in keys:
                raise column.error_at(cell, "it has an invisible character, so type it again")
        if not any(fits.values()):
            raise unknown(f"value of {column.name!r}", ", ".join(map(str, values)), [*fits][:20])
        # A row with too many cells may have its value in another column, so it stays to be refused.
        is_long = (any(map(str.strip, row[len(self.header) :])) for row in self.rows)
        return self.only([fits[x] or long for x, long in zip(column.cells, is_long, strict=True)])

    def with_blanks(self, names: Sequence[str], blank: Any) -> "Sheet":
        """With this number in these columns' empty cells, unless it is None."""
        if blank is None:
            return self
        text, places = (
            f"{float(checks.between('blank', blank, 0, 1e18)):.12g}",
            {*map(self.place, names)},
        )
        rows = [
            tuple(text if at in places and x.strip() in _BLANKS else x for at, x in enumerate(row))
            for row in self.rows
        ]
        return replace(self, rows=rows)

    def where(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def check_widths(self) -> None:
        """A cell too many or too few would shift a number into the wrong column."""
        named = max(
            (place + 1 for place, cell in enumerate(self.header) if cell.strip()), default=1
        )
        even = len(set(map(len, self.rows))) == 1
        for number, row in enumerate(self.rows):
            fits = len(row) == len(self.header) or (even and len(row) >= named)
            if not fits or "".join(row[named:]).strip():
                raise InputError(
                    f"{self.source}, {self.where(number)} has {len(row)} cells and the header "
                    f"names {named}; quote any cell that holds the separator, and remove notes "
                    "around the table."
                )


@dataclass(frozen=True)
class Column:
    """`is_typed` says that its cells were numbers, so a point in them marks decimals."""

    sheet: Sheet
    name: str
    cells: list[str]
    is_typed: bool

    def error(self, row: int, problem: str) -> InputError:
        place = f"{self.sheet.source}, {self.sheet.where(row)}"
        return InputError(f"{place}: {self.name!r} is {self.cells[row]!r:.60}; {problem}.")

    def error_at(self, cell: str, problem: str) -> InputError:
        """The error for the first row that holds this text."""
        return self.error(self.cells.index(cell), problem)


def read_sheet(
    source: Any,
    names: Sequence[str],
    encoding: str | None = None,
    row_is_arm: bool = False,
    where: Mapping[str, Any] | None = None,
) -> Sheet:
    """The table whose header has these names. With none, it is the one above rows of rewards."""
    if not isinstance(source, str | os.PathLike):
        sheet = _from_frame(source, "The DataFrame")
    elif not is_for_pandas(path := Path(source)):
        sheet = _from_file(
            path, names, encoding, MAX_ARMS + 1 if row_is_arm and not where else None
        )
    elif path.suffix.lower() in WORKBOOKS:
        sheet = _from_workbook(path, names)
    else:
        sheet = _from_frame(read_frames(path, encoding), str(path), first_row=1)
    for name, wanted in where.items() if sheet.rows and where else ():
        sheet = sheet.matching(name, wanted)
    if not sheet.rows:
        raise InputError(f"{sheet.source} has no rows under its header; give at least one.")
    if row_is_arm and len(sheet.rows) > MAX_ARMS:
        raise InputError(
            f"{sheet.source} has more than {MAX_ARMS:,} rows, which is the limit on arms; if an "
            "arm has many rows, pool them with the option group."
        )
    return sheet


def _value_key(text: str) -> Any:
    """One spelling of a value, so that 7 finds 7.0 and 007."""
    return Decimal(text) if re.fullmatch(r"\s*-?\d+(\.\d*)?\s*", text) else loose(text)


def name_key(name: str) -> str:
    """One spelling of a name. "Unnamed: 0" is what pandas calls a column that had none."""
    words = name.casefold().replace("-", " ").replace("_", " ").split()
    return "" if words == ["unnamed:", "0"] else "_".join(words)


def _from_frame(frame: Any, source: str, first_row: int = 0) -> Sheet:
    import pandas as pd  # It is slow to import, and files don't need it.

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The table is {frame!r:.80}; give a file's path or a pandas DataFrame.")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        names = ["" if name is None else name for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    text = frame.astype(str).where(frame.notna(), "").to_numpy(object).tolist()
    typed = (place for place, kind in enumerate(frame.dtypes) if kind.kind in "iuf")
    header, rows = tuple(map(str, frame.columns)), list(map(tuple, text))
    sheet = Sheet(
        source, "", header, range(first_row, first_row + len(rows)), rows, frozenset(typed)
    )
    return sheet.only(["".join(row).strip() for row in rows])


def _from_workbook(path: Path, names: Sequence[str]) -> Sheet:
    """The one worksheet that has the table. It may have a title above its header, as a CSV may."""
    found, errors = {}, []
    for title, frame in read_frames(path, None).items():
        cells = frame.where(frame.notna(), "").to_numpy(object)
        texts = enumerate((tuple(map(str, row)) for row in cells), 1)
        rows = [(line, row) for line, row in texts if "".join(row).strip()]
        tops = {"": rows[: _MOST_TITLE_ROWS + 2]}
        if not rows:
            continue
        try:
            _, line, header = (
                _named_header(path, tops, names) if names else _wide_header(path, tops)
            )
        except InputError as error:
            errors.append(error)
            continue
        body = dict(row for row in rows if row[0] > line)
        # Only a number that was typed as text can have its digits grouped.
        has_text = [
            any(isinstance(x, str) and re.match(r"\s*\d", x) for x in own) for own in cells[line:].T
        ]
        typed = frozenset(place for place, own in enumerate(has_text) if not own)
        found[title] = Sheet(str(path), "", header, [*body], [*body.values()], typed)
    if len(found) > 1:
        raise InputError(
            f"{path} has such a table on each of the sheets {', '.join(found):.200}; keep one."
        )
    if not found:
        raise (
            errors[0]
            if errors
            else InputError(f"{path} is empty; give a header, and rows under it.")
        )
    return found.popitem()[1]


def _from_file(path: Path, names: Sequence[str], encoding: str | None, most: int | None) -> Sheet:
    text = read_text(
        path, MAX_FILE_BYTES, encoding or "utf-8", "or give its encoding, such as utf-16"
    )
    tops = {
        separator: list(islice(_rows(path, text, separator, strict=False), _MOST_TITLE_ROWS + 2))
        for separator in _SEPARATORS
    }
    if not any(tops.values()):
        raise InputError(f"{path} is empty; give a header, and rows under it.")
    separator, line, header = (
        _named_header(path, tops, names) if names else _wide_header(path, tops)
    )
    body = dropwhile(lambda row: row[0] <= line, _rows(path, text, separator))
    lines, rows = [], []
    # Keeping the pairs of a long log would give the garbage collector a million more to walk.
    for first_line, cells in islice(body, most):
        lines.append(first_line)
        rows.append(cells)
    return Sheet(str(path), separator, header, lines, rows)


def _rows(path: Path, text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    """The rows that aren't empty."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may be a whole article.
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, tuple(row)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {line}: {error}; check its quotation marks.") from None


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
    raise _unknown_column(str(path), missing, header)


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


def _unknown_column(source: str, name: str, header: Sequence[str]) -> InputError:
    known = [cell.strip()[:40] for cell in header[:40]]
    return UnknownColumn(*unknown(f"column of {source}", name, known).args)
