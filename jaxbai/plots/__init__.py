"""Figures and tables for a paper. Each drawing function takes matplotlib axes, and returns them.

For a sweep's table, `lines` draws curves, `heat` draws heat maps and `latex` sets a table. They
share `axes` for what varies, `captions` for what it is called, `bands` for intervals and
`theorem_lines` for the paper's budgets. `overview` arranges them for `jaxbai plot`. `attack` draws
what a search found, `intervals` draws a verdict, and `style` gives every figure one look.
"""

from jaxbai.plots.attack import attack_flips, attack_spend, training_curve
from jaxbai.plots.heat import heatmap
from jaxbai.plots.intervals import verdict_intervals
from jaxbai.plots.latex import latex_table
from jaxbai.plots.lines import curves, log_failure

__all__ = [
    "attack_flips",
    "attack_spend",
    "curves",
    "heatmap",
    "latex_table",
    "log_failure",
    "training_curve",
    "verdict_intervals",
]
