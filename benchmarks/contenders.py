"""The processes that fit, ours and the peers', and the rule by which each is timed."""

import json
import os
import select
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.options import ROOT

# Long enough to compile every kernel on a busy machine.
_SECONDS_TO_START = 300
_SECONDS_TO_LOAD = 120
# In a fit this short, first-call costs would show, so its first run does not count.
_WARM_UP_SECONDS = 0.4
# What a side may spend on repeating a fit that has a target, and one that has none.
THOROUGH_SECONDS, BRIEF_SECONDS = 4.0, 2.0


def last_line(log: str) -> str:
    return [line for line in ["no output", *log.splitlines()] if line.strip()][-1].strip()


class Contender:
    """A warm process that answers requests; see peers/protocol.py. It restarts after a failure."""

    def __init__(self, command: Sequence[str | Path], **environment: str) -> None:
        self._command, self._environment = command, environment
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, request: Mapping[str, Any], seconds: float) -> dict[str, Any]:
        """Time one fit. Raises `TimeoutError` once it has taken `seconds`."""
        self.ask(request)
        return self._reply(seconds)

    def ask(self, request: Mapping[str, Any]) -> dict[str, Any]:
        if self._process is None:
            self._start()
        assert self._process is not None
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        return self._reply(_SECONDS_TO_LOAD, overdue=RuntimeError)

    def close(self) -> None:
        if self._process is not None:
            # Its group includes the processes that R forks.
            with self._process, self._log, suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process = None

    def _start(self) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            self._command,
            bufsize=0,
            cwd=ROOT,
            env=os.environ | self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            process_group=0,
        )
        self._reply(_SECONDS_TO_START, overdue=RuntimeError)

    def _reply(self, seconds: float, overdue: type[Exception] = TimeoutError) -> dict[str, Any]:
        assert self._process is not None
        assert self._process.stdout is not None
        if not select.select([self._process.stdout], [], [], seconds)[0]:
            self.close()
            raise overdue(f"no answer in {seconds:.0f} s")
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        log = self._log.read()
        self.close()
        error = RuntimeError(last_line(log.removesuffix("Execution halted\n")))
        error.add_note(log[-3000:])
        raise error


@dataclass(frozen=True)
class Timing:
    """A median, or with no `runs` the limit at which the fit was stopped."""

    seconds: float
    cores: int
    runs: int

    @property
    def stopped(self) -> bool:
        return not self.runs


@dataclass(frozen=True)
class Effort:
    """A side repeats a fit up to `runs` times, unless the next run would take it past `seconds`."""

    runs: int
    seconds: float


def repeated(run: Callable[[], float], effort: Effort, first: Sequence[float] = ()) -> list[float]:
    """The times of several runs, counting any taken already."""
    times = list(first) or [run()]
    while len(times) < effort.runs and sum(times) + times[-1] <= effort.seconds:
        times.append(run())
    return times


def best_timing(
    run: Callable[[int, float], float],
    effort: Effort,
    limit: float,
    cores: Sequence[int] = (2, 1),
    to_beat: float = float("inf"),
) -> Timing:
    """The median on the better number of cores. `run` takes the cores and a limit in seconds.

    A second number of cores is tried only if the first took under twice `to_beat`, and is stopped
    once it has clearly lost.
    """
    first: dict[int, float] = {}
    for count in cores:
        so_far = min(first.values(), default=limit)
        with suppress(TimeoutError):
            first[count] = run(count, min(limit, so_far + 1))
            if first[count] < _WARM_UP_SECONDS:
                first[count] = run(count, limit)
        if not first or min(first.values()) > 2 * to_beat:
            break
    if not first:
        return Timing(limit, cores[0], 0)
    best = min(first, key=first.__getitem__)
    times = [first[best]]
    with suppress(TimeoutError):
        times = repeated(lambda: run(best, limit), effort, times)
    return Timing(statistics.median(times), best, len(times))
