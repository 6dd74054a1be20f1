"""Whole fits: accuracy on known truths, and what must not change a model."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.studies.gbev import CASES, curve_error
from solvers.errors import Interrupted
from solvers.folds import assign_folds
from solvers.gbev import Data, Measurements, choose_settings, fit_gbev
from solvers.gbev.dependence import Sweep, partial_dependence, sample_background
from solvers.gbev.simulations import binary_example, sine_curve, sine_example, standard_normal
from solvers.progress import Progress
from solvers.threads import limit_threads


def mean_error(name, knowledge, draws):
    return np.mean([curve_error(CASES[name], knowledge, seed) for seed in range(draws)])


def data_of(sample, n_noisy):
    noisy, exact = sample.w[:, :n_noisy], sample.x[:, n_noisy:]
    return Data(Measurements.single(noisy), exact, sample.y, np.ones(len(sample.y)))


def fitted(data, method="L2", variance=0.25, nboost=100, depth=3, **options):
    d = data.measured.values.shape[1]
    settings = choose_settings(method, data.y, 2, nboost=nboost, lambda_=1.0, max_depth=depth)
    return fit_gbev(data, variance * np.eye(d), settings, **options)


def test_the_settings_of_the_manual_reach_its_accuracy():
    assert mean_error("sine", "all", 30) <= 0.010
    assert mean_error("binary", "all", 5) <= 0.17


@pytest.mark.parametrize("name", ["sine", "wave-two-humps", "confounded"])
def test_defaults_beat_ignoring_the_error(name):
    assert mean_error(name, "sigma_me", 2) < 0.6 * mean_error(name, "ignored", 2)


@pytest.mark.parametrize("method", ["L2", "logLike"])
def test_the_seed_alone_decides_the_model(method):
    data, folds = data_of(binary_example(n_rows=300), 2), assign_folds(300, 4, 0)
    results = []
    for threads, seed in [(1, 0), (3, 0), (3, 1)]:
        with limit_threads(threads):
            results.append(asdict(fitted(data, method, folds=folds, seed=seed)))
    np.testing.assert_equal(results[0], results[1])
    assert not np.array_equal(results[0]["loss"], results[2]["loss"])


@pytest.mark.parametrize("method", ["L2", "logLike"])
def test_a_fold_never_sees_its_own_responses(method):
    data, folds = data_of(binary_example(n_rows=300), 2), assign_folds(300, 3, 0)
    data.exact[::7] = np.nan
    settings = choose_settings(method, data.y, 3, nboost=40, interm_pred=40)
    flipped = replace(data, y=np.where(folds == 0, 1 - data.y, data.y))
    one, other = (fit_gbev(d, 0.5 * np.eye(2), settings, folds=folds) for d in (data, flipped))
    assert np.array_equal(one.held_out[folds == 0], other.held_out[folds == 0])
    assert not np.allclose(one.held_out[folds == 1], other.held_out[folds == 1])


def test_units_do_not_matter():
    data = data_of(sine_example(n_columns=2), 1)
    w, exact = 1e4 + 1e-3 * data.measured.values, 1.7e9 + 60 * data.exact
    moved = Data(Measurements.single(w), exact, 5e8 + 100 * data.y, 7 * data.weights)
    plain = fitted(data).model.predict_observed(data.measured, data.exact)
    other = fitted(moved, variance=0.25e-6).model.predict_observed(moved.measured, exact)
    assert (other - 5e8) / 100 == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("wild", [9999, -1e9])
def test_one_wild_measurement_leaves_the_curve_alone(wild):
    data, grid = data_of(sine_example(), 1), np.linspace(-2, 2, 21)[:, None]
    data.measured.values[0] = wild
    curve = fitted(data, nboost=1000, depth=2).model.predict_true(grid, np.empty((21, 0)))
    assert np.mean((curve - sine_curve(grid[:, 0])) ** 2) < 0.015


def test_weights_decide_whose_curve_is_fitted():
    data = data_of(sine_example(n_rows=1000), 1)
    heavy = np.arange(1000) < 500
    data = replace(data, y=np.where(heavy, 1.0, -1.0) * data.measured.values[:, 0])
    model = fitted(replace(data, weights=np.where(heavy, 3.0, 1.0)), variance=0, nboost=60).model
    low, high = model.predict_true(np.array([[-1.0], [1.0]]), np.empty((2, 0)))
    assert (high - low) / 2 == pytest.approx(0.5, abs=0.12)


def test_noisy_inputs_give_the_mean_over_x_given_w():
    model = fitted(data_of(sine_example(), 1), depth=2, mixture=standard_normal(1)).model
    w, trees = np.linspace(-3, 3, 13)[:, None], model.trees
    right = norm.sf(trees.cut[:, 0], 0.8 * w, np.sqrt(0.2))
    exact = model.intercept + (1 - right) @ trees.value[:, 1] + right @ trees.value[:, 2]
    answer = model.predict_observed(Measurements.single(w), np.empty((13, 0)))
    assert answer == pytest.approx(exact, abs=1e-3)


def test_the_likelihood_is_that_of_the_mean_probability():
    data = data_of(binary_example(), 3)
    result = fitted(data, "logLike", 0.5, nboost=300)
    p = result.model.predict_observed(data.measured, data.exact)
    deviance = -2 * np.log(np.where(data.y == 1, p, 1 - p)).mean()
    assert result.loss[-1] == pytest.approx(deviance, rel=0.02)


def test_steps_without_a_ridge_stay_probabilities():
    data = data_of(binary_example(n_rows=100), 3)
    settings = choose_settings("logLike", data.y, 3, nboost=2000, lambda_=0.0, min_bucket=0)
    result = fit_gbev(data, 0.5 * np.eye(3), settings)
    p = result.model.predict_true(data.measured.values, data.exact)
    assert ((p >= 0) & (p <= 1)).all()
    assert np.isfinite(result.loss).all()


@pytest.mark.parametrize("method", ["L2", "logLike"])
@pytest.mark.parametrize(("depth", "trees"), [(2, slice(None)), (4, slice(30, 70)), (7, slice(50))])
@pytest.mark.parametrize("swept", [[[1]], [[0, 2]], [[2], [0]], [[1], [0, 2]]])
def test_partial_dependence_averages_predictions(method, depth, trees, swept):
    data = data_of(binary_example(n_rows=300), 2)
    model, rng = fitted(data, method, depth=depth).model, np.random.default_rng(depth)
    background = sample_background(model, data, 0)
    sweeps = [Sweep(np.array(own), rng.normal(size=(4 + len(own), len(own)))) for own in swept]
    first = sweeps[0]
    first.settings[0, 0] = model.trees.cut[model.trees.feature == first.columns[0]][0]
    answers = partial_dependence(model, background, sweeps, trees)
    rows = background[:: len(sweeps)]
    for cell in np.ndindex(*(len(sweep.settings) for sweep in sweeps)):
        for sweep, at in zip(sweeps, cell, strict=True):
            rows[:, sweep.columns] = sweep.settings[at]
        expected = model.predict_true(*np.hsplit(rows, [2]), trees).mean()
        assert answers[cell] == pytest.approx(expected, abs=1e-12)


def test_a_fit_can_be_stopped():
    seen = []
    progress = Progress(lambda fraction, _: seen.append(fraction), lambda: len(seen) > 3)
    with pytest.raises(Interrupted):
        fitted(data_of(sine_example(), 1), nboost=5000, progress=progress)
    assert max(seen) < 0.1


@pytest.mark.parametrize(
    "damage",
    [
        lambda m: replace(m, trees=replace(m.trees, feature=m.trees.feature + 5)),
        lambda m: replace(m, trees=replace(m.trees, value=m.trees.value[:, :3])),
        lambda m: replace(m, trees=replace(m.trees, cut=m.trees.cut.astype(np.float32))),
        lambda m: replace(m, points=m.points + 2**14),
        lambda m: replace(m, mixture=replace(m.mixture, covariates=np.array([3]))),
        lambda m: replace(m, sigma_me=-m.sigma_me),
        lambda m: replace(m, intercept=np.nan),
    ],
)
def test_a_damaged_model_is_refused(damage):
    model = fitted(data_of(sine_example(n_columns=2), 1), nboost=5).model
    model.check()
    with pytest.raises(ValueError, match=r"malformed|cannot predict|negative"):
        damage(model).check()
