"""Keeps a claim alive while its fit runs, and stops the fit when the claim ends."""

import contextvars
import math
import os
import threading
import time
from contextlib import suppress
from typing import Self

import structlog

from app.problems import Problem
from app.settings import Settings
from app.store.database import DatabaseUnavailable
from app.store.queue import Claim, Queue
from solvers.progress import Progress

log = structlog.get_logger()

_HEARTBEAT_SECONDS = 0.2
# With a heartbeat before it, this is within the two seconds that cancelling may take.
_SECONDS_TO_OBEY = 1.2


class Lease:
    """A context in which a thread sends heartbeats that carry the progress given to `progress`."""

    def __init__(self, queue: Queue, claim: Claim, settings: Settings) -> None:
        self._queue = queue
        self._claim = claim
        self._settings = settings
        self._fraction, self._message = 0.0, ""
        self._trial_ends = self._time_ends = math.inf
        self._lost = threading.Event()
        self._left_solver = threading.Event()
        self._closed = threading.Event()
        self.progress = Progress(self._report, self._lost.is_set)

    def __enter__(self) -> Self:
        threading.Thread(
            target=contextvars.copy_context().run, args=[self._keep], daemon=True
        ).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left_solver.set()
        self._closed.set()

    def start_clock(self) -> None:
        """Count the time limit, and a trial's, from now."""
        self._time_ends = time.monotonic() + self._settings.max_fit_seconds
        if self._claim.on_trial:
            self._trial_ends = time.monotonic() + self._settings.short_fit_seconds

    def finishing(self) -> None:
        """Only storing is left, so the limits no longer apply."""
        self._trial_ends = self._time_ends = math.inf
        self._left_solver.set()

    def _report(self, fraction: float, message: str) -> None:
        # Threads report out of order, and the bar must not run backwards.
        self._fraction, self._message = min(max(self._fraction, float(fraction)), 1), message

    def _keep(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            # A fit runs on through an outage: its claim may well outlast it.
            with suppress(DatabaseUnavailable):
                if not self._renew():
                    self._stop_fit()
                    return

    def _renew(self) -> bool:
        now = time.monotonic()
        if now > self._time_ends:
            reason = Problem(
                f"The fit passed the time limit of {self._settings.max_fit_seconds:g} seconds. "
                "Use fewer folds, grid points or rounds, or raise RIATA_MAX_FIT_SECONDS."
            )
            self._queue.fail(self._claim, reason)
            return False
        if now > self._trial_ends:
            if not self._queue.end_trial(self._claim):
                return False
            self._trial_ends = math.inf
        return self._queue.heartbeat(self._claim, self._fraction, self._message)

    def _stop_fit(self) -> None:
        self._lost.set()
        if not self._left_solver.wait(_SECONDS_TO_OBEY):
            # Nothing interrupts a compiled loop. The pool replaces this process.
            log.warning("fit ended", status="stopped", by="ending its process")
            os._exit(1)
