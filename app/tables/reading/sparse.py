"""svmlight and Matrix Market files, whose zeros are never written out."""

from typing import IO

import numpy as np
import polars as pl
from scipy.sparse import coo_array, csc_array

from app.problems import Problem
from app.tables.design import MOST_DESIGN_COLUMNS
from app.tables.reading.columns import TableBuilder, numbered_names
from app.tables.reading.isolated import decoded
from app.tables.reading.options import Reading
from app.tables.reading.text import CHUNK_BYTES
from app.tables.table import Table
from solvers.arrays import Floats, Ints

_BYTES_A_VALUE = 12
_MOST_LINE_BYTES = 64 << 20


def read_svmlight(file: IO[bytes], reading: Reading) -> Table:
    """The label is column `y`, any query id is `qid`, and index 7 is `x7`."""
    file.seek(0)
    heads, entries = [], []
    n_rows = n_values = 0
    while chunk := file.read(4 * CHUNK_BYTES):
        rest = file.readline(_MOST_LINE_BYTES)
        if len(rest) == _MOST_LINE_BYTES:
            raise Problem(f"A line is over the limit of {_MOST_LINE_BYTES:,} bytes.", 413)
        head, entry = _svmlight_rows((chunk + rest).decode(), n_rows)
        heads.append(head)
        entries.append(entry)
        n_rows, n_values = n_rows + head.height, n_values + entry.height
        reading.limits.check_unpacked(8 * n_rows + _BYTES_A_VALUE * n_values)
    if not n_rows:
        raise Problem("The file is empty: it has no rows.")
    labels = pl.concat(heads)
    rows, indexes, values = (column.to_numpy() for column in pl.concat(entries))
    first = min(1, int(indexes.min(initial=1)))
    width = int(indexes.max(initial=1)) + 1 - first
    sparse = _matrix(rows, indexes - first, values, (n_rows, width), first)
    names = ["y"] if labels["qid"].null_count() == n_rows else ["y", "qid"]
    builder = TableBuilder(names, np.empty((n_rows, len(names)), order="F"), reading)
    for j, name in enumerate(names):
        builder.set_cells(j, labels[name])
    names = [*names, *(f"x{j}" for j in range(first, first + width))]
    return Table(names, builder.dense, builder.types, builder.levels, sparse, omits_zeros=True)


def read_matrix_market(file: IO[bytes], reading: Reading) -> Table:
    """Column 7 is `x7`."""
    with decoded(file, "mtx", reading) as folder, np.load(folder / "output") as arrays:
        if "dense" in arrays:
            dense = np.asfortranarray(arrays["dense"], float)
            return Table(numbered_names(dense.shape[1]), dense, named=False)
        n_rows, width = arrays["shape"].tolist()
        values = arrays["values"].astype(float)
        sparse = _matrix(arrays["rows"], arrays["columns"], values, (n_rows, width), 1)
    return Table(numbered_names(width), np.empty((n_rows, 0)), sparse=sparse, named=False)


def _svmlight_rows(text: str, n_before: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each row's label and query id, and each value's row and index."""
    lines = pl.Series("line", [text]).str.replace_all(r"#[^\r\n]*", "")
    words = lines.str.extract_all(r"\S[^\r\n]*").explode().drop_nulls().str.extract_all(r"\S+")
    second = words.list.get(1, null_on_oob=True)
    head = pl.DataFrame({"y": words.list.first(), "qid": second.str.extract("^qid:(.+)$")})
    word = pl.col("word")
    pair = word.str.splitn(":", 2).struct
    entries = (
        pl.DataFrame({"word": words.list.slice(1)})
        .with_row_index("row", n_before)
        .explode("word")
        .filter(~word.str.starts_with("qid:"))
        .with_columns(
            index=pair[0].cast(pl.Int64, strict=False), value=pair[1].cast(pl.Float64, strict=False)
        )
    )
    for row in head["y"].str.contains("[:,]").arg_true().head(1):
        detail = f"Row {n_before + row + 1} starts with '{head['y'][row][:40]}', not one label."
        raise Problem(detail, row=n_before + row + 1)
    is_sound = (pl.col("index") >= 0) & pl.col("value").is_not_null()
    for row, bad, *_ in entries.filter(~is_sound.fill_null(False)).head(1).rows():
        detail = f"Row {row + 1} has '{bad[:40]}' where svmlight needs `index:number`."
        raise Problem(detail, row=row + 1)
    return head, entries.drop("word")


def _matrix(
    rows: Ints, columns: Ints, values: Floats, shape: tuple[int, int], first_index: int
) -> csc_array:
    if shape[1] > MOST_DESIGN_COLUMNS:
        detail = f"The table has {shape[1]:,} columns, over the limit of {MOST_DESIGN_COLUMNS:,}."
        raise Problem(detail, 413)

    def refuse(entry: int, what: str) -> Problem:
        name, row = f"x{columns[entry] + first_index}", int(rows[entry]) + 1
        return Problem(f"Column '{name}' has {what} in row {row}.", column=name, row=row)

    if not np.isfinite(values).all():
        raise refuse(int(np.isfinite(values).argmin()), "an infinite or missing value")
    matrix = coo_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape).tocsc()
    if matrix.nnz < len(values):
        order = np.lexsort((columns, rows))
        repeats = (np.diff(rows[order]) == 0) & (np.diff(columns[order]) == 0)
        raise refuse(order[repeats.argmax()], "two values")
    matrix.eliminate_zeros()
    return matrix
