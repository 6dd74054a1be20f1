"""Tables and fitted models in memory, for the API and the worker alike."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import sqlalchemy as sa
from cachetools import LRUCache

from app.kinds.base import Fit
from app.kinds.registry import KINDS
from app.kinds.spec import Spec
from app.kinds.stored import Stored
from app.problems import Problem
from app.store import blobs
from app.store.database import Database
from app.store.datasets import no_such_dataset
from app.store.keys import KeyRing, Keys
from app.store.models import FIT, RECORD, UNFINISHED, named, no_such_model
from app.store.schema import FORMAT_VERSION, datasets, models
from app.tables.table import Table

Value = TypeVar("Value")

_MOST_LOOKUPS = 10_000
# Python objects take more room than their stored form, which matters for small ones.
_BYTES_AN_ENTRY = 100_000


class _Cache:
    """Keeps the values used last, up to a total size, and always the last. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(
            capacity, getsizeof=lambda entry: min(entry[1], capacity)
        )
        self._lock = threading.Lock()

    def get(self, key: Hashable, load: Callable[[], tuple[Value, int]]) -> Value:
        """`load` gives a missing value and its size."""
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            entry = load()
            with self._lock:
                self._entries[key] = entry
        return entry[0]


class Loader:
    """Caches by blob. A blob never changes, so only a `View`'s lookups can go stale."""

    def __init__(self, database: Database, table_bytes: int, model_bytes: int) -> None:
        self._database = database
        self._tables = _Cache(table_bytes)
        self._models = _Cache(model_bytes)
        self._view = View(database, self, revision=-1)

    def view(self) -> "View":
        """The store as of now, for one request or one fit. Costs one small query."""
        revision, view = self._database.revision(), self._view
        if view.revision != revision:
            view = self._view = View(self._database, self, revision)
        return view

    def table(self, dataset_id: str, blob: str) -> Table:
        def load() -> tuple[Table, int]:
            query = sa.select(datasets.c.layout, datasets.c.n_bytes, datasets.c.format_version)
            if not (rows := self._database.rows(query.filter_by(id=dataset_id, blob=blob))):
                raise no_such_dataset(dataset_id)
            layout, n_bytes, format_version = rows[0]
            _require_known(format_version)
            table = Table.from_parts(layout, partial(blobs.read, self._database, blob))
            return table, n_bytes + _BYTES_AN_ENTRY

        return self._tables.get(blob, load)

    def spec(self, model: "LoadedModel") -> Spec:
        def load() -> tuple[Spec, int]:
            text = sa.type_coerce(models.c.spec, sa.Text)
            if not (rows := self._database.rows(sa.select(text).where(models.c.id == model.id))):
                raise no_such_model(model.id)
            spec = KINDS[model.kind].spec.model_validate_json(rows[0][0])
            return spec, 8 * len(rows[0][0]) + _BYTES_AN_ENTRY

        return self._models.get(model.id, load)

    def stored(self, blob: str, name: str, stored_type: type[Stored]) -> Any:
        def load() -> tuple[Stored, int]:
            data = blobs.read(self._database, blob, name)
            # Fits keep arrays derived from the stored ones.
            return stored_type.from_bytes(data), 2 * len(data) + _BYTES_AN_ENTRY

        return self._models.get((blob, name), load)


@dataclass(frozen=True)
class LoadedModel:
    """The `StoredModel` of `app.kinds.base`. Its parts are read when first asked for."""

    id: str
    kind: str
    _blob: str
    _dataset: str
    _dataset_blob: str | None
    _loader: Loader

    @property
    def spec(self) -> Spec:
        return self._loader.spec(self)

    @property
    def fit(self) -> Fit:
        return self._loader.stored(self._blob, FIT, KINDS[self.kind].fit)

    def record(self) -> Stored:
        self._training_blob()
        return self._loader.stored(self._blob, RECORD, KINDS[self.kind].record)

    def training_table(self) -> Table:
        return self._loader.table(self._dataset, self._training_blob())

    def _training_blob(self) -> str:
        if self._dataset_blob is None:
            cause = "its dataset was deleted" if self._dataset else "it was imported"
            raise Problem(
                f"This needs the training rows of model '{self.id}', but {cause}. "
                "Fit it again on a stored dataset.",
                409,
            )
        return self._dataset_blob


class View:
    """Lookups, remembered until any process changes a key or an alias or deletes something."""

    def __init__(self, database: Database, loader: Loader, revision: int) -> None:
        self.revision = revision
        self._database = database
        self._loader = loader
        self._lookups = _Cache(_MOST_LOOKUPS)

    @cached_property
    def keys(self) -> KeyRing:
        return Keys(self._database).ring()

    def table(self, dataset_id: str) -> Table:
        def find() -> tuple[str, int]:
            if rows := self._database.rows(sa.select(datasets.c.blob).filter_by(id=dataset_id)):
                return rows[0].blob, 1
            raise no_such_dataset(dataset_id)

        return self._loader.table(dataset_id, self._lookups.get(("dataset", dataset_id), find))

    def model(self, reference: str) -> LoadedModel:
        """The model with this id or alias: a `ModelFinder`. 409 unless it succeeded."""
        return self._lookups.get(reference, lambda: (self._find_model(reference), 1))

    def _find_model(self, reference: str) -> LoadedModel:
        columns = models.c[
            "id", "kind", "blob", "dataset", "dataset_blob", "status", "format_version"
        ]
        if not (rows := self._database.rows(sa.select(*columns).where(named(reference)))):
            raise no_such_model(reference)
        row = rows[0]
        if row.status != "succeeded":
            way_out = "?wait=60 waits for it" if row.status in UNFINISHED else " tells more"
            raise Problem(
                f"Model '{row.id}' has no fit: its status is {row.status}. "
                f"GET /v1/models/{row.id}{way_out}.",
                409,
            )
        _require_known(row.format_version)
        return LoadedModel(row.id, row.kind, row.blob, row.dataset, row.dataset_blob, self._loader)


def _require_known(format_version: int) -> None:
    if format_version > FORMAT_VERSION:
        raise Problem("A newer version of Riata stored this. Upgrade Riata to read it.", 409)
