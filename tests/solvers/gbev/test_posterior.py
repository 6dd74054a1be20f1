"""The distribution of X given W, and what is estimated on the way to it."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from solvers.gbev import Measurements, Mixture
from solvers.gbev.measurements import calibrate, replicate_covariance
from solvers.gbev.mixture import estimate_mixture
from solvers.gbev.posterior import Conditioner, random_shifts, sobol_points
from solvers.progress import SILENT

SIGMA_ME = np.array([[0.5, -0.2], [-0.2, 0.3]])
MIXTURE = Mixture(
    np.array([0.5, 0.3, 0.2]),
    np.array([[-1.0, 0.0], [2.0, 1.0], [0.5, -2.0]]),
    np.array([[[1.0, 0.6], [0.6, 1.0]], [[0.3, 0.0], [0.0, 0.8]], [[0.6, -0.3], [-0.3, 0.4]]]),
)


def estimated(measured, sigma_me, exact=None):
    n = len(measured.values)
    exact = np.empty((n, 0)) if exact is None else exact
    return estimate_mixture(measured, sigma_me, exact, np.ones(n), np.random.default_rng(0), SILENT)


@pytest.mark.parametrize("w", [[0.5, 0.2], [1.0, -1.0], [-3.0, 2.5]])
def test_x_given_w_matches_numerical_integration(w):
    axis = np.arange(-7, 7, 0.04) + 0.02
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    parts = zip(MIXTURE.p_comp, MIXTURE.mu, MIXTURE.sigma_x, strict=True)
    joint = np.array([p * multivariate_normal(mu, sigma).pdf(grid) for p, mu, sigma in parts])
    joint *= multivariate_normal(w, SIGMA_ME).pdf(grid)
    density = joint.sum(axis=0) / joint.sum()

    rows = Measurements.single(np.tile(w, (200, 1)))
    posterior = Conditioner(MIXTURE, SIGMA_ME[None])(rows.values, np.empty((200, 0)), rows.pattern)
    assert posterior.shares[0] == pytest.approx(joint.sum(axis=1) / joint.sum(), abs=1e-8)
    assert posterior.shares[0] @ posterior.means[0] == pytest.approx(density @ grid, abs=1e-7)
    for k, weights in enumerate(joint):
        covariance = np.cov(grid.T, aweights=weights, bias=True)
        assert posterior.covariances[0, k] == pytest.approx(covariance, abs=1e-7)

    shifts = random_shifts(200, 2, np.random.default_rng(0))
    draws = posterior.draws(sobol_points(2, 256), slice(None), shifts).reshape(2, -1).T
    for corner in ([0.4, 0.0], [1.0, -0.8], [-2.0, 1.6]):
        share = (draws <= corner).all(axis=1).mean()
        assert share == pytest.approx(density @ (grid <= corner).all(axis=1), abs=0.003)


def test_a_validated_value_is_certain_and_informs_the_other_column():
    measured = Measurements.validated(np.ones((2, 2)), np.array([[3.0, np.nan], [np.nan, np.nan]]))
    mixture = Mixture(np.ones(1), np.zeros((1, 2)), MIXTURE.sigma_x[:1])
    conditioner = Conditioner(mixture, measured.error_shares * SIGMA_ME)
    posterior = conditioner(measured.values, np.empty((2, 0)), measured.pattern)
    draws = posterior.draws(sobol_points(2, 256), slice(None))
    assert draws[0, 0] == pytest.approx(np.full(256, 3.0))
    # Given the first column, the second is N(1.8, 0.64), and is measured as 1 with variance 0.3.
    assert draws[1, 0].mean() == pytest.approx((1.8 * 0.3 + 0.64) / 0.94, abs=1e-3)
    assert draws[0, 1].std() > 0.3


def test_em_finds_the_mixture_behind_the_noise():
    rng = np.random.default_rng(0)
    parts = zip(MIXTURE.p_comp, MIXTURE.mu, MIXTURE.sigma_x, strict=True)
    x = np.vstack([rng.multivariate_normal(mu, sigma, int(6000 * p)) for p, mu, sigma in parts])
    w = x + rng.multivariate_normal([0, 0], SIGMA_ME, len(x))
    found = estimated(Measurements.single(w), SIGMA_ME)

    def log_likelihood(mixture):
        parts = zip(mixture.p_comp, mixture.mu, mixture.sigma_x + SIGMA_ME, strict=True)
        return np.log(sum(p * multivariate_normal(mu, cov).pdf(w) for p, mu, cov in parts)).sum()

    assert len(found.p_comp) == 3
    # Twice the gain over the truth is chi-squared on 17 degrees of freedom.
    assert 0 < 2 * (log_likelihood(found) - log_likelihood(MIXTURE)) < 40


def test_only_exact_columns_that_predict_x_are_conditioned_on():
    rng = np.random.default_rng(0)
    exact = np.column_stack([rng.standard_normal((2000, 40)) * 1e6, np.full(2000, 0.1)])
    w = 2e-6 * exact[:, [7]] + rng.normal(0, np.sqrt(1 + 0.5), (2000, 1))
    found = estimated(Measurements.single(w), np.array([[0.5]]), exact)
    assert (found.covariates.tolist(), len(found.p_comp)) == ([7], 1)
    assert found.slopes.item() == pytest.approx(2e-6, rel=0.05)
    assert found.sigma_x.item() == pytest.approx(1, abs=0.15)


def test_replicates_give_the_error_of_one_measurement_and_of_each_mean():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20_000, 1, 2))
    w = x + rng.multivariate_normal([0, 0], SIGMA_ME, (20_000, 3))
    w[:8000, 2, 0] = np.nan
    replicates = [w[:, :, 0], w[:, :, 1]]
    assert replicate_covariance(replicates, ["a", "b"]) == pytest.approx(SIGMA_ME, abs=0.01)
    measured = Measurements.averaged(replicates)
    for pattern, shares in enumerate(measured.error_shares):
        errors = (measured.values - x[:, 0])[measured.pattern == pattern]
        assert np.cov(errors.T) == pytest.approx(shares * SIGMA_ME, abs=0.01)


def test_validation_rows_reveal_bias_only_where_there_is_some():
    rng = np.random.default_rng(0)
    x = rng.normal(10, 1, (3000, 2))
    w = [0, 4] + x * [1, 0.5] + rng.multivariate_normal([0, 0], SIGMA_ME, 3000)
    x[2000:] = np.nan
    line, sigma_me = calibrate(w, x, ["a", "b"])
    assert (line.intercept[0], line.slope[0]) == (0, 1)
    assert (line.intercept[1], line.slope[1]) == pytest.approx((4, 0.5), rel=0.1)
    assert sigma_me * np.outer(line.slope, line.slope) == pytest.approx(SIGMA_ME, abs=0.04)
