"""From a penalised spec and its rows to what the engine takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.kinds.elastic_net.response import ResponseCoding, read_response
from app.kinds.elastic_net.spec import DEFAULT_NLAMBDA, PenalisedSpec
from app.problems import Problem
from app.tables.design import DesignColumns
from app.tables.labels import Levels
from app.tables.training import TrainingRows
from solvers.arrays import Floats, Ints
from solvers.elastic_net import MEASURES, Outcome, Settings, default_min_ratio, peak_bytes

_FAMILIES_BY_FIELD = {
    "event_level": ("binomial", "cox"),
    "type_multinomial": ("multinomial",),
    "cox_ties": ("cox",),
    "strata": ("cox",),
}


@dataclass(frozen=True)
class Inputs:
    coding: ResponseCoding
    outcome: Outcome
    settings: Settings
    # By design column, as the user gave them: not yet scaled.
    penalty_factors: Floats
    folds: Ints | None
    # The defaults that were filled in, for `spec.model_copy(update=...)`.
    resolved: dict[str, Any]


def read_inputs(
    rows: TrainingRows, spec: PenalisedSpec, groups: tuple[Ints, Levels] | None = None
) -> Inputs:
    """Check all that can be checked without the features. Warnings go to `rows.warnings`.

    Folds are balanced within `groups`, and by class or event.
    """
    _check_fields_apply(spec, rows.warnings)
    coding, outcome = read_response(rows, spec)
    factors = _by_column(spec.penalty_factor, 1.0, rows.columns, "penalty_factor")
    if np.isinf(factors).all():
        raise Problem("`penalty_factor` excludes every feature.", field="penalty_factor")
    measure = spec.type_measure or MEASURES[spec.family][0]
    settings = Settings(
        family=spec.family,
        en_alpha=spec.en_alpha,
        lambdas=None if spec.lambda_ is None else np.unique(spec.lambda_)[::-1].copy(),
        nlambda=spec.nlambda,
        lambda_min_ratio=spec.lambda_min_ratio,
        standardize=spec.standardize,
        lower_limits=_limits(spec.lower_limits, -np.inf, rows.columns, "lower_limits"),
        upper_limits=_limits(spec.upper_limits, np.inf, rows.columns, "upper_limits"),
        grouped=spec.type_multinomial == "grouped",
        relax=spec.relax,
        measure=measure,
        tolerance=spec.tolerance,
        max_iter=spec.max_iter,
    )
    folds = rows.folds(spec.nfolds, spec.seed, groups=groups, strata=fold_strata(outcome, rows))
    resolved = rows.resolved | {
        "type_measure": measure,
        "nfolds": 0 if folds is None else int(folds.max()) + 1,
    }
    if spec.family == "multinomial":
        resolved["type_multinomial"] = spec.type_multinomial or "ungrouped"
    if spec.family == "cox":
        resolved["cox_ties"] = coding.ties
    return Inputs(coding, outcome, settings, factors, folds, resolved)


def path_length(settings: Settings) -> int:
    return settings.nlambda if settings.lambdas is None else len(settings.lambdas)


def engine_bytes(rows: TrainingRows, outcome: Outcome, settings: Settings, nfolds: int) -> int:
    """The peak memory of one cross-validated path on all the rows."""
    values = rows.stored_values
    return peak_bytes(
        rows.n_rows,
        rows.columns.width,
        values,
        width=outcome.width,
        nfolds=nfolds,
        nlambda=path_length(settings),
        en_alpha=settings.en_alpha,
        relax=settings.relax,
    )


def min_ratio(spec: PenalisedSpec, n_rows: int, n_columns: int) -> float | None:
    """The `lambda_min_ratio` in effect for a model of this size."""
    if spec.lambda_ is None and spec.lambda_min_ratio is None:
        return default_min_ratio(n_rows, n_columns)
    return spec.lambda_min_ratio


def _check_fields_apply(spec: PenalisedSpec, warnings: list[str]) -> None:
    for field, families in _FAMILIES_BY_FIELD.items():
        if getattr(spec, field) is not None and spec.family not in families:
            raise Problem(
                f"`{field}` applies only to the {' or '.join(families)} family, and `family` is "
                f"{spec.family}.",
                field=field,
            )
    if spec.lambda_ is not None:
        for field, default in (("nlambda", DEFAULT_NLAMBDA), ("lambda_min_ratio", None)):
            if getattr(spec, field) != default:
                warnings.append(f"`{field}` has no effect when `lambda` is given.")
    if spec.nfolds == 0 and spec.type_measure not in (None, MEASURES[spec.family][0]):
        warnings.append("`type_measure` has no effect without cross-validation.")


def fold_strata(outcome: Outcome, rows: TrainingRows) -> Ints:
    """What to spread evenly over the folds: classes or events, and the rows that have weight."""
    codes = np.zeros(rows.n_rows, np.int64)
    if outcome.family == "multinomial":
        codes = outcome.y.argmax(axis=1)
    elif outcome.family in ("binomial", "cox"):
        codes = outcome.y[:, -1].astype(np.int64)
    return np.where(rows.weights > 0, codes, -1)


def _limits(
    given: float | Mapping[str, float] | None, default: float, columns: DesignColumns, field: str
) -> Floats | None:
    if isinstance(given, Mapping):
        return _by_column(given, default, columns, field) if given else None
    return None if given is None else np.full(columns.width, given)


def _by_column(
    given: Mapping[str, float | str], default: float, columns: DesignColumns, field: str
) -> Floats:
    values = np.full(columns.width, default)
    spans = [(columns.columns_of(name, field), float(value)) for name, value in given.items()]
    # A value for one level, `site[north]`, overrides that for its feature, `site`.
    for span, value in sorted(spans, key=lambda pair: -len(pair[0])):
        values[span.start : span.stop] = value
    return values
