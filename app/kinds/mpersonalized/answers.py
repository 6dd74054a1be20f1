"""What a treatment-rule model answers, but for `assess`."""

from typing import Any, cast

import numpy as np

from app.kinds.base import NoOptions, Predictions, RowValues, StoredModel
from app.kinds.mpersonalized.fit import RuleModel, RuleRecord
from app.kinds.mpersonalized.replies import RulePointOptions, RulePredictOptions
from app.problems import Problem, listed
from app.tables.table import Table
from solvers.arrays import Floats
from solvers.mpersonalized.path import THRESHOLD

# A reply for the whole grid at once holds at most this many scores or coefficients.
_MOST_PATH_NUMBERS = 5_000_000


def every_point(fit: RuleModel, numbers_each: int) -> range:
    """The whole grid, if an answer for it is of a reasonable size."""
    if fit.n_points * numbers_each > _MOST_PATH_NUMBERS:
        raise Problem(
            f"An answer for all {fit.n_points} points would be too large. "
            "Pick one with `penalty_index`.",
            field="penalty_index",
        )
    return range(fit.n_points)


def coef(model: StoredModel, options: RulePointOptions) -> dict[str, Any]:
    fit = cast(RuleModel, model.fit)
    names = ["(Intercept)", *fit.encoding.names]

    def at(point: int) -> dict[str, Any]:
        dense = np.zeros((len(fit.rule_names), len(names)))
        dense[:, 0] = fit.path.intercepts[point]
        dense[:, 1 + fit.path.support] = fit.path.coefficients[point]
        rules = [dict(zip(names, row, strict=True)) for row in dense.tolist()]
        keyed = rules[0] if fit.single_rule else dict(zip(fit.rule_names, rules, strict=True))
        return fit.described(point) | {"coefficients": keyed}

    point = fit.point(options.penalty_index)
    if point is not None:
        return at(point)
    return {"path": [at(each) for each in every_point(fit, len(fit.rule_names) * len(names))]}


def path(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    fit = cast(RuleModel, model.fit)
    columns = zip(fit.n_features_used.tolist(), fit.path.converged.tolist(), strict=True)
    return {
        "path": [
            fit.described(point) | {"n_features_used": used, "converged": converged}
            for point, (used, converged) in enumerate(columns)
        ]
    }


def cv(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    fit = cast(RuleModel, model.fit)
    if fit.curve is None or fit.values is None:
        raise _not_cross_validated()
    columns = zip(fit.curve.mean.tolist(), fit.curve.se.tolist(), strict=True)
    points = [fit.described(k) | {"mean": mean, "se": se} for k, (mean, se) in enumerate(columns)]
    chosen = {"nfolds": fit.curve.nfolds, "chosen": points[fit.curve.best]}
    return chosen | fit.values.model_dump() | {"path": points}


def cv_predictions(model: StoredModel, options: NoOptions) -> Predictions:
    fit = cast(RuleModel, model.fit)
    if fit.curve is None:
        raise _not_cross_validated()
    record = cast(RuleRecord, model.record())
    flat = fit.single_rule or fit.layout.studies is not None
    folds = record.fold_labels.values[record.folds]
    advice = _advice(fit, np.ascontiguousarray(record.scores.T), flat)
    return Predictions({"row": record.row_numbers, "fold": folds, "prediction": advice})


def predict(
    model: StoredModel, options: RulePredictOptions, table: Table
) -> Predictions | list[Predictions]:
    fit = cast(RuleModel, model.fit)
    point, weights = fit.point(options.penalty_index), _vote_weights(fit, options.vote_weights)
    rows = fit.encoding.rows(table, options)
    labels = np.array([*fit.layout.arms.values[:2], None], object)

    def at(point: int) -> Predictions:
        scores = fit.scores(rows.x, point)
        lead = weights @ (scores > THRESHOLD) - 0.5
        # Weights such as 0.1 + 0.2 against 0.3 tie but for rounding.
        overall = labels[np.where(np.abs(lead) < 1e-12, 2, lead > 0)]
        values = _advice(fit, scores, fit.single_rule) | {"overall": overall}
        return Predictions(rows.answers(values), fit.described(point))

    if point is not None:
        return at(point)
    return [at(each) for each in every_point(fit, len(weights) * table.n_rows)]


def _advice(fit: RuleModel, scores: Floats, flat: bool) -> dict[str, RowValues]:
    arms = fit.layout.arms.values.take((scores > THRESHOLD).view(np.int8))
    if flat:
        return {"benefit_score": scores[0], "treatment": arms[0]}
    return {
        "benefit_score": dict(zip(fit.rule_names, scores, strict=True)),
        "treatment": dict(zip(fit.rule_names, arms, strict=True)),
    }


def _vote_weights(fit: RuleModel, given: list[float]) -> Floats:
    """Each rule's share of the vote."""
    names = fit.rule_names
    if not given:
        return np.full(len(names), 1 / len(names))
    if fit.single_rule:
        raise Problem("A single rule has no vote. Leave out `vote_weights`.", field="vote_weights")
    if len(given) != len(names) or not any(given):
        raise Problem(
            f"Give `vote_weights` {len(names)} times, not all zero, in the order {listed(names)}.",
            field="vote_weights",
        )
    return np.array(given) / sum(given)


def _not_cross_validated() -> Problem:
    return Problem("This model was not cross-validated. Fit it with `nfolds` of 2 or more.", 409)
