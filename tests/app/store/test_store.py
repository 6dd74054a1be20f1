from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.kinds.registry import KINDS
from app.store import blobs, schema
from app.store.models import Idempotency
from app.store.store import Store
from app.tables.table import Table
from tests.app.store.support import (
    Numbers,
    ReusingSpec,
    add_dataset,
    add_fitted,
    plan,
    refusal,
    stored_names,
)


@pytest.fixture(autouse=True)
def _numbers_kind(monkeypatch):
    kind = SimpleNamespace(spec=ReusingSpec, fit=Numbers, record=Numbers)
    monkeypatch.setitem(KINDS, "numbers", kind)


def test_migrations_give_the_declared_tables(store):
    with store.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_from_a_newer_version_is_refused(store, settings):
    with store.database.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert refusal(Store, settings) == 503


def test_a_table_of_several_batches_comes_back_exactly_and_leaves_nothing(store):
    values = np.random.default_rng(0).normal(size=(9, 500_000))
    dataset = store.datasets.create(
        Table.from_columns(dict(zip("abcdefghi", values, strict=True))), {}
    )
    blobs.purge(store.database)
    assert np.array_equal(store.view().table(dataset.id).gather(np.arange(9)), values.T)
    store.datasets.delete(dataset.id)
    assert stored_names(store) == []
    assert refusal(store.view().table, dataset.id) == 404


def test_a_write_that_breaks_off_leaves_nothing(store):
    def parts():
        yield "first", bytes(40 * 2**20)
        raise MemoryError

    with pytest.raises(MemoryError), blobs.storing(store.database, parts()):
        pass
    assert stored_names(store) == []


def test_racing_creators_of_one_id_store_one_dataset(store):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: add_dataset(store, "example"), range(4))) == {"example"}
    assert len(stored_names(store)) == len(set(stored_names(store)))


def test_a_model_outlives_its_dataset_but_not_its_record(store):
    model_id = add_fitted(store, add_dataset(store, "example"))
    assert len(store.view().model(model_id).record().values) == 5
    store.datasets.delete("example")
    assert stored_names(store) == ["fit"]

    add_dataset(store, "example")
    model = store.view().model(model_id)
    assert (len(model.fit.values), model.spec.dataset) == (3, "example")
    assert (refusal(model.record), refusal(model.training_table)) == (409, 409)


def test_another_process_sees_each_change_at_once(store, settings):
    dataset = add_dataset(store)
    first, second = add_fitted(store, dataset), add_fitted(store, dataset)
    with closing(Store(settings)) as other:
        assert not other.view().keys.any_made
        secret = store.keys.create("pipeline")
        assert other.view().keys.accepts(secret)
        assert not other.view().keys.accepts(secret[:-1])
        store.keys.revoke(store.keys.list()[0].id)
        assert not other.view().keys.accepts(secret)
        assert other.view().keys.any_made

        for model_id in (first, second):
            store.aliases.put("live", model_id)
            assert other.view().model("live").id == model_id
        assert other.view().model(first).fit
        store.models.delete(first)
        assert refusal(other.view().model, first) == 404
        store.aliases.delete("live")
        assert refusal(other.view().model, "live") == 404


def test_a_model_in_use_is_not_deleted(store):
    dataset = add_dataset(store)
    used = add_fitted(store, dataset)
    store.aliases.put("live", used)
    assert refusal(store.models.delete, used) == 409
    store.aliases.delete("live")
    user = store.models.submit(plan(dataset, reuse=[used]))
    assert refusal(store.models.delete, used) == 409
    assert refusal(store.aliases.put, "live", user.id) == 409
    assert refusal(store.aliases.put, user.id, used) == 422
    store.models.cancel(user.id)
    store.models.delete(used)
    assert refusal(store.models.submit, plan(dataset, reuse=[used])) == 409


def test_racing_retries_queue_one_fit_and_another_body_is_refused(store):
    retried = plan(add_dataset(store))
    with ThreadPoolExecutor(4) as pool:
        rows = pool.map(lambda _: store.models.submit(retried, Idempotency("k", "body")), range(8))
        assert len({row.id for row in rows}) == 1
    assert refusal(store.models.submit, retried, Idempotency("k", "other")) == 422
    assert store.statistics.queue_depth() == {"queued": 1, "running": 0}


def test_pages_are_filtered_and_steady_under_inserts(store):
    dataset = add_dataset(store)
    ids = [store.models.submit(plan(dataset, kind="ab"[i % 2])).id for i in range(8)]
    first = store.models.list(2, kind="a")
    store.models.submit(plan(dataset, kind="a"))
    second = store.models.list(2, first.next, kind="a")
    assert [model.id for model in first.items + second.items] == ids[::2][::-1]
    assert second.next is None
    assert store.models.list(5, status="failed").items == []
    assert refusal(store.models.list, 2, "9" * 30) == 422


@pytest.mark.parametrize("name", ["a\0b", "\ud800", "' OR 1=1 --"])
def test_odd_names_are_merely_unknown(store, name):
    assert refusal(store.models.get, name) == refusal(store.datasets.get, name) == 404
