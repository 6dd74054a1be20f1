"""A table of typed columns, in memory or read on demand from stored parts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
import orjson
from scipy.sparse import csc_array

from app.tables.labels import ColumnType, canonical
from app.tables.summary import Summary, summarise
from solvers.arrays import Floats, Ints, Matrix
from solvers.threads import parallel_map

Buffer: TypeAlias = bytes | bytearray | memoryview

# Dense columns are stored in blocks of about this size: few reads for all, a short one for one.
_BLOCK_BYTES = 4 << 20
# The columns with a role, which a fit reads several times, are usually in the first and last.
_KEPT_BLOCKS = 2


class Table:
    """Dense columns, then any sparse ones.

    Every cell is a float, NaN if missing. Booleans are 0 and 1. Text and dates are codes: positions
    in the column's `levels`, which are canonical labels in code-point order.
    """

    def __init__(
        self,
        names: list[str],
        dense: Floats,
        types: Mapping[str, ColumnType] | None = None,
        levels: Mapping[str, list[str]] | None = None,
        sparse: csc_array | None = None,
        *,
        named: bool = True,
        omits_zeros: bool = False,
        read_as_missing: Sequence[str] = (),
    ) -> None:
        self.names = names
        self.n_rows, self.n_dense = dense.shape
        # The columns that are not numbers.
        self.types = types or {}
        # False for rows posted as arrays, whose columns are known only by their order.
        self.named = named
        # True for a format that cannot tell an absent column from a column of zeros.
        self.omits_zeros = omits_zeros
        # The cells, beside blanks, that the reader took as missing in every column.
        self.read_as_missing = read_as_missing
        self._dense, self._levels, self._sparse = dense, levels or {}, sparse
        # The last design made from it, and what decided that design: see `TrainingRows.design`.
        self.last_design: tuple[Any, Matrix] | None = None

    @staticmethod
    def from_columns(columns: Mapping[str, Any]) -> "Table":
        """From arrays of numbers, booleans or labels, in which NaN and None are missing."""
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        dense = np.empty((len(next(iter(arrays.values()), ())), len(arrays)), order="F")
        types: dict[str, ColumnType] = {}
        levels = {}
        for j, (name, values) in enumerate(arrays.items()):
            if values.dtype.kind in "OU":
                dense[:, j], levels[name] = coded(values.tolist())
                types[name] = "text"
            else:
                dense[:, j] = values
                if values.dtype.kind == "b":
                    types[name] = "boolean"
        return Table(list(arrays), dense, types, levels)

    @staticmethod
    def from_parts(layout: Mapping[str, Any], read: Callable[[str], Buffer]) -> "Table":
        """The table that gave this `layout`. `read` fetches one of its `parts` when needed."""
        return _StoredTable(layout, read)

    def layout(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "n_rows": self.n_rows,
            "n_dense": self.n_dense,
            "types": self.types,
            "omits_zeros": self.omits_zeros,
            "read_as_missing": self.read_as_missing,
            "block_width": self._block_width,
        }

    def parts(self) -> Iterator[tuple[str, Buffer]]:
        yield "summary", self.summary.to_bytes()
        for start in range(0, self.n_dense, self._block_width):
            block = self._dense[:, start : start + self._block_width]
            yield f"dense/{start // self._block_width}", _bytes_of(block, "<f8")
        for name, levels in self._levels.items():
            yield f"levels/{self.positions[name]}", orjson.dumps(levels)
        if self._sparse is not None:
            yield "sparse/starts", _bytes_of(self._sparse.indptr, "<i4")
            yield "sparse/rows", _bytes_of(self._sparse.indices, "<i4")
            yield "sparse/values", _bytes_of(self._sparse.data, "<f8")

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def summary(self) -> Summary:
        return self._summarise()

    @property
    def is_sparse(self) -> bool:
        return self.n_dense < len(self.names)

    def type_of(self, name: str) -> ColumnType:
        return self.types.get(name, "number")

    def is_coded(self, name: str) -> bool:
        return self.types.get(name) in ("text", "date")

    def levels(self, name: str) -> list[str]:
        return self._levels[name]

    def sparse(self) -> csc_array:
        """The columns after the first `n_dense`."""
        return self._sparse

    def column(self, name: str) -> Floats:
        """One column's cells, not to be written to."""
        j = self.positions[name]
        if j < self.n_dense:
            return self._dense_column(j)
        return self.sparse()[:, [j - self.n_dense]].toarray()[:, 0]

    def gather(self, positions: Ints, rows: Ints | None = None) -> Floats:
        """A new Fortran-order matrix of these columns and rows."""
        if self.is_sparse or rows is not None:
            return self._gathered(positions, rows)
        return self._dense.T[positions].T

    def copy_into(self, out: Floats, targets: Ints, positions: Ints, rows: Ints | None) -> None:
        """Set the columns `targets` of `out` to the columns at `positions`."""
        is_dense = positions < self.n_dense
        if not is_dense.all():
            sparse = self.sparse()[:, positions[~is_dense] - self.n_dense]
            out[:, targets[~is_dense]] = (sparse if rows is None else sparse[rows]).toarray()
            targets, positions = targets[is_dense], positions[is_dense]
        if self.n_dense <= self._block_width and rows is None:
            # The usual posted rows, for which finding the blocks would be most of the work.
            if len(positions):
                out.T[targets] = self._block(0).T[positions]
            return
        blocks, within = np.divmod(positions, self._block_width)

        def copy(index: int) -> None:
            block = self._block(index)
            source, target = _as_slice(within[blocks == index]), _as_slice(targets[blocks == index])
            columns = block.T[source]
            out.T[target] = columns if rows is None else columns.take(rows, axis=1)

        parallel_map(copy, np.unique(blocks))

    def renamed(self, names: list[str]) -> "Table":
        """The same cells under other names."""
        types = {names[self.positions[old]]: kind for old, kind in self.types.items()}
        levels = {names[self.positions[old]]: labels for old, labels in self._levels.items()}
        return Table(
            names, self._dense, types, levels, self._sparse, read_as_missing=self.read_as_missing
        )

    def with_zeros(self, names: Sequence[str]) -> "Table":
        """With more sparse columns, all zero."""
        old = self.sparse()
        starts = np.pad(old.indptr, (0, len(names)), "edge")
        sparse = csc_array((old.data, old.indices, starts), (self.n_rows, len(starts) - 1))
        levels = {name: self.levels(name) for name in self.types if self.is_coded(name)}
        dense = self.gather(np.arange(self.n_dense))
        return Table([*self.names, *names], dense, self.types, levels, sparse)

    @cached_property
    def _block_width(self) -> int:
        return max(1, _BLOCK_BYTES // (8 * max(self.n_rows, 1)))

    def _block(self, index: int) -> Floats:
        return self._dense[:, index * self._block_width : (index + 1) * self._block_width]

    def _dense_column(self, j: int) -> Floats:
        return self._dense[:, j]

    def _gathered(self, positions: Ints, rows: Ints | None) -> Floats:
        out = np.empty((self.n_rows if rows is None else len(rows), len(positions)), order="F")
        self.copy_into(out, np.arange(len(positions)), positions, rows)
        return out

    def _summarise(self) -> Summary:
        return summarise(self.names, self._dense, self._sparse, self.types, self._levels)


class _StoredTable(Table):
    def __init__(self, layout: Mapping[str, Any], read: Callable[[str], Buffer]) -> None:
        shape = np.empty((layout["n_rows"], 0))
        super().__init__(layout["names"], shape, layout["types"], omits_zeros=layout["omits_zeros"])
        self.n_dense = layout["n_dense"]
        self.read_as_missing = layout["read_as_missing"]
        self._block_width = layout["block_width"]
        self._read = read
        self._read_block = lru_cache(_KEPT_BLOCKS)(read)

    def levels(self, name: str) -> list[str]:
        return orjson.loads(self._read(f"levels/{self.positions[name]}"))

    def sparse(self) -> csc_array:
        if self._sparse is None:
            values = np.frombuffer(self._read("sparse/values"), "<f8")
            rows = np.frombuffer(self._read("sparse/rows"), "<i4")
            starts = np.frombuffer(self._read("sparse/starts"), "<i4")
            self._sparse = csc_array((values, rows, starts), (self.n_rows, len(starts) - 1))
        return self._sparse

    def gather(self, positions: Ints, rows: Ints | None = None) -> Floats:
        return self._gathered(positions, rows)

    def _block(self, index: int) -> Floats:
        return np.frombuffer(self._read_block(f"dense/{index}"), "<f8").reshape(-1, self.n_rows).T

    def _dense_column(self, j: int) -> Floats:
        index, within = divmod(j, self._block_width)
        return self._block(index)[:, within]

    def _summarise(self) -> Summary:
        return Summary.from_bytes(bytes(self._read("summary")))


def coded(cells: Sequence[Any]) -> tuple[Floats, list[str]]:
    """Labels as codes and levels. None is missing."""
    names = {cell: canonical(cell) for cell in set(cells) if cell is not None}
    levels = sorted(set(names.values()))
    code_of = {name: code for code, name in enumerate(levels)}
    codes = {cell: code_of[name] for cell, name in names.items()}
    return np.array([codes.get(cell, np.nan) for cell in cells], float), levels


def _bytes_of(array: np.ndarray, dtype: str) -> memoryview:
    return array.astype(dtype, copy=False).ravel(order="F").view(np.uint8).data


def _as_slice(indexes: Ints) -> slice | Ints:
    """A run of indexes as a slice, which numpy copies from without a temporary."""
    return slice(indexes[0], indexes[-1] + 1) if (np.diff(indexes) == 1).all() else indexes
