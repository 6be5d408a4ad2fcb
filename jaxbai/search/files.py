"""Attacks as versioned JSON. A file holds only numbers and names, so loading runs no code."""

import json
import os
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from jaxbai.adversaries.adaptive import Adaptive
from jaxbai.adversaries.mixing import Mixing
from jaxbai.bandits.base import Bandit
from jaxbai.errors import InputError
from jaxbai.inputs.limits import MAX_FILE_BYTES
from jaxbai.learners.base import Learner
from jaxbai.storage.reading import read_text
from jaxbai.storage.writing import write_atomically

FORMAT, VERSIONS = "jaxbai attack", (1, 2, 3)
_TABLES = ("act", "down", "up")
_FIRST_WEIGHTS = 9


def attack_fields(adversary: Mixing, sizes: tuple[int, ...], notes: Any) -> dict[str, Any]:
    """Version 2 adds `tiers` and three weights, and 3 `totals_only`. It takes the oldest it can."""
    if type(adversary) not in (Mixing, Adaptive):
        raise InputError(f"Only Mixing and Adaptive attacks are saved, not {adversary!r:.80}.")
    is_adaptive = isinstance(adversary, Adaptive)
    version = 2 if is_adaptive or adversary.tiers is not None else 1
    version = 3 if getattr(adversary, "totals_only", False) else version
    own = {
        name: np.asarray(getattr(adversary, name)).tolist() for name in _names(version, is_adaptive)
    }
    return {"format": FORMAT, "version": version, "notes": notes, "sizes": list(sizes), **own}


def _names(version: int, is_adaptive: bool) -> list[str]:
    later = ["weights"] * is_adaptive + ["tiers"] * (version > 1) + ["totals_only"] * (version > 2)
    return ["segments", "target", *_TABLES, *later]


def fields_json(fields: dict[str, Any]) -> str:
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def save_attack(
    path: str | os.PathLike,
    adversary: Mixing,
    bandit: Bandit,
    learner: Learner,
    *,
    notes: Any = None,
) -> None:
    """Save an attack as JSON, with the shape of the game that it is for.

    Args:
        path: the file, which is replaced atomically.
        adversary: a `Mixing` or `Adaptive` attack.
        bandit, learner: those of its game.
        notes: any JSON values, for people to read.

    Raises:
        InputError: if the attack is of another class.
        OSError: if the file can't be written.

    Example:
        >>> import jaxbai as jb
        >>> attack = jb.Mixing([[0, 0], [1, 0]], down=[1], up=[0])
        >>> game = jb.Bernoulli([0.6, 0.4]), jb.PSS()
        >>> jb.save_attack("attack.json", attack, *game)
        >>> jb.load_attack("attack.json", *game).down.tolist()
        [[[1.0]]]
    """
    write_atomically(
        Path(path), fields_json(attack_fields(adversary, learner.sizes(bandit.arms), notes))
    )


def load_attack(
    path: str | os.PathLike, bandit: Bandit | None = None, learner: Learner | None = None
) -> Mixing:
    """Load an attack that `save_attack` or `jaxbai attack --out` saved. That runs no code.

    Args:
        path: the file.
        bandit, learner: if both are given, an attack made for another shape of game is refused.

    Returns:
        The `Mixing` or `Adaptive` attack.

    Raises:
        InputError: if the file is unreadable, isn't an attack, or doesn't fit the game.

    Example:
        >>> import jaxbai as jb
        >>> attack = jb.Mixing([[0, 0], [1, 0]], down=[1], up=[0])
        >>> game = jb.Bernoulli([0.6, 0.4]), jb.PSS()
        >>> jb.save_attack("attack.json", attack, *game)
        >>> jb.load_attack("attack.json", *game).down.tolist()
        [[[1.0]]]
    """
    text = read_text(Path(path), MAX_FILE_BYTES)
    try:
        attack, sizes = attack_from(json.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a usable attack: {str(error).rstrip('.')}. Save it again."
        ) from None
    if bandit is not None and learner is not None and sizes != list(learner.sizes(bandit.arms)):
        raise InputError(
            f"{path} was made for phases that shrink the arms as {_arrows(sizes)}, but this game "
            f"has {_arrows(learner.sizes(bandit.arms))}; use its game, or search again."
        )
    return attack


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise InputError("a field is given twice")
    return dict(pairs)


def attack_from(fields: Any) -> tuple[Mixing, list[int]]:
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f'it lacks "format": "{FORMAT}"')
    own = {name: value for name, value in fields.items() if name not in ("format", "notes")}
    version, sizes = own.pop("version", None), own.pop("sizes", None)
    if version not in VERSIONS:
        raise InputError(
            f"its version is {version!r:.20}, and this jaxbai reads up to {VERSIONS[-1]}; "
            "a newer jaxbai may open it"
        )
    _check_numbers("sizes", sizes)
    is_adaptive = "weights" in own or version > 2
    expected = set(_names(version, is_adaptive))
    for name in sorted(own.keys() ^ expected):
        raise InputError(f"the field {name!r} is {'missing' if name in expected else 'unknown'}")
    for name in sorted(expected - {"target", "totals_only"}):
        if name != "tiers" or own[name] is not None:
            _check_numbers(name, own[name])
    if version < 3 and len(own.get("weights", ())) == _FIRST_WEIGHTS:
        own |= {"weights": [*own["weights"], 0, 0, 0], "totals_only": True}
    return (Adaptive if is_adaptive else Mixing)(**own), sizes


def as_first_stored(attack: Any) -> Any:
    """The attack's numbers as an old file had them, by which a stored sweep knows that file."""
    if not getattr(attack, "totals_only", False) or np.any(attack.weights[_FIRST_WEIGHTS:]):
        return attack
    return eqx.tree_at(lambda own: own.weights, attack, attack.weights[:_FIRST_WEIGHTS])


def _check_numbers(name: str, value: Any) -> None:
    if not isinstance(value, list) or np.asarray(value).dtype.kind not in "if":
        raise InputError(f"{name!r} must be a list of numbers")


def _arrows(sizes: Any) -> str:
    shown = sizes if len(sizes) <= 12 else [*sizes[:6], "...", sizes[-1]]
    return " → ".join(map(str, shown))
