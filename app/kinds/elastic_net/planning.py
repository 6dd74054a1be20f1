"""From a spec and a table to a fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.kinds.base import ModelFinder, Outcome, Plan
from app.kinds.elastic_net.cautions import about_unbounded, cautions
from app.kinds.elastic_net.checked import without_fold_scores
from app.kinds.elastic_net.fit import (
    MOST_RECORD_BYTES,
    ElasticNetFit,
    ElasticNetRecord,
    paths_to_keep,
)
from app.kinds.elastic_net.hazards import Hazards
from app.kinds.elastic_net.inputs import Inputs, engine_bytes, min_ratio, path_length, read_inputs
from app.kinds.elastic_net.response import ResponseCoding
from app.kinds.elastic_net.spec import ElasticNetSpec
from app.problems import Problem, listed
from app.tables.rows import Rows
from app.tables.table import Table
from app.tables.training import TrainingRows
from solvers import elastic_net
from solvers.arrays import Floats
from solvers.progress import Progress


def plan(spec: ElasticNetSpec, table: Table, find_model: ModelFinder) -> Plan:
    warnings = []
    if isinstance(spec.lambda_, float):
        if spec.nfolds and "nfolds" in spec.model_fields_set:
            warnings.append(
                "`nfolds` has no effect: one `lambda` means one fit. To cross-validate it, give it "
                "as a list."
            )
        spec = spec.model_copy(update={"nfolds": 0})
    if spec.family == "cox" and not spec.intercept:
        warnings.append("`intercept` has no effect: a Cox model never has one.")
    rows = training_rows(spec, table)
    inputs = read_inputs(rows, spec)
    _check_offsets(spec, inputs.coding)
    offset = read_offset(rows, _offset_columns(spec))
    ratio = min_ratio(spec, rows.n_rows, rows.columns.width)
    spec = spec.model_copy(update=inputs.resolved | {"lambda_min_ratio": ratio})
    peak_bytes = engine_bytes(rows, inputs.outcome, inputs.settings, spec.nfolds)
    run = partial(_run, spec, rows, inputs, offset)
    return Plan(spec, peak_bytes, run, warnings + rows.warnings)


def training_rows(spec: ElasticNetSpec, table: Table) -> TrainingRows:
    return TrainingRows(table, spec, {"offset": spec.offset, "strata": spec.strata})


def read_offset(rows: Rows, columns: list[str]) -> Floats | None:
    return np.column_stack([rows.numbers(name) for name in columns]) if columns else None


def _offset_columns(spec: ElasticNetSpec) -> list[str]:
    return [spec.offset] if isinstance(spec.offset, str) else spec.offset or []


def _check_offsets(spec: ElasticNetSpec, coding: ResponseCoding) -> None:
    if len(_offset_columns(spec)) not in (0, coding.width):
        wanted = f"a list with a column for each of {listed(coding.keys)}" if coding.keys else None
        raise Problem(
            f"For the {spec.family} family, `offset` must be {wanted or 'one column'}.",
            field="offset",
        )


def _held_out_path_may_pay(rows: TrainingRows, inputs: Inputs, nfolds: int) -> bool:
    """Whether each row's predictions could take less room than each fold's coefficients."""
    solutions = path_length(inputs.settings) * (1 + inputs.settings.relax)
    size = 8 * solutions * rows.n_rows * inputs.outcome.width
    return rows.n_rows < nfolds * rows.columns.width and size <= MOST_RECORD_BYTES


def _run(
    spec: ElasticNetSpec,
    rows: TrainingRows,
    inputs: Inputs,
    offset: Floats | None,
    progress: Progress,
) -> Outcome:
    progress.update(0, "Reading the features")
    x, encoding = rows.design()
    result = elastic_net.fit(
        x,
        inputs.outcome,
        replace(inputs.settings, intercept=spec.intercept),
        weights=rows.weights,
        folds=inputs.folds,
        offset=offset,
        penalty_factors=inputs.penalty_factors,
        progress=progress,
        keep_held_out_path=_held_out_path_may_pay(rows, inputs, spec.nfolds),
    )
    hazards = None
    if spec.family == "cox":
        hazards = Hazards.along(result.path, x, inputs.outcome, rows.weights, offset, progress)
    fit = ElasticNetFit(
        encoding=encoding,
        coding=inputs.coding,
        offset=_offset_columns(spec),
        weights=spec.weights,
        path=result.path,
        curve=without_fold_scores(result.curve),
        hazards=hazards,
        single=isinstance(spec.lambda_, float),
        en_alpha=spec.en_alpha,
        converged=result.converged,
        n_rows=rows.n_rows,
        n_dropped=rows.n_dropped,
        n_filled=rows.n_filled,
    )
    record = None
    if inputs.folds is not None and result.curve is not None:
        paths = [result.fold_paths[fold] for fold in range(spec.nfolds)]
        paths, whole = paths_to_keep(paths, result.curve, result.held_out_path)
        record = ElasticNetRecord(
            row_numbers=rows.row_numbers,
            folds=inputs.folds,
            fold_labels=rows.fold_labels(spec.nfolds),
            fold_paths=paths,
            whole_paths=whole,
            held_out_path=None if whole else result.held_out_path,
        )
    warnings = [*cautions(spec, result), *about_unbounded(result, x, rows, inputs, offset)]
    return Outcome(fit, record, warnings)
