"""From arguments to a game, and from an estimate to text. Shared by the commands."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from jaxbai.bandits.base import Bandit
from jaxbai.errors import InputError
from jaxbai.estimation.result import Estimate
from jaxbai.names import parse_options
from jaxbai.search.files import FORMAT
from jaxbai.storage import check_folder, check_replaceable
from jaxbai.sweep import bandits


def bandit_from(arguments: Namespace) -> Bandit:
    given = {key: getattr(arguments, key, None) for key in bandits.KEYS}
    entry = {key: value for key, value in given.items() if value is not None}
    if "successes" in entry:
        entry["successes"] = entry["successes"].split(",")
    if "ratings" in entry:
        entry["ratings"] = parse_options("--ratings", entry["ratings"])
    return bandits.bandit_from(entry, Path())


def check_attack_path(path: Path) -> None:
    """Refuse a path that can't or mustn't be written before the search, not after."""
    if path.suffix.lower() != ".json":
        raise InputError(f"--out is {path}; give a name that ends in .json.")
    check_folder(path.parent)
    if not path.parent.exists():
        raise InputError(f"{path} can't be written; give a file in a folder that exists.")
    check_replaceable(path, lambda data: saved_fields(data).get("format") == FORMAT)


def saved_fields(data: bytes) -> dict[str, Any]:
    """The fields of a JSON object, and none for anything else."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def rules_from(arguments: Namespace) -> dict[str, Any]:
    names = ("horizon", "epsilon", "engine", "cost", "sees_pull")
    return {name: getattr(arguments, name) for name in names}


def estimate_fields(found: Estimate) -> dict[str, Any]:
    names = (
        "success low high trials successes mean_gap mean_spent max_spent engine epsilon sees_pull"
    )
    return {name: getattr(found, name) for name in names.split()}


def model_note(found: Estimate) -> str:
    note = "\n\nThe adversary sees each pull before it pays. Theorem 4.1 doesn't cover this model."
    return note if found.sees_pull else ""


def interval(rate: float, low: float, high: float) -> str:
    """With enough digits that the interval doesn't round to a point."""
    digits = next((d for d in range(4, 16) if high - low > 10.0 ** (1 - d)), 16)
    return f"{rate:.{digits}f}  (95%: {low:.{digits}f} to {high:.{digits}f})"
