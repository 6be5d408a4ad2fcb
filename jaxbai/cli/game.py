"""From arguments to a game, and from a result to text. Shared by the commands."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from jaxbai.bandits.base import Bandit
from jaxbai.catalogue.names import parse_options
from jaxbai.errors import InputError
from jaxbai.estimation.result import Estimate
from jaxbai.guarantee.certificate import Certificate
from jaxbai.sweep import bandits


def bandit_from(arguments: Namespace) -> Bandit:
    given = {key: getattr(arguments, key, None) for key in bandits.KEYS}
    entry = {key: value for key, value in given.items() if value is not None}
    for name in ("successes", "wide"):
        if isinstance(entry.get(name), str):
            entry[name] = entry[name].split(",")
    if "ratings" in entry:
        entry["ratings"] = parse_options("--ratings", entry["ratings"])
    return bandits.bandit_from(entry, Path())


def bandits_from(arguments: Namespace) -> list[Bandit]:
    """The bandits of a command that takes several. The columns are those of every file."""
    sources = getattr(arguments, "sources", [])
    if not sources:
        raise InputError("There is no bandit; give --means, --three-level or --data.")
    has_file = "data" in dict(sources)

    def one(kind: str, value: Any) -> Bandit:
        unused = dict.fromkeys(bandits.TABLE_OPTIONS if has_file and kind != "data" else ())
        return bandit_from(Namespace(**vars(arguments) | unused | {kind: value}))

    return [one(*source) for source in sources]


def rules_from(arguments: Namespace) -> dict[str, Any]:
    names = ("horizon", "epsilon", "engine", "cost", "sees_pull")
    return {name: getattr(arguments, name) for name in names if name in arguments}


def estimate_fields(found: Estimate) -> dict[str, Any]:
    names = (
        "success low high trials successes mean_gap mean_spent max_spent engine epsilon sees_pull"
    )
    return {name: getattr(found, name) for name in names.split()}


def certificate_fields(proved: Certificate | None) -> dict[str, Any] | None:
    if proved is None:
        return None
    names = "failure log10_failure success exact vacuous weakest_phase"
    return {name: finite_or_none(getattr(proved, name)) for name in names.split()}


def finite_or_none(number: Any) -> Any:
    """JSON has no infinity."""
    return None if number in (math.inf, -math.inf) else number


def guaranteed(proved: Certificate | None) -> str:
    """The guaranteed success, rounded down."""
    if proved is None or proved.vacuous:
        return "none"
    return f"{math.floor(proved.success * 10_000) / 10_000:.4f}"


def model_note(sees_pull: bool) -> str:
    note = "\n\nThe adversary sees each pull before it pays. Theorem 4.1 doesn't cover this model."
    return note if sees_pull else ""


def interval(rate: float, low: float, high: float) -> str:
    """With enough digits that the interval doesn't round to a point."""
    digits = next((d for d in range(4, 16) if high - low > 10.0 ** (1 - d)), 16)
    return f"{rate:.{digits}f}  (95%: {low:.{digits}f} to {high:.{digits}f})"
