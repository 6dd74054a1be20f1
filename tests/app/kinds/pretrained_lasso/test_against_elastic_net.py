"""Each family and use case, built again from plain elastic nets."""

import numpy as np
import pytest

from tests.app.kinds.pretrained_lasso.helpers import (
    CASES,
    FEATURES,
    GROUPS,
    RESPONSES,
    Fitted,
    spec_of,
    take,
)
from tests.harness import upload

OPTIONS = {
    "weights": "w",
    "en_alpha": 0.7,
    "lower_limits": {"x2": -0.3},
    "upper_limits": {"x1": 0.9},
}


def plain(client, columns, lambda_, factors, offset=None, **fields):
    """The link and support of one elastic net, whose `factors` are not scaled again."""
    if offset is not None:
        names = [f"offset{k}" for k in range(offset.shape[1])]
        columns = columns | dict(zip(names, offset.T, strict=True))
        fields["offset"] = names if len(names) > 1 else names[0]
    mean = np.mean([1 if np.isinf(value) else value for value in factors.values()])
    spec = {
        "kind": "elastic_net",
        "dataset": upload(client, columns),
        "features": list(factors),
        "lambda": lambda_ * mean,
        "penalty_factor": {k: "inf" if np.isinf(v) else v for k, v in factors.items()},
        "tolerance": 1e-9,
    }
    model = Fitted(client, spec | fields)
    named = model.ask("coef", nonzero=True)["coefficients"]
    nested = [one for one in named.values() if isinstance(one, dict)]
    return model.predict(columns), set().union(*nested or [named])


def second_stage(factors, support, alpha):
    off = np.inf if alpha == 0 else 1 / alpha
    return {name: value * (1 if name in support else off) for name, value in factors.items()}


def assert_same_link(ours, theirs, family):
    if family in ("cox", "multinomial"):  # A constant changes nothing.
        axis = 0 if family == "cox" else 1
        ours, theirs = (link - link.mean(axis, keepdims=True) for link in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(
    ("family", "options", "alpha"),
    [
        *((family, {}, 0.5) for family in RESPONSES),
        ("poisson", {}, 0),
        ("gaussian", OPTIONS, 0.5),
        ("binomial", OPTIONS, 0.5),
    ],
)
def test_input_groups(client, dataset, columns, fitted, family, options, alpha):
    model, factors = fitted(family), dict.fromkeys(FEATURES, 1.0)
    if options:
        factors |= {"x3": 0.5, "x4": 1.5, "x6": np.inf}
        given = {"x3": 0.5, "x4": 1.5, "x6": "inf"}
        spec = spec_of(dataset, **CASES[family], **options, penalty_factor=given, tolerance=1e-9)
        model = Fitted(client, spec)
    fields = {"family": family, "response": RESPONSES[family], **options}
    indicators = {f"is_{name}": 1.0 * (columns["group"] == name) for name in GROUPS[1:]}
    at = model.model["summary"]["overall_lambda"]
    free = factors | dict.fromkeys(indicators, 0.0)
    overall, support = plain(client, columns | indicators, at, free, **fields)
    assert_same_link(model.predict(columns, component="overall", s=at), overall, family)
    assert set(model.ask("support", alpha=alpha)["common"]) == support & set(FEATURES) != set()

    for name, lambda_ in model.ask("coef", alpha=alpha)["lambda"].items():
        rows = columns["group"] == name
        own, offset = take(columns, rows), (1 - alpha) * overall[rows]
        link, _ = plain(
            client, own, lambda_, second_stage(factors, support, alpha), offset, **fields
        )
        assert_same_link(model.predict(own, alpha=alpha), link, family)


@pytest.mark.parametrize("use_case", ["target_groups", "multiresponse"])
def test_a_model_for_each_output(client, columns, fitted, use_case):
    model, factors = fitted(use_case), dict.fromkeys(FEATURES, 1.0)
    first, second = {"family": "mgaussian"}, "gaussian"
    if use_case == "target_groups":
        first, second = {"family": "multinomial", "type_multinomial": "grouped"}, "binomial"
        columns = columns | {name: 1 * (columns["label"] == name) for name in "pqr"}
    at, response = model.model["summary"]["overall_lambda"], CASES[use_case]["response"]
    overall, support = plain(client, columns, at, factors, response=response, **first)
    ours, raised = model.predict(columns, alpha=0.5), second_stage(factors, support, 0.5)
    for k, (name, lambda_) in enumerate(model.ask("coef", alpha=0.5)["lambda"].items()):
        offset = 0.5 * overall[:, [k]]
        link, _ = plain(client, columns, lambda_, raised, offset, family=second, response=name)
        assert_same_link(ours[:, [k]], link, second)


@pytest.mark.parametrize(("family", "letter"), [("gaussian", "y"), ("binomial", "b")])
def test_time_series(client, dataset, columns, family, letter):
    responses, changing = [f"{letter}{k}" for k in (1, 2, 3)], ["x1", "x3", None]
    fields = {"family": family, "response": responses, "features_by_time": {"dose": changing}}
    model = Fitted(client, spec_of(dataset, use_case="time_series", tolerance=1e-9, **fields))
    ours = model.predict(columns, alpha=0.5, s="lambda.1se")
    lambdas = model.ask("coef", alpha=0.5, s="lambda.1se")["lambda"]
    offset, support = None, set()
    for k, name in enumerate(responses):
        factors = {x: np.inf if x in changing and x != changing[k] else 1.0 for x in FEATURES}
        factors = second_stage(factors, support, 0.5 if k else 1)
        link, own = plain(
            client, columns, lambdas[name], factors, offset, family=family, response=name
        )
        assert_same_link(ours[:, [k]], link, family)
        offset, support = 0.5 * link, support | own | ({"x3"} if "x1" in own else set())
    assert "x1" in support


@pytest.mark.parametrize("fields", [{}, {"relax": True}, {"missing": "impute"}], ids=str)
def test_alpha_one_is_each_group_fitted_alone(client, columns, fields):
    if "missing" in fields:
        columns = columns | {"x1": np.where(np.arange(210) % 9, columns["x1"], np.nan)}
    fields = fields | {"response": "y1", "tolerance": 1e-9}
    model = Fitted.on(client, columns, groups="group", **fields)
    individual, held_out = model.predict(columns, component="individual"), model.held_out(alpha=1)
    np.testing.assert_array_equal(model.predict(columns, alpha=1), individual)
    scores = model.ask("cv")["individual"]["groups"]
    for name in GROUPS:
        rows = columns["group"] == name
        spec = spec_of(upload(client, take(columns, rows)), **fields) | {"kind": "elastic_net"}
        del spec["alpha"]
        alone = Fitted(client, spec)
        np.testing.assert_allclose(individual[rows], alone.predict(take(columns, rows)), atol=1e-6)
        np.testing.assert_allclose(held_out[rows], alone.held_out(), atol=1e-6)
        assert scores[name] == pytest.approx(alone.model["summary"]["cv_score"])
