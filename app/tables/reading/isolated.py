"""Decoding packed formats in a process of their own.

A few kilobytes of xlsx, Parquet or Arrow, or one damaged byte, can ask a decoder for any amount of
memory, and one that is refused it aborts its process. That must not be the API.
"""

import atexit
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from selectors import EVENT_READ, PollSelector
from tempfile import TemporaryDirectory
from typing import IO

import psutil

from app.problems import Problem
from app.tables.reading.options import Reading
from app.tables.reading.text import chunks_of, size_of

_MOST_SECONDS = 300
# What the interpreter and its libraries take before they read anything.
_START_BYTES = 256 << 20
# No table of real data takes this many times its file's size.
_MOST_GROWTH = 1000
_CHECK_SECONDS = 0.005
_NAMES = {"xlsx": "xlsx", "parquet": "Parquet", "arrow": "Arrow", "mtx": "Matrix Market"}

# Bounds the memory of all decoders together.
_turns = threading.Semaphore(2)
# Starting a decoder takes far longer than a small file does, so one that stayed small is kept.
_idle: list[psutil.Popen] = []


@contextmanager
def decoded(file: IO[bytes], file_format: str, reading: Reading) -> Iterator[Path]:
    """A folder with the file as `input` and, as `output`, what `decoders` makes of it."""
    with TemporaryDirectory(prefix="riata-") as name:
        folder = Path(name)
        with (folder / "input").open("wb") as copy:
            copy.writelines(chunks_of(file))
        request = {
            "folder": name,
            "format": file_format,
            "sheet": reading.options.sheet,
            "limits": vars(reading.limits),
        }
        allowance = min(2 * reading.limits.file_bytes, _START_BYTES + _MOST_GROWTH * size_of(file))
        with _turns:
            answer = _ask(json.dumps(request).encode(), _START_BYTES + allowance)
        if not answer:
            raise _damaged(file_format)
        report = json.loads(answer)
        if "problem" in report:
            raise Problem(report["problem"], report["status"], **report["place"])
        reading.found |= report["found"]
        reading.warnings += report["warnings"]
        yield folder


def _damaged(file_format: str) -> Problem:
    return Problem(
        f"The file cannot be read as {_NAMES[file_format]}: it is damaged, cut short or "
        "encrypted, or it claims an impossible size. Save it again, or send it as CSV."
    )


def _ask(request: bytes, most_bytes: int) -> bytes:
    """A decoder's answer; nothing if it died."""
    decoder = _take_decoder()
    deadline = time.monotonic() + _MOST_SECONDS
    answer, is_reusable = b"", False
    try:
        with suppress(psutil.NoSuchProcess, BrokenPipeError), PollSelector() as selector:
            decoder.stdin.write(request + b"\n")
            decoder.stdin.flush()
            selector.register(decoder.stdout, EVENT_READ)
            while not selector.select(_CHECK_SECONDS):
                if decoder.memory_info().rss > most_bytes:
                    raise _over_limit(f"{most_bytes:,} bytes of memory")
                if time.monotonic() > deadline:
                    raise _over_limit(f"{_MOST_SECONDS} seconds")
            answer = decoder.stdout.readline()
            is_reusable = bool(answer) and decoder.memory_info().rss < _START_BYTES
    finally:
        if is_reusable:
            _idle.append(decoder)
        else:
            _stop(decoder)
    return answer


def _take_decoder() -> psutil.Popen:
    with suppress(IndexError):
        while (decoder := _idle.pop()).poll() is not None:
            _stop(decoder)
        return decoder
    # From the folder that holds `app`, it finds this very package, installed or not.
    return psutil.Popen(
        [sys.executable, "-m", "app.tables.reading.decoders"],
        cwd=Path(__file__).parents[3],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _stop(decoder: psutil.Popen) -> None:
    with suppress(BrokenPipeError), decoder, suppress(psutil.NoSuchProcess):
        decoder.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _over_limit(limit: str) -> Problem:
    return Problem(f"Unpacking the file takes over the limit of {limit}.", 413)
