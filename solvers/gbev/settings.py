"""The settings of a fit, and their defaults."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["L2", "logLike"]
Measure = Literal["mse", "deviance"]

MOST_ROUNDS = 20_000


@dataclass(frozen=True)
class Settings:
    """R's gbev arguments. With `nboost` None, cross-validation chooses the number of rounds."""

    method: Method
    nboost: int | None
    lambda_: float
    max_depth: int
    min_split: float
    min_bucket: float
    s_points: int
    mc: int
    type_measure: Measure
    indep_fit_update: bool = True
    interm_pred: int = 1
    max_split_attempts: int = 10

    @property
    def logistic(self) -> bool:
        return self.method == "logLike"

    @property
    def n_splits(self) -> int:
        """The most splits that a tree can have."""
        return 2 ** (self.max_depth - 1) - 1


def default_settings(method: Method, n_columns: int) -> Settings:
    """Settings that need no tuning, given the number of noisy and exact columns together."""
    logistic = method == "logLike"
    return Settings(
        method=method,
        nboost=None,
        lambda_=2.0,
        max_depth=min(n_columns + 1, 4),
        min_split=10,
        min_bucket=3,
        s_points=1,
        mc=4,
        type_measure="deviance" if logistic else "mse",
    )
