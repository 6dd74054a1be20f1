"""A fit and a record that are only data, for testing the store apart from any solver."""

import numpy as np
import pytest
import sqlalchemy as sa

from app.kinds.base import Outcome, Plan
from app.kinds.spec import Spec
from app.kinds.stored import FloatArray, Stored
from app.problems import Problem
from app.schema import Schema
from app.store.queue import Capacity, Queue
from app.store.schema import chunks
from app.tables.table import Table


class Numbers(Stored):
    values: FloatArray

    def summary(self):
        return Schema()

    def plot_names(self):
        return ["path"]


class ReusingSpec(Spec):
    reuse: list[str] = []

    def models_used(self):
        return self.reuse


OUTCOME = Outcome(Numbers(values=np.arange(3.0)), Numbers(values=np.arange(5.0)))


def add_dataset(store, dataset_id=None):
    return store.datasets.create(Table.from_columns({"y": [1.0, 2.0]}), {}, dataset_id).id


def plan(dataset, peak_bytes=1, kind="numbers", **fields):
    return Plan(ReusingSpec(kind=kind, dataset=dataset, **fields), peak_bytes, run=None)


def queue(store, worker="worker", places=1, memory_bytes=100, lease_seconds=60):
    return Queue(store.database, Capacity(worker, places, memory_bytes, lease_seconds))


def add_fitted(store, dataset):
    model = store.models.submit(plan(dataset))
    assert queue(store).succeed(queue(store).claim(pid=1), OUTCOME, [])
    return model.id


def stored_names(store):
    return sorted(name for (name,) in store.database.rows(sa.select(chunks.c.name)))


def refusal(call, *arguments):
    with pytest.raises(Problem) as caught:
        call(*arguments)
    return caught.value.status
