"""What Celery runs in a pool process."""

import os
import threading
import time
from functools import cache
from typing import TYPE_CHECKING, Any

import billiard
from celery import current_app, shared_task, signals

from app.broker import TASK
from app.logs import configure_logs
from app.memory import kept_for_good, use_one_heap
from app.settings import Settings

if TYPE_CHECKING:
    from worker.runner import Runner

# Predictions come before fits when both want a core.
_NICENESS = 5
_SECONDS_BETWEEN_STARTS = 3


@shared_task(name=TASK)
def run_fits() -> None:
    _runner().run_waiting_fits()


@signals.setup_logging.connect
def _keep_our_logs(**_: Any) -> None:
    configure_logs(Settings())


@signals.worker_process_init.connect
def _prepare_process(**_: Any) -> None:
    """The pool sends no task to this process until this returns."""
    use_one_heap()
    threading.Thread(target=_exit_with, args=[current_app.conf.riata_parent], daemon=True).start()
    os.nice(_NICENESS)
    if Settings().warm_up:
        # One at a time, so that the API and the first fit have the cores at start-up.
        turn = _SECONDS_BETWEEN_STARTS * min(billiard.current_process().index, 3)
        time.sleep(max(0, current_app.conf.riata_started + turn - time.monotonic()))
    _runner()


@cache
def _runner() -> "Runner":
    with kept_for_good():
        # Imported here so that the parent process, which runs no fit, stays small and starts fast.
        from worker.runner import Runner

    return Runner(Settings(), current_app.conf.riata_capacity)


def _exit_with(parent: int) -> None:
    """Celery does this on Linux only, and not if the parent died while this process started."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
