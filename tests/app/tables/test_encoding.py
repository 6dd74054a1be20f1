import numpy as np
import pytest
from scipy.sparse import csc_array

from app.tables.encoding import Encoding
from app.tables.spec import EncodingOptions, TableSpec
from app.tables.training import TrainingRows
from tests.app.tables.helpers import dense, read, refusal, stored

TEXT = "y,age,site,g\n1,10,a,3\n2,20,b,3\n3,30,1.50,4\n4,60,a,4\n"
PLAIN = EncodingOptions()


def trained(text=TEXT, reading=None, **spec):
    table = stored(read(text, **reading or {}))[0]
    roles = {"groups": "g" if "g" in table.names else None}
    rows = TrainingRows(table, TableSpec(response="y", **spec), roles)
    return Encoding.from_bytes(rows.design()[1].to_bytes()), rows


@pytest.mark.parametrize(
    "content",
    [
        [{"site": " b", "note": {"any": "thing"}, "age": "25"}, {"age": 5, "site": 1.5}],
        [[25, "b"], [5.0, "1.50"]],
        "site;extra;age\nb;x;25\n1.50;y;5\n",
    ],
)
def test_rows_are_matched_by_name_or_order(content):
    x = trained()[0].rows(read(content), PLAIN).x
    np.testing.assert_array_equal(x, [[25, 0, 0, 1], [5, 1, 0, 0]])


@pytest.mark.parametrize("group", [3, 3.0, "3", "3.0", " 3 "])
@pytest.mark.parametrize("beside", [4, "new"])
def test_a_group_is_the_same_however_it_is_typed(group, beside):
    encoding, rows = trained()
    table = read([{"age": 1, "site": "a", "g": g} for g in (group, beside)])
    codes = encoding.rows(table, PLAIN, ["g"]).codes("g", rows.labels("g")[1], unseen_ok=True)
    assert codes.tolist() == [0, 1 if beside == 4 else -1]


@pytest.mark.parametrize("content", [{"rows": []}, "age,site,g\n"])
def test_no_rows_give_an_empty_design(content):
    encoding, rows = trained()
    posted = encoding.rows(read(content), PLAIN, ["g"])
    assert posted.x.shape == (0, 4)
    assert posted.codes("g", rows.labels("g")[1]).size == 0
    assert "no row" in refusal(encoding.rows_to_assess, read(content), PLAIN, ["g"]).detail


@pytest.mark.parametrize(
    ("content", "needs", "words"),
    [
        ([{"Age": 1, "site": "a"}], [], "no column 'age'. Did you mean 'Age'?"),
        ("hello", [], "no columns 'age', 'site'"),
        ([[1]], [], "takes 2, in this order: 'age', 'site'"),
        ([[1, "a"]], ["g"], "also needs 'g'"),
        ([[1, "a"], ["old", "a"]], [], "'age' has 'old' in row 2"),
        ([[1, "a"], ["Inf", "a"]], [], "'age' has 'inf' in row 2"),
        ([[1, "a"], [None, "a"]], [], "row 2 of 'age'"),
        ([[1, "a"], [2, "B"]], [], "'site' has 'B' in row 2"),
    ],
)
def test_a_faulty_row_is_named(content, needs, words):
    assert words in refusal(trained()[0].rows, read(content), PLAIN, needs).detail


@pytest.mark.parametrize("missing", ["error", "drop", "impute"])
def test_an_unseen_category_is_filled_on_request(missing):
    options = EncodingOptions(unseen_category="missing")
    x = trained(missing=missing)[0].rows(read([[7, "z"]]), options).x
    np.testing.assert_array_equal(x, [[7, 0.25, 0.5, 0.25]])


GAPS = [
    {"age": None, "site": "a", "g": 3},
    {"age": 5, "site": "b", "g": 3},
    {"age": 1, "site": "a"},
]


def test_under_drop_an_incomplete_row_gets_a_null_answer():
    posted = trained(missing="drop")[0].rows(read(GAPS), PLAIN, ["g"])
    answers = posted.answers({"score": posted.x[:, 0], "class": np.array(["k"], object)})
    np.testing.assert_array_equal(answers["score"], [np.nan, 5, np.nan])
    assert answers["class"].tolist() == [None, "k", None]


def test_under_impute_features_get_the_training_mean():
    posted = trained(missing="impute")[0].rows(read(GAPS), PLAIN, ["g"])
    np.testing.assert_array_equal(posted.answers(posted.x[:, 0]), [30, 5, np.nan])
    unfilled = trained(missing="impute")[0].rows(read(GAPS), PLAIN, ["g"], fill=False)
    np.testing.assert_array_equal(unfilled.x[:, 0], [np.nan, 5])


def test_what_training_read_as_missing_or_as_a_label_is_not_misread():
    options = {"missing_values": ["-999"], "keep_na": True}
    encoding, _ = trained("y,a,r\n1,-999,NA\n2,4,EU\n3,6,EU\n", options, missing="impute")
    assert "`missing_values`" in refusal(encoding.rows, read([[-999, "EU"]]), PLAIN).detail
    assert "`keep_na=true`" in refusal(encoding.rows, read([[1, "NA"]]), PLAIN).detail
    assert encoding.rows(read([[-999, "NA"]], **options), PLAIN).x.tolist() == [[5, 1]]


def test_svmlight_rows_may_end_before_the_last_feature():
    encoding, _ = trained("1 1:1 3:2\n0 100000:1\n")
    x = encoding.rows(read("0 2:5\n" * 3), PLAIN).x
    assert isinstance(x, csc_array)
    assert (x.shape, x.sum(axis=0)[:3].tolist()) == ((3, 100_000), [0, 15, 0])
    assert dense(encoding.rows(read("0 2:5 200000:1\n"), PLAIN).x).sum() == 5


@pytest.mark.parametrize(
    "change",
    [{"fills": np.zeros(2)}, {"fills": None}, {"features": ["age"]}, {"interactions": [["z"]]}],
)
def test_a_tampered_encoding_does_not_load(change):
    tampered = trained()[0].model_copy(update=change).to_bytes()
    with pytest.raises(ValueError, match="validation error"):
        Encoding.from_bytes(tampered)


def test_a_category_that_only_a_dropped_row_has_does_not_refuse_the_training_table():
    text = TEXT + "5,,rare,4\n"
    encoding, _ = trained(text, missing="drop")
    assert encoding.rows(read(text), PLAIN).kept.tolist() == [0, 1, 2, 3]
    assert "'rare'" in refusal(encoding.rows, read([{"age": 1, "site": "rare"}]), PLAIN).detail
