"""The questions that a fitted elastic net answers."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from app.kinds.base import Answer, NoOptions, Predictions, StoredModel
from app.kinds.elastic_net import replies
from app.kinds.elastic_net.fit import ElasticNetFit, ElasticNetRecord, Point
from app.kinds.elastic_net.planning import read_offset, training_rows
from app.kinds.elastic_net.queries import (
    AssessOptions,
    CoefOptions,
    HeldOutOptions,
    PointOptions,
    PredictOptions,
)
from app.kinds.elastic_net.several import Reply, as_path, at_each, one_or_several
from app.kinds.elastic_net.spec import ElasticNetSpec
from app.problems import Problem
from app.tables.table import Table
from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net import MEASURES, Curve, Path, score


def predict(
    model: StoredModel, options: PredictOptions, table: Table
) -> Predictions | list[Predictions]:
    fit = _fit(model)
    coding, times = fit.coding, options.times
    coding.check_type(options.type, times)
    strata = [coding.strata] if times and coding.strata else []
    rows = fit.encoding.rows(table, options, fit.offset + strata)
    offset = read_offset(rows, fit.offset)

    def answer(point: Point) -> Predictions:
        eta, context = _link(fit, point, rows.x, offset), _context(fit, point)
        if times and fit.hazards:
            baseline = fit.hazards.at(fit.path, point.lambda_, point.gamma)
            survival = baseline.survival(eta, np.array(times), coding.strata_codes(rows))
            return Predictions(rows.answers(survival), context | {"times": times})
        return Predictions(rows.answers(coding.predictions(eta, options.type)), context)

    return _at_points(fit, options, answer, table.n_rows * coding.width, len(times) or 1)


def assess(model: StoredModel, options: AssessOptions, table: Table) -> dict[str, Any]:
    fit = _fit(model)
    coding = fit.coding
    weighted = fit.weights is not None and fit.weights in table.positions
    weight_columns = [fit.weights] if fit.weights and weighted else []
    needs = list(dict.fromkeys(coding.columns + fit.offset + weight_columns))
    rows = fit.encoding.rows_to_assess(table, options, needs)
    outcome, offset = coding.outcome(rows), read_offset(rows, fit.offset)
    weights = rows.row_weights(fit.weights if weighted else None)

    def answer(point: Point) -> dict[str, Any]:
        eta = _link(fit, point, rows.x, offset)
        reply = _context(fit, point) | {"n_rows": rows.n_rows, "weighted": weighted}
        reply |= {name: score(outcome, eta, name, weights) for name in MEASURES[coding.family]}
        if coding.classes:
            true, predicted = coding.class_codes(outcome.y), coding.class_codes(eta)
            reply["confusion"] = _confusion(coding.classes.names, true, predicted)
        return reply

    return as_path(_at_points(fit, options, answer, coding.width**2))


def coef(model: StoredModel, options: CoefOptions) -> dict[str, Any]:
    fit = _fit(model)

    def answer(point: Point) -> dict[str, Any]:
        at, names = fit.at(point), fit.encoding.names
        if options.nonzero:
            names, values = [names[j] for j in at.support], at.values[at.values.any(axis=1)]
        else:
            values = at.dense(len(names))
        coefficients = fit.coding.coefficients(names, values, at.intercept)
        return _context(fit, point) | {"coefficients": coefficients}

    columns = len(fit.path.columns) if options.nonzero else fit.encoding.width
    return as_path(_at_points(fit, options, answer, columns * fit.coding.width))


def path(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    return path_reply(_fit(model).path)


def path_reply(fitted: Path) -> dict[str, Any]:
    reply = {
        "lambda": fitted.lambdas,
        "df": fitted.df,
        "deviance_ratio": fitted.deviance_ratio,
        "null_deviance": fitted.null_deviance,
        "converged": fitted.converged,
        "ending": fitted.ending,
    }
    if fitted.relaxed:
        reply["relaxed_deviance_ratio"] = fitted.relaxed.deviance_ratio
        reply["converged"] = fitted.converged & fitted.relaxed.converged
    return reply


def cv(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    fit = _fit(model)
    curve = _curve(fit)
    reply = {
        "measure": curve.measure,
        "nfolds": len(curve.folds),
        "lambda": fit.path.lambdas,
        "df": fit.path.df,
        "mean": curve.mean[curve.best.gamma_index],
        "se": curve.se[curve.best.gamma_index],
        "lambda_min": curve.best.lambda_,
        "lambda_1se": curve.one_se.lambda_,
    }
    if fit.path.relaxed:
        curves = zip(curve.gammas, curve.mean, curve.se, strict=True)
        reply["relaxed"] = [{"gamma": gamma, "mean": mean, "se": se} for gamma, mean, se in curves]
        reply |= {"gamma_min": curve.best.gamma, "gamma_1se": curve.one_se.gamma}
    return reply


def held_out(model: StoredModel, options: HeldOutOptions) -> Predictions | list[Predictions]:
    fit = _fit(model)
    _curve(fit)
    fit.coding.check_type(options.type)
    record = cast(ElasticNetRecord, model.record())
    eta_at = record.held_out_path.at if record.held_out_path else _from_fold_paths(model, record)

    def answer(point: Point) -> Predictions:
        eta = eta_at(point.lambda_, point.gamma)
        values = {
            "row": record.row_numbers,
            "fold": record.fold_labels.values[record.folds],
            "prediction": fit.coding.predictions(eta, options.type),
        }
        return Predictions(values, _context(fit, point))

    return _at_points(fit, options, answer, fit.n_rows * fit.coding.width)


def _from_fold_paths(
    model: StoredModel, record: ElasticNetRecord
) -> Callable[[float, float], Floats]:
    """By lambda and gamma, each training row's linear predictor from the fit without its fold."""
    fit = _fit(model)
    rows = training_rows(cast(ElasticNetSpec, model.spec), model.training_table())
    x, offset = rows.design()[0], read_offset(rows, fit.offset)
    in_folds = [np.flatnonzero(record.folds == fold) for fold in range(len(record.fold_paths))]

    def eta_at(lambda_: float, gamma: float) -> Floats:
        if not record.covers(lambda_):
            raise Problem(
                "This model is so large that its folds were kept only at `lambda.min` and "
                "`lambda.1se`. For another, fit a model with a shorter list as `lambda`.",
                field="s",
            )
        eta = np.zeros((rows.n_rows, fit.coding.width)) if offset is None else offset.copy()
        for fold_path, in_fold in zip(record.fold_paths, in_folds, strict=True):
            eta[in_fold] += fold_path.at(lambda_, gamma).link(x[in_fold])
        return eta

    return eta_at


def _fit(model: StoredModel) -> ElasticNetFit:
    return cast(ElasticNetFit, model.fit)


def _curve(fit: ElasticNetFit) -> Curve:
    if fit.curve is None:
        raise Problem(
            "This model was not cross-validated. Fit it with `nfolds` of 2 or more, and `lambda` "
            "left out or given as a list.",
            409,
        )
    return fit.curve


def _at_points(
    fit: ElasticNetFit,
    options: PointOptions,
    answer: Callable[[Point], Reply],
    size: int,
    repeats: int = 1,
) -> Reply | list[Reply]:
    """Without `s`, a path that was not cross-validated answers at each of its lambdas."""
    whole_path = not (options.s or fit.curve or fit.single)
    asked = fit.path.lambdas.tolist() if whole_path else options.s
    found = at_each(asked, lambda s: answer(fit.point(s, options.gamma)), size, repeats)
    return [found] if whole_path and not isinstance(found, list) else found


def _context(fit: ElasticNetFit, point: Point) -> dict[str, Any]:
    return {"lambda": point.lambda_} | ({"gamma": point.gamma} if fit.path.relaxed else {})


def _link(fit: ElasticNetFit, point: Point, x: Matrix, offset: Floats | None) -> Floats:
    eta = fit.at(point).link(x)
    return eta if offset is None else eta + offset


def _confusion(names: list[str], true: Ints, predicted: Ints) -> dict[str, dict[str, int]]:
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, (true, predicted), 1)
    rows = [dict(zip(names, row, strict=True)) for row in counts.tolist()]
    return dict(zip(names, rows, strict=True))


ANSWERS = {
    "predict": Answer(predict, one_or_several(replies.ElasticNetPredictions), PredictOptions),
    "assess": Answer(assess, one_or_several(replies.ElasticNetAssessment), AssessOptions),
    "coef": Answer(coef, one_or_several(replies.ElasticNetCoefficients), CoefOptions),
    "path": Answer(path, replies.ElasticNetPath),
    "cv": Answer(cv, replies.ElasticNetCV),
    "cv/predictions": Answer(held_out, one_or_several(replies.ElasticNetHeldOut), HeldOutOptions),
}
