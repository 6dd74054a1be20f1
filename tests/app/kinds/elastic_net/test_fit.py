"""The stored fit, its plots and its findings, without the service."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from app.kinds.elastic_net import KIND, fit, hazards
from app.kinds.elastic_net.queries import ElasticNetPlotOptions
from app.problems import Problem
from app.tables.table import Table
from solvers.progress import SILENT
from tests.app.kinds.elastic_net.support import RESPONSES, simulated, spec_for
from tests.harness.matching import assert_matches


def fitted(columns, family="gaussian", **fields):
    table = Table.from_columns(columns)
    plan = KIND.plan(KIND.spec.model_validate(spec_for("any", family, **fields)), table, None)
    outcome = plan.run(SILENT)
    return SimpleNamespace(
        spec=plan.spec, fit=outcome.fit, record=lambda: outcome.record, training_table=lambda: table
    )


def ask(model, name, *table, **options):
    answer = KIND.answers[name]
    return answer.compute(model, answer.options(**options), *table)


def tampered_paths(path):
    return [
        replace(path, columns=path.columns + 1),
        replace(path, columns=path.columns - 1),
        replace(path, columns=path.columns.astype(float)),
        replace(path, lambdas=path.lambdas[::-1]),
        replace(path, coefficients=path.coefficients[1:]),
        replace(path, coefficients=path.coefficients[0]),
        replace(path, intercepts=path.intercepts * np.nan),
        replace(path, relaxed=path),
    ]


def test_a_tampered_fit_does_not_load():
    good = fitted(simulated(), "cox").fit
    assert KIND.fit.from_bytes(good.to_bytes()).summary() == good.summary()
    changes = [
        *({"path": path} for path in tampered_paths(good.path)),
        {"curve": replace(good.curve, best=replace(good.curve.best, index=1000))},
        {"hazards": None},
        {"hazards": good.hazards.model_copy(update={"times": good.hazards.times[::-1]})},
        {"offset": ["a", "b"]},
        {"coding": good.coding.model_copy(update={"labels": None})},
    ]
    for change in changes:
        with pytest.raises(ValueError, match="validation error"):
            KIND.fit.from_bytes(good.model_copy(update=change).to_bytes())


def test_the_stored_fit_holds_no_score_of_a_single_row():
    data = simulated(30)
    model = fitted(data, nfolds=30, **{"lambda": [100, 0.1]})
    squared_errors = (ask(model, "cv/predictions", s=[100]).values["prediction"] - data["y"]) ** 2
    stored = model.fit.to_bytes()
    numbers = np.frombuffer(stored[len(stored) % 8 :])
    assert not np.isclose(numbers[:, None], squared_errors, rtol=1e-9, atol=0).any()
    assert np.isclose(numbers, squared_errors.mean(), rtol=1e-9, atol=0).any()


@pytest.mark.parametrize(("n", "ratio"), [(3, 0.01), (40, 1e-4)])
def test_the_filled_in_spec_has_the_ratio_that_the_path_used(n, ratio):
    model = fitted(simulated(n), nfolds=0, nlambda=3)
    first, _, last = model.fit.path.lambdas
    assert model.spec.lambda_min_ratio == ratio == pytest.approx(last / first)


def test_large_fold_paths_are_kept_at_the_chosen_lambdas(monkeypatch):
    whole = fitted(simulated(), relax=True)
    monkeypatch.setattr(fit, "MOST_RECORD_BYTES", 0)
    cut = fitted(simulated(), relax=True)
    assert len(cut.record().to_bytes()) < len(whole.record().to_bytes()) / 3
    for s in ("lambda.min", "lambda.1se"):
        found, expected = (ask(m, "cv/predictions", s=[s]).values for m in (cut, whole))
        assert found["prediction"] == pytest.approx(expected["prediction"])
    with pytest.raises(Problem, match="kept only"):
        ask(cut, "cv/predictions", s=[100])


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "cox"])
def test_a_wide_fit_keeps_its_held_out_predictions_at_every_lambda(monkeypatch, family):
    data = simulated(60)
    noise = np.random.default_rng(0).standard_normal((40, 60))
    data |= {f"z{j}": column for j, column in enumerate(noise)}
    fields = {"features": [f"z{j}" for j in range(40)], "en_alpha": 0.1, "relax": True}
    whole = fitted(data, family, lambda_min_ratio=0.1, **fields)
    monkeypatch.setattr(fit, "_SMALL_FOLD_BYTES", 0)
    by_row = fitted(data, family, lambda_min_ratio=0.1, **fields)
    stored = by_row.record().to_bytes()
    assert len(stored) < len(whole.record().to_bytes()) / 2
    by_row.record = lambda: KIND.record.from_bytes(stored)
    for query in ({}, {"s": [whole.fit.path.lambdas[30:32].mean()], "gamma": 0.4}):
        found, expected = (
            ask(model, "cv/predictions", type="link", **query).values["prediction"]
            for model in (by_row, whole)
        )
        assert_matches(_listed(found), _listed(expected), 1e-9, "prediction")


def _listed(values):
    return np.ravel(list(values.values()) if isinstance(values, dict) else values).tolist()


def test_a_long_baseline_hazard_is_thinned_within_each_stratum(monkeypatch):
    data = simulated(3000)
    data["time"] += np.linspace(0, 1, 3000)
    fields = {"strata": "site", "lambda": 0.01}
    whole = fitted(data, "cox", **fields)
    monkeypatch.setattr(hazards, "MOST_STEPS", 300)
    thinned = fitted(data, "cox", **fields)
    assert np.bincount(thinned.fit.hazards.strata).max() <= 300
    options = {"type": "survival", "times": [2, 5, 20, 1e9]}
    table = whole.training_table()
    found, expected = (ask(m, "predict", table, **options).values for m in (thinned, whole))
    assert np.abs(found - expected).mean() < 1 / 300
    assert found[:, -1] == pytest.approx(expected[:, -1])


@pytest.mark.parametrize("family", RESPONSES)
def test_plots_and_findings_show_the_fit(family):
    model = fitted(simulated(), family)
    cv, path = ask(model, "cv"), ask(model, "path")
    (panel,) = model.fit.plot("cv", ElasticNetPlotOptions()).panels
    points, best, one_se = panel.layers
    assert (points.y, points.y_error) == (cv["mean"].tolist(), cv["se"].tolist())
    assert (best.at, one_se.at) == (cv["lambda_min"], cv["lambda_1se"])
    assert panel.top.counts == path["df"].tolist()

    for panel in model.fit.plot("path", ElasticNetPlotOptions(xvar="dev")).panels:
        last = ask(model, "coef", s=[0])["coefficients"]
        last = last[panel.title] if panel.title else last
        for line in panel.layers[:4]:
            assert (line.x[-1], line.y[-1]) == (path["deviance_ratio"][-1], last[line.label])

    findings = model.fit.findings()
    assert f"keeps {model.fit.summary().n_selected} of 4" in findings.headline
    assert all(len(row) == len(table.header) for table in findings.tables for row in table.rows)


def test_a_wide_ridge_path_is_cut_down_to_stay_readable():
    rng = np.random.default_rng(0)
    columns = {f"gene {j}": rng.normal(size=30) for j in range(400)}
    columns["y"] = 5 * columns["gene 7"] + rng.normal(size=30)
    wide = fitted(columns, features=None, en_alpha=0, nfolds=0, nlambda=5).fit
    plot = wide.plot("path", ElasticNetPlotOptions())
    labels = [layer.label for layer in plot.panels[0].layers]
    assert (len(labels), labels[0], labels.count(None)) == (200, "gene 7", 190)
    assert "400" in plot.caption
    assert len(wide.findings().tables[1].rows) == 51
