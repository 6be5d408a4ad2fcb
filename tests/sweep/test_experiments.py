"""Sweeps for a paper: Gaussian arms, priors, checkpoints, and a grid for each bandit."""

import json
import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import KEY, ROOT, STORED, assert_law

import jaxbai as jb
from jaxbai.sweep.spec import read_spec

EXPERIMENTS = ROOT / "experiments"
SPEC = {"learners": "up", "horizon": 20, "budget": 1, "attacks": "drag:shift=0.5", "trials": 20_000}
NEAR = {"name": "near", "means": [1_000.5, 1_000], "sd": 2}
FAR = {"name": "far", "means": [1, -1], "sd": [3, 4], "horizon": [10, 50], "budget": 4}


def test_each_bandit_has_its_own_grid_which_may_only_grow(tmp_path):
    table = jb.run_sweep(SPEC | {"bandits": [NEAR, FAR]}, tmp_path)
    assert table[["horizon", "budget"]].values.tolist() == [[20, 1], [10, 4], [50, 4]]
    # The budget lowers the better arm's total, as far as its block goes.
    for row, z in zip(table.itertuples(), (4 / 80**0.5, 7.5 / 125**0.5, 46 / 25), strict=True):
        assert_law([row.successes, row.trials - row.successes], stats.norm.cdf([z, -z]))
    grown = jb.run_sweep(SPEC | {"bandits": [NEAR | {"horizon": [20, 50]}, FAR]}, tmp_path)
    pd.testing.assert_frame_equal(grown.drop(1).reset_index(drop=True), table)
    with pytest.raises(jb.InputError, match="horizon had '50' for 'near'"):
        jb.run_sweep(SPEC | {"bandits": [NEAR, FAR]}, tmp_path)
    for change in ({"sd": 3}, {"means": [1_000.500001, 1_000]}):
        with pytest.raises(jb.InputError, match="'near' have changed"):
            jb.run_sweep(SPEC | {"bandits": [NEAR | change | {"horizon": [20, 50]}, FAR]}, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_folder_takes_new_kinds_of_bandit(version, tmp_path):
    shutil.copytree(STORED / f"sweep_{version}", tmp_path, dirs_exist_ok=True)
    before, spec = jb.load_results(tmp_path), tomllib.loads((tmp_path / "spec.toml").read_text())
    spec["bandits"].append({"beta_prior": [2, 1, 1], "horizon": 30, "budget": 0})
    after = jb.run_sweep(spec, tmp_path)
    pd.testing.assert_frame_equal(after[before.columns][:2], before, check_dtype=False)
    assert after.horizon.tolist() == [200, 200, 30, 30]
    assert ((after.gap_low < after.mean_gap) & (after.mean_gap < after.gap_high)).all()
    with pytest.raises(jb.InputError, match="checkpoints was"):
        jb.run_sweep(spec | {"checkpoints": [10]}, tmp_path)


def test_a_folder_of_format_3_opens_and_grows(tmp_path, command):
    shutil.copytree(STORED / "sweep_3", tmp_path, dirs_exist_ok=True)
    before, spec = jb.load_results(tmp_path), tomllib.loads((tmp_path / "spec.toml").read_text())
    pd.testing.assert_frame_equal(jb.run_sweep(spec, tmp_path), before)
    assert before.time.tolist() == [20, 40, 20, 40, 60] and before.max_spent.count() == 2
    changed = [spec["bandits"][0] | {"normal_prior": [4, 1, 2]}, *spec["bandits"][1:]]
    with pytest.raises(jb.InputError, match="have changed"):
        jb.run_sweep(spec | {"bandits": changed}, tmp_path)
    assert "along_time.png" in command("plot --show mean_gap", tmp_path)[1]
    assert len(command("table", tmp_path)[1].splitlines()) == 9
    figure = jb.plots.curves(before, "time", show="mean_gap")
    assert figure.get_ylabel() == "Mean gap of the favourite so far"
    assert figure.lines[0].get_ydata().tolist() == before.mean_gap[:2].tolist()


@pytest.mark.thorough
def test_a_sweep_has_the_checkpoints_of_an_estimate_however_it_was_resumed(tmp_path):
    prior = jb.Prior([jb.Gaussian([0.5, 0, 0.2]), jb.Gaussian([0, 1, 0.1])])
    spec = SPEC | {"learners": "sh", "bandits": [prior], "checkpoints": [12, 30]}
    jb.run_sweep(spec | {"trials": 3_000}, tmp_path)
    table = jb.run_sweep(spec, tmp_path)
    game = {"horizon": 20, "budget": 1, "trials": 20_000, "checkpoints": [12, 20]}
    found = jb.estimate(KEY, prior, jb.SH(), jb.Drag(0.5), **game)
    for name, column in found.checkpoints.columns().items():
        assert table[name].tolist() == pytest.approx(column, rel=1e-4)


@pytest.mark.thorough
def test_the_flags(command):
    line = "run --learner up --horizon 20 --trials 20000 --means 1000.5,1000 --sd 2"
    found = json.loads(command(f"{line} --checkpoints 20 --json")[1])
    assert_law(found["arm_counts"], stats.norm.cdf([5 / 80**0.5, -5 / 80**0.5]))
    assert found["gap_high"] == pytest.approx(0.5 * (1 - found["low"]))
    assert found["checkpoints"]["success"] == [found["success"]]
    printed = command(f"{line} --checkpoints 20")[1]
    assert "1000.5" in printed and "favourite so far" in printed
    assert "varies" in command("run --learner up --horizon 20 --beta-prior 2,1,1")[1]
    for bad, cause in (("--concentration 3", "give one"), ("--fake-clicks 3", "0 and 1")):
        status, _, error = command(f"{line} {bad}")
        assert status == 2 and cause in error


def test_the_set_ups_of_audibert_bubeck_and_munos_are_as_hard_as_their_horizons():
    """The paper says that it takes each horizon to be about H₁, and the last one twice that too."""
    spec = read_spec(EXPERIMENTS / "audibert.toml")
    assert [bandit.arms for bandit in spec.bandits.values()] == [20, 20, 4, 6, 15, 20, 30]
    for name, bandit in spec.bandits.items():
        gaps = 0.5 - bandit.exact_means()[1:]
        hardness = np.sum(np.append(gaps, gaps.min()) ** -2.0)
        assert 0.3 < float(spec.horizons[name][0]) / hardness < 3.5


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("show", ["success", "failure", "mean_gap"])
def test_a_table_compiles(show, tmp_path):
    table = jb.load_results(STORED / "sweep_3")
    table = pd.concat([table, table.assign(learner="sure", success=1.0, high=1.0)])
    body = jb.plots.latex_table(table, show=show)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "table.tex").write_text(rf"{start}{body}\end{{document}}", "utf-8")
    line = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "table.tex"]
    assert subprocess.run(line, cwd=tmp_path, capture_output=True).returncode == 0
