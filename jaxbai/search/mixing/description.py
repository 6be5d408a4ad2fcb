"""What a `Mixing` attack does, in words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbai.adversaries.mixing import Mixing
from jaxbai.bandits.prior import Arms
from jaxbai.search.naming import MOST_NAMES, arm_label, arms_at, phase_lines, ranked_arms

_ALIKE = 0.1  # the largest difference between chances that are told as one


class Group(NamedTuple):
    """Neighbouring columns that the attack treats alike."""

    name: str
    columns: range


def alike_runs(rows: Float[np.ndarray, "rows ..."]) -> Iterator[range]:
    """Runs of consecutive rows that stay near the first of their run."""
    first = 0
    for row in range(1, len(rows) + 1):
        if row == len(rows) or np.abs(rows[row] - rows[first]).max(initial=0) > _ALIKE:
            yield range(first, row)
            first = row


def segment_runs(attack: Mixing, phase: int) -> Iterator[range]:
    """Runs of a phase's segments that are alike. Rates of acting are compared by their ratio."""
    act, down, up = (np.asarray(table)[phase] for table in (attack.act, attack.down, attack.up))
    acts, most = act.reshape(len(act), 4), act.max((1, 2))[:, None]
    pace = np.log(np.maximum(most, 1e-30)) / 2
    return alike_runs(
        np.hstack(
            [pace, acts / np.maximum(most, 1e-30), *(side * (most > 0) for side in (down, up))]
        )
    )


def columns_in_play(attack: Mixing, size: int) -> int:
    """How many columns stand for an arm in a phase with `size` active arms."""
    width = attack.down.shape[-1]
    return min(size, width) if attack.tiers is None else width


def column_groups(
    attack: Mixing, bandit: Arms, chances: Float[np.ndarray, "columns ..."]
) -> list[Group]:
    """The attack's columns by name, merged where their `chances` are alike."""
    if attack.tiers is None:
        leads = ["victim", _named("rival", attack, bandit)][: len(chances)]
        groups = [Group(name, range(column, column + 1)) for column, name in enumerate(leads)]
        for run in alike_runs(chances[2:]):
            columns = range(run.start + 2, run.stop + 2)
            groups.append(Group(_active_places(columns, len(chances)), columns))
        return groups
    filled = np.flatnonzero(attack.tiers) + 1
    ends = np.append(0, np.cumsum(attack.tiers))
    groups = [
        Group(_named("rival" if attack.target is None else "target", attack, bandit), range(1))
    ]
    for run in alike_runs(chances[filled]):
        first, last = filled[run.start], filled[run.stop - 1]
        groups.append(
            Group(ranked_arms(bandit, ends[first - 1], ends[last]), range(first, last + 1))
        )
    return groups


def _named(role: str, attack: Mixing, bandit: Arms) -> str:
    if attack.target is None or bandit.labels is None:
        return role
    return f"{role} {arm_label(bandit, int(attack.target))}"


def _active_places(columns: range, width: int) -> str:
    if columns.stop == width:
        return "other arms" if columns.start == 2 else f"active arms from place {columns.start + 1}"
    if len(columns) == 1:
        return f"active arm in place {columns.stop}"
    return f"active arms in places {columns.start + 1} to {columns.stop}"


def _roles(attack: Mixing, bandit: Arms) -> str:
    def at_first(rank: int) -> str:
        arms = [arm for arm in arms_at(bandit, rank, rank + 1) if arm != attack.target]
        return "".join(f" (at first {arm_label(bandit, arm)})" for arm in arms)

    if attack.target is None:
        rival = f"the rival is the next best{at_first(1)}"
    else:
        role = "rival" if attack.tiers is None else "target"
        rival = f"the {role} is {arm_label(bandit, int(attack.target))} while it is active"
    return f"The victim is the best active arm{at_first(0)}, and {rival}."


def describe_table(
    attack: Mixing,
    spent: Float[np.ndarray, " phases"],
    sizes: tuple[int, ...],
    bandit: Arms,
    part: str,
) -> list[str]:
    act, segments = np.asarray(attack.act), attack.act.shape[1]

    def details(phase: int) -> str:
        row, text = min(phase, len(act) - 1), ""
        for run in (run for run in segment_runs(attack, row) if act[row, run.start].any()):
            span = (
                f"segment {run.stop}"
                if len(run) == 1
                else f"segments {run.start + 1} to {run.stop}"
            )
            when = "It" if len(run) == segments else f"In {span} of {segments}, it"
            flips = _flips(attack, bandit, row, run.start, sizes[phase])
            text += f"\n  {when} acts {_acts(act[row, run.start])}, and {flips}."
        return text

    return [_roles(attack, bandit), *phase_lines(spent, details, part)]


def _acts(act: Float[np.ndarray, "2 2"]) -> str:
    if np.ptp(act) < 0.01 * act.max():
        return f"on {_percent(act.max())} of steps"
    cases = [f"{_percent(p)} of {draws}" for draws, p in np.ndenumerate(act) if p > 0.1 * act.max()]
    return f"on {' and '.join(cases)} draws of (victim, rival)"


def _flips(attack: Mixing, bandit: Arms, phase: int, segment: int, size: int) -> str:
    parts = []
    for verb, table in (("lowers", attack.down), ("raises", attack.up)):
        chances = np.asarray(table)[phase, segment, : columns_in_play(attack, size)]
        named = [(name, chances[at.start]) for name, at in column_groups(attack, bandit, chances)]
        arms = [f"{name} ({_percent(p)})" if p < 0.95 else name for name, p in named if p > 0.1]
        arms = arms if len(arms) <= MOST_NAMES else [*arms[:2], "...", arms[-1]]
        parts += [f"{verb} the {' and the '.join(arms)}"] if arms else []
    return ", and ".join(parts) or "rarely flips an arm"


def _percent(chance: float) -> str:
    return f"{100 * chance:.3g}%"
