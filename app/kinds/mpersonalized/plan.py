"""Checking a spec against its table, and running the fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.kinds.base import ModelFinder, Outcome, Plan
from app.kinds.mpersonalized import cautions
from app.kinds.mpersonalized.fit import RuleModel, RuleRecord
from app.kinds.mpersonalized.layout import Layout, propensity_column, read_layout
from app.kinds.mpersonalized.replies import PropensitySource
from app.kinds.mpersonalized.settings import grid_size, read_settings
from app.kinds.mpersonalized.spec import MOST_RULE_FOLDS, RuleProblem, RuleSpec
from app.problems import Problem, listed
from app.tables.labels import Levels
from app.tables.roles import response_columns, response_of
from app.tables.table import Table
from app.tables.training import TrainingRows
from solvers.arrays import Ints, Matrix, take_rows
from solvers.elastic_net.model import LARGEST_VALUE
from solvers.mpersonalized import Trial, fit_rules
from solvers.mpersonalized.fit import check_folds, peak_bytes
from solvers.mpersonalized.trial import varies
from solvers.progress import Progress


def plan(spec: RuleSpec, table: Table, find_model: ModelFinder) -> Plan:
    problem = _problem(spec)
    _check_propensity(spec, table)
    settings, resolved, warnings = read_settings(spec)
    roles = {
        "treatment": spec.treatment,
        "study": spec.study,
        "propensity": propensity_column(spec),
    }
    rows = TrainingRows(table, spec, roles)
    whole = read_layout(rows, spec)
    layout = _without_uninformative(whole, rows, spec, warnings)
    study = _study_codes(layout, rows, spec)
    trial, order = layout.trial(rows, spec, study)
    folds = _folds(rows, spec, trial, order)
    width = rows.columns.width
    warnings += cautions.before_fitting(spec, layout, trial, width)
    resolved |= rows.resolved | _resolved_layout(whole) | {"problem": problem}
    if folds is not None and spec.fold_column is not None:
        resolved["nfolds"] = int(folds.max()) + 1

    dense = rows.is_small
    stored = None if dense else rows.stored_values
    working = peak_bytes(
        trial, width, stored, grid_size(settings), spec.single_rule, rows.n_filled > 0
    )

    def run(progress: Progress) -> Outcome:
        x, encoding = rows.design(dense=dense)
        if len(order) < rows.n_rows or (np.diff(order) < 0).any():
            x = take_rows(x, order)
        _check_size(x, encoding.names)
        result = fit_rules(replace(trial, x=x), settings, folds, progress=progress)
        kept = set(layout.task_names)
        model = RuleModel(
            encoding=encoding,
            layout=layout,
            penalty=spec.penalty,
            single_rule=spec.single_rule,
            grid=result.grid,
            path=result.path,
            models=result.models,
            interaction=result.interaction,
            curve=result.curve,
            value=result.value,
            converged=result.converged,
            propensity_source=_propensity_source(spec),
            propensity_range=(result.propensity.min(), result.propensity.max()),
            left_out=[name for name in whole.task_names if name not in kept],
            n_rows=len(order),
            n_dropped=table.n_rows - len(order),
            n_filled=rows.n_filled,
        )
        record = None
        if folds is not None and result.held_out_scores is not None:
            back = np.argsort(order)
            # Leaving rows out may have emptied a given fold, which keeps its label.
            codes = folds if spec.fold_column is None else rows.labels(spec.fold_column)[0][order]
            record = RuleRecord(
                row_numbers=rows.row_numbers[order[back]],
                folds=codes[back],
                fold_labels=rows.fold_labels(int(folds.max()) + 1),
                scores=result.held_out_scores[back],
            )
        return Outcome(model, record, cautions.after_fitting(spec, model, result.propensity))

    return Plan(
        spec.model_copy(update=resolved),
        rows.design_bytes(dense=dense) + working,
        run,
        [*rows.warnings, *warnings],
    )


def _problem(spec: RuleSpec) -> RuleProblem:
    n_outcomes = len(response_columns(response_of(spec)))
    if spec.features is None and spec.formula is None:
        raise Problem(
            "List the `features`. They have no default, since a column measured after treatment "
            "must not enter a rule.",
            field="features",
        )
    problem = spec.problem or ("multiple_outcomes" if spec.study is None else "meta_analysis")
    if problem == "meta_analysis" and spec.study is None:
        raise Problem("`meta_analysis` needs the column of studies in `study`.", field="study")
    if problem == "meta_analysis" and n_outcomes > 1:
        detail = "`meta_analysis` takes one response. Fit each outcome alone, or leave out `study`."
        raise Problem(detail, field="response")
    if problem == "multiple_outcomes" and spec.study is not None:
        detail = "`multiple_outcomes` is for one study. Leave out `study`, or use `meta_analysis`."
        raise Problem(detail, field="study")
    return problem


def _check_propensity(spec: RuleSpec, table: Table) -> None:
    if isinstance(spec.propensity, float) and not 1e-12 < spec.propensity < 1 - 1e-12:
        raise Problem(
            f"`propensity` is {spec.propensity:g}, but must be above 0 and below 1.",
            field="propensity",
        )
    if spec.propensity == "estimate" and "estimate" in table.positions:
        detail = "`propensity` could mean the column 'estimate' or ask for one. Rename that column."
        raise Problem(detail, field="propensity", column="estimate")


def _check_size(x: Matrix, names: list[str]) -> None:
    if isinstance(x, np.ndarray):
        too_large = np.fmax(np.fmax.reduce(x), -np.fmin.reduce(x)) >= LARGEST_VALUE / 2
    else:
        too_large = (abs(x) >= LARGEST_VALUE / 2).sum(axis=0) > 0
    if too_large.any():
        name = names[too_large.argmax()]
        raise Problem(f"Column '{name}' has values near or over 1e100. Rescale it.", column=name)


def _propensity_source(spec: RuleSpec) -> PropensitySource:
    if isinstance(spec.propensity, str):
        return "estimate" if spec.propensity == "estimate" else "column"
    return "share_treated" if spec.propensity is None else "number"


def _study_codes(layout: Layout, rows: TrainingRows, spec: RuleSpec) -> Ints:
    if spec.study is None or layout.studies is None:
        return np.zeros(rows.n_rows, np.int64)
    codes = rows.codes(spec.study, layout.studies)
    return np.where(codes < layout.n_studies, codes, -1)


def _without_uninformative(
    layout: Layout, rows: TrainingRows, spec: RuleSpec, warnings: list[str]
) -> Layout:
    """Leave out the studies or outcomes that cannot show an effect, and say why."""
    study = _study_codes(layout, rows, spec)
    trial, order = layout.trial(rows, spec, study)
    names, present = layout.task_names, np.unique(study[order])
    one_arm, constant = set(names), set()
    for k, (code, own, outcome) in enumerate(trial.tasks if len(order) else []):
        name = names[k if layout.studies is None else present[code]]
        if varies(trial.treated[own]):
            one_arm.remove(name)
            if not varies(trial.y[own, outcome]):
                constant.add(name)
    reasons = {
        "only one arm": one_arm,
        "no events or an outcome that never varies": constant,
    }
    found = [
        f"{layout.plural if len(group) > 1 else layout.noun} "
        f"{listed([name for name in names if name in group], 50)}, with {reason}"
        for reason, group in reasons.items()
        if group
    ]
    left_out = one_arm | constant
    if len(left_out) == len(names):
        detail = f"No rule can be learned from {', or from '.join(found)}."
        raise Problem(detail, field="response" if constant else "treatment")
    warnings += [f"Left out {text}." for text in found]
    if layout.studies is None:
        outcomes = [outcome for outcome in layout.outcomes if outcome.name not in left_out]
        return Layout(outcomes=outcomes, arms=layout.arms, studies=None, n_studies=1)
    studies = Levels(names=sorted(names, key=left_out.__contains__), type=layout.studies.type)
    kept = len(names) - len(left_out)
    return Layout(outcomes=layout.outcomes, arms=layout.arms, studies=studies, n_studies=kept)


def _folds(rows: TrainingRows, spec: RuleSpec, trial: Trial, order: Ints) -> Ints | None:
    """Within study and arm, and by event if there is one binary outcome."""
    strata = np.full(rows.n_rows, 4)
    strata[order] = 2 * trial.treated + (trial.y[:, 0] if trial.binary == (True,) else 0)
    groups = None if spec.study is None or spec.study == spec.cluster else rows.labels(spec.study)
    folds = rows.folds(spec.nfolds, spec.seed, groups=groups, strata=strata)
    if folds is None:
        return None
    folds = np.unique(folds[order], return_inverse=True)[1]
    if folds.max() >= MOST_RULE_FOLDS:
        raise Problem(
            f"Column '{spec.fold_column}' gives {folds.max() + 1} folds, and treatment rules take "
            f"at most {MOST_RULE_FOLDS}.",
            field="fold_column",
            column=spec.fold_column,
        )
    check_folds(trial, folds, spec.single_rule)
    return folds


def _resolved_layout(layout: Layout) -> dict[str, Any]:
    types = {o.name: "continuous" if o.events is None else "binary" for o in layout.outcomes}
    distinct = set(types.values())
    return {
        "control": layout.arms.values[0],
        "treated": layout.arms.values[1],
        "outcome_type": distinct.pop() if len(distinct) == 1 else types,
    }
