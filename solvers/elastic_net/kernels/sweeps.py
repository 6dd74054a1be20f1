"""Coordinate descent on a quadratic model of the loss, as a direction for sparse columns.

Columns that seldom share a row are nearly orthogonal, so a few sweeps do what takes many gradients.
"""

import numpy as np

from solvers.compiled import inner_kernel, lean_kernel
from solvers.elastic_net.kernels.products import sparse_product, stored_range
from solvers.elastic_net.kernels.simd import sum_of
from solvers.elastic_net.kernels.structures import (
    Design,
    Factor,
    Local,
    Penalty,
    Point,
    State,
    Step,
    signed,
)

MOST_SWEEPS = 20
# Least squares seldom takes a second step, so its first must reach the slow errors.
FEWEST_SWEEPS = 10
OVER_RELAXATION = 1.4


@lean_kernel
def relaxation(done: int, n_columns: int, n_rows: int) -> float:
    """How far past its own minimum each column goes, in the sweep after `done` of them.

    Unrelated columns do best at about 1 + columns / rows. Those that take many sweeps are related.
    """
    if done > 4:
        return OVER_RELAXATION
    return min(1 + 1.5 * n_columns / n_rows, OVER_RELAXATION) if done else 1.0


@inner_kernel
def sweep(
    design: Design,
    local: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    factor: Factor,
    least_gain: float,
    fewest: int,
    state: State,
) -> None:
    """Set the origin and the direction, starting from the drift, for a model with one class.

    Stops once a whole sweep gains under `least_gain` or, after the `fewest` sweeps, once no single
    variable gains much more than that.
    """
    x, curvature = design.columns, local.curvature[0]
    # Each row's residual and curvature, side by side so that one fetch brings both.
    pairs = factor.pairs
    for row in range(len(curvature)):
        pairs[row, 0], pairs[row, 1] = local.residual[0, row], curvature[row]
    # Centring would touch every row. Instead the true residual is that less `shift` * curvature.
    residual_sum, curvature_sum, shift = sum_of(local.residual[0]), sum_of(curvature), 0.0
    for at in range(state.size):
        v = point.members[at]
        step.origin[at], step.direction[at] = point.beta[v], 0.0
        step.low[at], step.high[at] = penalty.lower[v], penalty.upper[v]

    for done in range(-1 if state.predicting else 0, MOST_SWEEPS):
        best = gain = 0.0
        reach = relaxation(done, state.size, len(curvature))
        for at in range(state.size):
            v = point.members[at]
            first, end = stored_range(x, signed(v))
            beta, mean, overlap = step.origin[at] + step.direction[at], x.mean[v], step.overlap[at]
            if done < 0:
                goal = beta + step.drift[at]
                goal = goal if goal * beta > 0 else 0.0
            else:
                stride = reach / step.diagonal[at]
                slope = state.lam * penalty.ridge[v] * beta - shift * overlap - mean * residual_sum
                goal = beta - stride * (slope + sparse_product(x, first, end, pairs[:, 0]))
                goal = np.copysign(max(abs(goal) - stride * state.lam * penalty.lasso[v], 0), goal)
            goal = min(max(goal, step.low[at]), step.high[at])
            change = goal - beta
            if change != 0:
                for i in range(first, end):
                    row = x.rows[i]
                    pairs[row, 0] += change * x.values[i] * pairs[row, 1]
                shift += change * mean
                residual_sum += change * (overlap - mean * curvature_sum)
                step.direction[at] = goal - step.origin[at]
                own = 0.5 * step.diagonal[at] * change * change
                best, gain = max(best, own), gain + own
        state.work += state.pass_cost
        if done >= 0 and (gain <= least_gain or (best <= 2 * least_gain and done + 1 >= fewest)):
            return
