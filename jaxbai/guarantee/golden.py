"""Golden-section search, for many functions at once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_RATIO = (math.sqrt(5) - 1) / 2
_LOG_TILTS, _TILT_STEPS = (math.log(1e-7), math.log(20)), 24


def minimum(function: Callable[[Any], Any], far: Any, near: Any, steps: int) -> tuple[Any, Any]:
    """The best point found between two ends, and the function's value there, entry by entry."""
    point = far + _RATIO * (near - far)
    value = function(point)
    for _ in range(steps):
        probe = far + _RATIO * (point - far)
        at_probe = function(probe)
        better = at_probe < value
        far, near = np.where(better, far, near), np.where(better, point, probe)
        point, value = np.where(better, probe, point), np.where(better, at_probe, value)
    return point, value


def best_tilt(log_bound: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The best tilt found and its bound. Every tilt gives a true bound, so a miss does no harm."""
    log_tilt, value = minimum(lambda each: log_bound(np.exp(each)), *_LOG_TILTS, _TILT_STEPS)
    return np.exp(log_tilt), value
