"""Mean outcomes by the treatment received and the treatment recommended."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.mpersonalized.trial import Task, Trial

# The mean of fewer rows, with its standard error, would give their outcomes away.
_FEWEST_ROWS = 3
_SUMS = 6


@dataclass(frozen=True)
class Interaction:
    """Each is points by tasks by arm recommended by arm received. NaN where rows are too few."""

    count: Ints
    mean: Floats
    se: Floats


def cell_sums(
    trial: Trial, task: Task, rows: Ints, propensity: Floats, recommended: Bools
) -> Floats:
    """Sums over `rows` that add up across folds. `recommended` is those rows by points."""
    treated, chance = trial.treated[rows], propensity[rows, 0]
    # Inverse-probability weights make the two arms of a cell comparable.
    w = trial.weights[rows] / np.where(treated, chance, 1 - chance)
    y = trial.y[rows, task.outcome] - _origin(trial, task)
    terms = np.column_stack([np.ones(len(w)), w, w * y, w**2, w**2 * y, (w * y) ** 2])
    by_arm = np.hstack([terms * ~treated[:, None], terms * treated[:, None]])
    advised = recommended.T @ by_arm
    return np.stack([by_arm.sum(axis=0) - advised, advised], axis=1).reshape(-1, 2, 2, _SUMS)


def interaction_of(trial: Trial, sums: Floats) -> Interaction:
    """From `cell_sums`, with the tasks on the second axis."""
    count, w, wy, ww, wwy, wwyy = np.moveaxis(sums, -1, 0)
    w = np.where(count >= _FEWEST_ROWS, w, np.nan)
    mean = wy / w
    squares = np.maximum(wwyy - 2 * mean * wwy + mean**2 * ww, 0)
    se = np.sqrt(squares * count / np.maximum(count - 1, 1)) / w
    origins = np.array([_origin(trial, task) for task in trial.tasks])
    return Interaction(count.astype(np.int64), mean + origins[:, None, None], se)


def _origin(trial: Trial, task: Task) -> float:
    """Outcomes are measured from one of them, so that their squares keep their precision."""
    return trial.y[task.rows.start, task.outcome]
