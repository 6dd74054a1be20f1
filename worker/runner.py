"""Runs fits in a pool process, from the claim to the stored result."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from app.kinds.base import Outcome
from app.kinds.registry import KINDS
from app.memory import return_free_memory
from app.problems import Problem
from app.settings import Settings
from app.store.database import DatabaseUnavailable
from app.store.queue import Capacity, Claim, Queue
from app.store.store import Store
from solvers.errors import Interrupted, InvalidProblem
from worker.kernels import Kernels
from worker.lease import Lease

log = structlog.get_logger()

_RETRY_SECONDS = 0.5


class Runner:
    def __init__(self, settings: Settings, capacity: Capacity) -> None:
        self._settings = settings
        # Other tables would sit beside a fit, which is promised the memory.
        self._store = Store(settings, one_table=True)
        self._queue = Queue(self._store.database, capacity)
        self._kernels = Kernels(KINDS if settings.warm_up else {})

    def run_waiting_fits(self) -> None:
        """Run fits until there is none for this worker. The sweeper calls again after an outage."""
        with suppress(DatabaseUnavailable):
            while claim := self._queue.claim(os.getpid()):
                with structlog.contextvars.bound_contextvars(
                    model_id=claim.id, attempt=claim.attempt
                ):
                    log.info("fit started", kind=claim.kind, pid=os.getpid())
                    started = time.monotonic()
                    with Lease(self._queue, claim, self._settings) as lease:
                        status = self._attempt(claim, lease)
                    log.info(
                        "fit ended", status=status, seconds=round(time.monotonic() - started, 3)
                    )
        return_free_memory()

    def _attempt(self, claim: Claim, lease: Lease) -> str:
        """Give the status that this attempt stored, or `stopped` if it stored none."""
        try:
            outcome, warnings = self._fit(claim, lease)
            lease.finishing()
            return self._store_result(claim, outcome, warnings)
        except Interrupted:
            return "stopped"
        except DatabaseUnavailable:
            lease.finishing()
            return "queued" if _patiently(lambda: self._queue.hand_back(claim)) else "stopped"
        except Exception as error:
            lease.finishing()
            reason = _reason(error, claim)
        return "failed" if _patiently(lambda: self._queue.fail(claim, reason)) else "stopped"

    def _fit(self, claim: Claim, lease: Lease) -> tuple[Outcome, list[str]]:
        kind = KINDS[claim.kind]
        lease.progress.update(0, "compiling kernels")
        self._kernels.wait_for(claim.kind)
        lease.start_clock()
        lease.progress.update(0)
        view = self._store.view()
        spec = kind.spec.model_validate(claim.spec)
        plan = kind.plan(spec, view.table(spec.dataset), view.model)
        outcome = plan.run(lease.progress)
        # The resolved spec may no longer raise a warning that the posted one did.
        return outcome, [*claim.warnings, *plan.warnings, *outcome.warnings]

    def _store_result(self, claim: Claim, outcome: Outcome, warnings: list[str]) -> str:
        """Keep the result through an outage, but fail if the disk has room only for a reason."""
        while True:
            try:
                return "succeeded" if self._queue.succeed(claim, outcome, warnings) else "stopped"
            except DatabaseUnavailable as error:
                if error.status == 507:
                    reason = Problem(f"The fitted model could not be stored. {error.detail}")
                    with suppress(DatabaseUnavailable):
                        return "failed" if self._queue.fail(claim, reason) else "stopped"
            time.sleep(_RETRY_SECONDS)


def _patiently(write: Callable[[], bool]) -> bool:
    while True:
        with suppress(DatabaseUnavailable):
            return write()
        time.sleep(_RETRY_SECONDS)


def _reason(error: Exception, claim: Claim) -> Problem:
    """What users read of an exception. The text of an unexpected one may hold paths."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, InvalidProblem):
        return Problem(str(error), field=error.field)
    log.exception("fit raised")
    if isinstance(error, MemoryError):
        return Problem("The fit ran out of memory. Use a smaller problem or a larger worker.")
    return Problem(
        f"The fit stopped on an unexpected {type(error).__name__}. "
        f"The worker's log has the details under '{claim.id}'."
    )
