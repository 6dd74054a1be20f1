"""Files as UTF-8 text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from charset_normalizer import from_bytes

from app.problems import Problem
from app.tables.reading.options import Reading

CHUNK_BYTES = 1 << 20
# A file up to this size stays in memory.
SPOOL_BYTES = 16 << 20


def scratch_file() -> IO[bytes]:
    return SpooledTemporaryFile(SPOOL_BYTES)


def size_of(file: IO[bytes]) -> int:
    """The file's size. It is left at its start."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


def head_of(file: IO[bytes], size: int) -> bytes:
    """The file's first bytes. It is left at its start."""
    file.seek(0)
    head = file.read(size)
    file.seek(0)
    return head


def chunks_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def for_polars(file: IO[bytes]) -> IO[bytes] | bytes:
    """polars maps a file into memory, which would first send a small one to the disk."""
    return file.read() if size_of(file) <= SPOOL_BYTES else file


@contextmanager
def as_utf8(file: IO[bytes], reading: Reading) -> Iterator[IO[bytes]]:
    """The file itself, or a copy in UTF-8 with no byte-order mark."""
    encoding = reading.options.encoding or _encoding_of(file)
    try:
        "".encode(encoding)  # Refuses the codecs that are not for text.
        encoding = reading.found["encoding"] = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise Problem(f"There is no encoding '{encoding}'.", field="encoding") from None
    try:
        if encoding == "utf-8" and head_of(file, 3) != codecs.BOM_UTF8:
            yield file
            return
        with scratch_file() as copy:
            file.seek(0)
            for text in codecs.iterdecode(
                chunks_of(file), "utf-8-sig" if encoding == "utf-8" else encoding
            ):
                copy.write(text.encode())
            yield copy
    except UnicodeError:
        raise _not_text(encoding) from None


def _encoding_of(file: IO[bytes]) -> str:
    sample = next((chunk for chunk in chunks_of(file) if not chunk.isascii()), None)
    if sample is None:
        return "utf-8"
    if not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # The ends of a chunk may cut a character in two.
        sample = sample.lstrip(bytes(range(0x80, 0xC0))) + file.readline(CHUNK_BYTES)
    # Tables look like a mess to its test for prose, hence the threshold.
    match = from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise _not_text("UTF-8, UTF-16 or Windows-1252")
    return match.encoding


def _not_text(encoding: str) -> Problem:
    return Problem(
        f"The file is not text in {encoding}, nor an xlsx, Parquet or Arrow file. If it is text, "
        "save it as UTF-8 or name its encoding in the option `encoding`.",
        field="encoding",
    )
