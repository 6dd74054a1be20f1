"""What only larger problems reach: screening, sweeps, pauses, and folds fitted one by one."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from solvers.elastic_net import Outcome, Settings, fit, paths, peak_bytes, rows, score, warm_up
from solvers.elastic_net.grams import Grams
from solvers.elastic_net.kernels import families, lanes, layout, path, ranks, solutions
from solvers.threads import limit_threads
from tests.solvers.elastic_net.simulation import VARIANTS, settings_for, simulate, violation


@pytest.mark.parametrize("variant", VARIANTS)
def test_screening_misses_nothing_even_with_heavy_tails(variant):
    x, outcome = simulate(variant, 60, 2500)
    x[:, 3::2] = np.random.default_rng(0).standard_cauchy(x[:, 3::2].shape)
    settings, folds = settings_for(variant, nlambda=12, lambda_min_ratio=0.1), np.arange(60) % 3
    results = []
    for count in (1, 2):
        with limit_threads(count):
            results.append(fit(x, outcome, settings, folds=folds))
    assert (results[0].curve.scores == results[1].curve.scores).all()
    assert violation(x, outcome, settings, results[0].path) < 1e-8
    assert violation(x, outcome, settings, results[0].fold_paths[1], (folds != 1) * 1.0) < 1e-8


@pytest.mark.parametrize("variant", ["gaussian", "binomial", "mgaussian"])
def test_steps_on_rounded_columns_end_at_the_exact_optimum(variant, monkeypatch):
    rounded_at_pauses = []

    def follow_paths(*arguments):
        done = path.follow_paths(*arguments)
        rounded_at_pauses.append(arguments[-1]["rounded"][0])
        return done

    monkeypatch.setattr(paths, "follow_paths", follow_paths)
    x, outcome = simulate(variant, 1500, 3200)
    # One huge value leaves the rest of its column no digits in the rounded copy.
    x[0, ::50] = 1e6
    settings = settings_for(variant, en_alpha=0.1, nlambda=8, lambda_min_ratio=0.01)
    result = fit(x, outcome, settings)
    assert result.converged
    assert any(rounded_at_pauses)
    assert violation(x, outcome, settings, result.path) < 1e-8


@pytest.mark.parametrize("responses", [2, 4, 7])
def test_any_number_of_responses_share_their_columns(responses):
    x, _ = simulate("gaussian", 40, 150)
    noise = np.random.default_rng(0).standard_normal((40, responses))
    outcome, settings = Outcome("mgaussian", x[:, :responses] + noise), settings_for("mgaussian")
    assert violation(x, outcome, settings, fit(x, outcome, settings).path) < 1e-8


def test_a_large_gram_matrix_with_most_columns_active_gives_the_optimum():
    x, outcome = simulate("gaussian", 600, 301)
    settings = settings_for("gaussian", nlambda=10, lambda_min_ratio=1e-3)
    result = fit(x, outcome, settings)
    assert result.path.df[-1] > 250
    assert violation(x, outcome, settings, result.path) < 1e-8


@pytest.mark.parametrize("n_rows", [120, 2000])
def test_gram_matrices_that_are_not_kept_give_the_same_folds(n_rows, monkeypatch):
    x, outcome = simulate("gaussian", n_rows, 63)
    x[0, 5] = 1e9  # its fold's matrix cannot come from subtraction
    settings, folds = settings_for("gaussian", nlambda=10), np.arange(n_rows) % 12
    made, original = [], Grams.of
    monkeypatch.setattr(Grams, "of", lambda *args: made.append(args[0]) or original(*args))
    kept = fit(x, outcome, settings, folds=folds)
    assert made[-1].are_kept
    monkeypatch.setattr(rows, "CACHE_BYTES", 8 * 8 * 64**2 - 4 * x.size)
    remade = fit(x, outcome, settings, folds=folds)
    assert not made[-1].are_kept
    assert_allclose(remade.curve.scores, kept.curve.scores, rtol=1e-7)
    assert violation(x, outcome, settings, remade.fold_paths[0], (folds != 0) * 1.0) < 1e-8


def sparse_problem(family, n, p, density):
    rng = np.random.default_rng(0)
    x = sparse.random_array((n, p), density=density, format="csc", rng=rng)
    eta = x @ (4 * rng.standard_normal(p) * (np.arange(p) % 10 == 0))
    noisy = eta + rng.logistic(size=n)
    y = {
        "gaussian": noisy,
        "binomial": noisy > 0,
        "cox": np.c_[np.exp(-noisy), np.arange(n) % 9 == 0],
    }
    return x, Outcome(family, y[family])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-8])
def test_a_sparse_path_with_hundreds_active_is_optimal(family, tolerance):
    x, outcome = sparse_problem(family, 900, 700, 0.01)
    settings = Settings(family, 0.9, nlambda=8, lambda_min_ratio=0.1, tolerance=tolerance)
    result = fit(x, outcome, settings)
    assert result.converged
    assert result.path.df[-1] > 100
    assert (
        violation(x.toarray(), outcome, settings, result.path) < tolerance * result.path.lambdas[0]
    )


def test_a_ridge_path_that_pauses_and_outgrows_its_trace_matches_the_closed_form():
    x, outcome = simulate("gaussian", 100, 3000)
    result = fit(x, outcome, settings_for("gaussian", en_alpha=0), folds=np.arange(100) % 2)
    z, y = (x - x.mean(0)) / x.std(0), outcome.y[:, 0] - outcome.y.mean()
    for index in (0, 50, 99):
        ridge = 100 * result.path.lambdas[index] / y.std()
        expected = z.T @ np.linalg.solve(z @ z.T + ridge * np.eye(100), y) / x.std(0)
        assert_allclose(result.path.coefficients[index, :, 0], expected, atol=1e-8)


def test_a_sparse_matrix_stays_sparse_and_within_the_estimate():
    x, outcome = sparse_problem("gaussian", 20_000, 20_000, 2e-4)
    warm_up()
    tracemalloc.start()
    fit(
        x,
        outcome,
        Settings("gaussian", nlambda=10, lambda_min_ratio=0.3),
        folds=np.arange(20_000) % 3,
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < peak_bytes(*x.shape, x.nnz, nfolds=3, nlambda=10) < 0.1 * 8 * 20_000**2


def test_warming_up_compiles_the_only_signature_of_each_kernel():
    warm_up()
    kernels = [
        *(families.cox_losses, families.list_events, ranks.concordant_pairs, path.follow_paths),
        *(layout.gather, layout.coarsen, layout.centre_grams, solutions.unpack, solutions.predict),
        layout.add_row_products,
        *(lanes.approximate_lanes, lanes.settle_lanes),
    ]
    assert [len(kernel.signatures) for kernel in kernels] == [1] * len(kernels)
    # One for least squares, and one for likelihoods.
    kernels = [lanes.extrapolate_lanes, lanes.sweep_lanes, lanes.check_lanes]
    assert [len(kernel.signatures) for kernel in kernels] == [2] * len(kernels)


@pytest.mark.parametrize("variant", ["gaussian", "binomial"])
def test_folds_of_many_rows_are_optimal_and_scored(variant):
    x, outcome = simulate(variant, 60_000, 4)
    settings, folds = settings_for(variant, nlambda=30), np.arange(60_000) % 2
    result = fit(x, outcome, settings, folds=folds)
    fold_path, held = result.fold_paths[1], folds == 1
    assert violation(x, outcome, settings, fold_path, ~held * 1.0) < 1e-8
    expected = score(outcome.take(held), fold_path.at(0).link(x[held]), result.curve.measure)
    assert result.curve.scores[1, 0, -1] == pytest.approx(expected)
