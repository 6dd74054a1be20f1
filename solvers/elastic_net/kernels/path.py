"""Follow one path: the intercepts, the unpenalised features, each lambda, and the relaxed fits."""

import numpy as np

from solvers.compiled import inner_kernel, lean_kernel
from solvers.elastic_net.kernels.descent import minimise
from solvers.elastic_net.kernels.families import GAUSSIAN
from solvers.elastic_net.kernels.objective import update_gradient, update_loss
from solvers.elastic_net.kernels.screening import (
    admit_violators,
    forecast_working_set,
    remember_solution,
)
from solvers.elastic_net.kernels.stages import (
    FINISHED,
    INTERCEPTS,
    NO_GAIN,
    PENALISED,
    RELAXED,
    SATURATED,
    START,
    UNPENALISED,
    set_lambdas,
    set_penalty,
    start_fit,
    start_unpenalised,
)
from solvers.elastic_net.kernels.structures import (
    Coarse,
    Columns,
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

# A path that falls faster than this gets unrecorded solutions on the way, so that few variables
# enter at once.
STEEPEST_FALL = 0.5
# A step that reads more matrix entries than this waits for main memory.
_UNCACHED_PASS = 3e6


@lean_kernel
def follow_paths(
    designs: Design,
    coarse: Coarse,
    responses: Response,
    requests: Request,
    local: Local,
    frozen: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    factor: Factor,
    traces: Trace,
    states: State,
) -> bool:
    """Follow a path for each of `states`, which start zeroed. Returns False at a pause.

    Whatever differs between the fits has a leading axis, which is of length one if they share it.
    A pause comes after a while, and whenever the trace may not have room for another solution.
    """
    x, work = designs.columns, 0.0
    for fit in range(len(states)):
        state = states[fit]
        if state.stage == FINISHED:
            continue
        if state.stage == START and fit:
            traces.starts[fit, 0] = traces.starts[fit - 1, states[fit - 1].index]
        design = Design(
            Columns(x.dense, x.rounded, x.unit, x.values, x.rows, x.starts, x.mean[fit]),
            designs.weights[fit],
            designs.norm[fit],
            designs.sums[fit],
            designs.gram[fit],
            designs.n_features,
        )
        shrinkage = responses.shrinkage[fit]
        response = Response(
            responses.family,
            responses.y[fit % len(responses.y)],
            responses.offset[fit % len(responses.offset)],
            responses.saturated[fit],
            responses.risk_sets,
            shrinkage[: len(shrinkage) if shrinkage.any() else 0],
            responses.shares[fit],
        )
        factors = requests.factors[fit % len(requests.factors)]
        request = Request(factors, requests.spread[fit], *requests[2:])
        trace = Trace(traces.deviance[fit], traces.converged[fit], traces.starts[fit], *traces[3:])
        state.work = work
        if not _follow_path(
            design,
            coarse,
            response,
            request,
            local,
            frozen,
            penalty,
            point,
            step,
            factor,
            trace,
            state,
        ):
            return False
        work = state.work
    return True


@inner_kernel
def _follow_path(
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
    state: State,
) -> bool:
    if state.stage == START:
        set_penalty(design, response, request, penalty)
        start_fit(design, response, local, point, step, factor, trace, state)
        state.has_ridge, state.block = request.en_alpha < 1, penalty.block
        # Without the factor, a lasso on correlated columns takes far more steps than the others.
        correlated = len(design.columns.dense) or len(design.gram)
        state.patience = 4.0 if correlated and request.en_alpha > 0 else 1.0
    # One exact Newton step solves a least-squares lasso, so it needs no guess to start from.
    exact = response.family == GAUSSIAN and request.en_alpha == 1 and penalty.block == 1

    while state.stage != FINISHED:
        if trace.starts[state.index] + len(point.beta) > len(trace.values):
            return False
        if not state.solving:
            state.rounded = state.stage == PENALISED and _rounding_pays(design, state)
            state.steps, state.idle_steps, state.n_pairs, state.checked_at = 0, 0, 0, -1
            state.solving, state.moved, state.least_violation = True, False, np.inf
            state.n_diagonal = 0
            if state.stage == PENALISED:
                target = trace.lambdas[state.index]
                halfway = STEEPEST_FALL * min(state.lam, state.lam_max)
                state.lam = max(target, halfway) if halfway > 1e-5 * state.lam_max else target
                drifts = not (exact and state.factored)
                curved = drifts and (state.factored or request.en_alpha < 1 or penalty.block > 1)
                forecast_working_set(
                    design, local, penalty, point, step, trace, curved, drifts, state
                )
            else:
                start_unpenalised(design, response, local, penalty, point, trace, state)
        drifts = not (exact and state.factored)
        if not minimise(
            design,
            response,
            local,
            frozen,
            penalty,
            point,
            step,
            factor,
            drifts,
            request.max_iter,
            state,
        ):
            return False
        if state.rounded:
            state.rounded, state.moved, state.least_violation = False, False, np.inf
            update_loss(design, response, local, point, state)
            update_gradient(design, response, local, point, state)
            continue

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
            set_lambdas(request, penalty, point, trace, state)
            state.screening = True
        else:
            if state.stage == PENALISED:
                remember_solution(point, trace, state)
            if state.stage == RELAXED or state.lam == trace.lambdas[state.index]:
                _record(len(design.norm), point, trace, deviance, state)
                _advance(response.family == GAUSSIAN, request, trace, state)
    return True


@inner_kernel
def _rounding_pays(design: Design, state: State) -> bool:
    """Whether to approach the next solution on the rounded columns, judging by the last one."""
    return len(design.columns.rounded) > 0 and state.steps > 3 and state.pass_cost > _UNCACHED_PASS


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
