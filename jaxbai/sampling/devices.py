"""The devices that play, which `jax.default_device` may choose."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")


def local_devices() -> tuple[Any, ...]:
    """The default device if the user set one, and otherwise all of this process's."""
    chosen = jax.default_device.value
    if isinstance(chosen, str):
        return tuple(jax.local_devices(backend=chosen))
    return tuple(jax.local_devices()) if chosen is None else (chosen,)


def platform() -> str:
    return (
        jax.default_backend() if jax.default_device.value is None else local_devices()[0].platform
    )


def on_this_device(work: Callable[..., Result]) -> Callable[..., Result]:
    """`work` for another thread, which wouldn't see this thread's default device."""
    chosen = jax.default_device.value

    def placed(*arguments: Any) -> Result:
        with jax.default_device(chosen):
            return work(*arguments)

    return placed
