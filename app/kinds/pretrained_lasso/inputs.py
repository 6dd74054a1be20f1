"""From a spec and a table to the solver's sample and recipe, for each use case."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.kinds.elastic_net.inputs import Inputs, min_ratio, read_inputs
from app.kinds.elastic_net.response import MOST_RESPONSES, ResponseCoding, read_response
from app.kinds.pretrained_lasso.spec import MOST_GROUPS, MOST_LISTED, PretrainedLassoSpec
from app.problems import Problem, listed
from app.tables.design import DesignColumns
from app.tables.labels import Levels
from app.tables.roles import response_of
from app.tables.table import Table
from app.tables.training import TrainingRows
from solvers.arrays import Ints
from solvers.elastic_net import Family, Outcome
from solvers.pretrained_lasso import Recipe, Sample, Timeline, UseCase

# Each use case's default comes first. Input groups take every family.
_FAMILIES: dict[UseCase, tuple[Family, ...]] = {
    "target_groups": ("multinomial",),
    "multiresponse": ("mgaussian", "gaussian"),
    "time_series": ("gaussian", "binomial", "poisson"),
}
_USE_CASE_BY_FIELD: dict[str, UseCase] = {
    "groups": "input_groups",
    "group_intercepts": "input_groups",
    "features_by_time": "time_series",
}


@dataclass(frozen=True)
class Study:
    """A spec with its defaults filled in, and all that it fits but the design matrix."""

    spec: PretrainedLassoSpec
    rows: TrainingRows
    # One, or in a time series one for each time point.
    codings: list[ResponseCoding]
    # The groups, classes or responses.
    tasks: Levels
    sample: Sample
    recipe: Recipe


def read_study(spec: PretrainedLassoSpec, table: Table) -> Study:
    """Check all that can be checked without the features. Warnings go to `rows.warnings`."""
    spec = spec.model_copy(update=_use_case_defaults(spec))
    rows = training_rows(spec, table)
    groups, timeline = None, None
    if spec.use_case == "time_series":
        inputs, codings = _read_time_series(rows, spec)
        tasks = Levels(names=[coding.columns[0] for coding in codings], type="text")
        timeline = _timeline(spec, rows.columns, len(codings))
    elif spec.groups is not None:
        groups, tasks = _read_groups(rows, spec.groups)
        inputs = read_inputs(rows, spec, (groups, tasks))
        codings = [inputs.coding]
    else:
        inputs = read_inputs(rows, spec)
        tasks = inputs.coding.classes or Levels(names=inputs.coding.columns, type="text")
        codings = [inputs.coding]
    if inputs.folds is None:
        _check_without_folds(spec, inputs, rows.warnings)
    elif np.ptp(inputs.folds[rows.weights > 0]) == 0:
        detail = "All the rows that have weight are in one fold, so nothing can be cross-validated."
        raise Problem(f"{detail} Change the folds or the weights.", field="weights")
    lambdas = inputs.settings.lambdas
    recipe = Recipe(
        inputs.settings,
        spec.alphas,
        spec.alphahat_choice,
        spec.overall_lambda,
        bool(spec.group_intercepts),
        inputs.penalty_factors,
        timeline,
        hold_out_path=lambdas is not None and len(lambdas) <= MOST_LISTED,
    )
    sample = Sample(spec.use_case, tasks.names, inputs.outcome, rows.weights, groups, inputs.folds)
    # Each model has the default for its own size, so there is one to show only if they agree.
    sizes = [rows.n_rows, *(len(task.weights) for task in sample.tasks if not task.shortfall)]
    ratios = {min_ratio(spec, size, rows.columns.width) for size in sizes}
    ratio = ratios.pop() if len(ratios) == 1 else None
    spec = spec.model_copy(update=inputs.resolved | {"lambda_min_ratio": ratio})
    recipe = replace(recipe, net=replace(recipe.net, lambda_min_ratio=ratio))
    return Study(spec, rows, codings, tasks, sample, recipe)


def training_rows(spec: PretrainedLassoSpec, table: Table) -> TrainingRows:
    return TrainingRows(table, spec, {"groups": spec.groups, "strata": spec.strata})


def joint_outcome(outcomes: list[Outcome]) -> Outcome:
    """One outcome, or those of a time series side by side."""
    return replace(outcomes[0], y=np.hstack([outcome.y for outcome in outcomes]))


def _use_case_defaults(spec: PretrainedLassoSpec) -> dict[str, Any]:
    use_case = spec.use_case
    for field, owner in _USE_CASE_BY_FIELD.items():
        if getattr(spec, field) not in (None, {}) and use_case != owner:
            detail = f"`{field}` applies only to `{owner}`, and `use_case` is `{use_case}`."
            raise Problem(f"{detail} There, `response` says what gets a model.", field=field)
    if use_case == "input_groups":
        if spec.groups is None:
            detail = "Name the column that says which group a row is in, in `groups`"
            raise Problem(f"{detail}, or choose another `use_case`.", field="groups")
        return {"group_intercepts": spec.group_intercepts is not False}
    families = _FAMILIES[use_case]
    family = spec.family if "family" in spec.model_fields_set else families[0]
    if family not in families:
        detail = f"`{use_case}` cannot have the {family} family. Set `family` to"
        raise Problem(f"{detail} {' or '.join(families)}.", field="family")
    response = response_of(spec)
    if use_case == "target_groups":
        if spec.type_multinomial == "ungrouped":
            detail = "The overall model of `target_groups` is always `grouped`."
            raise Problem(detail, field="type_multinomial")
        return {"family": family, "type_multinomial": "grouped"}
    if not isinstance(response, list) or not 2 <= len(response) <= MOST_RESPONSES:
        detail = f"`{use_case}` takes a list of 2 to {MOST_RESPONSES} columns as `response`."
        raise Problem(detail, field="response")
    return {"family": "mgaussian" if use_case == "multiresponse" else family}


def _read_groups(rows: TrainingRows, column: str) -> tuple[Ints, Levels]:
    codes, levels = rows.labels(column)
    count = len(levels.names)
    if count == 1:
        raise Problem(
            f"Column '{column}' has only one group, {listed(levels.names)}, and pretraining needs "
            "at least two. For one group, fit an `elastic_net`.",
            field="groups",
            column=column,
            group=levels.names[0],
        )
    if count > MOST_GROUPS:
        raise Problem(
            f"Column '{column}' has {count:,} groups, over the limit of {MOST_GROUPS:,}. Choose a "
            "column with fewer values, or merge some.",
            field="groups",
            column=column,
        )
    return codes, levels


def _read_time_series(
    rows: TrainingRows, spec: PretrainedLassoSpec
) -> tuple[Inputs, list[ResponseCoding]]:
    """Each response is read on its own; the first sets the folds."""

    def with_response(name: str) -> TrainingRows:
        one = copy(rows)
        one.response = name
        return one

    assert isinstance(rows.response, list)
    first, *later = map(with_response, rows.response)
    inputs = read_inputs(first, spec)
    codings, outcomes = zip(*(read_response(one, spec) for one in later), strict=True)
    outcome = joint_outcome([inputs.outcome, *outcomes])
    return replace(inputs, outcome=outcome), [inputs.coding, *codings]


def _timeline(spec: PretrainedLassoSpec, columns: DesignColumns, n_times: int) -> Timeline | None:
    if not spec.features_by_time:
        return None
    field = "features_by_time"
    measured, variable = np.ones((n_times, columns.width), bool), np.arange(columns.width)
    for number, (feature, names) in enumerate(spec.features_by_time.items(), columns.width):
        if len(names) != n_times:
            raise Problem(
                f"'{feature}' in `{field}` has {len(names)} entries, but needs one for each of the "
                f"{n_times} responses: a column, or null.",
                field=field,
            )
        for name in dict.fromkeys(filter(None, names)):
            span = columns.columns_of(name, field)
            if (variable[span] >= columns.width).any():
                detail = f"Column '{name}' is under two features of `{field}`."
                raise Problem(detail, field=field, column=name)
            variable[span] = number
            measured[:, span] = np.array([[name == other] for other in names])
    return Timeline(measured, variable)


def _check_without_folds(spec: PretrainedLassoSpec, inputs: Inputs, warnings: list[str]) -> None:
    if spec.outer_folds:
        detail = "`outer_folds` repeats the cross-validation, so `nfolds` cannot be 0."
        raise Problem(detail, field="outer_folds")
    lambdas = inputs.settings.lambdas
    if isinstance(spec.overall_lambda, str) and (lambdas is None or len(lambdas) > 1):
        raise Problem(
            f"Without cross-validation there is no `{spec.overall_lambda}`. Give `overall_lambda` "
            "as a number, or set `nfolds` to 2 or more.",
            field="overall_lambda",
        )
    if spec.alphahat_choice != "overall":
        warnings.append("`alphahat_choice` has no effect without cross-validation.")
