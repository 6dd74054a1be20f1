"""Each fit's Gram matrix: that of all the rows, less that of the rows which it holds out."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.elastic_net.columns import Table
from solvers.elastic_net.memory import zeros
from solvers.progress import Progress
from solvers.threads import parallel_map

# How many are in memory when they are not kept: the sum, and two for each of two threads.
FEWEST_HELD = 5


class Grams:
    """Weighted sums of products, not centred. The folds' are made at once if they are to be kept.

    Otherwise each is made when asked for, which doubles the products but holds few matrices.
    """

    def __init__(
        self,
        table: Table,
        weights: Floats,
        bounds: Ints,
        folds: list[int],
        keep: bool,
        progress: Progress,
    ) -> None:
        self._table, self._weights, self._bounds = table, weights, bounds
        self._folds, self._progress = folds, progress
        self.are_kept = keep
        n, width = bounds[-1], table.moments.shape[2]
        by_fold = keep and bool(folds)
        spans = list(map(self._span, folds)) if by_fold else [slice(0, n // 2), slice(n // 2, n)]
        sums = zeros(1 + len(spans), width, width)
        each: Callable[..., Iterable[Any]] = parallel_map if n * width**2 > 1e7 else map
        list(each(lambda at: self._add(spans[at], sums[1 + at]), range(len(spans))))
        sums[1:].sum(axis=0, out=sums[0])
        self._sums = sums if by_fold else sums[:1].copy()
        # If one fold holds nearly all of a column, what subtraction leaves is rounding error.
        squares = table.moments[:, 1]
        shared = np.count_nonzero(squares, axis=0) > 1
        self._dominant = ((squares > 0.9999 * squares.sum(axis=0)) & shared).any(axis=1)
        if by_fold:
            list(each(lambda at: self._leave_out(folds[at], sums[1 + at]), range(len(folds))))

    def of(self, fits: Ints) -> Floats:
        """Those of a run of fits, for the caller to change. If kept, ask only once."""
        if self.are_kept:
            at = 1 + self._folds.index(fits[0] - 1) if fits[0] else 0
            return self._sums[at : at + len(fits)]
        out = zeros(len(fits), *self._sums.shape[1:])
        for fit, own in zip(fits, out, strict=True):
            if fit:
                self._add(self._span(fit - 1), own)
                self._leave_out(fit - 1, own)
            else:
                own[:] = self._sums[0]
        return out

    def _span(self, fold: int) -> slice:
        return slice(self._bounds[fold], self._bounds[fold + 1])

    def _add(self, rows: slice, out: Floats) -> None:
        self._table.add_gram(self._weights, rows, out, self._progress)

    def _leave_out(self, fold: int, own: Floats) -> None:
        """Turn a fold's `own` sums into those of the other rows."""
        if self._dominant[fold]:
            own[:] = 0.0
            self._add(slice(0, self._bounds[fold]), own)
            self._add(slice(self._bounds[fold + 1], self._bounds[-1]), own)
        else:
            np.subtract(self._sums[0], own, out=own)
