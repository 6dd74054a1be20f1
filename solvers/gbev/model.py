"""A fitted sum of trees, and what it predicts from true or from noisy inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce

import numpy as np
from scipy.special import expit

from solvers.arrays import Floats, Ints, Matrix, as_dense, by_rows
from solvers.gbev.evaluating import sum_trees
from solvers.gbev.measurements import Measurements
from solvers.gbev.posterior import POINT_BITS, Conditioner, Mixture, Posterior
from solvers.imputation import filled, has_missing
from solvers.threads import parallel_map

ALL_TREES = slice(None)
PREDICTION_POINTS = 256
_MOST_POINTS_A_TASK = 16_384
_MOST_VALUES_A_TASK = 1_000_000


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

    @property
    def n_columns(self) -> int:
        return len(self.sigma_me) + len(self.fills)

    def check(self) -> None:
        """Raise `ValueError` unless the kernels can trust these arrays, as after reading a file."""
        trees, mixture = self.trees, self.mixture
        (count, splits), d, k = trees.feature.shape, len(self.sigma_me), len(mixture.p_comp)
        n_covariates, nodes = len(mixture.covariates), (count, 2 * splits + 1)
        numbers = [
            *((array, (count, splits)) for array in (trees.cut, trees.gain)),
            *((array, nodes) for array in (trees.value, trees.size)),
            (self.sigma_me, (d, d)),
            (self.fills, (len(self.fills),)),
            (mixture.p_comp, (k,)),
            (mixture.mu, (k, d)),
            (mixture.sigma_x, (k, d, d)),
            (mixture.slopes, (n_covariates, d if n_covariates else mixture.slopes.shape[1])),
        ]
        indexes = [
            (trees.feature, (count, splits), -1, self.n_columns),
            (mixture.covariates, (n_covariates,), 0, len(self.fills)),
            (self.points, (d + 1, PREDICTION_POINTS), 0, 2**POINT_BITS),
        ]
        if not (count and splits and d and k) or splits & (splits + 1):
            raise ValueError("the model is empty, or its trees are not full")
        for array, shape in numbers:
            if array.dtype != float or array.shape != shape or not np.isfinite(array).all():
                raise ValueError("an array of numbers is malformed")
        for index, shape, low, high in indexes:
            outside = (index < low) | (index >= high)
            if index.dtype != np.int64 or index.shape != shape or outside.any():
                raise ValueError("an array of indexes is malformed")
        variances = np.einsum("kjj->kj", np.concatenate([mixture.sigma_x, self.sigma_me[None]]))
        if min(variances.min(), mixture.p_comp.min()) < 0:
            raise ValueError("a variance or a share is negative")
        with np.errstate(all="ignore"):
            row = Measurements.single(mixture.mu[:1])
            answer = self.predict_observed(row, self.fills[None])
        if not np.isfinite(answer).all():
            raise ValueError("the model cannot predict")

    def predict_true(self, true: Floats, exact: Matrix, trees: slice = ALL_TREES) -> Floats:
        """The mean or probability at known true values."""
        return self._mean_given(exact, 1, lambda rows: true[rows].T[:, :, None], trees)

    def predict_observed(
        self, measured: Measurements, exact: Matrix, trees: slice = ALL_TREES
    ) -> Floats:
        """The mean of `predict_true` over X given the measurements."""
        if not (self.sigma_me.any() and exact.shape[0]):
            return self.predict_true(measured.values, exact, trees)
        draws = partial(self.posterior(measured, exact).draws, self.points)
        return self._mean_given(exact, self.points.shape[1], draws, trees)

    def posterior(self, measured: Measurements, exact: Matrix) -> Posterior:
        """X given the measurements and the exact features."""
        conditioner = self._conditioner(measured.error_shares.tobytes())
        covariates = as_dense(self.filled(exact, self.mixture.covariates))
        return conditioner(measured.values, covariates, measured.pattern)

    def filled(self, exact: Matrix, columns: Ints | slice) -> Matrix:
        """Some columns of `exact`, with the training means in place of missing values."""
        x = exact[:, columns]
        return filled(x, self.fills[columns]) if has_missing(x) else x

    def _mean_given(
        self, exact: Matrix, n_draws: int, draws_of: Callable[[slice], Floats], trees: slice
    ) -> Floats:
        """`draws_of` gives the noisy columns by some rows by their draws."""
        d = len(self.sigma_me)
        noisy = self.used[self.used < d]
        others = by_rows(self.filled(exact, self.used[len(noisy) :] - d))

        summed = self._summer(*trees.indices(len(self.trees))[:2])
        n_points = min(_MOST_POINTS_A_TASK, _MOST_VALUES_A_TASK // len(self.used))
        step, out = max(1, n_points // n_draws), np.empty(exact.shape[0])

        def run(start: int) -> None:
            rows = slice(start, start + step)
            draws = draws_of(rows)
            x = np.empty((len(self.used), *draws.shape[1:]))
            x[: len(noisy)] = draws[noisy]
            x[len(noisy) :] = as_dense(others[rows]).T[:, :, None]
            response = self.response(summed(x.reshape(len(x), -1)), trees)
            out[rows] = response.reshape(-1, n_draws).sum(axis=1) / n_draws

        parallel_map(run, range(0, len(out), step))
        return out

    def response(self, sums: Floats, trees: slice) -> Floats:
        """The mean or probability, from the `sums` of those trees.

        The intercept goes with the first tree, so that sums over ranges of trees add up.
        """
        link = sums + (0.0 if trees.start else self.intercept)
        return expit(link) if self.logistic else link

    def importance(self, trees: slice = ALL_TREES) -> Floats:
        """How far each column's splits lowered the training loss."""
        feature, gain = self.trees.feature[trees], self.trees.gain[trees]
        split = feature >= 0
        return np.bincount(feature[split], gain[split], self.n_columns).astype(float)

    @cached_property
    def used(self) -> Ints:
        """The columns that some tree splits on, and always the first."""
        return np.union1d(np.maximum(self.trees.feature, 0), [0])

    @cached_property
    def _summer(self) -> Callable[[int, int], Callable[[Floats], Floats]]:
        """By range of trees, a function that sums them at points, given the `used` columns."""
        trees, used = self.trees, self.used
        lines = np.zeros(self.n_columns, np.int64)
        lines[used] = np.arange(len(used))

        @lru_cache(maxsize=4)
        def build(start: int, stop: int) -> Callable[[Floats], Floats]:
            feature, cut = trees.feature[start:stop], trees.cut[start:stop]
            leaves = np.ascontiguousarray(trees.value[start:stop, feature.shape[1] :])
            if feature.shape[1] == 1:
                return _summed_stumps(lines[feature[:, 0]], cut[:, 0], leaves)
            return lambda x: sum_trees(x, lines, feature, cut, leaves)

        return build

    @cached_property
    def _conditioner(self) -> Callable[[bytes], Conditioner]:
        """By the bytes of the error shares, since making one costs more than a row does."""
        mixture, sigma_me = self.mixture, self.sigma_me

        @lru_cache(maxsize=8)
        def build(shares: bytes) -> Conditioner:
            return Conditioner(
                mixture, np.frombuffer(shares).reshape(-1, *sigma_me.shape) * sigma_me
            )

        return build


def _summed_stumps(line: Ints, cut: Floats, leaves: Floats) -> Callable[[Floats], Floats]:
    """Stumps on one column add up to a staircase, which is searched and not walked."""
    staircases = []
    for j in np.unique(line):
        own = np.flatnonzero(line == j)
        own = own[np.argsort(cut[own], kind="stable")]
        heights = np.append(leaves[own, 0].sum(), leaves[own, 1] - leaves[own, 0]).cumsum()
        staircases.append((j, cut[own], heights))
    return lambda x: reduce(np.add, (up[cuts.searchsorted(x[j])] for j, cuts, up in staircases))
