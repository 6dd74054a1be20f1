"""Large values, in chunks.

They are written and deleted in several transactions, since SQLite has one writer at a time and a
large dataset must not keep a fit's heartbeat waiting.
"""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from app.problems import Problem
from app.settings import MIB
from app.store.database import Database, DatabaseUnavailable
from app.store.schema import Now, chunks, loose_blobs

_CHUNK_BYTES = MIB
_BATCH_BYTES = 32 * MIB
_ABANDONED_AFTER_SECONDS = 600

_READ = (
    sa.select(chunks.c.data)
    .filter_by(blob=sa.bindparam("blob"), name=sa.bindparam("name"))
    .order_by(chunks.c.number)
    .execution_options(binary_results=True)
)


@dataclass(frozen=True)
class NewBlob:
    id: str
    n_bytes: int
    # The open transaction that completes the blob, in which to write the row that owns it.
    connection: sa.Connection


@contextmanager
def storing(
    database: Database, parts: Iterable[tuple[str, Any]], exclusive: bool = False
) -> Iterator[NewBlob]:
    """Write named buffers. They are kept only if the block ends without an exception."""
    blob = uuid.uuid4().hex
    batch: list[dict[str, Any]] = []
    total = written = 0
    try:
        for name, number, data in _cut(parts):
            batch.append({"blob": blob, "name": name, "number": number, "data": data})
            total += len(data)
            if total - written >= _BATCH_BYTES:
                with database.transaction() as connection:
                    if written:
                        _take_back(connection, blob)
                    loosen(connection, blob, _ABANDONED_AFTER_SECONDS)
                    connection.execute(sa.insert(chunks), batch)
                batch, written = [], total
        with database.transaction(exclusive) as connection:
            if written:
                _take_back(connection, blob)
            if batch:
                connection.execute(sa.insert(chunks), batch)
            yield NewBlob(blob, total, connection)
    except Exception:
        if written:
            with suppress(DatabaseUnavailable), database.connect() as connection:
                ours = loose_blobs.c.blob == blob
                connection.execute(sa.update(loose_blobs).where(ours).values(expires=0))
            purge(database)
        raise


def read(database: Database, blob: str, name: str) -> bytes:
    """One named value. Raises a 409 `Problem` if it was deleted meanwhile."""
    if not (rows := database.rows(_READ, blob=blob, name=name)):
        raise Problem("What this request reads was deleted while it ran.", 409)
    return b"".join(data for (data,) in rows)


def loosen(connection: sa.Connection, blob: str, seconds: float = 0) -> None:
    """Mark a blob that no row owns, for `purge` to delete after `seconds`."""
    connection.execute(sa.insert(loose_blobs).values(blob=blob, expires=Now() + seconds))


def purge(database: Database) -> None:
    """Delete the blobs that no row owns. What a failure leaves, the next call deletes."""
    expired = sa.select(loose_blobs.c.blob).where(loose_blobs.c.expires <= Now())
    with suppress(DatabaseUnavailable), database.connect() as connection:
        for blob in connection.scalars(expired).all():
            ours = chunks.c.blob == blob
            # A value goes in one statement, so a reader finds all of it or none.
            some_names = sa.select(chunks.c.name).where(ours).limit(_BATCH_BYTES // _CHUNK_BYTES)
            delete_some = sa.delete(chunks).where(ours, chunks.c.name.in_(some_names))
            while connection.execute(delete_some).rowcount:
                pass
            connection.execute(sa.delete(loose_blobs).where(loose_blobs.c.blob == blob))


def _take_back(connection: sa.Connection, blob: str) -> None:
    intact = sa.delete(loose_blobs).where(loose_blobs.c.blob == blob, loose_blobs.c.expires > Now())
    if not connection.execute(intact).rowcount:
        raise DatabaseUnavailable("Writing to the database took too long. Try again.", 503)


def _cut(parts: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, int, memoryview]]:
    for name, buffer in parts:
        view = memoryview(buffer)
        data = view.cast("B") if view.nbytes else memoryview(b"")
        for number, start in enumerate(range(0, max(len(data), 1), _CHUNK_BYTES)):
            yield name, number, data[start : start + _CHUNK_BYTES]
