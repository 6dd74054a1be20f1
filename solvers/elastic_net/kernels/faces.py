"""Which members may move and how far, so that the objective is smooth over the step."""

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.structures import Penalty, Point, State, Step

# A member stays put, takes a step of its own, or takes part in the quasi-Newton step.
FIXED, ALONE, FREE = range(3)

# A violation under this share of the threshold is not worth acting on.
NEGLIGIBLE = 0.003


@inner_kernel
def feasible(gradient: float, beta: float, lower: float, upper: float) -> float:
    """`gradient`, or zero if it pushes against a limit."""
    blocked = ((gradient > 0) & (beta <= lower)) | ((gradient < 0) & (beta >= upper))
    return 0.0 if blocked else gradient


@inner_kernel
def choose_face(
    penalty: Penalty, point: Point, gradient: Floats, entering: Floats, step: Step, state: State
) -> tuple[float, float, int]:
    """Set each member's role, slope and range. The slope is that after its `drift`.

    A variable at zero enters if `entering`, the gradient or a forecast of it, is steep enough.
    Returns the largest violation, the largest away from zero, and how many members may move.
    """
    worst = worst_active = 0.0
    moving, lam, negligible = 0, state.lam, NEGLIGIBLE * state.threshold
    for at in range(state.size):
        v = point.members[at]
        beta, lasso, lower, upper = (
            point.beta[v],
            lam * penalty.lasso[v],
            penalty.lower[v],
            penalty.upper[v],
        )
        side = beta if beta != 0 else -entering[v]
        slope = gradient[v] + lam * penalty.ridge[v] * (beta + step.drift[at])
        slope += lasso if side > 0 else -lasso
        if beta == 0:
            violation = (abs(feasible(entering[v], beta, lower, upper)) - lasso) * penalty.unit[v]
            free = violation > negligible or (lasso == 0 and lower < 0 < upper)
        else:
            violation = abs(feasible(slope, beta, lower, upper)) * penalty.unit[v]
            free = violation > 0 or lower < beta < upper
            worst_active = max(worst_active, violation)
        worst = max(worst, violation)
        moving += free
        step.role[at] = FREE if free else FIXED
        step.slope[at] = slope if free else 0.0
        step.low[at] = 0.0 if (lasso > 0) & (side > 0) else lower
        step.high[at] = 0.0 if (lasso > 0) & (side < 0) else upper
    return worst, worst_active, moving


@inner_kernel
def choose_block_face(
    penalty: Penalty, point: Point, gradient: Floats, step: Step, state: State
) -> tuple[float, float, int]:
    """`choose_face` for a penalty on the norms of blocks, which is smooth except at zero."""
    worst, moving = 0.0, 0
    for first in range(0, state.size, penalty.block):
        seats, v = range(first, first + penalty.block), point.members[first]
        lasso, ridge = state.lam * penalty.lasso[v], state.lam * penalty.ridge[v]
        lower, upper, unit = penalty.lower[v], penalty.upper[v], penalty.unit[v]
        size = steepness = 0.0
        for at in seats:
            size += (point.beta[point.members[at]] + step.drift[at]) ** 2
        pull = ridge + lasso / np.sqrt(size) if size > 0 else 0.0
        for at in seats:
            beta = point.beta[point.members[at]]
            slope = gradient[point.members[at]] + pull * (beta + step.drift[at])
            step.slope[at] = feasible(slope, beta, lower, upper)
            step.role[at] = FREE if step.slope[at] == slope else FIXED
            step.low[at], step.high[at] = lower, upper
            steepness += step.slope[at] ** 2
        steepness = np.sqrt(steepness)
        if size == 0 and lasso > 0:
            enters = (steepness - lasso) * unit > NEGLIGIBLE * state.threshold
            for at in seats:
                step.slope[at] *= 1 - lasso / steepness if enters else 0.0
                step.role[at] = ALONE if enters else FIXED
            steepness -= lasso
        worst = max(worst, steepness * unit)
        moving += penalty.block * (steepness > 0)
    return worst, worst, moving


@inner_kernel
def move(penalty: Penalty, point: Point, step: Step, length: float, size: int) -> None:
    """Go `length` along the direction from the origin, stopping at limits and at zero."""
    for at in range(size):
        goal = step.origin[at] + length * step.direction[at]
        point.beta[point.members[at]] = min(max(goal, step.low[at]), step.high[at])
    for first in range(0, size if penalty.block > 1 else 0, penalty.block):
        before = along = 0.0
        for at in range(first, first + penalty.block):
            before += step.origin[at] ** 2
            along += step.origin[at] * point.beta[point.members[at]]
        if before > 0 and along <= 0 and penalty.lasso[point.members[first]] > 0:
            for at in range(first, first + penalty.block):
                point.beta[point.members[at]] = 0.0
