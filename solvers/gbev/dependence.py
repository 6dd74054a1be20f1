"""Partial dependence: the mean response as some true values are set and the others are left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, hstack

from solvers.arrays import Floats, Ints, Matrix, as_dense
from solvers.gbev.fitting import Data
from solvers.gbev.model import ALL_TREES, Model
from solvers.gbev.posterior import random_shifts, sobol_points
from solvers.progress import SILENT, Progress

_BACKGROUND_ROWS = 512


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
    """An axis for each sweep: the mean or probability, averaged over the `background` rows."""
    shape = tuple(len(sweep.settings) for sweep in sweeps)
    places = np.indices(shape).reshape(len(shape), -1)
    columns = np.concatenate([sweep.columns for sweep in sweeps])
    settings = np.hstack([sweep.settings[at] for sweep, at in zip(sweeps, places, strict=True)])
    _, lines, swept = np.intersect1d(model.used, columns, return_indices=True)
    # A surface has many more points than a curve, so it makes do with fewer rows.
    rows = as_dense(background[:, model.used])
    rows = rows[:1] if len(lines) == len(model.used) else rows[:: len(sweeps)]
    others = rows.T[:, None, :]

    def points_of(cells: slice) -> Floats:
        x = np.repeat(others, len(settings[cells]), axis=1)
        x[lines] = settings[cells, swept].T[:, :, None]
        return x

    return model.mean_over(len(settings), len(rows), points_of, trees, progress).reshape(shape)
