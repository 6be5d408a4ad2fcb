"""`jaxbai table`."""

from argparse import Namespace

from jaxbai.plots.latex import latex_table
from jaxbai.sweep.table import load_results


def main(arguments: Namespace) -> None:
    table = load_results(arguments.folder)
    print(latex_table(table, arguments.columns, labels=dict(arguments.label)))
