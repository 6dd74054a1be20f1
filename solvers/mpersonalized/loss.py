"""The weighted least-squares loss that contrasts define, on standardised columns."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Bools, Floats
from solvers.mpersonalized.trial import Trial

# A column whose spread is below this share of its size is constant but for rounding.
_ROUNDING = 1e-13
# Gram matrices are padded to a multiple of this, the step of the vectorised loops.
_LANES = 8


@dataclass(frozen=True)
class Loss:
    """The loss of K rules with their intercepts profiled out, laid out as `descent` describes."""

    columns: Floats
    edges: np.ndarray
    is_gram: bool
    state_at_zero: Floats
    # Features by rules.
    curvature: Floats
    centres: Floats
    # By rule: the weighted share of positive contrasts, and the number of rows.
    levels: Floats
    sizes: Floats
    # By feature. Infinite for a constant column, whose coefficient is then zero.
    scales: Floats

    def gradient(self, state: Floats) -> Floats:
        """Features by rules."""
        if self.is_gram:
            return state.reshape(len(self.levels), -1)[:, : len(self.scales)].T
        return np.column_stack([self.columns[:, own] @ state[own] for own in self.stretches()])

    def stretches(self) -> list[slice]:
        """Each rule's part of the state."""
        return list(map(slice, self.edges[:-1].tolist(), self.edges[1:].tolist()))


def loss_weights(contrasts: Floats, row_weights: Floats) -> Floats:
    """One task's weights in the loss: they sum to 1, or are all 0."""
    sizes = np.abs(contrasts) * row_weights
    return sizes / (sizes.sum() or 1.0)


def task_loss(scores: Floats, contrasts: Floats, row_weights: Floats) -> Floats:
    """One task's loss at each point. `scores` is rows by points."""
    return loss_weights(contrasts, row_weights) @ (scores - (contrasts > 0)[:, None]) ** 2 / 2


def build_loss(
    trial: Trial, x: Floats, contrasts: Floats, training: Bools, single_rule: bool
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
    is_gram = bool(n_features <= 1.5 * counts.mean())
    lengths = np.full(n_rules, -(-n_features // _LANES) * _LANES) if is_gram else counts
    edges = np.concatenate([[0], np.cumsum(lengths)])
    columns, state = np.zeros((n_features, edges[-1])), np.zeros(edges[-1])
    curvature, centres = np.zeros((2, n_features, n_rules))
    levels = np.full(n_rules, 0.5)

    for k, (rows, w, w_positive) in enumerate(parts):
        if not counts[k]:
            centres[:, k] = row_weights @ x / row_weights.sum()
            continue
        kept = np.flatnonzero(w)
        levels[k] = w_positive.sum() / w.sum()
        root = np.sqrt(w[kept])
        residual = root * (levels[k] - w_positive[kept] / w[kept])
        block, centres[:, k], squares = _centred(x[rows], kept, w[kept])
        factors = (squares > 0) / scales
        curvature[:, k] = squares * factors**2
        start = edges[k]
        if is_gram:
            columns[:, start : start + n_features] = block @ block.T * np.outer(factors, factors)
            state[start : start + n_features] = block @ residual * factors
        else:
            np.multiply(block, factors[:, None], out=columns[:, start : edges[k + 1]])
            state[start : edges[k + 1]] = residual

    sizes = np.array([max(np.count_nonzero(training[rows]), 1.0) for rows, _, _ in parts], float)
    return Loss(
        columns, edges.astype(np.uint64), is_gram, state, curvature, centres, levels, sizes, scales
    )


def _centred(x: Floats, kept: np.ndarray, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The kept rows, transposed, centred and times root weights; their means; their squares."""
    block = x.T[:, kept]
    # Measuring from the first row makes a constant column exactly zero.
    origin = block[:, 0].copy()
    block -= origin[:, None]
    means = block @ weights / weights.sum()
    block -= means[:, None]
    block *= np.sqrt(weights)
    squares = np.einsum("ji,ji->j", block, block)
    squares[squares <= weights.sum() * (_ROUNDING * origin) ** 2] = 0
    return block, origin + means, squares


def _pooled_scales(x: Floats, groups: list[slice], weights: Floats) -> Floats:
    """Each column's standard deviation within `groups`, with n - 1 degrees of freedom in each."""
    squares, freedom = np.zeros(x.shape[1]), 0
    weights = weights * (np.count_nonzero(weights) / weights.sum())
    for rows in groups:
        kept = np.flatnonzero(weights[rows])
        if len(kept):
            squares += _centred(x[rows], kept, weights[rows][kept])[2]
            freedom += len(kept) - 1
    return np.where(squares > 0, np.sqrt(squares / max(freedom, 1)), np.inf)
