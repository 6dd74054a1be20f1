"""The working set: guessed from the last solutions, and checked against every other variable."""

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.faces import NEGLIGIBLE, feasible
from solvers.elastic_net.kernels.products import coarse_products, coarse_scale, column_products
from solvers.elastic_net.kernels.simd import LANES, copy, dot, fill, fma, load, splat, store, sum_of
from solvers.elastic_net.kernels.structures import (
    Coarse,
    Design,
    Local,
    Penalty,
    Point,
    State,
    Step,
    Trace,
    signed,
)

# A variable joins the working set if its forecast gradient is this share of what it needs to enter.
NEARLY = 0.95


@inner_kernel
def steepness(penalty: Penalty, gradient: Floats, v: int) -> float:
    """What the lasso penalty must match to hold the block that starts at `v` at zero."""
    square, stride = 0.0, len(gradient) // penalty.block
    for k in range(penalty.block):
        square += feasible(gradient[v + k * stride], 0.0, penalty.lower[v], penalty.upper[v]) ** 2
    return np.sqrt(square)


@inner_kernel
def enlist(penalty: Penalty, point: Point, v: int, state: State) -> None:
    """Add the block that starts at `v` to the working set."""
    stride = len(point.beta) // penalty.block if penalty.block > 1 else 0
    for k in range(penalty.block):
        member = v + k * stride
        point.members[state.size] = member
        point.seat[member] = state.size
        state.size += 1


@inner_kernel
def disband(point: Point, state: State) -> None:
    for at in range(state.size):
        point.seat[point.members[at]] = -1
    state.size = 0


@inner_kernel
def _list_steep(
    penalty: Penalty, gradient: Floats, level: float, point: Point, scratch: Floats
) -> int:
    """Pick the allowed blocks that are active, or whose gradient reaches `level`."""
    blocks, sizes, betas = len(gradient) // penalty.block, gradient, point.beta
    if penalty.block > 1:
        sizes, betas = scratch[:blocks], scratch[blocks : 2 * blocks]
        _block_norms(gradient, sizes)
        _block_norms(point.beta, betas)
    lasso = penalty.lasso
    marks = point.marks
    for v in range(blocks):
        marks[v] = ((betas[v] != 0) | (abs(sizes[v]) >= level * lasso[v])) & penalty.allowed[v]
    return _list_marked(point, blocks)


@inner_kernel
def _list_marked(point: Point, length: int) -> int:
    """Pick the marked places. Marking vectorises, and the rest are skipped eight at a time."""
    count = 0
    for word in range(length // 8):
        if point.mark_words[word]:
            for at in range(np.uint64(8 * word), np.uint64(8 * word + 8)):
                point.picked[count] = at
                count += point.marks[at]
    return count


@inner_kernel
def admit_violators(
    design: Design, coarse: Coarse, local: Local, penalty: Penalty, point: Point, state: State
) -> int:
    """Bring the other variables' gradients up to date, and enlist those that should not be zero."""
    if not len(design.gram):
        _update_outside(design, coarse, local, penalty, point, state)
    before = state.size
    for at in range(_list_steep(penalty, point.gradient, state.lam, point, point.forecast)):
        v = signed(point.picked[at])
        if point.seat[v] < 0:
            excess = steepness(penalty, point.gradient, v) - state.lam * penalty.lasso[v]
            if excess * penalty.unit[v] > NEGLIGIBLE * state.threshold:
                enlist(penalty, point, v, state)
    return state.size - before


@inner_kernel
def _update_outside(
    design: Design, coarse: Coarse, local: Local, penalty: Penalty, point: Point, state: State
) -> None:
    """A coarse gradient stands in wherever its error bound keeps a variable far from entering."""
    width, classes, x = len(design.norm), len(local.residual), design.columns
    state.rough = len(coarse.codes) > 0 and state.screening
    level, radius, spared = NEARLY * state.lam, 0.0, -state.size
    for k in range(classes if state.rough else 0):
        residual, rough = local.residual[k], point.forecast
        gradient, seat = point.gradient[k * width :], point.seat[k * width :]
        norm, total = np.sqrt(dot(residual, residual, len(residual))), sum_of(residual)
        scale = coarse_scale(len(residual)) / max(norm, 1e-290)
        coarse_products(coarse, residual, scale, point.picked, rough)
        for j in range(design.n_features):
            value = rough[j] * coarse.unit[j] / scale - total * x.mean[j]
            gradient[j] = value if seat[j] < 0 else gradient[j]
        radius = np.sqrt(radius**2 + norm**2) if penalty.block > 1 else max(radius, norm)
        state.work += coarse.codes.size / 8

    if state.rough and penalty.block > 1:
        _block_norms(point.gradient, point.forecast[:width])
    for k in range(classes):
        first, marks = k * width, point.marks
        gradient, seat = point.gradient[first:], point.seat[first:]
        allowed, lasso = penalty.allowed[first:], penalty.lasso[first:]
        sizes = point.forecast if penalty.block > 1 else gradient
        for j in range(width):
            marks[j] = allowed[j] & (seat[j] < 0)
        for j in range(design.n_features if state.rough else 0):
            marks[j] &= abs(sizes[j]) + coarse.error[j] * radius >= level * lasso[j]
        count = _list_marked(point, width)
        state.work += column_products(
            x, point.picked, count, local.residual[k], gradient, state.rounded
        )
        spared += design.n_features - count
    if state.rough:
        state.screening = 3 * spared > classes * design.n_features


@inner_kernel
def _block_norms(values: Floats, out: Floats) -> None:
    fill(out, 0.0)
    for first in range(0, len(values), len(out)):
        own = values[first:]
        for j in range(len(out)):
            out[j] += own[j] * own[j]
    for j in range(len(out)):
        out[j] = np.sqrt(out[j])


@inner_kernel
def remember_solution(point: Point, trace: Trace, state: State) -> None:
    if state.n_recent and trace.recent_lambdas[(state.n_recent - 1) % 3] == state.lam:
        return
    slot = state.n_recent % 3
    trace.recent_lambdas[slot] = state.lam
    copy(point.beta, trace.recent_betas[slot])
    copy(point.gradient, trace.recent_gradients[slot])
    state.n_recent += 1


@inner_kernel
def _extrapolation(trace: Trace, curved: bool, state: State) -> tuple[float, float]:
    """The multiples of the last two changes along the path that lead on to this lambda."""
    last = trace.recent_lambdas[(state.n_recent - 1) % 3]
    before = trace.recent_lambdas[(state.n_recent - 2) % 3]
    if state.n_recent < 2 or state.lam == 0 or last - state.lam > 3 * (before - last):
        return 0.0, 0.0
    if curved and state.n_recent > 2:
        ahead, near = np.log(last / state.lam), np.log(before / last)
        far = np.log(trace.recent_lambdas[state.n_recent % 3] / before)
        if ahead < 2 * min(near, far):
            bend = ahead * (ahead + near) / (near + far)
            return (ahead + bend) / near, -bend / far
    return (last - state.lam) / (before - last), 0.0


@inner_kernel
def forecast_working_set(
    design: Design,
    local: Local,
    penalty: Penalty,
    point: Point,
    step: Step,
    trace: Trace,
    curved: bool,
    drifts: bool,
    state: State,
) -> None:
    """Extrapolate the path to this lambda, and keep the variables that are or may become active."""
    near, far = _extrapolation(trace, curved, state)
    before, earlier = (state.n_recent - 2) % 3, state.n_recent % 3
    gradients = trace.recent_gradients
    for v in range(0, len(point.beta), LANES):
        value = fma(load(point.gradient, v), splat(1 + near), splat(0.0))
        value = fma(load(gradients[before], v), splat(far - near), value)
        store(point.forecast, v, fma(load(gradients[earlier], v), splat(-far), value))

    # In order of the variables, so that a pass over them reads memory from end to end.
    count = _list_steep(penalty, point.forecast, NEARLY * state.lam, point, step.direction)
    for at in range(count if state.rough else 0):
        point.marks[at] = point.seat[point.picked[at]] < 0
    disband(point, state)
    for at in range(count):
        enlist(penalty, point, signed(point.picked[at]), state)

    # Those that are new need their exact gradient.
    width = len(design.norm)
    for k in range(len(local.residual) if state.rough else 0):
        first, new = k * width, 0
        for at in range(count):
            v = point.members[at * penalty.block + k % penalty.block]
            point.picked[new] = v - first
            new += point.marks[at] & (first <= v) & (v < first + width)
        column_products(
            design.columns,
            point.picked,
            new,
            local.residual[k],
            point.gradient[first:],
            state.rounded,
        )

    for at in range(state.size if drifts else 0):
        v = point.members[at]
        beta, previous = point.beta[v], trace.recent_betas[before, v]
        drift = near * (beta - previous) + far * (previous - trace.recent_betas[earlier, v])
        # An unpenalised column may separate the outcome. Nothing would then check its drift.
        unchecked = state.may_separate and penalty.lasso[v] + penalty.ridge[v] == 0
        step.drift[at] = drift if beta != 0 and not unchecked else 0.0
    state.predicting = near != 0
