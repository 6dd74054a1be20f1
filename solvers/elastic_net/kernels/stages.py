"""The stages of a path, and how each begins."""

import numpy as np

from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.families import GAUSSIAN, differentiate
from solvers.elastic_net.kernels.objective import update_gradient, update_loss
from solvers.elastic_net.kernels.products import column_products
from solvers.elastic_net.kernels.screening import (
    disband,
    enlist,
    steepness,
)
from solvers.elastic_net.kernels.simd import copy, dot, fill
from solvers.elastic_net.kernels.structures import (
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

LEAST_ALPHA = 1e-3
# Gradients under this share of the residuals' size are rounding error.
ROUNDING = 1e-12
# A fit ends once its estimated gap to the minimum is this many squared tolerances of the null loss.
GAP = 0.02


@inner_kernel
def set_penalty(design: Design, response: Response, request: Request, penalty: Penalty) -> None:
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
def start_fit(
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
            column_products(design.columns, point.picked, count, residual, at_zero, state.rounded)
    state.rounding = ROUNDING * np.sqrt(square)
    state.threshold, state.gap = 100 * state.rounding, np.inf
    state.slack = ROUNDING * (abs(state.loss_at_zero) + abs(response.saturated))
    state.step_scale, state.mean_curvature, state.stage = 1.0, 1.0, INTERCEPTS


@inner_kernel
def start_unpenalised(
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
    if state.stage == UNPENALISED:
        if state.size == size:
            return
        state.may_separate = response.family != GAUSSIAN
    for v in range(len(point.beta)):
        point.beta[v] = point.beta[v] if point.seat[v] >= 0 else 0.0

    state.lam = 0.0
    state.refresh |= state.stage == INTERCEPTS and penalty.block == 1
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
def set_lambdas(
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
