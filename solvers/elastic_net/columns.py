"""The solver's copy of the features, followed by an indicator column for each intercept."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net.kernels.layout import FINER, add_row_products, coarsen, gather
from solvers.elastic_net.kernels.products import COARSE_BLOCK, SPARSE_COST
from solvers.elastic_net.kernels.structures import Coarse, Columns, Indices
from solvers.elastic_net.memory import padded, zeros
from solvers.elastic_net.model import LARGEST_VALUE
from solvers.errors import InvalidProblem
from solvers.imputation import filled
from solvers.progress import Progress
from solvers.threads import parallel_map

NO_COARSE = Coarse(np.zeros((0, 0, 0, 0), np.int8), np.zeros(0), np.zeros(0))
_CHUNK_VALUES = 500_000
# With fewer features or rows, steps are few or find their columns in the cache: no rounded copy.
_FEWEST_TO_ROUND = 1500


@dataclass(frozen=True)
class Computed:
    """A dense matrix with no missing value, that is made a few `columns` at a time, never whole."""

    shape: tuple[int, int]
    columns: Callable[[slice], Floats]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Table:
    """The columns less `centre`. `moments` has each fold's weighted sums and sums of squares."""

    columns: Columns
    compressed: sparse.csc_array | None
    coarse: Coarse
    centre: Floats
    moments: Floats

    def gram_pays(self) -> bool:
        width, (n_dense, n_rows) = self.moments.shape[2], self.columns.dense.shape
        if self.compressed is None:
            return width <= 2 * n_rows
        return n_dense == 0 and width**2 <= 2 * SPARSE_COST * self.compressed.nnz

    @cached_property
    def _by_rows(self) -> tuple[Ints, Indices, Floats]:
        x = sparse.csr_array(self.compressed)
        return x.indptr.astype(np.int64), x.indices.astype(np.uint32), x.data

    def add_gram(self, weights: Floats, rows: slice, out: Floats, progress: Progress) -> None:
        """Add the weighted products of the columns over some rows to `out`."""
        if self.compressed is not None:
            starts, columns, values = self._by_rows
            add_row_products(starts[rows.start :], columns, values, weights[rows], out)
            return
        count = len(self.columns.dense)
        step = max(4 * _CHUNK_VALUES // count, 1024)
        for at in range(rows.start, rows.stop, step):
            progress.check()
            span = slice(at, min(at + step, rows.stop))
            part = self.columns.dense[:, span]
            if (weights[span] != 1).any():
                part = part * np.sqrt(weights[span])
            out[:count, :count] += part @ part.T


def lay_out(
    x: Matrix | Computed,
    fills: Floats | None,
    order: Ints,
    weights: Floats,
    bounds: Ints,
    groups: Ints,
    n_intercepts: int,
    grams_fit: bool,
) -> Table:
    """Copy `x` with its gaps filled and its rows in `order`, which `weights` and `groups` have."""
    n, p = x.shape
    weighty = order[weights[:n] > 0]
    sample = weighty[(2 * np.arange(5) + 1) * len(weighty) // 10]
    moments = np.zeros((len(bounds) - 1, 2, padded(p + n_intercepts)))
    fold_of = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    if n_intercepts:
        cells = groups * (len(bounds) - 1) + fold_of
        sums = np.bincount(cells, weights[:n], n_intercepts * (len(bounds) - 1))
        moments[:, :, p : p + n_intercepts] = sums.reshape(n_intercepts, -1).T[:, None]

    parts, coarse = [], NO_COARSE
    rounded, unit = np.zeros((0, 0), np.int16), np.zeros(0)
    if not isinstance(x, np.ndarray | Computed):
        dense = np.zeros((0, len(weights)))
        features = sparse.csc_array(x if fills is None else filled(x, fills), dtype=float)
        centre = _typical(features[sample].toarray())
        features = features[order]
        features.sum_duplicates()
        counts = np.diff(features.indptr)
        centre *= counts == n  # any other column has a spread that is not far below its mean
        features.data -= np.repeat(centre, counts)
        by_fold = sparse.csr_array((weights[:n], (np.arange(n), fold_of)), (n, len(bounds) - 1))
        moments[:, 0, :p] = (features.T @ by_fold).toarray().T
        with np.errstate(over="ignore"):
            moments[:, 1, :p] = (features.power(2).T @ by_fold).toarray().T
        parts.append(features)
    else:
        few_intercepts = n_intercepts <= max(p // 4, 1)
        dense = zeros(p + n_intercepts * few_intercepts, len(weights))
        if len(dense) > p:
            dense[p + groups, np.arange(n)] = 1.0
        screened = (
            p >= COARSE_BLOCK and n * p > 100_000 and n < 1e6 and (p > 2 * n or not grams_fit)
        )
        source = x if isinstance(x, Computed) else _filled_columns(x, fills)
        if screened and min(n, p) >= _FEWEST_TO_ROUND:
            rounded = zeros(*dense.shape, dtype=np.int16)
            rounded[p:] = dense[p:]
        centre, coarse = _copy_dense(
            source, order, sample, weights, bounds, dense, rounded, moments, screened
        )
        if len(rounded):
            unit = np.append(coarse.unit / FINER, np.ones(len(dense) - p))
    if n_intercepts and len(dense) <= p:
        parts.append(sparse.csc_array((np.ones(n), (np.arange(n), groups)), (n, n_intercepts)))

    too_large = ~(moments[:, 1, :p].sum(axis=0) < n * LARGEST_VALUE**2) | ~(
        abs(centre) < LARGEST_VALUE
    )
    if too_large.any():
        raise InvalidProblem(
            f"Feature {too_large.argmax() + 1} has values that are infinite or beyond 1e100. "
            "Rescale or remove it.",
            "features",
        )
    if not parts:
        empty = np.zeros(0)
        columns = Columns(
            dense, rounded, unit, empty, np.zeros(0, np.uint32), np.zeros(1, np.int64), empty
        )
        return Table(columns, None, coarse, centre, moments)
    compressed = sparse.hstack(parts, format="csc")
    compressed.indices, compressed.indptr = sparse.safely_cast_index_arrays(compressed, np.int32)
    rows, starts = compressed.indices.view(np.uint32), compressed.indptr.astype(np.int64)
    columns = Columns(dense, rounded, unit, compressed.data, rows, starts, np.zeros(0))
    return Table(columns, compressed, coarse, centre, moments)


def _typical(sample: Floats) -> Floats:
    """A centre for each column. Unlike a mean, an outlier in a held-out row cannot move it."""
    return np.sort(sample, axis=0)[len(sample) // 2]


def _filled_columns(x: Floats, fills: Floats | None) -> Computed:
    def columns(span: slice) -> Floats:
        return x[:, span] if fills is None else filled(x[:, span], fills[span])

    return Computed(x.shape, columns)


def _copy_dense(
    x: Computed,
    order: Ints,
    sample: Ints,
    weights: Floats,
    bounds: Ints,
    dense: Floats,
    rounded: np.ndarray,
    moments: Floats,
    screened: bool,
) -> tuple[Floats, Coarse]:
    """Fill in `dense`, `rounded` and `moments`. Gives the centres, and a coarse copy if asked."""
    n, p = x.shape
    coarse, chunk = NO_COARSE, max(_CHUNK_VALUES // n, 1)
    step = chunk
    if screened:
        blocks = padded(p, COARSE_BLOCK) // COARSE_BLOCK
        codes = zeros(blocks, len(weights) // 2, COARSE_BLOCK, 2, dtype=np.int8)
        coarse, step = Coarse(codes, np.zeros(p), np.zeros(p)), padded(step // 4 + 1, COARSE_BLOCK)
    indices, centre = order.astype(np.uint32), np.empty(p)

    def copy(start: int) -> None:
        stop = min(start + step, p)
        for first in range(start, stop, chunk):
            span = slice(first, min(first + chunk, stop))
            source = np.ascontiguousarray(x.columns(span).T, dtype=float).view()
            source.flags.writeable = False  # as the caller's may be: one signature serves both
            centre[span] = _typical(source.T[sample])
            gather(source, indices, centre[span], weights, bounds, dense[span], moments, first)
        if coarse is not NO_COARSE:
            coarsen(dense, start, stop, coarse, rounded)

    parallel_map(copy, range(0, p, step))
    return centre, coarse
