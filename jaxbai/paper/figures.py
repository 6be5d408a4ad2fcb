"""Figures 3 and A.1."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbai.estimation.interval import rates
from jaxbai.paper.settings import FIGURE_A1, LEARNERS
from jaxbai.plots.bands import band
from jaxbai.plots.style import colour, line_style, panels, tidy, with_legend

_SUCCESS = "Probability of the best arm"
_VISIBLE_WIDTH = 0.03  # A narrower interval of ours would be just a speck on its bar.


def figure_3(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, (a, b, c, d) = panels(2, 2)
    for ax, letter, lam in ((a, "a", 0.5), (b, "b", 0.9)):
        _bars(ax, tables["table_a1"].query(f"lam == {lam}"))
        tidy(ax, "(w*, w′)", _SUCCESS, f"({letter}) λ = {lam}, L = 32, T = 2,000")
    for ax, part, x in ((c, "figure_3c", "arms"), (d, "figure_3d", "horizon")):
        for variant, (lam, rows) in enumerate(tables[part].groupby("lam")):
            _curves(ax, rows, x, f", λ = {lam}", variant)
        ax.set(xticks=sorted(set(tables[part][x])), ylim=(0, 1.03))
    tidy(c, "Arms L", _SUCCESS, "(c) (w*, w′) = (0.4, 0.2), T = 2,000")
    tidy(d, "Horizon T", _SUCCESS, "(d) (w*, w′) = (0.4, 0.2), L = 32")
    return with_legend(figure)


def figure_a1(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, axes = panels(1, 3, width=3.8)
    for ax, letter, (arms, lam) in zip(axes, "abc", FIGURE_A1.items(), strict=True):
        _over_horizons(ax, tables["figure_a1"].query(f"arms == {arms}"))
        ax.set_title(f"({letter}) L = {arms}, λ = {lam}", fontsize=10)
    return with_legend(figure)


def figure_a1_printed_budget(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, [ax] = panels()
    _over_horizons(ax, tables["figure_a1_printed_budget"])
    ax.set_title("L = 32, λ = 9, with the printed budget (D.1)", fontsize=10)
    return with_legend(figure)


def _bars(ax: Axes, table: pd.DataFrame) -> None:
    for number, (learner, name) in enumerate(LEARNERS.items()):
        rows = table[table.learner == learner]
        places = np.arange(len(rows)) + 0.27 * (number - 1)
        ax.bar(places, rows.success, 0.25, color=colour(number), label=name)
        if (rows.high - rows.low).max() > _VISIBLE_WIDTH:
            ax.vlines(places - 0.06, rows.low, rows.high, "0.4", linewidth=2)
        share, low, high = rates(rows.published.to_numpy(), 100)
        label = "Published: 100 trials, with a 95% interval" if number == 0 else None
        style: Any = {"fmt": "ko", "markersize": 3, "linewidth": 0.9, "capsize": 2.5}
        ax.errorbar(places, share, [share - low, high - share], label=label, **style)
    pairs = [f"({best}, {rest})" for best, rest in zip(rows.w_best, rows.w_rest, strict=True)]
    ax.set_xticks(range(len(pairs)), pairs)
    ax.set(ylim=(0, 1.03))


def _curves(ax: Axes, table: pd.DataFrame, x: str, suffix: str = "", variant: int = 0) -> None:
    for number, (learner, name) in enumerate(LEARNERS.items()):
        band(ax, table[table.learner == learner], x, name + suffix, **line_style(number, variant))


def _over_horizons(ax: Axes, table: pd.DataFrame) -> None:
    _curves(ax, table, "horizon")
    ax.set(xscale="log", ylim=(-0.03, 1.03))
    tidy(ax, "Horizon T", _SUCCESS)
