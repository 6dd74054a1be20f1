"""Noisy measurements, and their error covariance from replicates or validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.errors import InvalidProblem

FEWEST_CHECKED_ROWS = 5


@dataclass(frozen=True)
class Measurements:
    """Rows by noisy columns of `values`, each the true value plus error.

    Rows differ in how well they are measured: a row's error covariance is that of one measurement
    times `error_shares[pattern]`, entry by entry.
    """

    values: Floats
    pattern: Ints
    error_shares: Floats

    @classmethod
    def single(cls, values: Floats) -> "Measurements":
        """One measurement of each column."""
        n, d = values.shape
        return cls(values, np.zeros(n, np.int64), np.ones((1, d, d)))

    @classmethod
    def averaged(cls, replicates: Sequence[Floats]) -> "Measurements":
        """The means of each column's replicates: rows by occasions, NaN where none was taken."""
        stacked = _stacked(replicates)
        taken = ~np.isnan(stacked)
        kinds, pattern = _distinct_rows(taken)
        counts = kinds.sum(axis=2)
        shares = (kinds @ kinds.mT) / (counts[:, :, None] * counts[:, None, :])
        return cls(np.where(taken, stacked, 0).sum(axis=2) / counts[pattern], pattern, shares)

    @classmethod
    def validated(cls, values: Floats, truth: Floats) -> "Measurements":
        """The true value where it is known, and one measurement elsewhere."""
        unknown = np.isnan(truth)
        kinds, pattern = _distinct_rows(unknown)
        return cls(np.where(unknown, values, truth), pattern, kinds[:, :, None] * kinds[:, None, :])

    def subset(self, rows: Ints) -> "Measurements":
        return Measurements(self.values[rows], self.pattern[rows], self.error_shares)


@dataclass(frozen=True)
class Calibration:
    """A measurement is `intercept` + `slope` * the true value + error, column by column."""

    intercept: Floats
    slope: Floats

    def corrected(self, values: Floats) -> Floats:
        """Measurements on the scale of the true values."""
        return (values - self.intercept) / self.slope


def replicate_covariance(replicates: Sequence[Floats], names: Sequence[str]) -> Floats:
    """The error covariance of one measurement, from the spread within rows.

    Replicates at the same place in their lists were taken together, so their errors may correlate.
    """
    stacked = _stacked(replicates)
    covariance = np.zeros((len(names), len(names)))
    for j, m in combinations_with_replacement(range(len(names)), 2):
        pair = stacked[:, [j, m]]
        both = ~np.isnan(pair).any(axis=1, keepdims=True)
        counts = both.sum(axis=2, keepdims=True)
        means = np.where(both, pair, 0).sum(axis=2, keepdims=True) / np.maximum(counts, 1)
        gaps = np.where(both, pair - means, 0)
        repeated = int((counts > 1).sum())
        if repeated >= FEWEST_CHECKED_ROWS:
            freedom = np.maximum(counts - 1, 0).sum()
            covariance[j, m] = covariance[m, j] = (gaps[:, 0] * gaps[:, 1]).sum() / freedom
        elif j == m:
            raise InvalidProblem(
                f"Estimating the error of '{names[j]}' takes {FEWEST_CHECKED_ROWS} rows with two "
                f"or more replicates, and there are {repeated}. Add some, or give `sigma_me`.",
                "error_model.replicates",
            )
    return _nearest_covariance(covariance)


def calibrate(values: Floats, truth: Floats, names: Sequence[str]) -> tuple[Calibration, Floats]:
    """How measurements relate to the truth, and the error covariance of the corrected values."""
    lines = [_line(w, x, name) for w, x, name in zip(values.T, truth.T, names, strict=True)]
    intercept, slope, n_fitted = np.array(lines).T.copy()
    calibration = Calibration(intercept, slope)
    known = ~np.isnan(truth)
    errors = np.where(known, calibration.corrected(values) - truth, 0)
    together = known.T.astype(float) @ known
    freedom = np.where(together >= FEWEST_CHECKED_ROWS, together - np.diag(n_fitted), np.inf)
    return calibration, _nearest_covariance(errors.T @ errors / freedom)


def _line(measured: Floats, truth: Floats, name: str) -> tuple[float, float, int]:
    """No bias, a constant one, or a line, as BIC prefers: intercept, slope and terms fitted."""
    known = ~np.isnan(truth)
    w, x, n = measured[known], truth[known], int(known.sum())
    if n < FEWEST_CHECKED_ROWS:
        raise InvalidProblem(
            f"Estimating the error of '{name}' takes {FEWEST_CHECKED_ROWS} rows with its true "
            f"value, and there are {n}. Add some, or give `sigma_me`.",
            "error_model.validation",
        )
    lines = [(0.0, 1.0, 0), (float(np.mean(w - x)), 1.0, 1)]
    if np.ptp(x) > 0:
        slope = float((x - x.mean()) @ (w - w.mean()) / (n * x.var()))
        lines.append((float(w.mean() - slope * x.mean()), slope, 2))
    scores = [np.mean((w - a - b * x) ** 2) * n ** (terms / n) for a, b, terms in lines]
    intercept, slope, terms = lines[int(np.argmin(scores))]
    if terms == 2 and slope**2 * x.var() * (n - 2) <= 4 * np.var(w - slope * x):
        raise InvalidProblem(
            f"On the {n} validation rows '{name}' shows no relation to its true value. Check that "
            "each key is a measured column and each value the column of its true values.",
            "error_model.validation",
        )
    return intercept, slope, terms


def _stacked(replicates: Sequence[Floats]) -> Floats:
    shape = len(replicates[0]), len(replicates), max(block.shape[1] for block in replicates)
    stacked = np.full(shape, np.nan)
    for j, block in enumerate(replicates):
        stacked[:, j, : block.shape[1]] = block
    return stacked


def _distinct_rows(flags: np.ndarray) -> tuple[Floats, Ints]:
    if (flags == flags[:1]).all():
        return flags[:1].astype(float), np.zeros(len(flags), np.int64)
    packed = np.ascontiguousarray(np.packbits(flags.reshape(len(flags), -1), axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    return flags[first].astype(float), pattern


def _nearest_covariance(matrix: Floats) -> Floats:
    """Entries estimated on different rows can contradict each other: shrink the correlations."""
    spread = np.sqrt(np.diag(matrix))
    safe = np.where(spread > 0, spread, 1)
    excess = max(0.0, -np.linalg.eigvalsh(matrix / np.outer(safe, safe))[0])
    return (matrix + excess * np.diag(spread**2)) / (1 + excess)
