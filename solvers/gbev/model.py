"""A fitted sum of trees, and what it predicts from true or from noisy inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import expit

from solvers.arrays import Floats, Ints
from solvers.gbev.evaluating import apply_trees
from solvers.gbev.measurements import Measurements
from solvers.gbev.posterior import Conditioner, Mixture, Posterior
from solvers.threads import parallel_map

ALL_TREES = slice(None)
# Points that go through all trees together, and so stay in the fastest cache.
_BLOCK = 512
_BLOCKS_A_TASK = 32


@dataclass(frozen=True)
class Trees:
    """A line for each tree, laid out as a full heap: node `k` has children `2k + 1` and `2k + 2`.

    `feature`, `cut` and `gain` cover the nodes that could split; feature -1 means that one did not.
    Values above the cut go right. `value` and `size` cover all nodes.
    """

    feature: Ints
    cut: Floats
    gain: Floats
    value: Floats
    size: Floats

    def __len__(self) -> int:
        return len(self.feature)


@dataclass(frozen=True)
class Model:
    """F(x) = `intercept` + the trees, on the logit scale if `logistic`.

    Its columns are the noisy ones, then the exact ones. `fills` stand in for missing exact values,
    and `points` are where the mean over X given W is taken.
    """

    logistic: bool
    intercept: float
    trees: Trees
    sigma_me: Floats
    mixture: Mixture
    fills: Floats
    points: Ints

    def predict_true(self, true: Floats, exact: Floats, trees: slice = ALL_TREES) -> Floats:
        """The mean or probability at known true values."""
        x = np.hstack([true, self.filled(exact)])
        return self.mean_over(len(x), 1, lambda rows: x[rows, self.used].T, trees)

    def predict_observed(
        self, measured: Measurements, exact: Floats, trees: slice = ALL_TREES
    ) -> Floats:
        """The mean of `predict_true` over X given the measurements."""
        if not (self.sigma_me.any() and len(exact)):
            return self.predict_true(measured.values, exact, trees)
        exact, d = self.filled(exact), len(self.sigma_me)
        posterior = self.posterior(measured, exact)
        noisy, others = self.used[self.used < d], self.used[self.used >= d] - d

        def points_of(rows: slice) -> Floats:
            draws = posterior.draws(self.points, rows)
            x = np.empty((len(self.used), *draws.shape[1:]))
            x[: len(noisy)] = draws[noisy]
            x[len(noisy) :] = exact[rows, others].T[:, :, None]
            return x

        return self.mean_over(len(exact), self.points.shape[1], points_of, trees)

    def posterior(self, measured: Measurements, exact: Floats) -> Posterior:
        """X given the measurements and the exact features, none of them missing."""
        conditioner = self._conditioner(measured.error_shares.tobytes())
        return conditioner(measured.values, exact[:, self.mixture.covariates], measured.pattern)

    def filled(self, exact: Floats) -> Floats:
        """`exact` with the training means in place of missing values."""
        missing = np.isnan(exact)
        return np.where(missing, self.fills, exact) if missing.any() else exact

    def importance(self, trees: slice = ALL_TREES) -> Floats:
        """How far each column's splits lowered the training loss."""
        feature, gain = self.trees.feature[trees], self.trees.gain[trees]
        split = feature >= 0
        return np.bincount(feature[split], gain[split], len(self._lines)).astype(float)

    def mean_over(
        self, count: int, points_each: int, points_of: Callable[[slice], Floats], trees: slice
    ) -> Floats:
        """For each of `count` items, the mean response over its points.

        `points_of` gives the `used` columns by some items by their points. The intercept goes with
        the first tree, so that sums over ranges of trees add up.
        """
        arrays = self.trees.feature[trees], self.trees.cut[trees], self._leaves[trees]
        intercept = 0.0 if trees.start else self.intercept
        step, out = max(1, _BLOCK // points_each), np.empty(count)

        def run(first: int) -> None:
            for start in range(first, min(count, first + step * _BLOCKS_A_TASK), step):
                rows = slice(start, start + step)
                x = np.ascontiguousarray(points_of(rows)).reshape(len(self.used), -1)
                total, at = np.full(x.shape[1], intercept), np.empty(x.shape[1], np.int32)
                apply_trees(x, self._lines, *arrays, False, at, total)
                response = expit(total) if self.logistic else total
                out[rows] = response.reshape(-1, points_each).sum(axis=1) / points_each

        parallel_map(run, range(0, count, step * _BLOCKS_A_TASK))
        return out

    @cached_property
    def used(self) -> Ints:
        """The columns that some tree splits on, and always the first."""
        return np.union1d(np.maximum(self.trees.feature, 0), [0])

    @cached_property
    def _lines(self) -> Ints:
        lines = np.zeros(len(self.sigma_me) + len(self.fills), np.int64)
        lines[self.used] = np.arange(len(self.used))
        return lines

    @cached_property
    def _leaves(self) -> Floats:
        return np.ascontiguousarray(self.trees.value[:, self.trees.feature.shape[1] :])

    @cached_property
    def _conditioner(self) -> Callable[[bytes], Conditioner]:
        """By the bytes of the error shares, since its matrix algebra costs more than one row does."""
        mixture, sigma_me = self.mixture, self.sigma_me

        @lru_cache(maxsize=8)
        def build(shares: bytes) -> Conditioner:
            return Conditioner(
                mixture, np.frombuffer(shares).reshape(-1, *sigma_me.shape) * sigma_me
            )

        return build
