"""Finds the code of the user's own in a player, of which jaxbai can assume nothing."""

import dataclasses
from collections.abc import Iterator
from typing import Any


def user_code(player: Any) -> Iterator[Any]:
    """Each class and function in `player`, at any depth, that isn't part of jaxbai."""
    is_module = dataclasses.is_dataclass(player) and not isinstance(player, type)
    if is_module or callable(player):
        code = type(player) if is_module else player
        if (getattr(code, "__module__", None) or "").partition(".")[0] != "jaxbai":
            yield code
    if is_module:
        parts = [getattr(player, field.name, None) for field in dataclasses.fields(player)]
    else:
        parts = list(player) if isinstance(player, tuple | list) else []
    for part in parts:
        if not isinstance(part, int | float | str):
            yield from user_code(part)
