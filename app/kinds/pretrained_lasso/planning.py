"""From a spec and a table to a fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from app.kinds.base import ModelFinder, Outcome, Plan
from app.kinds.elastic_net.checked import without_fold_scores
from app.kinds.elastic_net.fit import paths_to_keep
from app.kinds.elastic_net.inputs import engine_bytes, fold_strata, path_length
from app.kinds.pretrained_lasso.baselines import Baselines
from app.kinds.pretrained_lasso.cautions import cautions, small_groups
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.fitted import PretrainedRecord
from app.kinds.pretrained_lasso.inputs import Study, read_study
from app.kinds.pretrained_lasso.packed import PackedStages
from app.kinds.pretrained_lasso.reuse import find_sources, take_over
from app.kinds.pretrained_lasso.spec import PretrainedLassoSpec
from app.problems import Problem
from app.tables.table import Table
from solvers import pretrained_lasso
from solvers.arrays import Ints
from solvers.folds import assign_folds
from solvers.pretrained_lasso import Fitted, Reused, Sample, column_spreads
from solvers.progress import Progress

# Each row's outer fold, and a function from the rows left without one to their inner folds.
_Outer = tuple[Ints, Callable[[Ints], Ints]]


def plan(spec: PretrainedLassoSpec, table: Table, find_model: ModelFinder) -> Plan:
    spec, sources = find_sources(spec, find_model)
    study, reused = take_over(read_study(spec, table), sources)
    outer = _outer_folds(study, spec.outer_folds) if spec.outer_folds else None
    if spec.use_case == "time_series":
        _check_time_points(study.sample, outer)
    warnings = [*study.rows.warnings, *small_groups(study.sample)]
    return Plan(study.spec, _peak_bytes(study), partial(_run, study, reused, outer), warnings)


def _check_time_points(sample: Sample, outer: _Outer | None) -> None:
    samples = [("response", "", sample)]
    if outer:
        left = (np.flatnonzero(outer[0] != fold) for fold in np.unique(outer[0]))
        where = " once an outer fold is held out"
        samples += [("outer_folds", where, sample.take(rows, outer[1](rows))) for rows in left]
    for field, where, one in samples:
        for task in one.tasks:
            if task.shortfall:
                raise Problem(
                    f"The response '{task.name}' has {task.shortfall}{where}, and a time series "
                    "has no overall model to fall back on. Leave it out, or add rows.",
                    field=field,
                    column=task.name,
                )


def _outer_folds(study: Study, count: int) -> _Outer:
    spec, rows, sample, given = study.spec, study.rows, study.sample, study.sample.folds
    if spec.fold_column is not None and given is not None:
        # Given folds may keep related rows together, so an outer fold is made of whole ones.
        if count > spec.nfolds or spec.nfolds + spec.nfolds // -count < 2:
            raise Problem(
                f"Column '{spec.fold_column}' gives {spec.nfolds} folds, too few to make {count} "
                "outer folds of them and leave two to cross-validate with.",
                field="outer_folds",
            )
        return given % count, given.__getitem__
    clusters = None if spec.cluster is None else rows.labels(spec.cluster)[0]
    strata = fold_strata(sample.outcome, rows)

    def draw(nfolds: int, seed: int, kept: Ints) -> Ints:
        folds = assign_folds(
            len(kept),
            nfolds,
            seed,
            groups=None if sample.groups is None else sample.groups[kept],
            group_names=None if sample.groups is None else sample.names,
            strata=strata[kept],
            clusters=None if clusters is None else clusters[kept],
        )
        return np.unique(folds, return_inverse=True)[1]

    units = np.arange(rows.n_rows) if clusters is None else clusters
    outer = draw(count, spec.seed + 1, np.arange(rows.n_rows))
    left = [np.unique(units[(outer != fold) & (rows.weights > 0)]) for fold in range(count)]
    if outer.max() + 1 < count or min(map(len, left)) < 2:
        what = "rows" if clusters is None else "clusters"
        detail = f"There are too few {what} for {count} outer folds. Lower `outer_folds`."
        raise Problem(detail, field="outer_folds")
    return outer, partial(draw, spec.nfolds, spec.seed)


def _peak_bytes(study: Study) -> int:
    spec, rows, sample, recipe = study.spec, study.rows, study.sample, study.recipe
    width, columns, design = sample.outcome.width, rows.columns.width, rows.design_bytes()
    engine = engine_bytes(rows, sample.outcome, recipe.net, spec.nfolds)
    n_alphas = len(recipe.fitted_alphas)
    ever_active = sum(min(columns, 2 * len(t.weights)) * t.outcome.width for t in sample.tasks)
    # The paths are held as fitted, then packed, then as bytes.
    paths = 2 * 8 * n_alphas * path_length(recipe.net) * ever_active * (1 + spec.relax)
    largest = max(task.outcome.width * len(task.weights) for task in sample.tasks)
    starts = 8 * (spec.nfolds + 1) * (n_alphas * (largest + columns) + 3 * rows.n_rows * width)
    held_out = 3 * 8 * n_alphas * len(recipe.stops) * rows.n_rows * width
    return engine + design * (1 + bool(spec.outer_folds)) + paths + starts + held_out


def _run(study: Study, reused: Reused, outer: _Outer | None, progress: Progress) -> Outcome:
    spec, rows, sample, recipe = study.spec, study.rows, study.sample, study.recipe
    progress.update(0, "Reading the features")
    x, encoding = rows.design()
    share = 1 / (spec.outer_folds or 1)
    fitted = pretrained_lasso.fit(x, sample, recipe, reused, progress.part(0, share))
    model, validation, overall = fitted.model, fitted.validation, fitted.model.overall
    measure = validation.measure if validation else recipe.net.measure
    assert measure is not None
    comparison, baselines = None, None
    if outer:
        rest = progress.part(share, 1)
        comparison = pretrained_lasso.compare(x, sample, recipe, measure, *outer, rest)
    if spec.family == "cox":
        baselines = Baselines.of(x, sample, model, recipe.stops, progress)
    by_class = spec.use_case == "target_groups"
    fit = PretrainedFit(
        use_case=spec.use_case,
        encoding=encoding,
        codings=study.codings,
        tasks=study.tasks,
        sizes=np.array(
            [task.outcome.y.sum() if by_class else len(task.weights) for task in sample.tasks],
            np.int64,
        ),
        groups=spec.groups,
        weights=spec.weights,
        spreads=column_spreads(x),
        alphas=model.alphas,
        n_candidates=len(recipe.alphas),
        overall_lambda=spec.overall_lambda,
        overall_path=overall.path if overall else None,
        overall_curve=without_fold_scores(overall.curve) if overall else None,
        overall_converged=overall is None or overall.converged,
        stages=PackedStages.of(model.stages, sample.tasks[0].outcome.width, spec.relax),
        stops=recipe.stops,
        baselines=baselines,
        measure=measure,
        alphahat_choice=spec.alphahat_choice,
        validation=validation,
        comparison=comparison,
        n_rows=rows.n_rows,
        n_dropped=rows.n_dropped,
        n_filled=rows.n_filled,
    )
    return Outcome(fit, _record(study, fitted), cautions(study, fit, x))


def _record(study: Study, fitted: Fitted) -> PretrainedRecord | None:
    spec, folds, overall = study.spec, study.sample.folds, fitted.model.overall
    if folds is None or fitted.held_out is None:
        return None
    paths, whole = [], True
    if overall is not None:
        paths = [overall.fold_paths.get(fold, overall.path) for fold in range(spec.nfolds)]
        if overall.curve is not None and len(paths[0].lambdas) == len(overall.path.lambdas):
            paths, whole = paths_to_keep(paths, overall.curve)
        else:  # They were reused, and already cut down.
            whole = overall.curve is None
    return PretrainedRecord(
        row_numbers=study.rows.row_numbers,
        folds=folds,
        fold_labels=study.rows.fold_labels(spec.nfolds),
        fold_paths=paths,
        whole_paths=whole,
        groups=study.sample.groups,
        held_out=fitted.held_out,
    )
