"""Compilations that outlive a run. JAX reads and writes them, and this keeps the folder tidy."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

MOST_BYTES = 256_000_000
_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


@contextmanager
def kept_compilations() -> Iterator[None]:
    """Point JAX at jaxbai's own cache, unless the user has set one. "" turns it off."""
    own = None
    if _VARIABLE not in os.environ and "jax" not in sys.modules:
        with suppress(OSError, RuntimeError):  # Without a writable home, runs just compile again.
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxbai"
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            os.environ[_VARIABLE], own = str(folder), folder
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    show = warnings.showwarning

    def mend_or_show(message: Any, *rest: Any, **options: Any) -> None:
        damaged, folder = _UNREADABLE.match(str(message)), os.environ.get(_VARIABLE)
        if not (damaged and folder and _forget(Path(folder), damaged[1])):
            show(message, *rest, **options)

    warnings.showwarning = mend_or_show
    # By default Python would report only the first of several damaged entries with one name.
    warnings.filterwarnings("always", _UNREADABLE.pattern)
    try:
        yield
    finally:
        warnings.showwarning = show
        if own:
            trim(own)


def _forget(folder: Path, function: str) -> bool:
    """Delete a function's entries, since JAX never replaces one, and doesn't say which is bad."""
    entries = list(folder.glob(f"{function}-*-cache"))
    with suppress(OSError):
        for entry in entries:
            entry.unlink(missing_ok=True)
        return bool(entries)
    return False


def trim(folder: Path) -> None:
    """Delete the entries that have gone unused the longest, until the rest fit the limit.

    JAX's own limit needs a second file for each entry, and stops writing once one is missing.
    """
    with suppress(OSError):  # another run may be trimming too
        entries, size = {entry: entry.stat() for entry in folder.glob("*-cache")}, 0
        for entry in sorted(entries, key=lambda entry: -entries[entry].st_atime):
            size += entries[entry].st_size
            if size > MOST_BYTES:
                entry.unlink()
