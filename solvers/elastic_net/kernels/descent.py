"""Minimise the objective over the working set at one lambda."""

from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.directions import (
    MEMORY,
    bend_at_bounds,
    choose_direction,
    remember_move,
    set_diagonal,
    single_gains,
)
from solvers.elastic_net.kernels.faces import (
    FREE,
    NEGLIGIBLE,
    choose_block_face,
    choose_face,
    move,
)
from solvers.elastic_net.kernels.factor import append, remove
from solvers.elastic_net.kernels.families import GAUSSIAN
from solvers.elastic_net.kernels.objective import penalty_value, update_gradient, update_loss
from solvers.elastic_net.kernels.simd import copy, dot, sum_of
from solvers.elastic_net.kernels.structures import (
    Design,
    Factor,
    Local,
    Penalty,
    Point,
    Response,
    State,
    Step,
    signed,
)
from solvers.elastic_net.kernels.sweeps import FEWEST_SWEEPS, sweep

# Costs are in matrix entries read. A fit pauses after about a tenth of a second.
WORK_BETWEEN_PAUSES = 5e8
MEMBER_COST = 100
# Steps by coordinate descent, for sparse columns, before turning to quasi-Newton ones.
SWEPT_STEPS = 6
# Steps without a gain in the objective or the violation, after which rounding has the last word.
MOST_IDLE_STEPS = 500
# A path starts with the factor if it starts with this few variables, as a ridge's does not.
_FEW_VARIABLES = 64
# The factor holds the ridge of one lambda, and so lasts about this many steps.
_RIDGE_LIFETIME = 14


@inner_kernel
def minimise(
    design: Design,
    response: Response,
    local: Local,
    frozen: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    factor: Factor,
    extrapolated: bool,
    max_iter: int,
    state: State,
) -> bool:
    """Go on from the current point. Returns False at a pause, and True with `converged` set.

    While `predicting`, the step starts from the forecast gradient if the drift is `extrapolated`.
    """
    plain_rows = not (len(design.columns.dense) or len(design.gram) or len(response.shrinkage))
    sweeps = plain_rows and len(local.eta) == 1
    while state.work < WORK_BETWEEN_PAUSES:
        entering = point.forecast if state.predicting else point.gradient
        gradient = entering if extrapolated else point.gradient
        if penalty.block == 1:
            worst, worst_active, moving = choose_face(
                penalty, point, gradient, entering, step, state
            )
        else:
            worst, worst_active, moving = choose_block_face(penalty, point, gradient, step, state)
        state.work += MEMBER_COST * state.size
        state.converged = worst <= state.threshold and not state.predicting
        if state.converged and worst <= NEGLIGIBLE * state.threshold:
            return True
        if worst < state.least_violation and not state.predicting:
            state.least_violation, state.idle_steps = worst, 0
        if state.steps >= max_iter or state.idle_steps > MOST_IDLE_STEPS:
            return True

        if state.moved:
            state.moved = False
            if state.quasi_newton:
                remember_move(penalty, point, step, state)
            if worst_active > 0.1 * state.threshold or not state.factored:
                # A fresh factor might have spared the step that is about to be taken.
                state.debt += state.pass_cost + MEMBER_COST * state.size + state.rank**2
        if penalty.block == 1:
            _choose_metric(design, local, frozen, factor, moving, state)
        if state.factored:
            if not _match_factor(design, response, frozen, penalty, point, step, factor, state):
                return False
        elif state.n_diagonal != state.size or (
            response.family != GAUSSIAN and state.n_pairs % 16 == 0 and not state.converged
        ):
            set_diagonal(design, response, local, penalty, point, step, state)
            state.n_diagonal = state.size

        if sweeps and not state.factored and state.steps < SWEPT_STEPS:
            best, gain = single_gains(step, state)
            # The sweeps have had their say once the model that they work on is a close one.
            exact = response.family == GAUSSIAN
            swept = state.steps >= 1 if exact else state.steps >= 2 and gain <= state.gap
            if state.converged and (gain <= 0.5 * state.gap or (swept and best <= 0.5 * state.gap)):
                return True
            least_gain = min(0.5 * state.gap, state.threshold**2 / (2 * state.mean_curvature))
            if state.converged and response.family != GAUSSIAN:
                set_diagonal(design, response, local, penalty, point, step, state)
            fewest = FEWEST_SWEEPS if response.family == GAUSSIAN and not state.steps else 2
            sweep(design, local, penalty, point, step, factor, least_gain, fewest, state)
            state.quasi_newton = False
        else:
            gain = choose_direction(penalty, point, step, factor, state)
            if state.converged and gain <= _trust(penalty, state) * state.gap:
                return True
            if state.factored:
                bend_at_bounds(point, step, factor, state)
                if state.n_pairs and dot(step.slope, step.direction, state.size) >= 0:
                    state.n_pairs = 0  # bending follows the factor alone, and here they disagree
                    continue
            state.quasi_newton = not state.predicting

        before = state.loss + penalty_value(penalty, point, state)
        length, after = 1.0, before
        while True:
            move(penalty, point, step, length, state.size)
            update_loss(design, response, local, point, state)
            after = state.loss + penalty_value(penalty, point, state)
            if after <= before + state.slack or length == 0:
                break
            if length < (0.2 if state.predicting else 1e-30):
                length = 0.0
                for at in range(state.size):
                    step.direction[at] = 0.0  # it may not be finite
            else:
                length *= 0.5 if length == 1 else 0.2
        update_gradient(design, response, local, point, state)
        _note_step(step, length, before - after, state)
    return False


@inner_kernel
def _trust(penalty: Penalty, state: State) -> float:
    """About how much of the true gain the metric foresees."""
    if state.factored:
        # It holds the ridge of a larger lambda.
        stale = state.has_ridge and state.factored_lam > state.lam
        return max(state.lam / state.factored_lam, 0.1) if stale else 1.0
    # The diagonal knows nothing of correlations.
    return 0.5 * (1.0 if penalty.block > 1 else min(state.step_scale, 1.0))


@inner_kernel
def _note_step(step: Step, length: float, gain: float, state: State) -> None:
    state.steps += 1
    state.idle_steps = 0 if gain > state.slack else state.idle_steps + 1
    if length < 0.1 and not state.predicting:
        state.n_pairs = 0
        state.refresh = state.factored
    state.moved = length > 0 and not state.predicting
    state.predicting = False
    changes = step.changes[state.n_pairs % MEMORY]
    for at in range(state.size):
        changes[at] = step.slope[at]
        step.drift[at] = 0.0


@inner_kernel
def _growth_cost(design: Design, rank: int, target: int, state: State) -> float:
    """The cost of taking the factor from `rank` variables to `target`."""
    added, mean_rank = max(target - rank, 0), (target + rank) / 2
    cost = added * mean_rank * mean_rank / 2
    if not len(design.gram):
        # A panel of dense columns reuses what it reads. Sparse ones are fetched row by row.
        reuse = 8 if len(design.columns.dense) else 3
        cost += added * (state.pass_cost / reuse + 4 * len(design.weights))
    return cost


@inner_kernel
def _upkeep(design: Design, rank: int, target: int, state: State) -> float:
    """The cost of one step with the factor, once it has grown to `target`."""
    renewal = _growth_cost(design, signed(0), target, state) / _RIDGE_LIFETIME
    return target**2 + _growth_cost(design, rank, target, state) + state.has_ridge * renewal


@inner_kernel
def _choose_metric(
    design: Design, local: Local, frozen: Local, factor: Factor, moving: int, state: State
) -> None:
    """Build the factor afresh once the steps that it would have saved have cost as much as it does.

    Give it up when its upkeep costs more than several steps without it.
    """
    step_cost = state.pass_cost + MEMBER_COST * (state.size + 30)
    fits = moving <= len(factor.variables)
    if not state.factored:
        state.refresh &= moving <= _FEW_VARIABLES
        if not state.steps:
            # What the factor would have cost at this lambda is no saving.
            state.debt = max(state.debt - _upkeep(design, moving, moving, state), 0.0)
    rebuild = fits and (
        state.refresh or state.debt > _growth_cost(design, signed(0), moving, state)
    )
    if rebuild:
        if not state.factored:
            state.patience *= 2
        state.factored, state.refresh, state.debt, state.n_pairs = True, False, 0.0, 0
        for place in range(state.rank):
            factor.holds[factor.variables[place]] = False
        state.rank, state.factored_lam = 0, state.lam
        state.mean_curvature = 1.0
        if not len(design.gram):
            copy(local.curvature, frozen.curvature)
            copy(local.mean, frozen.mean)
            copy(local.denominators, frozen.denominators)
            state.mean_curvature = max(sum_of(local.curvature[0]), 1e-12)
    elif state.factored and not (fits and state.building):
        upkeep = _upkeep(design, state.rank, moving, state)
        if not fits or upkeep > state.patience * step_cost:
            state.factored, state.debt, state.n_pairs = False, 0.0, 0
    state.building = state.factored


@inner_kernel
def _match_factor(
    design: Design,
    response: Response,
    frozen: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    factor: Factor,
    state: State,
) -> bool:
    """Make the factor's variables the free members. Returns False at a pause."""
    for place in range(state.rank - 1, -1, -1):
        at = point.seat[factor.variables[place]]
        if at < 0 or step.role[at] != FREE:
            remove(factor, place, state)
            state.n_pairs = 0
    count = 0
    for at in range(state.size):
        if step.role[at] == FREE and not factor.holds[point.members[at]]:
            factor.variables[state.rank + count] = point.members[at]
            count += 1
        if count == 4 or (count and at == state.size - 1):
            state.work += _growth_cost(design, state.rank, state.rank + count, state)
            append(design, response, frozen, penalty.ridge, factor, count, point.picked, state)
            count = state.n_pairs = 0
            if state.work > WORK_BETWEEN_PAUSES:
                return False
    state.building = False
    return True
