"""Turns a gradient that would silently be 0 into an error."""

from typing import Any

import equinox as eqx
import jax

from jaxbai.errors import InputError
from jaxbai.inputs import checks


def without_gradient(tree: Any, message: str) -> Any:
    """`tree`, which raises `message` if any of its numbers is differentiated."""

    @eqx.filter_custom_jvp
    def guarded(number: Any) -> Any:
        return number

    @guarded.def_jvp
    def refuse(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, None]:
        if tangents[0] is not None:
            raise InputError(f"attack_value has no gradient in {message}")
        return primals[0], None

    def guard(leaf: Any) -> Any:
        return guarded(leaf) if checks.is_traced(leaf) and eqx.is_inexact_array(leaf) else leaf

    return jax.tree.map(guard, tree)
