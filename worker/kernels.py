"""Compiles kernels in the background, once for all the processes that share the cache."""

import fcntl
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import numba
import structlog

from app.kinds.base import Kind
from solvers.compiled import NotCached, from_cache_only

log = structlog.get_logger()


class Kernels:
    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self._cold = dict(kinds)
        in_turn = [name for name, kind in kinds.items() if kind.shares_kernels]
        for names in (in_turn, *([name] for name in kinds if name not in in_turn)):
            threading.Thread(target=self._warm, args=[names], name="kernels", daemon=True).start()

    def wait_for(self, name: str) -> None:
        """Return once this kind's kernels are loaded, compiling them if no process is doing so."""
        if name not in self._cold:
            return
        folder = Path(numba.config.CACHE_DIR)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if kind := self._cold.get(name):
                started = time.monotonic()
                try:
                    with from_cache_only():
                        kind.warm_up()
                except NotCached:
                    _compile_elsewhere(name)
                    kind.warm_up()
                del self._cold[name]
                seconds = round(time.monotonic() - started, 2)
                log.info("kernels ready", kind=name, pid=os.getpid(), seconds=seconds)

    def _warm(self, names: list[str]) -> None:
        for name in names:
            try:
                self.wait_for(name)
            except Exception:
                log.exception("kernels failed to compile", kind=name)


def _compile_elsewhere(name: str) -> None:
    """The compiler never gives its 300 MB back, so it gets a process of its own."""
    command = [sys.executable, "-P", "-m", "worker.compiler", name]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as compiler:
        compiler.wait()
