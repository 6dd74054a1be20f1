"""From a spec and a table to a fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.kinds.base import ModelFinder, Outcome, Plan
from app.kinds.elastic_net.cautions import cautions
from app.kinds.elastic_net.fit import ElasticNetFit, ElasticNetRecord, paths_to_keep
from app.kinds.elastic_net.hazards import Hazards
from app.kinds.elastic_net.inputs import Inputs, read_inputs
from app.kinds.elastic_net.response import ResponseCoding
from app.kinds.elastic_net.spec import ElasticNetSpec
from app.problems import Problem, listed
from app.tables.labels import Levels
from app.tables.rows import Rows
from app.tables.table import Table
from app.tables.training import TrainingRows
from solvers import elastic_net
from solvers.arrays import Floats
from solvers.progress import Progress

_STORED_VALUE_BYTES = 12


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
    spec = spec.model_copy(update=inputs.resolved)
    lambdas = inputs.settings.lambdas
    peak_bytes = elastic_net.peak_bytes(
        rows.n_rows,
        rows.columns.width,
        rows.design_bytes() // _STORED_VALUE_BYTES if rows.is_sparse else None,
        width=inputs.outcome.width,
        nfolds=spec.nfolds,
        nlambda=spec.nlambda if lambdas is None else len(lambdas),
    )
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
        curve=result.curve,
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
        folds = range(spec.nfolds)
        paths, whole = paths_to_keep([result.fold_paths[fold] for fold in folds], result.curve)
        numbered = Levels(names=[str(fold + 1) for fold in folds], type="number")
        record = ElasticNetRecord(
            row_numbers=rows.row_numbers,
            folds=inputs.folds,
            fold_labels=rows.labels(spec.fold_column)[1] if spec.fold_column else numbered,
            fold_paths=paths,
            whole_paths=whole,
        )
    return Outcome(fit, record, cautions(spec, result))
