"""A sweep's table in LaTeX."""

import math

import numpy as np
import pandas as pd

from jaxbai.errors import unknown
from jaxbai.plots.axes import check_has, groups_of, having, rows_along, varying
from jaxbai.plots.captions import Labels, axis_title, check_labels, rate_title, value_title
from jaxbai.plots.tex import escaped


def latex_table(
    table: pd.DataFrame, columns: str = "learner", *, show: str | None = None, labels: Labels = None
) -> str:
    r"""Set a sweep's results as a LaTeX `tabular`, which needs the package booktabs.

    Each cell has a figure and its 95% interval, which is rounded outward. Where all trials ended
    alike it has just the bound. Of several learners in a row, the best is bold, and so is any that
    can't be told from it at that level.

    Args:
        table: a sweep's table, or some of its rows.
        columns: the axis whose values get a column each. The other axes that vary make the rows.
        show: "success" or "failure" in percent, or "mean_gap". By default success or, for a sweep
            with `rare = true`, log₁₀ failure, with a dagger if that can't be trusted.
        labels: your own words, as for `curves`.

    Returns:
        The LaTeX source. Users' text is escaped in it.

    Raises:
        InputError: if `columns` isn't an axis, a label names nothing, or the table is empty.

    Example:
        >>> import jaxbai as jb
        >>> spec = dict(learners=["up"], horizon=[20, 200], bandits=[dict(means=[0.6, 0.4])])
        >>> print(jb.plots.latex_table(jb.run_sweep(spec)))
        \begin{tabular}{lc}
        ...
        Horizon T & UP \\
        \midrule
        20 & 81... \\
        200 & 99... \\
        \bottomrule
        \end{tabular}
    """
    varying(table, [columns])
    table = having(rows_along(table, columns), columns)
    others, values = varying(table, [columns]), table[columns].unique()
    check_labels(table, labels)
    is_rare = show is None and "log10_failure" in table and columns != "time"
    show = show or ("failure" if is_rare else "success")
    table = _with_figure(table, "log10_failure" if is_rare else show)
    unit = r", $\log_{10}$" if is_rare else "" if show == "mean_gap" else r", \%"
    rate = escaped(rate_title(show, table, labels))
    span = rf"\multicolumn{{{len(values)}}}{{c}}{{{rate}{unit} (95\% interval)}}"
    titles = [axis_title(axis, labels) for axis in others]
    titles += [value_title(columns, value, labels) for value in values]
    body = []
    for rows in groups_of(table, others):
        cells = {
            row[columns]: _rare_cell(row) if is_rare else _cell(row, show != "mean_gap")
            for _, row in rows.iterrows()
        }
        if columns in ("learner", "u") and len(rows) > 1:
            for value in rows[columns][_among_the_best(rows, show == "success")]:
                cells[value] = rf"{{\bfseries\boldmath {cells[value]}}}"
        settings = [_setting(axis, rows[axis].iloc[0], labels) for axis in others]
        body.append(_row(settings + [cells.get(value, "") for value in values]))
    lines = [
        rf"\begin{{tabular}}{{{'l' * len(others)}{'c' * len(values)}}}",
        r"\toprule",
        _row([""] * len(others) + [span]),
        _row([escaped(title) for title in titles]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _setting(axis: str, value: object, labels: Labels) -> str:
    return escaped(value_title(axis, value, labels)) if isinstance(value, str) else f"{value:,.10g}"


def _with_figure(table: pd.DataFrame, show: str) -> pd.DataFrame:
    """The table with what its cells hold as `figure`, from `least` to `most`."""
    if show in ("success", "failure"):
        ends = table.success, table.low, table.high
        ends = ends if show == "success" else (1 - table.success, 1 - table.high, 1 - table.low)
        figure, least, most = (100 * each for each in ends)
    elif show == "mean_gap":
        check_has(table, "gap_low")
        figure, least, most = table.mean_gap, table.gap_low, table.gap_high
    elif show == "log10_failure":
        figure, least, most = (table[f"{show}{end}"] for end in ("", "_low", "_high"))
    else:
        raise unknown("value of show", show, ["success", "failure", "mean_gap"])
    return table.assign(figure=figure, least=least, most=most)


def _among_the_best(rows: pd.DataFrame, is_gain: bool) -> pd.Series:
    """Those whose difference from the best has 0 in its interval, by Zou and Donner's method."""
    if is_gain:
        rows = rows.assign(figure=-rows.figure, least=-rows.most, most=-rows.least)
    best = rows.iloc[rows.figure.argmin()]
    with np.errstate(invalid="ignore"):
        noise = np.hypot(best.most - best.figure, rows.figure - rows.least)
        return (rows.figure == best.figure) | (rows.figure - best.figure <= noise)


def _cell(row: pd.Series, is_percent: bool) -> str:
    """It has enough digits to tell the figure from 0 and from 100."""
    is_top = is_percent and row.figure == 100
    if row.most == row.least:
        return f"{row.figure:g}"
    finest = (row.most - row.least) / (1 if is_percent else 4)
    if is_percent:
        room = [each for each in (row.figure, 100 - row.figure) if each > 0]
        finest = min(room) / 2 if len(room) > 1 else finest
    digits = max(int(is_percent), -math.floor(math.log10(finest)))
    low, high = (
        f"{rounded(end * 10**digits) / 10**digits:.{digits}f}"
        for rounded, end in ((math.floor, row.least), (math.ceil, row.most))
    )
    if is_top or not row.figure:
        return f"$>${low}" if is_top else f"$<${high}"
    return f"{row.figure:.{digits}f} ({low}--{high})"


def _rare_cell(row: pd.Series) -> str:
    dagger = "" if row.trusted else r"^\dagger"
    if not math.isfinite(row.log10_failure):
        return rf"$-\infty{dagger}$"
    low, high = math.floor(100 * row.log10_failure_low), math.ceil(100 * row.log10_failure_high)
    return f"${row.log10_failure:.2f}{dagger}$ (${low / 100:.2f}$, ${high / 100:.2f}$)"
