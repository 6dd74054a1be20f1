import io

import numpy as np
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

from tests.app.kinds.elastic_net.support import (
    FEATURES,
    RESPONSES,
    Model,
    as_array,
    records,
    refusal,
    simulated,
    spec_for,
)
from tests.harness import upload

DATA = simulated()
N = len(DATA["y"])
every_family = pytest.mark.parametrize("family", RESPONSES)
EXACT = {"lambda": 0.03, "tolerance": 1e-9}


def first(values, rest):
    return np.array([*values, *np.broadcast_to(rest, N)[len(values) :]])


@every_family
def test_one_feature(client, simulated_id, family):
    model = Model(client, simulated_id, family, features=["x1"])
    assert (model.summary["n_selected"], model.summary["converged"]) == (1, True)


@every_family
def test_constant_duplicate_and_shifted_columns_change_no_prediction(client, simulated_id, family):
    awkward = DATA | {"flat": np.full(N, 0.1), "twin": DATA["x1"], "x2": DATA["x2"] + 1e9}
    model = Model(client, awkward, family, features=[*FEATURES, "flat", "twin"], **EXACT)
    found = as_array(model.predict())
    expected = as_array(Model(client, simulated_id, family, **EXACT).predict())
    if family in ("cox", "multinomial"):  # Only differences between rows, or classes, matter.
        axis = 0 if family == "cox" else 1
        found, expected = (eta - eta.mean(axis, keepdims=True) for eta in (found, expected))
    assert found == pytest.approx(expected, abs=1e-4)
    assert model.summary["converged"]
    assert "flat" not in str(model.coef(nonzero=True))


def test_survival_is_unmoved_by_a_column_with_a_huge_mean(client, simulated_id):
    options = {"type": "survival", "times": [2, 9]}
    found = Model(client, DATA | {"x1": DATA["x1"] + 1e9}, "cox", **EXACT).predict(**options)
    expected = Model(client, simulated_id, "cox", **EXACT).predict(**options)
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-4)


def test_only_constant_features_leave_the_mean(client):
    model = Model(client, DATA | {"x1": np.ones(N)}, features=["x1"])
    assert model.coef() == pytest.approx({"(Intercept)": DATA["y"].mean(), "x1": 0})
    assert "path has one point" in model.warnings
    assert model.request("report").status_code == 200


@pytest.mark.parametrize(("family", "name"), [("gaussian", "y"), ("poisson", "count")])
def test_a_response_that_is_constant_without_one_fold(client, family, name):
    response = np.where(DATA["fold"] == 1, DATA["count"], 0)
    model = Model(client, DATA | {name: response}, family, fold_column="fold")
    assert np.isfinite(np.array(model.ask("cv")["mean"], float)).all()
    held_out = model.ask("cv/predictions", type="response")["predictions"]
    assert [each["prediction"] for each in held_out[::4]] == pytest.approx([0] * (N // 4), abs=0.02)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "cox"])
@pytest.mark.parametrize("fields", [{"lambda": 0}, {"penalty_factor": {"x4": 0}}], ids=str)
def test_an_unpenalised_category_with_no_events_is_named(client, family, fields):
    rare = {"x4": first([1] * 12, 0)}
    assert "no finite" not in Model(client, DATA | rare, family, **fields).warnings
    none = {"ill": "no", "grade": "low", "count": 0, "status": 0}
    data = DATA | rare | {name: first([value] * 12, DATA[name]) for name, value in none.items()}
    assert "no finite estimate for 'x4'" in Model(client, data, family, **fields).warnings


def test_features_that_together_order_the_times_are_named(client):
    data = simulated(30)
    time = np.exp(data["x1"] - data["x2"])
    assert (
        "estimate for 'x1'" in Model(client, data | {"time": time}, "cox", **{"lambda": 0}).warnings
    )


def test_a_limit_keeps_a_category_with_no_events_finite(client):
    data = DATA | {"x4": first([1] * 12, 0), "count": first([0] * 12, DATA["count"])}
    model = Model(client, data, "poisson", penalty_factor={"x4": 0}, lower_limits=-4)
    assert model.coef()["x4"] == pytest.approx(-4)
    assert "no finite" not in model.warnings


@pytest.mark.parametrize("fields", [{}, {"relax": True}, {"lambda": 0}])
def test_perfect_separation_is_named(client, fields):
    ill = DATA["x1"] > 0
    model = Model(client, DATA | {"ill": ill, "x1": DATA["x1"] + ill}, "binomial", **fields)
    assert "separate the classes" in model.warnings
    assert model.predict(type="class") == ill.tolist()


@pytest.mark.parametrize(
    ("family", "change", "warning"),
    [
        ("binomial", {"ill": first(["yes", "yes"], "no")}, "'yes'"),
        ("multinomial", {"grade": first(["rare", "rare"], DATA["grade"])}, "'rare'"),
        ("cox", {"status": first([1, 1], 0)}, "only 2 events"),
        ("cox", {"status": first([1], 0)}, "only 1 event"),
    ],
)
def test_rare_cases_fit_with_a_warning(client, family, change, warning):
    model = Model(client, DATA | change, family)
    assert warning in model.warnings
    assert np.isfinite(as_array(model.predict(type="response"))).all()
    assert np.isfinite(np.array(model.ask("cv")["mean"], float)).all()


def test_a_measure_that_the_folds_cannot_give_is_replaced_openly(client):
    model = Model(client, DATA, "binomial", type_measure="auc", nfolds=N, nlambda=5)
    assert model.ask("cv")["measure"] == "deviance"
    assert "`auc`" in model.warnings


@every_family
def test_rows_of_zero_weight_count_for_nothing(client, family):
    kept = np.arange(N) % 5 > 0
    fields = {"weights": "w", "fold_column": "fold", "lambda": [0.1, 0.02], "tolerance": 1e-9}
    wild = DATA | {"w": DATA["w"] * kept, "x1": np.where(kept, DATA["x1"], 40.0)}
    weighted = Model(client, wild, family, **fields)
    without = Model(client, {k: v[kept] for k, v in DATA.items()}, family, **fields)
    assert weighted.ask("cv")["mean"] == pytest.approx(without.ask("cv")["mean"])
    rows = records(DATA)[:5]
    assert as_array(weighted.predict(rows)) == pytest.approx(
        as_array(without.predict(rows)), abs=1e-6
    )


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_a_fit_that_did_not_converge_says_so(client, simulated_id, family):
    model = Model(client, simulated_id, family, max_iter=1, tolerance=1e-13, **{"lambda": 0.001})
    assert model.summary["converged"] is False
    assert model.ask("path")["converged"] == [False]
    assert "did not converge" in model.warnings


@pytest.mark.parametrize(
    ("family", "change", "fields", "causes"),
    [
        ("gaussian", {"y": np.full(N, 3.0)}, {}, ["'y'", "constant"]),
        ("mgaussian", {"y2": np.zeros(N)}, {}, ["'y2'", "constant"]),
        ("binomial", {"ill": np.full(N, "no")}, {}, ["'ill'", "two labels"]),
        ("multinomial", {"grade": np.full(N, "low")}, {}, ["'grade'", "classes"]),
        ("binomial", {"ill": first(["yes"], "no")}, {}, ["'yes'", "two rows"]),
        ("multinomial", {"grade": first(["odd"], DATA["grade"])}, {}, ["'odd'", "two rows"]),
        ("binomial", {"w": (DATA["ill"] == "no") * 1.0}, {"weights": "w"}, ["'yes'", "weight"]),
        ("cox", {"status": np.zeros(N)}, {}, ["no events", "'status'"]),
        ("poisson", {"count": first([1, -2], DATA["count"])}, {}, ["'count'", "row 2", "negative"]),
        ("cox", {"time": first([1, -2], DATA["time"])}, {}, ["'time'", "row 2", "negative"]),
        ("gaussian", {"w": first([1, -2], 1)}, {"weights": "w"}, ["'w'", "row 2", "negative"]),
        ("gaussian", {"w": np.zeros(N)}, {"weights": "w"}, ["'w'", "zero"]),
        ("gaussian", {}, {"response": "grade"}, ["'grade'", "text", "multinomial"]),
        ("gaussian", {}, {"response": ["y", "y2"]}, ["mgaussian"]),
        ("gaussian", {}, {"response": RESPONSES["cox"]}, ["`cox`"]),
        ("cox", {}, {"response": "time"}, ['"event"']),
        ("binomial", {}, {"response": "grade"}, ["'grade'", "multinomial"]),
        ("binomial", {}, {"response": "site"}, ["event_level"]),
        ("gaussian", {}, {"type_measure": "auc"}, ["gaussian", "auc"]),
        ("gaussian", {}, {"strata": "site"}, ["`strata`", "cox"]),
        ("binomial", {}, {"cox_ties": "efron"}, ["`cox_ties`"]),
        ("poisson", {}, {"event_level": 1}, ["`event_level`"]),
        ("gaussian", {}, {"type_multinomial": "grouped"}, ["`type_multinomial`"]),
        ("multinomial", {}, {"offset": "off"}, ["`offset`", "'low', 'mid', 'top'"]),
        ("gaussian", {}, {"penalty_factor": {"X1": 2}}, ["'X1'", "'x1'"]),
        ("gaussian", {}, {"penalty_factor": {"x1": -1}}, ["penalty_factor"]),
        ("gaussian", {}, {"penalty_factor": dict.fromkeys(FEATURES, "inf")}, ["every feature"]),
        ("gaussian", {}, {"lower_limits": 1}, ["lower_limits"]),
        ("gaussian", {}, {"lambda": []}, ["lambda"]),
        ("gaussian", {}, {"lambda": -1}, ["lambda"]),
        ("gaussian", {}, {"en_alpha": 2}, ["en_alpha"]),
        ("gaussian", {}, {"nfolds": 1}, ["nfolds"]),
    ],
)
def test_refusals_come_before_queueing_and_name_the_cause(
    client, simulated_id, family, change, fields, causes
):
    dataset = upload(client, DATA | change) if change else simulated_id
    detail = refusal(client.post("/v1/models", json=spec_for(dataset, family, **fields)))
    assert all(cause in detail for cause in causes), detail


def test_fields_without_effect_are_warned_about(client, simulated_id):
    fields = {"lambda": 0.1, "nfolds": 5, "nlambda": 7, "intercept": False, "type_measure": "C"}
    warnings = Model(client, simulated_id, "cox", **fields).warnings
    for field in ("nfolds", "nlambda", "intercept", "type_measure"):
        assert f"`{field}` has no effect" in warnings


def svmlight(y, x):
    lines = [
        " ".join([repr(label), *(f"{j + 1}:{value!r}" for j, value in enumerate(row) if value)])
        for label, row in zip(y.tolist(), x.tolist(), strict=True)
    ]
    return ("rows.svm", "\n".join(lines).encode())


def matrix_market(y, x):
    mmwrite(file := io.BytesIO(), coo_array(np.column_stack([x, y])))
    return ("rows.mtx", file.getvalue())


@pytest.mark.parametrize(("write", "response"), [(svmlight, "y"), (matrix_market, "x61")])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_sparse_files_fit_and_predict_as_their_dense_table(client, write, response, family):
    rng = np.random.default_rng(2)
    x = rng.normal(1, 1, (200, 60)) * (rng.random((200, 60)) < 0.1)
    y = x[:, :5].sum(axis=1) + rng.normal(-0.5, 0.5, 200)
    y = (y > 0) * 1.0 if family == "binomial" else y
    file = write(y, x)
    fields = {"features": None, "lambda": [0.05, 0.02], "tolerance": 1e-9}
    dataset = client.post("/v1/datasets", files={"file": file}).json()["id"]
    sparse = Model(client, dataset, family, response=response, **fields)
    columns = {"y": y} | {f"x{j + 1}": x[:, j] for j in range(60)}
    dense = Model(client, columns, family, response="y", **fields)
    assert sparse.coef() == pytest.approx(dense.coef(), abs=1e-6)
    assert sparse.ask("cv")["mean"] == pytest.approx(dense.ask("cv")["mean"])
    posted = client.post(f"{sparse.url}/predict", files={"file": file}).json()
    assert posted["predictions"] == pytest.approx(dense.predict(), abs=1e-6)
    held_out = [m.ask("cv/predictions")["predictions"] for m in (sparse, dense)]
    assert as_array(held_out[0]) == pytest.approx(as_array(held_out[1]), abs=1e-6)


def test_a_category_with_many_levels_fits_as_its_indicators(client):
    codes = np.arange(N) % 60
    data = {"y": DATA["y"] + codes % 3, "x1": DATA["x1"]}
    category = data | {"shop": np.array([f"s{code:02}" for code in codes])}
    indicators = data | {f"shop[s{code:02}]": (codes == code) * 1.0 for code in range(60)}
    fields = {"features": None, "en_alpha": 0.5, **EXACT}
    expected = Model(client, indicators, **fields).coef()
    assert Model(client, category, **fields).coef() == pytest.approx(expected, abs=1e-6)


def test_survival_on_the_lung_table(client, real_table):
    dataset = upload(client, real_table("lung.csv"))
    features = ["age", "sex", "ph.ecog", "ph.karno", "meal.cal", "wt.loss"]
    model = Model(client, dataset, "cox", features=features, missing="impute")
    assert model.coef()["sex"] < 0 < model.coef()["ph.ecog"]
    # The Kaplan-Meier estimate at one year is 0.41.
    assert np.mean(model.predict(type="survival", times=365)) == pytest.approx(0.41, abs=0.02)
