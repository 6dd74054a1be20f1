"""From a spec and its table to a checked plan, and from the plan to a fit."""

from dataclasses import asdict, dataclass, fields
from functools import partial
from itertools import combinations
from typing import cast

import numpy as np

from app.kinds.base import ModelFinder, Outcome, Plan
from app.kinds.gbev.error_model import CheckedErrors, check_errors, columns_field, noise_of
from app.kinds.gbev.fit import GbevFit, GbevRecord, HeldOut
from app.kinds.gbev.noise import Noise
from app.kinds.gbev.spec import GbevSpec
from app.kinds.gbev.terms import (
    DEFAULT_NGRID,
    MOST_CELLS,
    Dependence,
    Term,
    count_cells,
    dependence_on,
    importance_shares,
    terms_of,
)
from app.kinds.stored import stored_matrix
from app.problems import Problem, listed
from app.tables.labels import Levels
from app.tables.roles import response_columns
from app.tables.rows import Rows, require_columns
from app.tables.table import Table
from app.tables.training import TrainingRows
from solvers.arrays import Floats, Ints, Matrix, take_rows
from solvers.gbev import Boosted, Data, Model, Settings, choose_settings, fit_gbev
from solvers.gbev.dependence import sample_background
from solvers.gbev.fitting import peak_bytes
from solvers.gbev.model import ALL_TREES
from solvers.gbev.settings import Method
from solvers.progress import Progress

_STORED_CURVES = 12
_STORED_SURFACE_FEATURES = 3
_LARGEST_RESPONSE = 1e100
# The variance that true values keep beside the exact features, as a share of the error's.
_LEAST_OWN_VARIANCE = 0.05


@dataclass(frozen=True)
class _Inputs:
    """`used` are the training rows with weight, at the places `counted` among `rows`."""

    spec: GbevSpec
    rows: TrainingRows
    counted: Ints
    used: Rows
    response: str
    y: Floats
    classes: Levels | None
    errors: CheckedErrors
    settings: Settings
    folds: Ints | None


def plan(spec: GbevSpec, table: Table, find_model: ModelFinder) -> Plan:
    noise = noise_of(spec.error_model)
    rows = _training_rows(spec, table, noise)
    response, *others = response_columns(rows.response)
    if others:
        raise Problem("`response` must be one column.", field="response")
    counted = np.flatnonzero(rows.weights)
    used = Rows(table, rows.row_numbers[counted] - 1)
    method = spec.method or _method_for(spec, used, response)
    y, classes = _response(spec, method, used, response)
    errors = check_errors(spec.error_model, noise, used, rows.weights[counted])
    settings = _settings(spec, method, y, len(terms_of(rows.columns, noise)))
    folds = _folds(spec, rows, counted, y if classes else None)
    n_folds = 0 if folds is None else int(folds.max()) + 1

    warnings = [*rows.warnings, *errors.warnings]
    if settings.logistic and not spec.indep_fit_update:
        warnings.append(
            "`indep_fit_update` has no effect under `logLike`: every tree is added on all draws."
        )
    for field in ("tolerance", "max_iter"):
        if getattr(spec, field) is not None:
            warnings.append(f"`{field}` has no effect on boosting, which runs `nboost` rounds.")
    resolved = rows.resolved | asdict(settings)
    spec = spec.model_copy(update=resolved | ({"nfolds": n_folds} if spec.fold_column else {}))
    sizes = used.n_rows, len(noise.names), rows.design_bytes(dense=rows.is_small), n_folds
    inputs = _Inputs(spec, rows, counted, used, response, y, classes, errors, settings, folds)
    return Plan(
        spec, peak_bytes(*sizes, rows.n_filled > 0, settings), partial(_run, inputs), warnings
    )


def _training_rows(spec: GbevSpec, table: Table, noise: Noise) -> TrainingRows:
    field = columns_field(noise)
    require_columns(table, list(noise.feature_of), field)
    for listing in ("exclude", "categorical"):
        for name in noise.feature_of.keys() & getattr(spec, listing):
            detail = f"Column '{name}' is in `{field}`, so it cannot also be in `{listing}`."
            raise Problem(detail, field=listing, column=name)
    truths = noise.true_columns
    if noise.source == "replicates":
        # A column that bears the true quantity's name must not slip in as an exact feature.
        truths = [name for name in truths if name in table.positions]
        if spec.features is not None:
            pairs = zip(noise.names, noise.measured_in, strict=True)
            columns = {name: own for name, own in pairs if name not in own}
            features = [each for name in spec.features for each in columns.get(name, [name])]
            spec = spec.model_copy(update={"features": features})
    rows = TrainingRows(
        table, spec, {field: truths}, may_be_blank=truths, own_features=noise.measured_in
    )
    if rows.columns.interactions:
        detail = "Trees find interactions themselves. Join the features in `formula` with `+`."
        raise Problem(detail, field="formula")
    return rows


def _method_for(spec: GbevSpec, rows: Rows, response: str) -> Method:
    if spec.event_level is not None or rows.table.type_of(response) == "boolean":
        return "logLike"
    if rows.table.is_coded(response):
        # Among many labels, `L2` names the first that is not a number.
        return "logLike" if len(rows.labels(response)[1].names) <= 10 else "L2"
    return "logLike" if np.unique(rows.numbers(response)).tolist() in ([0, 1], [1, 2]) else "L2"


def _response(
    spec: GbevSpec, method: Method, rows: Rows, name: str
) -> tuple[Floats, Levels | None]:
    if method == "L2" and spec.event_level is not None:
        raise Problem("`event_level` applies only to `logLike`.", field="event_level")
    try:
        if method == "logLike":
            return rows.binary(name, spec.event_level)
        y = rows.numbers(name)
        rows.refuse(name, np.abs(y) > _LARGEST_RESPONSE, f"It must be under {_LARGEST_RESPONSE:g}.")
        if not np.ptp(y):
            raise Problem(f"Column '{name}' has the same value in every row.", column=name)
        return y, None
    except Problem as problem:
        if "field" in problem.place:
            raise
        detail = f"`response` does not suit `{method}`. {problem.detail}"
        row = cast(int | None, problem.place.get("row"))
        raise Problem(detail, field="response", column=name, row=row) from None


def _settings(spec: GbevSpec, method: Method, y: Floats, n_features: int) -> Settings:
    names = [field.name for field in fields(Settings) if field.name != "method"]
    given = {name: getattr(spec, name) for name in names if getattr(spec, name) is not None}
    settings = choose_settings(method, y, n_features, **given)
    if settings.type_measure == "deviance" and not settings.logistic:
        raise Problem("`type_measure` must be `mse` under `L2`.", field="type_measure")
    if (settings.nboost or 0) > settings.most_rounds:
        detail = f"At `max_depth` {settings.max_depth}, `nboost` is at most {settings.most_rounds}."
        raise Problem(detail, field="nboost")
    return settings


def _folds(spec: GbevSpec, rows: TrainingRows, counted: Ints, events: Floats | None) -> Ints | None:
    # Rows without weight are a stratum of their own, so that the others are spread evenly.
    strata = np.full(rows.n_rows, 2)
    strata[counted] = 0 if events is None else events
    folds = rows.folds(spec.nfolds, spec.seed, strata=strata)
    if folds is None:
        if spec.nboost is None:
            detail = "Without cross-validation nothing chooses `nboost`. Set it, or set `nfolds`."
            raise Problem(detail, field="nboost")
        return None
    if not np.ptp(folds[counted]):
        raise Problem("Only one fold has rows with weight.", field="weights")
    return folds[counted]


def _run(inputs: _Inputs, progress: Progress) -> Outcome:
    spec, rows, errors = inputs.spec, inputs.rows, inputs.errors
    x, encoding = rows.design(dense=rows.is_small)
    exact = x if inputs.used.n_rows == rows.n_rows else take_rows(x, inputs.counted)
    weights = rows.weights[inputs.counted]
    data = Data(errors.measured, exact, inputs.y, weights / weights.max())
    boosted = fit_gbev(
        data,
        errors.sigma_me,
        inputs.settings,
        mixture=errors.mixture,
        folds=inputs.folds,
        seed=spec.seed,
        progress=progress.part(0.0, 0.95),
    )
    progress.update(0.95, "partial dependence")
    background = sample_background(boosted.model, data, spec.seed)
    terms = terms_of(encoding, errors.noise)
    fit = GbevFit(
        model=boosted.model,
        encoding=encoding,
        noise=errors.noise,
        mixture_given=errors.mixture is not None,
        response=inputs.response,
        classes=inputs.classes,
        weights=spec.weights,
        measure=inputs.settings.type_measure,
        rounds=boosted.rounds,
        loss=boosted.loss,
        cv=boosted.cv,
        dependences=_stored_dependences(terms, boosted.model, background, progress),
        n_rows=inputs.used.n_rows,
        n_dropped=rows.table.n_rows - inputs.used.n_rows,
        n_filled=rows.n_filled,
    )
    record = GbevRecord(background=stored_matrix(background), held_out=_held_out(inputs, boosted))
    return Outcome(fit, record, [*_cautions(boosted, inputs.settings), *_entangled(fit)])


def _stored_dependences(
    terms: dict[str, Term], model: Model, background: Matrix, progress: Progress
) -> list[Dependence]:
    ranked = [terms[name] for name in importance_shares(terms, model, ALL_TREES)]
    curves = [(term,) for term in ranked[:_STORED_CURVES]]
    return [
        dependence_on(chosen, model, background, DEFAULT_NGRID[len(chosen)], progress=progress)
        for chosen in [*curves, *combinations(ranked[:_STORED_SURFACE_FEATURES], 2)]
        if count_cells(chosen, DEFAULT_NGRID[len(chosen)]) <= MOST_CELLS
    ]


def _held_out(inputs: _Inputs, boosted: Boosted) -> HeldOut | None:
    if inputs.folds is None or boosted.held_out is None:
        return None
    return HeldOut(
        row_numbers=inputs.used.row_numbers,
        folds=inputs.folds,
        fold_labels=inputs.rows.fold_labels(inputs.spec.nfolds),
        predictions=boosted.held_out,
    )


def _cautions(boosted: Boosted, settings: Settings) -> list[str]:
    cv, cautions = boosted.cv, []
    if (boosted.model.trees.feature < 0).all():
        cautions.append(
            "No tree could split, so the model is a constant. Lower `min_split` or `min_bucket`, "
            "or check that the features vary."
        )
    elif cv is not None and cv.still_falling:
        more = "Raise `nboost`, leave it unset, or lower" if settings.nboost else "Lower"
        cautions.append(
            f"The cross-validated loss was still falling at round {cv.rounds[-1]}, the last. "
            f"{more} `lambda` for longer steps."
        )
    if cv is not None and settings.nboost and cv.mean[-1] > cv.mean.min() + cv.se[cv.best]:
        cautions.append(
            f"The cross-validated loss is clearly lower at round {cv.best_round} than at the "
            f"last. Leave `nboost` unset, or predict with `last_tree={cv.best_round}`."
        )
    return cautions


def _entangled(fit: GbevFit) -> list[str]:
    """A column computed from a measurement shares its error, and so is not exact."""
    mixture = fit.model.mixture
    covariates = [fit.encoding.names[j] for j in mixture.covariates]
    explained = mixture.moments()[1] < _LEAST_OWN_VARIANCE * np.diag(fit.model.sigma_me)
    return [
        f"Beside {listed(covariates)}, next to nothing of '{fit.noise.names[j]}' is left but "
        "error, so their effects cannot be told apart. Leave out any feature that was computed "
        "from it, or check the error variance."
        for j in np.flatnonzero(explained)
        if covariates
    ]
