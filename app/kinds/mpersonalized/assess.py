"""The value and loss of the rules on new rows."""

from typing import Any, cast

import numpy as np

from app.kinds.base import StoredModel
from app.kinds.mpersonalized.answers import every_point
from app.kinds.mpersonalized.fit import RuleModel
from app.kinds.mpersonalized.layout import propensity_column
from app.kinds.mpersonalized.replies import RuleAssessOptions
from app.kinds.mpersonalized.spec import RuleSpec
from app.kinds.mpersonalized.values import rule_values
from app.problems import Problem
from app.tables.rows import Rows
from app.tables.table import Table
from solvers.arrays import Ints, by_rows
from solvers.mpersonalized.contrasts import WorkingModels, contrasts_of, expectations
from solvers.mpersonalized.loss import task_loss
from solvers.mpersonalized.path import THRESHOLD
from solvers.mpersonalized.value import arm_outcomes, estimate_value


def assess(model: StoredModel, options: RuleAssessOptions, table: Table) -> dict[str, Any]:
    fit, spec = cast(RuleModel, model.fit), cast(RuleSpec, model.spec)
    layout, point = fit.layout, fit.point(options.penalty_index)
    roles = [spec.treatment, spec.study, propensity_column(spec), spec.weights, spec.cluster]
    needs = [outcome.name for outcome in layout.outcomes] + [name for name in roles if name]
    rows = fit.encoding.rows_to_assess(table, options, needs)

    study, names, known = _studies(fit, spec, rows)
    scored = _has_both_arms(fit, spec, rows, study, len(names))
    if not fit.single_rule or spec.propensity == "estimate":
        scored &= known >= 0
    if not scored.any():
        detail = "The rows must include both arms of a study that has a rule."
        raise Problem(detail, column=spec.treatment)
    left_out = [name for name, kept in zip(names, scored, strict=True) if not kept]
    trial, order = layout.trial(rows, spec, np.where(scored[study], study, -1))
    x = by_rows(rows.x)[order]
    if layout.studies is None:
        names, tasks = layout.task_names, np.arange(len(layout.outcomes))
    else:
        names, tasks = [names[k] for k in np.flatnonzero(scored)], known[scored]

    # A new study, at -1, takes the average outcome model: any one leaves the value unbiased.
    outcome, propensity = fit.models.outcome, fit.models.propensity
    if (tasks < 0).any():
        outcome = np.concatenate([outcome, outcome.mean(axis=0, keepdims=True)])
    models = WorkingModels(
        outcome[tasks], None if propensity is None else propensity[known[scored]]
    )
    expected = expectations(trial, x, models)
    contrasts, outcomes = contrasts_of(trial, expected, spec.eff_aug), arm_outcomes(trial, expected)

    def at(point: int) -> dict[str, Any]:
        scores, loss = np.empty(trial.y.shape), 0.0
        for k, task in zip(tasks, trial.tasks, strict=True):
            own = task.rows, task.outcome
            scores[own] = fit.scores(x[task.rows], point)[0 if fit.single_rule else k]
            part = task_loss(scores[own][:, None], contrasts[own], trial.weights[task.rows])
            loss += trial.importance(task, fit.single_rule) * part[0]
        values = rule_values(estimate_value(trial, outcomes, scores > THRESHOLD), layout, names)
        counts = {"n_rows": len(order), "left_out": left_out, "loss": float(loss)}
        return fit.described(point) | counts | values.model_dump()

    if point is not None:
        return at(point)
    return {"path": [at(each) for each in every_point(fit, trial.y.size + 100 * len(tasks))]}


def _studies(fit: RuleModel, spec: RuleSpec, rows: Rows) -> tuple[Ints, list[str], Ints]:
    """Each row's code among the posted studies, their names, and each one's rule or -1."""
    studies = fit.layout.studies
    if spec.study is None or studies is None:
        return np.zeros(rows.n_rows, np.int64), [""], np.zeros(1, np.int64)
    # Only a single rule, with no propensity model to borrow, applies to a new study.
    if not fit.single_rule or spec.propensity == "estimate":
        rows.codes(spec.study, studies)
    codes, posted = rows.labels(spec.study)
    known = studies.find_all(posted.names)
    return codes, posted.names, np.where(known < fit.layout.n_studies, known, -1)


def _has_both_arms(
    fit: RuleModel, spec: RuleSpec, rows: Rows, study: Ints, n_studies: int
) -> np.ndarray:
    arm, weights = rows.codes(spec.treatment, fit.layout.arms), rows.row_weights(spec.weights)
    control, treated = (np.bincount(study, weights * (arm == code), n_studies) for code in (0, 1))
    return (control > 0) & (treated > 0)
