"""Curves along one axis of a sweep's table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxbai.errors import InputError, unknown
from jaxbai.estimation.interval import rates
from jaxbai.estimation.result import STOPS
from jaxbai.plots.axes import (
    check_has,
    groups_of,
    having,
    rows_along,
    scale_of,
    scale_of_grid,
    tick_the_values,
    varying,
)
from jaxbai.plots.bands import BRACKET, band, bracket
from jaxbai.plots.captions import Labels, axis_title, caption, rate_title, value_title
from jaxbai.plots.style import (
    axes_or_new,
    curve_style,
    legend,
    literal,
    shortened,
    tidy,
)
from jaxbai.plots.theorem_lines import mark_on_curves
from jaxbai.rare.exponent import error_exponent

_LEVEL_LETTERS = 30  # Names that take more in all are slanted.


def curves(
    table: pd.DataFrame,
    x: str,
    ax: Axes | None = None,
    *,
    thresholds: bool = True,
    failure: bool = False,
    show: str | None = None,
    labels: Labels = None,
) -> Axes:
    """Draw success along one axis, with a curve and its 95% band for each setting of the others.

    Args:
        table: a sweep's table, or some of its rows.
        x: "horizon", "budget", "cps", "u", "arms", "learner", "attack" or "bandit". With
            checkpoints, "time" draws the learner's favourite so far.
        ax: the axes to draw on. By default, those of a new figure.
        thresholds: mark the budgets of the paper's theorems.
        failure: draw failure on a log scale, which tells apart curves that merge near 1. Where no
            trial failed, a hollow triangle marks the upper end of the interval.
        show: "mean_gap", "mean_pulls", "stopped" or "stopped_wrong", in place of success.
        labels: your own words for a learner, an attack, a bandit or an axis, such as
            {"pss:u=3": "Ours", "horizon": "Impressions"}.

    Returns:
        The axes.

    Raises:
        InputError: if `x` isn't an axis, or the table is empty.

    Example:
        >>> import jaxbai as jb
        >>> spec = dict(learners=["up"], horizon=[20, 200], bandits=[dict(means=[0.6, 0.4])])
        >>> jb.plots.curves(jb.run_sweep(spec), "horizon").get_xlabel()
        'Horizon T'
    """
    varying(table, [x])
    ax, table = axes_or_new(ax), rows_along(table, x)
    draw_curves(ax, table, x, {}, thresholds, show or ("failure" if failure else "success"), labels)
    handles, names = ax.get_legend_handles_labels()
    if entries := shortened(dict(zip(names, handles, strict=True))):
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22)}
        legend(
            ax, handles=list(entries.values()), labels=list(entries), ncols=2, fontsize=7, **below
        )
    return ax


def draw_curves(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    numbers: dict[str, int],
    thresholds: bool,
    show: str,
    labels: Labels,
) -> None:
    """`numbers` gives each curve its style. Panels that share it can share a legend."""
    table, failure = _as_success(having(table, x), show), show == "failure"
    others, is_numeric = varying(table, [x]), pd.api.types.is_numeric_dtype(table[x])
    groups, colours = groups_of(table, others), []
    if not is_numeric:
        groups = _side_by_side(ax, groups, x, list(table[x].unique()), labels)
    for rows in groups:
        label = literal(caption(rows.iloc[0], others, labels))
        number = numbers.setdefault(caption(rows.iloc[0], others, None), len(numbers))
        style = curve_style(number)
        colours.append(style["color"])
        _draw_curve(ax, rows, x, label, failure, style | ({} if is_numeric else {"linestyle": ""}))
    pairs = zip(groups, colours, strict=True)
    shaded = [bracket(ax, rows, x, colour, failure, is_numeric) for rows, colour in pairs]
    if failure:
        ax.set(yscale="log")
        # The guarantee and the lower ends of the intervals may lie far outside the estimates.
        shown = (1 - table.success).where(table.success < 1, 1 - table.low)
        ax.set(ylim=(shown.min() / 2, 1.5 * (1 - table.low).max()))
    elif show in ("mean_pulls", "mean_gap"):
        ax.set(yscale=scale_of(table.success))
    if is_numeric:
        ax.set(xscale=scale_of_grid(table[x]))
        tick_the_values(ax.xaxis, table[x])
    if thresholds and x in ("budget", "cps") and show not in STOPS:
        mark_on_curves(ax, groups, x, colours)
    if any(shaded):
        ax.fill([], [], color="0.1", label="The worst case lies here", **BRACKET)
    rate = rate_title(show, table, labels)
    tidy(ax, literal(axis_title(x, labels)), literal(rate))


def _side_by_side(
    ax: Axes, groups: list[pd.DataFrame], x: str, values: list[Any], labels: Labels
) -> list[pd.DataFrame]:
    """The rows with places along a named axis for `x`, set apart so that none hides another."""
    titles = [literal(value_title(x, each, labels)) for each in values]
    slant = {"rotation": 30, "ha": "right"} if len("".join(titles)) > _LEVEL_LETTERS else {}
    ax.set_xticks(range(len(values)), titles, **slant)  # type: ignore[arg-type]
    ax.set_xlim(-0.5, len(values) - 0.5)
    offsets = 0.7 * ((np.arange(len(groups)) + 0.5) / len(groups) - 0.5)
    pairs = zip(groups, offsets, strict=True)
    return [rows.assign(**{x: rows[x].map(values.index) + offset}) for rows, offset in pairs]


def _as_success(table: pd.DataFrame, show: str) -> pd.DataFrame:
    """The table with the quantity to show, and any interval, in the columns of success."""
    if show in ("success", "failure"):
        return table
    if show not in ("mean_gap", *STOPS):
        raise unknown("value of show", show, ["success", "failure", "mean_gap", *STOPS])
    check_has(table, "gap_low" if show == "mean_gap" else show)
    table = table[table[show].notna()]
    value = low = high = table[show]
    if show == "mean_gap":
        low, high = table.gap_low, table.gap_high
    elif show != "mean_pulls":
        _, low, high = rates((value * table.trials).round().to_numpy(), table.trials.to_numpy())
    return table.assign(success=value, low=low, high=high, certified_success=np.nan)


def _draw_curve(
    ax: Axes, rows: pd.DataFrame, x: str, label: str, failure: bool, style: dict[str, Any]
) -> None:
    if failure:
        # A log scale has no place for 0, so such a point shows only its upper limit.
        certain = rows.success == 1
        ax.plot(
            rows[x][certain], 1 - rows.low[certain], "v", color=style["color"], fillstyle="none"
        )
        rows = rows.assign(**{y: rows[y].mask(certain) for y in ("success", "low", "high")})
    if style["linestyle"]:
        return band(ax, rows, x, label, failure, **style)
    errors = [rows.success - rows.low, rows.high - rows.success]
    rate, errors = (1 - rows.success, errors[::-1]) if failure else (rows.success, errors)
    ax.errorbar(rows[x], rate, errors, label=label, **style)


def log_failure(table: pd.DataFrame, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Draw log₁₀ failure against the horizon, with each curve's fitted exponent.

    A point that can't be trusted is crossed, and left out of the fit.

    Args:
        table: the table of a sweep with `rare = true`.
        ax: the axes to draw on. By default, those of a new figure.
        labels: your own words, as for `curves`.

    Returns:
        The axes.

    Raises:
        InputError: if the table has no rare-event estimates, or is empty.

    Example:
        >>> import jaxbai as jb
        >>> spec = dict(learners=["up"], horizon=[20, 200], bandits=[dict(means=[0.6, 0.4])])
        >>> table = jb.run_sweep(spec | dict(rare=True, trials=2_000))
        >>> jb.plots.log_failure(table).get_ylabel()
        'log₁₀ failure'
    """
    if "log10_failure" not in table:
        raise InputError("The table has no log10_failure; run the sweep with rare = true.")
    table = rows_along(table)
    others, ax = varying(table, ["horizon"]), axes_or_new(ax)
    groups = groups_of(table, others)
    for number, rows in enumerate(groups):
        rows = rows[np.isfinite(rows.log10_failure)].sort_values("horizon")
        sound, style = rows[rows.trusted.astype(bool)], curve_style(number)
        parts = [literal(caption(groups[number].iloc[0], others, labels))]
        if sound.horizon.nunique() >= 3:
            parts.append(f"exponent {error_exponent(sound.horizon, sound.log10_failure).rate:.3g}")
        ax.plot(rows.horizon, rows.log10_failure, label=", ".join(filter(None, parts)), **style)
        ends = rows.log10_failure_low, rows.log10_failure_high
        ax.fill_between(rows.horizon, *ends, color=style["color"], alpha=0.2, linewidth=0)
        ax.plot(*(rows.drop(sound.index)[name] for name in ("horizon", "log10_failure")), "rx")
        if "certified_log10_failure" in rows:
            ends = rows.log10_failure, rows.certified_log10_failure
            ax.fill_between(rows.horizon, *ends, color=style["color"], **BRACKET)
    tick_the_values(ax.xaxis, table.horizon)
    if ax.get_legend_handles_labels()[1]:
        legend(ax)
    rate = rate_title("failure", table, labels).replace("Failure", "failure")
    return tidy(ax, literal(axis_title("horizon", labels)), literal(f"log₁₀ {rate}"))
