"""The rule with learned values, and what a result says of how far to trust it."""

import json

import jax
import jax.numpy as jnp
import optax
import pytest
from references.own_players import Greedy, SecondBatch
from support import KEY, STORED, assert_close, assert_same_law

import jaxbai as jb
from jaxbai.adversaries.learned.by_value import ValueRule
from jaxbai.engine.simulation import make_game
from jaxbai.errors import SlowRun
from jaxbai.estimation.progress import Task
from jaxbai.goals import goal_for
from jaxbai.learners.foresight import known_numbers
from jaxbai.search.values import batch_rules
from jaxbai.search.worst_attack import searcher_for

MEANS, GAME = [0.4, 0.7, 0.3], {"horizon": 240, "budget": 14}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("is_gaussian", "rules"),
    [
        (False, {"sees_pull": True, "only": "up", "budget": 5}),
        (False, {"cost": "sum"}),
        (True, {"sees_pull": True, "budget": 5}),
    ],
)
def test_it_learns_which_batch_counts_and_both_engines_play_it_alike(is_gaussian, rules):
    """Where that batch is the whole game, the usual rules know what to do."""
    bandit = jb.Gaussian(MEANS, 0.5) if is_gaussian else jb.Bernoulli(MEANS)
    learner, rules = SecondBatch(batches=4), GAME | rules
    game = make_game(bandit, learner, jb.NoAttack(), **rules)
    searcher = searcher_for(KEY, game, goal_for(bandit, 0.0))
    *_, (rule, _) = batch_rules(
        game, searcher.aim, searcher.root, 0.25, lambda rules: rules[2], Task()
    )
    played = {name: x for name, x in rules.items() if name != "only"} | {"trials": 20_000}
    counts, steps = (
        jb.estimate(KEY, bandit, learner, rule, **played, engine=each)
        for each in ("counts", "steps")
    )
    assert_same_law(counts.arm_counts, steps.arm_counts)
    assert_close(counts.mean_spent, steps.mean_spent, rules["budget"] / 2, 20_000, 20_000)
    alone = jb.PSS(3, realised=True)
    known = jb.search_attack(KEY, bandit, alone, **rules | {"horizon": 60}, effort=0.1)
    print(counts.success, known)
    assert counts.success - known.estimate.success < (known.no_attack.success - counts.success) / 3


def test_a_stored_rule_is_saved_whole_and_refuses_another_kind_of_learner(tmp_path):
    bandit, rule = jb.Bernoulli(MEANS), jb.load_attack(STORED / "value_rule_attack_6.json")
    jb.save_attack(tmp_path / "rule.json", rule, bandit, SecondBatch(batches=4))
    assert isinstance(rule, ValueRule) and jb.load_attack(tmp_path / "rule.json") == rule
    for learner, why in ((jb.Thompson(4), "of your own"), (SecondBatch(batches=5), "4 batches")):
        with pytest.raises(jb.InputError, match=why):
            jb.estimate(KEY, bandit, learner, rule, **GAME)


@pytest.mark.thorough
def test_a_result_says_how_far_to_trust_it(command):
    line = "attack --means 0.6,0.4 --learner pss --horizon 200 --budget 10 --effort 0.1 --json"
    found = json.loads(command(line)[1])
    assert found["trials"] == 40_000 and not (found["is_optimal"] or found["was_gaining"])
    assert found["headroom"] == max(found["success"] - found["certificate"]["success"], 0) < 0.01


class Zeroing(jb.Trainable):
    eagerness: float

    def moves(self, state, view):
        zeroed = jnp.where(view.means == view.means.max(), -1.0, 0.0)
        return state, jnp.array([0, self.eagerness]), jnp.stack([0 * zeroed, zeroed])


@pytest.mark.thorough
def test_training_that_is_cut_short_was_still_gaining():
    players, game = (jb.Bernoulli([0.6, 0.4]), jb.UP()), {"horizon": 40, "budget": 40}
    options = {"start": Zeroing(-3.0), "optimizer": optax.adam(0.1), **game}
    brief, full = (jb.search_attack(KEY, *players, **options, effort=x) for x in (0.1, 0.4))
    assert brief.was_gaining and "effort 0.4" in brief.trust()
    assert not full.was_gaining and full.value > brief.value


@pytest.mark.parametrize("tool", ["attack --budget 1", "threshold", "plan", "design --budget 1"])
def test_a_bad_effort_is_refused(command, tool):
    game = "--horizon 100" * (tool != "plan") + " --learner pss" * ("design" not in tool)
    status, _, error = command(f"{tool} --means 0.6,0.4 {game} --effort 0")
    assert status == 2 and "effort is 0" in error


class Secretive(Greedy):
    """It keeps a draw of its own, and a sum that the draw leaks into."""

    def init(self, key, arms, horizon):
        return *super().init(key, arms, horizon), jax.random.uniform(key), jnp.float32(0)

    def update(self, state, key, arm, reward):
        return *super().update(state, key, arm, reward), state[2], state[3] + state[2]


def test_an_attack_never_reads_what_the_learner_drew_in_private():
    policy, model = Secretive()._policy(2), jb.Bernoulli([0.6, 0.4])._reward_model()
    state = policy.observe(policy.init(KEY, 2, 9), KEY, 1, jnp.float32(0.5))
    assert known_numbers(policy, model, jnp.int32(9))(state).tolist() == [0, 0.5, 0, 1]


@pytest.mark.thorough
@pytest.mark.filterwarnings("error::jaxbai.errors.SlowRun")
def test_a_search_warns_of_the_minutes_that_learning_values_will_take():
    players = jb.three_level(20, 0.4, 0.2), SecondBatch(batches=32)
    with pytest.raises(SlowRun, match="minutes"):
        jb.search_attack(KEY, *players, horizon=5_000, budget=30)
