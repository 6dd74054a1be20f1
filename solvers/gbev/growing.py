"""Kernels that grow one tree on rows that belong to its nodes only in part.

`x` has a line for each exact feature and for each draw of each noisy one: draw `s` of feature `j`
is `x[line[j] + s * noisy[j]]`. No value is negative, and exact features are ranks. A feature
whose line is -1 is in `sparse`, and is spelt out in a spare line of `x` when a node splits on it.

A draw's `pull` is how far its row's fit moves when the value at that draw does, and zero outside
the node. Pulls and residuals carry the square root of the row's weight, so the least squares here
are unweighted. A tree is a heap: the children of node `k` are `2k + 1` and `2k + 2`.
"""

from typing import NamedTuple

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.compiled import inner_kernel, lean_kernel
from solvers.gbev.sparse import (
    Singles,
    Sparse,
    Sums,
    spell_out,
    stored_moments,
    stored_range,
    sum_node,
)

# Rows scored against all cut points at a time: their arrays stay in the fastest cache.
_BLOCK = 1024
_ZERO = np.float32(0.0)


class Rules(NamedTuple):
    """How trees grow. `penalty` is the ridge, and no node moves further than `longest_step`."""

    penalty: float
    longest_step: float
    min_split: float
    min_bucket: float
    s_points: int
    max_split_attempts: int


@inner_kernel
def _node_range(x: Singles, line: int, pulls: Singles) -> tuple[float, float]:
    # Non-negative floats order as their bits do, and only integer extremes vectorise.
    top = np.int32(np.iinfo(np.int32).max)
    low, high = top, np.int32(0)
    for s in range(pulls.shape[0]):
        values, pull = x[line + s].view(np.int32), pulls[s]
        for i in range(len(pull)):
            inside = pull[i] > _ZERO
            low = min(low, np.int32(values[i] if inside else top))
            high = max(high, np.int32(values[i] if inside else 0))
    return float(np.int32(low).view(np.float32)), float(np.int32(high).view(np.float32))


@inner_kernel
def _fill_left(
    x: Singles, line: int, pulls: Singles, shares: Singles, cut: float, start: int, left: Singles
) -> float:
    """Sum each row's pulls at or below `cut` into `left`, and return that side's expected size."""
    edge, size, first = np.float32(cut), _ZERO, np.uint64(start)
    for s in range(pulls.shape[0]):
        at = np.uint64(line + s)
        for i in range(np.uint64(len(left))):
            below = x[at, first + i] <= edge
            pull, share = pulls[s, first + i], shares[s, first + i]
            size += share if below else _ZERO
            left[i] = (left[i] if s else _ZERO) + (pull if below else _ZERO)
    return float(size)


@inner_kernel
def _add_moments(left: Singles, total: Singles, residual: Singles, start: int, out: Floats) -> None:
    ll = lr = rr = left_fit = right_fit = _ZERO
    first = np.uint64(start)
    for i in range(np.uint64(len(left))):
        right = total[first + i] - left[i]
        ll += left[i] * left[i]
        lr += left[i] * right
        rr += right * right
        left_fit += left[i] * residual[first + i]
        right_fit += right * residual[first + i]
    out[0] += ll
    out[1] += lr
    out[2] += rr
    out[3] += left_fit
    out[4] += right_fit


@inner_kernel
def _solve_children(moments: Floats, rules: Rules) -> tuple[float, float, float]:
    """The fall in the residual sum of squares, and each child's step from the parent's value."""
    ll, lr, rr, left_fit, right_fit = moments[0], moments[1], moments[2], moments[3], moments[4]
    a, b = ll + rules.penalty, rr + rules.penalty
    determinant = a * b - lr * lr
    if determinant <= 1e-5 * a * b:
        return 0.0, 0.0, 0.0
    left = (b * left_fit - lr * right_fit) / determinant
    right = (a * right_fit - lr * left_fit) / determinant
    shrink = max(1.0, max(abs(left), abs(right)) / rules.longest_step)
    left, right = left / shrink, right / shrink
    explained = 2 * (left * left_fit + right * right_fit - left * right * lr)
    return explained - left * left * ll - right * right * rr, left, right


@inner_kernel
def _best_cut(
    x: Singles,
    line: int,
    sparse: Sparse,
    j: int,
    node: Sums,
    ranked: bool,
    pulls: Singles,
    shares: Singles,
    total: Singles,
    residual: Singles,
    size: float,
    rules: Rules,
    rng: np.random.Generator,
    left: Singles,
    trials: Floats,
) -> tuple[float, float, float, float, float]:
    """One feature's best gain, with its cut, the two steps and the left child's size.

    A line of `trials` holds the five moments of a cut, its left child's size, and the cut.
    """
    best = (0.0, 0.0, 0.0, 0.0, 0.0)
    low, high = _node_range(x, line, pulls) if line >= 0 else stored_range(sparse, j, total, node)
    if not high > low:
        return best
    # Two neighbouring ranks, as in an indicator column, can be parted in only one way.
    one_way = ranked and high - low == 1
    wanted = 1 if one_way else rules.s_points
    for _ in range(1 if one_way else rules.max_split_attempts):
        for c in range(wanted):
            for k in range(6):
                trials[c, k] = 0.0
            trials[c, 6] = np.float32(low + (high - low) * rng.random())
            if line < 0:
                stored_moments(sparse, j, total, shares[0], residual, node, trials[c])
        for start in range(0, len(total) if line >= 0 else 0, _BLOCK):
            block = left[: min(_BLOCK, len(total) - start)]
            for c in range(wanted):
                trials[c, 5] += _fill_left(x, line, pulls, shares, trials[c, 6], start, block)
                _add_moments(block, total, residual, start, trials[c])
        refused = 0
        for c in range(wanted):
            # Sizes are sums of rounded shares: a child of exactly `min_bucket` must pass.
            if min(trials[c, 5], size - trials[c, 5]) < rules.min_bucket - 1e-3:
                refused += 1
                continue
            gain, left_step, right_step = _solve_children(trials[c], rules)
            if gain > best[0]:
                best = (gain, trials[c, 6], left_step, right_step, trials[c, 5])
        wanted = refused
        if not wanted:
            break
    return best


@inner_kernel
def _keep_side(
    x: Singles, line: int, stride: int, cut: float, right: bool, parent: Singles, child: Singles
) -> None:
    edge = np.float32(cut)
    for s in range(parent.shape[0]):
        values = x[line + s * stride]
        for i in range(parent.shape[1]):
            pull = parent[s, i]
            child[s, i] = pull if (values[i] > edge) == right else _ZERO


@inner_kernel
def _sum_draws(pulls: Singles, shares: Singles, total: Singles, row_share: Singles) -> None:
    each = np.float32(1.0 / pulls.shape[0])
    for s in range(pulls.shape[0]):
        for i in range(pulls.shape[1]):
            share = each if pulls[s, i] > _ZERO else _ZERO
            shares[s, i] = share
            total[0, i] = (total[0, i] if s else _ZERO) + pulls[s, i]
            row_share[0, i] = (row_share[0, i] if s else _ZERO) + share


@lean_kernel
def grow_tree(
    x: Singles,
    line: Ints,
    noisy: Bools,
    sparse: Sparse,
    spare: int,
    first_draw: int,
    pulls: Singles,
    residual: Singles,
    n_rows: float,
    rules: Rules,
    rng: np.random.Generator,
    scratch: Singles,
    trials: Floats,
    split_line: Ints,
    feature: Ints,
    cut: Floats,
    gain: Floats,
    value: Floats,
    size: Floats,
) -> None:
    """Fill one tree's arrays, depth first, using up `residual`.

    `pulls` is levels by draws by rows, with the root's filled in; `scratch` has three more lines
    than there are draws. Below a leaf, nodes repeat its value, have no size and feature -1.
    `split_line` gets the first line of each node's feature.
    """
    n_draws, n = pulls.shape[1], pulls.shape[2]
    shares, left = scratch[:n_draws], scratch[n_draws + 2]
    total, row_share = scratch[n_draws : n_draws + 1], scratch[n_draws + 1 : n_draws + 2]
    sums = Sums(0, 0.0, 0.0, 0.0)

    _sum_draws(pulls[0], shares, total, row_share)
    fit = information = _ZERO
    for i in range(n):
        fit += total[0, i] * residual[i]
        information += total[0, i] * total[0, i]
    root = float(fit / (information + rules.penalty + 1e-30))
    value[0], size[0] = min(max(root, -rules.longest_step), rules.longest_step), n_rows
    for i in range(n):
        residual[i] -= np.float32(value[0]) * total[0, i]

    node = level = 0
    while len(feature):
        best, chosen = (0.0, 0.0, 0.0, 0.0, 0.0), -1
        if size[node] >= max(rules.min_split, 2 * rules.min_bucket) - 1e-3:
            if node:
                parent = (node - 1) // 2
                j = feature[parent]
                at, is_right = split_line[parent] + first_draw * noisy[j], node % 2 == 0
                _keep_side(
                    x, at, int(noisy[j]), cut[parent], is_right, pulls[level - 1], pulls[level]
                )
                _sum_draws(pulls[level], shares, total, row_share)
            if spare < len(x):
                sums = sum_node(total[0], row_share[0], residual)
            for j in range(len(line)):
                # All draws of a row agree on an exact feature, so the row's sums stand for them.
                found = _best_cut(
                    x,
                    line[j] + first_draw * noisy[j],
                    sparse,
                    j,
                    sums,
                    not noisy[j],
                    pulls[level] if noisy[j] else total,
                    shares if noisy[j] else row_share,
                    total[0],
                    residual,
                    size[node],
                    rules,
                    rng,
                    left,
                    trials,
                )
                if found[0] > best[0]:
                    best, chosen = found, j
        feature[node], split_line[node] = chosen, line[max(chosen, 0)]
        if split_line[node] < 0:
            split_line[node] = spare + node
            spell_out(sparse, chosen, x[spare + node])
        gain[node], cut[node], left_step, right_step, left_size = best
        value[2 * node + 1], value[2 * node + 2] = value[node] + left_step, value[node] + right_step
        size[2 * node + 1] = left_size
        size[2 * node + 2] = size[node] - left_size if chosen >= 0 else 0.0
        if chosen >= 0 and node < len(feature) - 1:
            at = split_line[node] + first_draw * noisy[chosen]
            _fill_left(x, at, pulls[level] if noisy[chosen] else total, shares, cut[node], 0, left)
            for i in range(n):
                right = total[0, i] - left[i]
                residual[i] -= np.float32(left_step) * left[i] + np.float32(right_step) * right

        if 2 * node + 1 < len(feature):
            node, level = 2 * node + 1, level + 1
            continue
        while node and node % 2 == 0:
            node, level = (node - 1) // 2, level - 1
        if not node:
            return
        node += 1
