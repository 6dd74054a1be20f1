"""What a fit gives: plain arrays, on the original scale, for the columns that were ever active."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from solvers.arrays import Bools, Floats, Ints, Matrix
from solvers.elastic_net.model import Measure
from solvers.imputation import filled, has_missing

Ending: TypeAlias = Literal["complete", "saturated", "no_gain", "nothing_to_fit"]


@dataclass(frozen=True)
class Coefficients:
    """One linear model. `values` is (columns, width) and `group_effects` is (groups, width)."""

    columns: Ints
    values: Floats
    intercept: Floats
    group_effects: Floats
    fills: Floats

    @property
    def support(self) -> Ints:
        return self.columns[self.values.any(axis=1)]

    def dense(self, n_columns: int) -> Floats:
        """The values of all columns, with their zeros."""
        values = np.zeros((n_columns, self.values.shape[1]))
        values[self.columns] = self.values
        return values

    def link(self, x: Matrix, groups: Ints | None = None) -> Floats:
        """The linear predictor, without any offset. Group -1 takes the average intercept."""
        used = x if len(self.columns) == x.shape[1] else x[:, self.columns]
        eta = (filled(used, self.fills) if has_missing(used) else used) @ self.values
        eta += self.intercept
        if groups is not None and len(self.group_effects):
            eta += np.where(groups[:, None] >= 0, self.group_effects[groups], 0.0)
        return eta


@dataclass(frozen=True)
class Path:
    """The models along decreasing lambdas.

    `coefficients` is (lambdas, columns, width), `intercepts` is (lambdas, width), and
    `group_effects`, which add to them, is (lambdas, groups, width). `fills` are the columns' means
    over the training rows. `relaxed` holds each active set refitted without a penalty.
    """

    lambdas: Floats
    columns: Ints
    coefficients: Floats
    intercepts: Floats
    group_effects: Floats
    deviance_ratio: Floats
    null_deviance: float
    converged: Bools
    ending: Ending
    fills: Floats
    relaxed: "Path | None" = None

    @property
    def df(self) -> Ints:
        """How many columns are active at each lambda."""
        return self.coefficients.any(axis=2).sum(axis=1)

    def at(self, s: float, gamma: float = 1.0) -> Coefficients:
        """The model at `s`: linear in lambda between fitted values, and clamped outside them.

        `gamma` is the share of the penalised fit in its blend with the relaxed one.
        """

        def between(name: str) -> Floats:
            relaxed = None if self.relaxed is None else getattr(self.relaxed, name)
            return _interpolated(self.lambdas, getattr(self, name), relaxed, s, gamma)

        return Coefficients(
            self.columns,
            between("coefficients"),
            between("intercepts"),
            between("group_effects"),
            self.fills,
        )


@dataclass(frozen=True)
class HeldOutPath:
    """Each row's out-of-fold linear predictor, offset included, as (lambdas, rows, width)."""

    lambdas: Floats
    etas: Floats
    relaxed: Floats | None = None

    def at(self, s: float, gamma: float = 1.0) -> Floats:
        """What the folds' models predict, taken as `Path.at` takes them."""
        return _interpolated(self.lambdas, self.etas, self.relaxed, s, gamma)


def _interpolated(
    lambdas: Floats, penalised: Floats, relaxed: Floats | None, s: float, gamma: float
) -> Floats:
    below = min(int(np.count_nonzero(lambdas > s)), len(lambdas) - 1)
    above = max(below - 1, 0)
    gap = lambdas[above] - lambdas[below]
    share = max((s - lambdas[below]) / gap, 0.0) if gap > 0 else 0.0
    values = penalised[[below, above]]
    if relaxed is not None and gamma != 1:
        values = gamma * values + (1 - gamma) * relaxed[[below, above]]
    return values[0] + share * (values[1] - values[0])


@dataclass(frozen=True)
class Choice:
    """A point of a CV curve."""

    lambda_: float
    gamma: float
    index: int
    gamma_index: int
    mean: float


@dataclass(frozen=True)
class Curve:
    """Cross-validation: `mean` and `se` are (gammas, lambdas), and `scores` has one such a fold."""

    measure: Measure
    gammas: Floats
    mean: Floats
    se: Floats
    folds: Ints
    fold_weights: Floats
    scores: Floats
    best: Choice
    one_se: Choice


@dataclass(frozen=True)
class Result:
    """One problem's answer.

    `held_out` is (2, rows, width): the out-of-fold linear predictor, offset included, at the
    curve's `best` and `one_se`. `converged` covers the folds too.
    """

    path: Path
    fold_paths: dict[int, Path]
    curve: Curve | None
    held_out: Floats | None
    converged: bool
    held_out_path: HeldOutPath | None = None
