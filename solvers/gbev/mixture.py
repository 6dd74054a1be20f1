"""Estimating the distribution of X from its measurements, with the error covariance held."""

from dataclasses import replace

import numpy as np

from solvers.arrays import Floats, Ints, Matrix, as_dense
from solvers.centring import centred
from solvers.gbev.measurements import Measurements
from solvers.gbev.posterior import Conditioner, Mixture, Posterior
from solvers.progress import Progress

MOST_COMPONENTS = 8
_MOST_COVARIATES = 50
_MOST_ROWS = 10_000
_MOST_STEPS = 200
# EM stops when a step adds less than this to the log likelihood: little beside BIC's penalty.
_SMALLEST_GAIN = 0.01
# The least variance of X in any direction, in the units that EM works in.
_LEAST_VARIANCE = 0.01


def estimate_mixture(
    measured: Measurements,
    sigma_me: Floats,
    exact: Matrix,
    weights: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> Mixture:
    """Regress W on the `exact` columns that predict it, and fit what is left by EM and BIC."""
    weights = weights / weights.mean()
    covariates = _predictive_columns(measured.values, exact, weights, progress)
    z = as_dense(exact[:, covariates])
    unit = np.abs(z).max(axis=0)
    z /= unit
    root = np.sqrt(weights)[:, None]
    gaps = root * (z - np.average(z, axis=0, weights=weights))
    lengths = np.linalg.norm(gaps, axis=0)
    slopes = np.linalg.lstsq(gaps / lengths, root * measured.values)[0] / lengths[:, None]
    left_over = measured.values - z @ slopes

    centre = np.average(left_over, axis=0, weights=weights)
    spread = np.sqrt(np.average((left_over - centre) ** 2, axis=0, weights=weights))
    # A wild value inflates the spread, and must not lift the floor on variances with it.
    error = np.sqrt(np.diag(sigma_me))
    spread = np.where(error > 0, np.clip(spread, error, 3 * error), np.where(spread > 0, spread, 1))
    scale = np.outer(spread, spread)
    w, errors = (left_over - centre) / spread, measured.error_shares * sigma_me / scale
    best = _one_component(w, errors, measured.pattern, weights)
    if sigma_me.any():
        rows = rng.permutation(len(w))[:_MOST_ROWS]
        best = _add_components(
            best, w[rows], errors, measured.pattern[rows], weights[rows], progress
        )
    return Mixture(
        best.p_comp,
        centre + best.mu * spread,
        best.sigma_x * scale,
        covariates,
        slopes / unit[:, None],
    )


def _predictive_columns(w: Floats, exact: Matrix, weights: Floats, progress: Progress) -> Ints:
    """Forward selection, with a bar that rises with the number of candidates."""
    n, root = len(w), np.sqrt(weights)[:, None]
    left = root * (w - np.average(w, axis=0, weights=weights))
    sizes = np.maximum(as_dense(exact.max(axis=0)), -as_dense(exact.min(axis=0)))
    candidates = centred(exact, np.arange(n), weights, sizes.clip(np.finfo(float).tiny))
    lengths, floor = candidates.squares, 1e-8 * candidates.squares
    bar = 1 - np.exp(-(np.log(n) + 2 * np.log(max(1, exact.shape[1] * w.shape[1]))) / n)
    unexplained = 1e-10 * (left**2).sum(axis=0) + np.finfo(float).tiny
    chosen: list[int] = []
    basis = np.zeros((n, 0))
    while len(chosen) < min(_MOST_COVARIATES, exact.shape[1], n // 10):
        progress.check()
        usable = np.where(lengths > floor, lengths, np.inf)[:, None]
        explained = candidates.products(left) ** 2 / usable / ((left**2).sum(axis=0) + unexplained)
        best = int(explained.max(axis=1).argmax())
        if explained[best].max() <= bar:
            break
        chosen.append(best)
        direction = candidates.combination(1.0 * (np.arange(len(lengths)) == best))
        direction -= basis @ (basis.T @ direction)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        left -= np.outer(direction, direction @ left)
        lengths = lengths - candidates.products(direction) ** 2
    return np.array(sorted(chosen), np.int64)


def _one_component(w: Floats, errors: Floats, pattern: Ints, weights: Floats) -> Mixture:
    mean_error = np.tensordot(np.bincount(pattern, weights, len(errors)), errors, 1)
    covariance = ((w.T * weights) @ w - mean_error) / weights.sum()
    return Mixture(np.ones(1), np.zeros((1, w.shape[1])), _floored(covariance[None]))


def _add_components(
    start: Mixture, w: Floats, errors: Floats, pattern: Ints, weights: Floats, progress: Progress
) -> Mixture:
    n, d = w.shape
    price = (1 + d + d * (d + 1) / 2) * np.log(n) / 2
    best, (_, likelihood) = start, _expect(start, w, errors, pattern, weights)
    # With rows measured unequally well the moments are not the maximum, so EM finishes the job.
    if len(errors) > 1:
        best, likelihood = _run_em(start, w, errors, pattern, weights, progress)
    while len(best.p_comp) < min(MOST_COMPONENTS, n // (10 * d)):
        posterior, _ = _expect(best, w, errors, pattern, weights)
        larger, larger_likelihood = _run_em(
            _split(best, posterior, weights), w, errors, pattern, weights, progress
        )
        if not larger_likelihood > likelihood + price:
            break
        best, likelihood = larger, larger_likelihood
    return best


def _split(mixture: Mixture, posterior: Posterior, weights: Floats) -> Mixture:
    """Halve the component, along the direction, in which the rows look least normal."""
    highest, k, step = -np.inf, 0, mixture.mu[0]
    for component, covariance in enumerate(mixture.sigma_x):
        mass = weights * posterior.shares[:, component]
        directions = np.vstack([np.linalg.eigh(covariance)[1].T, np.eye(len(covariance))])
        along = (posterior.means[:, component] - mixture.mu[component]) @ directions.T
        along -= mass @ along / mass.sum()
        along /= np.sqrt(mass @ along**2 / mass.sum()) + 1e-12
        square = along * along
        skew, kurtosis = mass @ (square * along) / mass.sum(), mass @ square**2 / mass.sum()
        jarque_bera = mass.sum() * (skew**2 + (kurtosis - 3) ** 2 / 4)
        if jarque_bera.max() > highest:
            direction = directions[jarque_bera.argmax()]
            highest, k = jarque_bera.max(), component
            step = 0.8 * covariance @ direction / np.sqrt(direction @ covariance @ direction)
    copied = np.append(np.arange(len(mixture.p_comp)), k)
    p_comp, mu, sigma_x = mixture.p_comp[copied], mixture.mu[copied], mixture.sigma_x[copied]
    p_comp[[k, -1]] /= 2
    mu[[k, -1]] += [-step, step]
    sigma_x[[k, -1]] -= np.outer(step, step)
    return Mixture(p_comp, mu, sigma_x)


def _expect(
    mixture: Mixture, w: Floats, errors: Floats, pattern: Ints, weights: Floats
) -> tuple[Posterior, float]:
    posterior = Conditioner(mixture, errors)(w, w[:, :0], pattern)
    return posterior, float(weights @ posterior.log_density)


def _run_em(
    mixture: Mixture, w: Floats, errors: Floats, pattern: Ints, weights: Floats, progress: Progress
) -> tuple[Mixture, float]:
    posterior, likelihood = _expect(mixture, w, errors, pattern, weights)
    for step in range(_MOST_STEPS):
        progress.check()
        mass = posterior.shares.T * weights + 1e-100
        totals = mass.sum(axis=1)
        means = posterior.means.transpose(1, 0, 2)
        mu = (mass[:, None] @ means)[:, 0] / totals[:, None]
        gaps = means - mu[:, None]
        by_pattern = np.array([np.bincount(pattern, row, len(errors)) for row in mass])
        scatter = (gaps.mT * mass[:, None]) @ gaps
        scatter += np.einsum("kg,gkjm->kjm", by_pattern, posterior.covariances)
        sigma_x = _floored(scatter / totals[:, None, None])
        mixture, before = (
            replace(mixture, p_comp=totals / totals.sum(), mu=mu, sigma_x=sigma_x),
            likelihood,
        )
        posterior, likelihood = _expect(mixture, w, errors, pattern, weights)
        # A fresh split starts near a saddle, where the first steps gain little.
        if step >= 20 and likelihood - before < _SMALLEST_GAIN:
            break
    return mixture, likelihood


def _floored(covariances: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariances)
    floored = (axes * np.maximum(variances, _LEAST_VARIANCE)[:, None]) @ axes.mT
    return (floored + floored.mT) / 2
