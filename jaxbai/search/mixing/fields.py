"""A `Mixing` or `Adaptive` attack as the fields of a file."""

from typing import Any

import numpy as np

from jaxbai.adversaries.adaptive import TOTALS_ONLY_WEIGHTS, Adaptive
from jaxbai.adversaries.mixing import Mixing
from jaxbai.errors import InputError

_TABLES = ("act", "down", "up")


def file_form(attack: Mixing) -> tuple[int, dict[str, Any]]:
    """Version 2 adds `tiers`, and the weights of the features that read scores and blocks."""
    if type(attack) not in (Mixing, Adaptive):
        raise InputError(f"Only Mixing and Adaptive attacks are saved, not {attack!r:.80}.")
    names = ["segments", "target", *_TABLES, *["weights"] * isinstance(attack, Adaptive)]
    has_more_weights = len(getattr(attack, "weights", ())) > TOTALS_ONLY_WEIGHTS
    version = 2 if has_more_weights or attack.tiers is not None else 1
    names += ["tiers"] * (version > 1)
    return version, {name: np.asarray(getattr(attack, name)).tolist() for name in names}


def from_file_form(version: int, fields: dict[str, Any]) -> Mixing:
    is_adaptive = "weights" in fields
    expected = {
        "segments",
        "target",
        *_TABLES,
        *["weights"] * is_adaptive,
        *["tiers"] * (version > 1),
    }
    if odd := fields.keys() ^ expected:
        name = min(odd)
        raise InputError(f"the field {name!r} is {'missing' if name in expected else 'unknown'}")
    for name in sorted(expected - {"target"}):
        if name != "tiers" or fields[name] is not None:
            check_numbers(name, fields[name])
    return (Adaptive if is_adaptive else Mixing)(**fields)


def check_numbers(name: str, value: Any) -> None:
    if not isinstance(value, list) or np.asarray(value).dtype.kind not in "if":
        raise InputError(f"{name!r} must be a list of numbers")
