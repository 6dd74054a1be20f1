import numpy as np
import pytest

from tests.app.kinds.pretrained_lasso.helpers import (
    CASES,
    FEATURES,
    GROUPS,
    Fitted,
    simulate,
    spec_of,
    take,
)

CHOICES = [
    {},
    {"alpha": 0},
    {"alphatype": "varying", "s": "lambda.1se"},
    {"component": "individual", "s": 0.05},
    {"component": "overall"},
]


def linear(named, columns):
    return named.get("(Intercept)", 0) + sum(named[x] * columns[x] for x in FEATURES)


@pytest.mark.parametrize("case", CASES)
def test_coefficients_reproduce_predictions(fitted, columns, case):
    model = fitted(case)
    for query in CHOICES[: -1 if case == "time_series" else None]:
        named, link = model.ask("coef", **query)["coefficients"], model.predict(columns, **query)
        if "groups" not in CASES[case]:
            expected = np.column_stack([linear(own, columns) for own in named.values()])
            np.testing.assert_allclose(link, expected, atol=1e-10)
            continue
        for name, own in named.items():
            rows, outputs = columns["group"] == name, [own] if "x1" in own else own.values()
            expected = np.column_stack([linear(one, columns)[rows] for one in outputs])
            np.testing.assert_allclose(link[rows], expected, atol=1e-10)


def test_s_never_changes_the_share_of_the_overall_model(fitted):
    model = fitted("gaussian")
    overall = model.ask("coef", component="overall", s="lambda.1se")["coefficients"]
    for s in ("lambda.min", 0.3):
        both, own = (
            model.ask("coef", alpha=0.5, s=s, **q)["coefficients"] for q in ({}, {"stage": 2})
        )
        for name in GROUPS:
            share = {x: 2 * (both[name][x] - own[name][x]) for x in both[name]}
            assert share == pytest.approx(overall[name])


def test_varying_alpha_is_each_groups_best(fitted, columns):
    model = fitted("gaussian")
    cv, varying = model.ask("cv"), model.predict(columns, alphatype="varying")
    for name, scores in cv["pretrained"]["groups"].items():
        best, rows = cv["alpha"][np.argmin(scores)], columns["group"] == name
        assert cv["alpha_hat_by_group"][name] == best
        np.testing.assert_allclose(varying[rows], model.predict(columns, alpha=best)[rows])


def test_support_splits_common_from_specific(fitted):
    model = fitted("gaussian")
    support, named = model.ask("support", alpha=0.5), model.ask("coef", alpha=0.5, nonzero=True)
    assert {"x1", "x2"} <= set(support["common"])
    for name, own in named["coefficients"].items():
        assert support["groups"][name] == [
            x for x in own if x in set(FEATURES) - set(support["common"])
        ]
    assert not any(model.ask("support", alpha=0)["groups"].values())


@pytest.mark.parametrize(
    "query", [{"alpha": 0.5}, {"component": "individual"}, CHOICES[-1]], ids=str
)
def test_cv_scores_the_held_out_predictions(fitted, columns, query):
    model = fitted("gaussian")
    errors = (model.held_out(**query)[:, 0] - columns["y1"]) ** 2
    by_group = {name: errors[columns["group"] == name].mean() for name in GROUPS}
    scores = model.ask("cv")[query.get("component", "pretrained")]
    flat = scores | scores.pop("groups")
    expected = {"overall": errors.mean(), "weighted_mean": errors.mean(), **by_group}
    expected["mean"] = np.mean(list(by_group.values()))
    assert {k: v[1] if "alpha" in query else v for k, v in flat.items()} == pytest.approx(expected)


@pytest.mark.parametrize("component", ["pretrained", "overall"])
def test_target_groups_give_probabilities_and_score_them(fitted, columns, component):
    model = fitted("target_groups")
    shares = model.predict(columns, type="response", component=component)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    labels = model.predict(columns, type="class", component=component)[:, 0]
    assert labels.tolist() == ["pqr"[k] for k in shares.argmax(axis=1)]
    truth = columns["label"][:, None] == list("pqr")
    assessed = model.ask("assess", columns, alpha=model.model["summary"]["alpha_hat"])[component][
        "overall"
    ]
    assert assessed == pytest.approx(-2 * np.log(shares[truth]).mean())
    held_out = model.held_out(type="response", component=component)
    expected = model.model["summary"][f"cv_{component}"]
    assert -2 * np.log(held_out[truth]).mean() == pytest.approx(expected)


def test_assess_scores_the_three_components_on_new_rows(fitted):
    model, new = fitted("gaussian"), simulate((30, 0, 20, 10), seed=1)
    assert model.refusal("assess", new)["group"] == "d"
    alpha = model.model["summary"]["alpha_hat"]
    assessed = model.ask("assess", new, unseen="overall", type_measure="mae", alpha=alpha)
    for component in ("pretrained", "individual", "overall"):
        errors = abs(model.predict(new, component=component, unseen="overall")[:, 0] - new["y1"])
        by_group = {name: errors[new["group"] == name].mean() for name in "acd"}
        assert assessed[component]["groups"] == pytest.approx(by_group)
        assert assessed[component]["overall"] == pytest.approx(errors.mean())
        support = model.ask("support", component=component)
        used = set(support["common"]).union(*support["groups"].values())
        assert assessed[component]["support_size"] == len(used)


def test_assess_gives_the_table_of_cv(fitted):
    model, new = fitted("gaussian"), simulate((30, 20, 20), seed=1)
    cv, assessed = model.ask("cv"), model.ask("assess", new)
    for key in ("alpha", "alpha_hat", "alpha_hat_by_group"):
        assert assessed[key] == cv[key]
    assert set(assessed["pretrained"]) > set(cv["pretrained"])
    for index, alpha in enumerate(cv["alpha"]):
        errors = (model.predict(new, alpha=alpha)[:, 0] - new["y1"]) ** 2
        assert assessed["pretrained"]["overall"][index] == pytest.approx(errors.mean())
        in_b = errors[new["group"] == "b"].mean()
        assert assessed["pretrained"]["groups"]["b"][index] == pytest.approx(in_b)
    assert model.ask("assess", new, alphatype="varying")["alpha"] == cv["alpha_hat_by_group"]


@pytest.mark.parametrize("name", ["predict", "assess", "coef", "support", "cv/predictions"])
def test_several_s_give_a_path_in_the_order_asked(fitted, columns, name):
    model, rows = fitted("binomial"), columns if name in ("predict", "assess") else None
    asked = ["lambda.1se", "lambda.min", *([] if name == "cv/predictions" else [0.2])]
    path = model.ask(name, rows, s=asked)["path"]
    assert [one["s"] for one in path] == asked
    assert path == [model.ask(name, rows, s=s) for s in asked]
    assert path[0] | {"s": None} != path[1] | {"s": None}


def test_cox_scores_compare_within_groups(fitted, columns):
    model = fitted("cox")
    cv, assessed = model.ask("cv"), model.ask("assess", columns, type_measure="C")
    for scores in (cv["overall"], cv["individual"], cv["pretrained"], assessed["pretrained"]):
        assert scores["overall"] == scores["weighted_mean"]
    assert all(0.7 < score < 0.9 for score in assessed["pretrained"]["overall"])
    assert "(Intercept)" not in model.ask("coef")["coefficients"]["a"]


@pytest.mark.parametrize("point", [{}, {"s": 0.07}, {"gamma": 0.4}], ids=str)
def test_each_cox_group_has_its_own_baseline_hazard(client, dataset, columns, point):
    spec = spec_of(dataset, **CASES["cox"], cox_ties="breslow", relax="gamma" in point)
    model = Fitted(client, spec)
    for which, parts in (({"alpha": 0.5}, GROUPS), ({"component": "overall"}, [GROUPS])):
        query = which | point
        survival = model.predict(columns, type="survival", times=0.8, **query).ravel()
        risk = model.predict(columns, type="response", **query)[:, 0]
        for part in parts:
            rows = np.isin(columns["group"], part)
            time, status = columns["time"][rows], columns["status"][rows]
            hazard = sum(
                1 / risk[rows][time >= t].sum() for t in time[(time <= 0.8) & (status == 1)]
            )
            np.testing.assert_allclose(survival[rows], np.exp(-hazard * risk[rows]))


def test_survival_without_the_training_rows_is_known_at_the_stored_lambdas(client):
    columns = simulate((40, 30, 5), seed=2)
    model, query = Fitted.on(client, columns, **CASES["cox"]), {"type": "survival", "times": 1}
    small, chosen = take(columns, columns["group"] == "c"), model.ask("coef")["lambda"]["c"]
    stored = model.predict(small, **query)
    np.testing.assert_allclose(model.predict(small, s=chosen, **query), stored)
    client.delete(f"/v1/datasets/{model.model['spec']['dataset']}").raise_for_status()
    np.testing.assert_allclose(model.predict(small, **query), stored)
    refusal = model.refusal("predict", small, s=chosen, **query)
    assert (refusal["status"], refusal["field"]) == (409, "s")


def test_a_stratum_that_a_group_lacked_has_no_survival_there(client, columns):
    ward = np.where((columns["group"] == "a") | (columns["w"] < 1), "east", "west")
    model = Fitted.on(client, columns | {"ward": ward}, **CASES["cox"], strata="ward")
    row = take(columns, [0]) | {"group": np.array(["a"]), "ward": np.array(["west"])}
    assert model.refusal("predict", row, type="survival", times=1)["column"] == "ward"
    assert 0 < model.predict(row, type="survival", times=1, component="overall").item() < 1


def test_the_path_holds_each_groups_curve(fitted):
    model = fitted("poisson")
    paths, cv = model.ask("path", alpha=0.5, group=["c", "a"])["groups"], model.ask("cv")
    assert list(paths) == ["c", "a"]
    for name, path in paths.items():
        assert min(path["mean"]) == pytest.approx(cv["pretrained"]["groups"][name][1])
        assert path["lambda_min"] == model.ask("coef", alpha=0.5)["lambda"][name]
    overall = model.ask("path", component="overall")
    assert overall["lambda_1se"] == model.model["summary"]["overall_lambda"]
    assert min(overall["mean"]) == pytest.approx(cv["overall"]["overall"])


def test_without_folds_s_and_alpha_must_be_given(client, dataset, columns, fitted):
    validated = fitted("gaussian")
    fields = {"nfolds": 0, "overall_lambda": validated.model["summary"]["overall_lambda"]}
    model = Fitted(client, spec_of(dataset, **CASES["gaussian"], **fields, tolerance=1e-9))
    assert model.refusal("coef", alpha=0.5)["field"] == "s"
    assert model.refusal("coef", s=0.1)["field"] == "alpha"
    assert model.refusal("cv")["status"] == 409
    ours, theirs = (one.predict(columns, alpha=0.5, s=0.1) for one in (model, validated))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert model.ask("plots/coefficients", format="json")["panels"]
    assert model.request("report").is_success


def test_relax_blends_in_the_unpenalised_second_stage(client, dataset, columns):
    model = Fitted(client, spec_of(dataset, **CASES["gaussian"], relax=True, tolerance=1e-9))
    query = {"alpha": 0.5, "gamma": 0, "s": "lambda.1se"}
    residual = columns["y1"] - model.predict(columns, **query)[:, 0]
    for name, own in model.ask("coef", stage=2, nonzero=True, **query)["coefficients"].items():
        rows, active = columns["group"] == name, [x for x in own if x in FEATURES]
        assert active
        np.testing.assert_allclose(
            [columns[x][rows] @ residual[rows] for x in active], 0, atol=1e-4
        )


@pytest.mark.parametrize(
    ("case", "name", "query", "field"),
    [
        ("gaussian", "coef", {"alpha": 0.25}, "alpha"),
        ("gaussian", "coef", {"alpha": 0.5, "alphatype": "varying"}, "alpha"),
        ("gaussian", "coef", {"gamma": 0.5}, "gamma"),
        ("gaussian", "coef", {"component": "overall", "stage": 2}, "stage"),
        ("gaussian", "coef", {"group": "z"}, "group"),
        ("gaussian", "cv/predictions", {"s": 0.1}, "s"),
        ("gaussian", "cv/predictions", {"type": "class"}, "type"),
        ("gaussian", "plots/alpha", {"alpha": 0.5}, "alpha"),
        ("time_series", "coef", {"component": "overall"}, "component"),
    ],
)
def test_options_that_do_not_apply_are_refused(fitted, case, name, query, field):
    assert fitted(case).refusal(name, **query)["field"] == field


def test_assess_refuses_a_measure_of_another_family(fitted, columns):
    assert (
        fitted("gaussian").refusal("assess", columns, type_measure="auc")["field"] == "type_measure"
    )


def test_an_alpha_beside_another_component_is_warned_about(fitted):
    reply = fitted("gaussian").ask("support", component="individual", alpha=0.5)
    assert reply["alpha"] == 1
    assert "`alpha`" in reply["warnings"][0]


def test_the_plots_show_the_cv_results(fitted):
    model = fitted("gaussian")
    cv = model.ask("cv")
    plots = {name: model.ask(f"plots/{name}", format="json") for name in model.model["plots"]}
    line, _, individual, overall, _ = plots["alpha"]["panels"][0]["layers"]
    assert (line["x"], line["y"]) == (cv["alpha"], pytest.approx(cv["pretrained"]["overall"]))
    assert individual["at"] == cv["individual"]["overall"]
    assert overall["at"] == cv["overall"]["overall"]
    assert len(plots["cv"]["panels"]) == 2 * len(GROUPS) + 1
    best = cv["alpha"].index(cv["alpha_hat"])
    gains = [cv["individual"]["groups"][g] - cv["pretrained"]["groups"][g][best] for g in GROUPS]
    assert plots["gain"]["panels"][0]["layers"][1]["x"] == pytest.approx(sorted(gains)[::-1])
    common = plots["coefficients"]["panels"][0]["y"]["categories"]
    assert sorted(common) == model.ask("support")["common"]
