"""The kernel that runs boosting rounds, for both losses."""

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.compiled import kernel
from solvers.gbev.evaluating import apply_trees
from solvers.gbev.growing import Rules, grow_tree
from solvers.gbev.sparse import Singles, Sparse

_ZERO = np.float32(0.0)
_ONE = np.float32(1.0)
_LEAST_VARIANCE = np.float32(1e-4)
_LONGEST_ODDS = np.float32(1e12)


@kernel
def _start_squared_error(
    y: Singles, root_weights: Singles, fit: Singles, pulls: Singles, residual: Singles
) -> None:
    each = np.float32(1.0 / pulls.shape[0])
    for i in range(len(y)):
        residual[i] = root_weights[i] * (y[i] - fit[i])
    for s in range(pulls.shape[0]):
        for i in range(len(y)):
            pulls[s, i] = root_weights[i] * each


@kernel
def _start_likelihood(
    y: Singles,
    root_weights: Singles,
    fit: Singles,
    odds: Singles,
    pulls: Singles,
    residual: Singles,
) -> None:
    """Fisher scoring for a fit that is the mean of the draws' probabilities."""
    each = np.float32(1.0 / pulls.shape[0])
    for i in range(len(y)):
        residual[i] = root_weights[i] / np.sqrt(fit[i] * (_ONE - fit[i]) + _LEAST_VARIANCE)
    for s in range(pulls.shape[0]):
        for i in range(len(y)):
            against = _ONE / (_ONE + odds[s, i])
            pulls[s, i] = residual[i] * each * (odds[s, i] * against) * against
    for i in range(len(y)):
        residual[i] *= y[i] - fit[i]


@kernel
def _add_probabilities(odds: Singles, share: float, fit: Singles) -> None:
    for i in range(len(fit)):
        odds[i] = min(max(odds[i], _ONE / _LONGEST_ODDS), _LONGEST_ODDS)
        fit[i] += np.float32(share) * odds[i] / (_ONE + odds[i])


@kernel
def run_rounds(
    x: Singles,
    line: Ints,
    noisy: Bools,
    sparse: Sparse,
    spare: int,
    jitter: Floats,
    n_draws: int,
    mc: int,
    independent: bool,
    y: Singles,
    root_weights: Singles,
    fit: Singles,
    odds: Singles,
    rules: Rules,
    rng: np.random.Generator,
    feature: Ints,
    cut: Floats,
    gain: Floats,
    value: Floats,
    size: Floats,
    recorded: Bools,
    history: Singles,
) -> None:
    """Grow a tree for each line of `feature`, and copy `fit` to `history` after `recorded` rounds.

    `x` holds `n_draws` draws a row, of which a round takes `mc`. `odds` has a line for each draw
    under the likelihood, and none under squared error. Rows of weight zero are fitted but not used.
    """
    n, n_splits, logistic = len(y), feature.shape[1], len(odds) > 0
    pulls = np.empty((int(np.log2(n_splits + 1.5)), mc, n), np.float32)
    scratch, residual = np.empty((mc + 3, n), np.float32), np.empty(n, np.float32)
    edges, leaves = np.empty((1, n_splits), np.float32), np.empty((1, n_splits + 1), np.float32)
    at, trials = np.zeros(n, np.int32), np.empty((rules.s_points, 7))
    split_line, draw_line = np.empty(n_splits, np.int64), np.empty(n_splits, np.int64)
    nodes = np.arange(n_splits).reshape(1, n_splits)
    n_rows, n_sets, n_recorded = 0.0, n_draws // mc, 0
    for i in range(n):
        n_rows += root_weights[i] > _ZERO

    for t in range(len(feature)):
        chosen = int(rng.random() * n_sets)
        first = chosen * mc
        if logistic:
            _start_likelihood(y, root_weights, fit, odds[first : first + mc], pulls[0], residual)
        else:
            _start_squared_error(y, root_weights, fit, pulls[0], residual)
        grow_tree(
            x, line, noisy, sparse, spare, first, pulls, residual, n_rows, rules, rng, scratch,
            trials, split_line, feature[t], cut[t], gain[t], value[t], size[t],
        )  # fmt: skip

        for k in range(n_splits):
            if feature[t, k] >= 0 and noisy[feature[t, k]]:
                cut[t, k] += jitter[feature[t, k]] * rng.standard_normal()
            edges[0, k] = cut[t, k]
        for k in range(n_splits + 1):
            leaf = value[t, n_splits + k]
            leaves[0, k] = np.exp(leaf) if logistic else leaf / mc
        if logistic:
            # A mean of probabilities is not a sum over trees, so every draw keeps its own odds.
            first, last = 0, n_draws
            for i in range(n):
                fit[i] = _ZERO
        else:
            if independent:
                first = (chosen + 1 + int(rng.random() * (n_sets - 1))) % n_sets * mc
            last = first + mc
        for s in range(first, last):
            for k in range(n_splits):
                draw_line[k] = split_line[k] + s * noisy[max(feature[t, k], 0)]
            target = odds[s] if logistic else fit
            apply_trees(x, draw_line, nodes, edges, leaves, logistic, at, target)
            if logistic:
                _add_probabilities(target, 1.0 / n_draws, fit)

        if recorded[t]:
            for i in range(n):
                history[n_recorded, i] = fit[i]
            n_recorded += 1
