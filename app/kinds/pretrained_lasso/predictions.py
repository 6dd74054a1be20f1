"""The answers that are about rows: `predict`, `assess` and `cv/predictions`."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from app.kinds.base import Predictions, RowValues, StoredModel
from app.kinds.elastic_net.options import PredictionType, S
from app.kinds.elastic_net.several import as_path, at_each
from app.kinds.pretrained_lasso.descriptions import (
    alpha_choices,
    context,
    scores_reply,
    validation_of,
)
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.fitted import PretrainedRecord
from app.kinds.pretrained_lasso.inputs import joint_outcome
from app.kinds.pretrained_lasso.queries import (
    AlphaOptions,
    AssessOptions,
    Component,
    HeldOutOptions,
    PredictOptions,
    RowsOptions,
)
from app.kinds.pretrained_lasso.spec import MOST_LISTED
from app.kinds.pretrained_lasso.survival import Survival
from app.problems import Problem, listed
from app.tables.encoding import PostedRows
from app.tables.table import Table
from solvers.arrays import Floats, Ints
from solvers.elastic_net import Settings
from solvers.pretrained_lasso import (
    Sample,
    class_log_odds,
    multinomial_link,
    sample_scores,
)


def predict(
    model: StoredModel, options: PredictOptions, table: Table
) -> Predictions | list[Predictions]:
    fit = cast(PretrainedFit, model.fit)
    coding, times = fit.codings[0], options.times
    coding.check_type(options.type, times)
    needs = [name for name in (fit.groups, times and coding.strata) if name]
    rows = fit.encoding.rows(table, options, needs, fill=False)
    groups = _groups(fit, rows, options)
    survival = Survival(model) if times else None

    def answer(s: S) -> Predictions:
        selection = fit.select(options, options.component, s, options.gamma)
        about = context(fit, options, selection.alphas, s)
        if options.type == "link":
            eta = fit.model.linear(selection).link(rows.x, groups)
        else:
            eta = fit.model.scored_link(selection, rows.x, groups)
        if survival and groups is not None:
            chances = survival.at(np.array(times), selection, rows, groups, eta)
            return Predictions(rows.answers(chances), about | {"times": times})
        return Predictions(rows.answers(_typed(fit, eta, options.type)), about)

    return at_each(options.s, answer, table.n_rows * _width(fit), len(times) or 1)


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
    about = {"measure": measure, "n_rows": rows.n_rows, "weighted": weights is not None}
    about |= alpha_choices(fit)
    if options.picks_alpha:
        about["alpha"] = fit.alpha_used(options, fit.alphas_of(options, "pretrained"))

    def scores(s: S, component: Component, alpha: AlphaOptions = options) -> dict[str, Any]:
        selection = fit.select(alpha, component, s, options.gamma)
        eta = fit.model.scored_link(selection, rows.x, groups)
        common, specific = fit.model.supports(selection)
        return scores_reply(sample_scores(sample, eta, measure), sample.names) | {
            "support_size": len(np.unique(np.concatenate([common, *specific]))),
            "common_support_size": len(common),
        }

    def along_alpha(s: S) -> dict[str, Any]:
        alphas = fit.alphas[: fit.n_candidates].tolist()
        return _as_lists([scores(s, "pretrained", AlphaOptions(alpha=a)) for a in alphas])

    def answer(s: S) -> dict[str, Any]:
        return about | {
            "s": s,
            "overall": scores(s, "overall") if fit.overall_path else None,
            "individual": scores(s, "individual"),
            "pretrained": scores(s, "pretrained") if options.picks_alpha else along_alpha(s),
        }

    # Each alpha predicts every row anew, so several `s` have the limit that `predict` has.
    return as_path(at_each(options.s, answer, rows.n_rows * _width(fit) * len(fit.alphas)))


def held_out(model: StoredModel, options: HeldOutOptions) -> Predictions | list[Predictions]:
    fit = cast(PretrainedFit, model.fit)
    validation_of(fit)
    fit.codings[0].check_type(options.type)
    alphas = fit.alphas_of(options, options.component)
    record = cast(PretrainedRecord, model.record())
    kept, groups = record.held_out, record.groups

    def answer(s: S) -> Predictions:
        if s not in fit.stops:
            raise Problem(
                f"Held-out predictions are kept at {listed(fit.stops, 2 + MOST_LISTED)} only. For "
                f"another `s`, fit a model with it in a `lambda` of at most {MOST_LISTED} values.",
                field="s",
            )
        stop = fit.stops.index(s)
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
        return Predictions(values, context(fit, options, alphas, s))

    return at_each(options.s, answer, fit.n_rows * _width(fit))


def _width(fit: PretrainedFit) -> int:
    """How many numbers a row's prediction has."""
    return sum(coding.width for coding in fit.codings)


def _as_lists(tables: list[Any]) -> Any:
    """From tables of one shape to one table of lists."""
    if not isinstance(tables[0], dict):
        return tables
    return {key: _as_lists([table[key] for table in tables]) for key in tables[0]}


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
