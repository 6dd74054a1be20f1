"""Stored tables."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from app.problems import Problem, listed
from app.store import blobs
from app.store.database import Database, raise_revision
from app.store.models import RECORD, UNFINISHED
from app.store.pages import Page, columns_for, new_id, newest_first
from app.store.schema import FORMAT_VERSION, Now, chunks, datasets, models

if TYPE_CHECKING:
    from app.tables.table import Table


@dataclass(frozen=True)
class DatasetRow:
    id: str
    created_at: datetime
    n_bytes: int
    description: Any


class _IdTaken(Exception):
    """Rolls back the second of two datasets with one id."""


def no_such_dataset(dataset_id: str) -> Problem:
    return Problem(f"There is no dataset '{dataset_id}'. GET /v1/datasets lists them.", 404)


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, table: "Table", description: Any, dataset_id: str | None = None) -> DatasetRow:
        """Store a table. If `dataset_id` is taken, that dataset is kept and returned."""
        dataset_id = dataset_id or new_id("ds")
        try:
            with blobs.storing(self._database, table.parts(), exclusive=True) as blob:
                if blob.connection.scalar(
                    sa.select(sa.exists().where(datasets.c.id == dataset_id))
                ):
                    raise _IdTaken
                insert = sa.insert(datasets).values(
                    id=dataset_id,
                    created_at=Now(),
                    blob=blob.id,
                    format_version=FORMAT_VERSION,
                    n_bytes=blob.n_bytes,
                    description=description,
                    layout=table.layout(),
                )
                created_at = blob.connection.execute(insert.returning(datasets.c.created_at))
                return DatasetRow(dataset_id, created_at.scalar_one(), blob.n_bytes, description)
        except _IdTaken:
            return self.get(dataset_id)

    def exists(self, dataset_id: str) -> bool:
        return bool(self._database.rows(sa.select(datasets.c.id).filter_by(id=dataset_id)))

    def get(self, dataset_id: str) -> DatasetRow:
        query = sa.select(*columns_for(DatasetRow, datasets)).filter_by(id=dataset_id)
        if not (rows := self._database.rows(query)):
            raise no_such_dataset(dataset_id)
        return DatasetRow(*rows[0])

    def list(self, limit: int, cursor: str | None = None) -> Page[DatasetRow]:
        return newest_first(self._database, DatasetRow, datasets, limit, cursor)

    def delete(self, dataset_id: str) -> None:
        """Delete the rows, and what its models recorded of them. The models stay."""
        with self._database.transaction(exclusive=True) as connection:
            delete = sa.delete(datasets).filter_by(id=dataset_id).returning(datasets.c.blob)
            if (blob := connection.scalar(delete)) is None:
                raise no_such_dataset(dataset_id)
            fitted_on_it = sa.and_(models.c.dataset == dataset_id, models.c.dataset_blob == blob)
            waiting = sa.select(models.c.id).where(fitted_on_it, models.c.status.in_(UNFINISHED))
            if users := connection.scalars(waiting).all():
                raise Problem(
                    f"Fits that are queued or running read this dataset: {listed(users)}. "
                    "Wait for them or cancel them first.",
                    409,
                )
            theirs = chunks.c.blob.in_(sa.select(models.c.blob).where(fitted_on_it))
            connection.execute(sa.delete(chunks).where(theirs, chunks.c.name == RECORD))
            connection.execute(sa.update(models).where(fitted_on_it).values(dataset_blob=None))
            blobs.loosen(connection, blob)
            raise_revision(connection)
        blobs.purge(self._database)
