import re
import signal
import socket

import pytest

from tests.harness import wait_until
from tests.harness.processes import Riata, has_ended, run_riata


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_serve_stops_everything(tmp_path, stop):
    with Riata("serve", tmp_path, concurrency=1) as riata, riata.client() as client:
        wait_until(lambda: client.get("/readyz").status_code == 200)
        # The API, the worker, its two pool processes and billiard's tracker.
        wait_until(lambda: len(riata.family()) == 5)
        family = riata.family()
        riata.process.send_signal(stop)
        assert riata.process.wait(60) == (-stop if stop == signal.SIGKILL else 0)
        wait_until(lambda: all(map(has_ended, family)))
        assert len(riata.logs()) == len(riata.output().splitlines()) - 1
        assert [line for line in riata.logs() if line["level"] != "info"] == []


def test_the_health_check_follows_the_worker(tmp_path):
    with Riata("worker", tmp_path, concurrency=1):
        wait_until(lambda: run_riata("worker", "--check", data_dir=tmp_path).returncode == 0)
    assert run_riata("worker", "--check", data_dir=tmp_path).returncode == 1


def test_apis_that_start_together_off_loopback_print_one_key(tmp_path):
    with (
        Riata("api", tmp_path, host="0.0.0.0") as first,
        Riata("api", tmp_path, host="0.0.0.0") as second,
        first.client() as client,
        second.client() as other,
    ):
        (secret,) = re.findall(r"riata_\w{57}", first.output() + second.output())
        header = {"Authorization": f"Bearer {secret}"}
        assert client.get("/v1/models").status_code == 401
        assert [each.get("/v1/models", headers=header).status_code for each in (client, other)] == [
            200
        ] * 2

        key_id = run_riata("keys", "list", data_dir=tmp_path).stdout.split()[0]
        assert run_riata("keys", "revoke", key_id, data_dir=tmp_path).returncode == 0
        assert [each.get("/v1/models", headers=header).status_code for each in (client, other)] == [
            401
        ] * 2

        fresh = run_riata("keys", "create", "pipeline", "--data-dir", tmp_path).stdout.strip()
        assert client.get("/v1/models", headers={"Authorization": f"Bearer {fresh}"}).is_success
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("riata.db*"))
        assert secret.encode() not in stored
        assert fresh.encode() not in stored


def test_mistakes_get_one_clear_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        clash = run_riata("serve", data_dir=tmp_path, port=taken.getsockname()[1])
    wrong_url = run_riata(
        "worker", data_dir=tmp_path, database_url="mysql://me:hunter2@localhost/x"
    )
    unknown_key = run_riata("keys", "revoke", "nope", data_dir=tmp_path)
    for result, cause in [
        (clash, "--port"),
        (wrong_url, "RIATA_DATABASE_URL"),
        (unknown_key, "No key"),
    ]:
        assert result.returncode == 1
        (line,) = result.stderr.splitlines()
        assert cause in line
        assert "hunter2" not in line
