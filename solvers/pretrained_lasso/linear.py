"""Many linear models applied to one design matrix, in which NaN is a value to fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net import Coefficients
from solvers.imputation import column_fills, filled, has_missing

# Rows are scored in blocks of about this many cells, which stay in the cache.
_BLOCK_CELLS = 30_000
_FEWEST_BLOCK_ROWS = 16


class Term(NamedTuple):
    """One stage's part of a task's model."""

    columns: Ints
    values: Floats
    intercept: Floats
    fills: Floats

    @classmethod
    def of(cls, model: Coefficients) -> "Term":
        used = model.values.any(axis=1)
        return cls(model.columns[used], model.values[used], model.intercept, model.fills[used])

    def times(self, share: float) -> "Term":
        return Term(self.columns, share * self.values, share * self.intercept, self.fills)


@dataclass(frozen=True)
class Linear:
    """A linear model for each task, on the columns that any of them uses.

    `values` is (tasks, columns, width) and `intercepts` is (tasks, width). Input groups have one
    more entry, at index -1, for groups unseen in training. `if_missing`, shaped like `values`, is
    what a missing value adds: each stage fills it with the mean of its own training rows.
    """

    columns: Ints
    values: Floats
    intercepts: Floats
    if_missing: Floats

    @classmethod
    def of_sums(cls, sums: Sequence[Sequence[Term]]) -> "Linear":
        columns = np.unique(np.concatenate([term.columns for terms in sums for term in terms]))
        intercepts = np.zeros((len(sums), len(sums[0][0].intercept)))
        values, if_missing = np.zeros((2, len(sums), len(columns), intercepts.shape[1]))
        for task, terms in enumerate(sums):
            for term in terms:
                places = columns.searchsorted(term.columns)
                values[task, places] += term.values
                if_missing[task, places] += term.values * term.fills[:, None]
                intercepts[task] += term.intercept
        return cls(columns, values, intercepts, if_missing)

    def link(self, x: Matrix, groups: Ints | None) -> Floats:
        """Each row's linear predictor: its group's, or else a column for each task."""
        eta = _product(x, self.columns, self.values, groups)
        if np.isnan(eta.sum()):
            used, every = x[:, self.columns], np.arange(len(self.columns))
            eta = _product(filled(used, np.zeros(len(every))), every, self.values, groups)
            eta += _product(_gaps(used), every, self.if_missing, groups)
        return eta + (self.intercepts[:, 0] if groups is None else self.intercepts[groups])


def _product(x: Matrix, columns: Ints, values: Floats, groups: Ints | None) -> Floats:
    eta = np.zeros((x.shape[0], len(values) if groups is None else values.shape[2]))
    if isinstance(x, csc_array):
        if groups is None:
            return x[:, columns] @ values[:, :, 0].T
        cells = x[:, columns].tocoo()
        np.add.at(eta, cells.row, cells.data[:, None] * values[groups[cells.row], cells.col])
        return eta
    row_cells = len(columns) * (1 if groups is None else values.shape[2])
    step = max(_BLOCK_CELLS // max(row_cells, 1), _FEWEST_BLOCK_ROWS)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        if groups is None:
            eta[rows] = x[rows, columns] @ values[:, :, 0].T
        else:
            eta[rows] = np.einsum("ij,ijk->ik", x[rows, columns], values[groups[rows]])
    return eta


def _gaps(x: Matrix) -> Matrix:
    if isinstance(x, csc_array):
        return csc_array((np.isnan(x.data).astype(float), x.indices, x.indptr), x.shape)
    return np.isnan(x).astype(float)


def column_spreads(x: Matrix) -> Floats:
    """Each column's standard deviation, over its known values."""
    if isinstance(x, csc_array):
        full = filled(x, column_fills(x, np.ones(x.shape[0]))) if has_missing(x) else x
        return np.sqrt(np.maximum((full * full).mean(axis=0) - full.mean(axis=0) ** 2, 0))
    spreads, step = np.empty(x.shape[1]), max(_BLOCK_CELLS // len(x), 1)
    for start in range(0, x.shape[1], step):
        block = x[:, start : start + step]
        spreads[start : start + step] = (np.nanstd if has_missing(block) else np.std)(block, axis=0)
    return spreads


def stacked_links(models: Sequence[Coefficients], x: Matrix, groups: Ints | None) -> Floats:
    """The linear predictors of several models, (models, rows, width), in one pass over `x`."""
    columns = np.unique(np.concatenate([model.support for model in models]))
    values = np.hstack([model.dense(x.shape[1])[columns] for model in models])
    eta = _product(x, columns, values.T[:, :, None], None)
    if np.isnan(eta.sum()):
        return np.stack([model.link(x, groups) for model in models])
    eta = eta.reshape(x.shape[0], len(models), -1).transpose(1, 0, 2)
    eta = np.add(eta, np.stack([model.intercept for model in models])[:, None], order="C")
    if groups is not None and len(models[0].group_effects):
        eta += np.stack([model.group_effects for model in models])[:, groups]
    return eta


def out_of_fold(links: Floats, folds: Ints) -> Floats:
    """From the links of the full fit and of each fold, that of the fit without each row."""
    return links[1 + folds, np.arange(len(folds))]
