"""What users are told of a table's columns."""

from typing import Any

import numpy as np

from app.schema import Schema
from app.tables.labels import ColumnType
from app.tables.table import Table

_MOST_COLUMNS = 200_000
_MOST_LEVELS = 20
_MOST_WARNINGS = 20
_LONGEST_LABEL = 200


class DatasetColumn(Schema):
    """A column and its summary. What does not apply to its type is left out."""

    name: str
    """The name to use in a spec."""
    type: ColumnType
    """How its cells were read."""
    n_missing: int
    """The number of missing values."""
    min: float | None = None
    """The least number."""
    max: float | None = None
    """The greatest number."""
    mean: float | None = None
    """The mean; for a boolean column, the share that is true."""
    n_levels: int | None = None
    """The number of distinct labels."""
    levels: list[str] | None = None
    """The first 20 labels, in code-point order."""


def describe_columns(table: Table) -> list[dict[str, Any]]:
    """Each a `DatasetColumn`, as plain values since there may be very many."""
    summary = table.summary
    count = max(table.n_dense, _MOST_COLUMNS)
    figures = (summary.n_missing, summary.minimum, summary.maximum, summary.mean)
    columns = [
        {"name": name, "type": "number", "n_missing": gaps, "min": low, "max": high, "mean": mean}
        for name, gaps, low, high, mean in zip(
            table.names[:count], *(figure[:count].tolist() for figure in figures), strict=True
        )
    ]
    for name, kind in table.types.items():
        column = columns[table.positions[name]]
        column["type"] = kind
        del column["min"], column["max"]
        if table.is_coded(name):
            levels = table.levels(name)
            del column["mean"]
            column["n_levels"] = len(levels)
            column["levels"] = [level[:_LONGEST_LABEL] for level in levels[:_MOST_LEVELS]]
    return columns


def table_warnings(table: Table, from_reading: list[str]) -> list[str]:
    """What the reader chose, then each column that may not be what it seems."""
    warnings = [*from_reading, *(doubt.text for doubt in table.summary.doubts.values())]
    if _ends_in_totals(table):
        warnings.insert(0, f"Row {table.n_rows} looks like a row of totals. If so, remove it.")
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"There are {len(warnings) - _MOST_WARNINGS} more warnings."]
    return warnings


def _ends_in_totals(table: Table) -> bool:
    if table.n_rows < 10 or table.is_sparse:
        return False
    summary = table.summary
    last = table.gather(np.arange(len(table.names)), np.array([table.n_rows - 1]))[0]
    with np.errstate(all="ignore"):
        others = summary.mean * (table.n_rows - summary.n_missing) - last
        is_total = np.isclose(last, others, rtol=1e-6, atol=0) & (last > 2)
    is_total[[table.positions[name] for name in table.types]] = False
    return bool(2 * is_total.sum() > len(table.names) - len(table.types))
