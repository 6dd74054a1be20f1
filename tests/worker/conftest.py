from contextlib import ExitStack

import pytest

from tests.harness.deployments import Deployment


@pytest.fixture(scope="session")
def deployments(tmp_path_factory):
    """Gives the deployment of a mode, started on first use. Tests leave it whole again."""
    started = {}
    with ExitStack() as stack:

        def in_mode(mode):
            if mode not in started:
                folder = tmp_path_factory.mktemp(mode)
                started[mode] = stack.enter_context(Deployment(mode, folder))
            return started[mode]

        yield in_mode


def _for_one_test(deployment):
    deployment.wait_for_workers()
    # Fitted before any fault, and before any deadline, since it may compile kernels.
    deployment.answers(deployment.undisturbed)
    yield deployment
    for status in ("queued", "running"):
        for model in deployment.client.get("/v1/models", params={"status": status}).json()["items"]:
            deployment.client.post(f"/v1/models/{model['id']}/cancel")


@pytest.fixture(params=["embedded", "team"])
def deployment(request, deployments):
    yield from _for_one_test(deployments(request.param))


@pytest.fixture
def embedded(deployments):
    yield from _for_one_test(deployments("embedded"))


@pytest.fixture
def team(deployments):
    yield from _for_one_test(deployments("team"))
