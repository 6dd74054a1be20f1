"""What a boosting model answers."""

from typing import Any, cast

import numpy as np

from app.kinds.base import Answer, NoOptions, Predictions, StoredModel
from app.kinds.gbev import replies
from app.kinds.gbev.fit import GbevFit, GbevRecord
from app.kinds.gbev.noise import read_measurements
from app.kinds.gbev.replies import GbevDependenceOptions, GbevPredictOptions, GbevTreeOptions
from app.kinds.gbev.terms import (
    DEFAULT_NGRID,
    MOST_CELLS,
    count_cells,
    dependence_on,
    importance_shares,
)
from app.kinds.stored import matrix_of
from app.problems import Problem
from app.tables.encoding import PostedRows
from app.tables.table import Table
from solvers.arrays import Floats
from solvers.gbev import CvCurve
from solvers.gbev.boosting import mean_loss

_MOST_NODES = 100_000


def predict(model: StoredModel, options: GbevPredictOptions, table: Table) -> Predictions:
    fit, true = _fit(model), options.inputs == "true"
    trees, needs = _trees(fit, options), fit.noise.needs(table, true)
    order = list(fit.terms) if true and not table.named else None
    rows = fit.encoding.rows(table, options, needs, order=order)
    values = _predicted(fit, rows, needs, true, trees)
    return Predictions(rows.answers(values), {"inputs": options.inputs} | _context(trees))


def assess(model: StoredModel, options: GbevPredictOptions, table: Table) -> dict[str, Any]:
    fit, true = _fit(model), options.inputs == "true"
    trees, needs = _trees(fit, options), fit.noise.needs(table, true)
    weights = fit.weights if fit.weights in table.positions else None
    others = [fit.response] if weights is None else [fit.response, weights]
    rows = fit.encoding.rows_to_assess(table, options, [*needs, *others])
    y = rows.numbers(fit.response) if fit.classes is None else rows.codes(fit.response, fit.classes)
    scored = y.astype(float), _predicted(fit, rows, needs, true, trees), rows.row_weights(weights)
    return _context(trees) | {
        "inputs": options.inputs,
        "n_rows": rows.n_rows,
        "weighted": weights is not None,
        "mse": float(mean_loss("mse", *scored)),
        "deviance": None if fit.classes is None else float(mean_loss("deviance", *scored)),
    }


def training_loss(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    fit = _fit(model)
    return {"measure": fit.measure, "round": fit.rounds, "loss": fit.loss}


def cv(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    fit = _fit(model)
    curve = _curve(fit)
    by_round = {"round": curve.rounds, "mean": curve.mean, "se": curve.se}
    return {"measure": fit.measure, "best_round": curve.best_round} | by_round


def held_out(model: StoredModel, options: NoOptions) -> Predictions:
    best_round = _curve(_fit(model)).best_round
    rows = cast(GbevRecord, model.record()).held_out
    assert rows is not None
    folds = rows.fold_labels.values[rows.folds]
    values = {"row": rows.row_numbers, "fold": folds, "prediction": rows.predictions}
    return Predictions(values, {"round": best_round})


def importance(model: StoredModel, options: GbevTreeOptions) -> dict[str, Any]:
    fit = _fit(model)
    trees = _trees(fit, options)
    return _context(trees) | {"importance": importance_shares(fit.terms, fit.model, trees)}


def partial_dependence(model: StoredModel, options: GbevDependenceOptions) -> dict[str, Any]:
    fit = _fit(model)
    trees, terms = _trees(fit, options), fit.terms_named(options.features)
    ngrid = options.ngrid or DEFAULT_NGRID[len(terms)]
    if (cells := count_cells(terms, ngrid)) > MOST_CELLS:
        detail = f"That grid has {cells:,} points, and the limit is {MOST_CELLS:,}."
        raise Problem(f"{detail} Lower `ngrid`, or vary fewer categories.", field="ngrid")
    as_stored = ngrid == DEFAULT_NGRID[len(terms)] and trees == slice(0, len(fit.model.trees))
    found = fit.stored_dependence(options.features) if as_stored else None
    if found is None:
        background = matrix_of(cast(GbevRecord, model.record()).background)
        found = dependence_on(terms, fit.model, background, ngrid, trees)
    grid = [term.labelled(grid) for term, grid in zip(terms, found.grids, strict=True)]
    return _context(trees) | {"features": found.features, "grid": grid, "values": found.values}


def trees_table(model: StoredModel, options: GbevTreeOptions) -> dict[str, Any]:
    fit = _fit(model)
    asked, trees = _trees(fit, options), fit.model.trees
    n_splits = trees.feature.shape[1]
    stop = min(asked.stop, asked.start + _MOST_NODES // (2 * n_splits + 1))
    page = slice(asked.start, stop)
    to_leaves = (0, 0), (0, n_splits + 1)
    feature = np.pad(trees.feature[page], to_leaves, constant_values=-1)
    exists = np.pad(
        np.repeat(trees.feature[page] >= 0, 2, axis=1), ((0, 0), (1, 0)), constant_values=1
    )
    tree, node = np.nonzero(exists)
    splits = feature[exists] >= 0
    columns = {
        "tree": asked.start + tree + 1,
        "node": node + 1,
        "feature": np.array([*fit.column_names, None], object)[feature[exists]],
        "cut": np.where(splits, np.pad(trees.cut[page], to_leaves)[exists], np.nan),
        "value": trees.value[page][exists],
        "size": trees.size[page][exists],
        "gain": np.where(splits, np.pad(trees.gain[page], to_leaves)[exists], np.nan),
    }
    nodes = zip(*(column.tolist() for column in columns.values()), strict=True)
    return {
        "intercept": fit.model.intercept,
        "items": [dict(zip(columns, cells, strict=True)) for cells in nodes],
        "next": stop + 1 if stop < asked.stop else None,
    }


def _fit(model: StoredModel) -> GbevFit:
    return cast(GbevFit, model.fit)


def _curve(fit: GbevFit) -> CvCurve:
    if fit.cv is None:
        raise Problem("This model was not cross-validated. Fit it with `nfolds` of 2 or more.", 409)
    return fit.cv


def _trees(fit: GbevFit, options: GbevTreeOptions) -> slice:
    count = len(fit.model.trees)
    last = options.last_tree or count
    if last > count:
        raise Problem(f"`last_tree` is {last}, but the model has {count} trees.", field="last_tree")
    if options.first_tree > last:
        detail = f"`first_tree` is {options.first_tree}, which is after the last tree, {last}."
        raise Problem(detail, field="first_tree")
    return slice(options.first_tree - 1, last)


def _context(trees: slice) -> dict[str, Any]:
    return {"first_tree": trees.start + 1, "last_tree": trees.stop}


def _predicted(
    fit: GbevFit, rows: PostedRows, needs: list[list[str]], true: bool, trees: slice
) -> Floats:
    if true:
        return fit.model.predict_true(read_measurements(rows, needs).values, rows.x, trees)
    # Absent replicates keep their places, which say what was measured together.
    measured = fit.noise.corrected(read_measurements(rows, fit.noise.measured_in))
    return fit.model.predict_observed(measured, rows.x, trees)


ANSWERS = {
    "predict": Answer(predict, replies.GbevPredictions, GbevPredictOptions),
    "assess": Answer(assess, replies.GbevAssessment, GbevPredictOptions),
    "path": Answer(training_loss, replies.GbevTrainingLoss),
    "cv": Answer(cv, replies.GbevCv),
    "cv/predictions": Answer(held_out, replies.GbevHeldOut),
    "importance": Answer(importance, replies.GbevImportance, GbevTreeOptions),
    "partial-dependence": Answer(partial_dependence, replies.GbevDependence, GbevDependenceOptions),
    "trees": Answer(trees_table, replies.GbevTrees, GbevTreeOptions),
}
