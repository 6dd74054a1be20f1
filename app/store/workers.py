"""Which workers are alive."""

import secrets
import socket

import sqlalchemy as sa

from app.store.database import Database
from app.store.schema import Now, workers

_ALIVE = workers.c.expires > Now()

# Null when no worker is alive.
LARGEST_MEMORY = sa.select(sa.func.max(workers.c.memory_bytes)).where(_ALIVE).scalar_subquery()


def new_worker_id() -> str:
    return f"{socket.gethostname()}-{secrets.token_hex(4)}"


class Workers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def announce(self, worker: str, memory_bytes: int, seconds: float) -> None:
        """Count `worker` as alive for the next `seconds`."""
        values = {"expires": Now() + seconds, "memory_bytes": memory_bytes}
        with self._database.connect() as connection:
            if not connection.execute(
                sa.update(workers).filter_by(id=worker).values(values)
            ).rowcount:
                connection.execute(sa.delete(workers).where(~_ALIVE))
                connection.execute(sa.insert(workers).values(id=worker, **values))

    def retire(self, worker: str) -> None:
        with self._database.connect() as connection:
            connection.execute(sa.delete(workers).filter_by(id=worker))

    def count_alive(self) -> int:
        return len(self._alive())

    def any_alive_here(self) -> bool:
        """Whether a worker on this machine, or in this container, is alive."""
        return any(worker.rpartition("-")[0] == socket.gethostname() for worker in self._alive())

    def _alive(self) -> list[str]:
        return [row.id for row in self._database.rows(sa.select(workers.c.id).where(_ALIVE))]
