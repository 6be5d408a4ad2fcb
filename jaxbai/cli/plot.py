"""`jaxbai plot`."""

from argparse import Namespace

from jaxbai.plots.overview import overview
from jaxbai.plots.style import check_savable, save
from jaxbai.storage import check_folder
from jaxbai.sweep.table import load_results


def main(arguments: Namespace) -> None:
    table, out = load_results(arguments.folder), arguments.out or arguments.folder / "figures"
    check_folder(out)
    figures = dict(overview(table, arguments.x, arguments.y))
    for name in figures:
        check_savable(out / name)
    out.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        print("Wrote", " and ".join(map(str, save(figure, out / name))))
