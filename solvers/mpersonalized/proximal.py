"""The penalty on one feature's values, and its exact proximal step.

The penalty is `l1 * sum |v_k| + group * ||v|| + fusion * sum_{k<l} |v_k - v_l|`.
"""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.compiled import inner_kernel, lean_kernel

_NEWTON_STEPS = 50


@inner_kernel
def penalty_of(values: Floats, l1: float, group: float, fusion: float) -> float:
    absolute = squares = gaps = 0.0
    for k in range(len(values)):
        absolute += abs(values[k])
        squares += values[k] ** 2
        if fusion > 0:
            for other in range(k):
                gaps += abs(values[k] - values[other])
    return l1 * absolute + group * np.sqrt(squares) + fusion * gaps


@lean_kernel
def proximal_step(
    pull: Floats,
    metric: Floats,
    l1: float,
    group: float,
    fusion: float,
    order: Ints,
    pools: Floats,
) -> None:
    """Replace `pull` by the v that minimises `sum(metric * v**2) / 2 - pull @ v` plus the penalty.

    With fusion, the entries of `metric` must be equal. `order` is any permutation, and is left
    sorting `pull`; `pools` is scratch space of two rows.
    """
    if fusion > 0:
        _fuse(pull, fusion, order, pools)
    squares = 0.0
    for k in range(len(pull)):
        pull[k] -= min(max(pull[k], -l1), l1)
        squares += pull[k] ** 2
    if squares <= group**2:
        for k in range(len(pull)):
            pull[k] = 0.0
        return
    damping = group / _shrunk_norm(pull, np.sqrt(squares), metric, group) if group > 0 else 0.0
    for k in range(len(pull)):
        pull[k] /= metric[k] + damping


@inner_kernel
def _fuse(values: Floats, fusion: float, order: Ints, pools: Floats) -> None:
    """The step for fusion alone: an isotonic regression of the sorted values, each moved inward."""
    size = len(values)
    # An insertion sort takes one pass when `order` is the previous sweep's.
    for rank in range(1, size):
        moving, place = order[rank], rank
        while place > 0 and values[order[place - 1]] > values[moving]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = moving

    n_pools = 0
    for rank in range(size):
        total, count = values[order[rank]] - fusion * (2 * rank + 1 - size), 1.0
        while n_pools > 0 and pools[0, n_pools - 1] * count >= total * pools[1, n_pools - 1]:
            n_pools -= 1
            total += pools[0, n_pools]
            count += pools[1, n_pools]
        pools[0, n_pools], pools[1, n_pools] = total, count
        n_pools += 1

    rank = 0
    for pool in range(n_pools):
        mean = pools[0, pool] / pools[1, pool]
        for _ in range(int(pools[1, pool])):
            values[order[rank]] = mean
            rank += 1


@inner_kernel
def _shrunk_norm(pull: Floats, length: float, metric: Floats, group: float) -> float:
    """The norm r of the group-shrunk values, which solves `||pull / (metric * r + group)|| = 1`."""
    largest = 0.0
    for k in range(len(pull)):
        if pull[k] != 0:
            largest = max(largest, metric[k])
    # The start is exact for a uniform metric and too low otherwise. The reciprocal of the left
    # side is concave in r, so Newton's steps on it rise to the root without passing it.
    norm = max((length - group) / largest, 1e-300)
    for _ in range(_NEWTON_STEPS):
        squares = slope = 0.0
        for k in range(len(pull)):
            inverse = 1 / (metric[k] * norm + group)
            term = (pull[k] * inverse) ** 2
            squares += term
            slope += term * metric[k] * inverse
        step = (np.sqrt(squares) - 1) * squares / slope
        if step > 0:
            norm += step
        if not step > 1e-7 * norm:
            break
    return norm
