"""Each result has an identity: it counts once, a correction replaces it, and it can be undone."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import CASES, STORED

import jaxbai as jb


class Live:
    """An experiment on the command line."""

    def __init__(self, command, folder):
        self.command, self.folder, self.state = command, folder, folder / "s.json"

    def run(self, step, *more, refusal=None):
        before = self.state.read_bytes() if self.state.exists() else None
        status, out, error = self.command(f"live {step} --json", self.state, *more)
        if refusal is not None:
            assert status == 2 and refusal in error and self.state.read_bytes() == before, error
            return None
        assert status == 0, error
        found = json.loads(out)
        return found | {"results": [(x["total"], x["pulls"]) for x in found["standings"]]}

    def start(self, learner="race:tolerate=1000", horizon=10**6, arms="A,B"):
        self.run(f"start --arms {arms} --seed 0 --learner {learner} --horizon {horizon}")
        return self

    def next(self, pulls):
        self.run(f"next --pulls {pulls}", "--out", path := self.folder / "batch.csv")
        self.batch = pd.read_csv(path)
        path.unlink()
        return self.batch.groupby("arm").size().rename("pulls").reset_index()

    def report(self, table, flags="", refusal=None):
        table.to_csv(self.folder / "report.csv", index=False)
        return self.run(f"report {flags}", self.folder / "report.csv", refusal=refusal)


@pytest.fixture
def live(command, tmp_path):
    return Live(command, tmp_path)


def results(*tables):
    sums = pd.concat(tables).groupby("arm")[["total", "pulls"]].sum()
    return [*map(tuple, sums.to_numpy().tolist())]


@pytest.mark.parametrize("identity", [{"date": "2026-03-01"}, {"batch": 1}, {}])
def test_a_correction_after_the_next_batch_replaces_its_results(live, identity):
    first = live.start().next(2_000).assign(total=[50, 40], **identity)
    live.report(first)
    later = {"date": "2 March 2026"} if "date" in identity else {"batch": 2} if identity else {}
    second = live.next(2_000).assign(total=[60, 45], **later)
    assert "Nothing changed" in live.report(first)["news"]
    corrected = first.assign(total=[50, 31])
    found = live.report(corrected)
    assert "Corrected: 'B' in" in found["news"] and found["outstanding"] == 2_000
    found = live.report(second)
    assert found["results"] == results(corrected, second) and found["outstanding"] == 0
    assert [row["total"] for row in found["history"]] == [50, 31, 60, 45]
    assert live.run("undo")["results"] == results(corrected)
    live.run("undo", refusal="only the last one")


def test_a_report_of_unclear_identity_is_a_question(live):
    first = live.start().next(2_000).assign(total=[50, 40])
    live.report(first)
    second = live.next(2_000)
    corrected = first.assign(pulls=first.pulls - 3, total=[49, 40])
    live.report(corrected, refusal="--batch 1")
    assert live.report(corrected, "--batch 1")["outstanding"] == 2_000
    live.report(corrected, "--batch 3", refusal="no batch 3")
    live.report(first.assign(pulls=first.pulls // 2, total=[20, 21]), refusal="--batch 1")
    assert live.report(second.assign(pulls=second.pulls - [1, 0], total=9))["outstanding"] == 1
    live.run("undo")
    new = second.assign(pulls=second.pulls + 7, total=[60, 45])
    assert live.report(new, "--batch 2")["results"] == results(corrected, new)


def test_a_date_that_never_changes_is_no_identity(live):
    live.report(live.start().next(2_000).assign(total=[50, 40], began="2026-03-01"))
    second = live.next(2_100).assign(total=[60, 45], began="2026-03-01")
    live.report(second, refusal="a later batch's pulls")
    assert live.report(second, "--batch 2")["outstanding"] == 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("running_by_device", [(50, 1_200), (44, 1_190)]),
        ("running_corrected", [(51, 1_100), (45, 1_100)]),
    ],
)
@pytest.mark.parametrize("pulls", [2_400, 5_200, 20_000])
def test_the_cases_of_running_totals(live, name, expected, pulls):
    live.start().next(pulls)
    table = pd.read_csv(CASES / f"{name}.csv")
    if "date" in table:
        live.report(table, refusal="--running")
        live.report(table[:4], "--running")
    for _ in range(2):
        assert live.report(table, "--running")["results"] == expected


@pytest.mark.parametrize("flags", ["", "--running", "--no-running"])
def test_a_daily_export_whose_rows_rise_keeps_its_first_day(live, flags):
    live.start()
    days = [live.next(n).assign(total=n // 20, day=f"3/{n // 200}/2026") for n in (2_000, 2_400)]
    assert live.report(pd.concat(days), flags)["results"] == results(*days)


def test_running_totals_one_day_to_a_file_are_a_question(live):
    live.start("up", 40_000).next(40_000)
    days = [pd.read_csv(CASES / f"running_day{n}.csv").assign(on=f"2026-03-0{n}") for n in (1, 2)]
    live.report(days[0])
    live.report(days[1], refusal="--running")
    assert live.report(days[1], "--running")["results"] == [(80, 2_000), (85, 2_000)]
    assert live.report(days[0], "--running")["results"] == [(80, 2_000), (85, 2_000)]


@pytest.mark.parametrize("learner", ["funnel", "sh", "thompson:batches=1", "race"])
def test_a_correction_lets_the_learner_decide_again(live, learner):
    live.start(learner, 2_000 if learner != "race" else 10**5)
    typo = live.next(2_000).assign(total=[900, 150], date="2026-03-01")
    assert (found := live.report(typo))["done"] and found["favourite"] == "A"
    found = live.report(typo.assign(total=[90, 150]))
    assert found["favourite"] == "B" and found["verdict"]["leader"] == 1


def test_a_correction_reaches_a_learner_that_has_gone_on(live):
    typo = live.start("thompson:batches=3", 6_000).next(2_000).assign(total=[900, 150])
    live.report(typo)
    second = live.next(2_000)
    live.report(typo.assign(total=[90, 150]))
    live.report(second.assign(total=second.pulls // 11))
    assert live.next(2_000).set_index("arm").pulls["B"] > 1_900


def test_pulls_that_were_mistyped_go_out_again(live):
    live.start("up", 4_000).next(4_000)
    day = pd.DataFrame({"arm": [*"AB"], "pulls": [1_000, 100], "total": [9, 8], "on": "1 May 2026"})
    live.report(day)
    assert live.report(day.assign(pulls=100))["outstanding"] == 3_800


@pytest.mark.parametrize("learner", ["race:tolerate=1000", "pss", "funnel", "thompson:batches=4"])
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.thorough)])
def test_any_mix_of_resends_and_corrections_leaves_the_latest_results(live, learner, seed):
    """Against a plain dict by day. Each file has some of the days so far, in any order."""
    rng, days = np.random.default_rng(seed), {}
    live.start(learner, 4_000, "A,B,C,D")
    for day in pd.date_range("2026-03-01", periods=12).astype(str):
        pulls = live.next(rng.integers(150, 400)).assign(date=day)
        pulls["skipped"] = np.minimum(rng.integers(0, 2, len(pulls)), pulls.pulls - 1)
        days[day] = pulls.assign(pulls=pulls.pulls - pulls.skipped)
        sent = [day, *rng.permutation([*days][:-1])[: rng.integers(3)]]
        for each in sent:
            if each == day or rng.random() < 0.5:
                days[each] = days[each].assign(total=rng.binomial(days[each].pulls, 0.3))
        found = live.report(pd.concat([days[each] for each in sent]).sample(frac=1, random_state=0))
        assert [x for x in found["results"] if x[1]] == results(*days.values())
        assert found["outstanding"] == 0
        assert sum(row["total"] for row in found["history"]) == sum(x[0] for x in found["results"])


def test_a_corrected_row_of_an_earlier_batch_s_file(live):
    live.start().next(50)
    first = live.batch.assign(reward=0)
    live.report(first)
    live.next(50)
    first.loc[3, "reward"] = 1
    found = live.report(first)
    assert sum(x[0] for x in found["results"]) == 1 and "Corrected" in found["news"]
    assert (found["pulls"], found["outstanding"]) == (50, 50)


def test_an_experiment_of_version_4_takes_its_outstanding_pulls(live):
    shutil.copy(STORED / "race_experiment_4.json", live.state)
    before = pd.DataFrame(live.run("status")["standings"]).query("outstanding > 0")
    table = pd.DataFrame({"arm": before.name, "pulls": before.outstanding, "total": 1})
    found = live.report(table)
    assert found["outstanding"] == 0 and found["verdict"]["blocks"] == 3


def test_an_experiment_of_version_5(live):
    shutil.copy(STORED / "funnel_experiment_5.json", live.state)
    experiment = jb.Experiment.load(live.state, jb.Funnel())
    assert experiment.standings().total.tolist() == [24, 8, 4, 6]
    assert (experiment.phase, experiment.verdict().blocks) == (2, 2)
    assert live.run("undo")["results"] == [(4, 21), (2, 22), (1, 23), (4, 34)]


def test_running_totals_that_come_again_without_their_flag_are_a_question(live):
    live.start().next(20_000)
    table = pd.read_csv(CASES / "running_corrected.csv")
    live.report(table, "--running")
    live.report(table[4:], refusal="--running")


def test_another_segment_of_a_day_is_no_correction(live):
    live.start().next(2_000)
    day = pd.DataFrame({"arm": [*"AB"], "total": [9, 8], "date": "2026-03-01"})
    live.report(day.assign(pulls=300, device="phone"))
    live.report(desk := day.assign(pulls=500, device="desk"), refusal="another part of the day")
    assert live.report(desk, "--again")["results"] == [(18, 800), (16, 800)]


def test_a_report_of_skipped_pulls_alone_keeps_the_results_and_counts_once(live):
    day = live.start().next(2_000).assign(date="2026-03-01")
    live.report(done := day.assign(pulls=day.pulls - 20, total=9))
    found = live.report(day.assign(pulls=0, total=0, skipped=5))
    assert found["results"] == results(done) and found["outstanding"] == 30
    rest = day[["arm"]].assign(skipped=15)
    assert live.report(rest)["outstanding"] == 0
    live.next(2_000)
    live.report(rest, refusal="reported before")
