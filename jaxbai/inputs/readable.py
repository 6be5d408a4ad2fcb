"""How bandits, learners and attacks show themselves at a Python prompt."""

import dataclasses
import inspect
from fractions import Fraction
from typing import Any, ClassVar

import equinox as eqx
import numpy as np

from jaxbai.inputs import checks

_MOST_SHOWN = 8  # A longer list is cut short, and a larger table shows only its shape.


class Readable(eqx.Module):
    """A module whose repr shows its numbers, and whose tab completion hides jaxbai's internals."""

    _offered: ClassVar[tuple[str, ...]] = ()  # These are the methods that are meant for users.

    def __repr__(self) -> str:
        parameters, options = inspect.signature(type(self)).parameters, []
        for name in (field.name for field in dataclasses.fields(self) if field.repr):  # type: ignore[arg-type]
            value = getattr(self, name)
            is_off = value is None or value is False or (isinstance(value, tuple) and not value)
            # An option that is off by default says nothing while it stays off.
            if not (is_off and (name not in parameters or parameters[name].default is value)):
                options.append(f"{name}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(options)})"

    def __dir__(self) -> list[str]:
        # Equinox looks here for the fields, to check that a constructor has set them all.
        fields = [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        return [
            name
            for name in super().__dir__()
            if name in (*fields, *self._offered) or name[0] == "_" or checks.overridden(self, name)
        ]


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
