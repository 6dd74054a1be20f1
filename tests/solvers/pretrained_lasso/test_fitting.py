from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csc_array

from benchmarks.studies.pretrained_lasso import fit_and_test
from solvers.elastic_net import Outcome, Settings
from solvers.errors import Interrupted
from solvers.folds import assign_folds
from solvers.pretrained_lasso import Recipe, Reused, Sample, Selection, column_spreads, compare, fit
from solvers.progress import Progress
from solvers.threads import limit_threads

CASES = [
    ("input_groups", "gaussian"),
    ("input_groups", "multinomial"),
    ("input_groups", "cox"),
    ("target_groups", "multinomial"),
    ("multiresponse", "mgaussian"),
    ("time_series", "poisson"),
]


def simulate(use_case="input_groups", family="gaussian", sizes=(120, 50, 30, 30, 5), p=8):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n = len(groups)
    x = np.asfortranarray(rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.5))
    eta = x[:, :3] + x[:, [3]] * [1, 0, -1] + x[np.arange(n), 3 + groups % 5, None]
    y = {
        "gaussian": eta[:, 0] + rng.standard_normal(n),
        "mgaussian": eta + rng.standard_normal((n, 3)),
        "multinomial": np.eye(3)[(eta + rng.gumbel(size=(n, 3))).argmax(axis=1)],
        "poisson": rng.poisson(np.exp(0.4 * eta)),
        "cox": np.column_stack([rng.exponential(np.exp(-eta[:, 0])), rng.random(n) < 0.7]),
    }[family]
    by_group = use_case == "input_groups"
    names = [f"task {k}" for k in range(len(sizes) if by_group else 3)]
    folds = assign_folds(n, 4, 0, groups=groups)
    sample = Sample(
        use_case, names, Outcome(family, y), np.ones(n), groups if by_group else None, folds
    )
    net = Settings(family, nlambda=15, grouped=use_case == "target_groups", tolerance=1e-10)
    return x, sample, Recipe(net, [0, 0.5])


def assert_same(x, sample, first, second, atol, first_x=None):
    for selection in (first.model.at_alpha(0), first.model.at_alpha(1), first.model.at_alpha(2)):
        np.testing.assert_allclose(
            first.model.scored_link(selection, x if first_x is None else first_x, sample.groups),
            second.model.scored_link(selection, x, sample.groups),
            rtol=0,
            atol=atol,
        )
    scores = (one.validation.by_alpha.by_task for one in (first, second))
    np.testing.assert_allclose(*scores, rtol=0, atol=atol)


@pytest.mark.parametrize(("use_case", "family"), CASES)
def test_sparse_equals_dense_with_missing_values(use_case, family):
    x, sample, recipe = simulate(use_case, family)
    x[::11, 0] = np.nan
    sparse = csc_array(x)
    assert_same(x, sample, fit(sparse, sample, recipe), fit(x, sample, recipe), 1e-5, sparse)


@pytest.mark.parametrize(("use_case", "family"), CASES)
def test_results_do_not_depend_on_threads(use_case, family):
    x, sample, recipe = simulate(use_case, family, (300, 100, 40, 40, 40), p=20)
    recipe = replace(recipe, net=replace(recipe.net, tolerance=1e-4, lambda_min_ratio=0.05))
    with limit_threads(1):
        one = fit(x, sample, recipe)
    with limit_threads(3):
        assert_same(x, sample, one, fit(x, sample, recipe), 0)


def test_held_out_predictions_along_a_relaxed_path_include_those_at_its_best():
    x, sample, recipe = simulate()
    x[::11, 0] = np.nan
    net = replace(recipe.net, lambdas=np.array([0.5, 0.2, 0.05]), relax=True)
    fitted = fit(csc_array(x), sample, replace(recipe, net=net, hold_out_path=True))
    assert {stage.curve.best.gamma for stage in fitted.model.stages.values()} != {1}
    for (k, index), stage in fitted.model.stages.items():
        held_out = fitted.held_out.by_alpha[index][:, sample.tasks[k].rows]
        np.testing.assert_allclose(held_out[2 + stage.curve.best.index], held_out[0], atol=1e-9)


def test_whole_weights_equal_repeated_rows():
    x, sample, recipe = simulate(sizes=(120, 50, 30, 30))
    counts = np.arange(len(x)) % 3
    rows = np.repeat(np.arange(len(x)), counts)
    weighted = fit(x, replace(sample, weights=1.0 * counts), recipe)
    repeated = fit(x[rows], sample.take(rows, sample.folds[rows]), recipe)
    assert_same(x, sample, weighted, repeated, 1e-6)
    for name in ("overall", "mean", "weighted_mean"):
        scores = (getattr(one.validation.by_alpha, name) for one in (weighted, repeated))
        np.testing.assert_allclose(*scores)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 0.9])
def test_the_second_stage_meets_its_optimality_conditions(alpha):
    x, sample, recipe = simulate(p=30)
    model = fit(x, sample, replace(recipe, alphas=[alpha])).model
    factors = np.full(30, 1 / alpha)
    factors[model.linear(Selection(None, "lambda.1se")).columns] = 1
    for k, task in enumerate(sample.tasks[:-1]):
        own, stage = x[task.rows], model.stages[k, 0].path
        lambda_ = stage.lambdas[3]
        link = model.linear(model.at_alpha(0, lambda_)).link(own, sample.groups[task.rows])
        residual = (task.outcome.y - link)[:, 0]
        slope = residual @ own / len(own) / own.std(axis=0) / (lambda_ * factors)
        signs = np.sign(stage.at(lambda_).dense(30)[:, 0])
        assert abs(residual.mean()) < 1e-8
        assert np.abs(slope).max() < 1 + 1e-6
        np.testing.assert_allclose(slope[signs != 0], signs[signs != 0], atol=1e-6)


def test_reused_fits_are_not_fitted_again():
    x, sample, recipe = simulate()
    first = fit(x, sample, recipe).model
    individual = {k: stage for (k, index), stage in first.stages.items() if index == 2}
    second = fit(x, sample, recipe, Reused(first.overall, individual)).model
    assert second.overall is first.overall
    assert second.stages[1, 2] is first.stages[1, 2]


def test_progress_names_each_model_and_can_stop_the_fit():
    x, sample, recipe = simulate()
    reports = []
    with limit_threads(2):
        fit(x, sample, recipe, progress=Progress(lambda *report: reports.append(report)))
    fractions, messages = zip(*reports, strict=True)
    assert np.diff(fractions).min() > -1e-12
    named = {message.partition(":")[0] for message in messages}
    assert named == {"Overall model", *(f"Models for group 'task {k}'" for k in range(4))}
    reports.clear()
    stopping = Progress(lambda *report: reports.append(report), lambda: reports[-1][0] > 0.5)
    with pytest.raises(Interrupted):
        compare(x, sample, recipe, "mse", sample.folds, sample.folds.__getitem__, stopping)
    assert reports[-1][1].startswith("Outer fold 3 of 4")


def test_column_spreads_skip_missing_values():
    x = simulate()[0]
    x[::5, 2] = np.nan
    np.testing.assert_allclose(column_spreads(x), np.nanstd(x, axis=0))
    np.testing.assert_allclose(column_spreads(csc_array(x[:, 3:])), x[:, 3:].std(axis=0))


def test_the_standard_example_has_the_manuals_errors():
    tested = np.mean([fit_and_test(seed)[1] for seed in range(20)], axis=0)
    # The manual's figures are one draw. No overall model can do better on average than 652.
    assert 652 < tested[0] < 756
    assert tested[1:] == pytest.approx([503, 533], rel=0.04)
    assert tested.argmin() == 1


def test_scores_follow_the_responses_scale_when_only_some_folds_have_a_support():
    x, sample, recipe = simulate()
    top = fit(x, sample, recipe).model.overall.path.lambdas[0]
    scores = []
    for scale in (1, 1000):
        scaled = replace(sample, outcome=Outcome("gaussian", scale * sample.outcome.y))
        fitted = fit(x, scaled, replace(recipe, overall_lambda=1.001 * scale * top))
        assert any(path.df[0] for path in fitted.model.overall.fold_paths.values())
        scores.append(fitted.validation.by_alpha.by_task / scale**2)
    np.testing.assert_allclose(*scores, rtol=1e-6)
