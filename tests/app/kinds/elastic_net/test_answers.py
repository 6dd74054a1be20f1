import numpy as np
import pytest
from scipy.special import expit, softmax

from app.kinds.elastic_net import KIND
from tests.app.kinds.elastic_net.support import (
    FEATURES,
    RESPONSES,
    Model,
    as_array,
    design,
    records,
    refusal,
    simulated,
)
from tests.harness import fit, upload

DATA = simulated()
X = design(DATA)
every_family = pytest.mark.parametrize("family", RESPONSES)


@pytest.mark.parametrize("name", KIND.examples)
def test_examples_find_the_features_that_matter(client, name):
    model = fit(client, dict(KIND.examples[name].spec))
    assert model["warnings"] == []
    coefficients = client.get(f"/v1/models/{model['id']}/coef?s=lambda.1se&nonzero=true").json()
    first = next(iter(coefficients["coefficients"].values()))
    selected = set(first if isinstance(first, dict) else coefficients["coefficients"])
    assert {"x1", "x2", "x3"} <= selected
    assert len(selected) < 20


@every_family
def test_coefficients_reproduce_predictions(model_of, family):
    model = model_of(family)
    coefficients = model.coef()
    blocks = coefficients.values() if family in ("multinomial", "mgaussian") else [coefficients]
    assert all(("(Intercept)" in block) == (family != "cox") for block in blocks)
    eta = np.column_stack([X @ [b[f] for f in FEATURES] + b.get("(Intercept)", 0) for b in blocks])
    inverse = {
        "binomial": expit,
        "multinomial": lambda eta: softmax(eta, axis=1),
        "poisson": np.exp,
        "cox": np.exp,
    }.get(family, np.array)
    assert as_array(model.predict()) == pytest.approx(eta)
    assert as_array(model.predict(X.tolist(), type="response")) == pytest.approx(inverse(eta))
    assert model.predict([]) == []


@every_family
def test_the_filled_in_spec_gives_the_same_model(client, model_of, family):
    first = model_of(family).document
    again = fit(client, first["spec"])
    assert first["spec"]["nfolds"] == 4
    assert first["spec"]["type_measure"] == first["summary"]["measure"]
    for part in ("spec", "summary", "warnings"):
        assert again[part] == first[part]


@pytest.mark.parametrize(
    "roles", [{"response": RESPONSES["cox"]}, {"formula": "Surv(time, status) ~ x1"}]
)
def test_a_time_and_an_event_mean_cox(client, simulated_id, roles):
    spec = {"kind": "elastic_net", "dataset": simulated_id, "lambda": 0.1, **roles}
    assert fit(client, spec)["spec"]["family"] == "cox"
    assert "left side" in refusal(client.post("/v1/models", json=spec | {"formula": "( ~ x1"}))


def test_classes_come_in_the_labels_of_the_data(client, model_of):
    binomial, multinomial = model_of("binomial"), model_of("multinomial")
    assert binomial.predict(type="class") == ["yes" if v > 0 else "no" for v in binomial.predict()]
    assert multinomial.predict(type="class") == [max(p, key=p.get) for p in multinomial.predict()]
    coded = DATA | {"ill": np.where(DATA["ill"] == "yes", 7, 3)}
    flipped = Model(client, coded, "binomial", event_level=3, fold_column="fold")
    assert flipped.summary["event"] == 3
    assert flipped.predict() == pytest.approx(-np.array(binomial.predict()), abs=1e-3)
    assert set(flipped.predict(type="class")) == {3, 7}


@pytest.mark.parametrize(
    ("family", "name", "params", "cause"),
    [
        ("gaussian", "predict", {"type": "class"}, "gaussian"),
        ("poisson", "cv/predictions", {"type": "class"}, "poisson"),
        ("cox", "predict", {"type": "class"}, "cox"),
        ("binomial", "predict", {"type": "survival", "times": 1}, "binomial"),
        ("cox", "predict", {"type": "survival"}, "`times`"),
        ("cox", "predict", {"times": 3}, "type=survival"),
        ("gaussian", "coef", {"gamma": 0.5}, "relax"),
        ("gaussian", "coef", {"s": "best"}, "lambda.min"),
        ("gaussian", "coef", {"s": -1}, "`s"),
        ("gaussian", "coef", {"s": "nan"}, "`s"),
        ("gaussian", "plots/cv", {"xvar": "norm"}, "`path`"),
    ],
)
def test_options_that_do_not_apply_are_refused(model_of, family, name, params, cause):
    assert cause in refusal(model_of(family).request(name, **params))


def test_several_lambdas_come_in_order_interpolated_and_clamped(model_of):
    model = model_of("gaussian")
    lambdas, cv = model.ask("path")["lambda"], model.ask("cv")
    between = 0.25 * lambdas[5] + 0.75 * lambdas[6]
    asked = [lambdas[6], "lambda.1se", 1e6, between, lambdas[5], 0]
    path = model.ask("coef", s=asked)["path"]
    used = [lambdas[6], cv["lambda_1se"], lambdas[0], between, lambdas[5], lambdas[-1]]
    assert [each["lambda"] for each in path] == used
    values = as_array([each["coefficients"] for each in path])
    assert values[3] == pytest.approx(0.25 * values[4] + 0.75 * values[0])
    assert values[2] == pytest.approx([DATA["y"].mean(), 0, 0, 0, 0])
    assert model.ask("coef")["lambda"] == cv["lambda_min"]
    assert [each["lambda"] for each in model.ask("predict", s=asked)["path"]] == used
    assert list(model.coef(s=lambdas[1], nonzero=True)) == ["(Intercept)", "x1"]


def test_a_path_without_cross_validation_answers_at_every_lambda(client, simulated_id):
    model = Model(client, simulated_id, nfolds=0, **{"lambda": [0.01, 0.5, 0.1, 0.5]})
    for name in ("coef", "predict", "assess"):
        assert [each["lambda"] for each in model.ask(name)["path"]] == [0.5, 0.1, 0.01]
    assert "not cross-validated" in refusal(model.request("coef", s="lambda.min"))
    for name in ("cv", "cv/predictions"):
        assert "nfolds" in refusal(model.request(name), 409)
    assert model.document["plots"] == ["path"]


def test_one_lambda_is_one_fit(client, simulated_id):
    model = Model(client, simulated_id, tolerance=1e-10, **{"lambda": 0})
    assert (model.document["spec"]["nfolds"], model.warnings) == (0, "")
    least_squares = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), DATA["y"])[0]
    assert list(model.coef().values()) == pytest.approx(least_squares)
    assert model.ask("coef") == model.ask("coef", s=3) == model.ask("coef", s="lambda.1se")


def test_an_answer_too_large_to_hold_is_refused(model_of):
    reply = model_of("cox").request("predict", type="survival", times=[1] * 400, s=[1] * 400)
    assert "limit" in refusal(reply)


@every_family
def test_held_out_predictions_are_those_of_a_fit_without_the_fold(client, family):
    gappy = DATA | {"x1": np.where(np.arange(len(X)) % 7 == 0, np.nan, DATA["x1"])}
    fields = {"lambda": [0.1, 0.02], "missing": "impute", "weights": "w", "tolerance": 1e-9}
    if isinstance(RESPONSES[family], str) and family != "multinomial":
        fields["offset"] = "off"
    model = Model(client, gappy, family, fold_column="fold", **fields)
    held_out = model.ask("cv/predictions", s=0.05, type="response")["predictions"]
    assert [(each["row"], each["fold"]) for each in held_out] == list(enumerate(DATA["fold"], 1))
    inside = DATA["fold"] == 2
    others = Model(client, {k: v[~inside] for k, v in gappy.items()}, family, nfolds=0, **fields)
    others.dataset = upload(client, {k: v[inside] for k, v in gappy.items()})
    expected = as_array(others.predict(s=0.05, type="response"))
    assert as_array([each["prediction"] for each in held_out])[inside] == pytest.approx(
        expected, abs=1e-5
    )


def test_default_folds_balance_classes_and_keep_clusters_whole(client):
    data = DATA | {"patient": np.arange(len(X)) // 3}
    dataset = upload(client, data)

    def folds(**fields):
        held_out = Model(client, dataset, "binomial", nfolds=5, **fields).ask("cv/predictions")
        return np.array([each["fold"] for each in held_out["predictions"]])

    assert np.ptp(np.bincount(folds()[data["ill"] == "yes"])[1:]) <= 1
    assert (folds(seed=1) != folds()).any()
    assert not np.ptp(folds(cluster="patient").reshape(-1, 3), axis=1).any()


def test_assess_scores_new_rows(client, simulated_id, model_of):
    new = simulated(60, seed=1)
    model = model_of("binomial")
    p, y = np.array(model.predict(records(new), type="response")), new["ill"] == "yes"
    scores = model.ask("assess", records(new))
    assert scores["deviance"] == pytest.approx(-2 * np.log(np.where(y, p, 1 - p)).mean())
    assert scores["class"] == pytest.approx(((p > 0.5) != y).mean())
    assert scores["auc"] == pytest.approx((p[y][:, None] > p[~y]).mean())
    assert scores["confusion"]["yes"] == {"no": sum(y & (p < 0.5)), "yes": sum(y & (p > 0.5))}
    assert model.ask("assess", records(new)[:1])["auc"] is None
    assert "'ill'" in refusal(model.request("assess", records(new, FEATURES)))
    assert "'maybe'" in refusal(model.request("assess", [records(new)[0] | {"ill": "maybe"}]))

    weighted = Model(client, simulated_id, weights="w", offset="off")
    errors = (np.array(weighted.predict(records(new))) - new["y"]) ** 2
    assert weighted.ask("assess", records(new))["mse"] == pytest.approx(
        np.average(errors, 0, new["w"])
    )
    plain = weighted.ask("assess", records(new, [*FEATURES, "y", "off"]))
    assert (plain["weighted"], plain["mse"]) == (False, pytest.approx(errors.mean()))
    assert "'off'" in refusal(weighted.request("predict", X.tolist()))


@every_family
def test_every_family_has_a_path_a_curve_and_an_assessment(model_of, family):
    model = model_of(family)
    path, cv, scores = model.ask("path"), model.ask("cv"), model.ask("assess", s=0)
    assert (path["df"][0], path["df"][-1]) == (0, 4)
    assert cv["lambda"][np.argmin(cv["mean"])] == cv["lambda_min"] <= cv["lambda_1se"]
    explained = 1 - scores["deviance"] / path["null_deviance"]
    assert explained == pytest.approx(path["deviance_ratio"][-1], abs=1e-4)


@pytest.mark.parametrize("relax", [False, True])
def test_survival_is_breslows_estimate_in_each_stratum(client, simulated_id, relax):
    fields = {"strata": "site", "cox_ties": "breslow", "weights": "w", "offset": "off"}
    model = Model(client, simulated_id, "cox", relax=relax, **fields)
    times, lambdas = [8, 0, 2.5, 1e6], model.ask("path")["lambda"]
    for s, within in (("lambda.min", 1e-9), (np.mean(lambdas[10:12]), 1e-3)):
        risk = np.array(model.predict(s=s, type="response"))
        same_site = DATA["site"][:, None] == DATA["site"]
        at_risk = (same_site & (DATA["time"] >= DATA["time"][:, None])) @ (DATA["w"] * risk)
        steps = (DATA["status"] * DATA["w"] / at_risk)[:, None] * (DATA["time"][:, None] <= times)
        expected = np.exp(-risk[:, None] * (same_site @ steps))
        found = model.predict(s=s, type="survival", times=times)
        assert np.array(found) == pytest.approx(expected, abs=within)
    row = records(DATA, [*FEATURES, "off"])[0]
    assert len(model.predict([row])) == 1
    assert "'site'" in refusal(model.request("predict", [row], type="survival", times=1))
    elsewhere = [row | {"site": "east"}]
    assert "'east'" in refusal(model.request("predict", elsewhere, type="survival", times=1))


def test_relaxing_blends_with_least_squares_on_the_selected_features(client, simulated_id):
    model = Model(client, simulated_id, relax=True, tolerance=1e-10)
    s = model.ask("path")["lambda"][10]
    refit, half, lasso = as_array([model.coef(s=s, gamma=gamma) for gamma in (0, 0.5, 1)])
    kept = np.column_stack([np.ones(len(X)), X])[:, lasso != 0]
    assert kept.shape[1] == 3
    assert refit[lasso != 0] == pytest.approx(np.linalg.lstsq(kept, DATA["y"])[0])
    assert half == pytest.approx((refit + lasso) / 2)
    cv = model.ask("cv")
    assert min(cv["mean"]) == pytest.approx(min(min(curve["mean"]) for curve in cv["relaxed"]))
    assert model.ask("coef")["gamma"] == cv["gamma_min"]
    assert model.ask("coef", s="lambda.1se")["gamma"] == cv["gamma_1se"]


def test_formulas_factors_and_limits_go_by_name(client):
    data = DATA | {"product": DATA["x1"] * DATA["x2"]}
    dataset, one = upload(client, data), {"lambda": 0.01, "tolerance": 1e-10}
    formula = Model(client, dataset, formula="y ~ x1*x2", **one).coef()
    by_hand = Model(client, dataset, features=["x1", "x2", "product"], **one).coef()
    assert list(formula) == ["(Intercept)", "x1", "x2", "x1:x2"]
    assert list(formula.values()) == pytest.approx(list(by_hand.values()))
    factors = {"grade[top]": 0, "grade": "inf"}
    fields = {"penalty_factor": factors, "upper_limits": {"x1": 0.1}, "lower_limits": -0.2}
    found = Model(client, dataset, features=["x1", "x2", "grade"], **fields, **one).coef()
    assert [found[n] for n in ("x1", "x2", "grade[low]", "grade[mid]")] == pytest.approx(
        [0.1, -0.2, 0, 0]
    )
    assert found["grade[top]"] > 0


def test_dropped_rows_keep_their_numbers_and_predict_null(client):
    model = Model(client, DATA | {"x2": np.r_[0.0, np.nan, DATA["x2"][2:]]}, missing="drop")
    assert (model.summary["n_rows"], model.summary["n_dropped"]) == (len(X) - 1, 1)
    assert [each["row"] for each in model.ask("cv/predictions")["predictions"][:3]] == [1, 3, 4]
    assert [value is None for value in model.predict()[:3]] == [False, True, False]


@every_family
def test_an_imported_copy_answers_alike(client, model_of, family):
    model = model_of(family)
    reply = client.post("/v1/models/import", files={"file": model.request("export").content})
    assert reply.status_code == 201, reply.text
    copy = f"/v1/models/{reply.json()['id']}"
    for name in ("coef", "path", "cv", "plots/path?format=json", "plots/cv?format=json"):
        assert client.get(f"{copy}/{name}").json() == client.get(f"{model.url}/{name}").json()
    params = {"type": "survival", "times": 5} if family == "cox" else {}
    predicted = client.post(f"{copy}/predict", params=params, json={"rows": X.tolist()})
    assert predicted.json()["predictions"] == model.predict(X.tolist(), **params)
    assert client.get(f"{copy}/cv/predictions").status_code == 409
