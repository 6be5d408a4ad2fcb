"""Other reward laws and adversaries, cheats, and users' own classes."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import ALARM, KEY, ROOT, assert_close, assert_law

import jaxbai as jb
from jaxbai.adversaries.base import Shifts
from jaxbai.catalogue.names import attack_named, learner_named


class Summing(jb.Learner):
    """Pulls at random, and names as its "arm" a code for what it saw."""

    def init(self, key, arms, horizon):
        return jnp.zeros(arms), jnp.float32(1), jnp.float32(0)

    def select(self, state):
        return jnp.full_like(state[0], 1 / len(state[0]))

    def update(self, state, key, arm, reward):
        return (
            state[0].at[arm].add(reward),
            jnp.minimum(state[1], reward),
            jnp.maximum(state[2], reward),
        )

    def recommend(self, state, key):
        return jnp.where((state[1] < 0) | (state[2] > 1), 2, jnp.where(state[0].sum() > 0, 1, 0))


class Cheat(jb.Adversary):
    """Asks for far too much, in every way that it can."""

    style: int

    def corrupt(self, state, key, view):
        guess = jax.random.categorical(
            jnp.where(self.style == 3, view._reward_stream.key(), key), jnp.log(view.probabilities)
        )
        wild = jnp.array(
            [[1e9, jnp.inf, 7], [-jnp.inf, jnp.nan, -3], [0.25, 0.25, 0.25], [1, 0, 0], [1, 0, 0]]
        )
        arms = jnp.where(self.style >= 3, guess, jnp.where(self.style == 2, 0, jnp.arange(3)))
        return state, Shifts(arms, wild[self.style])


def cheated(style, means, horizon, budget, **rules):
    players = jb.Bernoulli(means), Summing(), Cheat(style)
    return jb.estimate(KEY, *players, horizon=horizon, budget=budget, trials=20_000, **rules)


@pytest.mark.parametrize("style", range(3))
def test_a_cheat_cannot_overspend_or_leave_the_unit_interval(style):
    found = cheated(style, [0.5, 0.5, 0.9], 30, 3.6)
    assert 3 <= found.max_spent <= 3.6 and found.arm_counts[2] == 0


@pytest.mark.parametrize("style", [3, 4])
def test_a_cheat_cannot_foresee_a_random_pull_unless_the_game_shows_it(style):
    assert_law(cheated(style, [0, 0, 0], 1, 1).arm_counts, [2 / 3, 1 / 3, 0])
    found = cheated(style, [0, 0, 0], 1, 1, sees_pull=True)
    assert found.sees_pull and found.arm_counts[1] == found.trials


@pytest.mark.thorough
def test_fractions_are_charged_exactly():
    def spent(shift, horizon, budget):
        players = (
            jb.Ratings([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [0.25, 0.5, 0.75]),
            Summing(),
            jb.Promote(0, shift),
        )
        return jb.estimate(
            KEY, *players, horizon=horizon, budget=budget, trials=9, cost="sum"
        ).mean_spent

    assert spent(0.125, 100, 2) == 5 * 3 * 0.125
    assert spent(1, 100, 1e3) == 100 * (0.75 + 0.5 + 0.75)
    assert spent(1e-4, 20_000, 1e9) == 6
    assert spent(0.1, 100, 0.3) == 0.3
    assert spent(0.2, 100, 6) == 6


@pytest.mark.thorough
def test_decimal_rewards_tie():
    """The first arm's total is 0.1 + 0.1. It beats the second's 0, and ties with its 0.2."""
    bandit = jb.Ratings([[0, 1, 0], [3, 0, 2]], [0, 0.1, 0.2])
    found = jb.estimate(KEY, bandit, jb.UP(), jb.NoAttack(), horizon=4)
    assert_law(found.arm_counts, [0.36 + 0.48 / 2, 0.48 / 2 + 0.16])


@pytest.mark.parametrize(
    ("base", "method"), [(jb.UP, "recommend"), (jb.UCBE, "select"), (jb.Coupling, "corrupt")]
)
def test_an_override_that_would_be_ignored_is_refused(base, method):
    with pytest.raises(jb.InputError, match=f"overrides {method}"):
        type("Mine", (base,), {method: lambda self: 0})()


def test_a_module_of_the_same_name_is_not_mistaken_for_the_one_beside_a_spec(tmp_path):
    for u in (2, 8):
        (tmp_path / str(u)).mkdir()
        source = f"import jaxbai\nclass Mine(jaxbai.UP):\n    u: int = {u}\n"
        (tmp_path / str(u) / "twin.py").write_text(source)
    assert learner_named("twin.Mine", tmp_path / "2").u == 2
    with pytest.raises(jb.InputError, match="rename one"):
        learner_named("twin.Mine", tmp_path / "8")


def test_a_traced_exploration_rate_is_checked():
    assert jax.vmap(lambda a: jb.UCBE(a).is_sound(2, 9))(jnp.array([1, -1, jnp.nan])).tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.thorough
def test_seeing_the_pull_makes_pss_as_cheap_to_attack_as_a_schedule():
    players = jb.Bernoulli([1, 0.5, 0.5, 0.5]), jb.PSS(4), jb.Drag(0.75)
    blind, seeing = (
        jb.estimate(KEY, *players, horizon=400, budget=400, trials=4_000, sees_pull=s)
        for s in (False, True)
    )
    assert blind.mean_spent == 300
    assert_close(seeing.mean_spent, 75, 0.75 * np.sqrt(400 * 3 / 16), seeing.trials)


def rewards_of(bandit):
    draw = jax.vmap(lambda key: bandit.draw(key, jnp.arange(bandit.arms)))
    return np.asarray(jax.jit(draw)(jax.random.split(KEY, 20_000)))


@pytest.mark.thorough
def test_the_reward_laws():
    ratings = jb.Ratings([[1, 2, 5], [0, 3, 0]], [1, 0.5, 0])
    assert ratings.means.tolist() == [0.25, 0.5]
    drawn = rewards_of(ratings)
    assert_law([(drawn[:, 0] == value).sum() for value in (1, 0.5, 0)], [1 / 8, 2 / 8, 5 / 8])
    assert (drawn[:, 1] == 0.5).all()
    drawn = rewards_of(jb.Beta([0.3, 1.0], 4))
    assert (
        stats.kstest(drawn[:, 0], stats.beta(1.2, 2.8).cdf).pvalue > ALARM
        and (drawn[:, 1] == 1).all()
    )


def test_a_custom_sampler_is_checked_against_its_means():
    def sample(key):
        return jax.random.uniform(key, (2,)) ** jnp.array([1, 2])

    np.testing.assert_allclose(
        rewards_of(jb.Custom(sample, [1 / 2, 1 / 3])).mean(0), [1 / 2, 1 / 3], atol=0.011
    )
    with pytest.raises(jb.InputError, match=r"rewards average 0\.33"):
        jb.Custom(sample, [1 / 2, 1 / 4])
    with pytest.raises(jb.InputError, match="from 0 to 1"):
        jb.Custom(lambda key: 2 * sample(key), [1, 2 / 3])


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"select": lambda self, state: 0}, "one number for each of 5 arms"),
        ({"select": lambda self, state: state[0] if state[1] else -state[0]}, "jnp.where"),
        ({"select": lambda self, state: np.random.dirichlet([1] * 5)}, "from its key alone"),
        ({"select": lambda self, state: state[0] + 1}, "sum to 1"),
        ({"update": lambda self, state, key, arm, reward: state[:2]}, "keep the state's shapes"),
        ({"recommend": lambda self, state: 0}, "recommend failed with TypeError"),
        ({"recommend": lambda self, state, key: jnp.argmax(state[0])}, "order of the arms"),
    ],
)
def test_the_conformance_check_names_the_fault(methods, message):
    with pytest.raises(jb.InputError, match=message):
        jb.check_learner(type("Faulty", (Summing,), methods)())


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda self, state, key, view: -view.rewards, "return a pair"),
        (lambda self, state, key, view: (state, -1.0), "one number for each"),
        (lambda self, state, key, view: (view.step, view.rewards), "keep the state's shapes"),
        (lambda self, state, key, view: (state, view.rewards / view.means), "NaN"),
    ],
)
def test_the_conformance_check_names_an_adversarys_fault(corrupt, message):
    with pytest.raises(jb.InputError, match=message):
        jb.check_adversary(type("Faulty", (jb.Adversary,), {"corrupt": corrupt})())


@pytest.mark.thorough
def test_the_built_in_classes_conform():
    """`engine/test_strict.py` checks every learner without playing it."""
    for name in ("funnel", "cr", "thompson"):
        jb.check_learner(learner_named(name))
    for name in ("coupling", "promote:target=1"):
        jb.check_adversary(attack_named(name))


def test_only_learners_are_imported():
    with pytest.raises(jb.InputError, match="not a subclass"):
        learner_named("pathlib.Path")
    with pytest.raises(jb.InputError, match="can't be imported"):
        learner_named("no_such_module.Learner")


@pytest.mark.thorough
def test_the_docs_own_classes_run_in_a_sweep_and_under_the_search(command, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    learner, adversary = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[2:5:2]
    assert max(learner.count("\n"), adversary.count("\n")) < 30
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(learner + adversary)
    game = {"horizon": 120, "budget": 8, "trials": 20_000, "bandits": [{"means": [0.4, 0.7, 0.3]}]}
    table = jb.run_sweep(
        game | {"learners": ["mine.Greedy:explore=0.3"], "attacks": ["none", "mine.Ambush"]}
    )
    assert table.high[1] < table.low[0] and 0 < table.max_spent[1] <= 8
    line = "attack --means 0.4,0.7,0.3 --horizon 120 --budget 8 --json --trials 2e4 --learner"
    found = json.loads(command(line, "mine.Greedy:explore=0.3")[1])
    assert found["high"] < table.low[0] and found["low"] < found["coupling"]["high"]
