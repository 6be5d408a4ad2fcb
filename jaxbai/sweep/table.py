"""`results.csv`. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

import os
from pathlib import Path

import pandas as pd

from jaxbai.errors import InputError
from jaxbai.inputs.typed import as_spreadsheet_text
from jaxbai.storage.writing import write_atomically

RESULTS_FILE = "results.csv"
_TEXT = ("bandit", "learner", "attack", "best_label", "top_label", "doubts")
_NEEDED = ("bandit", "learner", "attack", "horizon", "budget", "cps", "success", "low", "high")


def write_results(folder: Path, table: pd.DataFrame) -> None:
    guarded = {
        name: table[name].map(as_spreadsheet_text, na_action="ignore")
        for name in _TEXT
        if name in table
    }
    write_atomically(folder / RESULTS_FILE, table.assign(**guarded).to_csv(index=False))


def load_results(folder: str | os.PathLike) -> pd.DataFrame:
    """Read the table of a stored sweep.

    Args:
        folder: the `out` folder of a sweep.

    Returns:
        The table that `run_sweep` returned, with users' text as they wrote it.

    Raises:
        InputError: if the folder has no table, or it has been changed.

    Example:
        >>> import jaxbai as jb
        >>> spec = dict(learners=["up"], horizon=[20, 200], bandits=[dict(means=[0.6, 0.4])])
        >>> _ = jb.run_sweep(spec, out="results")
        >>> jb.load_results("results").horizon.tolist()
        [20, 200]
    """
    path = Path(folder) / RESULTS_FILE
    if not path.is_file():
        raise InputError(f"{path} doesn't exist; give the --out folder of a sweep.")
    as_text = dict.fromkeys(_TEXT, lambda cell: cell.removeprefix("'"))
    try:
        table = pd.read_csv(path, converters=as_text)
        table[list(_NEEDED[3:])].astype(float), table[list(_NEEDED)]
    except (ValueError, KeyError):
        raise InputError(f"{path} has been changed; run the sweep again to rewrite it.") from None
    return table
