"""`compare`, against exact answers and against `simulate`."""

import json
from itertools import product

import numpy as np
import pytest
from scipy import stats
from support import KEY, SIGMAS

import jaxbai as jb
from jaxbai.estimation.paired import paired_interval

BANDIT, GAME = jb.Bernoulli([0.5, 0.3]), {"horizon": 80, "budget": 6}


@pytest.mark.parametrize("trials", [1, 5, 30, 80])
def test_the_interval_holds_its_level_by_enumeration(trials):
    counts = np.array(
        [(a, b, trials - a - b) for a in range(trials + 1) for b in range(trials + 1 - a)]
    )
    _, low, high = np.transpose([paired_interval(a, b, trials) for a, b, _ in counts.tolist()])
    rng = np.random.default_rng(trials)
    for shape, _ in product([(1, 1, 1), (0.3, 0.3, 0.3), (0.3, 0.3, 10)], range(40)):
        chances = (rng.dirichlet(shape) + 1e-9) / (1 + 3e-9)
        covers = (low <= chances[0] - chances[1]) & (chances[0] - chances[1] <= high)
        assert stats.multinomial.pmf(counts[covers], trials, chances).sum() >= 0.95, chances


def test_with_many_trials_the_interval_is_the_normal_one():
    _, low, high = paired_interval(300_000, 200_000, 10**6)
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt((0.5 - 0.1**2) / 10**6), rel=0.01)


@pytest.mark.thorough
def test_the_pairs_are_the_trials_of_simulate(each_form):
    attacks = jb.NoAttack(), jb.Inflate(1)
    found = jb.compare(KEY, BANDIT, jb.UP(), attacks, **GAME, trials=21_000)
    first, second = (
        np.asarray(jb.simulate(KEY, BANDIT, jb.UP(), each, **GAME, trials=21_000).arm) == 0
        for each in attacks
    )
    assert (found.only_first, found.only_second) == (sum(first & ~second), sum(second & ~first))
    assert (found.first.share, found.second.share) == (first.mean(), second.mean())
    ones = np.arange(41)
    best, other = stats.binom.pmf(ones, 40, 0.5), stats.binom.pmf(ones, 40, 0.3)
    clean, attacked = (best @ np.sign(ones[:, None] - ones[None] - c) @ other / 2 for c in (0, 6))
    assert abs(found.difference - (clean - attacked)) < SIGMAS * (found.high - found.low) / 3.92


def test_like_sides_share_their_noise(command):
    line = "compare --means 0.5,0.3 --horizon 80 --budget 6 --learner up --attack inflate:target=1"
    same = json.loads(command(line, "--other-learner", "sh", "--json")[1])
    assert same["difference"] == same["only_first"] == 0 and same["second"]["learner"] == "sh"
    assert 100 * same["high"] < same["first"]["high"] - same["first"]["low"] + 0.001
    status, _, error = command(line)
    assert status == 2 and "--other-learner" in error


@pytest.mark.parametrize(
    ("learner", "message"), [(jb.UP(), "nothing to compare"), ([jb.UP()] * 3, "holds 3")]
)
def test_it_takes_a_pair(learner, message):
    with pytest.raises(jb.InputError, match=message):
        jb.compare(KEY, BANDIT, learner, jb.NoAttack(), **GAME)


@pytest.mark.thorough
def test_a_forgotten_budget_and_a_seen_pull_are_pointed_out(command):
    with pytest.warns(jb.InputWarning, match="No budget"):
        found = jb.compare(
            KEY, BANDIT, (jb.UP(), jb.SH()), jb.Inflate(1), horizon=80, sees_pull=True
        )
    assert "seeing each pull" in str(found)
    line = "compare --means 0.5,0.3 --horizon 80 --learner up --other-attack inflate:target=1"
    assert "No budget" in command(line)[2] and "No budget" not in command(line, "--budget", 0)[2]


@pytest.mark.thorough
def test_an_attack_that_was_searched_seeing_pulls_is_not_replayed_blind_unasked(command, tmp_path):
    bandit, game = jb.Bernoulli([0.6, 0.4]), {"horizon": 200, "budget": 10}
    found = jb.search_attack(KEY, bandit, jb.PSS(), **game, sees_pull=True)
    jb.save_attack(path := tmp_path / "seen.json", found.adversary, bandit, jb.PSS())
    for attack in (found.adversary, jb.load_attack(path)):
        for play in (jb.estimate, jb.simulate, jb.attack_value):
            with pytest.raises(jb.InputError, match="sees_pull=True"):
                play(KEY, bandit, jb.PSS(), attack, **game, trials=9)
        with pytest.raises(jb.InputError, match="sees_pull=True"):
            jb.compare(KEY, bandit, jb.PSS(), (jb.NoAttack(), attack), **game)
    line = f"compare --means 0.6,0.4 --horizon 200 --budget 10 --json --other-attack {path}"
    status, _, error = command(line)
    assert status == 2 and "--sees-pull" in error
    seen, blind = (json.loads(command(line, f)[1]) for f in ("--sees-pull", "--no-sees-pull"))
    assert seen["second"]["success"] == pytest.approx(found.estimate.success, abs=0.01)
    assert blind["second"]["low"] > seen["second"]["high"]
    spec = {"learners": "pss", "attacks": str(path), "bandits": {"means": [0.6, 0.4]}, **game}
    with pytest.warns(UserWarning, match="replays it blind"):
        jb.run_sweep(spec | {"trials": 9})
