"""The optimality conditions, written from the objective and not from the solver."""

from itertools import combinations

import numpy as np
from scipy.optimize import lsq_linear


def violation(values, gradient, l1, group, fusion):
    """The distance from `-gradient` to the penalty's subdifferential at one feature's `values`."""
    unit = np.eye(len(values))
    terms = [(l1, row) for row in unit]
    terms += [(fusion, unit[k] - unit[other]) for k, other in combinations(range(len(values)), 2)]
    norm = np.linalg.norm(values)
    left = -gradient - (group * values / norm if norm else 0)
    free = []
    for strength, direction in terms:
        # No tolerance: a zero or a fusion that is only approximate fails the conditions.
        side = np.sign(direction @ values)
        left = left - strength * side * direction
        if strength and not side:
            free.append(strength * direction)
    if free and (size := np.abs(free).max()):
        matrix = np.array(free).T
        shares = lsq_linear(matrix / size, left / size, (-1, 1), method="bvls", tol=1e-14).x
        left = left - matrix @ shares
    return max(np.linalg.norm(left) - (0 if norm else group), 0)


def plain_contrasts(trial):
    """Inverse-probability-weighted contrasts, with each study's share treated."""
    share = np.array([trial.treated[trial.study == code].mean() for code in trial.study])[:, None]
    return np.where(trial.treated[:, None], trial.y / share, -trial.y / (1 - share))


def gradients(trial, intercepts, coefficients):
    """The loss's gradient in each rule's intercept, and in its standardised coefficients."""
    contrasts = plain_contrasts(trial)
    studies = [trial.study == code for code in np.unique(trial.study)]
    squares = sum(trial.x[rows].var(axis=0) * rows.sum() for rows in studies)
    scales = np.sqrt(squares / (len(trial.y) - len(studies)))
    tasks = [(trial.x[rows], column) for rows in studies for column in contrasts[rows].T]
    by_intercept, by_feature = [], []
    for (x, contrast), b0, b in zip(tasks, intercepts, coefficients, strict=True):
        error = np.abs(contrast) / np.abs(contrast).sum() * (b0 + x @ b - (contrast > 0))
        by_intercept.append(error.sum())
        by_feature.append(error @ x / scales)
    return np.array(by_intercept), np.array(by_feature), scales
