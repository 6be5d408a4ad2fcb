"""A heat map over two axes of a sweep's table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from jaxbai.errors import InputError
from jaxbai.plots.axes import having, rows_along, scale_of_grid, tick_the_values, varying
from jaxbai.plots.captions import Labels, axis_title, rate_title, value_title
from jaxbai.plots.style import axes_or_new, legend, literal, tidy
from jaxbai.plots.theorem_lines import draw_on_heat_map


def heatmap(
    table: pd.DataFrame,
    x: str,
    y: str,
    ax: Axes | None = None,
    *,
    thresholds: bool = True,
    labels: Labels = None,
) -> Axes:
    """Draw success over two axes.

    Args:
        table: rows of a sweep's table, with one setting of every other axis.
        x, y: two of the axes that `curves` takes.
        ax: the axes to draw on. By default, those of a new figure.
        thresholds: draw the budgets of the paper's theorems.
        labels: your own words, as for `curves`.

    Returns:
        The axes.

    Raises:
        InputError: if `x` and `y` aren't two axes, or another axis varies.

    Example:
        >>> import jaxbai as jb
        >>> spec = dict(learners=["up"], horizon=[20, 200], bandits=[dict(means=[0.6, 0.4])])
        >>> table = jb.run_sweep(spec | dict(attacks=["zeros"], budget=[0, 10]))
        >>> jb.plots.heatmap(table, "horizon", "budget").get_ylabel()
        'Budget C'
    """
    ax, table = axes_or_new(ax), rows_along(table, x, y)
    mesh = draw_heat_map(ax, table, x, y, thresholds, labels)
    ax.figure.colorbar(mesh, ax=ax, label=literal(rate_title("success", table, labels)))
    if ax.lines:
        legend(ax, frameon=True, framealpha=0.85, fontsize=7, loc="lower left")
    return ax


def draw_heat_map(
    ax: Axes, table: pd.DataFrame, x: str, y: str, thresholds: bool, labels: Labels
) -> QuadMesh:
    """Every heat map has the same colours for 0 to 1, so several can share a colour bar."""
    if (others := varying(table, [x, y])) or x == y:
        raise InputError(
            f"A heat map needs two axes, and one value of {others or x}; filter the table."
        )
    grid = having(having(table, x), y).pivot_table("success", y, x)
    (across, xscale), (up, yscale) = _edges(grid.columns), _edges(grid.index)
    mesh = ax.pcolormesh(across, up, grid, vmin=0, vmax=1, cmap="viridis", rasterized=True)
    ax.set(xscale=xscale, yscale=yscale, xlim=across[[0, -1]], ylim=up[[0, -1]])
    for name, axis, values in ((x, ax.xaxis, grid.columns), (y, ax.yaxis, grid.index)):
        if pd.api.types.is_numeric_dtype(values):
            tick_the_values(axis, values)
        else:
            titles = [literal(value_title(name, value, labels)) for value in values]
            axis.set_ticks(range(len(values)), titles)
    if thresholds and (x in ("budget", "cps")) != (y in ("budget", "cps")):
        draw_on_heat_map(ax, table, x, y)
    tidy(ax, *(literal(axis_title(name, labels)) for name in (x, y))).grid(False)
    return mesh


def _edges(values: pd.Index) -> tuple[np.ndarray, str]:
    if not pd.api.types.is_numeric_dtype(values):
        return np.arange(len(values) + 1) - 0.5, "linear"
    scale = scale_of_grid(values)
    centres = np.log(values.to_numpy(float)) if scale == "log" else values.to_numpy(float)
    padded = (
        np.pad(centres, 1, "reflect", reflect_type="odd")
        if len(values) > 1
        else centres + np.arange(-1, 2)
    )
    edges = (padded[:-1] + padded[1:]) / 2
    return np.exp(edges) if scale == "log" else edges, scale
