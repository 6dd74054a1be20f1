"""Where a table starts in a sheet of cells, judged from its first rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from app.problems import Problem
from app.tables.reading.cells import is_number
from app.tables.reading.options import MOST_ROWS_ABOVE_HEADER, Reading


@dataclass(frozen=True)
class Header:
    # Counted from 1; 0 if the table has none.
    row: int
    cells: list[str]


def find_header(rows: Sequence[list[str]], reading: Reading) -> Header:
    """`rows` hold stripped cells, and some row has a value."""
    number = reading.options.header_row
    if number == 0:
        return Header(0, [""] * len(next(row for row in rows if any(row))))
    if number is None:
        number = _first_wide_row(rows) + 1
    elif number > len(rows) or not any(rows[number - 1]):
        raise Problem(f"`header_row` is {number}, but that row is empty.", field="header_row")
    cells, below = rows[number - 1], [row for row in rows[number:] if any(row)]
    if _lacks_row_names(cells, below):
        cells = ["", *cells]
    if reading.options.header_row is None:
        if _looks_like_data(cells, below):
            raise Problem(
                f"Row {number} holds numbers where the header should name the columns. Add a "
                "header, or set the option `header_row`: to the row of names, or 0 for none.",
                field="header_row",
                row=number,
            )
        if any(map(any, rows[: number - 1])):
            reading.warnings.append(f"Row {number} was taken as the header; all above is left out.")
    return Header(number, cells)


def _first_wide_row(rows: Sequence[list[str]]) -> int:
    """Titles and export details fill few cells, or fewer cells and then leave a gap."""
    filled = [len(row) - row.count("") for row in rows]
    last_lengths = [len(row) for row in rows if any(row)][-5:]
    length = Counter(reversed(last_lengths)).most_common(1)[0][0]
    width = min(max(filled), length)
    first_full = next(i for i, count in enumerate(filled) if count >= width)
    for i, row in enumerate(rows[: min(first_full, MOST_ROWS_ABOVE_HEADER)]):
        names_rows = 0 < filled[i] == width - 1 and (not row[0] or len(row) == length - 1)
        if names_rows and _is_above_data(rows, i):
            return i
        if 2 * filled[i] > width and 0 not in filled[i:first_full]:
            return i
    if first_full < MOST_ROWS_ABOVE_HEADER and _is_words(rows[first_full]):
        return first_full
    # No row below reads as names, so the rows above are no title.
    return next(i for i, count in enumerate(filled) if count)


def _is_above_data(rows: Sequence[list[str]], i: int) -> bool:
    return i + 1 < len(rows) and any(map(is_number, rows[i + 1]))


def _is_words(row: list[str]) -> bool:
    return not all(is_number(cell) for cell in row if cell)


def _lacks_row_names(cells: list[str], below: list[list[str]]) -> bool:
    """R's write.table gives each row a name, and the header no cell for them."""
    return (
        bool(below)
        and all(len(row) == len(cells) + 1 for row in below)
        and any(row[-1] for row in below)
        and len({row[0] for row in below}) == len(below)
    )


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    """Whether it has numbers, and no word where the next row has a number."""
    if not any(map(is_number, cells)):
        return False
    pairs = zip(cells, below[0] if below else cells, strict=False)
    return not any(
        cell not in ("", "NA") and not is_number(cell) and is_number(under) for cell, under in pairs
    )
