"""Roots by bisection, on the host or on a device."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_CHANCES = 3  # An aim has so many tests in which to halve the range.


def bisected(
    is_too_low: Callable[[Any], Any], low: Any, high: Any, halvings: int
) -> tuple[Any, Any]:
    """The ends that are left after so many halvings. Arrays are bisected entry by entry.

    It runs on a device if the ends are JAX's arrays, and otherwise on the host.
    """
    on_device = isinstance(low, jax.Array) or isinstance(high, jax.Array)
    xp: ModuleType = jnp if on_device else np

    def halved(_: Any, ends: tuple[Any, Any]) -> tuple[Any, Any]:
        middle = (ends[0] + ends[1]) / 2
        rises = is_too_low(middle)
        return xp.where(rises, middle, ends[0]), xp.where(rises, ends[1], middle)

    if on_device:
        return lax.fori_loop(0, halvings, halved, (low, high))
    for turn in range(halvings):
        low, high = halved(turn, (low, high))
    return low, high


def least_whole(
    holds: Callable[[int], bool],
    guess: float,
    most: float,
    resolution: float = 0,
    aim: Callable[[int, float], float] | None = None,
) -> float:
    """The least whole number from 0 to `most` at which a test `holds`, or infinity.

    The search widens from a guess. The test held at the answer, even if it is not monotone.
    With a `resolution`, the answer may be too high by that share of itself.

    `aim` says where the answer seems to be, from the last number that failed (or -1) and the last
    that held (or infinity). A good one saves tests, and a bad one soon gives way to halving.
    """
    low, high, tried = -1, math.inf, int(min(guess, most))
    stride, widths = 1 if aim else max(1, tried // 256), [math.inf] * _CHANCES
    while True:
        low, high = (low, tried) if holds(tried) else (tried, high)
        near = max(1, int(resolution * tried))
        if low == most or high - low <= near:
            return high
        aimed = math.ceil(aim(low, high)) if aim else tried
        if high == math.inf:
            tried = int(min(max(low + max(stride, near), aimed), most))
        elif low < 0 <= high - stride:
            tried = max(min(int(high) - max(stride, near), aimed), 0)
        else:
            is_closing = aim and 2 * (high - low) <= widths[-_CHANCES]
            widths.append(high - low)
            inside = max(min(aimed, int(high) - near), low + 1)
            tried = inside if is_closing else (low + int(high)) // 2
        stride *= 4
