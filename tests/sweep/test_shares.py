"""How a sweep's trials are dealt out to several processes, played here in one."""

import operator
from functools import reduce

import pytest

from jaxbai.sweep.cluster import Cluster
from jaxbai.sweep.run import planned
from jaxbai.sweep.spec import read_spec

SPEC = {"learners": "up", "horizon": [20, 200], "bandits": {"means": [0.6, 0.4]}}


class OneForAll:
    """A cluster whose leader plays every share itself."""

    def __init__(self, size):
        self.size = size

    def decide(self, decision):
        return decision()

    def map(self, work, tasks):
        return ((task, work(task)) for task in tasks)


@pytest.mark.parametrize("start", [0, 2_000, 5_000])
@pytest.mark.parametrize("processes", [2, 3])
def test_each_trial_counts_once_wherever_in_a_tile_a_sweep_resumes(start, processes):
    execution, spans = planned(read_spec(SPEC)), [(0, start, 30_000), (1, start, 17_000)]

    def by_cell(cluster):
        tallies = [*execution._play(cluster, spans)]
        own = ([tally for cell, tally in tallies if cell == index] for index in (0, 1))
        return [reduce(operator.add, each).as_json() for each in own]

    assert by_cell(OneForAll(processes)) == by_cell(Cluster())
