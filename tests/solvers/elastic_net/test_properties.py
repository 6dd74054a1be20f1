"""What must hold for every family, checked on simulated problems."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array

from solvers.elastic_net import Problem, fit, prepare, scaled_penalty_factors, score, solve
from solvers.threads import limit_threads
from tests.solvers.elastic_net.simulation import (
    VARIANTS,
    coefficients,
    residuals,
    settings_for,
    simulate,
    violation,
)

pytestmark = pytest.mark.parametrize("variant", VARIANTS)


@pytest.mark.parametrize("en_alpha", [0, 0.5, 1])
@pytest.mark.parametrize(("n", "p"), [(80, 8), (40, 70), (30, 600)])
def test_the_default_path_is_optimal(variant, en_alpha, n, p):
    x, outcome = simulate(variant, n, p)
    settings = settings_for(variant, en_alpha=en_alpha, nlambda=15)
    result = fit(x, outcome, settings)
    assert result.converged
    assert violation(x, outcome, settings, result.path) < 1e-8
    if en_alpha:
        assert result.path.df[0] == 0
        just_below = replace(settings, lambdas=result.path.lambdas[:1] * 0.9999)
        assert fit(x, outcome, just_below).path.df[0] > 0


@pytest.mark.parametrize("seed", range(8))
def test_every_fold_is_optimal_under_random_options(variant, seed):
    rng = np.random.default_rng(seed)
    n, p = 90, rng.choice([5, 25])
    x, outcome = simulate(variant, n, p, seed, density=rng.choice([0.4, 1]))
    weights = rng.uniform(0.2, 3, n) * (rng.random(n) > 0.1)
    offset = rng.normal(0.3, 0.4, (n, outcome.width))
    factors = np.r_[0, np.inf, rng.uniform(0.3, 3, p - 2)]
    settings = settings_for(
        variant,
        en_alpha=rng.choice([0.0, 0.3, 1.0, 1.0]),
        nlambda=8,
        lambda_min_ratio=0.01,
        standardize=bool(seed % 2),
        intercept=bool(seed % 3),
        lower_limits=rng.choice([-np.inf, -0.1, 0], p),
        upper_limits=rng.choice([np.inf, np.inf, 0.1], p),
    )
    folds = np.arange(n) % 3
    given = csc_array(x) if seed >= 4 else x
    result = fit(given, outcome, settings, weights, folds, offset, factors)
    assert result.converged
    factors = scaled_penalty_factors(factors)
    for fold, path in {-1: result.path, **result.fold_paths}.items():
        kept = weights * (folds != fold)
        assert violation(x, outcome, settings, path, kept, offset, factors) < 1e-7


def test_the_tolerance_bounds_the_violation(variant):
    x, outcome = simulate(variant, 150, 40)
    settings = settings_for(variant, tolerance=1e-3, nlambda=30, lambda_min_ratio=0.01)
    path = fit(x, outcome, settings).path
    assert violation(x, outcome, settings, path) <= 1e-3 * path.lambdas[0]


def test_integer_weights_equal_repeated_rows(variant):
    x, outcome = simulate(variant, ties="breslow")
    counts = np.random.default_rng(1).integers(0, 4, len(x))
    repeated, folds = np.repeat(np.arange(len(x)), counts), np.arange(len(x)) % 4
    settings = settings_for(variant, en_alpha=0.7, nlambda=12, lambda_min_ratio=0.01)
    weighted = fit(x, outcome, settings, counts.astype(float), folds)
    plain = fit(x[repeated], outcome.take(repeated), settings, None, folds[repeated])
    assert_allclose(weighted.path.lambdas, plain.path.lambdas, rtol=1e-8)
    assert_allclose(coefficients(weighted.path, 8), coefficients(plain.path, 8), atol=1e-6)
    assert_allclose(weighted.curve.mean, plain.curve.mean, rtol=1e-6)
    assert_allclose(weighted.curve.se, plain.curve.se, rtol=1e-5)


@pytest.mark.parametrize("p", [10, 90])
def test_sparse_equals_dense(variant, p):
    x, outcome = simulate(variant, 100, p, density=0.2)
    settings = settings_for(variant, en_alpha=0.9, nlambda=10, lambda_min_ratio=0.05)
    dense, sparse = (fit(m, outcome, settings, folds=np.arange(100) % 3) for m in (x, csc_array(x)))
    assert_allclose(coefficients(sparse.path, p), coefficients(dense.path, p), atol=1e-6)
    assert_allclose(sparse.curve.mean, dense.curve.mean, rtol=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, csc_array])
def test_rescaling_or_shifting_a_column_changes_only_its_coefficient(variant, storage):
    x, outcome = simulate(variant)
    x = np.round(x * 1024) / 1024  # so that adding 1e9 loses nothing
    scales, shifts = np.array([1e8, 1e-8, 1, 1, 1, 1, 1, -3]), np.eye(8)[2] * 1e9
    settings, folds = settings_for(variant, nlambda=10, lambda_min_ratio=0.01), np.arange(80) % 4
    plain = fit(x, outcome, settings, folds=folds)
    moved = fit(storage(x * scales + shifts), outcome, settings, folds=folds)
    assert moved.converged
    rescaled = coefficients(moved.path, 8)[:, 1:] * scales[:, None]
    assert_allclose(rescaled, coefficients(plain.path, 8)[:, 1:], atol=1e-6)
    assert_allclose(moved.curve.mean, plain.curve.mean, rtol=1e-5)


def test_results_do_not_depend_on_threads_or_on_the_batch(variant):
    x, outcome = simulate(variant, 120, 50)
    settings = settings_for(variant, tolerance=1e-4, nlambda=15, lambda_min_ratio=0.02)
    problems = [Problem(outcome, None, np.linspace(1, top, 50)) for top in (3, 2, 1)]
    results = []
    for count, batch in [(1, problems), (3, problems), (3, problems[-1:])]:
        with limit_threads(count):
            results.append(solve(prepare(x, settings, folds=np.arange(120) % 5), batch)[-1])
    for result in results[1:]:
        assert_array_equal(result.path.coefficients, results[0].path.coefficients)
        assert_array_equal(result.curve.scores, results[0].curve.scores)


@pytest.mark.parametrize("storage", [np.asarray, csc_array])
def test_each_fold_imputes_from_its_own_training_rows(variant, storage):
    x, outcome = simulate(variant)
    x[np.random.default_rng(2).random(x.shape) < 0.15] = np.nan
    folds, settings = np.arange(80) % 3, settings_for(variant, nlambda=8, lambda_min_ratio=0.02)
    result = fit(storage(x), outcome, settings, folds=folds)
    for fold, path in result.fold_paths.items():
        training = folds != fold
        complete = np.where(np.isnan(x), np.nanmean(x[training], axis=0), x)
        assert violation(complete, outcome, settings, path, training * 1.0) < 1e-8
        expected = path.at(result.curve.best.lambda_).link(complete[~training])
        assert_allclose(result.held_out[0, ~training], expected, atol=1e-9)
        assert_allclose(path.at(result.curve.best.lambda_).link(x[~training]), expected)


def test_relaxing_refits_each_active_set_without_a_penalty(variant):
    x, outcome = simulate(variant, 150)
    settings = settings_for(variant, relax=True, en_alpha=0.8, nlambda=10, lambda_min_ratio=0.02)
    folds = np.arange(150) % 3
    result = fit(x, outcome, settings, folds=folds)
    assert result.converged
    for lam in result.path.lambdas:
        support, refit = result.path.at(lam).support, result.path.at(lam, gamma=0)
        assert_array_equal(refit.support, support)
        residual = residuals(outcome, refit.link(x), np.full(150, 1 / 150))
        assert_allclose(np.c_[np.ones(150), x[:, support]].T @ residual, 0, atol=1e-7)
    if variant != "cox":
        eta = result.fold_paths[1].at(result.path.lambdas[4], gamma=0.25).link(x[folds == 1])
        expected = score(outcome.take(folds == 1), eta, result.curve.measure)
        assert result.curve.scores[1, 1, 4] == pytest.approx(expected)
    assert result.curve.best.mean == pytest.approx(result.curve.mean.min())


@pytest.mark.parametrize("n_groups", [2, 6])
def test_groups_get_free_intercepts_and_folds_their_own_offsets_and_factors(variant, n_groups):
    rng = np.random.default_rng(3)
    x, outcome = simulate(variant, 300)
    groups, folds = rng.integers(n_groups, size=300), rng.choice([0, 1, 3], 300)
    offsets, factors = (
        rng.normal(0, 0.3, (5, 300, outcome.width)),
        rng.choice([1, 4, np.inf], (5, 8)),
    )
    settings = settings_for(variant, nlambda=6, lambda_min_ratio=0.02)
    rows = prepare(x, settings, folds=folds, groups=groups)
    (result,) = solve(rows, [Problem(outcome, offsets, factors)])
    assert list(result.fold_paths) == [0, 1, 3]
    for fold, path in {-1: result.path, **result.fold_paths}.items():
        own = (folds != fold) * 1.0, offsets[1 + fold], factors[1 + fold], groups
        assert violation(x, outcome, settings, path, *own) < 1e-8
        held = folds == fold
        expected = path.at(result.curve.one_se.lambda_).link(x, groups) + offsets[1 + fold]
        assert_allclose(result.held_out[1, held], expected[held], atol=1e-9)
