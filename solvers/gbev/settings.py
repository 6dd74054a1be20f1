"""The settings of a fit, and their defaults."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from solvers.arrays import Floats

Method = Literal["L2", "logLike"]
Measure = Literal["mse", "deviance"]

MOST_ROUNDS = 20_000
MOST_NOISY_COLUMNS = 50
MOST_MC = 1024
_MOST_SPLITS = 400_000


@dataclass(frozen=True)
class Settings:
    """R's gbev arguments. With `nboost` None, cross-validation chooses the number of rounds."""

    method: Method
    nboost: int | None
    lambda_: float
    max_depth: int
    # A chosen cut on a noisy column moves by this many standard deviations of X given W, at random.
    # Over many trees that smooths F on the scale which the measurements cannot resolve.
    cut_jitter: float
    type_measure: Measure
    interm_pred: int
    s_points: int
    mc: int
    min_split: float = 10.0
    min_bucket: float = 1.0
    indep_fit_update: bool = True
    max_split_attempts: int = 10

    @property
    def logistic(self) -> bool:
        return self.method == "logLike"

    @property
    def n_splits(self) -> int:
        """The most splits that a tree can have."""
        return 2 ** (self.max_depth - 1) - 1

    @property
    def most_rounds(self) -> int:
        """The limit on `nboost` at this depth."""
        return min(MOST_ROUNDS, _MOST_SPLITS // self.n_splits)


def choose_settings(method: Method, y: Floats, n_columns: int, **given: Any) -> Settings:
    """The `given` settings, and defaults for the rest. `n_columns` counts noisy and exact ones."""
    logistic, alone = method == "logLike", n_columns == 1
    if "lambda_" in given:
        # Little enough that steps keep about R's size, and less where a single step is long.
        cut_jitter = 0.7 * min(1.0, given["lambda_"])
    else:
        # Like a bandwidth, it narrows as rows are added.
        cut_jitter = min(1.5, 1.4 * (500 / len(y)) ** 0.15)
    defaults = Settings(
        method=method,
        nboost=None,
        # Under the likelihood the same lambda takes longer steps the rarer the event is.
        lambda_=round(0.75 / float(y.var()), 1) if logistic else 10.0 if alone else 5.0,
        max_depth=2 if alone else 4 if logistic else 3,
        cut_jitter=round(cut_jitter, 2),
        type_measure="deviance" if logistic else "mse",
        interm_pred=1 if "nboost" in given else 10,
        # Choosing among columns is greedy enough; choosing among their cuts too fits noise.
        s_points=4 if alone and not logistic else 1,
        mc=8 if logistic else 4,
    )
    return replace(defaults, **given)
