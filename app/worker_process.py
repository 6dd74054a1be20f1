"""Starts the worker by its module's name, since `app` may not import it."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

log = structlog.get_logger()

# -P keeps a `worker` in the current folder from being taken for ours.
WORKER_COMMAND = [sys.executable, "-P", "-m", "worker"]

_SECONDS_BEFORE_RESTART = 1


def worker_environment() -> dict[str, str]:
    """Lets the worker find the modules that this process finds."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


@contextmanager
def supervised_worker() -> Iterator[None]:
    """Keep a worker running until the block ends or this process dies, however it dies."""
    worker_end, our_end = os.pipe()
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            # In its own process group, so that Ctrl-C reaches this process alone.
            exit_code = subprocess.call(
                [*WORKER_COMMAND, "--stop-when-stdin-closes"],
                stdin=worker_end,
                env=worker_environment(),
                process_group=0,
            )
            if not stopping.wait(_SECONDS_BEFORE_RESTART):
                log.error("restarting the worker", exit_code=exit_code)

    supervisor = threading.Thread(target=supervise, name="supervisor", daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        os.close(our_end)
        supervisor.join()
