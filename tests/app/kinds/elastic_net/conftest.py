from functools import cache

import pytest

from tests.app.kinds.elastic_net.support import Model, simulated
from tests.harness import upload


@pytest.fixture(scope="session")
def simulated_id(client):
    return upload(client, simulated())


@pytest.fixture(scope="session")
def model_of(client, simulated_id):
    """The cross-validated default model of a family."""
    return cache(lambda family: Model(client, simulated_id, family, fold_column="fold"))
