"""The answers that are about rows: `predict`, `assess` and `cv/predictions`."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from app.kinds.base import Predictions, RowValues, StoredModel
from app.kinds.elastic_net.answers import MOST_VALUES
from app.kinds.elastic_net.options import PredictionType
from app.kinds.pretrained_lasso.descriptions import context, scores_reply, validation_of
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.fitted import PretrainedRecord
from app.kinds.pretrained_lasso.inputs import joint_outcome
from app.kinds.pretrained_lasso.queries import (
    AssessOptions,
    Component,
    HeldOutOptions,
    PredictOptions,
    RowsOptions,
)
from app.problems import Problem
from app.tables.encoding import PostedRows
from app.tables.table import Table
from solvers.arrays import Floats, Ints
from solvers.elastic_net import Settings
from solvers.pretrained_lasso import (
    Sample,
    Selection,
    class_log_odds,
    multinomial_link,
    sample_scores,
)


def predict(model: StoredModel, options: PredictOptions, table: Table) -> Predictions:
    fit = cast(PretrainedFit, model.fit)
    coding, times = fit.codings[0], options.times
    coding.check_type(options.type, times)
    selection = fit.select(options, options.component, options.s, options.gamma)
    needs = [name for name in (fit.groups, times and coding.strata) if name]
    rows = fit.encoding.rows(table, options, needs, fill=False)
    groups, about = _groups(fit, rows, options), context(fit, options, selection.alphas)
    if options.type == "link":
        eta = fit.model.linear(selection).link(rows.x, groups)
    else:
        eta = fit.model.scored_link(selection, rows.x, groups)
    if times and groups is not None:
        survival = _survival(fit, selection, rows, groups, eta, times)
        return Predictions(rows.answers(survival), about | {"times": times})
    return Predictions(rows.answers(_typed(fit, eta, options.type)), about)


def assess(model: StoredModel, options: AssessOptions, table: Table) -> dict[str, Any]:
    fit = cast(PretrainedFit, model.fit)
    measure = options.type_measure or fit.measure
    Settings(fit.family, measure=measure)  # Refuses a measure that the family does not have.
    weights = fit.weights if fit.weights in table.positions else None
    needs = [*(name for coding in fit.codings for name in coding.columns), fit.groups, weights]
    rows = fit.encoding.rows_to_assess(
        table, options, list(dict.fromkeys(filter(None, needs))), fill=False
    )
    groups, outcome = _groups(fit, rows, options), [one.outcome(rows) for one in fit.codings]
    sample = Sample(
        fit.use_case, fit.tasks.names, joint_outcome(outcome), rows.row_weights(weights)
    )
    if fit.groups is not None and groups is not None:
        sample = _by_posted_group(sample, groups, rows, fit.groups)

    def assessed(component: Component) -> dict[str, Any]:
        selection = fit.select(options, component, options.s, options.gamma)
        eta = fit.model.scored_link(selection, rows.x, groups)
        common, specific = fit.model.supports(selection)
        return scores_reply(sample_scores(sample, eta, measure), sample.names) | {
            "support_size": len(np.unique(np.concatenate([common, *specific]))),
            "common_support_size": len(common),
        }

    return {
        "measure": measure,
        "alpha": fit.alpha_used(options, fit.alphas_of(options, "pretrained")),
        "n_rows": rows.n_rows,
        "weighted": weights is not None,
        "overall": assessed("overall") if fit.overall_path else None,
        "individual": assessed("individual"),
        "pretrained": assessed("pretrained"),
    }


def held_out(model: StoredModel, options: HeldOutOptions) -> Predictions:
    fit = cast(PretrainedFit, model.fit)
    validation_of(fit)
    fit.codings[0].check_type(options.type)
    alphas = fit.alphas_of(options, options.component)
    stop = fit.stop_of(options.s, "Held-out predictions")
    record = cast(PretrainedRecord, model.record())
    kept, groups = record.held_out, record.groups
    overall = None if kept.overall is None else kept.overall[stop]
    if alphas is None:
        eta = cast(Floats, overall)
    elif groups is None:
        eta = kept.by_alpha[alphas, stop, :, range(len(alphas))].T
    else:
        eta = kept.by_alpha[np.array(alphas)[groups], stop, np.arange(len(groups))]
    if fit.use_case == "target_groups" and options.type != "link" and overall is not None:
        eta = class_log_odds(eta, overall, fit.model.has_stage & (alphas is not None))
    values = {
        "row": record.row_numbers,
        "fold": record.fold_labels.values[record.folds],
        **({} if groups is None else {"group": fit.tasks.values[groups]}),
        "prediction": _typed(fit, eta, options.type),
    }
    return Predictions(values, context(fit, options, alphas))


def _groups(fit: PretrainedFit, rows: PostedRows, options: RowsOptions) -> Ints | None:
    """Each row's group, with -1 for one that is allowed to be unseen."""
    if fit.groups is None:
        if options.unseen != "error":
            raise Problem("`unseen` applies only to `input_groups`.", field="unseen")
        return None
    codes = rows.codes(fit.groups, fit.tasks, unseen_ok=True)
    if options.unseen == "error" and codes.min(initial=0) < 0:
        advice = " To give it the overall model, add the query option `unseen=overall`."
        try:
            rows.refuse_unseen(fit.groups, fit.tasks, codes < 0, advice)
        except Problem as problem:
            posted, levels = rows.labels(fit.groups)
            problem.place["group"] = levels.names[posted[codes.argmin()]]
            raise
    return codes


def _by_posted_group(sample: Sample, groups: Ints, rows: PostedRows, column: str) -> Sample:
    """Split by the groups that occur: those of training in their order, then any unseen."""
    posted, levels = rows.labels(column)
    names = [*sample.names, *levels.names]
    present, codes = np.unique(
        np.where(groups < 0, len(sample.names) + posted, groups), return_inverse=True
    )
    return replace(sample, names=[names[code] for code in present], groups=codes)


def _typed(fit: PretrainedFit, eta: Floats, type: PredictionType) -> RowValues:
    """Unless `type` is the link, target groups come as log odds against the rest."""
    if fit.use_case == "time_series":
        by_time = zip(fit.tasks.names, fit.codings, eta.T, strict=True)
        return {name: coding.predictions(own[:, None], type) for name, coding, own in by_time}
    if fit.use_case == "target_groups" and type != "link":
        eta = multinomial_link(eta)
    return fit.codings[0].predictions(eta, type)


def _survival(
    fit: PretrainedFit,
    selection: Selection,
    rows: PostedRows,
    groups: Ints,
    eta: Floats,
    times: list[float],
) -> Floats:
    coding, baselines = fit.codings[0], fit.baselines
    assert baselines is not None
    if selection.gamma is not None:
        detail = "Baseline hazards are kept at the gamma that was chosen. Leave out `gamma`."
        raise Problem(detail, field="gamma")
    if rows.n_rows * len(times) > MOST_VALUES:
        detail = (
            f"The answer would hold over {MOST_VALUES:,} values. Ask for fewer rows or `times`."
        )
        raise Problem(detail, field="times")
    stop, strata = fit.stop_of(selection.s, "Baseline hazards"), coding.strata_codes(rows)
    if coding.strata and strata is not None:
        rule = "Its group had no such rows in training, so use `component=overall`."
        rows.refuse(coding.strata, baselines.lacking(selection, groups, strata), rule)
    return baselines.survival(selection, stop, eta, groups, strata, np.array(times))
