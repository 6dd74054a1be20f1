import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import stats

from app.kinds.mpersonalized import KIND
from tests.app.kinds.mpersonalized.trials import FEATURES, SPEC, ask, columns, records
from tests.harness import fit, upload

TABLE = columns()
TABLE["pain"] = np.random.default_rng(0).normal(TABLE["arm"] * TABLE["x6"] * 3)
X = np.column_stack([np.ones(240), *(TABLE[name] for name in FEATURES)])
VARIANTS = {
    "studies": {"penalty": "SGL+fused", "num_lambda1": 5, "num_lambda2": 3},
    "outcomes": {
        "study": None,
        "response": ["y", "pain"],
        "larger_is_better": {"y": True, "pain": False},
        "penalty": "SGL+SL",
    },
    "single": {"single_rule": True},
    "grid": {"lambda1": [0.5, 0.05, 0.01], "nfolds": 0},
    "plain": {"penalty": "none", "eff_aug": False, "propensity": 0.5},
}


@pytest.fixture(scope="module")
def models(client):
    spec = SPEC | {"dataset": upload(client, TABLE)}
    return {name: fit(client, spec | change) for name, change in VARIANTS.items()}


@pytest.mark.parametrize("variant", VARIANTS)
def test_replies_match_their_schemas_and_survive_export(client, models, variant):
    model = models[variant]
    KIND.summary.model_validate(model["summary"])
    exported = client.get(f"/v1/models/{model['id']}/export").content
    copy = client.post("/v1/models/import", content=exported).json()
    for call, answer in KIND.answers.items():
        if variant == "grid" and call.startswith("cv"):
            assert "nfolds" in ask(client, model, call, status=409)["detail"]
            continue
        rows = records(TABLE) if call in ("predict", "assess") else None
        reply = ask(client, model, call, rows)
        TypeAdapter(answer.schema).validate_python(reply)
        if call != "cv/predictions":
            assert ask(client, copy, call, rows) == reply
    for name in model["plots"]:
        call = f"plots/{name}?format=json"
        assert ask(client, copy, call) == ask(client, model, call)


def test_coefficients_reproduce_predictions_at_the_choice(client, models):
    model = models["studies"]
    cv, coef = ask(client, model, "cv"), ask(client, model, "coef")
    assert coef["penalty_index"] == 1 + np.argmin([point["mean"] for point in cv["path"]])
    assert (
        ask(client, model, "path")["path"][coef["penalty_index"] - 1]["lambda2"] == coef["lambda2"]
    )
    predictions = ask(client, model, "predict", X[:, 1:].tolist())["predictions"]
    for study, rule in coef["coefficients"].items():
        scores = X @ list(rule.values())
        np.testing.assert_allclose([row["benefit_score"][study] for row in predictions], scores)
        assert [row["treatment"][study] for row in predictions] == list(scores > 0.5)


def test_the_vote_is_weighted_and_a_tie_is_null(client, models):
    def votes(query):
        rows = ask(client, models["outcomes"], f"predict?{query}", records(TABLE))["predictions"]
        return {(*row["treatment"].values(), row["overall"]) for row in rows}

    assert votes("") == {(0, 0, 0), (1, 1, 1), (0, 1, None), (1, 0, None)}
    assert votes("vote_weights=1&vote_weights=2") == {(0, 0, 0), (1, 1, 1), (0, 1, 1), (1, 0, 0)}
    refusal = ask(client, models["outcomes"], "predict?vote_weights=1", records(TABLE, 1), 422)
    assert "'y', 'pain'" in refusal["detail"]


def test_a_single_rule_is_flat(client, models):
    rule = ask(client, models["single"], "coef")["coefficients"]
    (row,) = ask(client, models["single"], "predict", records(TABLE, 1))["predictions"]
    assert row["benefit_score"] == pytest.approx(X[0] @ list(rule.values()))
    assert row["treatment"] == row["overall"] == (row["benefit_score"] > 0.5)
    assert ask(client, models["single"], "predict", [])["predictions"] == []


def test_without_a_choice_the_whole_grid_answers(client, models):
    model = models["grid"]
    path = ask(client, model, "coef")["path"]
    assert [point["lambda1"] for point in path] == [0.5, 0.05, 0.01]
    assert ask(client, model, "coef?penalty_index=2") == path[1]
    assert len(ask(client, model, "predict", records(TABLE, 1))["path"]) == 3
    assert "ends at 3" in ask(client, model, "coef?penalty_index=4", status=422)["detail"]


def test_the_value_is_the_augmented_mean_under_held_out_advice(client, models):
    model = models["plain"]
    rows = ask(client, model, "cv/predictions")["predictions"]
    assert [row["row"] for row in rows] == list(range(1, 241))
    folds = np.array([row["fold"] for row in rows])
    advice = np.array([row["prediction"]["treatment"] for row in rows])
    site, arm, y = TABLE["site"], TABLE["arm"], TABLE["y"]
    means = np.array(
        [y[(site == site[i]) & (arm == advice[i]) & (folds != folds[i])].mean() for i in range(240)]
    )
    scores = means + (arm == advice) * (y - means) / 0.5
    cv = ask(client, model, "cv")
    assert cv["value"]["y"]["rule"]["estimate"] == pytest.approx(scores.mean())
    assert cv["value"] == model["summary"]["value"]
    for study, value in cv["value_by_study"].items():
        own = site == study
        assert value["rule"]["se"] == pytest.approx(scores[own].std(ddof=1) / np.sqrt(80))
        assert np.ptp(np.bincount(folds[own & (arm == 1)])[1:]) <= 1


def test_given_folds_keep_their_labels(client):
    waves = np.repeat(["spring", "summer", "autumn"], 80)
    spec = SPEC | {"dataset": upload(client, TABLE | {"wave": waves}), "fold_column": "wave"}
    rows = ask(client, fit(client, spec), "cv/predictions")["predictions"]
    assert [row["fold"] for row in rows] == list(waves)


def test_a_single_rule_can_hold_out_whole_studies(client):
    spec = SPEC | {"dataset": upload(client, TABLE), "cluster": "site", "nfolds": 3}
    model = fit(client, spec | {"single_rule": True})
    rows = ask(client, model, "cv/predictions")["predictions"]
    assert len({(row["fold"], site) for row, site in zip(rows, TABLE["site"], strict=True)}) == 3
    cv = ask(client, model, "cv")
    assert cv["chosen"]["mean"] < 0.8 * cv["path"][0]["mean"]
    by_study = [value["rule"]["estimate"] for value in cv["value_by_study"].values()]
    assert cv["value"]["y"]["rule"]["se"] == pytest.approx(np.std(by_study, ddof=1) / np.sqrt(3))
    assert "Spread each study" in client.post("/v1/models", json=spec).json()["detail"]


def test_assess_values_the_rule_on_the_posted_rows(client, models):
    model, own = models["plain"], TABLE["site"] == "b"
    new = {name: values[own] for name, values in TABLE.items()}
    new["y"] = new["y"] + np.random.default_rng(1).normal(size=80)
    scores = X[own] @ list(ask(client, model, "coef")["coefficients"]["b"].values())
    means = np.array([TABLE["y"][own & (TABLE["arm"] == arm)].mean() for arm in (0, 1)])
    advice = (scores > 0.5) * 1
    value = means[advice] + (new["arm"] == advice) * (new["y"] - means[advice]) / 0.5
    contrasts = (2 * new["arm"] - 1) * new["y"]
    reply = ask(client, model, "assess", records(new))
    assert list(reply["value_by_study"]) == ["b"]
    assert reply["value"]["y"]["rule"]["estimate"] == pytest.approx(value.mean())
    errors = (scores - (contrasts > 0)) ** 2
    assert reply["loss"] == pytest.approx(np.average(errors, weights=np.abs(contrasts)) / 2)


def test_only_a_single_rule_is_assessed_on_a_new_study(client, models):
    rows = records(TABLE | {"site": np.full(240, "new")})
    assert list(ask(client, models["single"], "assess", rows)["value_by_study"]) == ["new"]
    assert ask(client, models["studies"], "assess", rows, 422)["column"] == "site"
    assert "both arms" in ask(client, models["single"], "assess", rows[:1], 422)["detail"]


def test_missing_features_are_filled_or_give_null(client):
    table = TABLE | {"x1": np.where(np.arange(240) % 9, TABLE["x1"], np.nan)}
    spec = SPEC | {"dataset": upload(client, table)}
    rows = [dict.fromkeys(FEATURES, 1.0) | {"x1": x1} for x1 in (None, np.nanmean(table["x1"]))]
    filled, dropped = (fit(client, spec | {"missing": way}) for way in ("impute", "drop"))
    blank, at_mean = ask(client, filled, "predict", rows)["predictions"]
    assert blank["benefit_score"] == pytest.approx(at_mean["benefit_score"])
    assert ask(client, dropped, "predict", rows)["predictions"][0]["overall"] is None
    assert ask(client, dropped, "cv/predictions")["predictions"][0]["row"] == 2


def test_plots_show_the_stored_results(client, models):
    model = models["studies"]
    assert model["plots"] == ["value", "interaction", "coefficients", "cv"]
    cv = ask(client, model, "cv")
    surface = ask(client, model, "plots/cv?format=json")["panels"][0]["layers"]
    assert (
        surface[0]["values"][int(surface[1]["y"][0])][int(surface[1]["x"][0])]
        == cv["chosen"]["mean"]
    )
    rule = ask(client, model, "plots/value?format=json")["panels"][0]["layers"][0]
    assert rule["x"][0] == cv["value"]["y"]["rule"]["estimate"]
    (panel,) = ask(client, model, "plots/interaction?format=json&rules=b")["panels"]
    advised_control, advised_treatment = (np.diff(layer["y"])[0] for layer in panel["layers"])
    assert advised_control < 0 < advised_treatment
    assert ask(client, model, "plots/interaction?rules=z", status=422)["group"] == "z"
    empty = client.get(f"/v1/models/{models['grid']['id']}/plots/coefficients?penalty_index=1")
    assert empty.content.startswith(b"\x89PNG")


def test_the_report_leads_with_the_value(client, models):
    report = client.get(f"/v1/models/{models['studies']['id']}/report").text
    assert f"{models['studies']['summary']['value']['y']['rule']['estimate']:.2f} (" in report
    assert ": clearly better than both" in report
    assert "s own rule gives" in report


def test_interaction_bars_are_t_intervals(client, models):
    table = columns()
    held_out = ask(client, models["studies"], "cv/predictions")["predictions"]
    advised = np.array([row["prediction"]["treatment"] for row in held_out])
    y = table["y"][(table["site"] == "b") & (advised == 1) & (table["arm"] == 0)]
    (panel,) = ask(client, models["studies"], "plots/interaction?format=json&rules=b")["panels"]
    assert panel["layers"][1]["y_error"][0] == pytest.approx(
        stats.t.ppf(0.975, len(y) - 1) * stats.sem(y)
    )
