"""Excel, Parquet and JSON Lines keep their values' types, and only what is used is read."""

import datetime
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CASES

import jaxbai as jb
from jaxbai.data import frames

pytestmark = pytest.mark.filterwarnings("ignore::jaxbai.errors.InputWarning")
COUNTS = {"successes": "clicks", "total": "views", "label": "ad"}
IDS = [23851234567890120, 23851234567890121, 23851234567890220]
ADS = {"ad": ["a", "b"], "views": [1000, 2000], "clicks": [100, 50]}


def reading(source, **options):
    bandit = jb.load_bandit(source, **options)
    return dict(zip(bandit.labels, np.asarray(bandit.means, float).round(6).tolist(), strict=True))


@pytest.fixture
def parquet(tmp_path):
    def write(**columns):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=3)
        return tmp_path / "t.parquet"

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(*rows, formats=(), merged=()):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell, number_format in dict(formats).items():
            book.active[cell].number_format = number_format
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


def test_long_ids_keep_their_digits_beside_a_missing_one(parquet, workbook):
    columns = {"ad": [*IDS, None], "views": [3000] * 4, "clicks": [100, 300, 240, 0]}
    columns["test"] = [7, 7, 7, 8]
    options = {"successes": "clicks", "total": "views", "group": "ad", "where": {"test": 7}}
    nullable = pd.DataFrame(columns | {"ad": pd.array(columns["ad"], "Int64")})
    for source in (CASES / "long_ids.jsonl", parquet(**columns), nullable):
        assert reading(source, **options) == dict(zip(map(str, IDS), [0.033333, 0.1, 0.08]))  # noqa: B905
    for lossy in (pd.DataFrame(columns), workbook([*columns], *zip(*columns.values()))):  # noqa: B905
        with pytest.raises(jb.InputError, match="lost digits"):
            jb.load_bandit(lossy, **options)


def test_decimals_and_short_floats_are_numbers(parquet, tmp_path):
    clicks = [Decimal("500.250"), Decimal("1.000")]
    expected = {"a": 0.50025, "b": 0.0005}
    assert reading(parquet(**ADS | {"clicks": clicks}), **COUNTS) == expected
    assert reading(pd.DataFrame(ADS | {"clicks": clicks}), **COUNTS) == expected
    short = parquet(**ADS, dose=pa.array([0.1, 0.2], "float32"))
    assert reading(short, **COUNTS, where={"dose": 0.1}) == {"a": 0.1}
    (tmp_path / "t.jsonl").write_text('{"ad": "a", "views": 1000, "clicks": 1.125}\n{"x": []}')
    assert reading(tmp_path / "t.jsonl", **COUNTS, where={"ad": "a"}) == {"a": 0.001125}


def test_unused_columns_are_not_read_and_may_hold_anything(parquet, monkeypatch):
    odd = {"image": [b"\xff\xfe", b"\x00"], "tags": [[1], []], "none": [None, None]}
    assert reading(parquet(**odd, **ADS), **COUNTS) == {"a": 0.1, "b": 0.025}
    read, load = [], frames._parquet_column
    monkeypatch.setattr(frames, "_parquet_column", lambda *a: read.append(a[1]) or load(*a))
    options = {"successes": "clicks", "total": "views", "group": "ad"}
    assert reading(parquet(**ADS, **odd), **options) == {"a": 0.1, "b": 0.025}
    assert sorted(read) == sorted(ADS)


def test_what_a_file_unpacks_to_is_limited(parquet, workbook, tmp_path, monkeypatch):
    with pq.ParquetWriter(tmp_path / "big.parquet", pa.schema({"click": pa.int8()})) as writer:
        for _ in range(26):
            writer.write_table(pa.table({"click": np.zeros(10**6, np.int8)}))
    with pytest.raises(jb.InputError, match="26,000,000 rows; the limit is 25,000,000"):
        jb.load_bandit(tmp_path / "big.parquet", mean="click")
    for module in ("frames", "workbooks"):
        monkeypatch.setattr(f"jaxbai.data.{module}.MAX_UNPACKED_BYTES", 9)
    for path in (parquet(**ADS), workbook([*ADS], ["a", 9, 1])):
        with pytest.raises(jb.InputError, match="unpacks to"):
            jb.load_bandit(path, **COUNTS)


@pytest.mark.parametrize("index", [None, "ad", "number"])
def test_an_index_that_pandas_stored_is_a_column(index, tmp_path):
    frame = pd.DataFrame({"rate": [0.5, 0.25]}, ["a", "b"] if index != "number" else range(2))
    frame.rename_axis(index).to_parquet(tmp_path / "t.parquet")
    found = reading(tmp_path / "t.parquet", mean="rate", label=index)
    assert found == dict(zip(map(str, frame.index), [0.5, 0.25], strict=True))


@pytest.mark.parametrize("options", [{}, {"percent": True}, {"out_of": 1}])
def test_a_cell_that_is_shown_as_a_percentage_is_one(workbook, options):
    rows = ["ad", "CTR (%)"], ["a", 0.031], ["b", 0.005]
    path = workbook(*rows, formats={"B2": "0.0%", "B3": "0.00%"})
    assert reading(path, mean="CTR (%)", label="ad", **options) == {"a": 0.031, "b": 0.005}


def test_a_percent_sign_that_is_only_text_scales_nothing(workbook):
    path = workbook(["ad", "rate"], ["a", 3.1], ["b", 0.5], formats={"B2": '0.0"%"'})
    assert reading(path, mean="rate", label="ad", percent=True) == {"a": 0.031, "b": 0.005}
    mixed = workbook(["ad", "rate"], ["a", 0.031], ["b", 0.5], formats={"B2": "0.0%"})
    assert reading(mixed, mean="rate", label="ad") == {"a": 0.031, "b": 0.5}
    with pytest.raises(jb.InputError, match=r"row 3.*% sign"):
        jb.load_bandit(mixed, mean="rate", percent=True)


def test_rows_under_a_merged_cell_have_its_value(workbook, tmp_path):
    frame = pd.DataFrame({"test": [7, 7, 8, 8], "ad": [*"abab"], "rate": [0.1, 0.2, 0.3, 0.4]})
    frame.set_index(["test", "ad"]).to_excel(tmp_path / "t.xlsx")
    options = {"mean": "rate", "label": "ad", "where": {"test": 8}}
    assert reading(tmp_path / "t.xlsx", **options) == {"a": 0.3, "b": 0.4}
    (tmp_path / "t.csv").write_text("test,ad,rate\n7,a,0.1\n,b,0.2\n8,a,0.3\n,b,0.4\n")
    with pytest.raises(jb.InputError, match=r"line 5.*merged cell"):
        jb.load_bandit(tmp_path / "t.csv", **options)
    shared = workbook([*ADS], ["a", 100, 5], ["b", None, 7], merged=["B2:B3"])
    with pytest.raises(jb.InputError, match="'views' that are merged"):
        jb.load_bandit(shared, **COUNTS, blank=0)


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "=B3/10"])
def test_an_error_or_a_formula_with_no_value_is_no_blank(workbook, cell):
    path = workbook([*ADS, "note"], ["a", 100, None, cell], ["b", 100, cell])
    with pytest.raises(jb.InputError, match="row 3: 'clicks' is '#"):
        jb.load_bandit(path, **COUNTS, blank=0)
    assert reading(path, **COUNTS, blank=0, where={"ad": "a"}) == {"a": 0}


@pytest.mark.parametrize(("stored", "expected"), [(b"<v>10</v>", 0.1), (b"<v>0</v>", None)])
def test_a_formula_gives_its_stored_value_unless_that_is_a_filler(workbook, stored, expected):
    with zipfile.ZipFile(path := workbook([*ADS], ["a", 100, "=B2/10"])) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            for empty in (b"<v />", b"<v/>", b"<v></v>"):
                text = text.replace(empty, stored)
            archive.writestr(name, text)
    if expected is None:
        with pytest.raises(jb.InputError, match="save it again"):
            jb.load_bandit(path, **COUNTS)
    else:
        assert reading(path, **COUNTS) == {"a": expected}


@pytest.mark.parametrize(
    "day", ["2026-03-14", "3/14/2026", "14.03.2026", "14 March 2026", datetime.date(2026, 3, 14)]
)
def test_where_finds_a_date_as_it_is_typed(workbook, parquet, day):
    days = [datetime.datetime(2026, 3, 14), datetime.datetime(2026, 3, 14, 9, 30)]
    columns = {"day": [*days, datetime.datetime(2026, 3, 1)], "ad": [*"abc"], "rate": [0.1, 0.2, 1]}
    excel = workbook([*columns], *zip(*columns.values(), strict=True))
    for source in (excel, parquet(**columns), pd.DataFrame(columns)):
        options = {"mean": "rate", "label": "ad"}
        assert reading(source, **options, where={"day": day}) == {"a": 0.1, "b": 0.2}
        assert reading(source, **options, where={"day": f"{day} 9:30"}) == {"b": 0.2}
        with pytest.raises(jb.InputError, match="which number is the month"):
            jb.load_bandit(source, **options, where={"day": "1/3/2026"})


def test_an_encrypted_workbook_is_called_that(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    with pytest.raises(jb.InputError, match=r"is encrypted.*without a password"):
        jb.load_bandit(tmp_path / "t.xlsx", mean="rate")


@pytest.mark.parametrize("more", [{"label": "Landing page"}, {"group": "Landing page"}, {}])
def test_two_tables_in_one_export_are_called_that(more):
    with pytest.raises(jb.InputError, match="holds two tables: line 15"):
        jb.load_bandit(CASES / "two_tables.csv", successes="Key events", total="Sessions", **more)
