"""Partial dependence: the mean response as some true values are set and the others are left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, hstack

from solvers.arrays import Floats, Ints, Matrix, as_dense
from solvers.gbev.evaluating import add_leaf_steps
from solvers.gbev.fitting import Data
from solvers.gbev.model import ALL_TREES, Model
from solvers.gbev.posterior import random_shifts, sobol_points
from solvers.progress import SILENT, Progress
from solvers.threads import parallel_map

_BACKGROUND_ROWS = 512
_ROWS_A_TASK = 128


@dataclass(frozen=True)
class Sweep:
    """Values to give some of the model's columns: a line of `settings` for each grid point."""

    columns: Ints
    settings: Floats


def sample_background(model: Model, data: Data, seed: int) -> Matrix:
    """Rows by columns: training rows in proportion to their weight, each at one draw of X."""
    rng = np.random.default_rng([seed, 3])
    order = rng.permutation(len(data.y))
    marks = (np.arange(_BACKGROUND_ROWS) + 0.5) / _BACKGROUND_ROWS * data.weights.sum()
    rows = order[np.cumsum(data.weights[order]).searchsorted(marks)]
    exact, d = model.filled(data.exact[rows], slice(None)), len(model.sigma_me)
    posterior = model.posterior(data.measured.subset(rows), exact)
    true = posterior.draws(sobol_points(d, 1), slice(None), random_shifts(len(rows), d, rng))
    if isinstance(exact, csc_array):
        return hstack([csc_array(true[:, :, 0].T), exact], format="csc")
    return np.hstack([true[:, :, 0].T, exact])


def partial_dependence(
    model: Model,
    background: Matrix,
    sweeps: Sequence[Sweep],
    trees: slice = ALL_TREES,
    progress: Progress = SILENT,
) -> Floats:
    """An axis for each of one or two sweeps: the mean response over the `background` rows."""
    shape = [len(sweep.settings) for sweep in sweeps]
    grid_points = np.full((len(model.used), sum(shape) + (len(sweeps) == 1)), np.nan)
    is_swept, start = np.zeros(len(model.used), bool), 0
    for sweep, count in zip(sweeps, shape, strict=True):
        _, lines, own = np.intersect1d(model.used, sweep.columns, return_indices=True)
        grid_points[lines, start : start + count] = sweep.settings[:, own].T
        is_swept[lines], start = True, start + count
    # A surface has many more points than a curve, so it makes do with fewer rows.
    rows = as_dense(background[:, model.used])
    rows = rows[:1] if is_swept.all() else rows[:: len(sweeps)]
    feature, cut = model.trees.feature[trees], model.trees.cut[trees].copy()
    line = np.where(feature < 0, -1, model.used.searchsorted(feature))
    leaves = model.trees.value[trees, feature.shape[1] :].copy()

    def total(first: int) -> Floats:
        progress.check()
        others = np.where(is_swept, np.nan, rows[first : first + _ROWS_A_TASK]).T
        steps = np.zeros((shape[0], grid_points.shape[1] - shape[0], others.shape[1]))
        points = np.ascontiguousarray(np.hstack([grid_points, others]))
        add_leaf_steps(points, line, cut, leaves, steps)
        return model.response(steps.cumsum(axis=0).cumsum(axis=1), trees).sum(axis=2)

    totals = parallel_map(total, range(0, len(rows), _ROWS_A_TASK))
    return np.sum(totals, axis=0).reshape(shape) / len(rows)
