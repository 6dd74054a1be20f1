"""From named columns of cells to a typed table."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from app.problems import Problem, listed, suggestion
from app.tables.labels import LARGEST_EXACT, ColumnType, numbers_among, tidy
from app.tables.reading.cells import MISSING_NUMBERS, meaning_of, missing_labels
from app.tables.reading.options import Reading
from app.tables.summary import unnamed_column
from app.tables.table import Table
from solvers.arrays import Bools, Floats

# Text columns are tried as numbers this many cells at a time, so wide files take few calls.
_BATCH_CELLS = 1 << 20
_PANDAS_INDEX = ("Unnamed: 0", "__index_level_0__")


class TableBuilder:
    """Holds the number columns in `dense`, and takes each other column as its distinct texts."""

    def __init__(self, names: list[str], dense: Floats, reading: Reading) -> None:
        self.names, self.dense, self.reading = names, dense, reading
        self.types: dict[str, ColumnType] = {}
        self.levels: dict[str, list[str]] = {}
        self.left_out: list[int] = []

    def set_texts(
        self, j: int, texts: Sequence[str], codes: np.ndarray | list[int], as_labels: bool = False
    ) -> None:
        """Row i of column `j` holds `texts[codes[i]]`."""
        name = self.names[j]
        kind, values, levels = meaning_of(name, texts, self.reading, as_labels)
        self.dense[:, j] = np.array(values)[codes]
        if kind != "number":
            self.types[name] = kind
        if levels is not None:
            self.levels[name] = levels

    def set_cells(self, j: int, cells: pl.Series, as_labels: bool = False) -> None:
        cells = cells.fill_null("")
        texts = cells.unique().sort()
        codes = cells.cast(pl.Enum(texts)).to_physical().to_numpy()
        self.set_texts(j, texts.to_list(), codes, as_labels)

    def leave_out(self, j: int) -> None:
        self.left_out.append(j)
        self.reading.warnings.append(
            f"Column '{self.names[j]}' was left out: its cells are not single values."
        )

    def table(self, *, named: bool = True) -> Table:
        names, dense = self.names, self.dense
        for code in numbers_among(self.reading.options.missing_values):
            for j in np.flatnonzero((dense == code).any(axis=0)):
                if names[j] not in self.types:
                    dense[dense[:, j] == code, j] = np.nan
        if self.left_out:
            kept = np.delete(np.arange(len(names)), self.left_out)
            names, dense = [names[j] for j in kept], dense.T[kept].T
        missing = sorted(missing_labels(self.reading.options) - {""})
        return Table(names, dense, self.types, self.levels, named=named, read_as_missing=missing)


def column_names(header: Sequence[str], reading: Reading) -> list[str]:
    """Tidy names, with a stand-in for each blank one."""
    joined = "".join(header)
    names = list(map(str.strip if joined.isascii() and joined.isprintable() else tidy, header))
    distinct = set(names)
    if "" in distinct or not distinct.isdisjoint(_PANDAS_INDEX):
        names = [
            name if name and name not in _PANDAS_INDEX else unnamed_column(j)
            for j, name in enumerate(names)
        ]
        distinct = set(names)
    if len(distinct) < len(names):
        name = Counter(names).most_common(1)[0][0]
        places = listed(j + 1 for j, other in enumerate(names) if other == name).replace("'", "")
        detail = f"The name '{name}' is a duplicate: columns {places} have it. Rename all but one."
        raise Problem(detail, column=name)
    for field in ("text_columns", "number_columns"):
        for name in getattr(reading.options, field):
            if name not in distinct:
                detail = f"The table has no column '{name}'.{suggestion(name, names)}"
                raise Problem(detail, field=field, column=name)
    return names


def numbered_names(count: int) -> list[str]:
    return [f"x{j}" for j in range(1, count + 1)]


def table_from_frame(
    frame: pl.DataFrame, names: list[str], reading: Reading, *, named: bool = True
) -> Table:
    """Float columns are taken as they are, and text columns are read as cells."""
    dtypes = frame.dtypes
    # polars takes a name such as * or ^a$ for a pattern.
    frame.columns = list(map(str, range(frame.width)))
    text_columns = set(reading.options.text_columns)
    if set(dtypes) == {pl.Float64} and not text_columns:
        dense = frame.to_numpy(order="fortran", writable=True)
        builder = TableBuilder(names, dense, reading)
    else:
        builder = TableBuilder(names, np.empty(frame.shape, order="F"), reading)
        strings = {}
        for j, (series, dtype) in enumerate(zip(frame.get_columns(), dtypes, strict=True)):
            if dtype.is_nested() or dtype in (pl.Binary, pl.Object) or dtype == pl.Extension:
                builder.leave_out(j)
            elif names[j] in text_columns:
                builder.set_cells(j, _as_text(series))
            elif dtype == pl.String:
                strings[j] = series
            else:
                _set_typed(builder, j, series)
        _set_strings(builder, strings)
    for j, name in enumerate(names):
        if name[0] == "(" and name == unnamed_column(j) and np.isnan(builder.dense[:, j]).all():
            builder.left_out.append(j)
    return builder.table(named=named)


def _set_typed(builder: TableBuilder, j: int, series: pl.Series) -> None:
    dtype = series.dtype
    if dtype in (pl.Categorical, pl.Enum):
        # A factor stays one, even if its labels are numbers.
        builder.set_cells(j, series.cast(pl.String), as_labels=True)
    elif dtype == pl.Boolean or (dtype.is_temporal() and dtype != pl.Duration):
        builder.set_cells(j, series.cast(pl.String))
    elif dtype == pl.Duration:
        builder.dense[:, j] = series.dt.total_days(fractional=True).to_numpy()
        builder.reading.warnings.append(f"Column '{builder.names[j]}' was read as days.")
    else:
        builder.dense[:, j] = (series if dtype.is_float() else series.cast(pl.Float64)).to_numpy()
        if dtype.is_integer() and (np.abs(builder.dense[:, j]) >= LARGEST_EXACT).any():
            builder.set_cells(j, series.cast(pl.String))


def _as_text(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Duration:
        return series.dt.to_string()
    return (series.fill_nan(None) if series.dtype.is_float() else series).cast(pl.String)


def _set_strings(builder: TableBuilder, strings: dict[int, pl.Series]) -> None:
    n_rows = len(builder.dense)
    positions = list(strings)
    step = max(1, _BATCH_CELLS // max(n_rows, 1))
    for start in range(0, len(positions), step):
        batch = positions[start : start + step]
        values, plain = _plain_numbers(pl.concat([strings[j] for j in batch]), builder.reading)
        builder.dense.T[batch] = values.reshape(len(batch), n_rows)
        for index in np.flatnonzero(~plain.reshape(len(batch), n_rows).all(axis=1)):
            builder.set_cells(batch[index], strings[batch[index]])


def _plain_numbers(cells: pl.Series, reading: Reading) -> tuple[Floats, Bools]:
    """The cells as numbers, and which of them are so plain that `meaning_of` need not look."""
    options = reading.options
    texts = cells
    if (options.decimal or reading.usual_decimal) == ",":
        texts = cells.str.replace(".", "point", literal=True).str.replace(",", ".", literal=True)
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        texts = texts.str.strip_chars()
        numbers = texts.cast(pl.Float64, strict=False)
    values = numbers.to_numpy()
    plain = np.abs(values) < LARGEST_EXACT
    gaps = np.flatnonzero(~plain)
    if len(gaps):
        missing = missing_labels(options).union(MISSING_NUMBERS)
        missing -= {"NA"} if options.keep_na else set()
        plain[gaps] = cells.gather(gaps).str.strip_chars().is_in(list(missing)).fill_null(True)
    led_by_zero = texts.str.starts_with("0").fill_null(False).to_numpy()
    is_code = (led_by_zero & (values >= 1)) | texts.str.starts_with("00").fill_null(
        False
    ).to_numpy()
    return values, plain & ~is_code
