"""A search over the horizons of three significant digits."""

import math
from collections.abc import Callable

from jaxbai.bisection import least_whole

# These resolutions are shares of a number's `_index`: a few percent of the number, and about one.
ROUGHLY, FINELY = 0.003, 0.001
_MOST_FACTOR = 4  # A failure that is nearly certain or impossible says no more than this.


def least_round(
    log_failure: Callable[[int], float],
    log_allowed: float,
    guess: float,
    least: int,
    most: int,
    resolution: float = 0,
) -> float:
    """The least such horizon from `least` to `most` whose failure is allowed, or infinity.

    Failure falls about exponentially with the horizon, which tells it where to look next.
    """
    shortfalls: dict[float, float] = {}  # the logarithm of the factor by which each seems too short

    def holds(index: int) -> bool:
        log = log_failure(_round_number(index)) if _round_number(index) >= least else math.inf
        factor = log_allowed / log if log < 0 else math.inf
        shortfalls[index] = math.log(min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR))
        return log <= log_allowed

    def aim(low: int, high: float) -> float:
        ends = [
            (_round_number(max(int(x), 1)), shortfalls[x]) for x in (low, high) if x in shortfalls
        ]
        (first, over), (last, under) = ends[0], ends[-1]
        if over == under:
            return _index(first * math.exp(over))
        return _index(first * (last / first) ** (over / (over - under))) + 1

    start = _index(max(min(guess, most), least))
    index = least_whole(holds, start, _index(most), resolution, aim)
    return _round_number(int(index)) if index < math.inf else math.inf


def log_of(failure: float) -> float:
    return math.log(failure) if failure > 0 else -math.inf


def _round_number(index: int) -> int:
    """The numbers of three significant digits, in order: 0, 1, ..., 999, 1000, 1010, ..."""
    zeros = max(0, (index - 100) // 900)
    return (index - 900 * zeros) * 10**zeros


def _index(number: float) -> int:
    """The index of the last `_round_number` that is at most this."""
    zeros = max(0, len(str(int(number))) - 3)
    return int(number) // 10**zeros + 900 * zeros
