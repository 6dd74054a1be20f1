"""Decoding packed formats in a process of their own.

A few kilobytes of xlsx, Parquet or Arrow can ask their decoder for any amount of memory, and a
decoder that is refused it aborts its process. That must not be the API.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import psutil

from app.problems import Problem
from app.tables.reading.options import Reading
from app.tables.reading.text import chunks_of

_MOST_SECONDS = 300
# What the interpreter and its libraries take before they read anything.
_START_BYTES = 256 << 20
_CHECK_SECONDS = 0.002
_NAMES = {"xlsx": "xlsx", "parquet": "Parquet", "arrow": "Arrow", "mtx": "Matrix Market"}

# Bounds the memory of all decoders together.
_turns = threading.Semaphore(2)
# Starting a decoder takes far longer than a small file does, so one that stayed small is kept.
_idle: list[psutil.Popen] = []


@contextmanager
def decoded(file: IO[bytes], file_format: str, reading: Reading) -> Iterator[IO[bytes]]:
    """What `decoders` makes of a file: plain Arrow, CSV or numpy arrays."""
    with TemporaryDirectory(prefix="riata-") as name:
        folder = Path(name)
        with (folder / "input").open("wb") as copy:
            copy.writelines(chunks_of(file))
        request = {
            "format": file_format,
            "sheet": reading.options.sheet,
            "limits": vars(reading.limits),
        }
        (folder / "request").write_text(json.dumps(request))
        with _turns:
            _run(folder, _START_BYTES + 2 * reading.limits.file_bytes)
        if not (folder / "report").exists():
            raise damaged(file_format)
        report = json.loads((folder / "report").read_text())
        if "problem" in report:
            raise Problem(report["problem"], report["status"], **report["place"])
        reading.found |= report["found"]
        reading.warnings += report["warnings"]
        with (folder / "output").open("rb") as output:
            yield output


def damaged(file_format: str) -> Problem:
    return Problem(
        f"The file cannot be read as {_NAMES[file_format]}: it is damaged, cut short or "
        "encrypted, or it claims an impossible size. Save it again, or send it as CSV."
    )


def _run(folder: Path, most_bytes: int) -> None:
    """Have a decoder work on `folder`. It leaves a report there unless it dies."""
    decoder = _take_decoder()
    deadline = time.monotonic() + _MOST_SECONDS
    is_reusable = False
    try:
        with suppress(psutil.NoSuchProcess, BrokenPipeError):
            decoder.stdin.write(os.fsencode(folder) + b"\n")
            while not (folder / "report").exists() and decoder.poll() is None:
                if decoder.memory_info().rss > most_bytes:
                    raise _over_limit(f"{most_bytes:,} bytes of memory")
                if time.monotonic() > deadline:
                    raise _over_limit(f"{_MOST_SECONDS} seconds")
                time.sleep(_CHECK_SECONDS)
            is_reusable = decoder.poll() is None and decoder.memory_info().rss < _START_BYTES
    finally:
        if is_reusable:
            _idle.append(decoder)
        else:
            _stop(decoder)


def _take_decoder() -> psutil.Popen:
    with suppress(IndexError):
        while (decoder := _idle.pop()).poll() is not None:
            _stop(decoder)
        return decoder
    # From the folder that holds `app`, it finds this very package, installed or not.
    return psutil.Popen(
        [sys.executable, "-m", "app.tables.reading.decoders"],
        cwd=Path(__file__).parents[3],
        bufsize=0,
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _stop(decoder: psutil.Popen) -> None:
    with decoder, suppress(psutil.NoSuchProcess):
        decoder.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _over_limit(limit: str) -> Problem:
    return Problem(f"Unpacking the file takes over the limit of {limit}.", 413)
