"""How much memory fits may take, giving it back, and sparing the garbage collector."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from app.problems import Problem
from app.settings import Settings

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The rest is for the interpreters, their caches and the database.
_SHARE_FOR_FITS = 0.7
# M_ARENA_MAX in glibc's malloc.h.
_MOST_HEAPS_OPTION = -8


def fit_memory_limit(settings: Settings) -> int:
    """The bytes that the fits of a worker on this machine may take together."""
    return settings.max_fit_bytes or int(_SHARE_FOR_FITS * _machine_bytes())


def not_enough_memory(peak_bytes: int, limit: int) -> Problem:
    return Problem(
        f"This fit needs about {peak_bytes / 1e6:,.0f} MB of memory and a worker allows "
        f"{limit / 1e6:,.0f} MB. Use fewer rows, features, folds or grid points, or a worker "
        "with more memory (RIATA_MAX_FIT_BYTES)."
    )


@contextmanager
def kept_for_good() -> Iterator[None]:
    """For start-up. Searching its objects for garbage would stall a later request or fit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def use_one_heap() -> None:
    """Call before any thread starts. glibc cannot give back the ends of a thread's own heap."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_MOST_HEAPS_OPTION, 1)


def return_free_memory() -> None:
    """glibc keeps what a fit freed, so an idle process would stay as large as its largest fit."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@cache
def _machine_bytes() -> int:
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])
