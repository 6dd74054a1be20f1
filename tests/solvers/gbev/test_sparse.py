"""Exact features that are mostly zeros."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csc_array, random_array

from solvers.folds import assign_folds
from solvers.gbev import Data, Measurements, choose_settings, fit_gbev
from solvers.gbev.dependence import Sweep, partial_dependence, sample_background
from solvers.gbev.fitting import peak_bytes
from solvers.threads import limit_threads


def with_rare_effect(exact, rng):
    """The first exact feature raises the response by 2 where it is positive, and moves X."""
    marked = np.nan_to_num(exact[:, 0].toarray())
    x = rng.standard_normal(len(marked)) + 2 * marked
    y = np.tanh(x) + 2 * (marked > 0) + 0.1 * rng.standard_normal(len(x))
    w = x + 0.3 * rng.standard_normal(len(x))
    return Data(Measurements.single(w[:, None]), exact, y, np.ones(len(y)))


@pytest.mark.parametrize("method", ["L2", "logLike"])
def test_the_model_is_the_same_from_a_dense_table(method):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((800, 12)) * (rng.random((800, 12)) < np.geomspace(0.08, 0.5, 12))
    x[:, 9], x[:, 10], x[:, 11] = 0, 7, 1e9 + x[:, 11]
    x[::50, :2] = np.nan
    data = with_rare_effect(csc_array(x), rng)
    data.exact.data[data.exact.indptr[2]] = x[data.exact.indices[data.exact.indptr[2]], 2] = 0
    if method == "logLike":
        data = replace(data, y=1.0 * (data.y > 0.5))
    settings = choose_settings(method, data.y, 13, nboost=60, lambda_=0.5)
    answers = []
    for exact, threads in [(data.exact, 3), (x, 1)]:
        own = replace(data, exact=exact)
        with limit_threads(threads):
            fit = fit_gbev(own, np.array([[0.09]]), settings, folds=assign_folds(800, 4, 0))
        assert fit.model.mixture.covariates.tolist() == [0]
        sweep = Sweep(np.array([1]), np.array([[-1.0], [1.0]]))
        answers.append(
            [
                fit.held_out,
                fit.model.predict_true(data.measured.values, exact),
                fit.model.predict_observed(data.measured, exact),
                partial_dependence(fit.model, sample_background(fit.model, own, 0), [sweep]),
            ]
        )
    for from_sparse, from_dense in zip(*answers, strict=True):
        np.testing.assert_allclose(from_sparse, from_dense, atol=1e-6)


def test_a_wide_table_stays_sparse_and_its_rare_effect_is_found():
    rng = np.random.default_rng(0)
    exact = random_array((20_000, 5_000), density=0.002, format="csc", rng=rng)
    data = with_rare_effect(exact, rng)
    settings = choose_settings("L2", data.y, 5_001, nboost=30, lambda_=0.001)
    tracemalloc.start()
    model = fit_gbev(data, np.array([[0.09]]), settings).model
    model.predict_observed(data.measured.subset(np.arange(2000)), exact[:2000])
    background = sample_background(model, data, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < peak_bytes(20_000, 1, 12 * exact.nnz, 0, False, settings) < 20_000 * 5_000
    low, high = partial_dependence(
        model, background, [Sweep(np.array([1]), np.array([[0], [0.9]]))]
    )
    assert high - low == pytest.approx(2, abs=0.3)
