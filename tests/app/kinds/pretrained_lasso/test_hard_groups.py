"""Small, uniform and unseen groups, and the real tables that have them."""

import re

import numpy as np
import polars as pl
import pytest

from tests.app.kinds.pretrained_lasso.helpers import CASES, SURVIVAL, Fitted, simulate, take
from tests.harness import upload


def named_as_small(model):
    small = [text for text in model.model["warnings"] if text.startswith("No second stage")]
    return set(re.findall(r"'([^']+)'", " ".join(small)))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson", "cox"])
def test_small_and_uniform_groups_get_the_overall_model(client, family):
    columns = simulate((80, 60, 9, 1, 15))
    uniform = columns["group"] == "e"
    for name, value in {"y1": 2.0, "b1": 0, "label": "p", "count": 0, "status": 0}.items():
        columns[name] = np.where(uniform, value, columns[name])
    model = Fitted.on(client, columns, **CASES[family], fold_column=None, nfolds=4)
    small = {"c", "d"} if family == "gaussian" else {"c", "d", "e"}
    assert named_as_small(model) == small
    assert model.model["summary"]["converged"]

    rows, overall = np.isin(columns["group"], list(small)), {"component": "overall"}
    assert np.abs(model.predict(columns)).max() < 15
    for component in ("pretrained", "individual"):
        np.testing.assert_allclose(
            model.predict(columns, component=component)[rows],
            model.predict(columns, **overall)[rows],
        )
    np.testing.assert_array_equal(model.held_out()[rows], model.held_out(**overall)[rows])
    cv = model.ask("cv")
    for name in small:
        assert cv["pretrained"]["groups"][name] == [cv["overall"]["groups"][name]] * 2
        assert cv["alpha_hat_by_group"][name] is None
    mapped = model.ask("plots/coefficients", format="json")["panels"][0]["x"]["categories"]
    assert set(mapped) == set("abcde") - small
    if family == "gaussian":
        np.testing.assert_allclose(model.predict(columns, alpha=1)[uniform], 2)


def test_a_class_of_two_rows_takes_its_probability_from_the_overall_model(client, columns):
    labels = np.where(np.arange(210) < 2, "rare", columns["label"])
    model = Fitted.on(client, columns | {"label": labels}, **CASES["target_groups"])
    assert named_as_small(model) == {"rare"}
    assert model.predict(columns, type="response")[:, 3].mean() == pytest.approx(2 / 210, rel=0.25)


def test_a_group_within_one_fold_has_no_second_stage(client, columns):
    folds = np.where(columns["group"] == "c", 1, columns["fold"])
    model = Fitted.on(client, columns | {"fold": folds}, **CASES["gaussian"])
    assert named_as_small(model) == {"c"}


def test_a_small_group_leaves_the_folds_of_the_others_alone(client, columns):
    tiny = simulate((3,), seed=1) | {"group": np.array(["Bath"] * 3)}
    more = {name: np.concatenate([tiny[name], values]) for name, values in columns.items()}
    models = (Fitted.on(client, c, **CASES["binomial"], fold_column=None) for c in (columns, more))
    before, after = (
        [r["fold"] for r in one.ask("cv/predictions")["predictions"]] for one in models
    )
    assert before == after[3:]


def test_an_unseen_group_is_refused_or_given_the_average_intercept(fitted, columns):
    model, row = fitted("gaussian"), take(columns, [0]) | {"group": np.array(["new"])}
    refusal = model.refusal("predict", row)
    assert (refusal["group"], refusal["row"]) == ("new", 1)
    assert "unseen=overall" in refusal["detail"]
    in_each = take(columns, [0] * 210) | {"group": columns["group"]}
    average = model.predict(in_each, component="overall").mean()
    assert model.predict(row, unseen="overall").item() == pytest.approx(average)


def test_a_group_whose_folds_have_no_pairs_has_no_auc(client):
    columns = simulate((90, 70, 12))
    small = columns["group"] == "c"
    columns["b1"][small], columns["fold"][small] = np.arange(12) % 2, np.arange(12) % 4 + 1
    model = Fitted.on(client, columns, **CASES["binomial"], type_measure="auc")
    cv = model.ask("cv")
    assert "`auc` for 'c'" in model.warnings
    assert cv["individual"]["groups"]["c"] is cv["overall"]["groups"]["c"] is None
    assert cv["alpha_hat"] == cv["alpha"][np.argmax(cv["pretrained"]["overall"])]


REAL = {
    "contraception": ("district", "use", "Y", {"exclude": ["woman"]}),
    "indo_rct": ("site", "outcome", "1_yes", {"exclude": ["id", "bleed"], "missing": "impute"}),
    "lung": ("inst", "status", 2, {"family": "cox", "response": SURVIVAL, "missing": "impute"}),
}


def real_model(client, path, group, **fields):
    spec = {"kind": "pretrained_lasso", "dataset": upload(client, path), "groups": group, **fields}
    return Fitted(client, spec), pl.read_csv(path, infer_schema_length=None).drop_nulls(group)


def predict_row(model, row, **query):
    url = f"/v1/models/{model.id}/predict"
    reply = model.client.post(url, params=query, json={"rows": [row]})
    assert reply.is_success, reply.text
    return reply.json()["predictions"][0]


@pytest.mark.parametrize("name", REAL)
def test_real_uneven_groups(client, real_table, name):
    group, outcome, event, fields = REAL[name]
    fields = {"family": "binomial", "response": outcome, "event_level": event, **fields}
    model, frame = real_model(client, real_table(name), group, **fields)
    small, is_cox = set(), name == "lung"
    for (label,), rows in frame.group_by(group):
        events = (rows[outcome] == event).sum()
        if len(rows) < 10 or events < 3 or (not is_cox and len(rows) - events < 3):
            small.add(str(label).removesuffix(".0"))
        query = {"type": "survival", "times": 180} if is_cox else {"type": "response"}
        assert 0.001 < np.squeeze(predict_row(model, rows.row(0, named=True), **query)) < 0.999
    assert named_as_small(model) == small != set()
    assert model.model["summary"]["converged"]


def test_schools(client, real_table):
    model, frame = real_model(client, real_table("schools"), "school", response="mAch")
    summary = model.model["summary"]
    assert (summary["n_groups"], summary["n_small_groups"], summary["converged"]) == (160, 0, True)
    assert summary["cv_pretrained"] < summary["cv_individual"] < frame["mAch"].var()
    assert 0 < predict_row(model, frame.row(0, named=True)) < 25
    for name in model.model["plots"]:
        plot = model.ask(f"plots/{name}", format="json")
        assert len(plot["panels"]) <= 12
        assert name == "alpha" or "160" in plot["caption"]


def test_an_unpenalised_category_with_no_events_in_one_group_is_named(client, columns):
    rare = columns["w"] > 1.7
    b1 = np.where(rare & (columns["group"] == "b"), 0, columns["b1"])
    data = columns | {"x6": rare.astype(int), "b1": b1}
    model = Fitted.on(client, data, **CASES["binomial"], penalty_factor={"x6": 0})
    assert "no finite estimate for 'x6' in the models for 'b':" in model.warnings
