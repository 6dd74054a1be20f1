"""A worker's parent process: a Celery worker whose pool runs fits, and the sweeper beside it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import billiard
import structlog
from celery.worker.consumer import Consumer
from kombu.transport.virtual import QoS

from app.broker import Broker, celery_app
from app.logs import configure_logs
from app.memory import fit_memory_limit
from app.settings import Settings
from app.store.database import DatabaseUnavailable
from app.store.queue import Capacity, Queue
from app.store.store import Store
from app.store.workers import new_worker_id
from worker.sweeper import Sweeper

log = structlog.get_logger()

_SECONDS_TO_STOP = 5


class SteadyConsumer(Consumer):
    """Looks for a lost broker every second. Celery's own pauses grow to half a minute."""

    def ensure_connected(self, conn: Any) -> Any:
        def note(error: Exception, _: float) -> None:
            log.warning("broker unreachable", reason=str(error))

        return conn.ensure_connection(note, interval_start=1, interval_step=0, interval_max=1)


def run(stop_when_stdin_closes: bool) -> None:
    """Work until SIGTERM or SIGINT, then hand back the running fits and exit."""
    settings = Settings()
    configure_logs(settings)
    capacity = Capacity(
        worker=new_worker_id(),
        places=settings.concurrency,
        memory_bytes=fit_memory_limit(settings),
        lease_seconds=settings.lease_seconds,
    )
    # billiard's tracker frees the pool's semaphores after `_stop`, and would warn that it had to.
    sys.warnoptions.append("ignore:semaphore_tracker")
    # Messages are only hints. kombu would dump to a file those it cannot give back to the broker.
    QoS.restore_at_shutdown = False
    store = Store(settings)
    sweeper = Sweeper(store, Queue(store.database, capacity), Broker(settings), capacity)
    app = celery_app(settings)
    app.conf.update(
        include=["worker.tasks"],
        riata_capacity=capacity,
        riata_parent=os.getpid(),
        riata_started=time.monotonic(),
        # polars and thread pools hang after a fork.
        worker_pool_start_method="spawn",
        # A busy worker leaves messages to idle ones.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_consumer=SteadyConsumer,
        worker_proc_alive_timeout=300,
        broker_connection_retry_on_startup=True,
    )
    controller = app.WorkController(
        hostname=capacity.worker,
        concurrency=capacity.places + 1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )

    exit_codes: SimpleQueue[int] = SimpleQueue()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: exit_codes.put(0))

    def stop_after(job: Callable[[], object], exit_code: int) -> None:
        try:
            job()
        except Exception:
            log.exception("worker failed")
        finally:
            exit_codes.put(exit_code)

    jobs = [(controller.start, 1), (sweeper.run, 1)]
    if stop_when_stdin_closes:
        jobs.append((lambda: os.read(sys.stdin.fileno(), 1), 0))
    for job in jobs:
        threading.Thread(target=stop_after, args=job, daemon=True).start()
    log.info("worker started", worker=capacity.worker, memory_bytes=capacity.memory_bytes)
    _stop(sweeper, exit_codes.get())


def _stop(sweeper: Sweeper, exit_code: int) -> None:
    """Celery would wait for the fits, or for a frozen broker. The database has all that matters."""
    signal.alarm(_SECONDS_TO_STOP)
    with sweeper.paused:
        # Killed first, so that none claims a fit that is being handed back.
        for child in billiard.active_children():
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
        with suppress(DatabaseUnavailable):
            sweeper.leave()
        log.info("worker stopped")
        os._exit(exit_code)
