"""`sweeps` for a quadratic loss on sparse columns, with a fit in each lane of a vector.

One pass over a column's stored values then serves all the fits.
"""

from typing import Any, NamedTuple

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.compiled import inlined_kernel, inner_kernel, lean_kernel
from solvers.elastic_net.kernels.families import differentiate
from solvers.elastic_net.kernels.products import stored_range
from solvers.elastic_net.kernels.simd import (
    LANES,
    clip,
    divide,
    fma,
    load,
    prefetch,
    splat,
    store,
    total,
)
from solvers.elastic_net.kernels.structures import Columns, Local, Response, signed
from solvers.elastic_net.kernels.sweeps import OVER_RELAXATION

# A column is swept once its gradient, in any lane, is this share of what it needs to enter.
_NEARLY = 0.85
# As a share of a row's weight. Its linear predictor is found again by dividing by its curvature.
_LEAST_CURVATURE = 1e-8
# With more rows than the cache holds, they are fetched some stored values ahead.
_CACHED_ROWS, _AHEAD = 50_000, np.uint64(48)


class Lanes(NamedTuple):
    """Arrays of doubles end in an axis of lanes."""

    x: Columns
    kinds: np.ndarray  # for each stored value, its row's place in `curvature`
    curvature: Floats  # 0 where a fit holds the row out
    residual: Floats  # the loss's negative slope in each row, as if the intercept stood still
    previous_residual: Floats  # at `previous`; empty unless the curvature is constant
    shift: Floats  # minus the sum of `residual`
    mass: Floats  # the sum of the rows' curvatures
    # The rest have an entry a feature.
    beta: Floats
    previous: Floats  # the solution before the last
    mean: Floats  # weighted by the curvature, as `variance` is
    variance: Floats
    scale: Floats  # the variance under the fit's weights, by which violations are measured
    lasso: Floats
    ridge: Floats
    gain: Floats  # of its last step; empty if nothing is to be settled
    swept: Bools


@inner_kernel
def _times(a: Any, b: Any) -> Any:
    return fma(a, b, splat(0.0))


@inner_kernel
def _less(a: Any, b: Any) -> Any:
    return fma(b, splat(-1.0), a)


@inner_kernel
def _within(value: Any, size: Any) -> Any:
    return clip(value, _less(splat(0.0), size), size)


@inner_kernel
def _any(vector: Any) -> bool:
    return total(_times(vector, vector)) > 0


@inner_kernel
def _pull(lanes: Lanes, column: int, ridge: Any, shift: Any) -> Any:
    """The negative gradient of the loss and the ridge."""
    x, residual, at = lanes.x, lanes.residual, column * LANES
    first, end = stored_range(x, column)
    pull = _less(_times(load(lanes.mean, at), shift), _times(load(lanes.beta, at), ridge))
    # Two running sums, since one would wait on itself.
    other = splat(0.0)
    fetches = len(residual) > _CACHED_ROWS and end + _AHEAD < len(x.rows)
    for i in range(first, end):
        if fetches:
            prefetch(residual, signed(x.rows[i + _AHEAD]) * LANES)
        pull, other = (
            other,
            fma(splat(x.values[i]), load(residual, signed(x.rows[i]) * LANES), pull),
        )
    return fma(pull, splat(1.0), other)


@inner_kernel
def _shifted(lanes: Lanes, column: int, fall: Any, shift: Any) -> Any:
    """The shift after a column's coefficients `fall`."""
    return _less(shift, _times(fall, _times(load(lanes.mean, column * LANES), load(lanes.mass, 0))))


@inner_kernel
def _move(lanes: Lanes, column: int, goal: Any, shift: Any) -> Any:
    """Set a column's coefficients, and return the new shift."""
    x, residual, at = lanes.x, lanes.residual, column * LANES
    fall = _less(load(lanes.beta, at), goal)
    if not _any(fall):
        return shift
    store(lanes.beta, at, goal)
    first, end = stored_range(x, column)
    for i in range(first, end):
        row = signed(x.rows[i]) * LANES
        value = _times(splat(x.values[i]), load(lanes.curvature, signed(lanes.kinds[i]) * LANES))
        store(residual, row, fma(value, fall, load(residual, row)))
    return _shifted(lanes, column, fall, shift)


@lean_kernel
def extrapolate_lanes(lanes: Lanes, ahead: float) -> None:
    """Go on by `ahead` times the last change along the path, stopping at zero."""
    shift, zero = load(lanes.shift, 0), splat(0.0)
    # Residuals that are linear in the coefficients go on as they do, with no pass over the columns.
    for at in range(0, lanes.previous_residual.size, LANES):
        now = load(lanes.residual, at)
        change = _less(now, load(lanes.previous_residual, at))
        store(lanes.previous_residual, at, now)
        store(lanes.residual, at, fma(change, splat(ahead), now))
    for column in range(len(lanes.swept)):
        if lanes.swept[column]:
            at = column * LANES
            beta = load(lanes.beta, at)
            goal = fma(_less(beta, load(lanes.previous, at)), splat(ahead), beta)
            side = _times(beta, splat(1e300))
            low, high = clip(side, splat(-np.inf), zero), clip(side, zero, splat(np.inf))
            store(lanes.previous, at, beta)
            if len(lanes.previous_residual):
                store(lanes.beta, at, goal)
                shift = _shifted(lanes, column, _less(beta, goal), shift)
            shift = _move(lanes, column, clip(goal, low, high), shift)
    store(lanes.shift, 0, shift)


@inlined_kernel
def _step(lanes: Lanes, column: int, lam: float, reach: float, shift: Any) -> Any:
    """Move a column `reach` times as far as its own minimum. Gives the new shift and the gain."""
    at = column * LANES
    beta, ridge = load(lanes.beta, at), _times(load(lanes.ridge, at), splat(lam))
    curvature = fma(ridge, splat(1.0), load(lanes.variance, at))
    stride = divide(splat(reach), curvature)
    goal = fma(stride, _pull(lanes, column, ridge, shift), beta)
    lasso = _times(load(lanes.lasso, at), splat(lam))
    goal = _less(goal, _within(goal, _times(stride, lasso)))
    change = _less(goal, beta)
    gain = _times(_times(change, change), _times(curvature, splat(0.5)))
    return _move(lanes, column, goal, shift), gain


@inner_kernel
def _exceeds(values: Any, limits: Any) -> bool:
    return total(clip(_less(values, limits), splat(0.0), splat(np.inf))) > 0


@lean_kernel
def sweep_lanes(lanes: Lanes, lam: float, reach: float, gains: Floats) -> None:
    """Step every swept column. The rows of `gains` get the largest gain and their sum."""
    shift, best, gain = load(lanes.shift, 0), splat(0.0), splat(0.0)
    for column in range(len(lanes.swept)):
        if lanes.swept[column]:
            shift, own = _step(lanes, column, lam, reach, shift)
            best, gain = clip(own, best, splat(np.inf)), fma(own, splat(1.0), gain)
            if len(lanes.gain):
                store(lanes.gain, column * LANES, own)
    store(lanes.shift, 0, shift)
    store(gains, 0, best)
    store(gains, LANES, gain)


@lean_kernel
def settle_lanes(lanes: Lanes, lam: float, notable: Floats, busy: Ints) -> None:
    """If few columns had a `notable` gain, spend up to another sweep's work on those alone.

    Columns that share a row of high curvature are slow to settle, whatever the others do.
    """
    shift, level, n_swept, n_busy = load(lanes.shift, 0), load(notable, 0), 0, 0
    for column in range(len(lanes.swept)):
        if lanes.swept[column]:
            busy[n_busy] = column
            n_swept += 1
            n_busy += _exceeds(load(lanes.gain, column * LANES), level)
    for _ in range(n_swept // n_busy if 0 < 4 * n_busy < n_swept else 0):
        best = splat(0.0)
        for column in busy[:n_busy]:
            shift, own = _step(lanes, column, lam, OVER_RELAXATION, shift)
            best = clip(own, best, splat(np.inf))
        if not _exceeds(best, level):
            break
    store(lanes.shift, 0, shift)


@lean_kernel
def check_lanes(lanes: Lanes, lam: float, left: Floats) -> bool:
    """Have the steep columns swept, and set the three rows of `left`.

    They get the square of the largest violation, the most that one column would gain alone, and the
    sum of those gains.
    Returns whether a column that should not be zero was missing from the sweeps.
    """
    shift, missed = load(lanes.shift, 0), False
    worst = best = gain = splat(0.0)
    for column in range(len(lanes.swept)):
        at = column * LANES
        lasso = _times(load(lanes.lasso, at), splat(lam))
        ridge = _times(load(lanes.ridge, at), splat(lam))
        pull = _pull(lanes, column, ridge, shift)
        # Away from zero, the lasso's slope is at one end of its range.
        excess = _less(pull, _within(fma(load(lanes.beta, at), splat(1e300), pull), lasso))
        square, curvature = _times(excess, excess), fma(ridge, splat(1.0), load(lanes.variance, at))
        worst = clip(divide(square, load(lanes.scale, at)), worst, splat(np.inf))
        own = _times(divide(square, curvature), splat(0.5))
        best, gain = clip(own, best, splat(np.inf)), fma(own, splat(1.0), gain)
        if not lanes.swept[column]:
            missed |= _any(excess)
            lanes.swept[column] = _any(_less(pull, _within(pull, _times(lasso, splat(_NEARLY)))))
    store(left, 0, worst)
    store(left, LANES, best)
    store(left, 2 * LANES, gain)
    return missed


@lean_kernel
def approximate_lanes(
    lanes: Lanes, response: Response, weights: Floats, local: Local, constants: Floats
) -> float:
    """Renew the quadratic model of a likelihood where the sweeps have left it. Gives the loss.

    `response`, `weights` and `local` hold the rows' lanes end to end. The curvature of `local` is
    that of `lanes`. `constants` are the intercepts of the columns as stored, which move here too.
    """
    step = divide(load(lanes.shift, 0), clip(load(lanes.mass, 0), splat(1e-300), splat(np.inf)))
    store(constants, 0, _less(load(constants, 0), step))
    for at in range(0, len(weights), LANES):
        moved = fma(load(lanes.residual, at), splat(1.0), load(local.residual, at))
        curvature = clip(load(local.curvature, at), splat(1e-300), splat(np.inf))
        store(local.eta, at, _less(_less(load(local.eta, at), step), divide(moved, curvature)))
    loss = differentiate(response, weights, local)

    shift = mass = splat(0.0)
    for at in range(0, len(weights), LANES):
        least = _times(load(weights, at), splat(_LEAST_CURVATURE))
        slope, curvature = load(local.residual, at), load(local.curvature, at)
        curvature = clip(curvature, least, splat(np.inf))
        store(lanes.curvature, at, curvature)
        store(lanes.residual, at, _less(splat(0.0), slope))
        shift, mass = fma(slope, splat(1.0), shift), fma(curvature, splat(1.0), mass)
    store(lanes.shift, 0, shift)
    store(lanes.mass, 0, mass)

    x, inverse = lanes.x, divide(splat(1.0), clip(mass, splat(1e-300), splat(np.inf)))
    for column in range(len(lanes.swept)):
        linear = square = splat(0.0)
        first, end = stored_range(x, column)
        for i in range(first, end):
            term = _times(splat(x.values[i]), load(lanes.curvature, signed(x.rows[i]) * LANES))
            linear, square = fma(term, splat(1.0), linear), fma(term, splat(x.values[i]), square)
        at, mean = column * LANES, _times(linear, inverse)
        least = _times(load(lanes.scale, at), splat(_LEAST_CURVATURE))
        store(lanes.mean, at, mean)
        store(lanes.variance, at, clip(_less(square, _times(mean, linear)), least, splat(np.inf)))
    return loss
