"""No held-out row informs the model that predicts it."""

import numpy as np
import pytest

from tests.app.kinds.pretrained_lasso.helpers import CASES, GROUPS, Fitted, simulate, spec_of, take

OUTCOMES = ["y1", "y2", "y3", "b1", "count", "label", "time", "status"]


@pytest.mark.parametrize("case", CASES)
def test_a_folds_outcomes_do_not_change_its_held_out_predictions(client, columns, case):
    held, other = columns["fold"] == 1, simulate(seed=1)
    changed = columns | {name: np.where(held, other[name], columns[name]) for name in OUTCOMES}
    fixed = {"lambda": [0.1, 0.03], "overall_lambda": 0.15, "tolerance": 1e-10, **CASES[case]}
    first, second = (Fitted.on(client, table, **fixed) for table in (columns, changed))
    for alpha in (0, 0.5):
        before, after = (model.held_out(alpha=alpha, s=0.03) for model in (first, second))
        np.testing.assert_allclose(before[held], after[held], atol=1e-7)
        assert np.abs(before - after)[~held].max() > 0.05


@pytest.mark.parametrize("case", ["gaussian", "multinomial", "cox", "target_groups", "time_series"])
def test_a_fold_is_the_whole_procedure_on_the_other_rows(client, columns, case):
    columns = columns | {"x2": np.where(np.arange(210) % 7, columns["x2"], np.nan)}
    fixed = {"lambda": 0.03, "overall_lambda": 0.12, "missing": "impute", "tolerance": 1e-10}
    held = columns["fold"] == 2
    model = Fitted.on(client, columns, **fixed, **CASES[case])
    without = Fitted.on(client, take(columns, ~held), **fixed, **CASES[case], nfolds=0)
    for query in ({"alpha": 0}, {"alpha": 0.5}, {"alpha": 0.5, "s": 0.03}):
        expected = without.predict(take(columns, held), **query)
        np.testing.assert_allclose(model.held_out(**query)[held], expected, atol=1e-6)


def test_outer_folds_repeat_the_choice_of_alpha_and_lambda(client, dataset, columns):
    model = Fitted(client, spec_of(dataset, **CASES["gaussian"], outer_folds=4))
    outer, tables = model.ask("cv")["outer"], []
    for fold in (1, 2, 3, 4):
        held = columns["fold"] == fold
        inner = Fitted.on(client, take(columns, ~held), **CASES["gaussian"])
        tables.append(
            inner.ask("assess", take(columns, held), alpha=inner.model["summary"]["alpha_hat"])
        )
    assert outer["alpha_hat"] == [table["alpha"] for table in tables]
    for name in GROUPS:
        sizes = np.bincount(columns["fold"][columns["group"] == name])[1:]
        by_fold = {
            component: np.array([table[component]["groups"][name] for table in tables])
            for component in ("pretrained", "individual", "overall")
        }
        for component, scores in by_fold.items():
            assert outer[component]["groups"][name] == pytest.approx(
                np.average(scores, weights=sizes)
            )
        gain, gains = outer["gain_over_overall"], by_fold["overall"] - by_fold["pretrained"]
        estimate = np.average(gains, weights=sizes)
        se = np.sqrt(np.average((gains - estimate) ** 2, weights=sizes) * 4 / 3 * (1 / 4 + 1 / 3))
        expected = {"lower": estimate - 3.182446 * se, "upper": estimate + 3.182446 * se}
        expected |= {"estimate": estimate, "se": se}
        assert gain["groups"][name] == pytest.approx(expected, abs=1e-6)
        assert (name in gain["helped"]) == (expected["lower"] > 0)


@pytest.mark.parametrize("case", ["cox", "target_groups", "time_series"])
def test_outer_folds_cope_with_clusters_and_tiny_groups(client, case):
    columns = simulate((90, 70, 11, 1))
    columns["family"] = np.arange(172) // 2
    fields = {"fold_column": None, "cluster": "family", "nfolds": 3, "outer_folds": 5}
    model = Fitted.on(client, columns, **CASES[case], **fields)
    cv = model.ask("cv")
    assert (cv["outer"]["gain_over_overall"] is None) == (case == "time_series")
    assert cv["outer"]["pretrained"]["overall"] == pytest.approx(
        min(cv["pretrained"]["overall"]), rel=0.2
    )
    assert "outer folds" in model.request("report").text
