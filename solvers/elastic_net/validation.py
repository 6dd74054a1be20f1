"""Score each fold's path on its held-out rows, and choose from the curve."""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.elastic_net.fitted import Fitted
from solvers.elastic_net.measures import concordance, row_losses
from solvers.elastic_net.model import GAMMAS, LARGER_IS_BETTER, MEASURES, Measure
from solvers.elastic_net.results import Choice, Curve
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import ArrangedOutcome, Target
from solvers.progress import Progress

# How many values of linear predictors are held at once.
_BATCH_VALUES = 400_000


def usable_measure(outcome: ArrangedOutcome) -> Measure:
    """The measure asked for, or the deviance if it needs pairs of rows that the folds lack."""
    rows = outcome.rows
    measure = rows.settings.measure or MEASURES[rows.settings.family][0]
    if measure not in LARGER_IS_BETTER or not rows.folds:
        return measure
    flat = np.zeros((1, 1, rows.n_rows))
    spans = np.column_stack([rows.bounds[:-1], rows.bounds[1:]])[rows.folds]
    defined = np.isfinite(_pair_scores(outcome, flat, spans)).sum()
    return measure if defined >= 2 else "deviance"


def fold_scores(
    target: Target,
    training: Training,
    fitted: Fitted,
    measure: Measure,
    progress: Progress,
    kept: Floats,
) -> Floats:
    """Each fold's loss as (folds, gammas, lambdas), NaN where it is undefined.

    Each item of `kept`, penalised and then relaxed, is filled in as `HeldOutPath` describes.
    """
    rows, outcome, gammas = target.rows, target.outcome, _gammas(target.rows)
    survival = outcome.survival if measure == "deviance" else None
    spans = np.array([[0, rows.n_rows]]) if survival else training.spans
    span, count, classes = slice(spans[0, 0], spans[-1, 1]), len(fitted.lambdas), len(target.level)
    held = slice(training.spans[0, 0], training.spans[-1, 1])
    fold_weights = rows.fold_weights[training.fits - 1]
    batch = max(_BATCH_VALUES // ((span.stop - span.start) * classes * len(gammas)), 4)
    sums = np.empty((len(gammas), count, len(spans)))
    for first in range(0, count, batch):
        progress.check()
        indices = slice(first, min(first + batch, count))
        etas = _blended(target, training, fitted, indices, gammas[:, None, None, None], spans)
        etas = etas.reshape(len(gammas), -1, *etas.shape[-2:])
        for out, at_gamma in zip(kept, (etas[-1], etas[0]), strict=False):
            own_rows = at_gamma[:, :, held.start - span.start : held.stop - span.start]
            out[indices, rows.order[held]] = own_rows.swapaxes(1, 2)
        etas = etas.reshape(-1, *etas.shape[-2:])
        if survival:
            own = fitted.deviance[0, indices]
            if rows.settings.relax:
                own = survival.deviances(etas[:, 0], training.design.weights[0])
            part = survival.deviances(etas[:, 0], rows.weights) - own * (rows.n_rows - fold_weights)
        elif measure in LARGER_IS_BETTER:
            part = _pair_scores(outcome, etas, spans) * fold_weights
        else:
            losses = row_losses(outcome.whole.family, outcome.y[:, span], etas, measure)
            losses *= rows.weights[span]
            part = np.add.reduceat(losses, spans[:, 0] - span.start, axis=2).sum(axis=1)
        sums[:, indices] = part.reshape(len(gammas), -1, len(spans))
    return (sums / np.where(fold_weights > 0, fold_weights, np.nan)).transpose(2, 0, 1)


def held_out_etas(target: Target, runs: list[Fitted], curve: Curve) -> Floats:
    """Each row's out-of-fold linear predictor at the curve's two choices."""
    rows, choices = target.rows, (curve.best, curve.one_se)
    indices = np.array([choice.index for choice in choices])
    gammas = np.array([choice.gamma for choice in choices])[:, None, None]
    held_out = np.empty((2, rows.n_rows, len(target.level)))

    def fill_in(run: int) -> None:
        training, fitted = rows.training(run), runs[run - 1]
        spans = training.spans
        etas = _blended(target, training, fitted, indices, gammas, spans)
        held_out[:, rows.order[spans[0, 0] : spans[-1, 1]]] = etas.swapaxes(1, 2)

    rows.map_runs(fill_in)
    return held_out


def _blended(
    target: Target,
    training: Training,
    fitted: Fitted,
    indices: slice | Ints,
    gammas: Floats,
    spans: Ints,
) -> Floats:
    """The linear predictors at some lambdas, and at `gammas` that broadcast against them."""
    offsets, count = target.offsets(training.fits), len(fitted.lambdas)
    etas = fitted.etas(training, indices, offsets, spans)
    if not target.rows.settings.relax:
        return etas
    relaxed = fitted.etas(training, np.arange(count, 2 * count)[indices], offsets, spans)
    return gammas * etas + (1 - gammas) * relaxed


def _pair_scores(outcome: ArrangedOutcome, etas: Floats, spans: Ints) -> Floats:
    """The concordance of each model on each span, as (models, spans)."""
    by_span = [
        concordance(
            outcome.whole.take(slice(start, end)),
            etas[:, 0, start - spans[0, 0] : end - spans[0, 0]],
            outcome.rows.weights[start:end],
        )
        for start, end in spans
    ]
    return np.column_stack(by_span)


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
