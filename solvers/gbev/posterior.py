"""The distribution of the true values X given their measurements W: a mixture of normals."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import scipy
from scipy.special import ndtri

from solvers.arrays import Floats, Ints
from solvers.compiled import cached_table
from solvers.gbev.drawing import condition, draw
from solvers.gbev.settings import MOST_MC, MOST_NOISY_COLUMNS

POINT_BITS = 14
_QUANTILES = ndtri((np.arange(2**POINT_BITS) + 0.5) / 2**POINT_BITS)


@dataclass(frozen=True)
class Mixture:
    """X is a mixture of normals, moved by `slopes` times the design columns in `covariates`.

    `p_comp`, `mu` and `sigma_x` are indexed by component first.
    """

    p_comp: Floats
    mu: Floats
    sigma_x: Floats
    covariates: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    slopes: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    def moments(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance, with the covariates at zero."""
        mean = self.p_comp @ self.mu
        return mean, self.p_comp @ (np.einsum("kjj->kj", self.sigma_x) + (self.mu - mean) ** 2)


@dataclass(frozen=True)
class Posterior:
    """X given W for some rows. `covariances` and their `factors` go by pattern, then component."""

    shares: Floats
    means: Floats
    covariances: Floats
    factors: Floats
    pattern: Ints
    log_density: Floats

    def draws(self, points: Ints, rows: slice, shifts: Ints | None = None) -> Floats:
        """Columns by rows by points. Without `shifts`, every row takes the same points."""
        pattern = self.pattern[rows]
        if shifts is None:
            shifts = np.zeros((len(pattern), len(points)), np.int64)
        shares, means = self.shares[rows], self.means[rows]
        return draw(shares, means, self.factors, pattern, points, shifts, _QUANTILES)

    def limits(self) -> tuple[Floats, Floats]:
        """For each column, a range that holds all draws but those of wild values."""
        centres = np.einsum("ik,ikj->ij", self.shares, self.means)
        low = np.quantile(centres, 0.01, axis=0, method="higher")
        high = np.quantile(centres, 0.99, axis=0, method="lower")
        reach = _QUANTILES[-1] * np.abs(self.factors).sum(axis=3).max(axis=(0, 1))
        margin = np.abs(high - low) + reach
        return low - margin, high + margin


class Conditioner:
    """Turns measurements into a `Posterior`. `errors` holds each pattern's error covariance."""

    def __init__(self, mixture: Mixture, errors: Floats) -> None:
        self._mixture = mixture
        observed = mixture.sigma_x + errors[:, None]
        # On the scale of correlations, columns in very different units lose no precision.
        spread = np.sqrt(np.einsum("gkjj->gkj", observed))
        scale = spread[..., :, None] * spread[..., None, :]
        self._precision = np.linalg.inv(observed / scale) / scale
        log_volume = np.linalg.slogdet(observed / scale)[1] / 2 + np.log(spread).sum(axis=2)
        with np.errstate(divide="ignore"):
            self._log_height = np.log(mixture.p_comp) - log_volume
        self._pull_back = errors[:, None] @ self._precision
        self._covariances = self._pull_back @ mixture.sigma_x
        roots, axes = np.linalg.eigh(self._covariances / scale)
        # The symmetric root has no sign or order to choose, so every installation finds the same.
        root = (axes * np.sqrt(np.where(roots > 1e-14, roots, 0))[..., None, :]) @ axes.mT
        self._factors = spread[..., :, None] * root

    def __call__(self, w: Floats, covariates: Floats, pattern: Ints) -> Posterior:
        shares, means, log_density = condition(
            np.ascontiguousarray(w),
            np.ascontiguousarray(covariates),
            pattern,
            self._mixture.slopes,
            self._mixture.mu,
            self._precision,
            self._log_height,
            self._pull_back,
        )
        return Posterior(shares, means, self._covariances, self._factors, pattern, log_density)


@cache
def sobol_points(n_columns: int, count: int) -> Ints:
    """Evenly spread points for `Posterior.draws`, as coordinates by points; `count` is 2**k."""
    table = cached_table(f"sobol-{scipy.__version__}-{MOST_NOISY_COLUMNS}-{MOST_MC}", _sobol_table)
    cells = (table[: n_columns + 1, :count] * count).astype(np.int64)
    width = 2**POINT_BITS // count
    return np.ascontiguousarray(cells * width + width // 2)


def _sobol_table() -> Floats:
    # Importing scipy.stats takes 40 MB, which is why the table is kept.
    from scipy.stats.qmc import Sobol

    return Sobol(MOST_NOISY_COLUMNS + 1, rng=0).random(2 * MOST_MC).T


def random_shifts(n_rows: int, n_columns: int, rng: np.random.Generator) -> Ints:
    """Shifts that give each row draws of its own."""
    return rng.integers(0, 2**POINT_BITS, (n_rows, n_columns + 1))
