import numpy as np
import pytest

from tests.app.kinds.pretrained_lasso.helpers import (
    CASES,
    FEATURES,
    Fitted,
    simulate,
    spec_of,
    take,
)
from tests.harness import upload
from tests.harness.examples import imported
from tests.harness.matching import assert_matches


def assert_same_model(ours, theirs):
    for name in ("cv", "coef", "cv/predictions"):
        assert_matches(ours.ask(name), theirs.ask(name), 1e-6, name)


def refusal(client, spec):
    reply = client.post("/v1/models", json=spec)
    assert reply.is_client_error, reply.text
    return reply.json()


@pytest.fixture(scope="module")
def plain(client, dataset):
    spec = {"kind": "elastic_net", "dataset": dataset, "response": "y1", "features": FEATURES}
    return lambda **fields: Fitted(client, spec | {"nlambda": 20, "tolerance": 1e-9} | fields)


@pytest.mark.parametrize("case", ["gaussian", "cox", "target_groups", "time_series"])
def test_reused_fits_give_the_same_model(client, dataset, fitted, case):
    reuse = dict.fromkeys(["individual"] + ["overall"] * (case != "time_series"), fitted(case).id)
    fields = {"alpha": [0.2, 1], "overall_lambda": "lambda.min", "tolerance": 1e-9, **CASES[case]}
    spec = spec_of(dataset, **fields)
    assert_same_model(Fitted(client, spec | {"reuse": reuse}), Fitted(client, spec))


def test_a_plain_elastic_net_can_be_the_overall_model(client, dataset, plain):
    spec = spec_of(dataset, **CASES["gaussian"], tolerance=1e-9)
    reuse = {"reuse": {"overall": plain(fold_column="fold").id}}
    model = Fitted(client, spec | reuse)
    assert model.model["spec"]["group_intercepts"] is False
    assert_same_model(model, Fitted(client, spec | {"group_intercepts": False}))
    assert (
        "group_intercepts" in refusal(client, spec | reuse | {"group_intercepts": True})["detail"]
    )


def test_an_overall_model_whose_folds_were_not_kept_is_fitted_again(client):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 60))
    columns = {"y": x[0] + rng.standard_normal(60), "g": np.arange(60) % 2, "f": np.arange(60) // 6}
    dataset = upload(client, columns | {f"x{j}": column for j, column in enumerate(x)})
    shared = {"dataset": dataset, "response": "y", "fold_column": "f", "en_alpha": 0}
    overall = Fitted(client, shared | {"kind": "elastic_net", "exclude": ["g"]})
    spec = shared | {"kind": "pretrained_lasso", "groups": "g", "group_intercepts": False}
    spec |= {"alpha": [0.5], "overall_lambda": overall.ask("path")["lambda"][50]}
    assert_same_model(
        Fitted(client, spec | {"reuse": {"overall": overall.id}}), Fitted(client, spec)
    )


def test_the_random_folds_of_the_overall_model_serve_all(client, dataset, plain):
    overall = plain(nfolds=4)
    spec = spec_of(dataset, **CASES["gaussian"], tolerance=1e-9, fold_column=None, nfolds=4)
    model = Fitted(client, spec | {"reuse": {"overall": overall.id}})
    np.testing.assert_allclose(model.held_out(component="overall"), overall.held_out())
    assert "folds are those of" in model.warnings
    both = {"overall": overall.id, "individual": Fitted(client, spec).id}
    assert "its folds are not" in refusal(client, spec | {"reuse": both})["detail"]
    assert (
        "`seed`" in refusal(client, spec | {"reuse": {"overall": overall.id}, "seed": 1})["detail"]
    )


@pytest.mark.parametrize("component", ["overall", "individual"])
@pytest.mark.parametrize(
    "change",
    [
        {"en_alpha": 0.5},
        {"response": "y2"},
        {"features": FEATURES[::-1]},
        {"weights": "w"},
        {"groups": "label"},
        {"penalty_factor": {"x1": 2}},
        {"fold_column": None, "nfolds": 4},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_model_with_other_settings_is_refused(client, dataset, fitted, component, change):
    spec = spec_of(dataset, **CASES["gaussian"], tolerance=1e-9)
    problem = refusal(client, spec | change | {"reuse": {component: fitted("gaussian").id}})
    assert problem["field"] == f"reuse.{component}"
    assert f"`{next(iter(change))}`" in problem["detail"]


def test_a_model_of_other_or_unknown_rows_is_refused(client, dataset, columns, fitted, plain):
    source, fields = fitted("gaussian"), {**CASES["gaussian"], "tolerance": 1e-9}
    other = upload(client, take(columns, slice(200)))
    copy = imported(client, source.request("export").content)
    for data, reuse, status in [
        (other, {"overall": source.id}, 422),
        (dataset, {"overall": copy["id"]}, 409),
        (dataset, {"overall": "absent"}, 422),
        (dataset, {"individual": plain(fold_column="fold").id}, 422),
    ]:
        assert refusal(client, spec_of(data, **fields, reuse=reuse))["status"] == status


def test_groups_with_fewer_rows_than_columns_keep_their_own_default_path(client, fitted):
    assert fitted("gaussian").model["spec"]["lambda_min_ratio"] == 1e-4
    noise = {f"z{j}": z for j, z in enumerate(np.random.default_rng(0).normal(size=(20, 80)))}
    dataset = upload(client, simulate((60, 20)) | noise)
    shared = {"response": "y1", "features": [*FEATURES, *noise], "nlambda": 3, "nfolds": 4}
    plain = Fitted(client, {"kind": "elastic_net", "dataset": dataset, **shared})
    fields = {"groups": "group", "fold_column": None, "reuse": {"overall": plain.id}}
    model = Fitted(client, spec_of(dataset, **shared, **fields))
    assert model.model["spec"]["lambda_min_ratio"] is None
    paths = model.ask("path", component="individual")["groups"].values()
    assert [path["lambda"][-1] / path["lambda"][0] for path in paths] == pytest.approx([1e-4, 0.01])
