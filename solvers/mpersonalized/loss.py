"""The weighted least-squares loss that contrasts define, on standardised columns."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Bools, ByRows, Floats, Ints
from solvers.centring import centred
from solvers.mpersonalized.descent import DENSE_ROWS, GRAM, SPARSE_ROWS, Columns, fill_gradient
from solvers.mpersonalized.trial import Trial

# Gram matrices are padded to a multiple of this, the step of the vectorised loops.
_LANES = 8
# A Gram matrix pays while it has at most this many entries for each value in its rule's rows.
_GRAM_RATIO, _SPARSE_GRAM_RATIO = 1.5, 3.0


@dataclass(frozen=True)
class Loss:
    """The loss of K rules with their intercepts profiled out, laid out as `descent` describes."""

    columns: Columns
    state_at_zero: Floats
    # Features by rules.
    curvature: Floats
    centres: Floats
    # By rule: the weighted share of positive contrasts, and the number of rows.
    levels: Floats
    sizes: Floats
    # By feature. Infinite for a constant column, whose coefficient is then zero.
    scales: Floats
    # By rule with sparse rows: the `unit` of its `Centred` columns.
    units: dict[int, Floats]

    def gradient(self, state: Floats) -> Floats:
        """Features by rules."""
        gradient = np.empty(self.curvature.shape)
        fill_gradient(self.columns, state, gradient)
        return gradient


def loss_weights(contrasts: Floats, row_weights: Floats) -> Floats:
    """One task's weights in the loss: they sum to 1, or are all 0."""
    sizes = np.abs(contrasts) * row_weights
    return sizes / (sizes.sum() or 1.0)


def task_loss(scores: Floats, contrasts: Floats, row_weights: Floats) -> Floats:
    """One task's loss at each point. `scores` is rows by points."""
    return loss_weights(contrasts, row_weights) @ (scores - (contrasts > 0)[:, None]) ** 2 / 2


def build_loss(
    trial: Trial, x: ByRows, contrasts: Floats, training: Bools, single_rule: bool
) -> Loss:
    """The loss on the `training` rows. `x` has no missing values; `contrasts` is shaped as y."""
    row_weights = trial.weights * training
    weights = np.empty_like(contrasts)
    for task in trial.tasks:
        own, importance = (task.rows, task.outcome), trial.importance(task, single_rule)
        weights[own] = importance * loss_weights(contrasts[own], row_weights[task.rows])
    positive = weights * (contrasts > 0)
    if single_rule:
        # A row's squared errors over its outcomes are, up to a constant, one about their mean.
        groups = [slice(None)]
        parts = [(groups[0], weights.sum(axis=1), positive.sum(axis=1))]
    else:
        groups = trial.studies
        parts = [(rows, weights[rows, k], positive[rows, k]) for _, rows, k in trial.tasks]

    scales = _pooled_scales(x, groups, row_weights)
    n_features, n_rules = x.shape[1], len(parts)
    counts = np.array([np.count_nonzero(w) for _, w, _ in parts])
    columns = _empty_columns(x, [rows for rows, _, _ in parts], counts)
    edges, state = columns.edges.tolist(), np.zeros(columns.edges[-1])
    curvature, centres = np.zeros((2, n_features, n_rules))
    levels, n_stored, units = np.full(n_rules, 0.5), 0, {}

    for k, (rows, w, w_positive) in enumerate(parts):
        if not counts[k]:
            centres[:, k] = row_weights @ x / row_weights.sum()
            continue
        kept = np.flatnonzero(w)
        levels[k] = w_positive.sum() / w.sum()
        residual = np.sqrt(w[kept]) * (levels[k] - w_positive[kept] / w[kept])
        block = centred(x[rows], kept, w[kept])
        factors = (block.squares > 0) / scales
        centres[:, k], curvature[:, k] = block.means, block.squares * factors**2
        values, start = block.values, edges[k]
        if columns.layout == GRAM:
            span = slice(start, start + n_features)
            np.multiply(block.gram(), np.outer(factors, factors), out=columns.dense[:, span])
            state[span] = block.products(residual) * factors
            continue
        state[start : start + counts[k]] = residual
        if isinstance(values, np.ndarray):
            np.multiply(values.T, factors[:, None], out=columns.dense[:, start : edges[k + 1]])
        else:
            span = slice(n_stored, n_stored + values.nnz)
            columns.stored[span] = values.data * np.repeat(factors, np.diff(values.indptr))
            columns.places[span] = start + values.indices
            columns.starts[k] = n_stored + values.indptr.astype(np.int64)
            columns.offsets[k], units[k] = block.offsets * factors, block.unit
            n_stored = span.stop

    sizes = np.array([max(np.count_nonzero(training[rows]), 1.0) for rows, _, _ in parts], float)
    return Loss(columns, state, curvature, centres, levels, sizes, scales, units)


def _empty_columns(x: ByRows, rule_rows: list[slice], counts: Ints) -> Columns:
    """Room for the rules' columns in the quickest layout. Each rule uses `counts` of its rows."""
    n_rules, n_features = len(counts), x.shape[1]
    if isinstance(x, np.ndarray):
        layout, n_values, ratio = DENSE_ROWS, n_features * counts.sum(), _GRAM_RATIO
    else:
        by_row = np.diff(x.indptr)
        n_values = sum(int(by_row[rows].sum()) for rows in rule_rows)
        layout, ratio = SPARSE_ROWS, _SPARSE_GRAM_RATIO
    sparse = layout == SPARSE_ROWS
    lengths = counts + sparse
    if n_rules * n_features**2 <= ratio * n_values:
        layout, sparse, lengths = GRAM, False, np.full(n_rules, -(-n_features // _LANES) * _LANES)
    edges = np.concatenate([[0], np.cumsum(lengths)])
    return Columns(
        layout,
        edges.astype(np.uint64),
        np.zeros((0 if sparse else n_features, edges[-1])),
        np.zeros((n_rules * sparse, n_features + 1), np.uint64),
        np.zeros(n_values * sparse, np.uint32),
        np.zeros(n_values * sparse),
        np.zeros((n_rules * sparse, n_features)),
    )


def _pooled_scales(x: ByRows, groups: list[slice], weights: Floats) -> Floats:
    """Each column's standard deviation within `groups`, with n - 1 degrees of freedom in each."""
    squares, freedom = np.zeros(x.shape[1]), 0
    weights = weights * (np.count_nonzero(weights) / weights.sum())
    for rows in groups:
        kept = np.flatnonzero(weights[rows])
        if len(kept):
            squares += centred(x[rows], kept, weights[rows][kept]).squares
            freedom += len(kept) - 1
    return np.where(squares > 0, np.sqrt(squares / max(freedom, 1)), np.inf)
