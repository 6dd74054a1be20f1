"""What a column's cells mean, decided from its distinct texts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import nan
from typing import NamedTuple

from app.problems import Problem
from app.tables.labels import LARGEST_EXACT, NUMBER, TRUTH, ColumnType, canonical, tidy
from app.tables.reading.options import Decimal, Reading, ReadOptions

MISSING_NUMBERS = ("NA", "NaN", "nan", ".", "#N/A")

_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
_ZERO_PADDING = re.compile(r"^([+-]?)0+(?=[0-9])")
_GROUP_MARKS = " '\u2019\u00a0\u202f"
_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9][0-9]{{0,2}}([{other}{_GROUP_MARKS}])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?([-/])\d\d?\3\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:[ T]\d\d?:\d\d[-+:.\d ]*(?:[a-z]{1,4})?)?",
    re.IGNORECASE,
)
_MIDNIGHT = re.compile(r"[ T]00:00:00(?:\.0+)?$")


class Meaning(NamedTuple):
    """A column's type, the value of each distinct text, and for text and dates the levels."""

    type: ColumnType
    values: list[float]
    levels: list[str] | None = None


def missing_labels(options: ReadOptions) -> set[str]:
    """The cells that are missing in a column of any type."""
    return {"" if options.keep_na else "NA", "", *map(tidy, options.missing_values)}


def meaning_of(name: str, texts: Sequence[str], reading: Reading, as_labels: bool) -> Meaning:
    options = reading.options
    missing = missing_labels(options)
    cells = ["" if cell in missing else cell for cell in map(tidy, texts)]
    if name in options.number_columns or not (as_labels or name in options.text_columns):
        # With `keep_na`, a lone NA in one posted row is still the label.
        is_label = options.keep_na and {"NA"} <= set(cells) <= {"NA", ""}
        known = ["" if cell in MISSING_NUMBERS else cell for cell in cells]
        if not is_label and (numbers := _numbers(name, known, reading)) is not None:
            return Meaning("number", numbers)
        if all(cell.lower() in TRUTH for cell in known if cell) and any(known):
            return Meaning("boolean", [TRUTH.get(cell.lower(), nan) for cell in known])
        if all(_DATE.fullmatch(cell) for cell in cells if cell):
            return _labels("date", [_MIDNIGHT.sub("", cell) for cell in cells])
        if all(cell.isdigit() for cell in cells if cell):
            code = next((cell for cell in cells if not NUMBER.fullmatch(cell or "0")), max(cells))
            reading.warnings.append(
                f"Column '{name}' was read as text, for codes such as '{code[:60]}'. "
                "The option `number_columns` reads it as numbers."
            )
    return _labels("text", [canonical(cell) if cell.endswith("0") else cell for cell in cells])


def usual_decimal(cells: Iterable[str], default: Decimal | None) -> Decimal | None:
    """The mark that most of the cells which can be read in only one way have."""
    votes: Counter[Decimal] = Counter()
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = _number(cell.strip(), "."), _number(cell.strip(), ",")
            if (point is None) != (comma is None):
                votes["," if point is None else "."] += 1
    return votes.most_common(1)[0][0] if votes else default


def is_number(cell: str) -> bool:
    return _number(cell, ".") is not None or _number(cell, ",") is not None


def _labels(kind: ColumnType, cells: list[str]) -> Meaning:
    levels = sorted(dict.fromkeys(filter(None, cells)))
    codes: dict[str, float] = dict(zip(levels, range(len(levels)), strict=True))
    return Meaning(kind, [codes.get(cell, nan) for cell in cells], levels)


def _numbers(name: str, cells: list[str], reading: Reading) -> list[float] | None:
    """The cells as numbers, unless one is not a number or their decimal mark is in doubt."""
    asked = reading.options.decimal
    insist = name in reading.options.number_columns
    if insist:
        cells = [_ZERO_PADDING.sub(r"\1", cell) for cell in cells]
    point = _all_numbers(cells, ".") if asked != "," or reading.point_is_decimal else None
    comma = _all_numbers(cells, ",") if asked != "." else None
    if point is not None and comma is not None:
        # Every marked cell is like 1,234 or 1.234.
        mark = asked or reading.usual_decimal
        if not any("," in cell for cell in cells):
            in_doubt = mark == "," and not reading.point_is_decimal and "." in "".join(cells)
            comma = None
        else:
            in_doubt = mark is None or any("." in cell for cell in cells)
            point, comma = (None, comma) if mark == "," else (point, None)
        if in_doubt:
            cell = next(cell for cell in cells if "," in cell or "." in cell)
            raise Problem(
                f"In column '{name}', '{cell}' may have a decimal mark or a thousands separator. "
                "Set the option `decimal` to `.` or `,`, or list the column in `text_columns`.",
                field="decimal",
                column=name,
            )
    numbers = comma if point is None else point
    if numbers is None:
        if insist:
            cell = next((c for c in cells if c and _number(c, asked or ".") is None), "")
            detail = f"Column '{name}' is in `number_columns`, but holds '{cell[:60]}'."
            raise Problem(detail, field="number_columns", column=name)
        return None
    if point is None and (asked or reading.usual_decimal) != ",":
        reading.warnings.append(f"Column '{name}' was read as numbers with a decimal comma.")
    return numbers if insist or not _are_long_codes(cells, numbers) else None


def _are_long_codes(cells: list[str], numbers: list[float]) -> bool:
    """Whether these are ids whose last digits a float would lose."""
    return any(
        LARGEST_EXACT <= number < 1e21 and cell.isdigit() and int(cell) != number
        for cell, number in zip(cells, numbers, strict=True)
    ) and all(cell.isdigit() for cell in cells if cell)


def _all_numbers(cells: list[str], decimal: Decimal) -> list[float] | None:
    numbers = []
    for cell in cells:
        number = _number(cell, decimal) if cell else nan
        if number is None:
            return None
        numbers.append(number)
    return numbers


def _number(cell: str, decimal: Decimal) -> float | None:
    cell = cell.replace("\u2212", "-")
    if grouped := _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    if decimal == ",":
        if "." in cell:
            return None
        cell = cell.replace(",", ".")
    return float(cell) if NUMBER.fullmatch(cell) or _INFINITY.fullmatch(cell) else None
