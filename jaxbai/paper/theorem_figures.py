"""The measured rates beside the bounds of Theorems 4.1 to 4.4."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbai.paper.settings import LEARNERS
from jaxbai.paper.theorems import LAM, TRADE_OFF_HORIZON
from jaxbai.plots.bands import band
from jaxbai.plots.style import colour, line_style, panels, tidy, with_legend

Tables = dict[str, pd.DataFrame]
_BOUND: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.2}


def theorem_4_1(tables: Tables) -> Figure:
    figure, [ax] = panels(width=5.6, height=4.4)
    rows = tables["theorem_4_1"]
    seen = rows[rows.success < 1]
    label = "PSS(2) under Coupling, by importance sampling"
    ax.plot(rows.horizon, rows.log10_failure, label=label, **line_style(0))
    ax.plot(seen.horizon, np.log10(1 - seen.success), "x", color=colour(1), label="Plain trials")
    label = "Proved by certify, for every adversary"
    ax.plot(rows.horizon, rows.certified_log10_failure, label=label, **line_style(2))
    ax.plot(rows.horizon, rows.log10_bound, label="Theorem 4.1", **_BOUND)
    ax.axhspan(0, 10, color="0.92", zorder=0, label="Vacuous: above 1")
    ax.set(xscale="log")
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.set_ylim(top=10)
    title = "Theorem 4.1, C = NΔ/16"
    tidy(ax, "Horizon T", "log₁₀ P[gap > 8C/N]", title)
    return with_legend(figure)


def theorem_4_1_u(tables: Tables) -> Figure:
    figure, (left, right) = panels(1, 2)
    for number, (u, rows) in enumerate(tables["theorem_4_1_u_horizon"].groupby("u")):
        band(left, rows, "horizon", f"u = {u:g}", failure=True, **line_style(number))
    for number, (u, rows) in enumerate(tables["theorem_4_1_u_budget"].groupby("u")):
        band(right, rows, "budget", f"u = {u:g}", failure=True, **line_style(number))
        right.axvline(rows.safe_budget.iloc[0], color=colour(number), linestyle=":")
    right.plot([], [], ":", color="0.3", label="NΔ/8")
    tidy(left, "Horizon T", "Failure probability", "No attack (the bound is vacuous throughout)")
    title = f"Coupling in the last phase, T = {TRADE_OFF_HORIZON:,}"
    tidy(right, "Budget C", "Failure probability", title)
    for ax in (left, right):
        ax.set(xscale="log", ylim=(-0.03, 1.03))
    return with_legend(figure)


def theorem_4_2(tables: Tables) -> Figure:
    figure, (left, right) = panels(1, 2)
    table, pair = tables["theorem_4_2"], tables["theorem_4_2_coupled"]
    for variant, (instance, both) in enumerate(table.groupby("instance")):
        for number, (learner, name) in enumerate(LEARNERS.items()):
            rows, style = both[both.learner == learner], line_style(number, 2 * variant)
            band(left, rows, "horizon", f"{name} on {instance}", failure=True, **style)
    left.plot(rows.horizon, rows.bound, label="Lower bound", **_BOUND)
    left.set(xscale="log", ylim=(-0.03, 1.03))
    title = f"Theorem 4.2 bounds the worse of I and I′, λ = {LAM}"
    tidy(left, "Horizon T", "Failure probability", title)
    band(right, pair.assign(success=pair.same_arm), "horizon", "PSS(2) on both", **line_style(3))
    right.plot(pair.horizon, pair.bound, label="Lower bound", **_BOUND)
    right.set(xscale="log")
    tidy(right, "Horizon T", "P[same arm on I and I′]", "The coupled pair")
    for ax in (left, right):
        _label_horizons(ax, pair.horizon[::2])
    return with_legend(figure)


def theorem_4_3(tables: Tables) -> Figure:
    figure, [ax] = panels(width=5.6)
    table = tables["theorem_4_3"]
    for number, learner in enumerate(("pss", "sh")):
        rows = table[table.learner == learner]
        band(ax, rows, "horizon", LEARNERS[learner], failure=True, **line_style(number))
    _lower_bound(ax, rows, "Lower bound for SH")
    title = f"Theorem 4.3: Coupling in phase 1, λ = {LAM}"
    tidy(ax, "Horizon T", "Failure probability", title)
    return with_legend(figure)


def theorem_4_4(tables: Tables) -> Figure:
    figure, axes = panels(1, 2)
    for ax, (attack, rows) in zip(
        axes, tables["theorem_4_4"].groupby("attack", sort=False), strict=True
    ):
        band(ax, rows, "horizon", "PSS(2)", failure=True, **line_style(0))
        _lower_bound(ax, rows, "Lower bound")
        title = f"Theorem 4.4: {str(attack).title()}, λ = {LAM}"
        tidy(ax, "Horizon T", "P[gap > ε]", title)
        _label_horizons(ax, rows.horizon)
    return with_legend(figure)


def _label_horizons(ax: Axes, horizons: pd.Series) -> None:
    ax.set_xticks(horizons, [f"{horizon:,}" for horizon in horizons])


def _lower_bound(ax: Axes, rows: pd.DataFrame, label: str) -> None:
    ax.plot(rows.horizon, rows.bound.clip(lower=0), label=label, **_BOUND)
    vacuous = rows.horizon[rows.bound <= 0]
    if len(vacuous):
        ax.axvspan(vacuous.min(), vacuous.max(), color="0.92", zorder=0, label="Vacuous: below 0")
    ax.set(xscale="log", ylim=(-0.03, 1.03))
