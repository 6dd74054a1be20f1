"""What holds for every kind, tried on every example that Swagger UI offers."""

import pytest
from pydantic import TypeAdapter

from app.api.model_document import Model
from app.kinds.registry import KINDS
from app.plots.data import Plot
from tests.harness import fit
from tests.harness.examples import EXAMPLES, ask, example_rows, imported, portable_answers


@pytest.fixture(scope="module", params=EXAMPLES)
def model(request, client):
    operation = client.get("/openapi.json").json()["paths"]["/v1/models"]["post"]
    offered = operation["requestBody"]["content"]["application/json"]["examples"]
    return fit(client, offered[request.param]["value"])


@pytest.fixture(scope="module")
def rows(client, model):
    return example_rows(client, model["dataset"], 200)


def test_every_answer_has_its_documented_type(client, model, rows):
    Model.model_validate(model)
    for name, answer in KINDS[model["kind"]].answers.items():
        reply = ask(client, model, name, rows)
        if name.startswith("cv") and reply.is_client_error:
            assert "cross-validat" in reply.json()["detail"]
        else:
            assert reply.status_code == 200, (name, reply.text)
            TypeAdapter(answer.schema).validate_json(reply.content)
    assert model["plots"]
    for name in model["plots"]:
        Plot.model_validate_json(ask(client, model, f"plots/{name}?format=json", rows).content)


def test_the_filled_in_spec_gives_the_same_model(client, model, rows):
    again = fit(client, model["spec"])
    assert again["spec"] == model["spec"]
    assert ask(client, again, "predict", rows).json() == ask(client, model, "predict", rows).json()


def test_an_imported_copy_answers_alike(client, model, rows):
    copy = imported(client, client.get(f"/v1/models/{model['id']}/export").content)
    for field in ("spec", "summary", "warnings", "plots"):
        assert copy[field] == model[field]
    answers = portable_answers(client, model, rows)
    assert "predict" in answers
    assert portable_answers(client, copy, rows) == answers


def test_no_rows_give_no_predictions(client, model):
    answer = ask(client, model, "predict", []).json()
    assert all(point["predictions"] == [] for point in answer.get("path", [answer]))
