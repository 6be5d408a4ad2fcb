"""What a paper would call a sweep's learners, attacks and axes."""

from collections.abc import Mapping

import pandas as pd

from jaxbai.catalogue.names import ATTACKS, LEARNERS
from jaxbai.errors import InputError
from jaxbai.plots.axes import AXES

Labels = Mapping[str, str] | None  # They map a value of the table, or an axis, to a user's words.

_SYMBOLS = {"horizon": "T", "time": "t", "budget": "C", "cps": "C/T"}
_QUANTITIES = {
    "success": "Success",
    "failure": "Failure",
    "mean_gap": "Mean gap",
    "mean_pulls": "Mean pulls",
    "stopped": "Share that stopped",
    "stopped_wrong": "Share that stopped wrongly",
}
_PLAYERS = {name: make.__name__ for name, make in (LEARNERS | ATTACKS).items()} | {
    "ucbe": "UCB-E",
    "stopping": "stopping",
    "none": "No attack",
    "search": "Searched attack",
}


def player_title(name: str) -> str:
    """It is "PSS(3), realised" for `pss:u=3,realised=true`. A user's own name is kept."""
    if "/stopping" in name:
        return ", ".join(map(player_title, name.split("/")))
    kind, _, rest = name.partition(":")
    if kind not in _PLAYERS:
        return name
    options = dict(option.partition("=")[::2] for option in rest.split(",") if option)
    title = f"PSS({options.pop('u', 2)})" if kind == "pss" else _PLAYERS[kind]
    words = (
        option if value == "true" else f"{option} = {value}"
        for option, value in options.items()
        if value != "false"
    )
    return ", ".join([title, *words])


def value_title(axis: str, value: object, labels: Labels) -> str:
    if axis in _SYMBOLS:
        return f"{_SYMBOLS[axis]} = {value:,.10g}"
    usual = player_title(str(value)) if axis in ("learner", "attack") else str(value)
    return (labels or {}).get(str(value), usual)


def caption(row: pd.Series, axes: list[str], labels: Labels) -> str:
    return "; ".join(filter(None, (value_title(axis, row[axis], labels) for axis in axes)))


def axis_title(axis: str, labels: Labels) -> str:
    return (labels or {}).get(axis, AXES[axis])


def rate_title(rate: str, table: pd.DataFrame, labels: Labels) -> str:
    """`rate` is a key of `_QUANTITIES`. A figure must say if the adversary was the stronger one."""
    is_stronger = "sees_pull" in table and table.sees_pull.any()
    is_so_far = "time" in table and (table.time < table.horizon).any()
    usual = _QUANTITIES[rate] + " of the favourite so far" * bool(is_so_far)
    usual += " (adversary sees the pull)" * bool(is_stronger)
    return (labels or {}).get(rate, usual)


def check_labels(table: pd.DataFrame, labels: Labels) -> None:
    """Refuse a label that would silently change nothing."""
    values = [value for axis in ("learner", "attack", "bandit") for value in table[axis].unique()]
    for name in set(labels or ()) - {*values, *AXES, *_QUANTITIES}:
        raise InputError(
            f"The table has nothing called {name!r} to label; give an axis, success, failure, or "
            f"one of {', '.join(map(repr, values)):.300}."
        )
