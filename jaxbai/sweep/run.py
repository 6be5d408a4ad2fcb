"""`run_sweep`."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbai.errors import InputError
from jaxbai.estimation.forecast import usual_seconds, warn_if_long, warn_of
from jaxbai.estimation.progress import shown_task
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_TRIALS
from jaxbai.storage.attacks import fields_json
from jaxbai.storage.files import write_atomically
from jaxbai.sweep import folder as folders
from jaxbai.sweep.cluster import Cluster
from jaxbai.sweep.execute import Execution
from jaxbai.sweep.grid import grid_cells
from jaxbai.sweep.identity import identity
from jaxbai.sweep.journal import Journal
from jaxbai.sweep.migrations import has_first_search, migrate_journal, with_first_search
from jaxbai.sweep.searches import neighbours, searcher_of
from jaxbai.sweep.spec import Spec, read_spec
from jaxbai.sweep.table import attack_file, table_of, write_results

_BETWEEN_TABLES = 20  # seconds


def run_sweep(
    spec: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike | None = None,
    *,
    chunk_trials: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run a grid of games. Under `jax.distributed`, call it on every process with the same spec.

    Args:
        spec: a TOML file, or a mapping of the same keys: `bandits`, `learners`, `attacks`,
            `horizon`, `budget` or `cps`, `trials` and the others of docs/sweeps.md.
        out: a folder to store results in. A later call resumes from it, and computes only what is
            new.
        chunk_trials: the most trials that a device takes at once. It changes no result.
        progress: show a progress bar. By default, only on a terminal.

    Returns:
        A table with one row for each cell of the grid.

    Raises:
        InputError: if the spec is invalid or conflicts with the folder, or another sweep holds
            that.

    Example:
        >>> import jaxbai as jb
        >>> spec = dict(learners=["up"], horizon=[20, 200], bandits=[dict(means=[0.6, 0.4])])
        >>> jb.run_sweep(spec).success.round(1).tolist()
        [0.8, 1.0]
    """
    checks.refuse_tracing("run_sweep", spec, "simulate")
    checked, cluster = read_spec(spec), Cluster()
    if chunk_trials is not None:
        chunk_trials = checks.whole("chunk_trials", chunk_trials, 1, MAX_TRIALS)
    execution = planned(checked, chunk_trials=chunk_trials, progress=progress)
    folder = Path(out) if out is not None and cluster.leads else None
    inputs = identity(checked, execution.cells)
    with ExitStack() as stack:

        def begin() -> None:
            if folder is not None:
                # This is checked before the lock file is made, and again after.
                folders.check_fits(folder, checked, inputs)
                stack.enter_context(folders.locked(folder))
                resume(execution, folder, checked, inputs)
                folders.record_run(folder, checked, inputs)

        cluster.decide(begin)
        if cluster.decide(lambda: has_first_search(execution.journal, execution.cells)):
            execution.cells = with_first_search(execution.cells)
        # Hosts may differ in their devices, and so in their programs, but not in the source.
        own = repr(inputs | {"code": [code["source"] for code in inputs["code"].values()]})
        if cluster.decide(lambda: own) != own:
            raise InputError("Process 0 has another spec or other data; give all the same files.")
        if cluster.leads:
            _warn_if_long(execution, cluster.size)
        if folder is None:
            execution.run()
            table = execution.table()
        else:
            table = _run_stored(execution, folder)
    if cluster.size == 1:
        return table
    # Python's JSON keeps every digit of a float, and infinities too. That of pandas doesn't.
    shared = cluster.decide(lambda: table.to_dict("list"))
    return table if cluster.leads else pd.DataFrame(shared)


def _warn_if_long(execution: Execution, processes: int) -> None:
    """A search's games don't exist yet, so they can't be timed on a sample."""
    if execution.unsearched():
        return warn_of(rough_seconds(execution) / processes)
    work = ((execution.cells[i].game, stop - start) for i, start, stop in execution.missing())
    with shown_task(execution.progress):  # Timing a costly game takes a while too.
        warn_if_long(work, processes)


def rough_seconds(execution: Execution) -> float:
    """What the searches and trials that are still to do would take on this machine's cores."""
    nearest, searching, attacked, learning = neighbours(execution.cells), [], {}, 0.0
    for index in execution.unsearched():
        searcher = searcher_of(execution.cells[index], execution.seed)
        searching += (searcher if nearest[index] is None else searcher.after_a_neighbour()).work(1)
        attacked[index], learning = searching[-1][0], learning + searcher.learning_seconds
    return learning + usual_seconds(
        searching
        + [
            (attacked.get(index, execution.cells[index].game), stop - start)
            for index, start, stop in execution.missing()
        ]
    )


def planned(spec: Spec, **options: Any) -> Execution:
    return Execution(grid_cells(spec), spec.seed, spec.trials, spec.width, **options)


def resume(execution: Execution, folder: Path, spec: Spec, inputs: dict[str, Any]) -> None:
    """Take up what the folder has finished. This writes nothing."""
    folders.check_fits(folder, spec, inputs)
    execution.journal = Journal(folder / folders.JOURNAL_FILE)
    migrate_journal(execution.journal, execution.cells)
    most = max(tally.trials if (tally := execution.tally(cell)) else 0 for cell in execution.cells)
    if most > spec.trials:
        raise InputError(
            f"The spec conflicts with {folder}: it has {most:,} trials of a cell, and trials is "
            f"{spec.trials:,}. Ask for at least that many, or use a new folder."
        )


def _run_stored(execution: Execution, folder: Path) -> pd.DataFrame:
    last, took = -math.inf, 0.0

    def save_if_due(was_search: bool) -> None:
        nonlocal last, took
        # A large table is written less often, so that writing stays a small share of the time.
        if (start := time.monotonic()) >= last + max(50 * took, _BETWEEN_TABLES * (not was_search)):
            _save(execution, folder)
            last, took = start, time.monotonic() - start

    try:
        execution.run(save_if_due)
    except BaseException:
        with suppress(OSError):
            _save(execution, folder)
        raise
    return _save(execution, folder)


def _save(execution: Execution, folder: Path) -> pd.DataFrame:
    table = table_of(execution)
    if len(table):
        write_results(folder, execution.journal, table)
    execution.journal.compact()
    for cell in execution.cells:
        fields = execution.journal.get("attack", cell.name)
        if fields and not (path := folder / attack_file(cell)).exists():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, fields_json(fields))
    return table
