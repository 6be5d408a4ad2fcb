"""The command line: arguments and printing only.

`parser` declares every command, with `flags` for those that they share, and imports no JAX. Each
command then has a module of its own name, with a `main`. `game` builds a game from the flags,
`attack_files` writes what `--out` asks for, `cache` keeps compilations between runs, and
`distributed` joins several hosts.
"""

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from jaxbai.cli.cache import kept_compilations
from jaxbai.cli.parser import parse
from jaxbai.errors import InputError, InputWarning, SlowRun

_NOTICES: dict[type[Warning], str] = {SlowRun: "jaxbai:", InputWarning: "jaxbai: warning:"}
_CLEAR_LINE = "\r\x1b[K"
_CLOSED_PIPE_STATUS = 141  # Shells give it to any program whose reader has left.


def _imported(name: str) -> ModuleType:
    """Importing JAX makes no garbage, and collecting it anyway takes a fifth of the time."""
    if "jax" in sys.modules:
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _notices() -> Iterator[None]:
    """Show jaxbai's own warnings as plain lines, without Python's file and line number."""
    show, shown = warnings.showwarning, set()

    def notice_or_show(message: Any, category: type[Warning], *rest: Any, **options: Any) -> None:
        if category in _NOTICES:
            if (line := f"{_NOTICES[category]} {message}") not in shown:
                # A progress bar may be on the terminal's last line.
                print(_CLEAR_LINE * sys.stderr.isatty() + line, file=sys.stderr, flush=True)
            shown.add(line)
        else:
            show(message, category, *rest, **options)

    with warnings.catch_warnings():
        for category in _NOTICES:
            warnings.simplefilter("always", category)
        warnings.showwarning = notice_or_show
        yield


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # A terminal may lack the letters of an arm's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse(argv)
        # Commands load late, so that --help needn't import JAX.
        with _notices(), kept_compilations():
            _imported(f"jaxbai.cli.{arguments.command}").main(arguments)
        print(end="", flush=True)
    except BrokenPipeError:
        # A reader such as `head` has left. Python would complain of it again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE_STATUS
    except InputError as error:
        print(f"jaxbai: error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"jaxbai: error: {place}{error.strerror or error}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\njaxbai: interrupted.", file=sys.stderr, flush=True)
        os._exit(130)  # a normal exit would wait for compiled code, which can't be interrupted
    return 0
