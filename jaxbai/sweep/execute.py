"""The one way to run a grid: computes whatever a journal lacks, and gives a tidy table."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import islice
from typing import Any

import pandas as pd

from jaxbai.engine.tiles import tile_size
from jaxbai.estimation.interval import effective_trials, engine_bias
from jaxbai.estimation.measures import OUTCOMES, Recorder, Tally
from jaxbai.estimation.progress import Task, progress_bar, shown_task
from jaxbai.estimation.result import summarise
from jaxbai.estimation.runner import (
    Job,
    draws_per_trial,
    host_stream,
    meanwhile,
    partial_tallies,
    searches_abreast,
)
from jaxbai.goals import Failure, Goal
from jaxbai.rare.estimator import weighted_estimate
from jaxbai.search.arena import SEARCH
from jaxbai.storage.attacks import attack_from
from jaxbai.streams import seed_key
from jaxbai.sweep.cluster import Cluster
from jaxbai.sweep.grid import Cell
from jaxbai.sweep.journal import Journal
from jaxbai.sweep.searches import first_job, neighbours, searched
from jaxbai.xla.form import platform

_FIRST_LOOK = 2_048  # trials before an interval's width is first checked
_LEAST_WORTH = 0.1  # With trials worth so little, more could narrow an interval by 5% at most.
_SHARE_DRAWS = {"cpu": 10**8}  # about a second of one process's work
_ACCELERATOR_SHARE_DRAWS = 5 * 10**9  # the same on an accelerator
_GUARANTEE = "guarantee 2"  # The number names the proof, so that a better one is computed afresh.

Span = tuple[int, int, int]  # a cell's index, and a first and a last trial


def _next_look(look: int) -> int:
    return math.ceil(1.25 * look / _FIRST_LOOK) * _FIRST_LOOK


@dataclass
class Execution:
    """Every cell plays the same trial numbers of one seed, as common random numbers."""

    cells: list[Cell]
    seed: int
    trials: int
    width: float | None = None
    journal: Journal = field(default_factory=Journal)
    chunk_trials: int | None = None
    progress: bool | None = None
    _guarantors: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cells = [replace(c, name=c.name or str(i)) for i, c in enumerate(self.cells)]

    def run(self, on_work: Callable[[bool], object] = lambda was_search: None) -> None:
        """Every process of a cluster calls this. Only the leader's journal fills.

        Cells that need no search come first. Each of the others is finished once it has its attack.
        """
        cluster = Cluster()
        self.adopt_attacks(cluster.decide)
        waiting = dict.fromkeys(cluster.decide(self.unsearched))
        at_hand = [index for index in range(len(self.cells)) if index not in waiting]
        self._finish(cluster, at_hand, self._shown(cluster), partial(on_work, False))
        with shown_task(self._shown(cluster)) as task, meanwhile(searches_abreast()) as begin:
            for found in self._searches(cluster, waiting, task, begin):
                self.adopt_attacks(cluster.decide, found)
                self._finish(cluster, found, False, partial(on_work, False))
                on_work(True)

    def _finish(
        self,
        cluster: Cluster,
        indices: list[int],
        shown: bool | None,
        on_work: Callable[[], object],
    ) -> None:
        """All that these cells need once they have their attacks."""
        certified = [index for index in indices if self.cells[index].certify]
        prove = partial(Cell.guarantee, shared=self._guarantors)
        self._each_cell(cluster, _GUARANTEE, certified, prove, shown)
        rare = [index for index in indices if self.cells[index].rare_trials]
        with self._rare_meanwhile(rare if cluster.size == 1 else []) as measure_rare:
            while spans := cluster.decide(partial(self.missing, indices)):
                with progress_bar(sum(stop - start for _, start, stop in spans), shown) as bar:
                    for index, tally in self._play(cluster, spans):
                        bar.update(tally.trials)
                        if before := self.tally(self.cells[index]):
                            tally += before
                        self.journal.put("tally", self.cells[index].name, tally.as_json())
                        on_work()
            self._each_cell(cluster, self._rare_kind, rare, measure_rare, shown)

    @contextmanager
    def _rare_meanwhile(self, indices: list[int]) -> Iterator[Callable[[Cell], Any]]:
        """`_measure_rare`, with these cells begun in a thread, since it runs on the host."""
        cells = (self.cells[index] for index in self._undone(self._rare_kind, indices))
        with meanwhile() as begin:
            begun = {cell.name: begin(self._measure_rare, cell) for cell in cells}
            yield lambda c: begun[c.name].result() if c.name in begun else self._measure_rare(c)

    @property
    def _rare_kind(self) -> str:
        """The number names the method, so that estimates from an unsound one are made again."""
        return f"rare 2, {max(cell.rare_trials for cell in self.cells)} trials"

    def _measure_rare(self, cell: Cell) -> dict[str, Any]:
        """The check against plain trials waits for the table, since a cell may get more."""
        game = replace(cell.game, checkpoints=None, regret=False)
        return weighted_estimate(seed_key(self.seed), game, cell.rare_trials, cell.goal).columns()

    def table(self, more: Callable[[Cell], dict[str, Any]] = lambda cell: {}) -> pd.DataFrame:
        """The rows of each cell that has any trials so far, with any `more` columns."""
        rows, rare = [], self._rare_kind
        for cell in self.cells:
            if tally := self.tally(cell):
                proved = self.journal.get(_GUARANTEE, cell.name) if cell.certify else None
                rows += cell.rows(
                    tally, self.journal.get(rare, cell.name), (proved or {}) | more(cell)
                )
        return pd.DataFrame(rows)

    def tally(self, cell: Cell) -> Tally | None:
        stored = self.journal.get("tally", cell.name)
        return None if stored is None else Tally.from_json(stored)

    def unsearched(self) -> list[int]:
        return self._undone("attack", list(neighbours(self.cells)))

    def missing(self, indices: Iterable[int] | None = None) -> list[Span]:
        spans = []
        for index in range(len(self.cells)) if indices is None else indices:
            tally = self.tally(cell := self.cells[index])
            done = tally.trials if tally else 0
            if done < (goal := min(self.trials, self._goal(cell, tally))):
                spans.append((index, done, goal))
        return spans

    def _goal(self, cell: Cell, tally: Tally | None) -> int:
        """Widths are checked only at fixed counts, so an interruption can't move the last one."""
        if self.width is None:
            return self.trials
        look, done = _FIRST_LOOK, tally.trials if tally else 0
        while look < done:
            look = _next_look(look)
        if tally is None or look > done:
            return look
        found = summarise(tally, cell.game, cell.goal)
        wide = found.high - found.low > self.width
        can_narrow = effective_trials(done, engine_bias(cell.game)) > _LEAST_WORTH * done
        return _next_look(look) if wide and can_narrow else done

    def _shown(self, cluster: Cluster) -> bool | None:
        return self.progress if cluster.leads else False

    def _undone(self, kind: str, indices: list[int]) -> list[int]:
        return [i for i in indices if self.journal.get(kind, self.cells[i].name) is None]

    def _each_cell(
        self,
        cluster: Cluster,
        kind: str,
        indices: list[int],
        work: Callable[[Cell], Any],
        shown: bool | None,
    ) -> None:
        """Work that is done once for a cell, and journalled under `kind`."""
        todo = cluster.decide(partial(self._undone, kind, indices))
        with progress_bar(len(todo), shown, "cell") as bar:
            for index, value in cluster.map(lambda index: work(self.cells[index]), todo):
                self.journal.put(kind, self.cells[index].name, value)
                bar.update()

    def _searches(
        self, cluster: Cluster, waiting: dict[int, None], task: Task, begin: Callable[..., Future]
    ) -> Iterator[list[int]]:
        """Journals attacks, and gives their cells. Those whose neighbours have one go side by side.

        A cluster's processes take a cell each, and a single process takes one in each thread.
        """
        nearest, share = neighbours(self.cells), cluster.size / max(len(waiting), 1)
        begun: dict[int, Future] = {}

        def search(index: int, start: dict[str, Any] | None) -> dict[str, Any]:
            return searched(self.cells[index], self.seed, start, task.part(share))

        while waiting:
            most = cluster.size if cluster.size > 1 else searches_abreast()
            ready = [*islice((i for i in waiting if nearest[i] not in waiting), most)]
            starts = cluster.decide(partial(self._stored_attacks, [nearest[i] for i in ready]))
            pairs = zip(ready, starts, strict=True)
            if cluster.size > 1:
                found = {i: x for (i, _), x in cluster.map(lambda pair: search(*pair), pairs)}
            else:
                begun |= {i: begin(search, i, start) for i, start in pairs if i not in begun}
                wait(begun.values(), return_when=FIRST_COMPLETED)
                ready = [next(index for index, future in begun.items() if future.done())]
                found = {index: begun.pop(index).result() for index in ready}
            for index, fields in found.items():
                self.journal.put("attack", self.cells[index].name, fields)
            yield ready
            for index in ready:
                del waiting[index]

    def _stored_attacks(self, indices: Iterable[int | None]) -> list[dict[str, Any] | None]:
        get = partial(self.journal.get, "attack")
        return [None if index is None else get(self.cells[index].name) for index in indices]

    def adopt_attacks(
        self,
        decide: Callable[[Any], Any] = lambda decision: decision(),
        indices: Iterable[int] | None = None,
    ) -> None:
        """Put each searched attack of the journal in the place of its cell's placeholder."""
        wanted = list(neighbours(self.cells) if indices is None else indices)
        stored = decide(partial(self._stored_attacks, wanted))
        for index, fields in zip(wanted, stored, strict=True):
            if fields:
                cell, found = self.cells[index], attack_from(fields)[0]
                self.cells[index] = replace(cell, game=cell.game.against(found), found=found)

    def _play(self, cluster: Cluster, spans: list[Span]) -> Iterator[tuple[int, Tally]]:
        """Cell indices and tallies. A cell's come in the order of their trials."""
        if cluster.size == 1:
            yield from ((spans[number][0], tally) for number, tally in self._tallies(spans))
            return

        def play(share: list[Span]) -> list[Any]:
            parts = defaultdict(list)
            for number, tally in self._tallies(share):
                parts[number].append(tally)
            return [reduce(operator.add, parts[number]).as_json() for number in range(len(share))]

        total = sum(
            (stop - start) * draws_per_trial(self.cells[i].game) for i, start, stop in spans
        )
        most = cluster.decide(lambda: _SHARE_DRAWS.get(platform(), _ACCELERATOR_SHARE_DRAWS))
        for share, tallies in cluster.map(
            play, self._shares(spans, min(most, total // cluster.size))
        ):
            yield from (
                (span[0], Tally.from_json(t)) for span, t in zip(share, tallies, strict=True)
            )

    def _tallies(self, spans: list[Span]) -> Iterator[tuple[int, Tally]]:
        """A span's number with each of its chunks' tallies, in the order of its trials."""
        root = host_stream(seed_key(self.seed))
        jobs: dict[Recorder, dict[int, Job]] = {SEARCH: {}, OUTCOMES: {}}
        for number, (index, start, stop) in enumerate(spans):
            if first := first_job(cell := self.cells[index], self.seed, root, start, stop):
                jobs[SEARCH][number], start = first, first.stop
            if start < stop:
                jobs[OUTCOMES][number] = Job(cell.game, root, start, stop, _by_failure(cell.goal))
        for recorder, by_span in jobs.items():
            numbers, own = list(by_span), list(by_span.values())
            played = partial_tallies(own, recorder=recorder, chunk_trials=self.chunk_trials)
            for job, sums in played:
                yield numbers[job], Tally({x: sums[x] for x in OUTCOMES.measures if x in sums})

    def _shares(self, spans: list[Span], draws: int) -> Iterator[list[Span]]:
        """Runs of whole tiles, about `draws` in each."""
        share: list[Span] = []
        room = draws
        for index, start, stop in spans:
            game = self.cells[index].game
            size, each = tile_size(game), draws_per_trial(game)
            while start < stop:
                end = min(stop, (start // size + max(1, -(-room // (each * size)))) * size)
                share.append((index, start, end))
                start, room = end, room - (end - start) * each
                if room <= 0:
                    yield share
                    share, room = [], draws
        if share:
            yield share


def _by_failure(goal: Goal) -> Goal:
    """A table shows successes whatever a search aimed at, so such cells share a compilation."""
    return Failure(goal.epsilon, goal.share, goal.top)
