"""Rows as JSON: objects or arrays, in one document or one a line."""

import struct
from math import nan
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from app.problems import Problem, listed
from app.tables.labels import LARGEST_EXACT, canonical
from app.tables.reading.columns import TableBuilder, column_names, numbered_names
from app.tables.reading.options import Reading
from app.tables.table import Table

_SHAPE = 'Send {"rows": [{"age": 61, ...}, ...]}, with an object or an array for each row.'


def parse_json(text: bytes, where: str = "The JSON") -> Any:
    """This parser takes the NaN that Python's json module writes for a missing number."""
    try:
        return from_json(text)
    except ValueError as error:
        is_wrapped = text.lstrip().startswith((b"//", b"```"))
        hint = " Remove the comment or code fence at its start." if is_wrapped else ""
        raise Problem(f"{where} is not valid: {error}.{hint}") from None


def is_json_lines(text: bytes) -> bool:
    """Whether the first line is a whole value, and either more follow or it is one flat row."""
    first, _, rest = text.strip().partition(b"\n")
    if not rest and b"[" in first[:100]:
        return False
    try:
        row = from_json(first)
    except ValueError:
        return False
    return bool(rest) or (isinstance(row, dict) and bool(row) and "rows" not in row)


def read_json_lines(text: bytes, reading: Reading) -> Table:
    lines = enumerate(text.splitlines(), 1)
    return table_from_json([parse_json(x, f"Line {i}") for i, x in lines if x.strip()], reading)


def table_from_json(document: Any, reading: Reading) -> Table:
    """From `{"rows": [...]}`, in which `columns` may name the cells of arrays, or a bare list."""
    rows, header = document, None
    if isinstance(document, dict):
        if "rows" not in document:
            raise Problem(f"The JSON has no `rows`. {_SHAPE}", field="rows")
        rows, header = document["rows"], document.get("columns")
        if unknown := [key for key in document if key not in ("rows", "columns")]:
            detail = f"The JSON has {listed(unknown)} beside `rows`. Options go in the query."
            raise Problem(detail, field=unknown[0])
    if not isinstance(rows, list):
        raise Problem(f"`rows` must be a list. {_SHAPE}", field="rows")
    if not rows:
        return Table([], np.empty((0, 0)))
    shape = list if header is not None or type(rows[0]) is list else dict
    if set(map(type, rows)) != {shape}:
        row = next(i for i, cells in enumerate(rows, 1) if type(cells) is not shape)
        noun = "an array" if shape is list else "an object"
        raise Problem(f"Row {row} is not {noun}. {_SHAPE}", field="rows", row=row)
    if shape is dict:
        header, rows = _from_objects(rows, reading)
    elif header is not None and (type(header) is not list or set(map(type, header)) != {str}):
        raise Problem("`columns` must be a list of names.", field="columns")
    width = len(rows[0] if header is None else header)
    reading.limits.check_shape(len(rows), width)
    if set(map(len, rows)) != {width}:
        row = next(i for i, cells in enumerate(rows, 1) if len(cells) != width)
        detail = f"Row {row} has {len(rows[row - 1])} values, but there are {width} columns."
        raise Problem(detail, field="rows", row=row)
    names = column_names(numbered_names(width) if header is None else header, reading)
    return _typed(rows, names, reading).table(named=header is not None)


def _from_objects(objects: list[dict], reading: Reading) -> tuple[list[str], list[list]]:
    """Every key that occurs, and the rows in that order. An absent key is a missing value."""
    keys = list(objects[0])
    if all(list(row) == keys for row in objects[1:]):
        return keys, [list(row.values()) for row in objects]
    keys = list({key: None for row in objects for key in row})
    reading.limits.check_shape(len(objects), len(keys))
    return keys, [list(map(row.get, keys)) for row in objects]


def _typed(rows: list[list], names: list[str], reading: Reading) -> TableBuilder:
    """Pack the numbers a row at a time, taking all other cells out of `rows` as they turn up."""
    dense = np.empty((len(rows), len(names)))
    pack = struct.Struct(f"{len(names)}d").pack_into
    others: dict[int, dict[int, Any]] = {
        names.index(name): {} for name in reading.options.text_columns
    }

    def take_others(i: int, row: list) -> None:
        for j in [j for j, cell in enumerate(row) if type(cell) is not float]:
            cell = row[j]
            if type(cell) is not int or abs(cell) >= LARGEST_EXACT:
                row[j] = nan
                if cell is not None:
                    others.setdefault(j, {})[i] = cell

    # Packing would take a boolean for a number, so each column's first value is looked at.
    unseen = list(range(len(names)))
    memory, step = dense.reshape(-1).data, 8 * len(names)
    for i, row in enumerate(rows):
        for j, cells in others.items():
            cells[i], row[j] = row[j], nan
        if unseen and any(row[j] is not None for j in unseen):
            unseen = [j for j in unseen if row[j] is None]
            take_others(i, row)
        try:
            pack(memory, i * step, *row)
        except (struct.error, OverflowError):
            take_others(i, row)
            pack(memory, i * step, *row)
    if len(rows) > 1:
        for j in np.flatnonzero((np.abs(dense) >= LARGEST_EXACT).any(axis=0)).tolist():
            others.setdefault(j, {})
    builder = TableBuilder(names, dense, reading)
    for j, cells in others.items():
        column = [cells.get(i, row[j]) for i, row in enumerate(rows)]
        types = {type(cell) for cell in column if cell is not None and cell == cell}
        if types and types <= {list, dict}:
            builder.leave_out(j)
            continue
        texts: dict[str, int] = {}
        codes = [texts.setdefault(c if type(c) is str else _text(c), len(texts)) for c in column]
        builder.set_texts(j, list(texts), codes)
    return builder


def _text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    return to_json(cell).decode() if isinstance(cell, list | dict) else canonical(cell)
