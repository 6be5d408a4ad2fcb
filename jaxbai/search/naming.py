"""How a description calls arms and phases."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from jaxbai.bandits.prior import Arms, Prior
from jaxbai.inputs.typed import abridged

MOST_NAMES = 4
_MOST_PHASES, _LONGEST_LABEL = 12, 40


def busy_phases(spent: Float[np.ndarray, " phases"]) -> Bool[np.ndarray, " phases"]:
    """Those with over a hundredth of the spend, or all if it isn't known."""
    return ~(spent <= 0.01 * spent.sum())


def phase_lines(
    spent: Float[np.ndarray, " phases"], details: Callable[[int], str], part: str
) -> list[str]:
    """`part` is what the learner's phases are called: "phase" or "batch"."""
    busy = np.flatnonzero(busy_phases(spent))
    if len(spent) == len(busy) == 1:
        return [f"It spends {spent[0]:,.1f} on average.{details(0)}"]
    lines = [
        f"{part.title()} {phase + 1}: spends {spent[phase]:,.1f} on average.{details(phase)}"
        for phase in busy[:_MOST_PHASES].tolist()
    ]
    if len(busy) > _MOST_PHASES:
        lines.append(f"It also spends in {len(busy) - _MOST_PHASES} later ones.")
    return lines or ["It spends nothing."]


def ranked_arms(bandit: Arms, start: int, stop: int) -> str:
    """The arms whose ranks by mean lie in a range, by label if they are few."""
    arms = arms_at(bandit, start, stop)
    if bandit.labels is not None and 0 < len(arms) < MOST_NAMES:
        return f"arm{'s' * (len(arms) > 1)} {', '.join(arm_label(bandit, arm) for arm in arms)}"
    return f"arm ranked {stop}" if stop == start + 1 else f"arms ranked {start + 1} to {stop}"


def arm_at(bandit: Arms, rank: int) -> str:
    """By its label or number, unless a tie leaves its rank to chance."""
    arms = arms_at(bandit, rank, rank + 1)
    return arm_label(bandit, arms[0]) if arms else f"the {ranked_arms(bandit, rank, rank + 1)}"


def arms_at(bandit: Arms, start: int, stop: int) -> list[int]:
    """The arms at these ranks, or none if a tie or a prior leaves that to chance."""
    if isinstance(bandit, Prior):
        return []
    means = np.asarray(bandit.means)
    ranked = np.sort(means)[::-1][start:stop]
    arms = np.flatnonzero((means >= ranked.min(initial=1)) & (means <= ranked.max(initial=0)))
    return sorted(arms, key=lambda arm: -means[arm]) if len(arms) == stop - start else []


def arm_label(bandit: Arms, arm: int) -> str:
    if bandit.labels is None:
        return f"arm {arm}"
    return f'"{abridged(bandit.labels, _LONGEST_LABEL)[arm]}"'
