"""The training rows as the kernels read them: draws of the noisy columns, ranks of the others."""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.gbev.posterior import Posterior, random_shifts, sobol_points
from solvers.gbev.settings import Settings
from solvers.progress import Progress

# Rows are padded to a multiple of this, so that vectorised loops have no slow remainder.
_LANES = 64
_ROWS_AT_A_TIME = 256
_VALUES_KEPT = 8_000_000


def draws_kept(n_rows: int, n_noisy: int, settings: Settings) -> int:
    """How many draws a row keeps, a power of two. Each round takes `mc` of them."""
    # Under the likelihood every round updates every draw, so each one costs time as well as memory.
    most = 64 if settings.logistic else 256
    affordable = min(most, max(32, _VALUES_KEPT // (n_rows * n_noisy)))
    return max(1 << affordable.bit_length() - 1, 1 << (2 * settings.mc - 1).bit_length())


class Design:
    """`x`, `line` and `noisy` as `growing` describes them, and the way back from their cuts."""

    def __init__(
        self,
        posterior: Posterior,
        exact: Floats,
        settings: Settings,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        n, _, d = posterior.means.shape
        varies = np.einsum("gkjj->j", posterior.covariances) > 0
        self.noisy = np.append(varies, np.zeros(exact.shape[1], bool))
        self.n_draws = draws_kept(n, d, settings) if varies.any() else 1
        heights = np.where(self.noisy, self.n_draws, 1)
        self.line = np.cumsum(heights) - heights
        self.x = np.zeros((heights.sum(), n + -n % _LANES), np.float32)

        # Draws go on a scale from 0 to 1, where single precision is enough. Wild values are pulled
        # in, or most cut points would fall in the void between them and the rest.
        self._low, high = posterior.limits()
        self._unit = high - self._low
        variances = np.einsum("gkjj->gkj", posterior.covariances)[posterior.pattern]
        # Each noisy column's typical standard deviation given W, on that scale.
        self.uncertainty = np.sqrt(np.einsum("ik,ikj->j", posterior.shares, variances.clip(0)) / n)
        self.uncertainty[varies] /= self._unit[varies]
        points = sobol_points(d, self.n_draws)
        for start in range(0, n, _ROWS_AT_A_TIME):
            progress.check()
            rows = slice(start, min(n, start + _ROWS_AT_A_TIME))
            draws = posterior.draws(points, rows, random_shifts(rows.stop - start, d, rng))
            for j in np.flatnonzero(varies).tolist():
                scaled = ((draws[j] - self._low[j]) / self._unit[j]).clip(0, 1)
                self.x[self.line[j] : self.line[j] + self.n_draws, rows] = scaled.T

        self._levels: dict[int, Floats] = {}
        for j in np.flatnonzero(~self.noisy).tolist():
            progress.check()
            column = posterior.means[:, 0, j] if j < d else exact[:, j - d]
            self._levels[j], self.x[self.line[j], :n] = np.unique(column, return_inverse=True)

    def padded(self, values: Floats) -> np.ndarray:
        """A value for each row, as the kernels read it."""
        return np.pad(values.astype(np.float32), (0, self.x.shape[1] - len(values)))

    def original_cuts(self, feature: Ints, cut: Floats) -> Floats:
        """The cuts in their columns' own units."""
        original = np.zeros_like(cut)
        for j in np.unique(feature[feature >= 0]).tolist():
            here = feature == j
            if self.noisy[j]:
                original[here] = self._low[j] + self._unit[j] * cut[here]
                continue
            levels, rank = self._levels[j], cut[here].astype(np.int64)
            below, above = levels[rank], levels[rank + 1]
            between = below + (cut[here] - rank) * (above - below)
            original[here] = np.where(between < above, between, below)
        return original
