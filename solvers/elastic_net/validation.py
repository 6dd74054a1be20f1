"""Score each fold's path on its held-out rows, and choose from the curve."""

import numpy as np

from solvers.arrays import Floats
from solvers.elastic_net.measures import scores
from solvers.elastic_net.model import GAMMAS, LARGER_IS_BETTER, MEASURES, Measure
from solvers.elastic_net.results import Choice, Curve, Path
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import ArrangedOutcome, Target

# How many values of linear predictors are held at once.
_BATCH_VALUES = 400_000


def usable_measure(outcome: ArrangedOutcome) -> Measure:
    """The measure asked for, or the deviance if it needs pairs of rows that the folds lack."""
    rows = outcome.rows
    measure = rows.settings.measure or MEASURES[rows.settings.family][0]
    if measure not in LARGER_IS_BETTER:
        return measure
    defined = 0
    for fold, held_out in outcome.held_out.items():
        weights = rows.weights[rows.held_out(fold)]
        defined += np.isfinite(
            scores(held_out, np.zeros((1, 1, len(weights))), measure, weights)[0]
        )
    return measure if defined >= 2 else "deviance"


class Predictor:
    """One fold's linear predictors, offset included, on a span of the rows."""

    def __init__(
        self, target: Target, fold: int, training: Training, path: Path, span: slice
    ) -> None:
        rows = target.rows
        self._path = path
        self._block = training.table.block(path.columns, span)
        self._centre = training.table.centre[path.columns]
        self._offset = target.offset(1 + fold)[:, span]
        self._groups = rows.groups[span] if rows.has_groups else None

    def blended(self, indices: slice | list[int], gammas: Floats) -> Floats:
        """(models, width, rows), at `gammas` that broadcast against that."""
        etas = self._etas(self._path, indices)
        if self._path.relaxed is None:
            return etas
        return gammas * etas + (1 - gammas) * self._etas(self._path.relaxed, indices)

    def _etas(self, path: Path, indices: slice | list[int]) -> Floats:
        coefficients = path.coefficients[indices]
        models, columns, width = coefficients.shape
        flat = coefficients.swapaxes(1, 2).reshape(models * width, columns)
        etas = flat @ self._block
        etas += (path.intercepts[indices].ravel() + flat @ self._centre)[:, None]
        etas = etas.reshape(models, width, -1)
        etas += self._offset
        if self._groups is not None:
            etas += np.take(path.group_effects[indices].swapaxes(1, 2), self._groups, axis=2)
        return etas


def fold_scores(
    target: Target, fold: int, training: Training, path: Path, measure: Measure
) -> Floats:
    """The fold's loss as (gammas, lambdas), NaN where it is undefined."""
    rows, survival = target.rows, target.outcome.survival if measure == "deviance" else None
    gammas = _gammas(rows)
    if rows.fold_weights[fold] == 0:
        return np.full((len(gammas), len(path.lambdas)), np.nan)
    span = slice(0, rows.n_rows) if survival else rows.held_out(fold)
    predictor = Predictor(target, fold, training, path, span)
    width, n = path.intercepts.shape[1], span.stop - span.start
    batch = max(_BATCH_VALUES // (n * width * len(gammas)), 1)
    training_weight = rows.n_rows - rows.fold_weights[fold]
    parts = []
    for first in range(0, len(path.lambdas), batch):
        indices = slice(first, first + batch)
        etas = predictor.blended(indices, gammas[:, None, None, None]).reshape(-1, width, n)
        if survival is None:
            losses = scores(target.outcome.held_out[fold], etas, measure, rows.weights[span])
        else:
            if path.relaxed is None:
                own = path.null_deviance * (1 - path.deviance_ratio[indices])
            else:
                own = survival.deviances(etas[:, 0], training.design.weights)
            added = survival.deviances(etas[:, 0], rows.weights) - own * training_weight
            losses = added / rows.fold_weights[fold]
        parts.append(losses.reshape(len(gammas), -1))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def summarise(rows: Rows, lambdas: Floats, measure: Measure, by_fold: Floats) -> Curve | None:
    """The curve over the folds that have a score, if there are at least two."""
    scored = ~np.isnan(by_fold[:, 0, 0])
    if scored.sum() < 2:
        return None
    folds, by_fold = np.array(rows.folds)[scored], by_fold[scored]
    weights, gammas = rows.fold_weights[folds], _gammas(rows)
    shares = (weights / weights.sum())[:, None, None]
    mean = (shares * by_fold).sum(axis=0)
    with np.errstate(over="ignore"):
        se = np.sqrt((shares * (by_fold - mean) ** 2).sum(axis=0) / (len(folds) - 1))
    loss = -mean if measure in LARGER_IS_BETTER else mean

    def simplest(limit: float) -> Choice:
        """The largest lambda within `limit`, give or take rounding, and its largest gamma."""
        within = loss <= limit + 1e-12 * abs(limit)
        index = int(within.any(axis=0).argmax())
        row = int(within[:, index].nonzero()[0][-1])
        return Choice(
            float(lambdas[index]), float(gammas[row]), index, row, float(mean[row, index])
        )

    best = simplest(loss.min())
    at = best.gamma_index, best.index
    return Curve(
        measure, gammas, mean, se, folds, weights, by_fold, best, simplest(loss[at] + se[at])
    )


def _gammas(rows: Rows) -> Floats:
    return np.array(GAMMAS if rows.settings.relax else [1.0])
