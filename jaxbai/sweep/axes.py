"""A spec's numeric axes: one value, a list or a range, in exact arithmetic."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from jaxbai.errors import InputError, unknown
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_CELLS


def check_keys(table: Any, known: Iterable[str], place: str) -> None:
    if not isinstance(table, Mapping):
        raise InputError(f"{place} is {table!r:.80}; give a table of keys and values.")
    for key in table:
        if key not in known:
            raise unknown(f"key of {place}", key, known)


def axis(name: str, given: Any, *, whole: bool = False) -> list[Fraction]:
    """The distinct values, in their order. With `whole`, a range's values are rounded."""
    if isinstance(given, Mapping):
        values = [Fraction(round(v)) if whole else v for v in _range(name, given)]
    else:
        listed = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
        if not 1 <= len(listed) <= MAX_CELLS:
            raise InputError(f"{name} has {len(listed):,} values; give 1 to {MAX_CELLS:,}.")
        values = [checks.exact(name, value) for value in listed]
    return list(dict.fromkeys(values))


def _range(name: str, given: Mapping[str, Any]) -> list[Fraction]:
    check_keys(given, ("from", "to", "count", "scale"), f"the range of {name}")
    if not {"from", "to", "count"} <= given.keys():
        raise InputError(f"The range of {name} is incomplete; give from, to and count.")
    first, last = (checks.exact(f"{name}'s {end}", given[end]) for end in ("from", "to"))
    count = checks.whole(f"{name}'s count", given["count"], 2, MAX_CELLS)
    scale = str(given.get("scale", "linear")).lower()
    if scale == "linear":
        return [first + (last - first) * step / (count - 1) for step in range(count)]
    if scale != "log":
        raise unknown("scale", scale, ("linear", "log"))
    if min(first, last) <= 0:
        raise InputError(
            f"The log range of {name} reaches {float(min(first, last))}; keep it above 0."
        )
    # Six digits, so that 1e4 isn't 9999.999999999998 and every machine gets the same cells.
    inner = np.geomspace(float(first), float(last), count)[1:-1]
    return [first, *(Fraction(f"{value:.6g}") for value in inner), last]
