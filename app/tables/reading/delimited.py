"""CSV and its relatives.

polars reads a regular file as it is. Python's csv module, which is slower but sees each row's
length, rewrites any other file as a regular one or names the row that is wrong.
"""

import codecs
import csv
import io
import re
from collections import Counter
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
from app.tables.reading.header import Header, find_header
from app.tables.reading.options import MOST_ROWS_ABOVE_HEADER, Reading
from app.tables.reading.text import chunks_of, for_polars, head_of, scratch_file, size_of
from app.tables.table import Table

_SEPARATORS = "\t;,|"
_SEPARATOR_NAMES = {"tab": "\t", "space": " "}
_SAMPLE_CELLS = 50_000
_FEWEST_SAMPLE_ROWS = 8
_MOST_SAMPLE_ROWS = 3 * MOST_ROWS_ABOVE_HEADER
_MOST_VOTES = 5000
# The rows of a sheet, all of which Excel may write.
_MOST_EMPTY_ROWS = 1 << 20
_LONGEST_LINE = 16 << 20
# Below this size, the careful reading costs nothing to speak of.
_SMALL_BYTES = 64 << 10
# No file that was decoded as UTF-8 holds a lone surrogate.
_END = "\ud800"
_FENCE = re.compile(r"```\w*")


def read_delimited(file: IO[bytes], reading: Reading, separator: str | None = None) -> Table:
    n_lines = _count(file, "\n") or _count(file, "\r")
    if separator is None:
        separator = reading.found["separator"] = _separator(file, reading)
        reading.point_is_decimal = False
    sample, line_ends = _sample(file, separator)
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
    if (
        size_of(file) > _SMALL_BYTES
        and width > 1
        and not re.search(b"\r[^\n]", head_of(file, 1 << 20))
    ):
        fractions = _fraction_columns(body, names, reading) if decimal == "." else set()
        skipped = line_ends[header.row - 1] if header.row else 0
        for floats in [fractions, set()] if fractions else [fractions]:
            if frame is None:
                frame = _read_regular(file, separator, skipped, width, floats, reading)
        if frame is not None and not _is_whole(frame, file, separator, skipped):
            frame = None
    if frame is None:
        frame = _read_carefully(file, separator, header, reading)
    return table_from_frame(frame, names, reading, named=header.row > 0)


def _lines(file: IO[bytes]) -> Iterator[str]:
    file.seek(0)
    text = io.TextIOWrapper(file, "utf-8", newline=None)
    try:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise Problem(f"A line is over the limit of {_LONGEST_LINE:,} characters.", 413)
            yield line
    finally:
        text.detach()


def _rows(file: IO[bytes], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line."""
    with closing(_lines(file)) as lines:
        # Padding after a closing quote is common, and the strict reader would refuse it.
        # So an open quote shows by swallowing a last line, added here.
        reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
        last = 0
        try:
            for row in reader:
                if row and row[-1].endswith(_END):
                    if row == [_END]:
                        return
                    raise csv.Error
                last = reader.line_num
                yield last, row
        except csv.Error:
            raise Problem(
                f"Line {last + 1} opens a quote that is never closed, or has a cell of over "
                f"{csv.field_size_limit():,} characters."
            ) from None


def _separator(file: IO[bytes], reading: Reading) -> str:
    """The one that cuts most of the first rows into the same number of cells."""
    if given := reading.options.separator:
        return _SEPARATOR_NAMES.get(given, given)
    with closing(_lines(file)) as lines:
        text = "".join(_until(lines, 2 * MOST_ROWS_ABOVE_HEADER, _SAMPLE_CELLS))
    if declared := re.match(r'"?sep=([\t;,|])"?\s*\n', text):
        return declared[1]
    unquoted = [line for line in re.sub(r'"[^"]*"', "q", text).split("\n") if line.strip()]

    def regularity(separator: str) -> int:
        counts = Counter(line.count(separator) for line in unquoted)
        return max((lines for count, lines in counts.items() if count), default=0)

    # Under a header with no comma, lone numbers such as 1,5 are one column.
    if len(unquoted) > 1 and all(re.fullmatch(r"-?\d+(,\d+)?\s*", row) for row in unquoted[1:]):
        return "," if "," in unquoted[0] or "," not in text else ";"
    best = max(_SEPARATORS, key=regularity)
    if 2 * regularity(best) >= len(unquoted) > 0 or (unquoted and best in unquoted[0]):
        return best
    # R's write.table, or numbers in aligned columns.
    cells = [line.split() for line in unquoted[1:]]
    if cells and all(
        len(row) == len(cells[0]) > 1 and any(map(_is_fraction, row)) for row in cells
    ):
        return " " if len(unquoted[0].split()) >= len(cells[0]) - 1 else ","
    return best if regularity(best) > 1 and regularity(",") == 0 and best != "|" else ","


def _until(items: Iterator, most: int, size: int) -> Iterator:
    """The first few items, and more up to `most` while their lengths total under `size`."""
    for count, item in enumerate(islice(items, most), 1):
        yield item
        size -= len(item)
        if size < 0 and count >= _FEWEST_SAMPLE_ROWS:
            return


def _sample(file: IO[bytes], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, stripped, and the number of each one's last line."""
    line_ends = []

    def stripped(rows: Iterator[tuple[int, list[str]]]) -> Iterator[list[str]]:
        for line, row in rows:
            line_ends.append(line)
            yield [] if _is_fence(row) else list(map(str.strip, row))

    with closing(_rows(file, separator)) as rows:
        return list(_until(stripped(rows), _MOST_SAMPLE_ROWS, _SAMPLE_CELLS)), line_ends


def _is_fence(row: list[str]) -> bool:
    """The line that Markdown puts around a pasted table."""
    return len(row) == 1 and _FENCE.fullmatch(row[0]) is not None


def _is_fraction(cell: str) -> bool:
    return "." in cell and NUMBER.fullmatch(cell) is not None


def _fraction_columns(body: list[list[str]], names: list[str], reading: Reading) -> set[int]:
    """The columns that start as measurements. Whole numbers may yet turn out to be codes."""
    rows = [row for row in body if len(row) == len(names)][: 5 * _FEWEST_SAMPLE_ROWS]
    missing = missing_labels(reading.options).union(MISSING_NUMBERS)
    labels = set(reading.options.text_columns)
    return {
        j
        for j, cells in enumerate(zip(*rows, strict=True))
        if "." in "".join(known := [cell for cell in cells if cell not in missing])
        and all(map(NUMBER.fullmatch, known))
        and names[j] not in labels
    }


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
        return None
    return frame


def _is_whole(frame: pl.DataFrame, file: IO[bytes], separator: str, skipped: int) -> bool:
    """Whether polars met no empty, short or oddly quoted row, none of which it reports."""
    columns = frame.get_columns()
    texts = [column for column in columns if column.dtype == pl.String]
    cells = pl.concat(texts) if texts else pl.Series([], dtype=pl.String)
    if _count(file, '"', any_will_do=True) and cells.str.contains(r'^ +"').any():
        return False
    last = columns[-1]
    suspects = (
        last.is_null() if last.dtype != pl.String else last.fill_null("").str.strip_chars() == ""
    )
    if not suspects.any():
        return True
    empty = suspects.arg_true()
    for column in columns:
        rest = column.gather(empty)
        if column.dtype == pl.String:
            rest = rest.str.strip_chars().replace("", None)
        empty = empty.filter(rest.is_null())
        if empty.is_empty():
            break
    else:
        return False
    file.seek(0)
    above = sum(file.readline().count(separator.encode()) for _ in range(skipped))
    quoted = cells.str.count_matches(separator, literal=True).sum()
    return _count(file, separator) - above - quoted == frame.height * (frame.width - 1)


def _count(file: IO[bytes], character: str, *, any_will_do: bool = False) -> int:
    if any_will_do:
        return any(character.encode() in chunk for chunk in chunks_of(file))
    chunks = (np.frombuffer(chunk, np.uint8) for chunk in chunks_of(file))
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in chunks)


def _read_carefully(
    file: IO[bytes], separator: str, header: Header, reading: Reading
) -> pl.DataFrame:
    width = len(header.cells)
    with scratch_file() as regular, closing(_rows(file, separator)) as rows:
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
        if _is_fence(row) or not (any(map(str.strip, row)) or (width == 1 and row == [""])):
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
                    f"Row {count} (line {line}) has {len(row)} cells, but the "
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
