"""A sweep's searches: their order, what a neighbour passes on, and what a stop leaves."""

import re
import time
from concurrent.futures import CancelledError
from threading import Barrier, Event

import pandas as pd
import pytest
from support import KEY, assert_close

import jaxbai as jb
from jaxbai.estimation import runner
from jaxbai.search.searcher import Searcher
from jaxbai.sweep import execute, searches
from jaxbai.sweep.grid import grid_cells
from jaxbai.sweep.searches import neighbours
from jaxbai.sweep.spec import read_spec

MEANS = [0.6, 0.45, 0.4, 0.3]
SPEC = {
    "learners": "pss",
    "attacks": "search",
    "horizon": 1_200,
    "budget": [12, 24],
    "trials": 200_000,
    "bandits": {"means": MEANS},
}


def test_a_search_follows_the_nearest_earlier_cell_of_the_same_players():
    grid = {"learners": ["pss", "sh"], "attacks": ["none", "search"], "budget": [1, 10, 20]}
    cells = grid_cells(read_spec(SPEC | grid | {"horizon": [500, 1_000, 50_000]}))

    def named(index):
        return index and tuple(cells[index].columns[x] for x in ("learner", "horizon", "budget"))

    found = [(named(cell), named(start)) for cell, start in neighbours(cells).items()]
    assert found[:4] == [
        (("pss", 500, 20), None),
        (("pss", 500, 10), ("pss", 500, 20)),
        (("pss", 500, 1), None),
        (("pss", 1_000, 20), ("pss", 500, 20)),
    ]
    assert len(found) == 18 and dict(found)["sh", 50_000, 20] is None
    assert all(start is None or start[0] == cell[0] for cell, start in found)


def test_a_dry_run_expects_more_effort_to_take_longer(command, tmp_path):
    def seconds(effort):
        spec = SPEC | {"effort": effort, "bandits.means": MEANS}
        lines = (f"{key} = {value!r}" for key, value in spec.items() if key != "bandits")
        (path := tmp_path / "spec.toml").write_text("\n".join(lines))
        number, unit = re.search(
            r"roughly (\d+) (\w+)", command("sweep --dry-run", path)[1]
        ).groups()
        return int(number) * {"seconds": 1, "minutes": 60}[unit]

    assert 0 < 3 * seconds(1) < seconds(100)


def test_rows_are_searched_side_by_side_and_end_when_the_sweep_is_stopped(monkeypatch):
    both, ended = Barrier(2, timeout=60), Event()

    def searched(cell, seed, neighbour, task):
        both.wait()
        if cell.columns["learner"] == "sh":
            raise KeyboardInterrupt
        with pytest.raises(CancelledError):
            for _ in range(6_000):
                task.advance(0)
                time.sleep(0.01)
        ended.set()

    monkeypatch.setattr(execute, "searched", searched)
    with pytest.raises(KeyboardInterrupt):
        jb.run_sweep(SPEC | {"learners": ["pss", "sh"]})
    assert ended.wait(60)


@pytest.mark.thorough
def test_searches_side_by_side_give_the_table_of_one_at_a_time(monkeypatch):
    spec = SPEC | {"learners": ["pss", "pss:u=3"], "trials": 20_000}
    together = jb.run_sweep(spec)
    monkeypatch.setattr(execute, "searches_abreast", lambda: 1)
    pd.testing.assert_frame_equal(together, jb.run_sweep(spec))


@pytest.mark.thorough
def test_a_stopped_sweep_shows_its_first_cell_and_resumes_to_the_same_table(
    tmp_path, monkeypatch, command
):
    whole, search = jb.run_sweep(SPEC, tmp_path / "whole"), execute.searched
    allowed = []

    def searched(*arguments):
        if not allowed:
            raise KeyboardInterrupt
        return allowed.pop()(*arguments)

    monkeypatch.setattr(execute, "searched", searched)
    with pytest.raises(KeyboardInterrupt):
        jb.run_sweep(SPEC, folder := tmp_path / "stopped")
    assert "hasn't finished a cell yet" in command("table", folder)[2]
    allowed.append(search)
    with pytest.raises(KeyboardInterrupt):
        jb.run_sweep(SPEC, folder)
    assert jb.load_results(folder).successes.tolist() == [whole.successes[1]]
    with pytest.raises(jb.InputError, match="effort was"):
        jb.run_sweep(SPEC | {"effort": 2}, folder)
    allowed.append(search)
    pd.testing.assert_frame_equal(jb.run_sweep(SPEC, folder), whole)


@pytest.mark.thorough
def test_a_neighbour_s_attack_saves_work_and_loses_nothing(monkeypatch):
    search, begun = Searcher.best_attacks, []

    def best_attacks(self, task, extra=()):
        begun.append((self.effort, len(extra)))
        return search(self, task, extra)

    monkeypatch.setattr(Searcher, "best_attacks", best_attacks)
    table = jb.run_sweep(SPEC)
    assert begun == [(1, 0), (0.125, 1)]
    alone = jb.search_attack(KEY, jb.Bernoulli(MEANS), jb.PSS(), horizon=1_200, budget=12)
    assert table.success[0] <= alone.estimate.success + 0.01


@pytest.mark.thorough
def test_a_cell_has_its_attack_s_law_in_the_search_s_kernel_and_after_it(tmp_path, monkeypatch):
    spec, kernels = SPEC | {"budget": 12.5, "trials": 30_000}, runner.chunk_kernel
    monkeypatch.setattr(searches, "_FIRST_TRIALS", 50_000)
    kernels.cache_clear()
    first = jb.run_sweep(spec, tmp_path / "grown")
    assert kernels.cache_info().misses == 1
    spec |= {"trials": 100_000}
    grown = jb.run_sweep(spec, tmp_path / "grown")
    assert kernels.cache_info().misses == 2
    pd.testing.assert_frame_equal(grown, jb.run_sweep(spec, tmp_path / "whole"))
    players = (
        jb.Bernoulli(MEANS),
        jb.PSS(),
        jb.load_attack(tmp_path / "grown" / grown.attack_file[0]),
    )
    steps = jb.estimate(KEY, *players, horizon=1_200, budget=12.5, engine="steps", trials=20_000)
    for row in (first.iloc[0], grown.iloc[0]):
        assert_close(row.success, steps.success, 0.5, row.trials, steps.trials)
        assert_close(row.mean_spent, steps.mean_spent, 6.25, row.trials, steps.trials)
