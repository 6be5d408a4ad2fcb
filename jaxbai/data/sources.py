"""`read_sheet`, which opens a table of any kind."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxbai.data.conditions import matching
from jaxbai.data.delimited import from_csv
from jaxbai.data.frames import from_frame, from_json_lines, from_parquet
from jaxbai.data.sheet import Sheet
from jaxbai.data.workbooks import WORKBOOKS, from_workbook
from jaxbai.errors import InputError
from jaxbai.inputs.limits import MAX_ARMS


def read_sheet(
    source: Any,
    names: Sequence[str],
    encoding: str | None = None,
    row_is_arm: bool = False,
    where: Mapping[str, Any] | None = None,
) -> Sheet:
    """The table whose header has these names. With none, it is the one above rows of rewards."""
    if not isinstance(source, str | os.PathLike):
        sheet = from_frame(source, names)
    elif (suffix := (path := Path(source)).suffix.lower()) in WORKBOOKS:
        sheet = from_workbook(path, names)
    elif suffix == ".parquet":
        sheet = from_parquet(path, names)
    elif suffix in (".jsonl", ".ndjson"):
        sheet = from_json_lines(path, names, encoding)
    else:
        sheet = from_csv(path, names, encoding, MAX_ARMS if row_is_arm and not where else None)
    if not len(sheet):
        raise InputError(f"{sheet.source} has no rows under its header; give at least one.")
    for name, wanted in (where or {}).items():
        sheet = matching(sheet, name, wanted)
    if row_is_arm and len(sheet) > MAX_ARMS:
        raise InputError(
            f"{sheet.source} has more than {MAX_ARMS:,} rows, which is the limit on arms; if an "
            "arm has many rows, pool them with the option group."
        )
    return sheet
