from contextlib import closing

import pytest

from app.settings import Settings
from app.store.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """For an empty database of each kind."""
    on_server = request.param == "postgresql"
    url = request.getfixturevalue("postgresql").new_database() if on_server else None
    return Settings(data_dir=tmp_path, database_url=url)


@pytest.fixture
def store(settings):
    with closing(Store(settings)) as store:
        yield store
