"""The benchmark's tables, and its check of our objective, which must be able to fail."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.jobs.linear import NetJob
from benchmarks.objective import mean_deviance
from benchmarks.options import ROOT
from benchmarks.workloads import SHAPES, Shape, simulate
from solvers import elastic_net

PUBLISHED = ROOT.parent / "shared" / "bench" / "workloads.py"


@pytest.mark.parametrize("name", ["en_pois", "en_multi", "pt_seed", "pt_binom", "pt_cox"])
def test_workloads_are_the_tables_that_the_targets_were_set_on(name):
    if not PUBLISHED.exists():
        pytest.skip("../shared/bench is not beside the checkout")
    x, y, groups = runpy.run_path(str(PUBLISHED))["make"](name, 3)
    ours, _ = simulate(SHAPES[name], 3)
    np.testing.assert_array_equal(ours.x, x)
    np.testing.assert_allclose(ours.y, y, rtol=1e-12, atol=1e-12)
    np.testing.assert_array_equal(ours.groups + 1, groups)


def test_cox_deviance_by_hand():
    y = np.array([[1.0, 1], [2, 0], [3, 1]])
    risks = np.array([[1.0], [2], [4]])
    expected = -2 * (np.log(1 / 7) + np.log(4 / 4)) / 3
    assert mean_deviance("cox", y, np.log(risks), np.ones(3)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "multinomial", "cox", "mgaussian"]
)
def test_check_passes_the_optimum_and_fails_a_fit_near_it(family, tmp_path):
    job = NetJob.simulated(Shape(family, 150, 25), 0, en_alpha=0.5, weighted=True)
    settings = replace(job.settings, nlambda=8, lambda_min_ratio=0.05, tolerance=1e-8)
    best = elastic_net.fit(job.rows.x, job.outcome(), settings, job.weights)
    path, lines = best.path, []
    for lambda_ in path.lambdas:
        model = path.at(lambda_)
        lines.append([lambda_, *np.vstack([model.intercept, model.dense(25)]).T.ravel()])
    np.array(lines).tofile(reference := tmp_path / "reference")

    assert "WORSE" not in job.accuracy(best, {"glmnet": reference})
    for factor in (0.995, 1.005):
        near = replace(best, path=replace(path, coefficients=factor * path.coefficients))
        assert "WORSE" in job.accuracy(near, {"glmnet": reference})
