"""One pool of threads for all solvers. Results never depend on its size."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba
import scipy.linalg  # noqa: F401  (loads scipy's own OpenBLAS, so that the limit below finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()

# Work is split by `parallel_map`. BLAS threads would fight it for cores and reorder sums.
ThreadpoolController().limit(limits=1, user_api="blas")


def thread_count() -> int:
    """How many threads this caller's `parallel_map` uses."""
    default = int(os.environ.get("RIATA_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)
    return getattr(_thread, "limit", default)


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Run this thread's solver calls on `count` threads."""
    before = thread_count()
    _thread.limit = count
    try:
        yield
    finally:
        _thread.limit = before


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item, in order of the items. A call within a call runs serially."""
    items = list(items)
    if len(items) < 2 or thread_count() == 1:
        return [function(item) for item in items]
    futures = [_pool(thread_count()).submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        # After a failure, nothing of this fit may run on into the next one.
        wait([future for future in futures if not future.cancel()])


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "solver", lambda: setattr(_thread, "limit", 1))
