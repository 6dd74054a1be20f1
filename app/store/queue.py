"""What workers do to a fit's state.

    queued -> running -> succeeded | failed | cancelled
       ^---------+  (handed back, or its worker was lost)

Each claim raises `attempt`, and every later write names that attempt. So a worker that wakes after
its fit was given to another, cancelled or deleted changes nothing.

A worker has `places` for fits of any length, taken in order of submission. When they are full it
takes one more fit on trial, which goes back to the queue unless it ends soon. That keeps long fits
from holding up a short one, though nobody knows beforehand how long a fit takes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from app.memory import not_enough_memory
from app.problems import Problem
from app.store import blobs
from app.store.database import Database
from app.store.models import FIT, RECORD, success_values
from app.store.pages import columns_for
from app.store.schema import Now, models
from app.store.statistics import count_ended_fit
from app.store.workers import LARGEST_MEMORY

if TYPE_CHECKING:
    from app.kinds.base import Outcome

MOST_LOST_ATTEMPTS = 3

_QUEUED = models.c.status == "queued"
_RUNNING = models.c.status == "running"
_BACK_IN_QUEUE = {"status": "queued", "fraction": 0, "started_at": None, "worker": None}


@dataclass(frozen=True)
class Capacity:
    """What one worker can take on."""

    worker: str
    places: int
    memory_bytes: int
    lease_seconds: float


@dataclass(frozen=True)
class Claim:
    """One attempt at a fit."""

    id: str
    attempt: int
    on_trial: bool
    kind: str
    spec: dict[str, Any]
    warnings: list[str]


class _ClaimEnded(Exception):
    """Rolls back a result that came too late."""


class Queue:
    """A method that takes a `Claim` returns False if that claim has ended."""

    def __init__(self, database: Database, capacity: Capacity) -> None:
        self._database = database
        self._capacity = capacity
        self._running_here = sa.and_(_RUNNING, models.c.worker == capacity.worker)
        self._lease = Now() + capacity.lease_seconds

        # These run for every fit, and building one takes longer than running it.
        self._load = sa.select(
            sa.func.count().filter(~models.c.on_trial),
            sa.func.count().filter(models.c.on_trial),
            sa.func.coalesce(sa.func.sum(models.c.peak_bytes), 0),
        ).where(self._running_here)
        fitting = sa.select(models.c.id).where(_QUEUED, models.c.peak_bytes <= sa.bindparam("room"))
        self._oldest = fitting.order_by(models.c.position).limit(1)
        self._likeliest_short = (
            fitting.where(~models.c.is_long, ~_behind_a_smaller_long_fit())
            .order_by(models.c.peak_bytes, models.c.position.desc())
            .limit(1)
        )
        self._take = (
            sa.update(models)
            .where(models.c.id == sa.bindparam("chosen"), _QUEUED)
            .values(status="running", message="", attempt=models.c.attempt + 1, started_at=Now())
            .values(worker=capacity.worker, lease_expires=self._lease)
            .returning(*columns_for(Claim, models))
        )

    def claim(self, pid: int) -> Claim | None:
        """Start the next fit that this worker has room for, in its process `pid`."""
        if not self.has_work():
            return None
        with self._database.transaction(exclusive=True) as connection:
            while choice := self._choose(connection):
                # No row comes back if the fit was cancelled since it was chosen.
                if row := connection.execute(self._take, {**choice, "pid": pid}).one_or_none():
                    return Claim(*row)
        return None

    def has_work(self) -> bool:
        """Whether `claim` would find a fit."""
        with self._database.connect() as connection:
            return self._choose(connection) is not None

    def _choose(self, connection: sa.Connection) -> dict[str, Any] | None:
        placed, on_trial, memory_taken = connection.execute(self._load).one()
        if placed + on_trial > self._capacity.places:
            return None
        full = placed >= self._capacity.places
        room = {"room": self._capacity.memory_bytes - int(memory_taken)}
        chosen = connection.scalar(self._likeliest_short if full else self._oldest, room)
        return {"chosen": chosen, "on_trial": full} if chosen else None

    def heartbeat(self, claim: Claim, fraction: float, message: str) -> bool:
        """Renew the lease and publish progress."""
        return self._update(
            _held(claim), lease_expires=self._lease, fraction=fraction, message=message
        )

    def end_trial(self, claim: Claim) -> bool:
        """Give a fit on trial a place if one has come free; if not, hand it back to wait."""
        with self._database.transaction(exclusive=True) as connection:
            has_place = connection.execute(self._load).one()[0] < self._capacity.places
            waiting = {**_BACK_IN_QUEUE, "message": "waiting for other long fits to end"}
            update = sa.update(models).where(_held(claim)).values(on_trial=False, is_long=True)
            held = connection.execute(update if has_place else update.values(waiting)).rowcount
        return has_place and bool(held)

    def succeed(self, claim: Claim, outcome: "Outcome", warnings: Sequence[str]) -> bool:
        values = success_values(outcome.fit, warnings)
        parts = [(FIT, outcome.fit.to_bytes())]
        if outcome.record is not None:
            parts.append((RECORD, outcome.record.to_bytes()))
        with suppress(_ClaimEnded):
            with blobs.storing(self._database, parts) as blob:
                if not _end(blob.connection, _held(claim), blob=blob.id, **values):
                    raise _ClaimEnded
            return True
        return False

    def fail(self, claim: Claim, reason: Problem) -> bool:
        with self._database.transaction() as connection:
            return bool(_fail(connection, _held(claim), reason))

    def hand_back(self, claim: Claim) -> bool:
        """Return a fit to the queue through no fault of its own."""
        return self._update(_held(claim), **_BACK_IN_QUEUE, message="")

    def hand_back_all(self) -> None:
        self._update(self._running_here, **_BACK_IN_QUEUE, message="")

    def busy_pids(self) -> list[int]:
        """The processes of this worker that hold a claim."""
        return [
            pid for (pid,) in self._database.rows(sa.select(models.c.pid).where(self._running_here))
        ]

    def recover_lost(self, dead_pids: Sequence[int]) -> dict[str, str]:
        """Take back fits whose lease ran out or whose process died; give their new statuses."""
        died_here = sa.and_(self._running_here, models.c.pid.in_(dead_pids))
        lost = sa.or_(sa.and_(_RUNNING, models.c.lease_expires < Now()), died_here)
        if not self._any(lost):
            return {}
        reason = Problem(
            f"The process running this fit stopped {MOST_LOST_ATTEMPTS} times before it finished. "
            "The usual cause is too little memory: use a smaller problem or a larger worker."
        )
        lost_attempts = models.c.lost_attempts + 1
        requeue = (
            sa.update(models)
            .where(lost, lost_attempts < MOST_LOST_ATTEMPTS)
            .values(**_BACK_IN_QUEUE, lost_attempts=lost_attempts)
            .values(message="its worker was lost, so it will start again")
        )
        with self._database.transaction(exclusive=True) as connection:
            failed = _fail(connection, sa.and_(lost, lost_attempts >= MOST_LOST_ATTEMPTS), reason)
            queued = connection.scalars(requeue.returning(models.c.id)).all()
        return dict.fromkeys(failed, "failed") | dict.fromkeys(queued, "queued")

    def fail_oversized(self) -> None:
        """Fail the fits that no live worker has the memory for, rather than keep them waiting."""
        query = sa.select(models.c.id, models.c.peak_bytes, LARGEST_MEMORY)
        oversized = query.where(_QUEUED, models.c.peak_bytes > LARGEST_MEMORY)
        for model_id, peak_bytes, limit in self._database.rows(oversized):
            with self._database.transaction() as connection:
                waiting = sa.and_(models.c.id == model_id, _QUEUED)
                _fail(connection, waiting, not_enough_memory(peak_bytes, limit))

    def _any(self, where: sa.ColumnElement[bool]) -> bool:
        return bool(self._database.rows(sa.select(models.c.id).where(where).limit(1)))

    def _update(self, where: sa.ColumnElement[bool], **values: Any) -> bool:
        with self._database.connect() as connection:
            return bool(connection.execute(sa.update(models).where(where).values(values)).rowcount)


def _held(claim: Claim) -> sa.ColumnElement[bool]:
    return sa.and_(models.c.id == claim.id, models.c.attempt == claim.attempt, _RUNNING)


def _behind_a_smaller_long_fit() -> sa.ColumnElement[bool]:
    """Once a fit proves long, trials of the rest of its batch would only waste time."""
    other = models.alias()
    return sa.exists().where(
        other.c.status == "queued",
        other.c.position > models.c.position,
        other.c.is_long,
        other.c.peak_bytes <= models.c.peak_bytes,
    )


def _end(connection: sa.Connection, where: sa.ColumnElement[bool], **values: Any) -> list[str]:
    returned = models.c["id", "kind", "status", "started_at", "finished_at"]
    rows = connection.execute(
        sa.update(models).where(where).values(values).returning(*returned)
    ).all()
    for row in rows:
        count_ended_fit(connection, row)
    return [row.id for row in rows]


def _fail(connection: sa.Connection, where: sa.ColumnElement[bool], reason: Problem) -> list[str]:
    error = {"detail": reason.detail, **reason.place}
    return _end(connection, where, status="failed", message="", finished_at=Now(), error=error)
