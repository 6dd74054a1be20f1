"""Awkward data gets the right answer, or a message that names the cause."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csc_array

from solvers.elastic_net import Outcome, Problem, Settings, fit, prepare, solve
from solvers.errors import Interrupted, InvalidProblem
from solvers.progress import Progress
from tests.solvers.elastic_net.simulation import (
    VARIANTS,
    coefficients,
    settings_for,
    simulate,
    violation,
)

FOLDS = np.arange(80) % 4


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_feature(variant):
    x, outcome = simulate(variant, p=1)
    settings = settings_for(variant, nlambda=10)
    result = fit(x, outcome, settings, folds=FOLDS)
    assert result.converged
    assert violation(x, outcome, settings, result.path) < 1e-8


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("storage", [np.asarray, csc_array])
def test_constant_and_duplicate_columns_change_no_prediction(variant, storage):
    x, outcome = simulate(variant)
    settings = settings_for(variant, nlambda=10, lambda_min_ratio=0.01)
    plain = fit(x, outcome, settings, folds=FOLDS)
    padded = np.c_[x, np.full(80, 0.1), np.zeros(80), x[:, :3], -2 * x[:, 0]]
    result = fit(storage(padded), outcome, settings, folds=FOLDS)
    assert result.converged
    assert not {8, 9} & set(result.path.columns)
    assert_allclose(result.curve.mean, plain.curve.mean, rtol=1e-6)


def test_a_column_that_is_constant_but_for_its_gaps_never_enters():
    x, outcome = simulate("gaussian")
    x[:, 5] = np.where(np.arange(80) % 7, 0.1, np.nan)
    result = fit(x, outcome, Settings("gaussian", en_alpha=0), folds=FOLDS)
    assert all(5 not in path.columns for path in [result.path, *result.fold_paths.values()])


@pytest.mark.parametrize("variant", ["gaussian", "binomial"])
@pytest.mark.parametrize("value", [1e12, "only"])
def test_a_held_out_value_does_not_reach_its_folds_fit(variant, value):
    x, outcome = simulate(variant)
    if value == "only":
        x[:, 0] = np.arange(80) == 0
    else:
        x[0, 0] = value
    settings = settings_for(variant, lambdas=np.array([0.1, 0.01]))
    fold_path = fit(x, outcome, settings, folds=FOLDS).fold_paths[0]
    alone = fit(x[FOLDS > 0], outcome.take(FOLDS > 0), settings).path
    assert_allclose(coefficients(fold_path, 8), coefficients(alone, 8), atol=1e-7)


def test_a_response_with_a_huge_mean():
    x, outcome = simulate("gaussian")
    y = np.round(outcome.y * 1024) / 1024
    plain, moved = (
        fit(x, Outcome("gaussian", y + shift), settings_for("gaussian")) for shift in (0, 1e9)
    )
    assert_allclose(moved.path.coefficients, plain.path.coefficients, atol=1e-8)


def test_huge_counts_and_exposures():
    x, outcome = simulate("poisson")
    settings = settings_for("poisson", nlambda=10)
    plain = fit(x, outcome, settings)
    scaled = fit(x, Outcome("poisson", 1e9 * outcome.y), settings, offset=np.full((80, 1), 300.0))
    assert scaled.converged
    assert_allclose(scaled.path.coefficients, plain.path.coefficients, atol=1e-6)


@pytest.mark.parametrize("en_alpha", [0.5, 1])
def test_a_constant_response_leaves_the_intercept(en_alpha):
    x, _ = simulate("gaussian")
    settings = Settings("gaussian", en_alpha)
    path = fit(x, Outcome("gaussian", np.full(80, 0.3)), settings, folds=FOLDS).path
    assert (path.ending, len(path.columns)) == ("nothing_to_fit", 0)
    assert_allclose(path.intercepts, [[0.3]])

    y = np.where(FOLDS == 0, x[:, 0], 0.3)
    result = fit(x, Outcome("gaussian", y), settings, folds=FOLDS)
    assert result.converged
    assert not result.fold_paths[0].coefficients.any()
    assert_allclose(result.fold_paths[0].intercepts, 0.3)


def test_separated_classes():
    x, _ = simulate("binomial")
    outcome = Outcome("binomial", x[:, 0] > np.median(x[:, 0]))
    settings = settings_for("binomial", lambda_min_ratio=1e-6)
    result = fit(x, outcome, settings, folds=FOLDS)
    assert (result.converged, result.path.ending) == (True, "saturated")
    assert violation(x, outcome, settings, result.path) < 1e-8

    unpenalised = fit(x, outcome, Settings("binomial", lambdas=np.zeros(1)))
    assert not unpenalised.converged
    assert np.isfinite(unpenalised.path.coefficients).all()


def test_no_penalty_is_least_squares_even_with_collinear_columns():
    x, outcome = simulate("gaussian")
    x = np.c_[x, x[:, 0] + x[:, 1]]
    result = fit(x, outcome, Settings("gaussian", lambdas=np.zeros(1)))
    design = np.c_[np.ones(80), x]
    expected = design @ np.linalg.lstsq(design, outcome.y)[0]
    assert_allclose(result.path.at(0).link(x), expected, atol=1e-3)


@pytest.mark.parametrize("variant", ["gaussian", "binomial"])
def test_one_small_lambda_on_wide_data(variant):
    x, outcome = simulate(variant, 40, 2000)
    settings = settings_for(variant, lambdas=np.array([1e-3]))
    result = fit(x, outcome, settings)
    assert result.converged
    assert violation(x, outcome, settings, result.path) < 1e-8


@pytest.mark.parametrize("variant", ["binomial", "poisson", "multinomial", "grouped", "cox"])
def test_a_fold_that_holds_every_event_or_a_whole_class(variant):
    x, outcome = simulate(variant)
    rare = np.isin(np.arange(80), [0, 4])
    y = rare
    if variant == "cox":
        y = np.c_[outcome.y[:, 0], rare]
    elif outcome.family == "multinomial":
        y = np.eye(3)[np.where(rare, 2, outcome.y[:, 0].astype(int))]
    settings = settings_for(variant, tolerance=1e-5, nlambda=20)
    result = fit(x, Outcome(outcome.family, y), settings, folds=FOLDS)
    assert result.converged
    assert np.isfinite(result.curve.mean).all()
    assert abs(result.fold_paths[0].intercepts[0]).max() < 10


@pytest.mark.parametrize("variant", ["binomial", "poisson", "multinomial", "grouped", "cox"])
def test_a_group_without_events_is_shrunk_and_an_absent_one_is_average(variant):
    x, outcome = simulate(variant, 160)
    groups, folds = np.r_[np.arange(150) % 3, [3] * 8, 4, 4], np.r_[np.arange(158) % 4, 0, 0]
    y = outcome.y.copy()
    y[groups == 3, -1] = 0
    if outcome.family == "multinomial":
        y[groups == 3] = [1, 0, 0]
    rows = prepare(x, settings_for(variant, nlambda=8), folds=folds, groups=groups)
    (result,) = solve(rows, [Problem(Outcome(outcome.family, y))])
    assert result.converged
    assert -6 < result.path.group_effects[-1, 3, -1] < -0.5
    assert not result.fold_paths[0].group_effects[:, 4].any()


def test_a_fold_without_weight_is_predicted_but_not_scored():
    x, outcome = simulate("gaussian")
    result = fit(x, outcome, settings_for("gaussian"), (FOLDS != 2) * 1.0, FOLDS)
    assert result.curve.folds.tolist() == [0, 1, 3]
    expected = result.path.at(result.curve.best.lambda_).link(x[FOLDS == 2])
    assert_allclose(result.held_out[0, FOLDS == 2], expected, atol=1e-6)


def test_every_column_excluded_leaves_the_offset_and_an_intercept():
    x, outcome = simulate("gaussian")
    result = fit(x, outcome, Settings("gaussian"), None, FOLDS, x[:, :1], np.full(8, np.inf))
    assert result.path.ending == "nothing_to_fit"
    assert_allclose(result.path.intercepts, [[(outcome.y - x[:, :1]).mean()]])


def test_a_fit_that_runs_out_of_steps_says_so():
    x, outcome = simulate("binomial")
    settings = settings_for("binomial", max_iter=1, nlambda=5)
    result = fit(x, outcome, settings)
    assert violation(x, outcome, settings, result.path) > 1e-6
    assert not result.converged


@pytest.mark.parametrize(
    ("family", "y", "cause"),
    [
        ("poisson", [1, -1, 2], "Counts cannot be negative.*row 2"),
        ("cox", [[1, 1], [0, 1], [-1, 0]], "Times cannot be negative.*row 3"),
        ("gaussian", [1, np.inf, 2], "finite"),
        ("gaussian", [2, 2, 2], "constant"),
        ("binomial", [0, 0, 1], "one row"),
        ("multinomial", np.eye(3)[[0, 0, 1, 1, 2]], "one row"),
        ("cox", [[1, 0], [2, 0]], "no events"),
    ],
)
def test_an_unusable_outcome_is_named(family, y, cause):
    with pytest.raises(InvalidProblem, match=cause):
        Outcome(family, np.array(y)).check_fittable()


@pytest.mark.parametrize(("weights", "cause"), [(-1.0, "zero or positive"), (0.0, "Every weight")])
def test_unusable_weights_are_named(weights, cause):
    x, outcome = simulate("gaussian")
    with pytest.raises(InvalidProblem, match=cause):
        fit(x, outcome, Settings("gaussian"), np.full(80, weights))


@pytest.mark.parametrize("storage", [np.asarray, csc_array])
def test_a_value_too_large_to_square_is_named(storage):
    x, outcome = simulate("gaussian")
    x[3, 2] = 1e200
    with pytest.raises(InvalidProblem, match="Feature 3"):
        fit(storage(x), outcome, Settings("gaussian"))


def test_progress_rises_to_the_end_and_a_fit_can_be_stopped():
    x, outcome = simulate("gaussian")
    seen = []
    fit(
        x,
        outcome,
        Settings("gaussian"),
        folds=FOLDS,
        progress=Progress(lambda f, _: seen.append(f)),
    )
    assert seen == sorted(seen)
    assert seen[-1] == 1
    with pytest.raises(Interrupted):
        fit(x, outcome, Settings("gaussian"), progress=Progress(should_stop=lambda: True))


def test_nothing_enters_in_the_folds_when_nothing_can_in_the_full_fit():
    x, outcome = simulate("gaussian")
    factors = np.r_[np.full((1, 8), np.inf), np.ones((4, 8))]
    problem = Problem(Outcome("gaussian", 1000 * outcome.y), None, factors)
    (result,) = solve(prepare(x, Settings("gaussian"), folds=FOLDS), [problem])
    assert not any(path.coefficients.any() for path in result.fold_paths.values())


def test_shrunk_groups_converge_on_wide_data():
    x, outcome = simulate("multinomial", 15, 300)
    groups = np.where(outcome.y[:, 0], np.arange(15) % 2, np.arange(15) % 3)
    rows = prepare(x, settings_for("multinomial", nlambda=30), groups=groups)
    assert solve(rows, [Problem(outcome)])[0].converged


@pytest.mark.parametrize("variant", ["binomial", "poisson", "cox"])
def test_an_unpenalised_column_that_separates_does_not_run_away(variant):
    x, outcome = simulate(variant, 150, 3)
    x[:, 2], y = np.arange(150) < 12, outcome.y.copy()
    y[:12, -1] = 0
    factors = np.array([1.0, 1.0, 0.0])
    result = fit(x, Outcome(variant, y), Settings(variant), penalty_factors=factors)
    assert result.converged
    assert -35 < result.path.coefficients[-1, 2, 0] < -5
