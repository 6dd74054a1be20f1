"""One tree against a plain numpy version."""

import numpy as np
import pytest

from solvers.gbev import Data, Measurements, choose_settings, fit_gbev
from solvers.gbev.evaluating import sum_trees
from solvers.gbev.growing import Rules, grow_tree
from solvers.gbev.sparse import Sparse


def plain_tree(x, y, weights, rules, depth, rng):
    """`x` is features by draws by rows. Gives each node's value, size, feature and cut."""
    nodes, residual = {}, y.copy()

    def best_split(inside, value):
        best = None
        target = residual + value * inside.mean(axis=0)
        for j, draws in enumerate(x):
            for _ in range(rules.s_points):
                for _ in range(rules.max_split_attempts):
                    cut = np.float32(rng.uniform(draws[inside].min(), draws[inside].max()))
                    sides = inside & (draws <= cut), inside & (draws > cut)
                    p = np.column_stack([side.mean(axis=0) for side in sides])
                    if p.sum(axis=0).min() >= rules.min_bucket:
                        break
                else:
                    continue
                normal = (p.T * weights) @ p + rules.penalty * np.eye(2)
                values = np.linalg.solve(normal, (p.T * weights) @ target + rules.penalty * value)
                left_over = target - p @ values
                if best is None or weights @ left_over**2 < weights @ best[0] ** 2:
                    best = left_over, j, cut, sides, values
        return best

    def grow(node, inside, value, level):
        size = inside.mean(axis=0).sum()
        nodes[node] = value, size, -1, 0
        may_split = level < depth and size >= max(rules.min_split, 2 * rules.min_bucket)
        if may_split and (best := best_split(inside, value)):
            residual[:], j, cut, sides, values = best
            nodes[node] = value, size, j, cut
            grow(2 * node + 1, sides[0], values[0], level + 1)
            grow(2 * node + 2, sides[1], values[1], level + 1)

    root = weights @ y / (weights.sum() + rules.penalty)
    residual -= root
    grow(0, np.ones(x.shape[1:], bool), root, 1)
    return nodes


@pytest.mark.parametrize(("mc", "depth", "penalty"), [(1, 2, 0.0), (2, 4, 50.0), (5, 5, 3000.0)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("held_sparse", [False, True])
def test_a_tree_matches_the_plain_version(mc, depth, penalty, seed, held_sparse):
    rng, n = np.random.default_rng(seed), 1500
    x = rng.random((3, 1, n)) + 0.3 * rng.random((3, mc, n))
    zero = [0, 600, n][seed]
    x[2] = np.where(rng.random(n) < 0.6, zero, rng.permutation(n))
    x = x.astype(np.float32)
    y = 1 + np.sin(5 * x[0, 0]) * x[1, 0] + x[2, 0] / n + 0.1 * rng.standard_normal(n)
    weights = rng.uniform(0.5, 1.5, n)
    # With attempts to spare, both versions use up the same random numbers.
    rules = Rules(penalty, np.inf, 150.0, 40.0, 4, 100)
    expected = plain_tree(x.astype(float), y, weights, rules, depth, np.random.default_rng(seed))

    splits = 2 ** (depth - 1) - 1
    feature, cut, gain = np.empty(splits, np.int64), np.empty(splits), np.empty(splits)
    value, size = np.empty((2, 2 * splits + 1))
    pulls = np.tile(np.sqrt(weights) / mc, (depth - 1, mc, 1)).astype(np.float32)
    lines = np.vstack([x.reshape(-1, n), np.zeros((splits, n), np.float32)])
    line, stored = np.array([0, mc, -1 if held_sparse else 2 * mc]), np.flatnonzero(x[2, 0] != zero)
    starts = np.array([0, 0, 0, len(stored)], np.uint64)
    sparse = Sparse(starts, stored.astype(np.uint32), x[2, 0, stored], np.full(3, zero, np.float32))
    grow_tree(
        lines, line, np.array([True, True, False]), sparse, 3 * mc, 0, pulls,
        (np.sqrt(weights) * y).astype(np.float32), float(n), rules, np.random.default_rng(seed),
        np.empty((mc + 3, n), np.float32), np.empty((4, 7)), np.empty(splits, np.int64),
        feature, cut, gain, value, size,
    )  # fmt: skip
    assert np.flatnonzero(size).tolist() == sorted(expected)
    for node, (its_value, its_size, its_feature, its_cut) in expected.items():
        assert (value[node], size[node]) == pytest.approx((its_value, its_size), rel=1e-4)
        if node < splits:
            assert (feature[node], cut[node]) == pytest.approx((its_feature, its_cut))


@pytest.mark.parametrize("depth", [2, 3, 4, 6])
def test_summed_trees_match_a_walk_down_each(depth):
    rng, splits = np.random.default_rng(depth), 2 ** (depth - 1) - 1
    x, feature = rng.random((4, 700)), rng.integers(0, 4, (9, splits))
    cut, leaves = rng.random((9, splits)), rng.random((9, splits + 1))
    expected = np.zeros(700)
    for t in range(9):
        node = np.zeros(700, int)
        for _ in range(depth - 1):
            node = 2 * node + 1 + (x[feature[t, node], np.arange(700)] > cut[t, node])
        expected += leaves[t, node - splits]
    assert sum_trees(x, np.arange(4), feature, cut, leaves) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["L2", "logLike"])
def test_without_error_a_stump_is_that_of_ordinary_boosting(method):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 400).astype(float)
    y, weights = (rng.random(400) < 0.2 + 0.3 * x).astype(float), rng.uniform(0.5, 2, 400)
    data = Data(Measurements.single(x[:, None]), np.empty((400, 0)), y, weights)
    settings = choose_settings(method, y, 1, nboost=1, lambda_=500.0)
    model = fit_gbev(data, np.zeros((1, 1)), settings).model

    # R's step, on the scale of the response.
    mean, w = np.average(y, weights=weights), weights / weights.mean()
    p = np.stack([x == 0, x == 1]) / (mean * (1 - mean) if method == "logLike" else 1)
    steps = p @ (w * (y - mean)) / (p**2 @ w + 400 * 500)
    fitted = model.predict_observed(Measurements.single(np.array([[0.0], [1]])), np.empty((2, 0)))
    assert fitted - mean == pytest.approx(steps, rel=1e-4 if method == "L2" else 0.03)
