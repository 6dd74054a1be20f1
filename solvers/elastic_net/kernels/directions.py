"""The direction of a step: limited-memory BFGS over the factor, or over the Hessian's diagonal."""

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.faces import ALONE, FIXED, FREE
from solvers.elastic_net.kernels.factor import apply_inverse, remove
from solvers.elastic_net.kernels.families import GAUSSIAN
from solvers.elastic_net.kernels.objective import shrinkage_curvature
from solvers.elastic_net.kernels.products import sparse_moments
from solvers.elastic_net.kernels.simd import dot, sum_of
from solvers.elastic_net.kernels.structures import (
    Design,
    Factor,
    Local,
    Penalty,
    Point,
    Response,
    State,
    Step,
)

MEMORY = 6


@inner_kernel
def set_diagonal(
    design: Design,
    response: Response,
    local: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    state: State,
) -> None:
    """Each member's curvature: exact for a sparse column, whose few rows may be unlike the rest."""
    width, x = len(design.norm), design.columns
    quadratic = response.family == GAUSSIAN
    for k in range(len(local.curvature)):
        mean = 1.0 if quadratic else sum_of(local.curvature[k])
        for at in range(state.size):
            v = point.members[at]
            column = v - k * width
            if not 0 <= column < width:
                continue
            curvature = max(mean, 1e-12) * design.norm[column] ** 2
            step.overlap[at] = design.sums[column] if quadratic else 0.0
            if column >= len(x.dense) and not quadratic:
                step.overlap[at], square = sparse_moments(x, column, local.curvature[k], mean)
                curvature = max(square, 1e-6 * curvature)
            intercept = column - design.n_features
            curvature += shrinkage_curvature(response, intercept, intercept)
            step.diagonal[at] = curvature + state.lam * penalty.ridge[v]
    for first in range(0, state.size if penalty.block > 1 else 0, penalty.block):
        mean = 0.0
        for at in range(first, first + penalty.block):
            mean += step.diagonal[at] / penalty.block
        for at in range(first, first + penalty.block):
            step.diagonal[at] = mean


@inner_kernel
def _divide_by_diagonal(
    penalty: Penalty, point: Point, step: Step, vector: Floats, state: State
) -> None:
    """A block's norm adds curvature across its direction, and none along it."""
    for first in range(0, state.size if penalty.block > 1 else 0, penalty.block):
        size = along = 0.0
        for at in range(first, first + penalty.block):
            size += point.beta[point.members[at]] ** 2
            along += point.beta[point.members[at]] * vector[at]
        if size > 0:
            across = state.lam * penalty.lasso[point.members[first]] / np.sqrt(size)
            kept = step.diagonal[first] / (step.diagonal[first] + across)
            for at in range(first, first + penalty.block):
                radial = point.beta[point.members[at]] * along / size
                vector[at] = radial + kept * (vector[at] - radial)
    for at in range(state.size):
        vector[at] /= step.diagonal[at]


@inner_kernel
def _release_leavers(penalty: Penalty, point: Point, step: Step, state: State) -> None:
    """Members about to reach a bound go alone, or the others would count on their going further."""
    if penalty.block == 1:
        for at in range(state.size):
            goal = step.origin[at] - state.step_scale * step.slope[at] / step.diagonal[at]
            if step.role[at] == FREE and not step.low[at] <= goal <= step.high[at]:
                step.role[at] = ALONE
        return
    for first in range(0, state.size, penalty.block):
        size = along = pull = 0.0
        lasso = state.lam * penalty.lasso[point.members[first]]
        curvature = step.diagonal[first] / state.step_scale
        for at in range(first, first + penalty.block):
            size += step.origin[at] ** 2
            along += step.origin[at] * step.slope[at]
            pull += (curvature * step.origin[at] - point.gradient[point.members[at]]) ** 2
        if size > 0 and along > 0 and pull < lasso * lasso:
            for at in range(first, first + penalty.block):
                step.role[at] = ALONE
                # So that its own step ends just past zero.
                step.slope[at] = 1.000001 * curvature * step.origin[at]


@inner_kernel
def remember_move(penalty: Penalty, point: Point, step: Step, state: State) -> None:
    """Finish the pair that the last step began, over the members that stayed on one face."""
    slot = state.n_pairs % MEMORY
    moves, changes = step.moves[slot], step.changes[slot]
    for at in range(state.size):
        beta = point.beta[point.members[at]]
        kept = (step.role[at] == FREE) & (beta != 0) & (beta != step.origin[at])
        moves[at] = beta - step.origin[at] if kept else 0.0
        changes[at] = step.slope[at] - changes[at] if kept else 0.0
        step.direction[at] = changes[at]
    curvature = dot(moves, changes, state.size)
    step.pair_terms[0, slot] = 1.0 / curvature if curvature > 1e-300 else 0.0
    state.n_pairs += 1
    if curvature > 1e-300 and not state.factored:
        _divide_by_diagonal(penalty, point, step, step.direction, state)
        state.step_scale = min(curvature / dot(changes, step.direction, state.size), 1e3)


@inner_kernel
def choose_direction(
    penalty: Penalty, point: Point, step: Step, factor: Factor, state: State
) -> float:
    """Set the origin and the direction, and return the gain that it promises."""
    size, direction = state.size, step.direction
    for at in range(size):
        step.origin[at] = point.beta[point.members[at]]
    if not state.factored:
        _release_leavers(penalty, point, step, state)
    for at in range(size):
        direction[at] = -step.slope[at] if step.role[at] == FREE else 0.0

    oldest = max(state.n_pairs - MEMORY, 0)
    for pair in range(state.n_pairs - 1, oldest - 1, -1):
        slot = pair % MEMORY
        times = step.pair_terms[0, slot] * dot(step.moves[slot], direction, size)
        step.pair_terms[1, slot], changes = times, step.changes[slot]
        for at in range(size):
            direction[at] -= times * changes[at]
    if state.factored:
        vector, solved = factor.vectors[0], factor.vectors[1]
        for place in range(state.rank):
            vector[place] = direction[point.seat[factor.variables[place]]]
        apply_inverse(factor.matrix, state.rank, vector, solved)
        for at in range(size):
            direction[at] = 0.0
        for place in range(state.rank):
            direction[point.seat[factor.variables[place]]] = solved[place]
    else:
        _divide_by_diagonal(penalty, point, step, direction, state)
        scale = state.step_scale
        for at in range(size):
            direction[at] *= scale
    for pair in range(oldest, state.n_pairs):
        slot = pair % MEMORY
        times = step.pair_terms[0, slot] * dot(step.changes[slot], direction, size)
        times, moves = step.pair_terms[1, slot] - times, step.moves[slot]
        for at in range(size):
            direction[at] += times * moves[at]

    gain = 0.0
    for at in range(size):
        if step.role[at] == ALONE:
            direction[at] = -state.step_scale * step.slope[at] / step.diagonal[at]
        gain -= 0.5 * step.slope[at] * direction[at]
        direction[at] = direction[at] + step.drift[at] if step.role[at] != FIXED else 0.0
    return gain


@inner_kernel
def bend_at_bounds(point: Point, step: Step, factor: Factor, state: State) -> None:
    """Hold each variable that reaches a bound there, and let the others make up for it."""
    direction, gone = step.direction, factor.vectors[2]
    for place in range(state.rank):
        gone[place] = 0.0
    while True:
        first, share, room = -1, 2.0, 0.0
        for place in range(state.rank):
            at = point.seat[factor.variables[place]]
            goal = step.origin[at] + direction[at]
            if goal < step.low[at] or goal > step.high[at]:
                limit = (step.low[at] if goal < step.low[at] else step.high[at]) - step.origin[at]
                reached = (limit - gone[place]) / (direction[at] - gone[place])
                if reached < share:
                    first, share, room = place, max(reached, 0.0), limit
        if first < 0:
            return
        held = point.seat[factor.variables[first]]
        excess = room - direction[held]
        direction[held] = room * (1 + 1e-15)  # so that rounding cannot leave it just short
        remove(factor, first, state)
        for place in range(state.rank):
            at = point.seat[factor.variables[place]]
            before = gone[place + (place >= first)]
            gone[place] = before + share * (direction[at] - before)
            direction[at] += excess * factor.vectors[0, place]


@inner_kernel
def single_gains(step: Step, state: State) -> tuple[float, float]:
    """The largest and the sum of what each member would gain by moving alone."""
    best = total = 0.0
    for at in range(state.size):
        gain = 0.5 * step.slope[at] ** 2 / step.diagonal[at]
        best, total = max(best, gain), total + gain
    return best, total
