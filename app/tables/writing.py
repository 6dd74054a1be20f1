"""Tables and per-row answers as data frames, and those as JSON, CSV or Arrow."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import orjson
import polars as pl

from app.tables.labels import LARGEST_EXACT, NUMBER
from app.tables.table import Table
from solvers.arrays import Ints

# Up to this many rows, Python builds the objects sooner than polars starts.
_FEW_ROWS = 200
# What a spreadsheet takes for the start of a formula.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def entries_for_json(values: Any) -> Any:
    """`RowValues` as a list with an entry a row, in a form that orjson writes quickly."""
    if not isinstance(values, Mapping):
        return values.tolist() if values.dtype.kind in "OU" else np.ascontiguousarray(values)
    if len(next(flattened(values, ""))[1]) <= _FEW_ROWS:
        return _as_lists(values)
    return orjson.Fragment(_nested("", values).struct.unnest().write_json())


def flattened(values: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """`RowValues` as plain columns, such as `benefit_score.a` or `prediction.1`."""
    if isinstance(values, Mapping):
        for key, item in values.items():
            yield from flattened(item, f"{name}.{key}" if name else key)
    elif values.ndim > 1:
        for j in range(values.shape[1]):
            yield from flattened(values[:, j], f"{name or 'prediction'}.{j + 1}")
    else:
        yield name or "prediction", values


def series_of(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind != "O":
        return pl.Series(name, values, nan_to_null=True)
    # polars would take the type from the first label, and cut 2.5 down to an integer after 2.
    labels = values.tolist()
    types = set(map(type, labels if values.ndim == 1 else values.flat)) - {type(None)}
    dtype = pl.Float64 if types == {int, float} and values.ndim == 1 else None
    return pl.Series(name, labels, dtype if types else pl.String, strict=False)


def frame_of(table: Table, rows: Ints | None) -> pl.DataFrame:
    """Some rows of a stored table, with labels for codes and whole numbers as integers."""
    cells = table.gather(np.arange(len(table.names)), rows)
    columns = []
    for name, values in zip(table.names, cells.T, strict=True):
        # Named last, since polars takes a name such as * or ^a$ for a pattern.
        series = pl.Series(values, nan_to_null=True)
        if table.is_coded(name):
            series = pl.Series(table.levels(name), dtype=pl.String).gather(series.cast(pl.UInt32))
        elif table.type_of(name) == "boolean":
            series = series.cast(pl.Boolean)
        elif not (np.abs(values) >= LARGEST_EXACT).any() and not (values > np.floor(values)).any():
            series = series.cast(pl.Int64)
        columns.append(series.alias(name))
    return pl.DataFrame(columns)


def sparse_records(table: Table, rows: Ints) -> list[dict[str, Any]]:
    """Rows of a sparse table without their zeros."""
    names = np.array(table.names[table.n_dense :], object)
    matrix = table.sparse()[rows].tocsr()
    records: list[dict[str, Any]] = [{} for _ in rows]
    for name in table.names[: table.n_dense]:
        cells = table.column(name)[rows].tolist()
        levels = table.levels(name) if table.is_coded(name) else None
        for record, cell in zip(records, cells, strict=True):
            record[name] = levels[int(cell)] if levels and cell == cell else cell
    for record, start, end in zip(records, matrix.indptr, matrix.indptr[1:], strict=False):
        values = matrix.data[start:end].tolist()
        record.update(zip(names[matrix.indices[start:end]], values, strict=True))
    return records


def write_csv(frame: pl.DataFrame, file: IO[bytes]) -> None:
    """CSV in which no name or label runs as a formula when a spreadsheet opens it."""
    # A line of one blank cell is an empty line, which readers skip.
    missing = "NA" if frame.width == 1 else ""
    header = _as_text(pl.Series(frame.columns, dtype=pl.String))
    pl.DataFrame([header.to_list()], orient="row").write_csv(file, include_header=False)
    columns = (column.alias(str(j)) for j, column in enumerate(frame))
    safe = pl.DataFrame(_as_text(each) if each.dtype == pl.String else each for each in columns)
    safe.write_csv(file, include_header=False, null_value=missing)


def _as_text(cells: pl.Series) -> pl.Series:
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(f"^(?:{NUMBER.pattern})$")
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)


def _as_lists(values: Any) -> list:
    if not isinstance(values, Mapping):
        return values.tolist()
    rows = zip(*map(_as_lists, values.values()), strict=True)
    return [dict(zip(values, row, strict=True)) for row in rows]


def _nested(name: str, values: Any) -> pl.Series:
    if not isinstance(values, Mapping):
        return series_of(name, values)
    return pl.DataFrame([_nested(key, item) for key, item in values.items()]).to_struct(name)
