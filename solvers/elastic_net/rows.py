"""One set of rows, prepared once for all the problems and folds that are fitted on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net.columns import Computed, Table, lay_out
from solvers.elastic_net.grams import FEWEST_HELD, Grams
from solvers.elastic_net.kernels.layout import centre_grams
from solvers.elastic_net.kernels.structures import Design
from solvers.elastic_net.memory import CACHE_BYTES, padded, zeros
from solvers.elastic_net.model import Settings, checked_weights
from solvers.imputation import column_fills, has_missing
from solvers.progress import SILENT, Progress
from solvers.threads import parallel_map

Value = TypeVar("Value")

# Up to this many values, Python takes longer than a fit, and all folds go to the kernels together.
_SMALL = 60_000
_MANY_ROWS = 50_000


@dataclass(frozen=True)
class Training:
    """The columns as each of some `fits` sees them. Every array has a row for each fit.

    `spread` is the scale of a feature's penalty, and `spans` are the held-out rows.
    """

    fits: Ints
    table: Table
    design: Design
    means: Floats
    spread: Floats
    spans: Ints
    totals: Floats  # of the weights before they were scaled


class Rows:
    """The rows in order of their folds. Fit 0 is the full fit, and fit 1 + f leaves out fold f."""

    def __init__(
        self,
        x: Matrix | Computed,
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
        weights = checked_weights(weights, self.n_rows)
        self.weights = self.arranged(weights[:, None])[0]
        self.fold_weights = np.bincount(folds, weights)
        # Holding out a fold must leave some weight to train on.
        usable = (np.diff(self.bounds) > 0) & (np.count_nonzero(self.fold_weights) > 1)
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
        incomplete = not isinstance(x, Computed) and has_missing(x)
        self.width = padded(self.n_features + self.n_intercepts)
        self.stored_values = stored = x.size  # of a sparse matrix, its stored values
        budget = (CACHE_BYTES + 4 * stored) // (8 * (1 + len(self.folds)))
        held = min(FEWEST_HELD / (1 + len(self.folds)), 1)
        self._grams_fit = settings.least_squares and held * self.width**2 <= budget
        self._table = None if incomplete else self._lay_out(None)
        progress.check()
        self._grams = None
        if self._table is not None and self._grams_fit and self._table.gram_pays():
            keep = self.width**2 <= budget
            self._grams = Grams(self._table, self.weights, self.bounds, self.folds, keep, progress)

        # Which fits go together depends on the data alone, so results do not depend on threads.
        self.small = stored + 4 * (self.n_rows + self.n_features) <= _SMALL
        together = self.small and self._table is not None and settings.family != "cox"
        step, fits = 16 if together else 1, 1 + np.array(self.folds, np.int64)
        self.runs = [
            np.zeros(1, np.int64),
            *(fits[at : at + step] for at in range(0, len(fits), step)),
        ]
        self._trainings: list[Training] = []
        size = (
            min(self.n_rows, _MANY_ROWS) + 5 * self.width + (stored if self._table is None else 0)
        )
        if self._grams is not None or size <= budget:
            each = map if self.small else parallel_map
            self._trainings = list(each(self._training_to_keep, range(len(self.runs))))

    @property
    def share_sparse_columns(self) -> bool:
        """Whether every fit works from the same sparse columns, and not from a Gram matrix."""
        table = self._table
        return table is not None and not len(table.columns.dense) and self._grams is None

    def map_runs(self, function: Callable[[int], Value]) -> list[Value]:
        """Apply `function` to each run of folds, in turn if each needs a large filled copy."""
        runs = range(1, len(self.runs))
        if self._table is None and 8 * self._x.size > CACHE_BYTES:
            return [function(run) for run in runs]
        return parallel_map(function, runs)

    def arranged(self, values: Floats) -> Floats:
        """From (..., rows, width) in the caller's order to (..., width, padded rows) in ours."""
        out = zeros(*values.shape[:-2], values.shape[-1], padded(self.n_rows))
        out[..., : self.n_rows] = np.take(values, self.order, axis=-2).swapaxes(-1, -2)
        return out

    def training(self, run: int) -> Training:
        """The fits of one of `runs`. The first is the full fit."""
        if not self._trainings:
            return self._training(run)
        kept = self._trainings[run]
        if len(kept.design.weights):
            return kept
        return replace(kept, design=kept.design._replace(weights=self._fit_weights(kept.spans)[0]))

    def ready_to_fit(self, training: Training) -> Training:
        """With its Gram matrices, if they are too large to be kept."""
        if self._grams is None or self._grams.are_kept:
            return training
        return self._with_grams(training, self._grams)

    def _training_to_keep(self, run: int) -> Training:
        """On many rows it leaves out the weights, which are large and quick to make again."""
        training = self._training(run)
        if self.n_rows < _MANY_ROWS:
            return training
        return replace(training, design=training.design._replace(weights=np.zeros((0, 0))))

    def _fit_weights(self, spans: Ints) -> tuple[Floats, Floats]:
        """Each fit's weights, scaled to sum to 1, and what they summed to."""
        weights = zeros(len(spans), len(self.weights))
        weights[:] = self.weights
        for own, (start, end) in zip(weights, spans.tolist(), strict=True):
            own[start:end] = 0.0
        totals = weights.sum(axis=1, keepdims=True)
        weights /= totals
        return weights, totals

    def _lay_out(self, fills: Floats | None) -> Table:
        return lay_out(
            self._x,
            fills,
            self.order,
            self.weights,
            self.bounds,
            self.groups,
            self.n_intercepts,
            self._grams_fit,
        )

    def _with_grams(self, training: Training, grams: Grams) -> Training:
        design, own = training.design, grams.of(training.fits)
        centre_grams(own, training.totals, design.sums, design.columns.mean)
        return replace(training, design=design._replace(gram=own))

    def _training(self, run: int) -> Training:
        fits, p = self.runs[run], self.n_features
        spans = np.column_stack([self.bounds[np.maximum(fits - 1, 0)], self.bounds[fits]])
        weights, totals = self._fit_weights(spans)
        table = self._table
        if table is None:
            assert not isinstance(self._x, Computed)
            given_order = np.empty(self.n_rows)
            given_order[self.order] = weights[0, : self.n_rows]
            table = self._lay_out(column_fills(self._x, given_order))

        shares = (np.arange(len(self.fold_weights)) != fits[:, None] - 1) / totals
        first, second = shares @ table.moments[:, 0], shares @ table.moments[:, 1]
        means = table.centre + first[:, :p]
        variance = second[:, :p] - first[:, :p] ** 2
        varies = (variance > 1e-12 * second[:, :p]) & (variance > (1e-13 * means) ** 2)
        deviation = np.sqrt(variance * varies)
        shift, norm = np.zeros_like(first), np.sqrt(second)
        shift[:, :p] = first[:, :p] if self._centred else -table.centre
        norm[:, :p] = deviation if self._centred else np.hypot(deviation, means) * varies
        grams = np.zeros((len(fits), 0, 0))
        design = Design(table.columns._replace(mean=shift), weights, norm, first, grams, p)
        spread = deviation if self.settings.standardize else varies.astype(float)
        training = Training(fits, table, design, means, spread, spans, totals[:, 0])
        kept = self._grams if self._grams and self._grams.are_kept else None
        return self._with_grams(training, kept) if kept else training
