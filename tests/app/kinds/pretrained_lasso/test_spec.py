import numpy as np
import pytest

from tests.app.kinds.pretrained_lasso.helpers import CASES, Fitted, spec_of
from tests.harness import upload

SERIES = {**CASES["time_series"], "groups": None}


@pytest.fixture(scope="module")
def awkward(client, columns):
    extra = {"same": np.array(["a"] * 210), "rare": 1 * (np.arange(210) < 2)}
    extra["scarce"] = 1 * (np.arange(210) < 3)
    return upload(client, columns | extra)


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"groups": None}, "groups", "which group"),
        ({"groups": "grup"}, "groups", "Did you mean 'group'"),
        ({"groups": "same"}, "groups", "only one group"),
        ({"response": "label"}, "family", "holds text"),
        ({"alpha": 2}, "alpha", "1"),
        ({"alpha": []}, "alpha", "1"),
        ({"alhpa": 0.5}, "alhpa", "alpha"),
        ({"offset": "w"}, "offset", "offset"),
        ({"nfolds": 0}, "overall_lambda", "lambda.1se"),
        ({"nfolds": 0, "overall_lambda": 0.1, "outer_folds": 2}, "outer_folds", "nfolds"),
        ({"weights": "rare", "fold_column": "scarce"}, "weights", "one fold"),
        ({"outer_folds": 5}, "outer_folds", "4 folds"),
        ({"use_case": "target_groups"}, "groups", "input_groups"),
        ({"use_case": "multiresponse", "groups": None}, "response", "list"),
        ({"features_by_time": {"a": ["x1"]}}, "features_by_time", "time_series"),
        (SERIES | {"family": "cox"}, "family", "gaussian"),
        (SERIES | {"features_by_time": {"a": ["x1"]}}, "features_by_time", "3 responses"),
        (SERIES | {"family": "binomial", "response": ["b1", "rare"]}, "response", "'rare'"),
        (
            SERIES | {"family": "binomial", "response": ["b1", "scarce"], "outer_folds": 2},
            "outer_folds",
            "'scarce'",
        ),
    ],
)
def test_a_bad_spec_is_refused_before_queueing(client, awkward, change, field, words):
    reply = client.post("/v1/models", json=spec_of(awkward, **CASES["gaussian"] | change))
    assert reply.status_code == 422
    assert reply.json()["field"] == field
    assert words in reply.json()["detail"]


@pytest.mark.parametrize("case", ["binomial", "target_groups", "multiresponse", "time_series"])
def test_the_filled_spec_gives_the_same_model(client, fitted, case):
    model = fitted(case)
    assert Fitted(client, model.model["spec"]).ask("coef") == model.ask("coef")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"max_iter": 1, "tolerance": 1e-13, **CASES["binomial"]}, "did not converge"),
        ({"overall_lambda": 100}, "chose no feature"),
        ({"overall_lambda": 0}, "below the overall model's path"),
        ({"upper_limits": 0.5}, "more than the limit for 'x1'"),
    ],
)
def test_warnings(client, dataset, change, words):
    assert words in Fitted(client, spec_of(dataset, **CASES["gaussian"] | change)).warnings


def test_an_empty_support_leaves_the_offset_and_an_intercept(client, dataset, columns):
    model = Fitted(client, spec_of(dataset, **CASES["gaussian"], overall_lambda=100))
    for name, own in model.ask("coef", alpha=0, nonzero=True)["coefficients"].items():
        assert own == {"(Intercept)": pytest.approx(columns["y1"][columns["group"] == name].mean())}


def test_alpha_can_be_chosen_by_the_mean_over_groups(client, dataset):
    fields = {"alphahat_choice": "mean", "alpha": [1, 0.6, 0.3, 0.3], **CASES["poisson"]}
    cv = Fitted(client, spec_of(dataset, **fields)).ask("cv")
    assert cv["alpha"] == [0.3, 0.6, 1]
    assert cv["alpha_hat"] == cv["alpha"][np.argmin(cv["pretrained"]["mean"])]
