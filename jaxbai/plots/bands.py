"""A rate along one axis, with its interval and its guarantee."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

BRACKET: dict[str, Any] = {"alpha": 0.12, "linewidth": 0}


def band(
    ax: Axes, rows: pd.DataFrame, x: str, label: str, failure: bool = False, **style: Any
) -> None:
    """Draw `success`, or failure, between `low` and `high`."""
    rows = rows.sort_values(x)
    rate, low, high = (1 - rows[y] if failure else rows[y] for y in ("success", "low", "high"))
    ax.plot(rows[x], rate, label=label, **style)
    ax.fill_between(rows[x], low, high, color=style["color"], alpha=0.2, linewidth=0)


def bracket(
    ax: Axes, rows: pd.DataFrame, x: str, colour: str, failure: bool, is_curve: bool
) -> bool:
    """Shade the range between the guarantee and the estimate. Returns whether there is one."""
    if "certified_success" not in rows or rows.certified_success.isna().all():
        return False
    rows = rows.sort_values(x)
    proved, found = rows.certified_success, rows.success
    if failure:
        proved, found = 10**rows.certified_log10_failure, 1 - found
    if is_curve:
        ax.plot(rows[x], proved, color=colour, linewidth=0.7)
        ax.fill_between(rows[x], proved, found, color=colour, **BRACKET)
    else:
        ax.bar(rows[x], found - proved, 0.12, proved, color=colour, **BRACKET)
    return True
