"""The gbev kind over HTTP, with a real worker."""

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit

from app.kinds.gbev import KIND
from solvers.gbev.simulations import sine_curve
from tests.harness import fit, upload

SIGMA_ME = [[0.25, 0.1], [0.1, 0.2]]


def mixed_columns(n=600, seed=0):
    """Two noisy columns among exact and text ones."""
    rng = np.random.default_rng(seed)
    age, site = rng.uniform(20, 80, n), rng.choice(["north", "south", "west"], n)
    x = rng.standard_normal((n, 2)) + np.outer(age - 50, [0.04, 0])
    w = x + rng.multivariate_normal([0, 0], SIGMA_ME, n)
    y = x[:, 0] + 2 * (site == "south") + 0.2 * rng.standard_normal(n)
    sex = rng.choice(["f", "m"], n)
    return {"site": site, "b": w[:, 1], "y": y, "age": age, "a": w[:, 0], "sex": sex}


def spec_for(dataset, **fields):
    error_model = {"columns": ["a", "b"], "sigma_me": SIGMA_ME}
    spec = {"kind": "gbev", "dataset": dataset, "response": "y", "error_model": error_model}
    return spec | {"nboost": 200, "lambda": 1, "nfolds": 3} | fields


def records(columns, count):
    return [{name: values[i].item() for name, values in columns.items()} for i in range(count)]


def ask(client, model, question, rows=None, **params):
    """An answer, checked against the schema that Swagger UI shows for it."""
    url = f"/v1/models/{model['id']}/{question}"
    if rows is None:
        reply = client.get(url, params=params)
    else:
        reply = client.post(url, params=params, json={"rows": rows})
    assert reply.status_code == 200, reply.text
    TypeAdapter(KIND.answers[question].schema).validate_json(reply.content)
    return reply.json()


def predicted(client, model, rows, **params):
    return ask(client, model, "predict", rows, **params)["predictions"]


@pytest.fixture(scope="module")
def mixed(client):
    return fit(client, spec_for(upload(client, mixed_columns())))


@pytest.mark.parametrize("name", ["sine", "replicates", "validation"])
def test_the_sine_examples_find_the_curve(client, name):
    model = fit(client, dict(KIND.examples[name].spec))
    summary, grid = model["summary"], np.linspace(-2, 2, 41)
    fitted = predicted(client, model, grid[:, None].tolist(), inputs="true")
    assert np.mean((fitted - sine_curve(grid)) ** 2) < 0.015
    assert summary["error_model"]["sigma_me"][0][0] == pytest.approx(0.25, abs=0.07)
    assert summary["n_trees"] == summary["best_round"] == ask(client, model, "cv")["best_round"]
    assert model["warnings"] == []


def test_the_binary_example_gives_probabilities(client):
    model = fit(client, dict(KIND.examples["binary"].spec))
    rows = [[2, 2, 2], [2, -2, 0], [1e300, 0, -1e300]]
    true = predicted(client, model, rows, inputs="true")
    observed = predicted(client, model, rows)
    assert 0 <= true[1] < observed[1] < 0.5 < observed[0] < true[0] <= 1
    assert 0 <= observed[2] <= 1
    assert model["summary"]["error_model"]["mixture"] == "given"


def test_features_of_every_sort_in_any_order(client, mixed):
    assert mixed["spec"]["features"] == ["site", "b", "age", "a", "sex"]
    assert mixed["summary"]["error_model"]["conditioned_on"].keys() == {"age"}
    shares = ask(client, mixed, "importance")["importance"]
    assert set(list(shares)[:2]) == {"a", "site"}
    assert sum(shares.values()) == pytest.approx(1)
    sites = ask(client, mixed, "partial-dependence", features="site")
    assert sites["grid"] == [["north", "south", "west"]]
    assert np.diff(sites["values"]) == pytest.approx([2, -2], abs=0.25)
    surface = ask(client, mixed, "partial-dependence", features=["site", "a"], ngrid=5)
    assert np.shape(surface["values"]) == (3, 5)
    assert np.polyfit(surface["grid"][1], surface["values"][0], 1)[0] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("inputs", ["observed", "true"])
def test_a_row_is_predicted_alike_alone_in_a_batch_and_by_position(client, mixed, inputs):
    rows = records(mixed_columns(seed=1), 150)
    batch = predicted(client, mixed, rows, inputs=inputs)
    for i in (0, 77, 149):
        unnamed = [rows[i][name] for name in mixed["spec"]["features"]]
        assert predicted(client, mixed, [rows[i]], inputs=inputs) == [batch[i]]
        assert predicted(client, mixed, [unnamed], inputs=inputs) == [batch[i]]
    assert predicted(client, mixed, [], inputs=inputs) == []


def test_ranges_of_trees_add_up(client, mixed):
    rows = records(mixed_columns(seed=1), 5)
    early = predicted(client, mixed, rows, last_tree=30)
    late = predicted(client, mixed, rows, first_tree=31)
    assert np.add(early, late) == pytest.approx(predicted(client, mixed, rows))


def test_the_table_of_trees_reproduces_predictions(client):
    columns = mixed_columns()
    columns["y"] = np.where(columns["y"] > 0.5, "yes", "no")
    model = fit(client, spec_for(upload(client, columns), nboost=25, max_depth=5))
    table, row = ask(client, model, "trees"), records(columns, 1)[0]
    nodes = {(node["tree"], node["node"]): node for node in table["items"]}
    total = table["intercept"]
    for tree in range(1, 26):
        node = nodes[tree, 1]
        while node["feature"]:
            name, _, level = node["feature"].rstrip("]").partition("[")
            value = row[name] == level if level else row[name]
            node = nodes[tree, 2 * node["node"] + (value > node["cut"])]
        total += node["value"]
    assert predicted(client, model, [row], inputs="true") == pytest.approx([expit(total)])
    assert (model["summary"]["method"], model["summary"]["event"]) == ("logLike", "yes")


def test_losses_agree_with_predictions(client, mixed):
    columns, cv = mixed_columns(), ask(client, mixed, "cv")
    held_out = [row["prediction"] for row in ask(client, mixed, "cv/predictions")["predictions"]]
    assert np.mean((columns["y"] - held_out) ** 2) == pytest.approx(min(cv["mean"]))
    path, assessed = ask(client, mixed, "path"), ask(client, mixed, "assess", records(columns, 600))
    assert path["round"] == cv["round"] == list(range(1, 201))
    assert assessed["mse"] == pytest.approx(path["loss"][-1], rel=0.05)


def test_the_resolved_spec_gives_the_same_model(client, mixed):
    again = fit(client, mixed["spec"])
    assert again["spec"] == mixed["spec"]
    assert ask(client, again, "trees") == ask(client, mixed, "trees")


def test_an_imported_model_draws_the_same_plots_and_has_no_rows(client, mixed):
    file = client.get(f"/v1/models/{mixed['id']}/export").content
    copy = client.post("/v1/models/import", content=file).json()
    rows = records(mixed_columns(seed=1), 5)
    assert predicted(client, copy, rows) == predicted(client, mixed, rows)
    assert copy["plots"] == ["loss", "importance", "partial-dependence", "surface"]
    for name in copy["plots"]:
        ours, theirs = (
            client.get(f"/v1/models/{model['id']}/plots/{name}", params={"format": "json"}).json()
            for model in (mixed, copy)
        )
        assert ours["panels"] == theirs["panels"]
    pair = {"features": ["site", "a"]}
    stored = ask(client, copy, "partial-dependence", **pair)
    assert stored == ask(client, mixed, "partial-dependence", **pair)
    assert np.shape(stored["values"]) == (3, 20)
    url = f"/v1/models/{copy['id']}"
    assert client.get(f"{url}/partial-dependence", params=pair | {"ngrid": 7}).status_code == 409
    assert client.get(f"{url}/cv/predictions").status_code == 409
    assert "matters most" in client.get(f"{url}/report").text


def test_spare_replicates_may_be_blank(client):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(400)
    w1, w2 = x + 0.7 * rng.standard_normal((2, 400))
    w1[:50], w2[200:] = np.nan, np.nan
    dataset = upload(client, {"y": x, "w1": w1, "w2": w2, "x": x})
    model = fit(client, spec_for(dataset, error_model={"replicates": {"x": ["w1", "w2"]}}))
    assert (model["spec"]["features"], model["summary"]["n_rows"]) == (["w1", "w2"], 400)
    both, one = predicted(client, model, [{"w1": 1, "w2": 1}, {"w1": None, "w2": 1}])
    (true,) = predicted(client, model, [{"x": 1}], inputs="true")
    assert 0.5 < one < both < true
    assert predicted(client, model, [{"w1": 1}]) == [one]
    assert predicted(client, model, [[1, 1]]) == [both]
    assert predicted(client, model, []) == []


def test_missing_values_and_weights(client):
    columns = mixed_columns() | {"weight": np.r_[np.zeros(20), np.ones(580)]}
    columns["age"][30:40], columns["a"][50:55], columns["y"][:20] = np.nan, np.nan, 1e6
    model = fit(client, spec_for(upload(client, columns), missing="impute", weights="weight"))
    summary = model["summary"]
    assert (summary["n_rows"], summary["n_dropped"], summary["n_filled"]) == (575, 25, 10)
    assert summary["cv_loss"] < 0.5
    row = records(mixed_columns(), 1)[0]
    filled, unanswered = predicted(client, model, [row | {"age": None}, row | {"a": None}])
    assert abs(filled - row["y"]) < 2
    assert unanswered is None


def test_davis_fits_with_validation_rows(client, real_table):
    spec = {"kind": "gbev", "dataset": upload(client, real_table("davis.csv")), "missing": "drop"}
    spec |= {"response": "height", "features": ["repwt", "sex"]}
    model = fit(client, spec | {"error_model": {"validation": {"repwt": "weight"}}})
    assert any("In row 12, 'repwt'" in warning for warning in model["warnings"])
    rows = [{"repwt": 52, "sex": "F"}, {"repwt": 85, "sex": "M"}]
    assert predicted(client, model, rows) == pytest.approx([163, 181], abs=4)


@pytest.mark.parametrize(
    ("question", "params", "field"),
    [
        ("importance", {"last_tree": 201}, "last_tree"),
        ("trees", {"first_tree": 9, "last_tree": 8}, "first_tree"),
        ("partial-dependence", {"features": "Age"}, "features"),
        ("partial-dependence", {"features": ["a", "a"]}, "features"),
        ("partial-dependence", {"features": ["a", "b"], "ngrid": 51}, "ngrid"),
        ("plots/loss", {"features": "a"}, "features"),
        ("plots/partial-dependence", {"features": ["b", "sex"]}, "features"),
    ],
)
def test_bad_options_name_their_field(client, mixed, question, params, field):
    reply = client.get(f"/v1/models/{mixed['id']}/{question}", params=params)
    assert (reply.status_code, reply.json()["field"]) == (422, field)


MIXTURE = {"mu": [[0, 0], [1, 1]], "sigma_x": [np.eye(2).tolist()] * 2, "p_comp": [0.5, 0.5]}


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"sigma_me": [[0.2, 0.1], [0, 0.2]]}, "sigma_me", "symmetric"),
        ({"sigma_me": [[0.2, 0.3], [0.3, 0.2]]}, "sigma_me", "semi-definite"),
        ({"sigma_me": [[-1e-9, 0], [0, 0.2]]}, "sigma_me", "semi-definite"),
        ({"sigma_me": [[0, 1e-4], [1e-4, 0.2]]}, "sigma_me", "semi-definite"),
        ({"sigma_me": [[0.2]]}, "sigma_me", "2 by 2"),
        ({"sigma_me": [[0.2, 0], [0]]}, "sigma_me", "2 by 2"),
        ({"sigma_me": [[0.2, 0], [0, 9]]}, "sigma_me", "observed variance"),
        ({"sigma_me": None}, "sigma_me", "must give"),
        ({"columns": ["a", "a"]}, "columns", "more than once"),
        ({"columns": ["a", "nothing"]}, "columns", "no column"),
        (MIXTURE | {"p_comp": [0.5, 0.4]}, "p_comp", "sum to 1"),
        (MIXTURE | {"p_comp": [1.5, -0.5]}, "p_comp", "from 0 to 1"),
        (MIXTURE | {"p_comp": [1]}, "p_comp", "2 components"),
        (MIXTURE | {"mu": [[0], [1]]}, "mu", "2 means"),
        (MIXTURE | {"sigma_x": [[[1, 2], [2, 1]]] * 2}, "sigma_x", "semi-definite"),
        (MIXTURE | {"sigma_x": None}, "sigma_x", "known mixture"),
    ],
)
def test_a_bad_error_model_names_its_field(client, mixed, changes, field, words):
    spec = spec_for(mixed["spec"]["dataset"])
    reply = client.post("/v1/models", json=spec | {"error_model": spec["error_model"] | changes})
    assert (reply.status_code, reply.json()["field"]) == (422, f"error_model.{field}")
    assert words in reply.json()["detail"]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"response": "site", "method": "logLike"}, "response"),
        ({"response": "sex", "method": "L2"}, "response"),
        ({"response": ["y", "age"]}, "response"),
        ({"response": "sex"}, "event_level"),
        ({"type_measure": "deviance"}, "type_measure"),
        ({"nboost": None, "nfolds": 0}, "nboost"),
        ({"nboost": 20_000, "max_depth": 8}, "nboost"),
        ({"exclude": ["a"]}, "exclude"),
        ({"response": None, "formula": "y ~ a * age"}, "formula"),
        ({"error_model": {}}, "error_model"),
        ({"error_model": {"validation": {"b": "age"}}}, "error_model.validation"),
        ({"error_model": {"replicates": {"x": ["a", "age"]}}}, "error_model.replicates"),
    ],
)
def test_a_bad_spec_names_its_field(client, mixed, changes, field):
    reply = client.post("/v1/models", json=spec_for(mixed["spec"]["dataset"], **changes))
    assert (reply.status_code, reply.json().get("field")) == (422, field), reply.text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"nboost": 10}, "still falling"),
        ({"lambda": 0.01, "nboost": 500}, "clearly lower"),
        ({"min_split": 1000}, "No tree could split"),
    ],
)
def test_a_poor_fit_says_so(client, mixed, changes, words):
    model = fit(client, spec_for(mixed["spec"]["dataset"], **changes))
    assert [words in warning for warning in model["warnings"]] == [True]


def test_a_tolerance_changes_nothing_and_says_so(client, mixed):
    model = fit(client, mixed["spec"] | {"tolerance": 1e-9})
    assert model["summary"] == mixed["summary"]
    [added] = set(model["warnings"]) - set(mixed["warnings"])
    assert "`tolerance` has no effect" in added


@pytest.mark.parametrize(
    ("mu", "variance", "warned"), [(0, 1.5, False), (10, 1.5, True), (0, 0.1, True)]
)
def test_a_given_mixture_that_contradicts_the_data_is_warned_of(
    client, mixed, mu, variance, warned
):
    errors = {"columns": ["a"], "sigma_me": [[0.25]], "mu": [[mu]], "sigma_x": [[[variance]]]}
    model = fit(client, spec_for(mixed["spec"]["dataset"], error_model=errors, nboost=5, nfolds=0))
    assert ["wrong mixture" in warning for warning in model["warnings"]] == [True] * warned


def test_an_exact_feature_computed_from_a_noisy_one_is_warned_of(client):
    columns = mixed_columns()
    dataset = upload(client, columns | {"a_rounded": columns["a"].round()})
    (warning,) = fit(client, spec_for(dataset, nboost=5, nfolds=0))["warnings"]
    assert "'a_rounded', next to nothing of 'a'" in warning


def test_a_quantity_may_go_by_the_name_of_its_first_replicate(client):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(200)
    first, second = x + 0.5 * rng.standard_normal((2, 200))
    dataset = upload(client, {"y": x, "sbp": first, "sbp2": second})
    answers = []
    for name in ("sbp", "true sbp"):
        errors = {"replicates": {name: ["sbp", "sbp2"]}}
        model = fit(client, spec_for(dataset, response=["y"], features=[name], error_model=errors))
        assert fit(client, model["spec"])["spec"]["features"] == ["sbp", "sbp2"]
        answers.append(
            predicted(client, model, [{"sbp": 1, "sbp2": 0}])
            + predicted(client, model, [{name: 1}], inputs="true")
        )
    assert answers[0] == answers[1]
