"""Checking a spec's `error_model`, and estimating what it leaves to the data."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from app.kinds.gbev.noise import Noise, read_blocks, read_measurements
from app.kinds.gbev.spec import GbevErrorModel
from app.problems import Problem
from app.tables.rows import Rows
from solvers.arrays import Floats
from solvers.gbev.measurements import Measurements, calibrate, replicate_covariance
from solvers.gbev.posterior import Mixture

# Matrices and shares typed from a printout are rounded.
_ROUNDING = 1e-6
_SHARES_ROUNDING = 1e-3
_LARGEST_VALUE = 1e100
_OUTLIER_DEVIATIONS = 8


@dataclass(frozen=True)
class CheckedErrors:
    """The training rows' measurements and their error, on the scale of the true values."""

    noise: Noise
    measured: Measurements
    sigma_me: Floats
    mixture: Mixture | None
    warnings: list[str]


def noise_of(model: GbevErrorModel) -> Noise:
    """The columns that the error model names, before any is read."""
    forms = [model.columns or model.sigma_me is not None, model.replicates, model.validation]
    if sum(map(bool, forms)) != 1:
        detail = "Give one of: `columns` with `sigma_me`, `replicates`, or `validation`."
        raise Problem(f"`error_model`: {detail}", field="error_model")
    if model.replicates:
        names, groups = list(model.replicates), list(model.replicates.values())
        noise = Noise(source="replicates", names=names, measured_in=groups, true_in=names)
    elif model.validation:
        names, truths = list(model.validation), list(model.validation.values())
        groups = [[name] for name in names]
        noise = Noise(source="validation", names=names, measured_in=groups, true_in=truths)
    elif model.columns is None:
        raise _refusal("columns", "must name the noisy columns that `sigma_me` describes")
    elif model.sigma_me is None:
        raise _refusal("sigma_me", "must give the error covariance of `columns`")
    else:
        names, groups = model.columns, [[name] for name in model.columns]
        noise = Noise(source="given", names=names, measured_in=groups, true_in=names)
    named = [name for group in groups for name in group]
    named += noise.true_columns
    name, count = Counter(named).most_common(1)[0]
    if count > 1:
        raise _refusal(columns_field(noise).partition(".")[2], f"names '{name}' more than once")
    return noise


def columns_field(noise: Noise) -> str:
    """The spec field that names the noisy columns."""
    return f"error_model.{'columns' if noise.source == 'given' else noise.source}"


def check_errors(model: GbevErrorModel, noise: Noise, rows: Rows, weights: Floats) -> CheckedErrors:
    """Read the noisy columns of `rows`, and find or check the covariance of their errors."""
    truths = noise.true_columns if noise.source == "validation" else []
    for name in [*noise.feature_of, *truths]:
        too_large = np.abs(rows.numbers(name, blank_ok=True)) > _LARGEST_VALUE
        rows.refuse(name, too_large, f"Measurements must be under {_LARGEST_VALUE:g}.")
    measured, warnings = read_measurements(rows, noise.measured_in), []
    field: str = noise.source
    if noise.source == "replicates":
        sigma_me = replicate_covariance(read_blocks(rows, noise.measured_in), noise.names)
    elif noise.source == "validation":
        truth = np.hstack(read_blocks(rows, [[name] for name in truths]))
        calibration, sigma_me = calibrate(measured.values, truth, noise.names)
        noise = noise.model_copy(update={"calibration": calibration})
        corrected = calibration.corrected(measured.values)
        warnings = _outliers(noise, corrected - truth, rows)
        measured = Measurements.validated(corrected, truth)
    else:
        field = "sigma_me"
        sigma_me = _covariance(model.sigma_me or [], len(noise.names), field)
    mean = np.average(measured.values, axis=0, weights=weights)
    observed = np.average((measured.values - mean) ** 2, axis=0, weights=weights)
    shares = np.einsum("gjj->gj", measured.error_shares)[measured.pattern]
    error = np.diag(sigma_me) * np.average(shares, axis=0, weights=weights)
    _check_below_observed(noise, error, observed, field)
    mixture = _given_mixture(model, sigma_me)
    if mixture is not None:
        warnings += _misfits(noise, mixture, error, mean, observed, rows.n_rows)
    return CheckedErrors(noise, measured, sigma_me, mixture, warnings)


def _check_below_observed(noise: Noise, error: Floats, observed: Floats, field: str) -> None:
    for name, variance, most in zip(noise.names, error, observed, strict=True):
        if variance > 0 and variance >= most:
            advice = (
                "Check its units, and that it is a variance."
                if field == "sigma_me"
                else "Check that its columns measure the same thing in the same units."
            )
            raise Problem(
                f"`error_model.{field}` gives '{name}' an error variance of {variance:.4g}, but "
                f"its observed variance is only {most:.4g}, which leaves none for the true "
                f"values. {advice}",
                field=f"error_model.{field}",
                column=name,
            )


def _given_mixture(model: GbevErrorModel, sigma_me: Floats) -> Mixture | None:
    if model.mu is None and model.sigma_x is None and model.p_comp is None:
        return None
    if model.mu is None or model.sigma_x is None:
        absent = "mu" if model.mu is None else "sigma_x"
        raise _refusal(absent, "is needed for a known mixture; leave all of it out to estimate it")
    d, count = len(sigma_me), len(model.mu)
    if any(len(means) != d for means in model.mu) or np.abs(model.mu).max() > _LARGEST_VALUE:
        raise _refusal("mu", f"must have a list of {d} means, one a column, for each component")
    shares = np.array(model.p_comp or [1.0])
    for field, given in (("sigma_x", model.sigma_x), ("p_comp", shares)):
        if len(given) != count:
            raise _refusal(field, f"must have an entry for each of the {count} components of `mu`")
    if shares.min() < 0 or abs(shares.sum() - 1) > _SHARES_ROUNDING + _ROUNDING:
        raise _refusal("p_comp", f"must be shares from 0 to 1 that sum to 1, not {shares.sum():g}")
    sigma_x = np.array([_covariance(matrix, d, "sigma_x") for matrix in model.sigma_x])
    if min(_least_correlation_root(matrix) for matrix in sigma_x) < _ROUNDING:
        raise _refusal("sigma_x", "must be positive definite: true values vary in every direction")
    return Mixture(shares / shares.sum(), np.array(model.mu), sigma_x)


def _misfits(
    noise: Noise, mixture: Mixture, error: Floats, mean: Floats, variance: Floats, n_rows: int
) -> list[str]:
    """Measurements are pulled towards a given mixture, so a wrong one shifts the whole curve."""
    centre, spread = mixture.moments()
    implied = spread + error
    # In standard deviations: enough to matter, and more than chance would give.
    slack = max(0.4, 4 / np.sqrt(n_rows))
    moved = np.abs(mean - centre) > slack * np.sqrt(implied)
    stretched = np.maximum(variance, implied) > np.exp(2 * slack) * np.minimum(variance, implied)
    return [
        f"`mu` and `sigma_x` imply that '{noise.names[j]}' is measured with mean {centre[j]:.3g} "
        f"and variance {implied[j]:.3g}, but it has {mean[j]:.3g} and {variance[j]:.3g}. A wrong "
        "mixture distorts the curve: correct it, or leave it out to have it estimated."
        for j in np.flatnonzero((moved | stretched) & (error > 0))
    ]


def _covariance(rows: list[list[float]], d: int, field: str) -> Floats:
    if len(rows) != d or any(len(row) != d for row in rows):
        raise _refusal(field, f"must be {d} by {d}: a row and a column for each noisy column")
    matrix = np.array(rows)
    if np.abs(matrix).max() > _LARGEST_VALUE:
        raise _refusal(field, f"must have entries under {_LARGEST_VALUE:g}")
    spread = np.sqrt(np.abs(np.diag(matrix)))
    scale = np.outer(spread, spread)
    if (np.abs(matrix - matrix.T) > _ROUNDING * scale).any():
        raise _refusal(field, "must be symmetric")
    matrix = (matrix + matrix.T) / 2
    if matrix[scale == 0].any() or _least_correlation_root(matrix) < -_ROUNDING:
        reason = "no variance is negative, and the correlations are possible together"
        raise _refusal(field, f"must be positive semi-definite: {reason}")
    return matrix


def _least_correlation_root(matrix: Floats) -> float:
    spread = np.sqrt(np.abs(np.diag(matrix)))
    spread[spread == 0] = 1
    return float(np.linalg.eigvalsh(matrix / np.outer(spread, spread))[0])


def _outliers(noise: Noise, errors: Floats, rows: Rows) -> list[str]:
    """One mistyped validation row can make up most of an error variance."""
    warnings = []
    for name, truth, error in zip(noise.names, noise.true_in, errors.T, strict=True):
        squares = np.nan_to_num(error) ** 2
        worst, n_others = squares.argmax(), np.count_nonzero(~np.isnan(error)) - 1
        if squares[worst] > _OUTLIER_DEVIATIONS**2 * (squares.sum() - squares[worst]) / n_others:
            warnings.append(
                f"In row {rows.row_numbers[worst]}, '{name}' is so far from '{truth}' that this "
                f"row alone makes {squares[worst] / squares.sum():.0%} of the error variance. "
                "Check it for a mistake."
            )
    return warnings


def _refusal(field: str, complaint: str) -> Problem:
    return Problem(f"`error_model.{field}` {complaint}.", field=f"error_model.{field}")
