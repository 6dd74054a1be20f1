"""CSV and its relatives.

polars reads a regular file as it is. Python's csv module, which is slower but sees each row's
length, rewrites any other file as a regular one or names the row that is wrong.
"""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from app.problems import Problem
from app.tables.labels import NUMBER
from app.tables.reading.cells import MISSING_NUMBERS, missing_labels, usual_decimal
from app.tables.reading.columns import column_names, numbered_names, table_from_frame
from app.tables.reading.dialect import csv_rows, find_separator, first_rows, is_fence
from app.tables.reading.header import Header, find_header
from app.tables.reading.options import Reading
from app.tables.reading.text import (
    CHUNK_BYTES,
    chunks_of,
    for_polars,
    head_of,
    scratch_file,
    size_of,
)
from app.tables.table import Table

_MOST_VOTES = 5000
_TYPING_ROWS = 40
# The rows of a sheet, all of which Excel may write.
_MOST_EMPTY_ROWS = 1 << 20
# Below this size, the careful reading costs nothing to speak of.
_SMALL_BYTES = 64 << 10


def read_delimited(file: IO[bytes], reading: Reading, separator: str | None = None) -> Table:
    n_lines = _count(file, "\n") or _count(file, "\r")
    if separator is None:
        separator = reading.found["separator"] = find_separator(file, reading)
        reading.point_is_decimal = False
    sample, line_ends = first_rows(file, separator)
    reading.limits.check_shape(0, max(map(len, sample), default=0))
    if not any(map(any, sample)):
        raise Problem("The file is empty: it has no header and no rows.")
    header = find_header(sample, reading)
    width = len(header.cells)
    reading.limits.check_shape(n_lines - header.row, width)
    names = column_names(header.cells if header.row else numbered_names(width), reading)
    body = sample[header.row :]
    cells = islice(chain.from_iterable(body), _MOST_VOTES)
    reading.usual_decimal = usual_decimal(cells, "," if separator == ";" else None)
    decimal = reading.options.decimal or reading.usual_decimal or "."
    reading.found |= {"header_row": header.row, "decimal": decimal}

    frame = None
    has_old_line_ends = re.search(b"\r[^\n]", head_of(file, CHUNK_BYTES))
    if size_of(file) > _SMALL_BYTES and width > 1 and not has_old_line_ends:
        floats = _float_columns(file, body, names, reading) if decimal == "." else set()
        skipped = line_ends[header.row - 1] if header.row else 0
        frame = _read_regular(file, separator, skipped, width, floats, reading)
    if frame is None:
        frame = _read_carefully(file, separator, header, reading)
    return table_from_frame(frame, names, reading, named=header.row > 0)


def _float_columns(
    file: IO[bytes], body: list[list[str]], names: list[str], reading: Reading
) -> set[int]:
    """The columns that polars can read as numbers, which is faster than by way of text."""
    rows = [row for row in body if len(row) == len(names)][:_TYPING_ROWS]
    missing = missing_labels(reading.options).union(MISSING_NUMBERS)
    labels = set(reading.options.text_columns)
    fractions: set[int] = set()
    whole: set[int] = set()
    for j, cells in enumerate(zip(*rows, strict=True)):
        known = [cell for cell in cells if cell not in missing]
        if known and all(map(NUMBER.fullmatch, known)) and names[j] not in labels:
            (fractions if "." in "".join(known) else whole).add(j)
    # Whole numbers may yet turn out to be codes. Looking is worth it only for many of them.
    if 4 * len(whole) > len(names) and not any(map(_may_hold_codes, _overlapping_chunks(file))):
        return fractions | whole
    return fractions


def _overlapping_chunks(file: IO[bytes]) -> Iterator[bytes]:
    tail = b"\n"
    for chunk in chunks_of(file):
        yield tail + chunk
        tail = chunk[-16:]


def _may_hold_codes(chunk: bytes) -> bool:
    """Whether a number may start with a spare zero, or have more digits than a float holds."""
    text = np.frombuffer(chunk, np.uint8)
    is_digit = text - ord("0") < 10
    is_padded = (text[1:-1] == ord("0")) & is_digit[2:] & ~is_digit[:-2] & (text[:-2] != ord("."))
    # Sixteen digits in a row fill one of these words of eight.
    words = is_digit[: len(text) // 8 * 8].view(np.uint64)
    return bool(is_padded.any() or (words == 0x0101010101010101).any())


def _read_regular(
    file: IO[bytes], separator: str, skipped: int, width: int, floats: set[int], reading: Reading
) -> pl.DataFrame | None:
    try:
        frame = pl.read_csv(
            for_polars(file),
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema={str(j): pl.Float64 if j in floats else pl.String for j in range(width)},
            null_values=None if reading.options.keep_na else "NA",
        )
    except (pl.exceptions.PolarsError, OSError):
        # A late cell may be no number after all.
        return _read_regular(file, separator, skipped, width, set(), reading) if floats else None
    return frame if _is_whole(frame, file, separator, skipped) else None


def _is_whole(frame: pl.DataFrame, file: IO[bytes], separator: str, skipped: int) -> bool:
    """Whether polars met no empty, short or oddly quoted row, none of which it reports."""
    columns = frame.get_columns()
    texts = pl.concat([pl.Series(dtype=pl.String), *(c for c in columns if c.dtype == pl.String)])
    has_quotes = len(texts) > 0 and any(b'"' in chunk for chunk in chunks_of(file))
    if has_quotes and texts.str.contains(r'^ +"').any():
        return False
    # Empty and short rows both end in a blank.
    empty = _is_blank(columns[-1]).arg_true()
    if empty.is_empty():
        return True
    for column in columns:
        empty = empty.filter(_is_blank(column.gather(empty)))
        if empty.is_empty():
            break
    else:
        return False
    file.seek(0)
    above = sum(file.readline().count(separator.encode()) for _ in range(skipped))
    quoted = texts.str.count_matches(separator, literal=True).sum() if has_quotes else 0
    return _count(file, separator) - above - quoted == frame.height * (frame.width - 1)


def _is_blank(cells: pl.Series) -> pl.Series:
    return (
        cells.fill_null("").str.strip_chars() == "" if cells.dtype == pl.String else cells.is_null()
    )


def _count(file: IO[bytes], character: str) -> int:
    chunks = (np.frombuffer(chunk, np.uint8) for chunk in chunks_of(file))
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in chunks)


def _read_carefully(
    file: IO[bytes], separator: str, header: Header, reading: Reading
) -> pl.DataFrame:
    width = len(header.cells)
    with scratch_file() as regular, closing(csv_rows(file, separator)) as rows:
        writer = csv.writer(codecs.getwriter("utf-8")(regular), lineterminator="\n")
        writer.writerow(range(width))
        writer.writerows(_checked(islice(rows, header.row, None), header, reading))
        return pl.read_csv(for_polars(regular), infer_schema=False)


def _checked(
    rows: Iterator[tuple[int, list[str]]], header: Header, reading: Reading
) -> Iterator[list[str]]:
    """The rows that are not empty, each of the header's width."""
    width = len(header.cells)
    named = max((j + 1 for j, cell in enumerate(header.cells) if cell), default=width)
    count = gap = n_empty = 0
    for line, row in rows:
        # In a table of one column, "" or a blank line among the rows is a missing value.
        if is_fence(row) or not (any(map(str.strip, row)) or (width == 1 and row == [""])):
            gap += 1
            if gap + n_empty > _MOST_EMPTY_ROWS:
                raise Problem(
                    f"The file is over the limit of {_MOST_EMPTY_ROWS:,} empty rows.", 413
                )
            continue
        if width == 1:
            yield from [[""]] * gap
            count += gap
        else:
            n_empty += gap
        count, gap = count + 1, 0
        if len(row) != width:
            if len(row) < named or any(map(str.strip, row[width:])):
                raise Problem(
                    f"Row {count} (line {line}) has {len(row)} cell{'s' * (len(row) > 1)}, but the "
                    f"{'header' if header.row else 'first row'} has {width}. It starts "
                    f"'{row[0][:40]}'. Give every row a cell for each column, and quote any cell "
                    "that holds the separator.",
                    row=count,
                )
            row = (row + [""] * width)[:width]
        if count % 1000 == 0:  # Mixed line ends can hide rows from the first count.
            reading.limits.check_shape(count, width)
        yield row
    if n_empty:
        reading.warnings.append(f"Empty rows among the data were left out: {n_empty}.")
