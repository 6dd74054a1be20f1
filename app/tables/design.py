"""From features to the columns of a design matrix."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator
from scipy.sparse import csc_array, hstack

from app.kinds.stored import Stored
from app.problems import Problem, suggestion
from app.tables.labels import Levels
from app.tables.rows import Rows
from solvers.arrays import Floats, Ints, Matrix

MOST_DESIGN_COLUMNS = 2_000_000
# Up to this many cells, a dense design is quicker to build and use than a sparse one.
MOST_SMALL_CELLS = 200_000
# A design with this many columns for each value in a row is smaller and faster when sparse.
_SPARSE_RATIO = 5
_FEWEST_SPARSE_COLUMNS = 50


class _Entries(NamedTuple):
    """A term's columns, of which each row has a value in one. NaN stands for all of them."""

    columns: Ints
    values: Floats
    width: int


class DesignColumns(Stored):
    """The main effects in the order of `features`, then the interactions."""

    # Also the order of the values in an unnamed row.
    features: list[str]
    # The features that are categories.
    levels: dict[str, Levels]
    # The features that are only in interactions, or that the kind reads for itself.
    no_main_effect: list[str]
    interactions: list[list[str]]

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        features = set(self.features)
        used = {*self.levels, *self.no_main_effect}.union(*self.interactions)
        if len(features) < len(self.features) or not used <= features:
            raise ValueError("the features and their terms do not agree")
        if not all(self.interactions) or not all(each.names for each in self.levels.values()):
            raise ValueError("a term is empty")
        if self.width > MOST_DESIGN_COLUMNS:
            raise ValueError("the design has too many columns")
        return self

    @cached_property
    def width(self) -> int:
        extra = sum(self._width(name) - 1 for name in self._main_categories)
        return len(self._main) + extra + sum(map(self._term_width, self.interactions))

    @cached_property
    def names(self) -> list[str]:
        """Such as `age`, `sex[male]` and `age:sex[male]`."""
        if self._is_plain:
            return self._main
        terms = [*([name] for name in self._main), *self.interactions]
        return [":".join(parts) for term in terms for parts in product(*map(self._names, term))]

    @cached_property
    def spans(self) -> dict[str, range]:
        """The design columns of each term: a feature's main effect, or an interaction `a:b`."""
        terms = [*self._main, *map(":".join, self.interactions)]
        starts = self._starts.tolist()
        return dict(zip(terms, map(range, starts, starts[1:]), strict=True))

    def columns_of(self, name: str, field: str) -> range:
        """The design columns that a user means by a feature, a term or one design column."""
        if name in self.spans:
            return self.spans[name]
        if name in self._positions:
            return range(self._positions[name], self._positions[name] + 1)
        hint = suggestion(name, [*self.spans, *self.names])
        raise Problem(f"'{name}' in `{field}` is not a feature.{hint}", field=field, column=name)

    @cached_property
    def encoded(self) -> list[str]:
        """The features that some design column is made from."""
        unused = set(self.no_main_effect).difference(*self.interactions)
        return [name for name in self.features if name not in unused] if unused else self.features

    @cached_property
    def number_features(self) -> list[str]:
        """The main effects that are copied as they are."""
        return [name for name in self._main if name not in self.levels]

    @cached_property
    def is_mostly_zeros(self) -> bool:
        """Whether categories with many levels call for a sparse design."""
        values_in_row = len(self._main) + len(self.interactions)
        return self.width >= max(_FEWEST_SPARSE_COLUMNS, _SPARSE_RATIO * values_in_row)

    def matrix(self, rows: Rows, codes: Mapping[str, Ints], sparse: bool) -> Matrix:
        """The design, with NaN where a value is missing. `codes` are those of the categories."""
        table = rows.table
        names = self.number_features
        positions = np.fromiter(map(table.positions.__getitem__, names), np.int64, len(names))
        if sparse:
            return self._sparse_matrix(rows, codes, positions)
        if self._is_plain:
            return table.gather(positions, rows.kept)
        x = np.zeros((rows.n_rows, self.width), order="F")
        table.copy_into(x, self._number_columns, positions, rows.kept)
        for start, (columns, values, width) in self._built_terms(rows, codes):
            if width == 1:
                x[:, start] = values
            else:
                x[np.arange(rows.n_rows), start + columns] = values
                x[np.isnan(values), start : start + width] = np.nan
        return x

    def _sparse_matrix(self, rows: Rows, codes: Mapping[str, Ints], positions: Ints) -> csc_array:
        table = rows.table
        is_dense = positions < table.n_dense
        pieces = [csc_array(table.gather(positions[is_dense], rows.kept))]
        targets = [self._number_columns[is_dense]]
        if not is_dense.all():
            stored = table.sparse()[:, positions[~is_dense] - table.n_dense]
            pieces.append(stored if rows.kept is None else stored[rows.kept])
            targets.append(self._number_columns[~is_dense])
        for start, entries in self._built_terms(rows, codes):
            pieces.append(_as_sparse(entries))
            targets.append(np.arange(start, start + entries.width))
        pieces = [piece for piece in pieces if piece.shape[1]]
        x = pieces[0] if len(pieces) == 1 else hstack(pieces, format="csc")
        order = np.concatenate(targets)
        if (np.diff(order) < 0).any():
            x = x[:, np.argsort(order)]
        x.sort_indices()
        indexes = x.indices.astype(np.int32, copy=False), x.indptr.astype(np.int32, copy=False)
        return csc_array((x.data, *indexes), x.shape)

    def _built_terms(self, rows: Rows, codes: Mapping[str, Ints]) -> Iterator[tuple[int, _Entries]]:
        """The first column and the entries of each term that is not a plain copy."""
        factors = {name: self._indicators(name, codes[name]) for name in self.levels}
        for name, start in self._category_starts.items():
            yield start, factors[name]
        for term, start in zip(self.interactions, self._starts[len(self._main) :], strict=False):
            columns, values, width = np.zeros(rows.n_rows, np.int64), np.ones(rows.n_rows), 1
            for name in term:
                if name not in factors:
                    numbers = rows.numbers(name, blank_ok=True)
                    factors[name] = _Entries(np.zeros(1, np.int64), numbers, 1)
                factor = factors[name]
                columns = columns * factor.width + factor.columns
                with np.errstate(over="ignore", invalid="ignore"):
                    values = values * factor.values
                rows.refuse(name, np.isinf(values), f"It makes '{':'.join(term)}' overflow.")
                width *= factor.width
            yield start, _Entries(columns, values, width)

    def _indicators(self, name: str, codes: Ints) -> _Entries:
        if len(self.levels[name].names) == 2:
            return _Entries(np.zeros(1, np.int64), np.array([0, 1, np.nan])[codes], 1)
        return _Entries(np.maximum(codes, 0), np.where(codes < 0, np.nan, 1), self._width(name))

    def _names(self, name: str) -> list[str]:
        if name not in self.levels:
            return [name]
        return [f"{name}[{level}]" for level in self.levels[name].names[-self._width(name) :]]

    def _width(self, name: str) -> int:
        count = len(self.levels[name].names) if name in self.levels else 1
        return 1 if count == 2 else count

    def _term_width(self, term: list[str]) -> int:
        return math.prod(map(self._width, term))

    @cached_property
    def _is_plain(self) -> bool:
        return not self.levels and not self.interactions

    @cached_property
    def _main(self) -> list[str]:
        absent = set(self.no_main_effect)
        return [name for name in self.features if name not in absent] if absent else self.features

    @cached_property
    def _main_categories(self) -> dict[str, int]:
        """Each one's position among the main effects."""
        if not self.levels:
            return {}
        return {name: j for j, name in enumerate(self._main) if name in self.levels}

    @cached_property
    def _starts(self) -> Ints:
        """Each term's first column, then the width."""
        widths = np.ones(len(self._main) + len(self.interactions) + 1, np.int64)
        widths[0] = 0
        for name, j in self._main_categories.items():
            widths[j + 1] = self._width(name)
        widths[len(self._main) + 1 :] = list(map(self._term_width, self.interactions))
        return widths.cumsum()

    @cached_property
    def _category_starts(self) -> dict[str, int]:
        return {name: int(self._starts[j]) for name, j in self._main_categories.items()}

    @cached_property
    def _number_columns(self) -> Ints:
        return np.delete(self._starts[: len(self._main)], list(self._main_categories.values()))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}


def _as_sparse(entries: _Entries) -> csc_array:
    values, width = entries.values, entries.width
    blank = np.flatnonzero(np.isnan(values))
    known = np.flatnonzero(np.abs(values) > 0)
    columns = np.broadcast_to(entries.columns, values.shape)[known]
    places = (
        np.concatenate([known, np.repeat(blank, width)]),
        np.concatenate([columns, np.tile(np.arange(width), len(blank))]),
    )
    data = np.concatenate([values[known], np.full(len(blank) * width, np.nan)])
    return csc_array((data, places), (len(values), width))
