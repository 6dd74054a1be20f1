"""Which workers are alive."""

import sqlalchemy as sa

from app.store.database import Database
from app.store.schema import Now, workers

_ALIVE = workers.c.expires > Now()

# Null when no worker is alive.
LARGEST_MEMORY = sa.select(sa.func.max(workers.c.memory_bytes)).where(_ALIVE).scalar_subquery()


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
        return self._database.rows(sa.select(sa.func.count()).where(_ALIVE))[0][0]
