"""Stopping fits, their limits, and sharing a worker."""

from datetime import datetime

import pytest

from tests.harness import finished, fit, submit, upload, wait_until
from tests.harness.deployments import Deployment, small_table
from tests.harness.processes import has_ended


def test_the_main_job_runs_on_postgresql_and_redis(team):
    spec = {
        "kind": "pretrained_lasso",
        "dataset": "example-grouped-gaussian",
        "response": "y",
        "groups": "group",
    }
    path = f"/v1/models/{fit(team.client, spec)['id']}"
    predicted = team.client.post(f"{path}/predict", json={"dataset": spec["dataset"]}).json()
    rows = team.client.get(f"/v1/datasets/{spec['dataset']}/rows", params={"limit": 1}).json()
    row = (rows.get("items") or rows["rows"])[0]
    coefficients = team.client.get(f"{path}/coef").json()["coefficients"][str(row["group"])]
    by_hand = sum(value * row.get(name, 1) for name, value in coefficients.items())
    assert predicted["predictions"][0] == pytest.approx(by_hand)
    plot = team.client.get(path).json()["plots"][0]
    assert team.client.get(f"{path}/plots/{plot}?format=png").content.startswith(b"\x89PNG")


def _seconds_from_cancel_to_stop(deployment, model_id):
    cancelled = deployment.client.post(f"/v1/models/{model_id}/cancel").json()
    assert cancelled["status"] == "cancelled"
    (end,) = wait_until(lambda: deployment.logs("fit ended", model_id))
    assert end["status"] == "stopped"
    assert deployment.get(model_id)["status"] == "cancelled"
    stopped, asked = map(datetime.fromisoformat, (end["timestamp"], cancelled["finished_at"]))
    return (stopped - asked).total_seconds()


def test_cancelling_stops_a_fit_within_two_seconds_and_keeps_its_process(deployment):
    held = deployment.held_fit()
    process = held.running()
    assert _seconds_from_cancel_to_stop(deployment, held.id) < 2
    assert not has_ended(process)


def test_cancelling_ends_the_process_of_a_fit_that_does_not_listen(embedded):
    stuck = embedded.held_fit(name="stuck")
    process = stuck.running()
    assert _seconds_from_cancel_to_stop(embedded, stuck.id) < 2
    wait_until(lambda: has_ended(process))
    embedded.assert_succeeds_once(submit(embedded.client, embedded.spec()))


def test_a_fit_that_raises_fails_without_a_path_and_the_worker_goes_on(embedded):
    model = finished(embedded.client, submit(embedded.client, embedded.spec(name="raise")))
    assert (model["status"], model["attempt"]) == ("failed", 1)
    assert "ZeroDivisionError" in model["error"]["detail"]
    assert "sitecustomize" not in str(model)
    assert "Traceback" in embedded.logs("fit raised", model["id"])[0]["exception"]
    embedded.assert_succeeds_once(submit(embedded.client, embedded.spec()))


def _passes_its_trial(deployment, model_id):
    return wait_until(lambda: deployment.logs("fit ended", model_id))[0]["status"] == "succeeded"


def test_long_fits_do_not_hold_up_a_short_one(embedded):
    first = embedded.held_fit()
    first.running()
    others = [embedded.held_fit() for _ in range(3)]
    # On a starved machine a process's first fit, which loads the kernels, may not be short.
    assert any(
        _passes_its_trial(embedded, submit(embedded.client, embedded.spec())) for _ in range(3)
    )
    assert embedded.answers(embedded.undisturbed)
    assert not any(embedded.get(long.id)["done"] for long in (first, *others))
    for long in (first, *others):
        long.release()
    assert embedded.assert_succeeds_once(first.id)["attempt"] == 1
    for long in others:
        embedded.assert_succeeds_once(long.id)


def test_what_a_running_fit_uses_is_deleted_wholly_or_not_at_all(deployment):
    client = deployment.client
    dataset = upload(client, small_table())
    held = deployment.held_fit(dataset=dataset)
    held.running()
    refused = client.delete(f"/v1/datasets/{dataset}")
    assert refused.status_code == 409
    assert held.id in refused.json()["detail"]

    assert client.delete(f"/v1/models/{held.id}").status_code == 204
    assert wait_until(lambda: deployment.logs("fit ended", held.id))[0]["status"] == "stopped"
    assert client.get(f"/v1/models/{held.id}").status_code == 404
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204


def test_limits_on_time_memory_and_the_queue(tmp_path):
    limits = {"max_fit_seconds": 2, "max_queued_fits": 1}
    with Deployment("embedded", tmp_path, **limits) as deployment:
        endless = finished(deployment.client, deployment.held_fit().id)
        assert endless["status"] == "failed"
        assert "time limit of 2 seconds" in endless["error"]["detail"]

        deployment.api.stop()
        with deployment.start("api").client() as client:
            waiting = submit(client, deployment.spec())
            full = client.post("/v1/models", json=deployment.spec())
            assert (full.status_code, "queue is full" in full.text) == (429, True)

            deployment.start("worker", max_fit_bytes=1)
            assert "MB of memory" in finished(client, waiting)["error"]["detail"]
            too_large = client.post("/v1/models", json=deployment.spec())
            assert (too_large.status_code, "MB of memory" in too_large.text) == (422, True)
