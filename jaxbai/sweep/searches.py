"""The searches of a sweep's cells, each of which starts from a neighbour's attack if it can.

A learned attack reads the budget and the horizon, so it is nearly right for the next cell too.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import numpy as np

from jaxbai.estimation.progress import Task
from jaxbai.estimation.runner import Job
from jaxbai.search.searcher import Searcher
from jaxbai.search.sharing import is_small
from jaxbai.search.worst_attack import searcher_for
from jaxbai.storage.attacks import attack_fields, attack_from
from jaxbai.streams import Stream, seed_key
from jaxbai.sweep.grid import Cell

_FARTHEST = 4.5  # A neighbour's horizon and budget are within this factor.
# So many of a cell's trials take less time in its search's kernel than compiling a faster one.
_FIRST_TRIALS = 2**20
_SEARCH = 3  # An attack's notes have the number of the search that found it.


def neighbours(cells: Sequence[Cell]) -> dict[int, int | None]:
    """The cells to search, in order, each with the nearest earlier one that has the same players.

    Large budgets come first, since there an attack's gains stand out best from the noise.
    """
    rows = defaultdict(list)
    for index, cell in enumerate(cells):
        if cell.search is not None:
            rows[tuple(cell.columns[x] for x in ("bandit", "learner", "attack"))].append(index)
    nearest: dict[int, int | None] = {}
    for row in rows.values():
        row.sort(key=lambda i: (cells[i].columns["horizon"], -cells[i].columns["budget"]))
        places = np.log1p([[cells[i].columns[x] for x in ("horizon", "budget")] for i in row])
        for number, index in enumerate(row):
            distances = abs(places[:number] - places[number]).max(1)
            is_near = distances.min(initial=np.inf) <= np.log(_FARTHEST)
            nearest[index] = row[distances.argmin()] if is_near else None
    return nearest


def searcher_of(cell: Cell, seed: int) -> Searcher:
    assert cell.search is not None
    game = replace(cell.game, checkpoints=None, regret=False).checked()
    options = {"tables_only": bool(cell.rare_trials)} | cell.search
    return searcher_for(seed_key(seed), game, cell.goal, **options)


def searched(cell: Cell, seed: int, neighbour: dict[str, Any] | None, task: Task) -> dict[str, Any]:
    """The cell's attack. It and the neighbour's are in stored form, so resuming changes none."""
    searcher, start = searcher_of(cell, seed), None
    # A search that ended early, as when every attack wins, has learned nothing to pass on.
    if neighbour is not None and neighbour["notes"].get("trained"):
        start = searcher.candidate(attack_from(neighbour)[0])
    if start is not None:
        searcher = searcher.after_a_neighbour()
    best = searcher.best_attacks(task, [start] if start else [])[0]
    notes = cell.columns | {"search": _SEARCH, "trained": bool(searcher.curves)}
    return attack_fields(searcher.adversary(best), cell.game.sizes, notes)


def first_job(cell: Cell, seed: int, root: Stream, start: int, stop: int) -> Job | None:
    """Those of these trials that the kernel of the cell's search plays, if there are any."""
    if cell.found is None or start >= _FIRST_TRIALS or cell.game.checkpoints is not None:
        return None
    searcher = searcher_of(cell, seed)
    found = searcher.candidate(cell.found)
    # An attack of an earlier release may not be quite one that this search makes.
    if found is None or not eqx.tree_equal(searcher.adversary(found), cell.found):
        return None
    if not is_small(game := searcher.attacked(found)) or game.regret != cell.game.regret:
        return None
    return searcher.job(game, root, start, min(stop, _FIRST_TRIALS))
