"""Tables as people really save them."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxbai as jb

pytestmark = pytest.mark.filterwarnings("ignore::jaxbai.errors.InputWarning")
MEANS = {"mean": "rate", "label": "name"}
COUNTS = {"successes": "wins", "total": "plays"}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "arms.csv"

    def from_text(text, **columns):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return jb.load_bandit(path, **columns)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "name,rate\na,0.5\nb,0.125",
        "\ufeffname,rate\r\na,0.5\r\nb,0.125\r\n",
        "name,rate\ra,.5\rb,1.25E-1\r",
        "name;rate\na;0,5\nb;0,125\n",
        "sep=;\nname;rate\na;0,5\nb;0,125\n",
        'name,rate\na,"0,5"\nb,"0,125"\n',
        "name\trate\na\t50%\nb\t12,5\xa0%\n",
        " NAME , Rate \n a , 0.5\n b , 0.125\n",
        "Results, spring,\n\nname,rate\n\na,0.5\n,\nb,0.125\n,\n\n",
        ",name,rate,,\n0,a,0.5,,\n1,b,0.125,,\n",
        "name,rate\na,0.5,\nb,0.125,\n",
    ],
)
def test_variants_of_one_table(load, text):
    bandit = load(text, **MEANS)
    assert (bandit.means.tolist(), bandit.labels) == ([0.5, 0.125], ("a", "b"))


def test_one_column_with_decimal_commas(load):
    assert load("rate\n0,5\n0,125\n", mean="rate").means.tolist() == [0.5, 0.125]
    assert load("rate %\n50\n12,5\n", mean="rate %").means.tolist() == [0.5, 0.125]


@pytest.mark.parametrize(
    "rows",
    [
        "500;2000\n1250;2500",
        "500;2.000\n1.250;2.500",
        "500,0;2 000\n1'250;2,500.00",
        "500.000;2000.000\n1250.000;2500.000",
    ],
)
def test_thousands_separators(load, rows):
    assert load("wins;plays\n" + rows, **COUNTS).means.tolist() == [0.25, 0.5]


@given(
    st.lists(
        st.text(' ,;"\n=$1aé', max_size=8).map(lambda t: f"<{t}>"),
        min_size=1,
        max_size=5,
        unique=True,
    ),
    st.sampled_from(",;\t"),
)
def test_any_quoted_label_survives(load, labels, separator):
    rows = ['"' + label.replace('"', '""') + f'"{separator}0.5' for label in labels]
    assert load("\n".join([f"name{separator}rate", *rows]), **MEANS).labels == tuple(labels)


def test_ratings_keep_their_law(load):
    text, rewards = "good,fair,bad,n\n1,2,1,4\n0,0,7,7\n", {"good": 1, "fair": 0.5, "bad": 0}
    bandit = load(text, ratings=rewards, total="n")
    assert bandit.means.tolist() == [0.5, 0]
    np.testing.assert_array_equal(bandit.cumulative, [[0.25, 0.75, 1], [0, 0, 1]])
    assert load(text, successes=["good", "fair"], total="n").means.tolist() == [0.75, 0]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("", MEANS, "empty"),
        ("name,rate\n", MEANS, "no rows"),
        ("name,rates\na,0.5", MEANS, "Did you mean 'rates'"),
        ("name,rate,Rate\na,0.5,0.4", MEANS, "two columns"),
        ("name,rate\na,0,5\nb,1", MEANS, "line 2 has 3 cells"),
        ("name,rate,note\na,0,5,\nb,1,", MEANS, "line 2 has 4 cells"),
        ("name,rate\na,0.5\nb,", MEANS, "line 3.*give a number"),
        ("name,rate\na,0.5\nb,NaN", MEANS, "line 3"),
        ("name,rate\na,50\nb,0.4", MEANS, "line 2.*at most 1"),
        ("name,rate\na,50%\nb,0.4", MEANS, "line 3.*% sign"),
        ("rate %\n0.5\n0.4", {"mean": "rate %"}, "may mean 0.5%"),
        ('name,rate\n"a,0.5\nb,0.4', MEANS, "line 2.*quotation"),
        ("name,rate\na,0.5\nb,0.4\nAverage,0.45", MEANS, "line 4.*summary"),
        ("name,rate\né,0.5".encode("cp1252"), MEANS, "not UTF-8"),
        ("wins,plays\n1,2\n3,2", COUNTS, "line 3.*sum to 3"),
        ("wins,plays\n0,0", COUNTS, "no observations"),
        ("wins,plays\n-1,2", COUNTS, "0 or more"),
        ("wins,plays\n12.125,50000\n1,60000", COUNTS, "thousands or three decimal"),
        ('wins,plays\n12.125,"50,000"\n1,"60,000"', COUNTS, "thousands or three decimal"),
        ("wins;plays\n1;2.000\n1;3.000", COUNTS, "thousands or three decimal"),
        ("wins,plays\n1,2\n1,3\n2,4\n4,9", COUNTS, "sum of the others"),
        ("wins,plays\n1,2", {"successes": "wins"}, "successes and total"),
        pytest.param("rate\n" + "0\n" * 250_001, {"mean": "rate"}, "more than 250,000", id="long"),
    ],
)
def test_refused(load, text, columns, message):
    with pytest.raises(jb.InputError, match=message):
        load(text, **columns)
