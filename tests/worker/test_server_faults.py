"""Every accepted fit ends exactly once, whatever happens to Redis, PostgreSQL or the disk."""

import errno
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from tests.harness import finished, submit, upload, wait_until
from tests.harness.deployments import Deployment, small_table
from tests.harness.processes import signal_each


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_without_redis_fits_are_accepted_and_predictions_served(team, fault):
    running = team.held_fit()
    running.running()
    expected = team.answers(team.undisturbed)
    team.redis.stop() if fault == "stopped" else team.redis.process.suspend()
    try:
        running.release()
        team.assert_succeeds_once(running.id)
        replies = [team.client.post("/v1/models", json=team.spec(), timeout=10) for _ in range(3)]
        assert [reply.status_code for reply in replies] == [202] * 3
        assert team.answers(team.undisturbed) == expected
        readiness = team.client.get("/readyz", timeout=15)
        assert readiness.status_code == 503
        assert "broker" in readiness.json()["detail"]
        # Long enough for the workers' own connections to time out.
        time.sleep(3)
    finally:
        team.redis.start() if fault == "stopped" else team.redis.process.resume()
    for reply in replies:
        team.assert_succeeds_once(reply.json()["id"])
    team.assert_succeeds_once(submit(team.client, team.spec()))


def test_emptying_redis_loses_no_fit(team):
    held = []

    def a_message_waits_behind_full_workers():
        held.append(team.held_fit())
        return len(held) > 5 and team.redis.client().llen("riata.fits")

    wait_until(a_message_waits_behind_full_workers)
    team.redis.client().flushall()
    for fit in held:
        fit.release()
    for fit in held:
        team.assert_succeeds_once(fit.id)


def test_a_restart_of_postgresql_loses_no_fit_and_no_work(team):
    ends_meanwhile = team.held_fit()
    ends_meanwhile.running()
    team.postgresql.stop()
    try:
        ends_meanwhile.release()
        refused = team.client.post("/v1/models", json=team.spec())
        assert refused.status_code == 503
        assert "127.0.0.1" not in refused.text
        assert team.client.get("/healthz").status_code == 200
        # Longer than a lease.
        time.sleep(5)
    finally:
        team.postgresql.start()
    assert team.assert_succeeds_once(ends_meanwhile.id)["attempt"] == 1
    team.assert_succeeds_once(submit(team.client, team.spec()))


def test_a_frozen_postgresql_leaves_the_api_alive(team):
    server = [team.postgresql.process, *team.postgresql.process.children()]
    signal_each(server, psutil.Process.suspend)
    try:
        with pytest.raises(httpx.ReadTimeout):
            team.client.get("/v1/models/any/coef", timeout=1)
        assert team.client.get("/healthz", timeout=10).status_code == 200
    finally:
        signal_each(server, psutil.Process.resume)
    team.assert_succeeds_once(submit(team.client, team.spec()))


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory(prefix="riata-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=96m", "riata-test", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("mounting a small disk to fill needs root on Linux")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def _fill(disk):
    filler = disk / "filler"
    with filler.open("wb", buffering=0) as file, pytest.raises(OSError) as full:  # noqa: PT011, PT012
        for _ in range(97):
            file.write(bytes(2**20))
    assert full.value.errno == errno.ENOSPC
    return filler


@pytest.mark.parametrize("mode", ["embedded", "team"])
def test_a_full_disk_refuses_uploads_and_loses_nothing(mode, tmp_path, small_disk):
    with Deployment(mode, tmp_path, small_disk) as deployment:
        client = deployment.client
        expected = deployment.answers(deployment.undisturbed)
        # Its record of held-out predictions is too large for any room left in the database's files.
        large = deployment.held_fit(dataset=upload(client, small_table(100_000)))
        large.running()
        datasets = client.get("/v1/datasets").json()
        filler = _fill(small_disk)

        large.release()
        numbers = np.random.default_rng(0).integers(10, size=1_000_000)
        text = "x\n" + "\n".join(map(str, numbers))
        refused = client.post("/v1/datasets", files={"file": ("large.csv", text)})
        assert refused.status_code == 507
        assert "disk is full" in refused.json()["detail"]
        assert deployment.answers(deployment.undisturbed) == expected
        wait_until(
            lambda: deployment.logs("database error", large.id) or deployment.get(large.id)["done"]
        )

        filler.unlink()
        model = finished(client, large.id, seconds=30)
        assert model["status"] == "succeeded" or "disk is full" in model["error"]["detail"]
        assert client.get("/v1/datasets").json() == datasets
        assert client.post("/v1/datasets", files={"file": ("large.csv", text)}).status_code == 201
        deployment.assert_succeeds_once(submit(client, deployment.spec()))
