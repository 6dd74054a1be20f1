"""Sparse folds that are fitted together, and fold paths that wait on disk."""

import errno
import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from solvers.elastic_net import Outcome, Settings, fit, lockstep, scaled_penalty_factors, solver
from solvers.threads import limit_threads
from tests.solvers.elastic_net.simulation import simulate, violation

N, P = 4000, 2000
FOLDS = np.arange(N) % 5


@pytest.fixture(scope="module")
def problem():
    """Columns that are off centre, with an empty one, a full one, and one within a single fold."""
    rng = np.random.default_rng(0)
    x = sparse.random_array((N, P), density=0.005, rng=rng).toarray()
    x[:, 0], x[:, 1], x[:, 2] = 0.0, 50 + rng.standard_normal(N), np.isin(np.arange(N), [0, 5])
    y = 100 + x @ (3 * rng.standard_normal(P) * (np.arange(P) % 4 == 2)) + rng.standard_normal(N)
    return sparse.csc_array(x), Outcome("gaussian", y)


@pytest.fixture
def finished(monkeypatch):
    """Has an entry for each fold that was fitted in lockstep to the end."""
    folds, joined = [], solver.joined
    monkeypatch.setattr(solver, "joined", lambda *parts: folds.append(1) or joined(*parts))
    return folds


def extras():
    rng = np.random.default_rng(1)
    factors = rng.uniform(0.5, 2, P)
    factors[3:6] = 0.0, np.inf, 0.0
    weights = rng.uniform(0.5, 2, N) * (np.arange(N) % 17 > 0)
    return {"weights": weights, "offset": rng.standard_normal((N, 1)), "penalty_factors": factors}


@pytest.mark.parametrize("en_alpha", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("options", [{}, extras()], ids=["plain", "extras"])
def test_folds_in_lockstep_match_folds_fitted_alone(
    problem, finished, monkeypatch, en_alpha, options
):
    settings = Settings("gaussian", en_alpha, nlambda=19, lambda_min_ratio=0.01, tolerance=1e-6)
    together = fit(*problem, settings, folds=FOLDS, **options)
    monkeypatch.setattr(solver, "teams", lambda *_: [])
    alone = fit(*problem, settings, folds=FOLDS, **options)
    assert len(finished) == 5
    assert_allclose(together.curve.scores, alone.curve.scores, rtol=1e-5)
    assert_allclose(together.held_out, alone.held_out, atol=1e-3)
    for fold, expected in alone.fold_paths.items():
        path = together.fold_paths[fold]
        assert_allclose(path.intercepts, expected.intercepts, atol=1e-3)
        for s in path.lambdas[::6]:
            assert_allclose(path.at(s).dense(P), expected.at(s).dense(P), atol=1e-3)


def counted(problem, family):
    """An outcome of this family, with a few rows of high curvature if it is Poisson."""
    x, rng = problem[0], np.random.default_rng(2)
    link = problem[1].y[:, 0] - problem[1].y.mean()
    y = rng.poisson(np.exp(0.3 * link)) if family == "poisson" else link > rng.logistic(size=N)
    return x, Outcome(family, y)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("en_alpha", [1.0, 0.0])
@pytest.mark.parametrize("options", [{}, extras()], ids=["plain", "extras"])
def test_likelihoods_in_lockstep_are_optimal(
    problem, finished, monkeypatch, family, en_alpha, options
):
    x, outcome = counted(problem, family)
    monkeypatch.setattr(lockstep, "_MOST_SWEEPS", 1000)
    settings = Settings(family, en_alpha, nlambda=30, lambda_min_ratio=0.01, tolerance=1e-5)
    result = fit(x, outcome, settings, folds=FOLDS, keep_held_out_path=True, **options)
    assert len(finished) == 5
    factors = scaled_penalty_factors(options.get("penalty_factors", np.ones(P)))
    rest = options.get("offset"), factors
    for fold in (0, 4):
        path, held = result.fold_paths[fold], fold == FOLDS
        weights = options.get("weights", 1.0) * ~held
        assert violation(x.toarray(), outcome, settings, path, weights, *rest) < 1e-5
        eta = path.at(path.lambdas[13]).link(x) + options.get("offset", 0.0)
        assert_allclose(result.held_out_path.at(path.lambdas[13])[held], eta[held], atol=1e-9)


def test_a_fold_that_holds_every_event_is_fitted_alone(problem, finished):
    y = (FOLDS == 0) & (np.random.default_rng(0).random(N) < 0.5)
    settings = Settings("binomial", 0.0, nlambda=10, lambda_min_ratio=0.1)
    result = fit(problem[0], Outcome("binomial", y), settings, folds=FOLDS)
    assert len(finished) == 2
    assert np.abs(result.fold_paths[0].intercepts).max() < 10


def test_lockstep_depends_on_neither_threads_nor_where_paths_wait(problem, finished, monkeypatch):
    settings = Settings("gaussian", nlambda=20, lambda_min_ratio=0.01)
    with limit_threads(1):
        one = fit(*problem, settings, folds=FOLDS)
    monkeypatch.setattr(solver, "MOST_FOLD_BYTES", 0)
    with limit_threads(2):
        two = fit(*problem, settings, folds=FOLDS)
    assert len(finished) == 10
    assert_array_equal(one.curve.scores, two.curve.scores)
    assert_array_equal(one.fold_paths[3].coefficients, two.fold_paths[3].coefficients)


def test_folds_too_slow_in_lockstep_are_fitted_alone(problem, finished, monkeypatch):
    settings = Settings("gaussian", nlambda=20, lambda_min_ratio=0.01)
    monkeypatch.setattr(lockstep, "_MOST_SWEEPS", 3)
    given_up = fit(*problem, settings, folds=FOLDS)
    monkeypatch.setattr(solver, "teams", lambda *_: [])
    assert not finished
    assert_array_equal(given_up.curve.scores, fit(*problem, settings, folds=FOLDS).curve.scores)


def test_a_full_disk_loses_no_fit(problem, monkeypatch):
    def refuse():
        raise OSError(errno.ENOSPC, "No space left on device")

    settings = Settings("gaussian", nlambda=20, lambda_min_ratio=0.01)
    expected = fit(*problem, settings, folds=FOLDS).curve.mean
    monkeypatch.setattr(solver, "MOST_FOLD_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert_allclose(fit(*problem, settings, folds=FOLDS).curve.mean, expected, rtol=1e-3)


def test_dense_fold_paths_come_back_from_disk_unchanged(monkeypatch):
    x, outcome = simulate("multinomial", 100, 700)
    settings, folds = Settings("multinomial", nlambda=6, relax=True), np.arange(100) % 3
    in_memory = fit(x, outcome, settings, folds=folds)
    monkeypatch.setattr(solver, "MOST_FOLD_BYTES", 0)
    on_disk = fit(x, outcome, settings, folds=folds)
    assert_array_equal(on_disk.held_out, in_memory.held_out)
    assert_array_equal(on_disk.fold_paths[1].coefficients, in_memory.fold_paths[1].coefficients)
