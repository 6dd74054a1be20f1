"""Follow one path: the intercepts, the unpenalised features, each lambda, and the relaxed fits."""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.compiled import inner_kernel, lean_kernel
from solvers.elastic_net.kernels.descent import minimise
from solvers.elastic_net.kernels.families import GAUSSIAN, differentiate
from solvers.elastic_net.kernels.objective import update_gradient, update_loss
from solvers.elastic_net.kernels.products import column_products
from solvers.elastic_net.kernels.screening import (
    admit_violators,
    disband,
    enlist,
    forecast_working_set,
    remember_solution,
    steepness,
)
from solvers.elastic_net.kernels.simd import copy, dot, fill
from solvers.elastic_net.kernels.structures import (
    Coarse,
    Design,
    Factor,
    Local,
    Penalty,
    Point,
    Request,
    Response,
    State,
    Step,
    Trace,
)

START, INTERCEPTS, UNPENALISED, PENALISED, RELAXED, FINISHED = range(6)
COMPLETE, SATURATED, NO_GAIN, NOTHING_TO_FIT = range(4)

# A path that falls faster than this gets unrecorded solutions on the way, to keep working sets small.
STEEPEST_FALL = 0.5
LEAST_ALPHA = 1e-3
# Gradients under this share of the residuals' size are rounding error.
ROUNDING = 1e-12
# The objective is within this many squared tolerances of its minimum, as a share of the null loss.
GAP = 0.05


@lean_kernel
def follow_path(
    design: Design,
    coarse: Coarse,
    response: Response,
    request: Request,
    local: Local,
    frozen: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    factor: Factor,
    trace: Trace,
    states: State,
) -> bool:
    """Start from a zeroed state, or go on after a pause. Returns whether the path is finished.

    It also pauses when `trace` may not have room for another solution.
    """
    state = states[0]
    state.work = 0.0
    if state.stage == START:
        _set_penalty(design, response, request, penalty)
        _start(design, response, local, point, step, factor, trace, state)
        # Without the factor, a lasso on correlated columns takes far more steps than the others.
        correlated = len(design.columns.dense) or len(design.gram)
        state.patience = 50.0 if correlated and request.en_alpha > 0 else 1.0
    # One exact Newton step solves a least-squares lasso, so it needs no guess to start from.
    exact = response.family == GAUSSIAN and request.en_alpha == 1 and penalty.block == 1

    while state.stage != FINISHED:
        if trace.starts[state.index] + len(point.beta) > len(trace.values):
            return False
        if not state.solving:
            state.steps, state.idle_steps, state.n_pairs, state.checked_at = 0, 0, 0, -1
            state.solving, state.moved, state.least_violation = True, False, np.inf
            if state.stage == PENALISED:
                target = trace.lambdas[state.index]
                halfway = STEEPEST_FALL * min(state.lam, state.lam_max)
                state.lam = max(target, halfway) if halfway > 1e-5 * state.lam_max else target
                drifts = not (exact and state.factored)
                curved = drifts and (state.factored or request.en_alpha < 1 or penalty.block > 1)
                forecast_working_set(
                    design, local, penalty, point, step, trace, curved, drifts,  state
                )  # fmt: skip
            else:
                _start_unpenalised(design, response, local, penalty, point, trace, state)
        drifts = not (exact and state.factored)
        if not minimise(
            design, response, local, frozen, penalty, point, step, factor, drifts, request.max_iter, state
        ):  # fmt: skip
            return False

        if state.stage == PENALISED and state.steps != state.checked_at:
            state.checked_at = state.steps
            if admit_violators(design, coarse, local, penalty, point, state):
                state.n_pairs, state.moved = 0, False
                continue
        state.solving = False
        deviance = max(2 * (state.loss - state.shrinkage_loss - response.saturated), 0.0)
        if state.stage == INTERCEPTS:
            state.null_deviance, state.stage = deviance, UNPENALISED
        elif state.stage == UNPENALISED:
            state.lam = np.inf
            admit_violators(design, coarse, local, penalty, point, state)
            _set_lambdas(request, penalty, point, trace, state)
            state.screening = True
        else:
            if state.stage == PENALISED:
                remember_solution(point, trace, state)
            if state.stage == RELAXED or state.lam == trace.lambdas[state.index]:
                _record(len(design.norm), point, trace, deviance, state)
                _advance(response.family == GAUSSIAN, request, trace, state)
    return True


@inner_kernel
def _set_penalty(design: Design, response: Response, request: Request, penalty: Penalty) -> None:
    ridge = 1 - request.en_alpha
    if request.scale_ridge and ridge > 0:
        y, weights = response.y[0], design.weights
        has_intercept = design.norm[design.n_features :].any()
        mean, variance = dot(y, weights, len(y)) if has_intercept else 0.0, 0.0
        for i in range(len(y)):
            variance += weights[i] * (y[i] - mean) ** 2
        ridge /= np.sqrt(variance) if variance > 0 else 1.0
    width = len(design.norm)
    for first in range(0, len(penalty.lasso), width):
        for j in range(width):
            v, allowed = first + j, design.norm[j] > 0
            lasso, square, lower, upper = 0.0, 0.0, -np.inf, np.inf
            if j < design.n_features:
                factor, spread = request.factors[j], request.spread[j]
                lower, upper = request.lower[j], request.upper[j]
                allowed = spread > 0 and factor < np.inf and lower < upper
                lasso, square = request.en_alpha * factor * spread, ridge * factor * spread * spread
            penalty.allowed[v], penalty.lower[v], penalty.upper[v] = allowed, lower, upper
            penalty.lasso[v] = lasso if allowed else np.inf
            penalty.ridge[v] = square if allowed else 0.0
            penalty.unit[v] = 1 / design.norm[j] if allowed else 0.0


@inner_kernel
def _start(
    design: Design,
    response: Response,
    local: Local,
    point: Point,
    step: Step,
    factor: Factor,
    trace: Trace,
    state: State,
) -> None:
    fill(point.beta, 0.0)
    fill(point.gradient, 0.0)
    fill(step.drift, 0.0)
    fill(trace.recent_betas, 0.0)
    fill(trace.recent_gradients, 0.0)
    for v in range(len(point.beta)):
        point.seat[v], factor.holds[v] = -1, False
    width = len(design.norm)
    for j in range(width):
        trace.ever_active[j] = False
    copy(response.offset, local.eta)
    state.loss_at_zero = differentiate(response, design.weights, local)

    square = 0.0
    for k in range(len(local.eta)):
        residual = local.residual[k]
        for i in range(len(residual)):
            square += residual[i] ** 2 / design.weights[i] if design.weights[i] > 0 else 0.0
        if len(design.gram):
            count, at_zero = 0, point.gradient_at_zero[k * width : (k + 1) * width]
            fill(at_zero, 0.0)
            for j in range(width):
                point.picked[count] = j
                count += design.norm[j] > 0
            column_products(design.columns, point.picked, count, residual, at_zero)
    state.rounding = ROUNDING * np.sqrt(square)
    state.threshold, state.gap = 100 * state.rounding, np.inf
    state.slack = ROUNDING * (abs(state.loss_at_zero) + abs(response.saturated))
    state.step_scale, state.mean_curvature, state.stage = 1.0, 1.0, INTERCEPTS


@inner_kernel
def _start_unpenalised(
    design: Design,
    response: Response,
    local: Local,
    penalty: Penalty,
    point: Point,
    trace: Trace,
    state: State,
) -> None:
    """Enlist the variables of a fit without a penalty, and give it a point to start from."""
    width, size = len(design.norm), state.size
    original = state.index - state.n_fitted
    support = range(
        trace.starts[original], trace.starts[original + 1] if state.stage == RELAXED else 0
    )
    chosen = point.forecast
    fill(chosen, 0.0)
    for at in support:
        chosen[trace.variables[at] % width] = 1.0
    disband(point, state)
    for first in range(0, len(point.beta) // penalty.block, width):
        for j in range(width):
            v = first + j
            free = state.stage != INTERCEPTS and penalty.lasso[v] + penalty.ridge[v] == 0
            if penalty.allowed[v] and (j >= design.n_features or free or chosen[j]):
                enlist(penalty, point, v, state)
    if state.stage == UNPENALISED and state.size == size:
        return
    for v in range(len(point.beta)):
        point.beta[v] = point.beta[v] if point.seat[v] >= 0 else 0.0

    state.lam = 0.0
    state.refresh |= state.stage == INTERCEPTS and state.size <= 64 and penalty.block == 1
    update_loss(design, response, local, point, state)
    if state.stage == RELAXED:
        rows = 0
        for weight in design.weights:
            rows += weight > 0
        # With about as many variables as rows, there is no unpenalised fit to speak of.
        too_many = state.size > (rows - 2) * len(local.eta)
        if too_many or not 2 * (state.loss - response.saturated) <= trace.deviance[original]:
            fill(point.beta, 0.0)
            for at in support:
                point.beta[trace.variables[at]] = trace.values[at]
            update_loss(design, response, local, point, state)
        if too_many:
            state.threshold = np.inf
        if original == 0:
            state.refresh = state.factored  # its diagonal holds the ridge
    update_gradient(design, response, local, point, state)


@inner_kernel
def _set_lambdas(
    request: Request, penalty: Penalty, point: Point, trace: Trace, state: State
) -> None:
    """Find the smallest lambda that holds every penalised variable at zero."""
    largest = steepest = 0.0
    alpha = max(request.en_alpha, LEAST_ALPHA)
    width = len(trace.ever_active)
    for first in range(0, len(point.beta) // penalty.block, width):
        for j in range(len(request.factors)):
            if penalty.allowed[first + j] and request.factors[j] > 0:
                gradient = steepness(penalty, point.gradient, first + j)
                largest = max(largest, gradient / (request.factors[j] * request.spread[j]))
                steepest = max(steepest, gradient * penalty.unit[first + j])
    if steepest <= 1000 * state.rounding:
        largest = 0.0
    state.lam_max, state.n_fitted, state.stage = largest / alpha, request.n_lambdas, PENALISED
    state.path_threshold = max(request.tolerance * min(largest, steepest), state.rounding)
    if largest == 0:
        state.path_threshold = 1000 * state.rounding
    state.threshold = state.path_threshold
    state.gap = GAP * request.tolerance**2 * state.null_deviance / 2
    if request.relative_lambdas:
        for index in range(request.n_lambdas):
            trace.lambdas[index] *= state.lam_max
        if largest == 0:
            trace.lambdas[0], state.n_fitted, state.ending = 1.0, 1, NOTHING_TO_FIT


@inner_kernel
def _record(width: int, point: Point, trace: Trace, deviance: float, state: State) -> None:
    end = trace.starts[state.index]
    for at in range(state.size):
        v = point.members[at]
        if point.beta[v] != 0:
            trace.variables[end], trace.values[end] = v, point.beta[v]
            trace.ever_active[v if v < width else v % width] = True
            end += 1
    trace.deviance[state.index], trace.converged[state.index] = deviance, state.converged
    state.index += 1
    trace.starts[state.index] = end
    state.threshold = state.path_threshold


@inner_kernel
def _advance(relative_gain: bool, request: Request, trace: Trace, state: State) -> None:
    """Move on to the next stage if this one is over."""
    if state.stage == RELAXED:
        state.stage = FINISHED if state.index == 2 * state.n_fitted else RELAXED
        return
    if request.relative_lambdas and 5 <= state.index < state.n_fitted:
        explained = state.null_deviance - trace.deviance[state.index - 1]
        gain = trace.deviance[state.index - 2] - trace.deviance[state.index - 1]
        if explained > 0.999 * state.null_deviance:
            state.n_fitted, state.ending = state.index, SATURATED
        elif gain < 1e-5 * (explained if relative_gain else state.null_deviance):
            state.n_fitted, state.ending = state.index, NO_GAIN
    if state.index == state.n_fitted:
        state.stage = RELAXED if request.relax else FINISHED


@lean_kernel
def unpack(trace: Trace, places: Ints, out: Floats) -> None:
    """Spread the solutions over `out`, (solutions, columns, classes), by each column's place."""
    width = len(places)
    for index in range(len(out)):
        for at in range(trace.starts[index], trace.starts[index + 1]):
            v = trace.variables[at]
            k = 0 if v < width else v // width
            out[index, places[v - k * width], k] = trace.values[at]
