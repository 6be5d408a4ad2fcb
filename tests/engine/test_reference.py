"""Both engines against an independent simulator's figures."""

import pytest
from support import KEY, REFERENCE, assert_close, assert_matches_row, bandit_of

import jaxbai as jb
from jaxbai.catalogue.names import attack_named, learner_named


@pytest.mark.parametrize(
    ("engine", "trials"),
    [("counts", 400_000), pytest.param("steps", 6_000, marks=pytest.mark.thorough)],
)
@pytest.mark.parametrize("row", REFERENCE["table_a1"] + REFERENCE["mid_phase"])
def test_row(row, engine, trials):
    players = bandit_of(row), learner_named(row["learner"]), attack_named(row["attack"])
    game = {name: row[name] for name in ("horizon", "budget")}
    found = jb.estimate(KEY, *players, **game, trials=trials, engine=engine)
    assert found.engine == engine
    assert_matches_row(found, row)


@pytest.mark.parametrize(
    ("row", "engine", "trials"),
    [
        *((row, "counts", 400_000) for row in REFERENCE["phased"]),
        (REFERENCE["phased"][1], "steps", 6_000),
    ],
)
@pytest.mark.thorough
def test_phased_row(row, engine, trials):
    players = bandit_of(row), learner_named(row["learner"]), attack_named(row["attack"])
    game = {name: row[name] for name in ("horizon", "budget", "sees_pull")}
    found, success = (
        jb.estimate(KEY, *players, **game, trials=trials, engine=engine),
        row["success"],
    )
    print(f"{found.success:.4f} for {success:.4f}")
    assert_close(found.success, success, (success * (1 - success)) ** 0.5, trials, row["trials"])
