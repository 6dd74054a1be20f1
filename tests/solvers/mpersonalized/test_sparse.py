"""Features that are mostly zeros."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csc_array, random_array

from solvers.mpersonalized import Settings, Trial, fit_rules, standard_example
from solvers.mpersonalized.descent import GRAM, SPARSE_ROWS
from solvers.mpersonalized.fit import peak_bytes
from solvers.mpersonalized.loss import build_loss
from solvers.threads import limit_threads
from tests.solvers.mpersonalized.optimality import gradients, plain_contrasts, violation
from tests.solvers.mpersonalized.test_fit import folds_of
from tests.solvers.mpersonalized.test_path import dense

SHAPES = {
    "tall": (GRAM, {"n_rules": 3, "n_rows": 150, "n_features": 10}),
    "wide": (SPARSE_ROWS, {"n_rules": 3, "n_rows": 60, "n_features": 90}),
    "outcomes": (
        SPARSE_ROWS,
        {"n_rules": 2, "n_rows": 120, "n_features": 70, "multiple_outcomes": True},
    ),
}


def mostly_zeros(shape):
    """With a full column far from zero, a half-full one, and a constant one."""
    trial, _ = standard_example(1, **SHAPES[shape][1])
    rng = np.random.default_rng(1)
    x = (1 + trial.x) * (rng.random(trial.x.shape) < 0.12)
    x[:, 0], x[:, 1] = 1e4 + trial.x[:, 0], trial.x[:, 1].clip(0)
    x[trial.study == 1, 2] = 0.1
    return replace(trial, x=np.asfortranarray(x))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("penalty", "alpha"), [("none", 1), ("lasso", 1), ("SGL+fused", 0.6)])
def test_every_point_is_optimal(shape, penalty, alpha):
    trial = mostly_zeros(shape)
    sparse, every = replace(trial, x=csc_array(trial.x)), np.ones(len(trial.y), bool)
    loss = build_loss(sparse, sparse.x.tocsr(), plain_contrasts(trial), every, False)
    assert loss.columns.layout == SHAPES[shape][0]
    settings = Settings(penalty, alpha=0.6, lambda1=3, lambda2=3, eff_aug=False, tolerance=1e-8)
    fit = fit_rules(sparse, settings)
    assert fit.converged
    lambda2 = np.repeat(fit.grid.lambda2, fit.grid.lambda1.shape[1])
    for point, b in enumerate(dense(fit.path, trial.x.shape[1])):
        by_intercept, by_feature, scales = gradients(trial, fit.path.intercepts[point], b)
        lambda1 = fit.grid.lambda1.flat[point]
        strengths = alpha * lambda1, (1 - alpha) * lambda1 * np.sqrt(len(b)), lambda2[point]
        assert np.abs(by_intercept).max() < 1e-9
        for values, gradient in zip((b * scales).T, by_feature.T, strict=True):
            assert violation(values, gradient, *strengths) < 1e-7


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "settings",
    [
        Settings("none", eff_aug=False),
        Settings("SGL+SL", lambda1=3, tau0=2),
        Settings(single_rule=True, single_rule_lambda=4, estimate_propensity=True),
    ],
)
def test_the_fit_is_that_of_a_dense_table(shape, settings):
    trial = mostly_zeros(shape)
    trial.x[::17, 1:4] = np.nan
    folds = folds_of(trial, 3)
    expected = fit_rules(trial, settings, folds)
    fit = fit_rules(replace(trial, x=csc_array(trial.x)), settings, folds)
    # An outcome model is not unique where columns coincide on its few rows.
    np.testing.assert_allclose(fit.curve.mean, expected.curve.mean, rtol=5e-3)
    np.testing.assert_allclose(fit.held_out_scores, expected.held_out_scores, atol=5e-3)


def test_recoding_a_rare_indicator_changes_no_score():
    trial = mostly_zeros("tall")
    trial.x[:, 3:] = trial.x[:, 3:] != 0
    flipped = trial.x.copy(order="F")
    flipped[:, 3:] = 2 - flipped[:, 3:]
    one, other = (
        fit_rules(replace(trial, x=x), Settings(), folds_of(trial)) for x in (trial.x, flipped)
    )
    np.testing.assert_allclose(one.held_out_scores, other.held_out_scores, atol=1e-5)


def traced(trial, settings, folds):
    tracemalloc.start()
    with limit_threads(2):
        fit = fit_rules(trial, settings, folds, with_value=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return fit, peak


def test_a_wide_table_stays_sparse_and_its_modifier_is_found():
    rng, n, p = np.random.default_rng(0), 30_000, 8_000
    x = random_array(
        (n, p), density=0.002, format="csc", rng=rng, data_sampler=lambda size: np.ones(size)
    )
    treated = rng.random(n) < 0.5
    y = treated * (6 * x[:, 5].toarray() - 1) + 0.5 * rng.standard_normal(n)
    trial = Trial(x, y[:, None], treated, np.arange(n) // (n // 2), np.ones(n), (True,), (False,))
    fit, peak = traced(trial, Settings(lambda1=4), folds_of(trial, 2))
    with limit_threads(2):
        assert peak < peak_bytes(trial, p, x.nnz, 4, False, False) < 8 * n * p / 3
    intercepts, b = fit.path.intercepts[fit.curve.best], dense(fit.path, p)[fit.curve.best]
    assert (intercepts < 0.5).all()
    assert (intercepts + b[:, 5] > 0.5).all()


def test_one_large_study_takes_little_over_twice_its_features():
    trial, _ = standard_example(n_rules=1, n_rows=100_000, n_features=100)
    _, peak = traced(trial, Settings(lambda1=2), None)
    assert peak < 2.6 * trial.x.nbytes
