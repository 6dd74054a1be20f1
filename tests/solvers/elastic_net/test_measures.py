"""Measures, the baseline hazard and interpolation, against their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from solvers.elastic_net import (
    MEASURES,
    Outcome,
    Settings,
    baseline_hazard,
    cox_fold_deviance,
    fit,
    score,
)
from solvers.errors import InvalidProblem
from tests.solvers.elastic_net.simulation import cox_loss_and_residual, settings_for, simulate

RNG = np.random.default_rng(0)
WEIGHTS = RNG.uniform(0.1, 2, 80)
ETA = np.round(RNG.standard_normal((80, 1)), 1)


def test_concordance_counts_weighted_pairs_within_strata():
    _, outcome = simulate("cox")
    (time, event), strata = outcome.y.T, outcome.strata
    outlives = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = np.outer(WEIGHTS * event, WEIGHTS) * outlives * (strata == strata[:, None])
    expected = (pairs * (1 + np.sign(ETA - ETA.T)) / 2).sum() / pairs.sum()
    assert score(outcome, ETA, "C", WEIGHTS) == pytest.approx(expected)


def test_auc_counts_weighted_pairs_and_is_undefined_for_one_class():
    _, outcome = simulate("binomial")
    pairs = np.outer(WEIGHTS * outcome.y[:, 0], WEIGHTS * (1 - outcome.y[:, 0]))
    expected = (pairs * (1 + np.sign(ETA - ETA.T)) / 2).sum() / pairs.sum()
    assert score(outcome, ETA, "auc", WEIGHTS) == pytest.approx(expected)
    assert np.isnan(score(Outcome("binomial", np.ones(80)), ETA, "auc"))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_deviance_is_twice_the_partial_likelihood_above_its_floor(ties):
    _, outcome = simulate("cox", ties=ties)
    shares = WEIGHTS / WEIGHTS.sum()
    saturating = -6.0 * np.unique(outcome.y[:, 0] - 0.5 * outcome.y[:, 1], return_inverse=True)[1]
    floor = cox_loss_and_residual(outcome, 2 * saturating + 250, shares)[0]
    expected = 2 * (cox_loss_and_residual(outcome, ETA[:, 0], shares)[0] - floor)
    assert score(outcome, ETA + 1e4, "deviance", WEIGHTS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "measure"), [(family, name) for family in MEASURES for name in MEASURES[family]]
)
def test_the_curve_is_the_weighted_mean_of_the_folds_scores(family, measure):
    x, outcome = simulate(family)
    folds, settings = np.arange(80) % 3, settings_for(family, measure=measure, nlambda=6)
    result = fit(x, outcome, settings, WEIGHTS, folds)
    scores = []
    for fold, path in result.fold_paths.items():
        held, eta = folds == fold, path.at(path.lambdas[2]).link(x)
        if (family, measure) == ("cox", "deviance"):
            scores.append(cox_fold_deviance(outcome, eta, held, WEIGHTS))
        else:
            scores.append(score(outcome.take(held), eta[held], measure, WEIGHTS[held]))
    sizes = np.bincount(folds, WEIGHTS)
    assert result.curve.mean[0, 2] == pytest.approx(np.average(scores, weights=sizes))
    assert result.curve.se[0, 2] == pytest.approx(
        np.sqrt(np.cov(scores, aweights=sizes, ddof=0) / 2)
    )


def test_auc_gives_way_to_the_deviance_when_folds_have_one_row():
    x, outcome = simulate("binomial", 20)
    result = fit(x, outcome, Settings("binomial", measure="auc", nlambda=5), folds=np.arange(20))
    assert result.curve.measure == "deviance"


def test_a_measure_of_another_family_is_refused():
    with pytest.raises(InvalidProblem, match="gaussian family has no measure 'auc'"):
        Settings("gaussian", measure="auc")


def test_breslow_survival_sums_events_over_risk_sets():
    _, outcome = simulate("cox", ties="breslow")
    (time, event), strata = outcome.y.T, outcome.strata
    same = strata == strata[:, None]
    jumps = WEIGHTS * event / (((time >= time[:, None]) & same) @ (WEIGHTS * np.exp(ETA[:, 0])))
    times = np.array([0.5, 1, 4.5, 1e6])
    expected = np.exp(-(same * jumps) @ (time[:, None] <= times) * np.exp(ETA))
    for shift in (0, 1e4):
        hazard = baseline_hazard(outcome, ETA + shift, WEIGHTS)
        assert_allclose(hazard.survival(ETA + shift, times, strata), expected, atol=1e-9)


def test_efron_hazard_shrinks_the_risk_set_through_a_tie():
    outcome = Outcome("cox", np.array([[0, 1], [0, 1], [2, 0], [3, 1]]))
    hazard = baseline_hazard(outcome, np.zeros((4, 1)))
    assert_allclose(np.exp(hazard.log_hazard), [1 / 4 + 1 / 3, 1 / 4 + 1 / 3 + 1])
    censored = replace(outcome, y=outcome.y * [1, 0])
    assert baseline_hazard(censored, ETA[:4]).survival(ETA[:1], np.array([9.0])) == 1


def test_a_path_is_linear_between_lambdas_and_clamped_outside():
    x, outcome = simulate("gaussian")
    path = fit(x, outcome, Settings("gaussian", lambdas=np.array([0.1, 0.5, 0.5, 0.3]))).path
    assert path.lambdas.tolist() == [0.5, 0.5, 0.3, 0.1]
    assert_allclose(path.at(0.25).values, 0.75 * path.coefficients[2] + 0.25 * path.coefficients[3])
    assert_allclose(path.at(9).values, path.coefficients[0])
    assert_allclose(path.at(0).intercept, path.intercepts[3])
