"""The axes of a sweep's table: which of them vary, and their scales and ticks."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator

from jaxbai.errors import InputError, InputWarning, unknown

AXES = {
    "horizon": "Horizon T",
    "time": "Time t",
    "budget": "Budget C",
    "cps": "Corruption per step C/T",
    "u": "u",
    "arms": "Arms L",
    "bandit": "Bandit",
    "learner": "Learner",
    "attack": "Attack",
}
_LETTERS_ALONG_AN_AXIS = 38  # About so many fit side by side under one panel.


def spending_axis(table: pd.DataFrame) -> str:
    """Whichever of "budget" and "cps" the grid was laid out in."""
    return "cps" if table.cps.nunique() < table.budget.nunique() else "budget"


def varying(table: pd.DataFrame, besides: list[str]) -> list[str]:
    """The axes that still tell rows apart once the columns `besides` are fixed."""
    for name in besides:
        if name not in AXES:
            raise unknown("axis", name, AXES)
        if name == "time" and name not in table:
            raise InputError("The table has no times; run a sweep whose spec has checkpoints.")
    if table.empty:
        raise InputError("The table has no rows; check what it was filtered by.")
    names: list[str] = []
    for name in ("bandit", "learner", "attack", "horizon", spending_axis(table)):
        fixed = besides + names
        groups = table.groupby(fixed, dropna=False)[name] if fixed else table[name]
        if name not in besides and np.max(groups.nunique()) > 1:
            names.append(name)
    return names


def rows_along(table: pd.DataFrame, *axes: str | None) -> pd.DataFrame:
    """Only the ends of the games, unless time is one of these axes."""
    return table if "time" in axes or "time" not in table else table[table.time == table.horizon]


def having(table: pd.DataFrame, axis: str) -> pd.DataFrame:
    """The rows that have a value on this axis, as only those of PSS have a u."""
    if (lacking := table[axis].isna()).any():
        learners = ", ".join(table.learner[lacking].unique())
        warnings.warn(f"Left out, for having no {axis}: {learners}.", InputWarning, stacklevel=2)
    return table[~lacking]


def scale_of(values: pd.Series | pd.Index) -> str:
    return "log" if values.min() > 0 and values.max() > 20 * values.min() else "linear"


def scale_of_grid(values: pd.Series | pd.Index) -> str:
    """A log scale would crowd values that are evenly spaced, however wide their range."""
    distinct = np.unique(values)
    is_even = distinct[(len(distinct) - 1) // 2] > 0.3 * distinct[-1]
    return "linear" if is_even else scale_of(values)


def tick_the_values(axis: Axis, values: pd.Series | pd.Index) -> None:
    """Put the ticks at the values that were run, if their labels have room."""
    distinct = np.unique(values)
    texts = [f"{value:,.10g}" for value in distinct]
    place = axis.get_transform().transform
    length = np.ptp(place(np.array(axis.get_view_interval())))
    room = _LETTERS_ALONG_AN_AXIS * np.diff(place(distinct.astype(float))) / length
    if (room >= max(map(len, texts), default=0) + 1).all():
        axis.set_ticks(distinct, texts)
        axis.set_ticks([], minor=True)
    elif axis.get_scale() == "log" and distinct[-1] < 100 * distinct[0]:
        axis.set_major_locator(LogLocator(subs=(1, 3)))  # There may be just one power of ten.
        axis.set_major_formatter("{x:,.10g}")


def groups_of(table: pd.DataFrame, names: list[str]) -> list[pd.DataFrame]:
    """The rows for each setting of these axes, in the table's order."""
    return [rows for _, rows in table.groupby(names, sort=False)] if names else [table]


def check_has(table: pd.DataFrame, column: str) -> None:
    if column not in table:
        raise InputError(f"The table has no {column}; run the sweep again, which adds it.")
