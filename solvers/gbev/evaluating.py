"""Kernels that apply trees to points. Every loop runs along the points, without a branch."""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.compiled import exact_kernel

# Points that go through all trees together, and so stay in the fastest cache.
_BLOCK = 512


@exact_kernel
def apply_trees(
    x: np.ndarray,
    line: Ints,
    feature: Ints,
    cut: np.ndarray,
    leaves: np.ndarray,
    multiply: bool,
    at: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each point's leaves to `out`, or multiply by them. Feature `j` is `x[line[j]]`.

    Each tree is a full heap of at least one split. A node with feature -1 has the same value in all
    leaves below it, so it may read any line. `at` is scratch space. Training calls this in single
    precision, and prediction in double.
    """
    n, (n_trees, n_splits) = len(out), feature.shape
    if n_splits == 1:
        for t in range(n_trees):
            a, edge = np.uint64(line[feature[t, 0]]), cut[t, 0]
            left, right = leaves[t, 0], leaves[t, 1]
            for i in range(n):
                leaf = right if x[a, i] > edge else left
                out[i] = out[i] * leaf if multiply else out[i] + leaf
        return

    # Points are routed to the last two levels, which then take one pass for each three splits.
    first_twig = n_splits // 4
    for t in range(n_trees):
        for node in range(first_twig):
            a, edge = np.uint64(line[feature[t, node]]), cut[t, node]
            here, to_left, to_right = np.int32(node), np.int32(2 * node + 1), np.int32(2 * node + 2)
            for i in range(n):
                child, now = to_right if x[a, i] > edge else to_left, at[i]
                at[i] = child if (node == 0) | (now == here) else now
        for twig in range(first_twig + 1):
            node = first_twig + twig
            a, edge, here = np.uint64(line[feature[t, node]]), cut[t, node], np.int32(node)
            b, left_edge = np.uint64(line[feature[t, 2 * node + 1]]), cut[t, 2 * node + 1]
            c, right_edge = np.uint64(line[feature[t, 2 * node + 2]]), cut[t, 2 * node + 2]
            ll, lr = leaves[t, 4 * twig], leaves[t, 4 * twig + 1]
            rl, rr = leaves[t, 4 * twig + 2], leaves[t, 4 * twig + 3]
            for i in range(n):
                left = lr if x[b, i] > left_edge else ll
                right = rr if x[c, i] > right_edge else rl
                leaf, before = right if x[a, i] > edge else left, out[i]
                after = before * leaf if multiply else before + leaf
                out[i] = after if (node == 0) | (at[i] == here) else before


@exact_kernel
def sum_trees(x: Floats, line: Ints, feature: Ints, cut: Floats, leaves: Floats) -> Floats:
    """The sum of the trees at each point, a column of `x`."""
    n_lines, n = x.shape
    width = min(n, _BLOCK)
    out, block, at = np.zeros(n), np.empty((n_lines, width)), np.zeros(width, np.int32)
    for start in range(0, n, _BLOCK):
        part = out[start : start + _BLOCK]
        for j in range(n_lines):
            for i in range(len(part)):
                block[j, i] = x[j, start + i]
        apply_trees(block, line, feature, cut, leaves, False, at, part)
    return out


@exact_kernel
def add_leaf_steps(points: Floats, line: Ints, cut: Floats, leaves: Floats, steps: Floats) -> None:
    """Add the trees' steps over a grid. Running sums along its two axes give the trees' values.

    `steps` goes by the first axis, the second axis and the row, and `points` has a column for each
    of these in turn. A point is NaN in the lines that it does not set, so it takes both branches.
    A leaf is then a box, and only its corners are touched. `line` is -1 where a node has no split.
    """
    (n_first, n_second, n_rows), n_splits = steps.shape, line.shape[1]
    reach = np.ones((2 * n_splits + 1, points.shape[1]))
    is_live = np.ones(len(reach), np.bool_)
    edges, signs = np.empty(n_second, np.int64), np.empty(n_second)
    for t in range(len(line)):
        for node in range(len(reach)):
            splits = is_live[node] and node < n_splits and line[t, node] >= 0
            if node < n_splits:
                is_live[2 * node + 1] = is_live[2 * node + 2] = splits
            if splits:
                x, edge = points[line[t, node]], cut[t, node]
                here, left, right = reach[node], reach[2 * node + 1], reach[2 * node + 2]
                for i in range(len(x)):
                    left[i] = here[i] * (not x[i] > edge)
                    right[i] = here[i] * (not x[i] <= edge)
            elif is_live[node]:
                leaf, here = node, reach[node]
                while leaf < n_splits:
                    leaf = 2 * leaf + 1
                n_edges, before = 0, 0.0
                for j in range(n_second):
                    edges[n_edges], signs[n_edges] = j, here[n_first + j] - before
                    n_edges, before = n_edges + (signs[n_edges] != 0), here[n_first + j]
                inside, before = here[n_first + n_second :], 0.0
                for i in range(n_first):
                    for at in range(n_edges if here[i] != before else 0):
                        height = leaves[t, leaf - n_splits] * (here[i] - before) * signs[at]
                        corner = steps[i, edges[at]]
                        for row in range(n_rows):
                            corner[row] += height * inside[row]
                    before = here[i]
