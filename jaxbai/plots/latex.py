"""A sweep's table in LaTeX."""

import math

import pandas as pd

from jaxbai.plots.axes import groups_of, having, varying
from jaxbai.plots.captions import Labels, axis_title, check_labels, rate_title, value_title
from jaxbai.plots.tex import escaped


def latex_table(table: pd.DataFrame, columns: str = "learner", *, labels: Labels = None) -> str:
    r"""Set a sweep's results as a LaTeX `tabular`, which needs the package booktabs.

    Each cell has the percent success and its 95% interval, which is rounded outward. For a sweep
    with `rare = true` it has log₁₀ failure instead, with a dagger if that can't be trusted.

    Args:
        table: a sweep's table, or some of its rows.
        columns: the axis whose values get a column each. The other axes that vary make the rows.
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
    table = having(table, columns)
    others, values = varying(table, [columns]), table[columns].unique()
    check_labels(table, labels)
    is_rare = "log10_failure" in table
    rate = escaped(rate_title("failure" if is_rare else "success", table, labels))
    unit = r"$\log_{10}$" if is_rare else r"\%"
    span = rf"\multicolumn{{{len(values)}}}{{c}}{{{rate}, {unit} (95\% interval)}}"
    titles = [axis_title(axis, labels) for axis in others]
    titles += [value_title(columns, value, labels) for value in values]
    body = []
    for rows in groups_of(table, others):
        cells = {row[columns]: _cell(row, is_rare) for _, row in rows.iterrows()}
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


def _cell(row: pd.Series, is_rare: bool) -> str:
    if not is_rare:
        low, high = math.floor(1_000 * row.low) / 10, math.ceil(1_000 * row.high) / 10
        return f"{100 * row.success:.1f} ({low:.1f}--{high:.1f})"
    dagger = "" if row.trusted else r"^\dagger"
    if not math.isfinite(row.log10_failure):
        return rf"$-\infty{dagger}$"
    low, high = math.floor(100 * row.log10_failure_low), math.ceil(100 * row.log10_failure_high)
    return f"${row.log10_failure:.2f}{dagger}$ (${low / 100:.2f}$, ${high / 100:.2f}$)"
