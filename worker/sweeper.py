"""Keeps every accepted fit moving, whatever happened to its message or its worker."""

import threading
import time

import psutil
import structlog

from app.broker import Broker
from app.store import blobs
from app.store.database import DatabaseUnavailable
from app.store.queue import Capacity, Queue
from app.store.store import Store

log = structlog.get_logger()

_PERIOD_SECONDS = 0.5
_GRACE_SECONDS = 2


class Sweeper:
    """Every worker has one. They need no leader, since each step is one conditional write."""

    def __init__(self, store: Store, queue: Queue, broker: Broker, capacity: Capacity) -> None:
        self._store = store
        self._queue = queue
        self._broker = broker
        self._capacity = capacity
        self._last_contact = self._in_contact_since = self._announced = 0.0
        # Holding this keeps the sweeper between two rounds.
        self.paused = threading.Lock()

    def run(self) -> None:
        while True:
            with self.paused:
                try:
                    self._sweep()
                except DatabaseUnavailable:
                    self._last_contact = 0
            time.sleep(_PERIOD_SECONDS)

    def leave(self) -> None:
        """Give this worker's fits to the others."""
        self._queue.hand_back_all()
        self._store.workers.retire(self._capacity.worker)

    def _sweep(self) -> None:
        capacity = self._capacity
        if abs(time.time() - self._announced) > capacity.lease_seconds / 5:
            self._store.workers.announce(
                capacity.worker, capacity.memory_bytes, capacity.lease_seconds
            )
            self._announced = time.time()
        dead = [pid for pid in self._queue.busy_pids() if not _is_alive(pid)]
        if self._others_could_write():
            for model_id, status in self._queue.recover_lost(dead).items():
                log.warning("fit lost its worker", model_id=model_id, status=status)
            self._queue.fail_oversized()
        if self._queue.has_work():
            self._broker.notify()
        blobs.purge(self._store.database)

    def _others_could_write(self) -> bool:
        """After an outage or a sleep every lease looks expired, until its holder renews it."""
        now = time.time()
        if now - self._last_contact > self._capacity.lease_seconds / 2 + _PERIOD_SECONDS:
            self._in_contact_since = now
        self._last_contact = now
        return now - self._in_contact_since > _GRACE_SECONDS


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
