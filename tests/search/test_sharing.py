"""Games that share a compilation keep their laws."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support import KEY, assert_close, assert_same_law

import jaxbai as jb
from jaxbai.engine.simulation import make_game
from jaxbai.estimation.runner import shape_of
from jaxbai.goals import goal_for
from jaxbai.search.arena import families
from jaxbai.search.family import Candidate
from jaxbai.search.worst_attack import searcher_for

BANDIT = jb.Bernoulli([0.3, 0.6, 0.45, 0.5, 0.45])


@pytest.mark.thorough
@given(st.integers(2, 300), st.integers(10**4, 2 * 10**9), st.integers(0, 3))
def test_the_host_s_phase_lengths_are_the_engine_s(arms, horizon, kind):
    parts = [jb.SR(), jb.SH(), jb.Funnel(), jb.PSS(3)][kind].parts(2 + arms % 3 * 149)
    assert parts.host_lengths(horizon).tolist() == parts.lengths(np.int32(horizon)).tolist()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("learners", "rules", "options"),
    [
        ([jb.SR(), jb.SH()], {}, {}),
        ([jb.PSS(cumulative=True), jb.PSS(5)], {}, {"target": 2}),
        ([jb.Thompson(3)], {"sees_pull": True}, {}),
        ([jb.PSS(), jb.Funnel(), jb.PSS(cumulative=True)], {"sees_pull": True}, {}),
    ],
)
def test_one_shape_plays_each_learner_and_attack_by_its_own_law(learners, rules, options):
    rng, shapes, setting = np.random.default_rng(0), set(), {"horizon": 90, "budget": 4.5}
    for learner in learners:
        game = make_game(
            BANDIT, learner, jb.NoAttack(), **setting, **rules, only="up" if rules else None
        )
        searcher = searcher_for(KEY, game, goal_for(BANDIT, 0, **options))
        kinds = (f.starts() for kind in families(game, searcher.aim) for f in kind)
        attacks = [jb.Coupling(), *(starts[rng.integers(len(starts))] for starts in kinds)]
        for attack in (each for each in attacks if each.has_plans):
            candidate = Candidate(None, attack, not isinstance(attack, jb.Coupling))
            attacked, root = searcher.attacked(candidate), searcher.fresh_stream()
            shapes.add(shape_of(searcher.job(attacked, root, 0, 1).game))
            shared = searcher.estimate(attacked, 200_000, root)
            players = BANDIT, learner, searcher.adversary(candidate)
            steps = jb.estimate(KEY, *players, **setting, **rules, engine="steps", trials=50_000)
            assert_same_law(shared.arm_counts, steps.arm_counts)
            assert_close(shared.mean_spent, steps.mean_spent, 2.25, shared.trials, steps.trials)
    assert len(shapes) == 1
