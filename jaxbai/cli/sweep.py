"""`jaxbai sweep`."""

from argparse import Namespace
from collections import Counter

from jaxbai.cli.distributed import joined
from jaxbai.errors import InputError
from jaxbai.estimation.runner import shape_of
from jaxbai.sweep.folder import RESULTS_FILE
from jaxbai.sweep.identity import identity
from jaxbai.sweep.run import planned, resume, run_sweep
from jaxbai.sweep.spec import read_spec


def main(arguments: Namespace) -> None:
    if arguments.dry_run:
        return _dry_run(arguments)
    if arguments.out is None:
        raise InputError("--out is missing; give a folder for the results.")
    with joined(arguments) as leads:
        options = {"chunk_trials": arguments.chunk_trials, "progress": arguments.progress}
        table = run_sweep(arguments.spec, arguments.out, **options)
    if leads:
        table = table[table.time == table.horizon] if "time" in table else table
        size = f"{len(table):,} cells, {table.trials.sum():,} trials"
        print(f"Wrote {arguments.out / RESULTS_FILE}: {size}.")
        if "failure" not in table and (certain := (table.success == 1).sum()):
            print(f"{certain:,} cells saw no failure. To measure it, set rare = true.")
        if "trusted" in table and (doubted := (~table.trusted.astype(bool)).sum()):
            print(f"{doubted:,} failure estimates can't be trusted; the doubts column says why.")


def _dry_run(arguments: Namespace) -> None:
    spec = read_spec(arguments.spec)
    execution = planned(spec)
    if arguments.out is not None:
        resume(execution, arguments.out, spec, identity(spec, execution.cells))
    todo = {index: stop - start for index, start, stop in execution.missing()}
    shapes: Counter[object] = Counter()
    names = {}
    for index, cell in enumerate(execution.cells):
        bandit, learner, attack, horizon, budget, _ = cell.columns.values()
        state = f"{todo[index]:,} trials to run" if index in todo else "done"
        print(f"{bandit}  {learner}  {attack}  T={horizon:,}  C={budget:,.10g}  {state}")
        if index in todo:
            shape = shape_of(cell.game), str(cell.search)
            shapes[shape] += 1
            engine = "its search" if cell.search is not None else cell.game.engine
            names[shape] = f"{learner}, {attack}, {cell.game.arms:,} arms ({engine})"
    print(f"\n{len(execution.cells):,} cells, {len(todo):,} to run, in {len(shapes)} compilations:")
    for key, count in shapes.items():
        print(f"  {names[key]}: {count:,} cells")  # type: ignore[index]
    if spec.width is not None:
        print(f"Trials are then added until each interval is at most {spec.width:g} wide.")
