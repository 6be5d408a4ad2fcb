"""What bandits, learners and attacks share: a readable repr, and one rule on subclasses."""

import dataclasses
import inspect
from fractions import Fraction
from typing import Any, ClassVar

import equinox as eqx
import numpy as np

from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.inputs.user_code import defines, is_from

_MOST_SHOWN = 8  # A longer list is cut short, and a larger table shows only its shape.


class Readable(eqx.Module):
    """A module whose repr shows its numbers.

    A user's subclass may define only the methods that its nearest jaxbai class lists as `_open`.
    The list isn't inherited, so a built-in class is final: its fast paths would skip an override.
    """

    _open: ClassVar[tuple[str, ...]] = ()

    def __check_init__(self) -> None:
        base = next(kind for kind in type(self).__mro__ if is_from("jaxbai", kind))
        if base is type(self):
            return
        fields = {field.name for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        for name in set(dir(base)) - set(vars(base).get("_open", ())) - fields:
            if name[0] != "_" and defines(self, name):
                raise InputError(
                    f"{type(self).__name__} overrides {name} of jaxbai.{base.__name__}, which the "
                    "engines would ignore. Use jaxbai.Phased for another schedule and "
                    "jaxbai.Custom for other rewards, or subclass jaxbai.Batched, jaxbai.Learner "
                    "or jaxbai.Adversary."
                )

    def __repr__(self) -> str:
        parameters, options = inspect.signature(type(self)).parameters, []
        for name in (field.name for field in dataclasses.fields(self) if field.repr):  # type: ignore[arg-type]
            value = getattr(self, name)
            is_off = value is None or value is False or (isinstance(value, tuple) and not value)
            # An option that is off by default says nothing while it stays off.
            if not (is_off and (name not in parameters or parameters[name].default is value)):
                options.append(f"{name}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(options)})"


def _shown(value: Any) -> str:
    if isinstance(value, Fraction):
        value = np.float64(value)
    if eqx.is_array(value):
        is_table, holds_keys = value.ndim > 1, not isinstance(value.dtype, np.dtype)
        if checks.is_traced(value) or holds_keys or (is_table and value.size > _MOST_SHOWN):
            return eqx.tree_pformat(value)
        value = np.asarray(value)
        if not value.ndim:
            return str(value).removesuffix(".0")
    elif not isinstance(value, tuple | list) or hasattr(value, "_fields"):
        return getattr(value, "__name__", None) or repr(value)
    if len(value) <= _MOST_SHOWN:
        return f"[{', '.join(map(_shown, value))}]"
    return f"[{', '.join(map(_shown, value[:3]))}, ... {len(value):,} in all]"
