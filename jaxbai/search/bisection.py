"""Bisection over whole numbers."""

import math
from collections.abc import Callable


def least_whole(
    holds: Callable[[int], bool], guess: float, most: float, resolution: float = 0
) -> float:
    """The least whole number from 0 to `most` at which a test `holds`, or infinity.

    The search widens from a guess. The test held at the answer, even if it is not monotone.
    With a `resolution`, the answer may be too high by that share of itself.
    """
    low = high = int(min(guess, most))
    stride = max(1, high // 256)
    while not holds(high):
        if high == most:
            return math.inf
        low, high, stride = high, int(min(high + stride, most)), 4 * stride
    while low >= 0 and (low == high or holds(low)):
        low, high, stride = max(low - stride, -1), low, 4 * stride
    while high - low > max(1, resolution * high):
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
