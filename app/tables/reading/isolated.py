"""Decoding packed formats in a process of their own.

A few kilobytes of xlsx, Parquet or Arrow can ask their decoder for any amount of memory, and a
decoder that is refused it aborts its process. That must not be the API.
"""

import json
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
_CHECK_SECONDS = 0.005
_NAMES = {"xlsx": "xlsx", "parquet": "Parquet", "arrow": "Arrow", "mtx": "Matrix Market"}

# Bounds the memory of all decoders together.
_turns = threading.Semaphore(2)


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
    command = [sys.executable, "-m", "app.tables.reading.decoders", str(folder)]
    deadline = time.monotonic() + _MOST_SECONDS
    # From the folder that holds `app`, it finds this very package, installed or not.
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[3], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        try:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(child.pid)
                while child.poll() is None:
                    if process.memory_info().rss > most_bytes:
                        limit = f"{most_bytes:,} bytes of memory"
                        raise Problem(f"Unpacking the file takes over the limit of {limit}.", 413)
                    if time.monotonic() > deadline:
                        limit = f"{_MOST_SECONDS} seconds"
                        raise Problem(f"Unpacking the file takes over the limit of {limit}.", 413)
                    time.sleep(_CHECK_SECONDS)
        finally:
            child.kill()
