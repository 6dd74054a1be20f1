"""What to fit: the settings, the outcome and one problem on prepared rows."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.errors import InvalidProblem

Family: TypeAlias = Literal["gaussian", "binomial", "multinomial", "poisson", "cox", "mgaussian"]
Measure: TypeAlias = Literal["mse", "mae", "deviance", "class", "auc", "C"]
Ties: TypeAlias = Literal["efron", "breslow"]

DEFAULT_TOLERANCE = 1e-3
DEFAULT_MAX_ITER = 10_000
GAMMAS = (0.0, 0.25, 0.5, 0.75, 1.0)

# Each family's default comes first.
MEASURES: dict[Family, tuple[Measure, ...]] = {
    "gaussian": ("mse", "mae", "deviance"),
    "mgaussian": ("mse", "mae", "deviance"),
    "binomial": ("deviance", "class", "auc", "mse", "mae"),
    "multinomial": ("deviance", "class", "mse", "mae"),
    "poisson": ("deviance", "mse", "mae"),
    "cox": ("deviance", "C"),
}
LARGER_IS_BETTER = frozenset({"auc", "C"})

# Squares of such values, summed over any number of rows, stay finite.
LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Settings:
    """What all the problems on one set of rows share. Limits are on the original scale."""

    family: Family
    en_alpha: float = 1.0
    lambdas: Floats | None = None
    nlambda: int = 100
    lambda_min_ratio: float | None = None
    standardize: bool = True
    intercept: bool = True
    lower_limits: Floats | None = None
    upper_limits: Floats | None = None
    grouped: bool = False
    relax: bool = False
    measure: Measure | None = None
    tolerance: float = DEFAULT_TOLERANCE
    max_iter: int = DEFAULT_MAX_ITER

    def __post_init__(self) -> None:
        if self.measure is not None and self.measure not in MEASURES[self.family]:
            raise InvalidProblem(
                f"The {self.family} family has no measure '{self.measure}'. "
                f"Use one of: {', '.join(MEASURES[self.family])}.",
                "type_measure",
            )
        if self.lower_limits is not None and np.any(self.lower_limits > 0):
            raise InvalidProblem("Lower limits must be zero or negative.", "lower_limits")
        if self.upper_limits is not None and np.any(self.upper_limits < 0):
            raise InvalidProblem("Upper limits must be zero or positive.", "upper_limits")

    @property
    def least_squares(self) -> bool:
        return self.family in ("gaussian", "mgaussian")


@dataclass(frozen=True)
class Outcome:
    """The response, a row each: 0/1 if binomial, one-hot if multinomial, time and event if Cox."""

    family: Family
    y: Floats
    strata: Ints | None = None
    ties: Ties = "efron"

    def __post_init__(self) -> None:
        y = np.asarray(self.y, dtype=np.float64)
        object.__setattr__(self, "y", y[:, None] if y.ndim == 1 else y)
        _refuse(~(np.abs(self.y) < LARGEST_VALUE), "The response must be finite and under 1e100")
        if self.family == "poisson":
            _refuse(self.y < 0, "Counts cannot be negative")
        elif self.family == "cox":
            _refuse(self.y[:, :1] < 0, "Times cannot be negative")
            _refuse((self.y[:, 1:] != 0) & (self.y[:, 1:] != 1), "An event must be 0 or 1")
        elif self.family in ("binomial", "multinomial"):
            _refuse((self.y != 0) & (self.y != 1), "A class indicator must be 0 or 1")

    @property
    def width(self) -> int:
        """How many linear predictors a row has."""
        return 1 if self.family == "cox" else self.y.shape[1]

    def take(self, rows: Ints | Bools | slice) -> "Outcome":
        strata = None if self.strata is None else self.strata[rows]
        return replace(self, y=self.y[rows], strata=strata)

    def check_fittable(self, weights: Floats | None = None) -> None:
        """Refuse an outcome from which nothing can be learnt."""
        y = self.y[checked_weights(weights, len(self.y)) > 0]
        among = "" if len(y) == len(self.y) else " among the rows with a positive weight"
        if self.family == "cox":
            if not y[:, 1].any():
                raise InvalidProblem(f"There are no events{among}: all are censored.", "response")
        elif (y == y[0]).all():
            raise InvalidProblem(
                f"The response is constant{among}, so there is nothing to predict.", "response"
            )
        elif self.family in ("binomial", "multinomial"):
            smallest = int(min(y.sum(axis=0).min(), (1 - y).sum(axis=0).min()))
            if smallest < 2:
                raise InvalidProblem(
                    f"A class of the response has {'one row' if smallest else 'no rows'}{among}, "
                    "and each needs at least two. Merge it with another class or remove it.",
                    "response",
                )


@dataclass(frozen=True)
class Problem:
    """One path to fit and cross-validate.

    `offset` is (rows, width) and `penalty_factors` is (columns,). Either may have a leading axis
    with an entry for the full fit and then one for each fold. The factors are used as given: zero
    frees a column and infinity excludes it.
    """

    outcome: Outcome
    offset: Floats | None = None
    penalty_factors: Floats | None = None


def default_min_ratio(n_rows: int, n_features: int) -> float:
    """How far the default path falls, as a share of its first lambda."""
    return 0.01 if n_rows < n_features else 1e-4


def scaled_penalty_factors(factors: Floats) -> Floats:
    """Scale to a mean of 1, in which an infinite factor counts as 1."""
    if not np.all(factors >= 0):
        raise InvalidProblem("Penalty factors cannot be negative.", "penalty_factor")
    mean = np.where(np.isinf(factors), 1.0, factors).mean()
    return factors / mean if mean > 0 else factors


def checked_weights(weights: Floats | None, n_rows: int) -> Floats:
    """The rows' weights, scaled to a mean of 1."""
    if weights is None:
        return np.ones(n_rows)
    _refuse(~np.isfinite(weights) | (weights < 0), "Weights must be zero or positive", "weights")
    if not weights.any():
        raise InvalidProblem("Every weight is zero. Give some rows a positive weight.", "weights")
    shares = weights / weights.max()
    return shares / shares.mean()


def _refuse(wrong: Bools, rule: str, field: str = "response") -> None:
    if wrong.any():
        rows = np.unique(np.nonzero(wrong)[0])
        count = "1 row breaks" if len(rows) == 1 else f"{len(rows)} rows break"
        raise InvalidProblem(f"{rule}: {count} this, starting with row {rows[0] + 1}.", field)
