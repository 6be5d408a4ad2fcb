"""Exports in the shapes that users have. The tables in cases/ are made up."""

import json
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from support import CASES

import jaxbai as jb
from jaxbai.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::jaxbai.errors.InputWarning")
ADS = {"successes": "Clicks", "total": "Impr.", "label": "Campaign"}
TWO_ADS, DAILY = {"Spring": 0.05, "Autumn": 0.04}, {"successes": "clicks", "total": "views"}
READINGS = [
    ("ads_totals", ADS, TWO_ADS),
    ("ads_one_total", ADS, TWO_ADS),
    ("utf16", ADS | {"encoding": "utf-16"}, TWO_ADS),
    (
        "fractional",
        ADS | {"successes": "Conversions", "total": "Clicks"},
        {"Spring": 0.0625, "Autumn": 0.05},
    ),
    ("daily_rows", DAILY | {"group": "variant"}, {"A": 0.1, "B": 0.2}),
    ("event_log", {"mean": "click", "group": "item"}, {"red": 0.25, "blue": 0.75}),
    ("event_log", {"successes": "click", "group": "item"}, {"red": 0.25, "blue": 0.75}),
    ("wide", {"wide": True}, {"red": 0.25, "blue": 0.75}),
    ("wide", {"wide": ["blue", "red"]}, {"blue": 0.75, "red": 0.25}),
    ("pandas_index", {"mean": "win_rate", "percent": True}, {"alpha": 0.75, "beta": 0.6}),
    (
        "pandas_index",
        {"successes": "wins", "total": "games", "label": ""},
        {"alpha": 0.75, "beta": 0.6},
    ),
]
CHANGES = {
    "as it is": lambda text: text,
    "semicolons": lambda text: "\n".join(
        line.replace(",", ";").replace(";000", ",000") for line in text.splitlines()
    ),
    "tabs": lambda text: text.replace(",", "\t").replace("\t000", ",000"),
    "titles": lambda text: "Report, March\nExported by hand,,\n\n" + text,
    "capitals": str.upper,
    "empty rows": lambda text: text.replace("\n", "\r\n\r\n"),
}


def reading(bandit):
    return dict(zip(bandit.labels, np.asarray(bandit.means, float).round(6).tolist(), strict=True))


@pytest.fixture
def load(tmp_path):
    def from_text(text, **options):
        (tmp_path / "table.csv").write_text(text, options.get("encoding", "utf-8"))
        return jb.load_bandit(tmp_path / "table.csv", **options)

    return from_text


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("name", "options", "expected"), READINGS)
def test_each_case_and_its_variations(load, name, options, expected, change):
    text = CHANGES[change]((CASES / f"{name}.csv").read_text(options.get("encoding", "utf-8")))
    if name.startswith("ads") and change in ("semicolons", "tabs"):
        # Beside another separator a comma may be a decimal one, and these counts all end in 000.
        with pytest.raises(jb.InputError, match="thousands or three decimal places"):
            load(text, **options)
        text = text.replace(",000", "000")
    labels = map(str.upper if change == "capitals" else str, expected)
    assert reading(load(text, **options)) == dict(zip(labels, expected.values(), strict=True))


@pytest.mark.parametrize(("name", "options", "expected"), READINGS[1:])
def test_a_dataframe_reads_as_its_file_does(name, options, expected):
    separator = "\t" if name == "utf16" else ","
    frame = pd.read_csv(CASES / f"{name}.csv", sep=separator, encoding=options.get("encoding"))
    assert reading(jb.load_bandit(frame, **options)) == expected


def test_a_dataframe_s_index_and_numbers_are_taken_as_they_are():
    frame = pd.DataFrame({"wins": [12.125, 1.5], "plays": [97.0, 3.0]}, ["a", "b"])
    assert reading(jb.load_bandit(frame, successes="wins", total="plays")) == {"a": 0.125, "b": 0.5}
    with pytest.raises(jb.InputError, match="row 1: 'plays' is ''"):
        jb.load_bandit(frame.assign(plays=[97, None]), successes="wins", total="plays")


ARMS = "Campaign,Impr.,Clicks\nSpring,1000,50\nAutumn,3000,120\n"
DAYS = "day,ad,views,clicks\n1,A,100,30\n1,B,500,100\n2,A,900,70\n2,B,500,100\n"
RATES, BY_RATE = "ad,CTR\nA,5%\nB,4%\n", {"mean": "CTR", "label": "ad"}
BY_AD = DAILY | {"group": "ad"}
PIVOT = ARMS.replace("Spring", "Search,4000,170\nSpring") + "Video,9,3\nC,9,3\nGrand Total,4009,173"


@pytest.mark.parametrize(
    "wording",
    [
        "Total",
        "TOTALS:",
        "Grand total",
        "Subtotal",
        "Total - all",
        "Total (2 ads)",
        "Gesamt: Konto",
    ],
)
def test_a_total_is_left_out_and_named(load, wording):
    with pytest.warns(InputWarning) as caught:
        assert reading(load(f"{ARMS}{wording},4000,170\n", **ADS)) == TWO_ADS
    assert f"{wording!r} (line 4)" in str(caught[0].message)


def test_subtotals_between_arms_are_left_out(load):
    text = f"{ARMS}Subtotal,4000,170\nWinter,500,5\nSubtotal,500,5\nTotal,4500,175\n"
    assert reading(load(text, **ADS)) == TWO_ADS | {"Winter": 0.01}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (DAYS + ",A Total,1000,100\n,B Total,1000,200", BY_AD, {"A": 0.1, "B": 0.2}),
        ("CTR,ad,state\n5%,A,on\n4%,B,on\n4.3%,--,Total", BY_RATE, {"A": 0.05, "B": 0.04}),
        (RATES + "Total général,4.33%", BY_RATE, {"A": 0.05, "B": 0.04}),
        (RATES + "Total all campaigns,4.33%", BY_RATE, {"A": 0.05, "B": 0.04}),
        ("red,blue,Total\n0,1,1\n1,0,1\n0,1,1\n0,0,0", {"wide": True}, {"red": 0.25, "blue": 0.5}),
    ],
)
def test_totals_are_left_out_of_every_layout(load, text, options, expected):
    with pytest.warns(InputWarning) as caught:
        assert reading(load(text, **options)) == expected
    assert "left out the totals" in str(caught[0].message)


@pytest.mark.parametrize("name", ["Total Recall", "Total-Care", "Totally new", "Summer"])
def test_an_arm_that_starts_like_a_total_is_an_arm(load, name):
    assert reading(load(f"{ARMS}{name},500,5\n", **ADS)) == TWO_ADS | {name: 0.01}


def test_a_stated_total_settles_a_row_that_sums_the_others(load):
    assert load(f"{ARMS}Winter,4000,170\nTotal,8000,340\n", **ADS).arms == 3


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ARMS + "Everything,4000,170", ADS, "line 4 is the sum"),
        (ARMS + ",4000,170\nSuma: wideo,1000,50", ADS, "line 4 is the sum"),
        (ARMS.replace("Spring", ",4000,170\nSpring"), ADS, "line 2 is the sum"),
        (ARMS + "Total,500,5", ADS, "less than some arm"),
        (ARMS + "Total: the film,500,5\nWinter,9,1", ADS, "between two arms"),
        ((CASES / "event_log.csv").read_text(), {"mean": "click"}, "a log.*group='item'"),
        ("click\n" + "0\n1\n" * 20, {"mean": "click"}, "looks like a log"),
        ("ad,click\nRed,1\nred,0", {"mean": "click", "group": "ad"}, "line 3.*'Red'"),
        ("ad,click\nred,1\nred.,0", {"mean": "click", "group": "ad"}, "spell them alike"),
        *(
            (f"ad,click\nred,1\nred{unseen},0", {"mean": "click", "group": "ad"}, "spell them")
            for unseen in ("\0", "\u200b", " \u200e", "\xad", "\ufeff", "\x1b[0m")
        ),
        *(
            (f"day,ad,rate\n1,red,0.1\n2,{red},0.2", {"mean": "rate"} | label, "line 3.*spell them")
            for red in ("Red", "red.", "red\u200b")
            for label in ({}, {"label": "ad"})
        ),
        *(
            (
                f"test,rate\n{test},0.1\n{test}\u200e,0.9\n{test},0.3",
                {"mean": "rate", "where": {"test": test}},
                "line 3.*invisible",
            )
            for test in ("spring", 7)
        ),
        ("ad,click\nred,1\n,0", {"mean": "click", "group": "ad"}, "line 3.*needs its arm"),
        ("ad,n\nred,5\nred,0", {"successes": "n", "group": "ad"}, "give total"),
        ("rate\n75\n60", {"mean": "rate"}, "option percent"),
        ("rate\n0.5\n0.4", {"mean": "rate", "shrink": True}, "number of views"),
        ("rate\n0.5", {"mean": "rate", "wide": True}, "Say which"),
        ("1,1\n0,1\n0,0", {"wide": True}, "no row of arms' names"),
        ("user,red,blue\nann,1,0\nbob,0,0", {"wide": True}, "list the arms' columns"),
        ("day,red,blue\n1,0,1\n2,1,1", {"wide": True}, "If this column isn't an arm"),
        ("red,blue,Average\n1,0,0.5\n0,0,0", {"wide": True}, "'Average', which may be"),
        ("red,blue\n1,0", {"wide": "red,blue"}, "a list of the arms' columns"),
        (DAYS + "1,Any,600,130\n2,Any,1400,170", BY_AD, "line 6.*sum to those of all the other"),
        (RATES + "All,4.33%", BY_RATE, "line 4 says 'All'"),
        (RATES + "--,4.33%", BY_RATE, "line 4 is the only row without a name"),
        ("ad,n,CTR\nx,3000,4.33%\nA,1000,5%\nB,2000,4%", BY_RATE | {"total": "n"}, "line 2 has"),
        (PIVOT, ADS, "sum to 2 times its total"),
        ("red,blue\n1,oops\n0,1\n1,1", {"wide": True}, "line 2 mixes"),
    ],
)
def test_what_is_in_doubt_is_refused(load, text, options, message):
    with pytest.raises(jb.InputError, match=message):
        load(text, **options)


def test_an_encoding_is_never_guessed():
    for options, message in (
        ({}, "give its encoding"),
        ({"encoding": "klingon"}, "such as utf-16"),
    ):
        with pytest.raises(jb.InputError, match=message):
            jb.load_bandit(CASES / "utf16.csv", **ADS, **options)


@pytest.mark.parametrize("label", [{}, {"label": "variant"}])
def test_rows_for_each_day_are_refused_with_the_option_that_pools_them(label):
    with pytest.raises(jb.InputError, match=r"2 rows for 'A'.*group='variant'"):
        jb.load_bandit(CASES / "daily_rows.csv", **DAILY, **label)


def test_rows_that_share_a_name_are_never_arms_of_their_own(load):
    by_device = "ad,device,rate\nA,phone,0.1\nA,desk,0.3\nB,phone,0.2\nB,desk,0.2\n"
    with pytest.raises(jb.InputError, match=r"2 rows for 'A'.*group='ad'"):
        load(by_device, mean="rate", label="ad")
    rows = [f"{row % 48}th,{row % 5},0.{row + 10}" for row in range(50)]
    for header, label in (("ad,colour", "ad"), ("ad,day", None), (",colour", None)):
        with pytest.raises(jb.InputError, match="2 rows for '0th'"):
            load("\n".join([f"{header},rate", *rows]), mean="rate", label=label)
    assert load("\n".join(["ad,colour,rate", *rows]), mean="rate").arms == 50
    launched = "campaign,ad,date,rate\nX,A,1 May,0.1\nX,B,2 May,0.3\n"
    assert reading(load(launched, mean="rate", label="ad")) == {"A": 0.1, "B": 0.3}


def test_rates_are_pooled_by_their_views_and_ratings_by_their_counts(load):
    text = "ad,rate,views,good,bad\nA,30%,100,1,0\nB,20%,10,1,1\nA,10%,300,0,3\n"
    assert reading(load(text, mean="rate", total="views", group="ad")) == {"A": 0.15, "B": 0.2}
    assert reading(load(text, ratings={"good": 1, "bad": 0}, group="ad")) == {"A": 0.25, "B": 0.5}
    with pytest.warns(InputWarning, match="counts equally"):
        assert reading(load(text, mean="rate", group="ad"))["A"] == 0.2


def test_a_wide_table_may_have_gaps_an_index_and_percent_signs_in_its_names(load):
    text = ",10% off,free\n0,1,n/a\n1,0,TRUE\n2,,false\n3,0,NA\n4,0,\n"
    assert reading(load(text, wide=True)) == {"10% off": 0.25, "free": 0.5}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 1)), min_size=1, max_size=40))
def test_a_log_pools_as_pandas_does(rows):
    frame = pd.DataFrame(rows, columns=["ad", "click"])
    expected = frame.groupby("ad", sort=False).click.mean().round(6).to_dict()
    assert reading(jb.load_bandit(frame, mean="click", group="ad")) == pytest.approx(expected)


def test_shrinking_demotes_a_lucky_arm_and_gives_an_unseen_one_a_mean(load):
    rows = ["lucky,180,7", "a,40000,1100", "b,50000,1150", "c,45000,950", "d,30000,720"]
    text = "\n".join(["Campaign,Impr.,Clicks", *rows])
    with pytest.warns(InputWarning, match="'lucky' .* 180 views.*shrink"):
        assert load(text, **ADS).means.argmax() == 0
    with warnings.catch_warnings(action="error"):
        means = reading(load(text + "\nnew,0,0", **ADS, shrink=True))
    assert max(means, key=means.get) == "a" and means["c"] < means["new"] < means["lucky"]


def test_shrinking_never_makes_every_arm_a_success(load):
    with pytest.warns(InputWarning, match="no more than their noise"):
        means = load(ARMS.replace("120", "140"), **ADS, shrink=True).means
    assert 0.05 > means[0] > means[1] > 140 / 3000


@pytest.mark.parametrize("seed", range(5))
def test_shrinking_comes_near_the_posterior_under_the_true_prior(seed):
    rng = np.random.default_rng(seed)
    hits, misses = 10 ** rng.uniform(0, 1), 10 ** rng.uniform(1, 2.5)
    truth, views = rng.beta(hits, misses, 3_000), (10 ** rng.uniform(0.5, 3.5, 3_000)).round()
    frame = pd.DataFrame({"clicks": rng.binomial(views.astype(int), truth), "views": views})
    posterior = (frame.clicks + hits) / (views + hits + misses)
    means = np.asarray(jb.load_bandit(frame, **DAILY, shrink=True).means)
    assert np.mean((means - truth) ** 2) < 1.02 * np.mean((posterior - truth) ** 2)


def test_the_options_are_flags_and_their_warnings_are_shown(command):
    def certified(name, flags):
        line = f"certify --horizon 1000 --json {flags} --data"
        status, out, error = command(line, CASES / f"{name}.csv")
        assert status == 0, error
        return json.loads(out)["failure"], error

    assert certified("wide", "--wide")[0] == certified("event_log", "--mean click --group item")[0]
    ads = "--successes Clicks --total Impr."
    failure, error = certified("ads_totals", ads)
    assert "warning" in error and "'Total: Video' (line 8)" in error
    assert failure == certified("utf16", f"{ads} --encoding utf-16")[0]
    assert failure < certified("ads_totals", f"{ads} --shrink")[0]
    assert certified("pandas_index", "--mean win_rate --percent")[0] < 0.05


def test_a_click_rate_that_may_be_in_percent_is_a_question():
    path, column = CASES / "ctr_under_one.csv", {"mean": "CTR (link click-through rate)"}
    with pytest.raises(jb.InputError, match=r"0.946% or 94.6.*percent.*out_of=1"):
        jb.load_bandit(path, **column)
    assert jb.load_bandit(path, **column, percent=True).means[0] == pytest.approx(0.00689)
    assert jb.load_bandit(path, **column, out_of=1).means[0] == pytest.approx(0.689)
    table = pd.DataFrame({"views": [10_000, 20_000], "clicks": [12, 20], "Conv. rate": [0.12, 0.1]})
    with pytest.raises(jb.InputError, match="may mean"):
        jb.load_bandit(table, mean="Conv. rate")
    assert jb.load_bandit(table.assign(clicks=[1_200, 2_000]), mean="Conv. rate").arms == 2


def test_a_group_with_two_labels_is_not_one_arm():
    options = {"successes": "clicks", "total": "impressions", "label": "headline"}
    with pytest.raises(jb.InputError, match=r"line 3.*'Red kites' and 'Blue kites'"):
        jb.load_bandit(CASES / "many_tests.csv", **options, group="test_id")
    assert jb.load_bandit(CASES / "many_tests.csv", **options).means[0] == pytest.approx(0.1)


def test_stars_are_out_of_five(command):
    options = {"mean": "stars", "group": "film"}
    with pytest.raises(jb.InputError, match="out-of 5") as refusal:
        jb.load_bandit(CASES / "stars.csv", **options)
    assert "percent" not in str(refusal.value)
    found = jb.load_bandit(CASES / "stars.csv", **options, out_of=5)
    np.testing.assert_allclose(found.means, [1, 0.9, 0.5])
    line = "certify --horizon 99 --budget 0 --mean stars --group film --out-of 4 --data"
    assert "at most 4" in command(line, CASES / "stars.csv")[2]


def test_a_long_cell_in_an_unused_column(tmp_path):
    (tmp_path / "long.csv").write_text(f'rate,text\n0.5,"{"x" * 200_000}"\n0.25,y\n')
    assert jb.load_bandit(tmp_path / "long.csv", mean="rate").means.tolist() == [0.5, 0.25]


def test_graded_scores_get_a_warning_and_can_be_shrunk():
    options = {"mean": "score", "group": "model"}
    with pytest.warns(InputWarning, match="shrink"):
        raw = jb.load_bandit(CASES / "graded_log.csv", **options)
    shrunk = jb.load_bandit(CASES / "graded_log.csv", **options, shrink=True)
    np.testing.assert_allclose(raw.means, [1, 0.92, 1 / 3], 1e-6)
    lucky, steady, _ = np.asarray(raw.means - shrunk.means)
    assert lucky > steady > 0 and shrunk.means[2] > raw.means[2]


def test_blanks_are_refused_until_they_are_explained():
    options = {"successes": "Link clicks", "total": "Impressions", "group": "Ad name"}
    with pytest.raises(jb.InputError, match="blank=0"):
        jb.load_bandit(CASES / "blank_zero.csv", **options)
    means = jb.load_bandit(CASES / "blank_zero.csv", **options, blank=0).means
    np.testing.assert_allclose(means, [60 / 5_100, 40 / 5_000], 1e-6)


def test_where_keeps_rows_by_their_values():
    table = pd.DataFrame({"test": [7, 7, 8, 9], "ad": list("abab"), "rate": [0.1, 0.2, 0.3, 0.4]})
    for where, means in (({"test": 7}, [0.1, 0.2]), ({"Test": ["8", 9.0]}, [0.3, 0.4])):
        np.testing.assert_allclose(
            jb.load_bandit(table, mean="rate", where=where).means, means, 1e-6
        )
    with pytest.raises(jb.InputError, match="test"):
        jb.load_bandit(table, mean="rate", where={"test": 6})


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl"])
def test_other_formats_read_as_the_csv_does(suffix, tmp_path):
    table = pd.DataFrame({"ad": ["NA", "007", "Total"], "n": [300, 700, 1000], "won": [30, 7, 37]})
    path = tmp_path / f"ads.{suffix.upper()}"
    with path.open("wb") as file:
        if suffix == "jsonl":
            table.to_json(file, orient="records", lines=True)
        elif suffix == "xlsx":
            table.to_excel(file, index=False, startrow=2, engine="openpyxl")
        else:
            table.to_parquet(file)
    bandit = jb.load_bandit(path, successes="won", total="n", label="ad")
    assert bandit.labels == ("NA", "007")
    np.testing.assert_allclose(bandit.means, [0.1, 0.01], 1e-6)
    path.write_bytes(b"{not a table")
    with pytest.raises(jb.InputError, match="save it again"):
        jb.load_bandit(path, mean="won")


def test_json_lines_and_a_missing_package(tmp_path, monkeypatch):
    bandit = jb.load_bandit(CASES / "items.jsonl", mean="correct", group="model")
    assert (bandit.labels, bandit.means.tolist()) == (("fir", "oak"), [1, 0.5])
    pd.DataFrame({"rate": [0.1]}).to_excel(tmp_path / "ads.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(jb.InputError, match="pip install openpyxl"):
        jb.load_bandit(tmp_path / "ads.xlsx", mean="rate")


def test_an_accent_is_the_same_in_either_form():
    log = pd.DataFrame({"ad": ["caf\xe9", "tea", "cafe\u0301"], "click": [1, 0, 0]})
    bandit = jb.load_bandit(log, mean="click", group="ad")
    assert (bandit.labels, bandit.means.tolist()) == (("caf\xe9", "tea"), [0.5, 0])
