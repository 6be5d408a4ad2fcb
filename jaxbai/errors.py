"""The error for bad input, the warnings, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. It is a `ValueError`, whose message names the cause and the fix."""


class InputWarning(UserWarning):
    """A warning about input that is valid, but probably not what was meant."""


class SlowRun(UserWarning):
    """A warning that a run which is about to start will take over a minute."""


def unknown(kind: str, name: object, known: Iterable[str], also: str = "") -> InputError:
    """The error for a name that isn't one of `known`, with the likeliest correction."""
    choices = list(known)
    close = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join([*choices, also] if also else choices)
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")
