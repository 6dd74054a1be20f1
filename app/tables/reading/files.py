"""Telling a file's format from its content, and reading it."""

import gzip
import re
import zlib
from typing import IO

from app.problems import Problem
from app.tables.reading.columns import column_names, table_from_frame
from app.tables.reading.decoders import scan_columnar
from app.tables.reading.delimited import read_delimited
from app.tables.reading.isolated import decoded
from app.tables.reading.json_rows import is_json_lines, parse_json, read_json_lines, table_from_json
from app.tables.reading.options import Format, Reading
from app.tables.reading.sparse import read_matrix_market, read_svmlight
from app.tables.reading.text import (
    as_utf8,
    chunks_of,
    head_of,
    scratch_file,
    size_of,
)
from app.tables.table import Table

_GZIP = b"\x1f\x8b"
_BINARY: dict[bytes, Format] = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    _GZIP: "compressed twice",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"X\n\0\0": "an R data file",
    b"RDX3\n": "an R data file",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"%PDF": "a PDF document",
}
_JSON_START = re.compile(rb'\s*+(?://.*\s*|```\w*\s*)*+(?:\{\s*(?:["\'}]|\w+:|$)|\[\s*[\[{\]])')
_SVMLIGHT_ROW = re.compile(
    rb"(?:[ \t]*(?:[-+.\d]+[ \t]*)?(?:#.*)?\r?\n)*+"
    rb"[^\s;,]++(?:[ \t]+qid:\S+)?[ \t]+\d+:[-+.\deE]+\s"
)
_HEAD_BYTES = 4096
# The formats that each option applies to; the options not listed apply to all that have cells.
_APPLIES = {
    "encoding": ("csv", "json", "jsonl", "svmlight", "mtx"),
    "separator": ("csv",),
    "header_row": ("csv", "xlsx"),
    "sheet": ("xlsx",),
}
_HAVE_CELLS = ("csv", "xlsx", "parquet", "arrow", "json", "jsonl")


def read_file(file: IO[bytes], reading: Reading) -> Table:
    """The table in a file of any format. `reading` is told how it was read."""
    if head_of(file, 2) != _GZIP:
        return _read_unzipped(file, reading)
    reading.found["gzip"] = True
    with scratch_file() as plain:
        try:
            with gzip.GzipFile(fileobj=file, mode="rb") as unzipped:
                for chunk in chunks_of(unzipped):
                    reading.limits.check_unpacked(plain.tell() + len(chunk))
                    plain.write(chunk)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Problem("The gzip file is damaged or cut short.") from None
        return _read_unzipped(plain, reading)


def use_format(file_format: Format, reading: Reading) -> None:
    """Record the format, and refuse the options that it would ignore."""
    reading.found["file_format"] = file_format
    for option in sorted(reading.options.model_fields_set - {"file_format", "name"}):
        given = getattr(reading.options, option) not in (None, [])
        if given and file_format not in _APPLIES.get(option, _HAVE_CELLS):
            detail = f"The option `{option}` does not apply to this file, which is {file_format}."
            raise Problem(detail, field=option)


def _read_unzipped(file: IO[bytes], reading: Reading) -> Table:
    head = head_of(file, _HEAD_BYTES)
    if not head:
        raise Problem("The file is empty.")
    asked = reading.options.file_format
    file_format = asked or next((f for magic, f in _BINARY.items() if head.startswith(magic)), None)
    if file_format == "xlsx":
        use_format(file_format, reading)
        with decoded(file, file_format, reading) as folder, (folder / "output").open("rb") as cells:
            return read_delimited(cells, reading, ",")
    if file_format in ("parquet", "arrow"):
        use_format(file_format, reading)
        return _read_columnar(file, file_format, reading)
    for magic, what in _OTHER_FILES.items():
        if head.startswith(magic):
            raise Problem(f"The file is {what}. Save the table as CSV, xlsx or Parquet.", 415)
    with as_utf8(file, reading) as text:
        return _read_text(text, reading)


def _read_text(file: IO[bytes], reading: Reading) -> Table:
    head = head_of(file, _HEAD_BYTES)
    if 10 * head.count(b"\0") > len(head):
        raise Problem(
            "The file is not text, or it is UTF-16 with no byte-order mark: for that, set the "
            "option `encoding` to `utf-16-le`.",
            field="encoding",
        )
    file_format = reading.options.file_format or _text_format(head)
    if file_format in ("json", "jsonl"):
        most = reading.limits.json_bytes
        if size_of(file) > most:
            detail = f"The JSON is over the limit of {most:,} bytes. Send CSV, Parquet or Arrow."
            raise Problem(detail, 413)
        text = file.read()
        if reading.options.file_format is None and is_json_lines(text):
            file_format = "jsonl"
        use_format(file_format, reading)
        if file_format == "jsonl":
            return read_json_lines(text, reading)
        return table_from_json(parse_json(text), reading)
    use_format(file_format, reading)
    if file_format == "csv":
        return read_delimited(file, reading)
    return (read_svmlight if file_format == "svmlight" else read_matrix_market)(file, reading)


def _text_format(head: bytes) -> Format:
    if head[:14].lower() == b"%%matrixmarket":
        return "mtx"
    if _JSON_START.match(head):
        return "json"
    return "svmlight" if _SVMLIGHT_ROW.match(head + b"\n") else "csv"


def _read_columnar(file: IO[bytes], file_format: Format, reading: Reading) -> Table:
    # Once a decoder has survived the file, reading it again is quicker than taking its copy.
    with decoded(file, file_format, reading) as folder:
        frame = scan_columnar(folder / "input", file_format).collect()
    return table_from_frame(frame, column_names(frame.columns, reading), reading)
