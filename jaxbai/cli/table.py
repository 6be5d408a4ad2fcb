"""`jaxbai table`."""

import io
import sys
from argparse import Namespace

from jaxbai.plots.latex import latex_table
from jaxbai.sweep.table import load_results


def main(arguments: Namespace) -> None:
    table = load_results(arguments.folder)
    if isinstance(sys.stdout, io.TextIOWrapper):  # LaTeX reads UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    print(latex_table(table, arguments.columns, show=arguments.show, labels=dict(arguments.label)))
