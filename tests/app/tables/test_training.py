import numpy as np
import pytest
from scipy.sparse import csc_array, random_array

from app.tables.spec import SurvivalResponse, TableSpec
from app.tables.table import Table
from app.tables.training import TrainingRows
from tests.app.tables.helpers import dense, read, refusal, stored, table_of

NAN = np.nan
N = 40
RNG = np.random.default_rng(0)
Y, AGE = RNG.normal(size=(2, N))
SEX, SITE = np.resize(["male", "female"], N), np.resize(["b", "a", "c"], N)


def training(table, roles=None, **spec):
    response = {} if "formula" in spec else {"response": "y"}
    return TrainingRows(table, TableSpec(**response | spec), roles)


def test_text_becomes_indicators_and_roles_are_not_features():
    table = table_of(y=Y, sex=SEX, age=AGE, site=SITE, g=SITE, stage=np.resize([10, 2], N))
    rows = training(table, {"groups": "g"}, categorical=["stage"])
    x, encoding = rows.design()
    assert encoding.names == ["sex[male]", "age", "site[a]", "site[b]", "site[c]", "stage[10]"]
    expected = [SEX == "male", AGE, SITE == "a", SITE == "b", SITE == "c", SEX == "male"]
    np.testing.assert_array_equal(x, np.column_stack(expected))
    assert x.flags.f_contiguous
    assert rows.resolved == {"features": ["sex", "age", "site", "stage"]}
    assert encoding.columns_of("site", "f") == range(2, 5)
    assert encoding.columns_of("site[b]", "f") == range(3, 4)
    assert "Did you mean 'age'" in refusal(encoding.columns_of, "Age", "f").detail


def test_interactions_are_products_of_design_columns():
    table = table_of(y=Y, sex=SEX, age=AGE, site=SITE)
    x, encoding = training(table, formula="y ~ age*sex + site:age").design()
    assert encoding.features == ["age", "sex", "site"]
    assert encoding.names[:4] == ["age", "sex[male]", "age:sex[male]", "site[a]:age"]
    male = SEX == "male"
    expected = [AGE, male, AGE * male, *(AGE * (site == SITE) for site in "abc")]
    np.testing.assert_array_equal(x, np.column_stack(expected))


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_many_levels_give_a_sparse_design_equal_to_the_dense_one(missing):
    town = np.array([f"t{i % 80}" for i in range(400)], object)
    age = np.random.default_rng(1).normal(size=400)
    town[5], age[7] = None, NAN
    table = table_of(y=np.ones(400), town=town, age=age, sex=np.resize(SEX, 400))
    rows = training(table, formula="y ~ town + age + sex + age:town", missing=missing)
    (x, encoding), (full, full_encoding) = rows.design(), rows.design(dense=True)
    assert isinstance(x, csc_array)
    np.testing.assert_array_equal(x.toarray(), full)
    np.testing.assert_allclose(encoding.fills, np.nanmean(full, axis=0))
    np.testing.assert_allclose(full_encoding.fills, encoding.fills)


def test_a_table_gives_its_last_design_again_only_for_the_same_rows_and_columns():
    table = table_of(y=Y, age=AGE, sex=SEX, gappy=np.r_[NAN, np.ones(N - 1)])
    first = training(table, features=["age", "sex"]).design()[0]
    assert training(table, features=["age", "sex"]).design()[0] is first
    assert not first.flags.writeable
    fewer = training(table, features=["age", "sex"], weights="gappy", missing="drop")
    np.testing.assert_array_equal(fewer.design()[0], first[1:])
    np.testing.assert_array_equal(
        training(table, features=["sex", "age"]).design()[0], first[:, ::-1]
    )


def test_sparse_columns_stay_sparse_in_any_order():
    matrix = random_array((N, 5), density=0.3, format="csc", rng=0)
    names = ["y", "age", "x1", "x2", "x3", "x4", "x5"]
    table = stored(Table(names, np.column_stack([Y, AGE]), sparse=matrix))[0]
    x, _ = training(table, features=["x4", "age", "x1"]).design()
    assert isinstance(x, csc_array)
    expected = np.column_stack([matrix.toarray()[:, 3], AGE, matrix.toarray()[:, 0]])
    np.testing.assert_array_equal(dense(x), expected)


def test_a_spec_is_checked_without_reading_the_features():
    values = np.random.default_rng(2).normal(size=(1000, 1500))
    table, reads = stored(Table(["y", *(f"x{j}" for j in range(1, 1500))], values))
    rows = training(table, exclude=["x700"])
    rows.numbers("y")
    assert reads == ["summary", "dense/0"]
    np.testing.assert_array_equal(rows.design()[0], np.delete(values, [0, 700], axis=1))


GAPS = {"y": [1, NAN, 3, 4, 5, 6], "a": [1, 2, NAN, 4, 5, 9], "s": ["u", "w", "v", "u", "v", None]}


def test_missing_values_are_refused_with_columns_and_counts():
    problem = refusal(training, table_of(**GAPS))
    assert "'a' (1), 's' (1), 'y' (1)" in problem.detail
    assert problem.place == {"field": "missing", "column": "y", "row": 2}


def test_drop_counts_rows_and_forgets_their_levels():
    rows = training(table_of(**GAPS), missing="drop")
    assert (rows.row_numbers.tolist(), rows.n_dropped, rows.n_filled) == ([1, 4, 5], 3, 0)
    assert rows.columns.names == ["a", "s[v]"]
    assert "Dropped 3 of 6 rows" in rows.warnings[0]
    assert refusal(rows.refuse, "a", rows.numbers("a") > 4, "No.").place["row"] == 5


def test_impute_fills_features_only():
    rows = training(table_of(**GAPS, w=[1, 1, 1, 1, 1, 0]), missing="impute", weights="w")
    x, encoding = rows.design()
    assert (rows.n_dropped, rows.n_filled, np.isnan(x).sum()) == (1, 2, 2)
    np.testing.assert_allclose(encoding.fills, [10 / 3, 0.5])


def test_dropping_over_half_the_rows_is_refused():
    table = table_of(y=[1, 2, 3], a=[1, NAN, NAN])
    assert "2 of 3 rows, over half" in refusal(training, table, missing="drop").detail


def test_own_features_are_never_filled_and_spare_blanks_are_not_missing():
    table = table_of(
        y=[1, 2, 3, 4],
        w1=[1, NAN, NAN, 4],
        w2=[NAN, 2, NAN, 4],
        true=[NAN, 1, 1, NAN],
        a=[1, 5, 2, 2],
    )
    rows = TrainingRows(
        table,
        TableSpec(response="y", missing="impute"),
        {"validation": "true"},
        may_be_blank=["true"],
        own_features=[["w1", "w2"]],
    )
    assert (rows.row_numbers.tolist(), rows.n_filled) == ([1, 2, 4], 0)
    assert (rows.columns.features, rows.columns.names) == (["w1", "w2", "a"], ["a"])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"response": None}, "Name the column"),
        ({"response": "Y"}, "Did you mean 'y'"),
        ({"features": ["agee"]}, "Did you mean 'age'"),
        ({"exclude": ["nope"]}, "Its columns are"),
        ({"features": ["age", "age"]}, "twice"),
        ({"features": ["y"]}, "cannot also be a feature"),
        ({"features": ["g"]}, "is in `groups`"),
        ({"features": []}, "No column is left"),
        ({"weights": "y"}, "both `response` and `weights`"),
        ({"weights": "age"}, "cannot be negative"),
        ({"weights": "sex"}, "must hold numbers"),
        ({"formula": "y ~ age", "response": "y"}, "not both"),
        ({"formula": "y ~ . - agee"}, "Did you mean 'age'"),
        ({"fold_column": "g", "cluster": "sex"}, "either"),
    ],
)
def test_a_wrong_name_or_role_is_refused(spec, words):
    table = table_of(y=Y, age=AGE, sex=SEX, g=SITE)
    assert words in refusal(training, table, {"groups": "g"}, **spec).detail


def with_column(cells):
    return read(
        "y,age,c\n" + "".join(f"{y},{a},{c}\n" for y, a, c in zip(Y, AGE, cells, strict=True))
    )


def with_cell(cells, cell):
    return [*cells[:6], cell, *cells[7:]]


@pytest.mark.parametrize(
    ("cells", "words", "row", "way_out"),
    [
        (with_cell(AGE, "<LOD"), "row 7 holds '<LOD'", 7, {"categorical": ["c"]}),
        (with_cell([0, 1] * 20, "?"), "row 7 holds '?'", 7, {"categorical": ["c"]}),
        ([*AGE[:12], *["<0.1"] * 28], "row 13 holds '<0.1'", 13, {"exclude": ["c"]}),
        ([f"{i % 20}%" for i in range(N)], "row 1 holds '0%'", 1, {"exclude": ["c"]}),
        ([f"({i % 20}.5)" for i in range(N)], "row 1 holds '(0.5)'", 1, {"exclude": ["c"]}),
        (with_cell(AGE, "-Inf"), "infinite value in row 7", 7, {"exclude": ["c"]}),
        (with_cell(SEX, "Male"), "'male', and 'Male' in row 7", 7, {"categorical": ["c"]}),
        (with_cell(SEX, "male."), "'male', and 'male.' in row 7", 7, {"categorical": ["c"]}),
        (with_cell(["a b"] * N, "a\tb"), "how they are typed", 7, {"categorical": ["c"]}),
        (with_cell(SEX, "\uff4dale"), "how they are typed", 7, {"categorical": ["c"]}),
        (range(101, 101 + N), "counts the rows", None, {"features": ["c"]}),
        (RNG.permutation(N), "counts the rows", None, {"formula": "y ~ c"}),
        ([f"P{i}" for i in range(N)], "never repeats", None, {"exclude": ["c"]}),
        (["2024-01-31"] * N, "holds dates", None, {"formula": "y ~ . - c"}),
    ],
)
def test_a_doubtful_feature_is_named_and_has_a_way_out(cells, words, row, way_out):
    table = stored(with_column(cells))[0]
    problem = refusal(training, table)
    assert words in problem.detail
    assert (problem.place["column"], problem.place.get("row")) == ("c", row)
    assert training(table, **way_out).n_rows == N


@pytest.mark.parametrize("labels", [["0", "1", "2", "3+"], ["007", "012", "100"], ["I", "II", "3"]])
def test_scales_and_codes_are_honest_categories(labels):
    rows = training(with_column(np.resize(labels, N)))
    assert rows.columns.levels["c"].names == sorted(labels)


@pytest.mark.parametrize("role", [{"features": ["c"]}, {"features": ["a"], "weights": "c"}])
@pytest.mark.parametrize(("last", "row"), [("<LOD", 4), ("2.5", 1)])
def test_among_decimal_commas_the_cell_at_fault_is_named(role, last, row):
    table = read(f"y;a;c\n1;1;0,25\n2;5;1.200,5\n3;2;3\n4;2;{last}\n")
    assert refusal(training, table, **role).place == {"column": "c", "row": row}


def test_row_names_are_no_default_feature():
    assert training(read(',y,a\n"1",1.5,2\n"2",2.5,3\n')).columns.features == ["a"]


def test_two_coefficients_cannot_share_a_name():
    table = table_of(y=Y, sex=SEX, **{"sex[male]": AGE})
    assert "'sex[male]'" in refusal(training, table).detail


@pytest.mark.parametrize(
    ("labels", "event_level", "pair"),
    [
        ([0, 1], None, [0, 1]),
        ([2, 1], None, [1, 2]),
        ([True, False], None, [False, True]),
        (["Yes", "No"], None, ["No", "Yes"]),
        (["Y", "N"], None, ["N", "Y"]),
        (["dead", "alive"], "dead", ["alive", "dead"]),
        ([0, 1], "0.0", [1, 0]),
        ([True, False], "FALSE", [True, False]),
    ],
)
def test_the_event_is_conventional_or_named(labels, event_level, pair):
    events, levels = training(table_of(y=labels, a=[1, 5])).binary("y", event_level)
    assert levels.values.tolist() == pair
    assert list(map(type, levels.values)) == list(map(type, pair))
    assert events.tolist() == [label == pair[1] for label in labels]


@pytest.mark.parametrize(
    ("labels", "event_level", "words"),
    [
        (["a", "b", "a"], None, "Set `event_level`"),
        (["a", "b", "a"], "c", "`event_level` is 'c'"),
        (["a", "b", "c"], "a", "has 3"),
        ([1, 1, 1], None, "every row has '1'"),
    ],
)
def test_an_unclear_event_is_refused(labels, event_level, words):
    rows = training(table_of(y=labels, a=[1, 5, 2]))
    assert words in refusal(rows.binary, "y", event_level).detail


def test_survival_needs_no_censoring_but_no_negative_time():
    response = SurvivalResponse(time="t", event="e")
    rows = training(table_of(t=[0, 2], e=[1, 1], a=[1, 5]), response=response)
    assert rows.survival(response, None)[1].tolist() == [1, 1]
    rows = training(table_of(t=[0, -2], e=[1, 0], a=[1, 5]), response=response)
    assert refusal(rows.survival, response, None).place == {"column": "t", "row": 2}


def test_folds_are_given_or_keep_clusters_whole():
    table = table_of(y=Y, age=AGE, site=SITE, family=np.arange(N) // 4)
    assert training(table, fold_column="site").folds(10, 0)[:3].tolist() == [1, 0, 2]
    rows = training(table, cluster="family")
    folds = rows.folds(5, 0).reshape(10, 4)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[:, 0]).tolist() == [2] * 5
    assert "clusters, 10" in refusal(rows.folds, 11, 0).detail
    assert rows.folds(0, 0) is None
    assert "`cluster` has no effect" in rows.warnings[0]


def test_a_stored_table_is_read_once_for_two_designs():
    rng = np.random.default_rng(0)
    table, reads = stored(Table.from_columns({name: rng.random(400_000) for name in "yabc"}))
    first, second = (TrainingRows(table, TableSpec(response="y"), {}).design()[0] for _ in range(2))
    assert sorted(name for name in reads if "dense" in name) == ["dense/1", "dense/2", "dense/3"]
    assert np.array_equal(first, second)
