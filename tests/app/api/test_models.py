import json
import uuid

import httpx
import pytest

from tests.harness import fit, submit, upload
from tests.harness.deployments import small_table

MAIN_JOB = {
    "kind": "pretrained_lasso",
    "dataset": "example-grouped-gaussian",
    "response": "y",
    "groups": "group",
}


@pytest.fixture
def spec(client):
    return {"kind": "elastic_net", "dataset": upload(client, small_table()), "response": "y"}


def assert_problem(reply, status, *words):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == status
    for word in words:
        assert word in reply.json()["detail"]


@pytest.mark.parametrize("how", [{"params": {"wait": 60}}, {"headers": {"Prefer": "wait=600"}}])
def test_waiting_answers_with_the_finished_model(client, spec, how):
    fit(client, spec)  # Compiling may take longer than the longest wait.
    reply = client.post("/v1/models", json=spec, **how)
    assert reply.status_code == 202
    assert reply.json()["status"] == "succeeded"
    assert reply.json()["spec"]["features"] == ["a", "b", "c"]
    assert client.get(reply.headers["location"]).json() == reply.json()


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"response": "yy"}, "response", ["'yy'", "Did you mean 'y'"]),
        ({"alpha": 2}, "alpha", ["less than or equal to 1"]),
        ({"alpha": [0, 2]}, "alpha.1", ["less than or equal to 1"]),
        ({"overall_lambda": "min"}, "overall_lambda", ["'lambda.min'", "number"]),
        ({"response": {"time": "y"}}, "response.event", ["required"]),
        ({"nfold": 5}, "nfold", ["no such field", "Did you mean 'nfolds'"]),
        ({"kind": "pretrained"}, "kind", ["Did you mean 'pretrained_lasso'"]),
        ({"dataset": "nowhere"}, "dataset", ["no dataset 'nowhere'"]),
        ({"nfolds": 10**6}, "nfolds", ["1000"]),
        ({"en_alpha": float("nan")}, "en_alpha", ["finite"]),
    ],
)
def test_a_wrong_spec_is_refused_with_its_field(client, change, field, words):
    reply = client.post("/v1/models", content=json.dumps(MAIN_JOB | change))
    assert_problem(reply, 422, *words)
    assert reply.json()["field"] == field


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff\xfe", b'{"kind": "\\ud800"}'])
def test_a_body_that_is_no_spec_is_refused(client, body):
    assert_problem(client.post("/v1/models", content=body), 422)


@pytest.mark.parametrize("route", ["", "/{id}", "/{id}/coef", "/{id}/export", "/{id}/plots/cv"])
def test_an_unknown_query_option_is_refused(client, spec, route):
    url = "/v1/models" + route.format(id=fit(client, spec)["id"])
    reply = client.get(url, params={"colour": "red"})
    assert_problem(reply, 422, "`colour`", "no such query option")


def test_what_does_not_exist_is_a_problem_document(client, spec):
    model = fit(client, spec)["id"]
    assert_problem(client.get("/v1/models/nothing/coef"), 404, "'nothing'")
    assert_problem(client.get(f"/v1/models/{model}/trees"), 404, "elastic_net", "'coef'")
    assert_problem(client.get(f"/v1/models/{model}/plots/nothing"), 404, "'cv'")
    assert_problem(client.get("/v2/models"), 404, "/docs")
    assert_problem(client.put("/v1/models"), 405)
    assert_problem(client.get("/v1/models/a%00b"), 422, "NUL")


def test_an_idempotency_key_gives_one_model_and_refuses_another_spec(client, spec):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    first = client.post("/v1/models", json=spec, headers=headers).json()
    reordered = dict(reversed(spec.items()))
    assert client.post("/v1/models", json=reordered, headers=headers).json()["id"] == first["id"]
    other = client.post("/v1/models", json=spec | {"seed": 1}, headers=headers)
    assert_problem(other, 422, "Idempotency-Key", first["id"])
    assert len(client.get("/v1/models", params={"dataset": spec["dataset"]}).json()["items"]) == 1


def test_lists_filter_and_page(client, spec):
    made = [fit(client, spec | {"seed": seed})["id"] for seed in range(3)]

    def page(**options):
        return client.get("/v1/models", params={"dataset": spec["dataset"], **options}).json()

    first = page(limit=2, kind="elastic_net", status="succeeded")
    second = page(limit=2, cursor=first["next"])
    assert [model["id"] for model in first["items"] + second["items"]] == made[::-1]
    assert second["next"] is None
    assert page(kind="gbev")["items"] == page(status="failed")["items"] == []


def test_events_end_with_the_final_state(client):
    reply = client.get(f"/v1/models/{submit(client, MAIN_JOB | {'outer_folds': 3})}/events")
    assert reply.headers["content-type"].startswith("text/event-stream")
    events = [text.split("\n") for text in reply.text.split("\n\n") if text.startswith("event")]
    states = [json.loads(data.removeprefix("data: ")) for _, data in events]
    assert [name for name, _ in events] == ["event: progress"] * (len(events) - 1) + ["event: done"]
    assert len(events) > 1
    assert (states[-1]["status"], states[-1]["progress"]["fraction"]) == ("succeeded", 1)


def test_a_model_outlives_its_dataset(client, spec):
    url = f"/v1/models/{fit(client, spec)['id']}"
    before = client.post(f"{url}/predict", json={"rows": [[1, 2, 3]]}).json()
    assert client.delete(f"/v1/datasets/{spec['dataset']}").status_code == 204
    assert client.post(f"{url}/predict", json={"rows": [[1, 2, 3]]}).json() == before
    assert client.get(f"{url}/report").status_code == 200
    assert_problem(client.get(f"{url}/cv/predictions"), 409, "deleted")


def test_an_alias_switches_the_live_model(client, spec):
    old, new = (fit(client, spec | {"lambda": value})["id"] for value in (0.1, 1))
    name = uuid.uuid4().hex

    def predicted(reference):
        return client.post(f"/v1/models/{reference}/predict", json={"rows": [[1, 2, 3]]}).json()

    assert predicted(old) != predicted(new)
    for model in (old, new):
        assert client.put(f"/v1/aliases/{name}", json={"model": model}).json()["model"] == model
        assert predicted(name) == predicted(name) == predicted(model)
    assert client.get("/v1/aliases").json()["items"][0]["name"] == name
    assert_problem(client.delete(f"/v1/models/{new}"), 409, name)
    assert client.delete(f"/v1/aliases/{name}").status_code == 204
    assert client.delete(f"/v1/models/{new}").status_code == 204
    assert predicted(name)["status"] == predicted(new)["status"] == 404


def test_a_request_is_logged_and_counted_under_its_id_and_route(service, client, spec):
    request_id = uuid.uuid4().hex
    reply = client.post("/v1/models?wait=60", json=spec, headers={"X-Request-ID": request_id})
    assert reply.headers["x-request-id"] == request_id
    client.get(reply.headers["location"])
    [queued] = [line for line in service.logs("fit queued") if line["request_id"] == request_id]
    assert queued["model_id"] == reply.json()["id"]
    metrics = client.get("/metrics").text
    assert (
        'riata_request_seconds_count{method="GET",route="/v1/models/{id}",status="200"}' in metrics
    )
    assert 'riata_fit_seconds_count{kind="elastic_net",status="succeeded"}' in metrics
    assert 'riata_queue_depth{status="queued"}' in metrics


def test_the_root_leads_to_swagger_ui(client):
    assert client.get("/", follow_redirects=True).url == httpx.URL(client.base_url).join("/docs")
