"""How the drivers use an accelerator. Its form of the engines runs here on any device.

`pytest --accelerator-form` runs any other test in that form.
"""

import time

import jax
import numpy as np
import optax
import pytest
from support import KEY, REFERENCE, assert_matches_row, assert_same_law, bandit_of

import jaxbai as jb
from jaxbai.catalogue.names import attack_named, learner_named
from jaxbai.engine import tiles
from jaxbai.engine.simulation import make_game
from jaxbai.estimation import runner
from jaxbai.estimation.runner import Job, host_stream, run_jobs
from jaxbai.xla import form

pytestmark = pytest.mark.usefixtures("accelerator_form")


def jobs_of(*trials):
    players = jb.Bernoulli([0.6, 0.5, 0.4]), jb.UP(), jb.Coupling()
    return [
        Job(make_game(*players, horizon=90 + 300 * cell, budget=2), host_stream(KEY), 0, count)
        for cell, count in enumerate(trials)
    ]


@pytest.fixture
def calls(monkeypatch):
    """How many tiles each call plays on a large device. Every trial names arm 0."""
    played = []

    def kernel(games, tile, count):
        played.append(len(tile.start))
        outputs = (tile.stop - tile.start)[:, None] * np.array([1, 0, 0, 0])
        return {"outputs": outputs}

    monkeypatch.setattr(runner, "chunk_kernel", lambda *_: kernel)
    monkeypatch.setattr(tiles, "tiles_abreast", lambda *_: 1_024)
    return played


@pytest.mark.parametrize("trials", [1, 35_000, 2_048 * 65, 2**21 + 1])
def test_a_call_plays_at_most_twice_the_tiles_that_it_needs(trials, calls):
    [(_, tally)] = run_jobs(jobs_of(trials))
    assert tally.trials == trials and sum(calls) <= 2 * -(-trials // 2_048)


def test_a_sweep_fills_the_device_with_many_cells(calls):
    assert len(list(run_jobs(jobs_of(*[10_000] * 200)))) == 200
    assert calls == [1_024]


@pytest.mark.parametrize(("chunk_trials", "most"), [(1, 1), (10_000, 4), (10**9, 512)])
def test_chunk_trials_bounds_a_chunk(chunk_trials, most, calls):
    list(run_jobs(jobs_of(10**6), chunk_trials=chunk_trials))
    assert set(calls) == {most}


@pytest.mark.thorough
def test_many_threads_put_at_most_two_chunks_on_the_device(monkeypatch):
    jobs, wait, flying, counts = jobs_of(2_048), jax.block_until_ready, [], []

    def slowly(sums):
        flying.append(None)
        counts.append(len(flying))
        time.sleep(0.2)
        flying.pop()
        return wait(sums)

    monkeypatch.setattr(jax, "block_until_ready", slowly)
    assert len([*runner.in_threads(lambda _: [*run_jobs(jobs)], range(6), 6)]) == 6
    assert max(counts) <= 2


@pytest.mark.thorough
def test_a_trial_is_the_same_alone_and_beside_other_cells():
    jobs = jobs_of(3_000, 5_000)
    together = dict(run_jobs(jobs))
    for index, job in enumerate(jobs):
        [(_, alone)] = run_jobs([job], chunk_trials=1)
        assert alone.as_json() == together[index].as_json()


@pytest.mark.thorough
def test_the_paper_s_first_cell():
    row = REFERENCE["table_a1"][0]
    players = bandit_of(row), learner_named(row["learner"]), attack_named(row["attack"])
    game = {name: row[name] for name in ("horizon", "budget")}
    assert_matches_row(jb.estimate(KEY, *players, **game, trials=100_000), row)


@pytest.mark.thorough
def test_gaussian_arms_in_bands_and_stages(monkeypatch):
    """Forty arms are drawn several rows at a time. The answer is that of the CPU's steps engine."""
    monkeypatch.setattr(runner, "_SHORT_RUN", 0)
    players = KEY, jb.Gaussian(np.linspace(0, 2, 40)), jb.PSS(8, realised=True), jb.Promote(35, 1)
    game = {"horizon": 160, "budget": 50, "trials": 8_192}
    found = jb.estimate(*players, **game)
    monkeypatch.undo()
    assert_same_law(found.arm_counts, jb.estimate(*players, **game, engine="steps").arm_counts)


@pytest.mark.thorough
def test_a_search_with_its_restarts_side_by_side_reaches_the_best_known_attack():
    bandit, game = jb.Bernoulli([0.6, 0.5, 0.3]), {"horizon": 200, "budget": 6}
    strike = jb.Mixing([[0, 0], [1, 0]], [1, 0, 0], [0, 1, 1])
    by_hand = jb.estimate(KEY, bandit, jb.PSS(3), strike, **game)
    options = {"objective": "gap", "adaptive": False, "optimizer": optax.rmsprop(0.1)}
    found = jb.search_attack(KEY, bandit, jb.PSS(3), **game, **options)
    assert len(found.curves["score"]) == 2
    assert found.estimate.mean_gap > by_hand.mean_gap - 0.002


@pytest.mark.thorough
@pytest.mark.parametrize("learner", [jb.SH(), jb.Funnel()], ids=repr)
def test_a_short_run_plays_the_trials_of_a_long_one(learner, monkeypatch):
    """It has one stage, and the long one has several."""

    def outputs():
        players = jb.Bernoulli(np.linspace(0.5, 0.3, 20)), learner, jb.Ones()
        found = jb.estimate(KEY, *players, horizon=900, budget=200, trials=2_048)
        return found.arm_counts.tolist()

    assert len(form.stages(learner.sizes(20)[:-1])) > 1
    short = outputs()
    monkeypatch.setattr(runner, "_SHORT_RUN", 0)
    assert outputs() == short
