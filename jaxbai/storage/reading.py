"""Reading a user's file, within a limit on its size."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxbai.errors import InputError
from jaxbai.inputs.limits import MAX_FILE_BYTES


def read_text(path: Path, most_bytes: int, encoding: str = "utf-8", other_fix: str = "") -> str:
    """A user's file, without any byte-order mark. `other_fix` adds to the advice on encodings."""
    try:
        _check_size(path, most_bytes)
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        fixes = ", ".join(filter(None, ["save it as UTF-8 (or as 'CSV UTF-8')", other_fix]))
        raise InputError(f"{path} is not {encoding.upper()} text; {fixes}.") from None
    except (LookupError, TypeError):
        raise InputError(f"encoding is {encoding!r:.80}; give one such as utf-16.") from None


@contextmanager
def unpacking(path: Path, package: str) -> Iterator[None]:
    """A block in which this package reads a user's file, and whose errors then name the cause."""
    try:
        _check_size(path, MAX_FILE_BYTES)
        yield
    except (InputError, MemoryError):
        raise
    except ImportError:
        raise InputError(f"{path} needs the package {package}; pip install {package}.") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None
        raise InputError(
            f"{path} isn't a sound {path.suffix} file ({error!s:.120}); save it again, or as CSV."
        ) from None


def _check_size(path: Path, most_bytes: int) -> None:
    if (size := path.stat().st_size) > most_bytes:
        raise InputError(f"{path} has {size:,} bytes; the limit is {most_bytes:,}.")
