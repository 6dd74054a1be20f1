"""`sweeps` for sparse least squares, with a fit in each lane of a vector.

One pass over a column's stored values then serves all the fits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import Bools, Floats
from solvers.compiled import inner_kernel, lean_kernel
from solvers.elastic_net.kernels.products import stored_range
from solvers.elastic_net.kernels.simd import LANES, clip, divide, fma, load, splat, store, total
from solvers.elastic_net.kernels.structures import Columns, signed

# A column is swept once its gradient, in any lane, is this share of what it needs to enter.
_NEARLY = 0.85


class Lanes(NamedTuple):
    """Arrays of doubles end in an axis of lanes. Rows are scaled by the roots of their weights."""

    x: Columns
    folds: NDArray[np.uint8]  # of each stored value
    shares: Floats  # by fold: 1 over a fit's total weight, or 0 where it holds the fold out
    residual: Floats  # times the row's share, and as if the columns were not centred
    shift: Floats  # what centring takes from the linear predictor
    # The rest have an entry a feature.
    beta: Floats
    previous: Floats  # the solution before the last
    mean: Floats
    variance: Floats
    lasso: Floats
    ridge: Floats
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
    for i in range(first, end):
        pull = fma(splat(x.values[i]), load(residual, signed(x.rows[i]) * LANES), pull)
    return pull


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
        value = _times(splat(x.values[i]), load(lanes.shares, signed(lanes.folds[i]) * LANES))
        store(residual, row, fma(value, fall, load(residual, row)))
    return _less(shift, _times(fall, load(lanes.mean, at)))


@lean_kernel
def extrapolate_lanes(lanes: Lanes, ahead: float) -> None:
    """Go on by `ahead` times the last change along the path, stopping at zero."""
    shift, zero = load(lanes.shift, 0), splat(0.0)
    for column in range(len(lanes.swept)):
        if lanes.swept[column]:
            at = column * LANES
            beta = load(lanes.beta, at)
            goal = fma(_less(beta, load(lanes.previous, at)), splat(ahead), beta)
            side = _times(beta, splat(1e300))
            low, high = clip(side, splat(-np.inf), zero), clip(side, zero, splat(np.inf))
            store(lanes.previous, at, beta)
            shift = _move(lanes, column, clip(goal, low, high), shift)
    store(lanes.shift, 0, shift)


@lean_kernel
def sweep_lanes(lanes: Lanes, lam: float, reach: float, gains: Floats) -> None:
    """Move each column `reach` times as far as its own minimum.

    The two rows of `gains` get the largest and the sum of what the moves gain.
    """
    shift, best, gain = load(lanes.shift, 0), splat(0.0), splat(0.0)
    for column in range(len(lanes.swept)):
        if lanes.swept[column]:
            at = column * LANES
            beta, ridge = load(lanes.beta, at), _times(load(lanes.ridge, at), splat(lam))
            curvature = fma(ridge, splat(1.0), load(lanes.variance, at))
            stride = divide(splat(reach), curvature)
            goal = fma(stride, _pull(lanes, column, ridge, shift), beta)
            lasso = _times(load(lanes.lasso, at), splat(lam))
            goal = _less(goal, _within(goal, _times(stride, lasso)))
            shift = _move(lanes, column, goal, shift)
            change = _less(goal, beta)
            own = _times(_times(change, change), _times(curvature, splat(0.5)))
            best, gain = clip(own, best, splat(np.inf)), fma(own, splat(1.0), gain)
    store(lanes.shift, 0, shift)
    store(gains, 0, best)
    store(gains, LANES, gain)


@lean_kernel
def check_lanes(lanes: Lanes, lam: float, squares: Floats) -> bool:
    """Set the square of each lane's largest violation, and have the steep columns swept.

    Returns whether a column that should not be zero was missing from the sweeps.
    """
    shift, worst, missed = load(lanes.shift, 0), splat(0.0), False
    for column in range(len(lanes.swept)):
        at = column * LANES
        lasso = _times(load(lanes.lasso, at), splat(lam))
        pull = _pull(lanes, column, _times(load(lanes.ridge, at), splat(lam)), shift)
        # Away from zero, the lasso's slope is at one end of its range.
        excess = _less(pull, _within(fma(load(lanes.beta, at), splat(1e300), pull), lasso))
        square = divide(_times(excess, excess), load(lanes.variance, at))
        worst = clip(square, worst, splat(np.inf))
        if not lanes.swept[column]:
            missed |= _any(excess)
            lanes.swept[column] = _any(_less(pull, _within(pull, _times(lasso, splat(_NEARLY)))))
    store(squares, 0, worst)
    return missed
