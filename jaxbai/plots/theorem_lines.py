"""The budgets of the paper's theorems, drawn where they fall within a figure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

# The theorems are about long games, and promise nothing at a short horizon.
_THEOREMS = {
    "theorem_4_1": ("Theorem 4.1: with less, PSS's failure → 0 as T grows", ":"),
    "theorem_4_3": ("Theorem 4.3: with more, SH fails on its worst instance as T grows", "--"),
    "theorem_4_2": ("Theorem 4.2: with more, any learner fails here or on a twin instance", "-."),
}


def _threshold(rows: pd.DataFrame, theorem: str, spending: str) -> pd.Series:
    budgets = rows.get(theorem, rows.horizon * np.nan)
    return budgets / rows.horizon if spending == "cps" else budgets


def mark_on_curves(ax: Axes, groups: list[pd.DataFrame], x: str, colours: list[str]) -> None:
    least, most = ax.get_xlim()
    for theorem, (label, dashes) in _THEOREMS.items():
        places = [_threshold(rows, theorem, x).iloc[0] for rows in groups]
        shown = [(number, place) for number, place in enumerate(places) if least <= place <= most]
        for number, place in shown:
            shade = "0.3" if len(set(places)) == 1 else colours[number]
            ax.axvline(place, color=shade, linestyle=dashes, linewidth=1)
        if shown:
            ax.plot([], [], color="0.3", linestyle=dashes, linewidth=1, label=label)


def draw_on_heat_map(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    spending, along = (y, x) if y in ("budget", "cps") else (x, y)
    if not pd.api.types.is_numeric_dtype(table[along]):
        return
    rows = table.drop_duplicates(along).sort_values(along)
    for theorem, (label, dashes) in _THEOREMS.items():
        line = _threshold(rows, theorem, spending)
        if line.between(table[spending].min(), table[spending].max()).any():
            points = (rows[along], line) if along == x else (line, rows[along])
            ax.plot(*points, color="#E8336D", linestyle=dashes, linewidth=1.6, label=label)
