"""One set of rows, prepared once for all the problems and folds that are fitted on it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net.columns import Table, lay_out
from solvers.elastic_net.kernels.structures import Design
from solvers.elastic_net.memory import CACHE_BYTES, padded, zeros
from solvers.elastic_net.model import Settings, checked_weights
from solvers.imputation import column_fills, filled, has_missing
from solvers.progress import SILENT, Progress
from solvers.threads import parallel_map

_NO_GRAM = np.zeros((0, 0))


@dataclass(frozen=True)
class Training:
    """The columns as one fit sees them, with each feature's mean and the scale of its penalty."""

    table: Table
    design: Design
    means: Floats
    spread: Floats


class Rows:
    """The rows in order of their folds. Fit 0 is the full fit, and fit 1 + f leaves out fold f."""

    def __init__(
        self,
        x: Matrix,
        settings: Settings,
        weights: Floats | None = None,
        folds: Ints | None = None,
        groups: Ints | None = None,
        progress: Progress = SILENT,
    ) -> None:
        self.settings = settings
        self.n_rows, self.n_features = x.shape
        folds = np.zeros(self.n_rows, np.int64) if folds is None else folds
        self.order = np.argsort(folds, kind="stable")
        self.bounds = np.concatenate([[0], np.cumsum(np.bincount(folds))])
        self._given_weights = checked_weights(weights, self.n_rows)
        self.weights = self.arranged(self._given_weights[:, None])[0]
        self.fold_weights = np.bincount(folds, self._given_weights)
        # A fold can be held out if it has rows, and leaves some weight to train on.
        weighty = self.fold_weights > 0
        usable = (np.diff(self.bounds) > 0) & (weighty.sum() - weighty > 0)
        self.folds: list[int] = np.flatnonzero(usable).tolist()

        self.has_groups = groups is not None
        self.groups = np.zeros(self.n_rows, np.int64) if groups is None else groups[self.order]
        has_intercept = self.has_groups or (settings.intercept and settings.family != "cox")
        self.n_intercepts = int(self.groups.max()) + 1 if has_intercept else 0
        self._centred = has_intercept or settings.family == "cox"
        lower, upper = settings.lower_limits, settings.upper_limits
        self.lower = np.full(self.n_features, -np.inf) if lower is None else np.array(lower, float)
        self.upper = np.full(self.n_features, np.inf) if upper is None else np.array(upper, float)

        self._x = x
        self._trainings: dict[int, Training] = {}
        self._table = None if has_missing(x) else self._lay_out(x)
        self.width = padded(self.n_features + self.n_intercepts)
        stored = x.nnz if sparse.issparse(x) else x.size
        fits = [0, *(1 + fold for fold in self.folds)]
        budget = (CACHE_BYTES + 4 * stored) // (8 * len(fits))
        progress.check()

        grams = {}
        if self._table is not None and settings.least_squares and self.width**2 <= budget:
            grams = self._grams(self._table, progress)
        each = self.n_rows + 4 * self.width + (stored if self._table is None else 0)
        if grams or each <= budget:
            prepare = parallel_map if self.width**2 * bool(grams) + each > 50_000 else map
            trainings = prepare(lambda fit: self._training(fit, grams.get(fit)), fits)
            self._trainings = dict(zip(fits, trainings, strict=True))

    def arranged(self, values: Floats) -> Floats:
        """From (..., rows, width) in the caller's order to (..., width, padded rows) in ours."""
        out = zeros(*values.shape[:-2], values.shape[-1], padded(self.n_rows))
        out[..., : self.n_rows] = np.take(values, self.order, axis=-2).swapaxes(-1, -2)
        return out

    def held_out(self, fold: int) -> slice:
        return slice(self.bounds[fold], self.bounds[fold + 1])

    def training(self, fit: int) -> Training:
        return self._trainings.get(fit) or self._training(fit, None)

    def _lay_out(self, x: Matrix) -> Table:
        return lay_out(
            x,
            self.order,
            self.weights,
            self.bounds,
            self.groups,
            self.n_intercepts,
            self.settings.least_squares,
        )

    def _grams(self, table: Table, progress: Progress) -> dict[int, Floats]:
        """Each fit's uncentred Gram matrix, if a product with it beats a pass over the rows."""
        if not table.gram_pays():
            return {}

        def block(span: tuple[int, int]) -> Floats:
            return table.gram(self.weights, *span, progress)

        spans = list(pairwise(self.bounds))
        each = parallel_map if self.n_rows * self.width**2 > 2e6 else map
        blocks = list(each(block, spans if len(spans) > 1 else _halves(self.n_rows)))
        whole = blocks[0].copy()
        for other in blocks[1:]:
            whole += other
        grams = {0: whole}
        for fold in self.folds:
            rest = np.subtract(whole, blocks[fold], out=blocks[fold])
            # If one fold holds nearly all of a column, what subtraction leaves is rounding error.
            lost = (rest.diagonal() < 1e-4 * whole.diagonal()) & (rest.diagonal() != 0)
            lost |= (rest.diagonal() == 0) & (np.delete(table.moments[:, 1], fold, 1).any(axis=1))
            if lost.any():
                start, end = spans[fold]
                rest[:] = block((0, start)) + block((end, self.n_rows))
            grams[1 + fold] = rest
        return grams

    def _training(self, fit: int, gram: Floats | None) -> Training:
        weights = zeros(len(self.weights))
        weights[:] = self.weights
        included = np.ones(len(self.fold_weights))
        if fit:
            weights[self.held_out(fit - 1)] = included[fit - 1] = 0.0
        table = self._table
        if table is None:
            given_order = np.empty(self.n_rows)
            given_order[self.order] = weights[: self.n_rows]
            table = self._lay_out(filled(self._x, column_fills(self._x, given_order)))
        total = weights.sum()
        weights /= total

        p = self.n_features
        first, second = (
            (table.moments.reshape(-1, len(included)) @ (included / total)).reshape(-1, 2).T
        )
        means = table.centre + first[:p]
        variance = second[:p] - first[:p] ** 2
        varies = (variance > 1e-12 * second[:p]) & (variance > (1e-13 * means) ** 2)
        deviation = np.sqrt(variance * varies)
        shift, norm = np.zeros(self.width), np.sqrt(second)
        shift[:p] = first[:p] if self._centred else -table.centre
        norm[:p] = deviation if self._centred else np.hypot(deviation, means) * varies
        if gram is not None:
            gram /= total
            half = first - shift / 2
            gram -= np.array([shift, half]).T @ np.array([half, shift])
        columns = table.columns._replace(mean=shift)
        design = Design(columns, weights, norm, first.copy(), _NO_GRAM if gram is None else gram, p)
        spread = deviation if self.settings.standardize else varies.astype(float)
        return Training(table, design, means, spread)


def _halves(count: int) -> list[tuple[int, int]]:
    return [(0, count // 2), (count // 2, count)]
