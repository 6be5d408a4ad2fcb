"""Writing so that a crash or a full disk never leaves half a file, and no user's file is lost."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jaxbai.errors import InputError


def write_atomically(path: Path, content: str | bytes, private: bool = False) -> None:
    """A `private` file can be read by its owner only, from the moment that it exists."""
    real = Path(os.path.realpath(path))  # Replacing a link itself would leave its file stale.
    # A name of its own keeps two writers apart, and fits however long the file's name is.
    partial = real.with_name(f".{uuid.uuid4().hex}.partial")

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags, 0o600 if private else 0o666)

    try:
        with open(partial, "xb", opener=opener) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def check_folder(folder: Path) -> None:
    """Refuse a folder that can't be made or written, before any work is done for it."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so nothing can be written in it; give a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} can't be written; give a folder that you may write in.")


def check_replaceable(path: Path, is_own: Callable[[bytes], bool]) -> None:
    """Refuse to write over a file unless its content shows it to be an earlier output."""
    if os.path.lexists(path) and not (path.is_file() and is_own(path.read_bytes())):
        raise InputError(
            f"{path} exists, and jaxbai didn't write it; move it, or choose another --out."
        )
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only; make it writable, or choose another --out.")
