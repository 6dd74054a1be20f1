from functools import cache

import pytest

from tests.app.kinds.pretrained_lasso.helpers import CASES, Fitted, simulate, spec_of
from tests.harness import upload


@pytest.fixture(scope="session")
def columns():
    return simulate()


@pytest.fixture(scope="session")
def dataset(client, columns):
    return upload(client, columns)


@pytest.fixture(scope="session")
def fitted(client, dataset):
    """Gives the model of a family or use case, which is fitted once."""
    return cache(lambda case: Fitted(client, spec_of(dataset, tolerance=1e-9, **CASES[case])))
