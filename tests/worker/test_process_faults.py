"""Every accepted fit ends exactly once, whichever of Riata's processes dies or freezes."""

import sqlite3
from contextlib import closing, contextmanager

import httpx
import psutil
import pytest

from tests.harness import finished, submit, wait_until
from tests.harness.processes import has_ended, signal_each


def test_a_killed_pool_process_costs_only_an_attempt(deployment):
    held = deployment.held_fit()
    held.running().kill()
    held.release()
    assert deployment.assert_succeeds_once(held.id)["attempt"] >= 2


def test_killing_idle_pool_processes_does_not_stall_the_worker(deployment):
    idle = [process for riata in deployment.processes for process in riata.pool()]
    assert len(idle) >= 2
    signal_each(idle, psutil.Process.kill)
    deployment.assert_succeeds_once(submit(deployment.client, deployment.spec()))


def test_a_killed_worker_loses_no_fit_and_leaves_no_process(deployment):
    held = deployment.held_fit()
    worker = held.running().parent()
    pool = worker.children()
    worker.kill()
    wait_until(lambda: all(map(has_ended, pool)))
    deployment.replace_lost_worker()
    held.release()
    assert deployment.assert_succeeds_once(held.id)["attempt"] >= 2


def test_sigterm_hands_a_running_fit_back(deployment):
    held = deployment.held_fit()
    worker = held.running().parent()
    family = [worker, *worker.children()]
    worker.terminate()
    wait_until(lambda: all(map(has_ended, family)))
    model = deployment.get(held.id)
    assert model["status"] == "queued" or model["attempt"] == 2
    deployment.replace_lost_worker()
    held.release()
    deployment.assert_succeeds_once(held.id)
    assert not deployment.logs("fit lost its worker", held.id)


def test_a_fit_survives_the_api_dying_between_commit_and_publish(deployment):
    request = {"json": deployment.spec(name="orphan"), "headers": {"Idempotency-Key": "orphan"}}
    dying = deployment.start("api", module="tests.harness.dying_api")
    with dying.client() as client, pytest.raises(httpx.TransportError):
        client.post("/v1/models", **request)
    orphan = deployment.client.get("/v1/models").json()["items"][0]
    assert orphan["name"] == "orphan"
    deployment.assert_succeeds_once(orphan["id"])
    assert deployment.client.post("/v1/models", **request).json()["id"] == orphan["id"]


def test_a_frozen_worker_that_wakes_late_changes_nothing(deployment):
    held = deployment.held_fit()
    worker = held.running().parent()
    frozen = [worker, *worker.children()]
    try:
        with _no_write_in_progress(deployment):
            signal_each(frozen, psutil.Process.suspend)
            wait_until(lambda: not any(map(_can_run, frozen)))
        other = deployment.start("worker") if deployment.mode == "embedded" else None
        held.running(attempt=2)
        held.release()
        before = deployment.assert_succeeds_once(held.id)
    finally:
        signal_each(frozen, psutil.Process.resume)

    def late_ends():
        return [line for line in deployment.logs("fit ended", held.id) if line["attempt"] == 1]

    assert wait_until(late_ends)[0]["status"] == "stopped"
    assert deployment.assert_succeeds_once(held.id) == before
    if other:
        other.stop()


def test_a_fit_that_always_kills_its_process_fails_at_the_third_attempt(deployment):
    model = finished(deployment.client, submit(deployment.client, deployment.spec(name="crash")))
    assert model["status"] == "failed"
    assert "stopped 3 times" in model["error"]["detail"]
    assert len(deployment.logs("fit started", model["id"])) == model["attempt"] == 3
    deployment.assert_succeeds_once(submit(deployment.client, deployment.spec()))


def _can_run(process):
    """A child killed by an earlier test may be a zombie, and its parent caught replacing it."""
    awake = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    return not has_ended(process) and process.status() in awake


@contextmanager
def _no_write_in_progress(deployment):
    """A process frozen while it writes to SQLite holds up all the others until it wakes."""
    if deployment.mode == "team":
        yield
        return
    with closing(sqlite3.connect(deployment.data_dir / "riata.db", timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
