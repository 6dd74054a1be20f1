"""Block coordinate descent over features, with Anderson extrapolation, for every penalty.

A feature's block is its K coefficients. Under shared learning it is K + 1 values, and rule k's
coefficient is `block[K] + spread[k] * block[k]`.

Rule k owns a stretch of the state, and changing its coefficient of feature j adds that stretch of
the feature's column to it. If the columns are those of Gram matrices the state is the gradient; if
they are the weighted rows the state is the residual, which suits many features.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import Floats, Ints
from solvers.compiled import inlined_kernel, inner_kernel, kernel, lean_kernel
from solvers.mpersonalized.proximal import penalty_of, proximal_step

# Sweeps between two extrapolations.
MEMORY = 6
_ONE = np.uint64(1)

GRAM, DENSE_ROWS, SPARSE_ROWS = range(3)


class Columns(NamedTuple):
    """Rule k's stretch of `dense[j]` is from `edges[k]` to `edges[k + 1]`.

    Sparse rows are in `stored` instead, from `starts[k, j]` to `starts[k, j + 1]`, with their
    `places` in the state. They are not centred, so the last place of a stretch sums the
    coefficients times their `offsets`, which is what centring would have taken from the residual.
    """

    layout: int
    # Unsigned, so that the loops over a stretch have no check for negative indexes and vectorise.
    edges: NDArray[np.uint64]
    dense: Floats
    starts: NDArray[np.uint64]
    places: NDArray[np.uint32]
    stored: Floats
    offsets: Floats


class Blocks(NamedTuple):
    """The loss as the kernels see it."""

    columns: Columns
    # Features by rules: the loss's second derivative in each coefficient.
    curvature: Floats
    spread: Floats
    # Features by block size: a diagonal above half of each block's Hessian, so that steps descend.
    metric: Floats


class Strengths(NamedTuple):
    """The multipliers of the penalty's three terms."""

    l1: float
    group: float
    fusion: float


@kernel
def descend(
    blocks: Blocks,
    strengths: Strengths,
    values: Floats,
    state: Floats,
    orders: Ints,
    tolerance: float,
    most_sweeps: int,
) -> tuple[bool, int]:
    """Improve `values` and `state` in place. Return whether they are optimal, and the sweeps."""
    n_features, size = values.shape
    everything = np.arange(n_features)
    nonzero = np.empty(n_features, np.int64)
    scratch = np.empty((3, size))
    sweeps = 0
    while sweeps < most_sweeps:
        worst = _sweep(blocks, strengths, values, state, orders, everything, scratch, True)
        sweeps += 1
        if worst <= tolerance and (
            _sweep(blocks, strengths, values, state, orders, everything, scratch, False)
            <= tolerance
        ):
            return True, sweeps

        active = nonzero[: _list_nonzero(values, nonzero)]
        history = np.empty((MEMORY + 1, len(active) * size))
        goal = max(tolerance, 0.01 * worst)
        held = 0
        while worst > goal and sweeps < most_sweeps:
            _record(values, active, history[held])
            held += 1
            if held > MEMORY:
                _extrapolate(blocks, strengths, values, state, active, history)
                held = 0
            # A sweep always comes last, since extrapolation keeps neither zeros nor fusions.
            worst = _sweep(blocks, strengths, values, state, orders, active, scratch, True)
            sweeps += 1
    return False, sweeps


@inner_kernel
def _sweep(
    blocks: Blocks,
    strengths: Strengths,
    values: Floats,
    state: Floats,
    orders: Ints,
    features: Ints,
    scratch: Floats,
    apply: bool,
) -> float:
    """Find each feature's step, take it if `apply`, and return the largest, in gradient units."""
    columns, _, spread, metric = blocks
    l1, group, fusion = strengths
    n_rules, size = len(spread), values.shape[1]
    target, pools = scratch[0], scratch[1:]
    worst = 0.0
    for j in features:
        total = 0.0
        for k in range(n_rules):
            slope = _slope(columns, state, j, k)
            total += slope
            target[k] = metric[j, k] * values[j, k] - spread[k] * slope
        if size > n_rules:
            target[n_rules] = metric[j, n_rules] * values[j, n_rules] - total
        proximal_step(target, metric[j], l1, group, fusion, orders[j], pools)
        for k in range(size):
            worst = max(worst, metric[j, k] * abs(target[k] - values[j, k]))
        if apply:
            common = target[n_rules] - values[j, n_rules] if size > n_rules else 0.0
            for k in range(n_rules):
                _move(columns, state, j, k, common + spread[k] * (target[k] - values[j, k]))
            for k in range(size):
                values[j, k] = target[k]
    return worst


@inlined_kernel
def _slope(columns: Columns, state: Floats, j: int, k: int) -> float:
    edges, total = columns.edges, 0.0
    if columns.layout == GRAM:
        return state[edges[k] + np.uint64(j)]
    if columns.layout == DENSE_ROWS:
        for i in range(edges[k], edges[k + 1]):
            total += columns.dense[j, i] * state[i]
        return total
    for i in range(columns.starts[k, j], columns.starts[k, j + 1]):
        total += columns.stored[i] * state[columns.places[i]]
    return total - columns.offsets[k, j] * state[edges[k + 1] - _ONE]


@inlined_kernel
def _move(columns: Columns, state: Floats, j: int, k: int, change: float) -> None:
    edges = columns.edges
    if change == 0:
        return
    if columns.layout == SPARSE_ROWS:
        for i in range(columns.starts[k, j], columns.starts[k, j + 1]):
            state[columns.places[i]] += change * columns.stored[i]
        state[edges[k + 1] - _ONE] += change * columns.offsets[k, j]
    else:
        for i in range(edges[k], edges[k + 1]):
            state[i] += change * columns.dense[j, i]


@lean_kernel
def fill_gradient(columns: Columns, state: Floats, gradient: Floats) -> None:
    """`gradient` is features by rules."""
    for j in range(gradient.shape[0]):
        for k in range(gradient.shape[1]):
            gradient[j, k] = _slope(columns, state, j, k)


@inner_kernel
def _list_nonzero(values: Floats, features: Ints) -> int:
    count = 0
    for j in range(len(values)):
        for k in range(values.shape[1]):
            if values[j, k] != 0:
                features[count] = j
                count += 1
                break
    return count


@inner_kernel
def _record(values: Floats, active: Ints, flat: Floats) -> None:
    size = values.shape[1]
    for place in range(len(active)):
        for k in range(size):
            flat[place * size + k] = values[active[place], k]


@kernel
def _extrapolate(
    blocks: Blocks,
    strengths: Strengths,
    values: Floats,
    state: Floats,
    active: Ints,
    history: Floats,
) -> None:
    """Jump towards where the recorded sweeps are heading, if that lowers the objective."""
    columns, curvature, spread, _ = blocks
    l1, group, fusion = strengths
    n_rules, size = len(spread), values.shape[1]
    jump = _anderson_jump(history).reshape(len(active), size)

    # Along the jump the loss is a parabola, so trying a shorter one costs only the penalty.
    shift = np.zeros(len(state))
    slope = bend = before = 0.0
    for place, j in enumerate(active):
        before += penalty_of(values[j], l1, group, fusion)
        common = jump[place, n_rules] if size > n_rules else 0.0
        for k in range(n_rules):
            change = common + spread[k] * jump[place, k]
            if change != 0:
                slope += change * _slope(columns, state, j, k)
                crossed = _slope(columns, shift, j, k)
                bend += change * (crossed + change * curvature[j, k] / 2)
                _move(columns, shift, j, k, change)

    trial = np.empty(size)
    for length in (1.0, 0.25, 0.06, 0.015):
        after = length * (slope + length * bend)
        for place, j in enumerate(active):
            for k in range(size):
                trial[k] = values[j, k] + length * jump[place, k]
            after += penalty_of(trial, l1, group, fusion)
        if after < before:
            for place, j in enumerate(active):
                for k in range(size):
                    values[j, k] += length * jump[place, k]
            for i in range(len(state)):
                state[i] += length * shift[i]
            return


@kernel
def _anderson_jump(history: Floats) -> Floats:
    """From the last iterate to the mix of iterates whose steps best cancel. Spoils `history`."""
    length = history.shape[1]
    for a in range(MEMORY):
        for i in range(length):
            history[a, i] = history[a + 1, i] - history[a, i]
    # The steps' Gram matrix beside a column of ones, solved by Gauss-Jordan elimination.
    system = np.empty((MEMORY, MEMORY + 1))
    for a in range(MEMORY):
        for b in range(a + 1):
            product = 0.0
            for i in range(length):
                product += history[a, i] * history[b, i]
            system[a, b] = system[b, a] = product
        system[a, a] *= 1 + 1e-12
        system[a, MEMORY] = 1.0
    for a in range(MEMORY):
        for b in range(MEMORY):
            if b != a:
                factor = system[b, a] / system[a, a]
                for c in range(a, MEMORY + 1):
                    system[b, c] -= factor * system[a, c]
    total = 0.0
    for a in range(MEMORY):
        total += system[a, MEMORY] / system[a, a]

    jump = np.zeros(length)
    share = 0.0
    for a in range(1, MEMORY):
        share += system[a - 1, MEMORY] / system[a - 1, a - 1] / total
        for i in range(length):
            jump[i] -= share * history[a, i]
    return jump
