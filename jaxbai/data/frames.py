"""Files that pandas reads: Excel, Parquet and JSON Lines."""

import json
from pathlib import Path
from typing import Any

from jaxbai.errors import InputError
from jaxbai.inputs.limits import MAX_FILE_BYTES

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# The package that pandas needs for each.
_PACKAGES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odfpy"}
_PACKAGES |= {".parquet": "pyarrow", ".jsonl": "pandas", ".ndjson": "pandas"}


def is_for_pandas(path: Path) -> bool:
    return path.suffix.lower() in _PACKAGES


def read_frames(path: Path, encoding: str | None) -> Any:
    """A DataFrame or, for a workbook, one without a header for each sheet's name."""
    import pandas as pd  # It is slow to import, and a CSV file doesn't need it.

    suffix = path.suffix.lower()
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}.")
        if suffix in WORKBOOKS:
            return pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
        if suffix == ".parquet":
            return pd.read_parquet(path)
        with path.open(encoding=encoding or "utf-8-sig") as lines:
            return pd.DataFrame([json.loads(line) for line in lines if line.strip()])
    except InputError:
        raise
    except ImportError:
        package = _PACKAGES[suffix]
        raise InputError(f"{path} needs the package {package}; pip install {package}.") from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}. Check it.") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(
            f"{path} isn't a sound {suffix} file ({error!s:.120}); save it again, or as CSV."
        ) from None
