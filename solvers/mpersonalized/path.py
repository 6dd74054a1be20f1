"""The rules at every point of a grid of penalties."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.mpersonalized.descent import MEMORY, Blocks, Strengths, descend
from solvers.mpersonalized.least_squares import least_squares
from solvers.mpersonalized.loss import Loss
from solvers.mpersonalized.settings import Settings
from solvers.progress import Progress

# A rule treats where its benefit score is above this.
THRESHOLD = 0.5
# About a fifth of a second of multiplications, between checks for cancellation.
_WORK_PER_CALL = 4e8


@dataclass(frozen=True)
class Grid:
    """Rows of points. Along a row only `lambda1` changes; a single rule keeps its lambda there."""

    lambda1: Floats
    # By row. `lambda2` is 0 without fusion, and `tau0` is None without shared learning.
    lambda2: Floats
    tau0: Floats | None


@dataclass(frozen=True)
class RulePath:
    """Rules on the original scale, for each point of the grid, row after row."""

    # The features that any rule uses at any point.
    support: Ints
    # Their standard deviations, on which the penalty acts.
    scales: Floats
    # Points by rules by support.
    coefficients: Floats
    intercepts: Floats
    converged: Bools


class Descent:
    """A solution that follows the penalty from point to point, at one `tau0`."""

    def __init__(self, loss: Loss, settings: Settings, tau0: float | None, fuses: bool) -> None:
        self._settings = settings
        curvature = loss.curvature
        spread = spread_of(loss, tau0)
        if tau0 is not None:
            # The block's Hessian is at most twice its diagonal.
            metric = 1.2 * np.column_stack([curvature * spread**2, curvature.sum(axis=1)])
        elif fuses:
            # The mean is exact once the coefficients have fused.
            uniform = np.maximum(curvature.mean(axis=1), 0.6 * curvature.max(axis=1))
            metric = np.repeat(uniform[:, None], len(spread), axis=1)
        else:
            metric = curvature
        metric = np.where(metric > 0, metric, 1.0)
        self._blocks = Blocks(loss.columns, curvature, spread, metric)
        self._orders = np.tile(np.arange(metric.shape[1]), (len(metric), 1))
        work = loss.columns.dense.size + 8 * loss.columns.stored.size + 50 * metric.size
        self._sweeps_per_call = max(int(_WORK_PER_CALL / work), 3 * MEMORY)
        # The floor keeps rounding from counting as a violation where no feature has any pull.
        largest = max(np.abs(pull_at_zero(loss, tau0)).max(), 1e-4)
        self._tolerance = settings.tolerance * float(largest)
        # At an optimum the losses sum to at most K/8, so this much fusion outweighs any gradient.
        # More would change nothing but the rounding.
        self._ample = np.sqrt(len(spread) * curvature.max())
        self.values: Floats = np.zeros(metric.shape)
        self.state = loss.state_at_zero.copy()

    def solve(self, lambda1: float, lambda2: float, progress: Progress) -> bool:
        """Move to the optimum at this point. Return whether it was reached."""
        alpha = self._settings.l1_share
        group = (1 - alpha) * lambda1 * self.values.shape[1] ** 0.5
        strengths = Strengths(
            float(alpha * lambda1), float(group), float(min(lambda2, self._ample))
        )
        left, converged = self._settings.max_iter, False
        while left > 0 and not converged:
            progress.check()
            converged, sweeps = descend(
                self._blocks,
                strengths,
                self.values,
                self.state,
                self._orders,
                self._tolerance,
                min(left, self._sweeps_per_call),
            )
            left -= sweeps
        return converged

    def coefficients(self) -> Floats:
        """Features by rules, on the standardised scale."""
        spread = self._blocks.spread
        if self.values.shape[1] == len(spread):
            return self.values.copy()
        return self.values[:, -1:] + spread * self.values[:, :-1]


def spread_of(loss: Loss, tau0: float | None) -> Floats:
    """How far a unit of each rule's own value moves its coefficient."""
    if tau0 is None:
        return np.ones(len(loss.sizes))
    return np.sqrt(loss.sizes / loss.sizes.sum()) / tau0


def pull_at_zero(loss: Loss, tau0: float | None) -> Floats:
    """The loss's gradient in each feature's block, when all are zero."""
    gradient = loss.gradient(loss.state_at_zero)
    if tau0 is None:
        return gradient
    return np.column_stack([gradient * spread_of(loss, tau0), gradient.sum(axis=1)])


def fit_path(loss: Loss, grid: Grid, settings: Settings, progress: Progress) -> RulePath:
    """Fit every point of `grid`, each from a neighbour's solution."""
    n_rows, n_columns = grid.lambda1.shape
    if settings.penalty == "none":
        solution, solved = least_squares(loss, settings.max_iter, progress)
        return _on_original_scale(loss, [_nonzero(solution)], np.array([solved]))

    solutions, converged = {}, np.empty((n_rows, n_columns), bool)
    columns = np.argsort(-grid.lambda1[0], kind="stable").tolist()
    descent = None
    for row in np.argsort(-grid.lambda2, kind="stable").tolist():
        if descent is None or grid.tau0 is not None:
            tau0 = None if grid.tau0 is None else grid.tau0[row]
            descent = Descent(loss, settings, tau0, fuses=bool(grid.lambda2.any()))
        else:
            # Going back and forth keeps each point next to the one before.
            columns.reverse()
        for column in columns:
            lambda1 = grid.lambda1[row, column]
            converged[row, column] = descent.solve(lambda1, grid.lambda2[row], progress)
            solutions[row, column] = _nonzero(descent.coefficients())
    in_order = [solutions[point] for point in sorted(solutions)]
    return _on_original_scale(loss, in_order, converged.ravel())


def _nonzero(coefficients: Floats) -> tuple[Ints, Floats]:
    features = np.flatnonzero(coefficients.any(axis=1))
    return features, coefficients[features]


def _on_original_scale(
    loss: Loss, solutions: list[tuple[Ints, Floats]], converged: Bools
) -> RulePath:
    support = np.unique(np.concatenate([features for features, _ in solutions]))
    coefficients = np.zeros((len(solutions), len(loss.levels), len(support)))
    for point, (features, values) in zip(coefficients, solutions, strict=True):
        point[:, np.searchsorted(support, features)] = values.T
    coefficients /= loss.scales[support]
    intercepts = loss.levels - np.einsum("gkj,jk->gk", coefficients, loss.centres[support])
    return RulePath(support, loss.scales[support], coefficients, intercepts, converged)
