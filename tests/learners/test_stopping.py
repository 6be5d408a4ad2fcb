"""Learners that stop, against exact laws, the reference and published stopping times."""

from collections import Counter
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from stopping_study import soundness
from support import ALARM, KEY, REFERENCE, assert_close, assert_law

import jaxbai as jb
from jaxbai.catalogue.names import learner_named, name_of
from jaxbai.evidence import any_sampling, equal_chances as even_test
from jaxbai.evidence.pairs import Shown

MEANS, BATCH, HORIZON, CONFIDENCE = (0.7, 0.3), 8, 24, 0.4


class Even(jb.Batched):
    def allocate(self, key, seen):
        return jnp.full(2, 0.5)


def exact_law(equal_chances):
    """The chance of each stop, as its pulls and its arm, with the host's test after each batch."""
    batch = {
        (n, first, second): stats.binom.pmf(
            [n, first, second], [BATCH, n, BATCH - n], [0.5, *MEANS]
        )
        for n in range(BATCH + 1)
        for first, second in product(range(n + 1), range(BATCH - n + 1))
    }
    batch, playing, law = {k: x.prod() for k, x in batch.items()}, {(0, 0, 0): 1.0}, Counter()
    for pulls in range(BATCH, HORIZON + 1, BATCH):
        reached = Counter()
        for (state, chance), (more, further) in product(playing.items(), batch.items()):
            reached[tuple(a + b for a, b in zip(state, more, strict=True))] += chance * further
        playing = {}
        for (n, *totals), chance in reached.items():
            if (arm := winner([n, pulls - n], totals, equal_chances)) is None:
                playing[n, *totals] = chance
            else:
                law[pulls, arm] += chance
    return law


def winner(pulls, totals, equal_chances):
    arms = Shown(np.array(totals) * 1.0, np.subtract(pulls, totals) * 1.0)
    leader = np.where(arms.pulls > 0, arms.shares()[0], -1).argmax()
    pair = [Shown(*(each[[arm]] for each in arms)) for arm in (leader, 1 - leader)]
    if equal_chances:
        pair = [Shown(*map(combined, *pair)) for combined in (np.add, np.subtract)]
    [evidence] = (even_test if equal_chances else any_sampling).log_evidence(*pair, None)
    return leader if evidence >= np.log(2 / (1 - CONFIDENCE)) else None


@pytest.mark.thorough
@pytest.mark.parametrize("equal_chances", [True, False], ids=["race", "stopping"])
def test_both_engines_have_the_exact_law_of_stops(equal_chances):
    learner = jb.Race(CONFIDENCE) if equal_chances else jb.Stopping(Even(batches=3), CONFIDENCE)
    law, ends = exact_law(equal_chances), list(product(range(BATCH, HORIZON + 1, BATCH), (0, 1)))
    chances = [law[end] for end in ends]
    for engine in ("counts", "steps"):
        players = KEY, jb.Bernoulli(MEANS), learner, jb.NoAttack()
        found = jb.simulate(*players, horizon=HORIZON, trials=100_000, engine=engine)
        counts = [
            np.sum(found.stopped & (found.pulls == n) & (found.arm == arm)) for n, arm in ends
        ]
        assert_law([*counts, np.sum(~found.stopped)], [*chances, 1 - sum(chances)])
        assert (np.asarray(found.pulls)[~np.asarray(found.stopped)] == HORIZON).all()
    summed = jb.estimate(*players, horizon=HORIZON, trials=100_000, engine="steps")
    assert summed.mean_pulls == pytest.approx(np.mean(np.asarray(found.pulls)))
    assert summed.stopped_wrong == pytest.approx(np.mean(found.stopped & (found.arm == 1)))


@pytest.mark.thorough
@pytest.mark.parametrize("row", REFERENCE["race"])
def test_a_race_needs_no_more_pulls_than_the_reference(row):
    players = jb.Bernoulli(row["means"]), jb.Race(row["confidence"], row["tolerate"]), jb.NoAttack()
    found = jb.estimate(KEY, *players, horizon=10**7, trials=8_192)
    assert found.stopped == 1 and found.mean_pulls <= 1.03 * row["mean_pulls_at_most"]
    assert found.stopped_wrong <= 1 - row["confidence"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("means", "published"), [([0.5, 0.45, 0.43, 0.4], 4_052), ([0.3, 0.21, 0.2, 0.19, 0.18], 1_406)]
)
def test_top_two_sampling_is_near_track_and_stop(means, published):
    learner = jb.Stopping(jb.TopTwo(), 0.9, threshold="literature")
    found = jb.estimate(
        KEY, jb.Bernoulli(means), learner, jb.NoAttack(), horizon=10**5, trials=1_024
    )
    assert found.stopped == 1 and 0.8 * published < found.mean_pulls < 1.2 * published


@pytest.mark.thorough
@pytest.mark.parametrize("kind", range(len(soundness.KINDS)))
def test_wrong_stops_on_random_games(kind):
    """`python -m stopping_study soundness` plays a hundred, and searches for an attack on each."""
    games = [soundness.random_game(kind + len(soundness.KINDS) * turn) for turn in range(2)]
    for turn, game in enumerate(games):
        searched = [game.searched_attack()] if kind == 1 and not turn else []
        limit = stats.binom.isf(ALARM, soundness.TRIALS, game.risk) / soundness.TRIALS
        for attack in (soundness.SWAP, *searched):
            assert game.wrong_stops(attack, game.rules["budget"]) <= limit


@pytest.mark.thorough
def test_the_search_aims_at_a_wrong_or_a_late_stop():
    players = KEY, jb.Bernoulli([0.5, 0.4]), jb.Stopping(jb.TopTwo(batches=6))
    game = {"horizon": 3_600, "budget": 100, "sees_pull": True, "flips_only": True}
    plain = jb.estimate(*players, soundness.SWAP, horizon=3_600, budget=100, sees_pull=True)
    wrong, late = (
        jb.search_attack(*players, **game, objective=aim, trials=20_000)
        for aim in ("wrong_stop", "late_stop")
    )
    assert wrong.value == wrong.estimate.stopped_wrong > max(0.5, plain.stopped_wrong - 0.02)
    assert late.estimate.mean_pulls > 1.2 * late.no_attack.mean_pulls
    with pytest.raises(jb.InputError, match="needs a learner that stops"):
        jb.search_attack(*players[:2], jb.PSS(), **game, objective="late_stop")


def test_a_stop_after_each_pull_comes_when_the_verdict_first_settles():
    rng = np.random.default_rng(0)
    experiment = jb.Experiment(jb.Stopping(jb.UCBE(), 0.9, tolerate=1), 3, 5_000, seed=0)
    while not experiment.done:
        before = experiment.standings()
        arm = experiment.select()
        experiment.update(arm, rng.beta(*[(2, 4), (9, 1), (1, 4)][arm]))
    after = experiment.standings()
    settled = [jb.verdict(x.pulls, x.total, 1, 0.9).settled for x in (before, after)]
    assert settled == [False, True] and experiment.recommend() == 1 and experiment.pulls < 500


@pytest.mark.thorough
def test_an_adversary_pays_nothing_after_a_stop_and_own_stops_count():
    class Brief(Even):
        def stops(self, seen):
            return seen.step >= 40

    players = KEY, jb.Bernoulli(MEANS), Brief(batches=10), jb.Inflate(1)
    for engine in ("counts", "steps"):
        found = jb.estimate(*players, horizon=100, budget=100, engine=engine, trials=4_096)
        assert (found.mean_pulls, found.stopped) == (40, 1)
        assert_close(found.mean_spent, 40 * 0.7, 3, found.trials)


@pytest.mark.thorough
def test_traced_settings_names_and_bad_input():
    def pulls(tolerate):
        players = jb.Bernoulli(MEANS), jb.Race(tolerate=tolerate), jb.NoAttack()
        return jb.run_trial(KEY, *players, horizon=10**5)

    found = jax.vmap(pulls)(jnp.array([1.0, 100.0, -1.0]))
    assert 0 < found.pulls[0] < found.pulls[1] and found.arm.tolist() == [0, 0, -1]
    for name in ("race:tolerate=100", "toptwo:batches=4/stopping:confidence=0.9"):
        assert name_of(learner_named(name)) == name
    for make in (lambda: jb.Race(1), lambda: jb.Race(tolerate=-1), lambda: jb.Stopping(jb.Race())):
        with pytest.raises(jb.InputError):
            make()


@pytest.mark.thorough
def test_sweeps_plots_and_plans_report_stops(command, tmp_path):
    spec = dict(learners=["race", "race:tolerate=20"], horizon=[300, 10**5], trials=4_096)
    table = jb.run_sweep(spec | dict(bandits=[dict(means=[0.5, 0.4])]), tmp_path)
    players = KEY, jb.Bernoulli([0.5, 0.4]), jb.Race(tolerate=20), jb.NoAttack()
    found = jb.estimate(*players, horizon=10**5, trials=4_096)
    [row] = table[(table.horizon == 10**5) & (table.learner != "race")].itertuples()
    assert (row.mean_pulls, row.stopped) == (found.mean_pulls, found.stopped)
    drawn = jb.plots.curves(table, "horizon", show="mean_pulls")
    assert any(found.mean_pulls in line.get_ydata() for line in np.ravel(drawn)[0].lines)
    assert command("plot", tmp_path)[0] == 0
    assert any("pulls" in path.name for path in (tmp_path / "figures").iterdir())
    assert "that is a cap" in command("plan --means 0.5,0.3 --learner race")[1]


def test_an_estimate_counts_its_stops():
    players = jb.Bernoulli([0.9, 0.1]), jb.Race(), jb.NoAttack()
    found = jb.estimate(KEY, *players, horizon=10**4, trials=1_000)
    assert "It stopped in 1,000 of them, and wrongly in 0," in str(found)
