"""The command line: arguments and printing only.

`parser` declares every command, with `flags` for those that they share, and imports no JAX. The
command NAME is the function `NAME_command`, in a module that is loaded only when it is needed::

    rates      run, compare
    search     attack, threshold, design
    figures    plot, table, reproduce

`certify`, `plan`, `sweep`, `verdict` and `live` have modules of their own names. `game` builds a
game from the flags, `output` puts results into text and JSON, and `cache` keeps compilations
between runs.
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

from jaxbai.cli import cache
from jaxbai.cli.parser import parse
from jaxbai.collector import collector_paused
from jaxbai.errors import InputError, InputWarning, SlowRun

_SHARED_MODULES = {
    "run": "rates",
    "compare": "rates",
    "attack": "search",
    "threshold": "search",
    "design": "search",
    "plot": "figures",
    "table": "figures",
    "reproduce": "figures",
}
_NOTICES: dict[type[Warning], str] = {SlowRun: "jaxbai:", InputWarning: "jaxbai: warning:"}
_CLEAR_LINE = "\r\x1b[K"
# Shells give these statuses to a program that is interrupted, and to one whose reader has left.
_INTERRUPTED_STATUS, _CLOSED_PIPE_STATUS = 130, 141


def _imported(name: str) -> ModuleType:
    if "jax" in sys.modules:
        return import_module(name)
    with collector_paused():
        module = import_module(name)
        gc.freeze()  # Nor need any later collection look at what was imported.
    return module


@contextmanager
def _notices() -> Iterator[None]:
    """Show jaxbai's own warnings as plain lines, and mend the cache when JAX warns of damage."""
    show, shown = warnings.showwarning, set()

    def notice_or_show(message: Any, category: type[Warning], *rest: Any, **options: Any) -> None:
        if category in _NOTICES:
            if (line := f"{_NOTICES[category]} {message}") not in shown:
                # A progress bar may be on the terminal's last line.
                print(_CLEAR_LINE * sys.stderr.isatty() + line, file=sys.stderr, flush=True)
            shown.add(line)
        elif not cache.mended(str(message)):
            show(message, category, *rest, **options)

    with warnings.catch_warnings():
        for category in _NOTICES:
            warnings.simplefilter("always", category)
        # By default Python would report only the first of several damaged entries with one name.
        warnings.filterwarnings("always", cache.UNREADABLE.pattern)
        warnings.showwarning = notice_or_show
        yield


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal may lack the letters of an arm's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse(argv)
        name = arguments.command
        with _notices(), cache.kept_compilations():
            module = _imported(f"jaxbai.cli.{_SHARED_MODULES.get(name, name)}")
            getattr(module, f"{name}_command")(arguments)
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
        # A normal exit would wait for compiled code, which can't be interrupted.
        os._exit(_INTERRUPTED_STATUS)
    return 0
