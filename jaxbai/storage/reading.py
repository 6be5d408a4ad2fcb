"""Reading a user's file, within a limit on its size."""

from pathlib import Path

from jaxbai.errors import InputError


def read_text(path: Path, most_bytes: int, encoding: str = "utf-8", other_fix: str = "") -> str:
    """A user's file, without any byte-order mark. `other_fix` adds to the advice on encodings."""
    try:
        if (size := path.stat().st_size) > most_bytes:
            raise InputError(f"{path} has {size:,} bytes; the limit is {most_bytes:,}.")
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        fixes = ", ".join(filter(None, ["save it as UTF-8 (or as 'CSV UTF-8')", other_fix]))
        raise InputError(f"{path} is not {encoding.upper()} text; {fixes}.") from None
    except (LookupError, TypeError):
        raise InputError(f"encoding is {encoding!r:.80}; give one such as utf-16.") from None
