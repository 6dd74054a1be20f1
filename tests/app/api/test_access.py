import re

import pytest

from tests.harness.processes import Riata, run_riata


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
        {"Host": "[broken"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_without_keys_other_sites_are_refused(client, headers):
    assert client.get("/v1/datasets", headers=headers).status_code == 403
    assert client.post("/v1/datasets", content="a\n1\n", headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_without_keys_this_machine_is_served(client, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert client.get("/v1/datasets", headers=headers).status_code == 200


def test_off_loopback_every_route_but_liveness_and_the_docs_needs_a_key(tmp_path):
    with Riata("api", tmp_path, host="0.0.0.0") as api, api.client() as client:
        for path in ("/healthz", "/docs", "/docs/files/swagger-ui.css"):
            assert client.get(path).status_code == 200
        paths = client.get("/openapi.json").json()["paths"]
        guarded = [(method, path) for path in paths.keys() - {"/healthz"} for method in paths[path]]
        assert len(guarded) > 25
        for method, path in guarded:
            reply = client.request(method, path)
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), path
        [secret] = re.findall(r"riata_\w{8}_\w+", api.output())
        assert client.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).is_success


def test_a_key_closes_loopback_and_revoking_it_does_not_open_it_again(tmp_path):
    with Riata("api", tmp_path) as api, api.client() as client:

        def status(secret):
            headers = {"Authorization": f"Bearer {secret}", "Host": "riata.example"}
            return client.get("/v1/models", headers=headers).status_code

        assert client.get("/v1/models").status_code == 200
        secret = run_riata("keys", "create", data_dir=tmp_path).stdout.strip()
        assert client.get("/v1/models").status_code == 401
        assert (status(secret), status(secret[:-1])) == (200, 401)
        run_riata("keys", "revoke", secret.split("_")[1], data_dir=tmp_path)
        assert status(secret) == client.get("/v1/models").status_code == 401
        assert secret not in api.output()
