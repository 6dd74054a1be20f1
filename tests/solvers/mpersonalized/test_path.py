from dataclasses import replace

import numpy as np
import pytest

from solvers.mpersonalized import Settings, fit_rules, standard_example
from solvers.mpersonalized.loss import build_loss
from solvers.mpersonalized.path import Descent
from solvers.progress import SILENT
from tests.solvers.mpersonalized.optimality import gradients, plain_contrasts, violation

SHAPES = {
    "tall": {"n_rules": 4, "n_rows": 60, "n_features": 6},
    "wide": {"n_rules": 3, "n_rows": 14, "n_features": 25},
    "outcomes": {"n_rules": 3, "n_rows": 80, "n_features": 6, "multiple_outcomes": True},
}


def awkward(shape):
    """Correlated columns of unlike scales, one constant in a study, and studies of unlike sizes."""
    trial, _ = standard_example(3, **SHAPES[shape])
    x = np.cumsum(trial.x, axis=1) * np.geomspace(0.01, 100, trial.x.shape[1]) + 5
    if shape == "outcomes":
        return replace(trial, x=x)
    study, treated = trial.study.copy(), trial.treated.copy()
    study[-3:], treated[-3:] = study[-1] + 1, [True, False, True]
    x[study == 1, 1] = 0.1
    return replace(trial, x=x, study=study, treated=treated)


def dense(path, n_features):
    coefficients = np.zeros((*path.intercepts.shape, n_features))
    coefficients[..., path.support] = path.coefficients
    return coefficients


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("penalty", "alpha"),
    [
        ("none", 1),
        ("lasso", 1),
        ("GL", 0),
        ("SGL", 0.6),
        ("fused", 1),
        ("lasso+fused", 1),
        ("GL+fused", 0),
        ("SGL+fused", 0.6),
    ],
)
def test_every_point_is_optimal(shape, penalty, alpha):
    trial = awkward(shape)
    settings = Settings(penalty, alpha=0.6, lambda1=3, lambda2=3, eff_aug=False, tolerance=1e-8)
    fit = fit_rules(trial, settings)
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
@pytest.mark.parametrize("alpha", [0, 0.6, 1])
@pytest.mark.parametrize("tau0", [0.01, 0.5, 100])
def test_shared_learning_is_optimal(shape, alpha, tau0):
    trial, lambda1 = awkward(shape), 0.03
    loss = build_loss(trial, trial.x, plain_contrasts(trial), np.ones(len(trial.y), bool), False)
    descent = Descent(loss, Settings("SGL+SL", alpha=alpha, tolerance=1e-9), tau0, fuses=False)
    assert descent.solve(lambda1, 0, SILENT)
    sizes = np.repeat(np.bincount(trial.study), trial.y.shape[1])
    spread = 1 / (tau0 * np.sqrt(sizes.sum() / sizes))
    b = (descent.values[:, -1:] + descent.values[:, :-1] * spread).T / loss.scales
    _, by_feature, _ = gradients(trial, loss.levels - (b * loss.centres.T).sum(axis=1), b)
    group = (1 - alpha) * lambda1 * np.sqrt(len(sizes) + 1)
    for values, gradient in zip(descent.values, by_feature.T, strict=True):
        in_block = np.append(gradient * spread, gradient.sum())
        assert violation(values, in_block, alpha * lambda1, group, 0) < 1e-6


@pytest.mark.parametrize("penalty", ["lasso", "GL", "SGL", "SGL+SL"])
def test_lambda1_starts_just_where_everything_is_zero(penalty):
    trial, settings = awkward("tall"), Settings(penalty, tau0=[0.3], eff_aug=False)
    fit = fit_rules(trial, settings)
    assert not fit.path.coefficients[0].any()
    lower = replace(settings, lambda1=[0.999 * fit.grid.lambda1[0, 0]])
    assert fit_rules(trial, lower).path.coefficients.any()


@pytest.mark.parametrize("penalty", ["fused", "SGL+fused"])
def test_lambda2_starts_where_everything_is_fused(penalty):
    trial, settings = awkward("tall"), Settings(penalty, eff_aug=False)
    fit = fit_rules(trial, settings)
    first_row = fit.path.coefficients[: fit.grid.lambda1.shape[1]]
    assert first_row.any()
    assert not np.ptp(first_row, axis=1).any()
    lower = replace(settings, lambda2=[0.7 * fit.grid.lambda2[0]])
    assert np.ptp(fit_rules(trial, lower).path.coefficients, axis=1).any()


def test_given_values_keep_their_order():
    trial, settings = awkward("tall"), Settings("lasso+fused", eff_aug=False, tolerance=1e-10)
    lambda1, lambda2 = [0.01, 0.1, 0.03], [0.0, 1e9, 0.01]
    grid = dense(fit_rules(trial, replace(settings, lambda1=lambda1, lambda2=lambda2)).path, 6)
    for row, column in np.ndindex(3, 3):
        alone = replace(settings, lambda1=[lambda1[column]], lambda2=[lambda2[row]])
        expected = dense(fit_rules(trial, alone).path, 6)[0]
        np.testing.assert_allclose(grid[3 * row + column], expected, atol=1e-5)


def test_a_single_rule_over_outcomes_is_the_stacked_regression():
    trial = awkward("outcomes")
    path = fit_rules(trial, Settings("none", single_rule=True, eff_aug=False)).path
    contrasts = plain_contrasts(trial)
    root = np.sqrt(np.abs(contrasts) / np.abs(contrasts).sum(axis=0)).T.ravel()
    design = np.tile(np.column_stack([np.ones(len(trial.x)), trial.x]), (3, 1))
    expected = np.linalg.lstsq(design * root[:, None], (contrasts > 0).T.ravel() * root)[0]
    np.testing.assert_allclose([*path.intercepts[0], *path.coefficients[0, 0]], expected, 1e-6)


def test_running_out_of_sweeps_is_reported():
    fit = fit_rules(awkward("tall"), Settings(eff_aug=False, max_iter=2))
    assert not fit.converged
    assert fit.path.converged[0]
    assert not fit.path.converged[-1]
