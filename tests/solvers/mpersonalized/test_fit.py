import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from solvers.errors import Interrupted, InvalidProblem
from solvers.folds import assign_folds
from solvers.mpersonalized import Settings, fit_rules, standard_example
from solvers.mpersonalized.fit import peak_bytes
from solvers.progress import Progress
from solvers.threads import limit_threads
from tests.solvers.mpersonalized.optimality import plain_contrasts
from tests.solvers.mpersonalized.test_path import dense


def small(seed=0, **shape):
    trial, truth = standard_example(seed, **{"n_rules": 3, "n_rows": 120, "n_features": 8} | shape)
    return trial, truth, folds_of(trial)


def folds_of(trial, nfolds=5):
    return assign_folds(len(trial.y), nfolds, 0, groups=trial.study, strata=trial.treated * 1)


def subset(trial, rows):
    fields = ("x", "y", "treated", "study", "weights", "propensity")
    return replace(trial, **{name: getattr(trial, name)[rows] for name in fields})


def chosen(fit, n_features):
    return fit.path.intercepts[fit.curve.best], dense(fit.path, n_features)[fit.curve.best]


def test_the_curve_is_the_held_out_loss_of_refits():
    trial, _, folds = small()
    settings = Settings("SGL", lambda1=[0.1, 0.02], eff_aug=False, tolerance=1e-10)
    curve = fit_rules(trial, settings, folds, with_value=False).curve
    contrasts, losses = plain_contrasts(trial)[:, 0], np.zeros((5, 2))
    known = replace(trial, propensity=trial.known_propensity)
    for fold in range(5):
        path = fit_rules(subset(known, folds != fold), settings).path
        for study in range(3):
            rows = (folds == fold) & (trial.study == study)
            scores = path.intercepts[:, study] + trial.x[rows] @ dense(path, 8)[:, study].T
            errors = (scores.T - (contrasts[rows] > 0)) ** 2
            losses[fold] += np.average(errors, 1, np.abs(contrasts[rows])) / 2
    np.testing.assert_allclose(curve.mean, losses.mean(axis=0), 1e-7)
    np.testing.assert_allclose(curve.se, losses.std(axis=0) / 2, 1e-6)


def test_the_value_rests_on_a_full_nested_cross_validation():
    trial, _, folds = small()
    trial = replace(trial, propensity=np.full(360, 0.5))
    settings = Settings(lambda1=np.geomspace(0.1, 0.003, 40).tolist())
    fit = fit_rules(trial, settings, folds)
    choices = set()
    for fold in range(5):
        rest = folds != fold
        inner_folds = np.unique(folds[rest], return_inverse=True)[1]
        inner = fit_rules(subset(trial, rest), settings, inner_folds, with_value=False)
        b0, b = (each[trial.study[~rest]] for each in chosen(inner, 8))
        expected = b0 + (b * trial.x[~rest]).sum(axis=1)
        np.testing.assert_allclose(fit.held_out_scores[~rest, 0], expected, atol=1e-6)
        choices.add(inner.curve.best)
    assert len(choices) > 1


@pytest.mark.parametrize("nfolds", [2, 3, 8])
def test_a_folds_outcomes_never_reach_its_own_recommendations(nfolds):
    trial, _, _ = small()
    trial.x[::7, 0] = np.nan
    folds = folds_of(trial, nfolds)
    settings = Settings(
        lambda1=np.geomspace(0.1, 0.003, 12).tolist(), estimate_propensity=True, contrast_folds=3
    )
    held = folds == 1
    before = fit_rules(trial, settings, folds).held_out_scores
    y = np.where(held[:, None], -3 * trial.y, trial.y)
    after = fit_rules(replace(trial, y=y), settings, folds).held_out_scores
    np.testing.assert_array_equal(after[held], before[held])
    assert np.abs(after - before)[~held].mean() > 0.01


def test_the_value_is_optional_and_changes_nothing_else():
    trial, _, folds = small()
    with_value, without = (
        fit_rules(trial, Settings("fused"), folds, with_value=wanted) for wanted in (True, False)
    )
    assert without.value is None
    assert with_value.value.estimate.shape == (4, 5)
    np.testing.assert_array_equal(with_value.curve.mean, without.curve.mean)


def test_intervals_cover_the_true_value_and_rules_find_the_best_treatment():
    covered, agreement = [], []
    x = np.random.default_rng(0).standard_normal((2000, 12))
    for seed in range(20):
        trial, truth, folds = small(seed, n_features=12)
        fit = fit_rules(trial, Settings("SGL+fused", lambda1=5, lambda2=4, contrast_folds=3), folds)
        error = fit.value.estimate[:3, 0] - truth.value(*chosen(fit, 12))
        covered += list(np.abs(error) < fit.value.margin[:3, 0])
        agreement.append(truth.agreement(*chosen(fit, 12), x))
    assert np.mean(covered) > 0.85
    assert np.mean(agreement) > 0.85


def test_noise_is_not_flattered():
    gains = []
    for seed in range(30):
        trial, _, folds = small(seed, n_rules=1, n_rows=60, n_features=20)
        noise = replace(trial, y=np.random.default_rng([seed, 1]).standard_normal((60, 1)))
        value = fit_rules(noise, Settings(lambda1=30, eff_aug=False), folds).value
        gains.append(value.estimate[0, 3:].mean())
    assert np.mean(gains) < 2 * np.std(gains) / np.sqrt(30)


@pytest.mark.parametrize("settings", [Settings(single_rule=True), Settings("SGL+fused")])
def test_shifting_or_rescaling_a_covariate_changes_no_score(settings):
    trial, _, folds = small()
    moved = replace(trial, x=trial.x * np.geomspace(1e-3, 1e3, 8) + 500)
    before, after = (fit_rules(each, settings, folds) for each in (trial, moved))
    assert before.curve.best == after.curve.best
    np.testing.assert_allclose(after.held_out_scores, before.held_out_scores, atol=1e-4)


def test_smaller_is_better_mirrors_the_outcome():
    trial, _, folds = small()
    mirrored = replace(trial, y=-trial.y, larger_is_better=(False,))
    larger, smaller = (fit_rules(each, Settings(), folds) for each in (trial, mirrored))
    np.testing.assert_allclose(smaller.held_out_scores, larger.held_out_scores, atol=1e-5)
    np.testing.assert_allclose(smaller.value.estimate, -larger.value.estimate, atol=1e-5)


def test_the_linear_outcome_model_is_least_squares_in_each_arm():
    trial, _, _ = small(n_rules=1)
    models = fit_rules(trial, Settings(response_model="linear")).models
    design = np.column_stack([np.ones(120), trial.x])
    for arm in (0, 1):
        rows = trial.treated == arm
        expected = np.linalg.lstsq(design[rows], trial.y[rows, 0])[0]
        np.testing.assert_allclose(models.outcome[0, arm], expected, atol=2e-3)


def test_augmentation_improves_the_rules():
    trial, truth, folds = small(n_rules=6, n_features=20)
    values = [
        truth.value(*chosen(fit_rules(trial, Settings(eff_aug=aug), folds, with_value=False), 20))
        for aug in (True, False)
    ]
    assert values[0].mean() > values[1].mean() + 0.1


@pytest.mark.parametrize("response_model", ["lasso", "linear"])
def test_a_binary_outcome_with_confounded_treatment(response_model):
    rng = np.random.default_rng(0)
    trial, _, _ = small(n_rules=1, n_rows=3000, n_features=3)
    x = trial.x
    treated = rng.random(3000) < expit(x[:, 0])
    risks = expit(1.5 * x[:, 0] + np.outer([0, 2], x[:, 1]))
    y = rng.random(3000) < np.where(treated, risks[1], risks[0])
    trial = replace(
        trial, y=y[:, None] * 1.0, treated=treated, binary=(True,), larger_is_better=(False,)
    )
    settings = Settings(response_model=response_model, estimate_propensity=True)
    fit = fit_rules(trial, settings, folds_of(trial))
    assert np.abs(fit.propensity - expit(x[:, 0])).mean() < 0.03
    assert np.mean((fit.held_out_scores[:, 0] > 0.5) == (x[:, 1] < 0)) > 0.9
    truth = [risks.min(axis=0).mean(), risks[1].mean(), risks[0].mean()]
    assert (np.abs(fit.value.estimate[0, :3] - truth) < 3 * fit.value.se[0, :3]).all()


def test_studies_of_3_and_22_do_not_spoil_the_others():
    trial, truth = standard_example(n_rules=5, n_features=20)
    keep = np.r_[:622, 800:803]
    trial = subset(replace(trial, propensity=np.full(1000, 0.5)), keep)
    trial.treated[-3:] = [True, True, False]
    fit = fit_rules(trial, Settings("SGL+fused"), folds_of(trial))
    assert fit.converged
    assert np.isfinite(fit.value.margin).all()
    best = truth.value(truth.effect[:, 0] + 0.5, truth.effect[:, 1:])
    assert (best - truth.value(*chosen(fit, 20)))[:3].max() < 0.3


def test_a_study_of_3_barely_moves_a_single_rule():
    x, losses = np.random.default_rng(0).standard_normal((2000, 20)), []
    for seed in range(4):
        trial, truth = standard_example(seed, n_rules=4, n_features=20)
        trial = replace(trial, propensity=np.full(800, 0.5))
        trial.treated[600:603] = [True, True, False]
        parts = [subset(trial, slice(end)) for end in (600, 603)]
        fits = [
            fit_rules(p, Settings(single_rule=True), folds_of(p), with_value=False) for p in parts
        ]
        without, with_it = (truth.agreement(*chosen(fit, 20), x) for fit in fits)
        losses.append(without - with_it)
    assert np.mean(losses) < 0.02


def test_a_weight_of_two_is_a_repeated_row():
    trial, _, _ = small()
    counts = 1 + np.arange(360) % 2
    repeated = subset(replace(trial, propensity=np.zeros(360)), np.repeat(np.arange(360), counts))
    settings = Settings("none", response_model="linear")
    expected = fit_rules(replace(repeated, propensity=None), settings).path
    path = fit_rules(replace(trial, weights=counts * 1.0), settings).path
    np.testing.assert_allclose(path.coefficients, expected.coefficients, atol=1e-3)


def test_copies_in_one_cluster_do_not_narrow_the_interval():
    trial, _, folds = small()
    trial, copies = replace(trial, propensity=np.full(360, 0.5)), np.repeat(np.arange(360), 3)
    settings = Settings("none", eff_aug=False)
    once = fit_rules(trial, settings, folds).value
    thrice = fit_rules(replace(subset(trial, copies), clusters=copies), settings, folds[copies])
    np.testing.assert_allclose(thrice.value.margin[:3], once.margin[:3])
    np.testing.assert_allclose(thrice.value.margin[3], once.margin[3], 0.02)


def test_interaction_cells_are_the_means_under_held_out_advice():
    trial, _, folds = small()
    fit = fit_rules(trial, Settings(), folds)
    advised, cells = fit.held_out_scores[:, 0] > 0.5, fit.interaction
    for cell in np.ndindex(3, 2, 2):
        y = trial.y[(trial.study == cell[0]) & (advised == cell[1]) & (trial.treated == cell[2])]
        assert cells.count[fit.curve.best][cell] == len(y)
        assert cells.mean[fit.curve.best][cell] == pytest.approx(y.mean())
        assert cells.se[fit.curve.best][cell] == pytest.approx(y.std(ddof=1) / np.sqrt(len(y)))


def test_threads_change_nothing():
    trial, _, folds = small()
    fits = []
    for threads in (1, 3):
        with limit_threads(threads):
            fits.append(fit_rules(trial, Settings("SGL+SL"), folds))
    np.testing.assert_array_equal(fits[0].curve.mean, fits[1].curve.mean)
    np.testing.assert_array_equal(fits[0].value.estimate, fits[1].value.estimate)


def test_a_fit_can_be_stopped():
    trial, _, folds = small()
    seen = []
    progress = Progress(lambda fraction, _: seen.append(fraction), lambda: max(seen) > 0.3)
    with pytest.raises(Interrupted):
        fit_rules(trial, Settings(), folds, progress=progress)
    assert max(seen) < 0.7


def test_folds_that_are_whole_studies_are_refused():
    trial, _, _ = small()
    with pytest.raises(InvalidProblem, match="Spread each study"):
        fit_rules(trial, Settings(), trial.study)


def test_a_study_that_is_one_cluster_keeps_its_outcome_model():
    trial, _, _ = small()
    settings = Settings(single_rule=True, single_rule_lambda=2)
    plain = fit_rules(trial, settings).models.outcome
    clustered = fit_rules(replace(trial, clusters=trial.study), settings).models.outcome
    assert np.abs(plain[:, :, 1:]).max() > 1
    np.testing.assert_array_equal(clustered, plain)


def test_a_study_held_out_whole_is_still_adjusted_for_confounding():
    rng = np.random.default_rng(0)
    trial, _, _ = small(n_rows=1000, n_features=3)
    treated = rng.random(3000) < expit(trial.x[:, 0])
    # Treatment does nothing, but the treated would have done better anyway.
    trial = replace(trial, treated=treated, y=trial.x[:, :1] + rng.normal(size=(3000, 1)))
    settings = Settings("none", single_rule=True, eff_aug=False, estimate_propensity=True)
    value = fit_rules(trial, settings, trial.study).value
    assert abs(value.estimate[-1, 1] - value.estimate[-1, 2]) < 0.25


def test_one_of_two_folds_may_be_a_single_row():
    trial, _, _ = small()
    fit = fit_rules(trial, Settings(lambda1=3), (np.arange(360) == 5) * 1)
    assert np.isfinite(fit.value.estimate).all()


@pytest.mark.parametrize("single_rule", [False, True])
def test_the_memory_estimate_covers_filled_and_centred_copies(single_rule):
    trial, _, _ = small(n_rules=40, n_rows=250, n_features=50)
    trial.x[::7, 0] = np.nan
    settings = Settings("none", single_rule=single_rule, eff_aug=False)
    tracemalloc.start()
    with limit_threads(2):
        fit_rules(trial, settings, folds_of(trial))
        estimate = peak_bytes(trial, 50, None, 1, single_rule, incomplete=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimate / 4 < peak < estimate
