"""The training rows as the kernels read them: draws of the noisy columns, ranks of the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats, Ints, Matrix, as_dense
from solvers.gbev.posterior import Posterior, random_shifts, sobol_points
from solvers.gbev.settings import Settings
from solvers.gbev.sparse import Sparse
from solvers.progress import Progress
from solvers.threads import thread_count

# Rows are padded to a multiple of this, so that vectorised loops have no slow remainder.
_LANES = 64
_ROWS_AT_A_TIME = 256
_VALUES_KEPT = 8_000_000
# A column with at most this share of values that are not zero is held sparse, however it came.
_SPARSE_SHARE = 0.1


def draws_kept(n_rows: int, n_noisy: int, settings: Settings) -> int:
    """How many draws a row keeps, a power of two. Each round takes `mc` of them."""
    # Under the likelihood every round updates every draw, so each one costs time as well as memory.
    most = 64 if settings.logistic else 256
    affordable = min(most, max(32, _VALUES_KEPT // (n_rows * n_noisy)))
    return max(1 << affordable.bit_length() - 1, 1 << (2 * settings.mc - 1).bit_length())


class Design:
    """`x`, `line`, `noisy` and `sparse` for `growing`, and the way back from their cuts."""

    def __init__(
        self,
        posterior: Posterior,
        exact: Matrix,
        settings: Settings,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        n, _, d = posterior.means.shape
        varies = np.einsum("gkjj->j", posterior.covariances) > 0
        self.noisy = np.append(varies, np.zeros(exact.shape[1], bool))
        self.n_draws = draws_kept(n, d, settings) if varies.any() else 1
        counts = _count_nonzero(exact)
        is_sparse = np.append(np.zeros(d, bool), counts <= _SPARSE_SHARE * n)
        heights = np.where(self.noisy, self.n_draws, ~is_sparse)
        self.line = np.where(is_sparse, -1, np.cumsum(heights) - heights)
        n_lines, n_spare = int(heights.sum()), settings.n_splits * bool(is_sparse.any())
        self._spare: SimpleQueue[int] = SimpleQueue()
        for thread in range(thread_count()):
            self._spare.put(n_lines + thread * n_spare)
        self.x = np.zeros((n_lines + thread_count() * n_spare, n + -n % _LANES), np.float32)

        # Draws go on a scale from 0 to 1, where single precision is enough. Wild values are pulled
        # in, or most cut points would fall in the void between them and the rest.
        self._low, high = posterior.limits()
        self._unit = high - self._low
        variances = np.einsum("gkjj->gkj", posterior.covariances)[posterior.pattern]
        # Each noisy column's typical standard deviation given W, on that scale.
        self.uncertainty = np.sqrt(np.einsum("ik,ikj->j", posterior.shares, variances.clip(0)) / n)
        self.uncertainty[varies] /= self._unit[varies]
        points = sobol_points(d, self.n_draws)
        for start in range(0, n, _ROWS_AT_A_TIME):
            progress.check()
            rows = slice(start, min(n, start + _ROWS_AT_A_TIME))
            draws = posterior.draws(points, rows, random_shifts(rows.stop - start, d, rng))
            for j in np.flatnonzero(varies).tolist():
                scaled = ((draws[j] - self._low[j]) / self._unit[j]).clip(0, 1)
                self.x[self.line[j] : self.line[j] + self.n_draws, rows] = scaled.T

        self._levels: dict[int, Floats] = {}
        starts = np.cumsum([0] * (d + 1) + (counts * is_sparse[d:]).tolist(), dtype=np.uint64)
        ranks, zeros = (np.zeros(size, np.float32) for size in (starts[-1], len(self.line)))
        self.sparse = Sparse(starts, np.zeros(starts[-1], np.uint32), ranks, zeros)
        for j in np.flatnonzero(~self.noisy).tolist():
            progress.check()
            if is_sparse[j]:
                own = slice(starts[j], starts[j + 1])
                self.sparse.rows[own], values = _nonzero(exact, j - d)
                self._levels[j], found = np.unique(np.append(values, 0.0), return_inverse=True)
                ranks[own], zeros[j] = found[:-1], found[-1]
                continue
            column = posterior.means[:, 0, j] if j < d else as_dense(exact[:, j - d])
            self._levels[j], self.x[self.line[j], :n] = np.unique(column, return_inverse=True)

    @contextmanager
    def spare_lines(self) -> Iterator[int]:
        """Lend the lines of `x`, from this one on, where a tree spells out its sparse columns."""
        first = self._spare.get()
        try:
            yield first
        finally:
            self._spare.put(first)

    def padded(self, values: Floats) -> np.ndarray:
        """A value for each row, as the kernels read it."""
        return np.pad(values.astype(np.float32), (0, self.x.shape[1] - len(values)))

    def original_cuts(self, feature: Ints, cut: Floats) -> Floats:
        """The cuts in their columns' own units."""
        original = np.zeros_like(cut)
        for j in np.unique(feature[feature >= 0]).tolist():
            here = feature == j
            if self.noisy[j]:
                original[here] = self._low[j] + self._unit[j] * cut[here]
                continue
            levels, rank = self._levels[j], cut[here].astype(np.int64)
            below, above = levels[rank], levels[rank + 1]
            between = below + (cut[here] - rank) * (above - below)
            original[here] = np.where(between < above, between, below)
        return original


def _count_nonzero(x: Matrix) -> Ints:
    return x.count_nonzero(axis=0) if isinstance(x, csc_array) else np.count_nonzero(x, axis=0)


def _nonzero(x: Matrix, j: int) -> tuple[np.ndarray, Floats]:
    """The rows and the values of a column's entries that are not zero."""
    if isinstance(x, csc_array):
        own = slice(x.indptr[j], x.indptr[j + 1])
        rows, values = x.indices[own], x.data[own]
    else:
        rows, values = np.arange(len(x)), x[:, j]
    return rows[values != 0], values[values != 0]
