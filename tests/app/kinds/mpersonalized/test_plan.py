import numpy as np
import pytest

from app.kinds.mpersonalized import KIND
from app.tables.table import Table
from tests.app.kinds.mpersonalized.trials import FEATURES, SPEC, ask, columns, records
from tests.harness import finished, fit, submit, upload

TABLE = columns()
ARM, ROW = TABLE["arm"], np.arange(240)
TABLE |= {
    "arm12": 2 - ARM,
    "signed": 2 * ARM - 1,
    "given": ARM == 1,
    "three": np.where(ROW < 30, "other", np.where(ARM == 1, "drug", "placebo")),
    "loss": -TABLE["y"],
    "cured": np.where(TABLE["y"] > np.median(TABLE["y"]), "well", "ill"),
    "fate": np.where(TABLE["y"] > np.median(TABLE["y"]), "alive", "dead"),
    "flat": np.zeros(240),
    "chance": np.where(ROW < 4, 0.02, 0.5),
    "sure": np.where(ROW == 6, 1, 0.5),
    "half": ROW % 2,
    "w": np.where(ROW < 30, 0, 1),
}


@pytest.fixture(scope="module")
def spec(client):
    return SPEC | {"dataset": upload(client, TABLE), "nfolds": 0, "lambda1": 0.02}


def scores(client, model):
    predictions = ask(client, model, "predict", records(TABLE, 20))["predictions"]
    return np.array([list(row["benefit_score"].values()) for row in predictions])


@pytest.mark.parametrize(
    ("change", "place", "words"),
    [
        ({"features": None}, "features", "after treatment"),
        ({"treatment": "arm12"}, "treated", "'1', '2'"),
        ({"treatment": "signed"}, "treated", "'-1', '1'"),
        ({"treatment": "three", "treated": "drug"}, "control", "more than two arms"),
        ({"treatment": "three", "treated": "Drug"}, "treated", "Did you mean 'drug'"),
        ({"control": 1}, "control", "both"),
        ({"treatment": "flat"}, "treatment", "two arms"),
        ({"response": "flat"}, "response", "never varies"),
        ({"response": "cured"}, "event_level", "'ill', 'well'"),
        ({"outcome_type": "binary"}, "y", "two labels"),
        ({"propensity": 1}, "propensity", "below 1"),
        ({"propensity": 0}, "propensity", "above 0"),
        ({"propensity": "sure"}, "sure", "row 7"),
        ({"single_rule": True, "penalty": "GL"}, "penalty", "'lasso' or 'none'"),
        ({"problem": "meta_analysis", "study": None}, "study", "needs"),
        ({"problem": "multiple_outcomes"}, "study", "one study"),
        ({"response": ["y", "loss"]}, "response", "one response"),
        ({"larger_is_better": {"Y": True}}, "larger_is_better", "Did you mean 'y'"),
        ({"larger_is_better": {}}, "larger_is_better", "'y'"),
        ({"event_level": {"Y": 1}}, "event_level", "Did you mean 'y'"),
        ({"nfolds": 5, "fold_column": "site"}, "nfolds", "Spread each study"),
        ({"penalty": "GL+fused", "lambda1": [0.1] * 99, "num_lambda2": 99}, "lambda2", "limit"),
    ],
)
def test_refusals_name_their_cause(client, spec, change, place, words):
    reply = client.post("/v1/models", json=spec | change)
    assert reply.status_code == 422, reply.text
    problem = reply.json()
    assert place in (problem.get("field"), problem.get("column"))
    assert words in problem["detail"]


@pytest.mark.parametrize(
    ("change", "labels"),
    [
        ({"treatment": "arm12", "treated": 1}, [2, 1]),
        ({"treatment": "signed", "treated": 1}, [-1, 1]),
        ({"treatment": "given"}, [False, True]),
        ({"response": "loss", "larger_is_better": False}, [0, 1]),
        ({"formula": f"y ~ {' + '.join(FEATURES)}", "response": None, "features": None}, [0, 1]),
    ],
)
def test_another_coding_gives_the_same_rule_in_its_own_labels(client, spec, change, labels):
    expected, model = scores(client, fit(client, spec)), fit(client, spec | change)
    np.testing.assert_allclose(scores(client, model), expected, atol=1e-6)
    predictions = ask(client, model, "predict", records(TABLE, 20))["predictions"]
    advised = [row["treatment"]["a"] for row in predictions]
    assert repr(advised) == repr([labels[int(score > 0.5)] for score in expected[:, 0]])


def test_other_arms_and_weightless_rows_are_left_out(client, spec):
    rest = upload(client, {name: values[30:] for name, values in TABLE.items()})
    expected = scores(client, fit(client, spec | {"dataset": rest}))
    three = fit(client, spec | {"treatment": "three", "treated": "drug", "control": "placebo"})
    assert "Left out the rows whose 'three' is 'other'." in three["warnings"]
    for model in (three, fit(client, spec | {"weights": "w"})):
        assert model["summary"]["n_dropped"] == 30
        np.testing.assert_allclose(scores(client, model), expected, atol=1e-6)


def test_uninformative_studies_are_left_out_and_named(client, spec):
    site = np.select(
        [(ROW < 20) & (ARM == 1), (ROW >= 20) & (ROW < 40)], ["A1", "B1"], TABLE["site"]
    )
    table = TABLE | {"site": site, "y": np.where(site == "B1", 0, TABLE["y"] > 0)}
    model = fit(client, spec | {"dataset": upload(client, table), "nfolds": 5})
    assert model["summary"]["left_out"] == ["A1", "B1"]
    assert "Left out study 'A1', with only one arm." in model["warnings"]
    assert any("'B1', with no events" in warning for warning in model["warnings"])
    assert list(ask(client, model, "coef")["coefficients"]) == ["a", "b", "c"]
    assert ask(client, model, "assess", records(table))["left_out"] == ["A1", "B1"]


def test_a_constant_outcome_is_left_out(client, spec):
    model = fit(client, spec | {"study": None, "response": ["flat", "y"]})
    assert model["summary"]["left_out"] == ["flat"]
    assert list(ask(client, model, "coef")["coefficients"]) == ["y"]


@pytest.mark.parametrize(
    ("propensity", "source", "smallest"),
    [
        (0.4, "number", 0.4),
        ("chance", "column", 0.02),
        (None, "share_treated", None),
        ("estimate", "estimate", None),
    ],
)
def test_the_propensity_is_reported(client, spec, propensity, source, smallest):
    model = fit(client, spec | {"propensity": propensity})
    reported = model["summary"]["propensity"]
    assert reported["source"] == source
    assert reported["min"] == smallest or 0.2 < reported["min"] < reported["max"] < 0.8
    assert any("4 of 240" in warning for warning in model["warnings"]) == (source == "column")


def test_unused_values_are_ignored_with_a_warning(client, spec):
    unused = {"lambda2": [0.1], "tau0": 1, "alpha": 0.5, "num_lambda1": 3, "single_rule_lambda": 1}
    model = fit(client, spec | unused)
    assert {warning.split("`")[1] for warning in model["warnings"]} == set(unused)
    np.testing.assert_array_equal(scores(client, model), scores(client, fit(client, spec)))


def test_values_whose_squares_overflow_are_refused(client, spec):
    dataset = upload(client, TABLE | {"x2": TABLE["x2"] * 1e200})
    model = finished(client, submit(client, spec | {"dataset": dataset, "eff_aug": False}))
    assert model["error"]["column"] == "x2"


def test_a_fit_that_stops_early_says_so(client, spec):
    model = fit(client, spec | {"max_iter": 1})
    assert not model["summary"]["converged"]
    assert "did not converge" in model["warnings"][0]


def test_a_grid_that_ends_too_soon_is_warned_of(client, spec):
    model = fit(client, spec | {"lambda1": [0.1, 0.3], "nfolds": 5})
    assert model["warnings"] == [
        "The smallest `lambda1` did best. Give smaller values to see if they do better."
    ]


@pytest.mark.parametrize("name", KIND.examples)
def test_a_resolved_spec_resolves_to_itself(name):
    spec = KIND.spec.model_validate(KIND.examples[name].spec)
    table = Table.from_columns(KIND.example_datasets[spec.dataset]())
    resolved = KIND.spec.model_validate_json(KIND.plan(spec, table, None).spec.model_dump_json())
    again = KIND.plan(resolved, table, None)
    assert again.spec == resolved
    assert not again.warnings


def test_each_outcome_can_name_its_own_event(client, spec):
    spec = spec | {
        "study": None,
        "nfolds": 3,
        "response": ["cured", "fate", "y"],
        "larger_is_better": {"cured": True, "fate": False, "y": True},
    }
    refusal = client.post("/v1/models", json=spec | {"event_level": "well"}).json()
    assert refusal["field"] == "event_level.fate"
    model = fit(client, spec | {"event_level": {"cured": "well", "fate": "dead", "y": 1}})
    assert model["warnings"] == ["`event_level` was ignored for 'y': not binary."]
    assert "the share with fate = dead" in client.get(f"/v1/models/{model['id']}/report").text
    cured, fate, _ = scores(client, model).T
    assert np.corrcoef(cured, fate)[0, 1] > 0.95


@pytest.mark.parametrize("folds", [{"nfolds": 2}, {"nfolds": 5, "fold_column": "half"}])
def test_two_folds_choose_a_penalty_and_give_a_value(client, spec, folds):
    cv = ask(client, fit(client, spec | {"lambda1": None} | folds), "cv")
    assert cv["nfolds"] == 2
    assert cv["value"]["y"]["rule_minus_none"]["lower"] > 0
