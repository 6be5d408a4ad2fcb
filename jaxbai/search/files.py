"""Attacks as versioned JSON. A file holds only numbers and names, so loading runs no code."""

import json
import os
from pathlib import Path
from typing import Any

from jaxbai.adversaries.mixing import Mixing
from jaxbai.bandits.base import Bandit
from jaxbai.errors import InputError
from jaxbai.inputs.limits import MAX_FILE_BYTES
from jaxbai.learners.base import Learner
from jaxbai.search.mixing.family import MixingFamily
from jaxbai.search.mixing.fields import check_numbers
from jaxbai.storage.reading import read_text
from jaxbai.storage.writing import write_atomically

FORMAT, VERSIONS = "jaxbai attack", (1, 2)


def attack_fields(
    adversary: Mixing, bandit: Bandit, learner: Learner, notes: Any = None
) -> dict[str, Any]:
    version, own = MixingFamily.file_form(adversary)
    sizes = list(learner.sizes(bandit.arms))
    return {"format": FORMAT, "version": version, "notes": notes, "sizes": sizes, **own}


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
    write_atomically(Path(path), fields_json(attack_fields(adversary, bandit, learner, notes)))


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
    check_numbers("sizes", sizes)
    return MixingFamily.from_file_form(version, own), sizes


def _arrows(sizes: Any) -> str:
    shown = sizes if len(sizes) <= 12 else [*sizes[:6], "...", sizes[-1]]
    return " → ".join(map(str, shown))
