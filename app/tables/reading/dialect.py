"""The separator and the rows of a CSV file, as Python's csv module cuts them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO

from app.problems import Problem
from app.tables.labels import NUMBER
from app.tables.reading.options import MOST_ROWS_ABOVE_HEADER, Reading

_SEPARATORS = "\t;,|"
_SEPARATOR_NAMES = {"tab": "\t", "space": " "}
_SAMPLE_CELLS = 50_000
_FEWEST_SAMPLE_ROWS = 8
_MOST_SAMPLE_ROWS = 3 * MOST_ROWS_ABOVE_HEADER
_LONGEST_LINE = 16 << 20
# No file that was decoded as UTF-8 holds a lone surrogate.
_END = "\ud800"
_FENCE = re.compile(r"```\w*")


def _lines(file: IO[bytes]) -> Generator[str, None, None]:
    file.seek(0)
    text = io.TextIOWrapper(file, "utf-8", newline=None)
    try:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise Problem(f"A line is over the limit of {_LONGEST_LINE:,} characters.", 413)
            yield line
    finally:
        text.detach()


def csv_rows(file: IO[bytes], separator: str) -> Generator[tuple[int, list[str]], None, None]:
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


def find_separator(file: IO[bytes], reading: Reading) -> str:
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
    has_quoted_names = re.match(r'"[^"]*"( "[^"]*")+\n', text)
    if cells and all(
        len(row) == len(cells[0]) > 1 and (has_quoted_names or any(map(_is_fraction, row)))
        for row in cells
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


def first_rows(file: IO[bytes], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, stripped, and the number of each one's last line."""
    line_ends = []

    def stripped(rows: Iterator[tuple[int, list[str]]]) -> Iterator[list[str]]:
        for line, row in rows:
            line_ends.append(line)
            yield [] if is_fence(row) else list(map(str.strip, row))

    with closing(csv_rows(file, separator)) as rows:
        return list(_until(stripped(rows), _MOST_SAMPLE_ROWS, _SAMPLE_CELLS)), line_ends


def is_fence(row: list[str]) -> bool:
    """The line that Markdown puts around a pasted table."""
    return len(row) == 1 and _FENCE.fullmatch(row[0]) is not None


def _is_fraction(cell: str) -> bool:
    return "." in cell and NUMBER.fullmatch(cell) is not None
