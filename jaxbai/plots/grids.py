"""Curves and heat maps of a sweep's table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxbai.errors import InputError, unknown
from jaxbai.plots.bands import BRACKET, band, bracket
from jaxbai.plots.style import axes_or_new, legend, line_style, plain, tidy
from jaxbai.rare.exponent import error_exponent

AXES = {
    "horizon": "Horizon T",
    "budget": "Budget C",
    "cps": "Corruption per step C/T",
    "u": "u",
    "arms": "Arms L",
    "bandit": "Bandit",
    "learner": "Learner",
    "attack": "Attack",
}
_THEOREMS = {
    "theorem_4_1": ("Theorem 4.1: PSS is safe", ":"),
    "theorem_4_3": ("Theorem 4.3: SH, on its worst instance", "--"),
    "theorem_4_2": ("Theorem 4.2: no learner is safe", "-."),
}
_MOST_LEGEND_ENTRIES = 12
_MOST_NAMED_TICKS = 6


def spending_axis(table: pd.DataFrame) -> str:
    """Whichever of "budget" and "cps" the grid was laid out in."""
    return "cps" if table.cps.nunique() < table.budget.nunique() else "budget"


def varying(table: pd.DataFrame, besides: list[str]) -> list[str]:
    """The axes that still tell rows apart once the columns `besides` are fixed."""
    for name in besides:
        if name not in AXES:
            raise unknown("axis", name, AXES)
    if table.empty:
        raise InputError("The table has no rows; check what it was filtered by.")
    names: list[str] = []
    for name in ("bandit", "learner", "attack", "horizon", spending_axis(table)):
        fixed = besides + names
        groups = table.groupby(fixed, dropna=False)[name] if fixed else table[name]
        if name not in besides and np.max(groups.nunique()) > 1:
            names.append(name)
    return names


def caption(row: pd.Series, names: list[str]) -> str:
    symbols = {"horizon": "T", "budget": "C", "cps": "C/T"}
    return ", ".join(
        f"{symbols[n]} = {row[n]:,.10g}" if n in symbols else plain(row[n]) for n in names
    )


def curves(table: pd.DataFrame, x: str, ax: Axes | None = None, *, thresholds: bool = True) -> Axes:
    """Success along `x`, with its 95% band: one curve for each setting of the other axes."""
    varying(table, [x])
    table = table.dropna(subset=x)
    others, ax = varying(table, [x]), axes_or_new(ax)
    numeric = pd.api.types.is_numeric_dtype(table[x])
    groups = [rows for _, rows in table.groupby(others, sort=False)] if others else [table]
    for number, rows in enumerate(groups):
        style, label = line_style(number, number // 8), caption(rows.iloc[0], others)
        if numeric:
            band(ax, rows, x, label, **style)
        else:
            style["linestyle"] = ""
            errors = [rows.success - rows.low, rows.high - rows.success]
            ax.errorbar(rows[x].map(plain), rows.success, errors, label=label, **style)
    shaded = [bracket(ax, rows, x, line_style(n)["color"]) for n, rows in enumerate(groups)]
    ax.set(ylim=(-0.03, 1.03))
    if numeric:
        ax.set(xscale=_scale(table[x]))
        if ax.get_xscale() == "log" and len(values := np.unique(table[x])) <= _MOST_NAMED_TICKS:
            ax.set_xticks(values, [f"{value:,.6g}" for value in values])
    if thresholds and x in ("budget", "cps"):
        _mark_thresholds(ax, groups, x)
    handles, labels = ax.get_legend_handles_labels()
    if labels or any(shaded):
        shown = handles[: min(len(groups), _MOST_LEGEND_ENTRIES)] if others else []
        shown += handles[len(groups) if others else 0 :]
        shown += [Patch(color="0.1", label="The worst case lies here", **BRACKET)] * any(shaded)
        legend(
            ax, handles=shown, ncols=2, fontsize=7, loc="upper center", bbox_to_anchor=(0.5, -0.22)
        )
    return tidy(ax, AXES[x], _success_label(table))


def log_failure(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """log₁₀ failure against T, from a sweep with `rare = true`, with each curve's fitted exponent.

    A point that can't be trusted is crossed, and left out of the fit.
    """
    if "log10_failure" not in table:
        raise InputError("The table has no log10_failure; run the sweep with rare = true.")
    others, ax = varying(table, ["horizon"]), axes_or_new(ax)
    groups = [rows for _, rows in table.groupby(others, sort=False)] if others else [table]
    for number, rows in enumerate(groups):
        rows = rows[np.isfinite(rows.log10_failure)].sort_values("horizon")
        sound, style = rows[rows.trusted.astype(bool)], line_style(number, number // 8)
        parts = [caption(groups[number].iloc[0], others)]
        if sound.horizon.nunique() >= 3:
            parts.append(f"exponent {error_exponent(sound.horizon, sound.log10_failure).rate:.3g}")
        ax.plot(rows.horizon, rows.log10_failure, label=", ".join(filter(None, parts)), **style)
        ends = rows.log10_failure_low, rows.log10_failure_high
        ax.fill_between(rows.horizon, *ends, color=style["color"], alpha=0.2, linewidth=0)
        ax.plot(*(rows.drop(sound.index)[name] for name in ("horizon", "log10_failure")), "rx")
        if "certified_log10_failure" in rows:
            ends = rows.log10_failure, rows.certified_log10_failure
            ax.fill_between(rows.horizon, *ends, color=style["color"], **BRACKET)
    if ax.get_legend_handles_labels()[1]:
        legend(ax)
    return tidy(ax, AXES["horizon"], _success_label(table).replace("Success", "log₁₀ failure"))


def heatmap(
    table: pd.DataFrame, x: str, y: str, ax: Axes | None = None, *, thresholds: bool = True
) -> Axes:
    """Success over two axes. The table must hold one setting of every other axis."""
    if (others := varying(table, [x, y])) or x == y:
        raise InputError(
            f"A heat map needs two axes, and one value of {others or x}; filter the table."
        )
    ax, grid = axes_or_new(ax), table.pivot_table("success", y, x)
    (across, xscale), (up, yscale) = _edges(grid.columns), _edges(grid.index)
    mesh = ax.pcolormesh(across, up, grid, vmin=0, vmax=1, cmap="viridis", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=_success_label(table))
    ax.set(xscale=xscale, yscale=yscale, xlim=across[[0, -1]], ylim=up[[0, -1]])
    for axis, values in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
        if not pd.api.types.is_numeric_dtype(values):
            axis.set_ticks(range(len(values)), map(plain, values))
    if thresholds and (x in ("budget", "cps")) != (y in ("budget", "cps")):
        _draw_thresholds(ax, table, x, y)
    tidy(ax, AXES[x], AXES[y]).grid(False)
    return ax


def _success_label(table: pd.DataFrame) -> str:
    stronger = "sees_pull" in table and table.sees_pull.any()
    return "Success (adversary sees the pull)" if stronger else "Success"


def _scale(values: pd.Series | pd.Index) -> str:
    return "log" if values.min() > 0 and values.max() > 20 * values.min() else "linear"


def _edges(values: pd.Index) -> tuple[np.ndarray, str]:
    if not pd.api.types.is_numeric_dtype(values):
        return np.arange(len(values) + 1) - 0.5, "linear"
    scale = _scale(values)
    centres = np.log(values.to_numpy(float)) if scale == "log" else values.to_numpy(float)
    padded = (
        np.pad(centres, 1, "reflect", reflect_type="odd")
        if len(values) > 1
        else centres + np.arange(-1, 2)
    )
    edges = (padded[:-1] + padded[1:]) / 2
    return np.exp(edges) if scale == "log" else edges, scale


def _threshold(rows: pd.DataFrame, theorem: str, spending: str) -> pd.Series:
    budgets = rows.get(theorem, rows.horizon * np.nan)
    return budgets / rows.horizon if spending == "cps" else budgets


def _mark_thresholds(ax: Axes, groups: list[pd.DataFrame], x: str) -> None:
    least, most = ax.get_xlim()
    for theorem, (label, dashes) in _THEOREMS.items():
        places = [_threshold(rows, theorem, x).iloc[0] for rows in groups]
        shown = [(number, place) for number, place in enumerate(places) if least <= place <= most]
        for number, place in shown:
            shade = "0.3" if len(set(places)) == 1 else line_style(number)["color"]
            ax.axvline(place, color=shade, linestyle=dashes, linewidth=1)
        if shown:
            ax.plot([], [], color="0.3", linestyle=dashes, linewidth=1, label=label)


def _draw_thresholds(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    spending, along = (y, x) if y in ("budget", "cps") else (x, y)
    if not pd.api.types.is_numeric_dtype(table[along]):
        return
    rows = table.drop_duplicates(along).sort_values(along)
    for theorem, (label, dashes) in _THEOREMS.items():
        line = _threshold(rows, theorem, spending)
        if line.between(table[spending].min(), table[spending].max()).any():
            points = (rows[along], line) if along == x else (line, rows[along])
            ax.plot(*points, color="#E8336D", linestyle=dashes, linewidth=1.6, label=label)
    if ax.lines:
        legend(ax, frameon=True, framealpha=0.85, fontsize=7, loc="lower left")
