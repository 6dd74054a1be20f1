"""Fits of boosting with errors in variables, on its two standard examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csc_array, random_array

from benchmarks.jobs.base import Job, arrow_file, matrix_market_file, numbered
from solvers import gbev
from solvers.arrays import Matrix
from solvers.folds import assign_folds
from solvers.gbev import simulations
from solvers.gbev.settings import Method

_NFOLDS = 10
_NEW_ROWS = 10_000
_IN_BOTH = {"nboost": 1000, "mc": 2}
SINE_SETTINGS = _IN_BOTH | {"lambda_": 5, "max_depth": 2, "min_split": 3, "s_points": 10}
BINARY_SETTINGS = _IN_BOTH | {"lambda_": 40, "max_depth": 3, "min_split": 10, "s_points": 2}


@dataclass(frozen=True)
class BoostJob(Job):
    """With `given` settings, one fit with the true mixture, as R makes it.

    With none, the mixture is estimated and cross-validation chooses the rounds.
    """

    method: Method
    rows: simulations.Simulated
    error_variance: float
    given: Mapping[str, Any]
    seed: int
    # Exact features without an effect.
    sparse: csc_array | None = None

    @classmethod
    def sine(cls, given: Mapping[str, Any], seed: int, **sizes: int) -> "BoostJob":
        rows = simulations.sine_example(seed, **sizes)
        return cls("L2", rows, simulations.SINE_ERROR_VARIANCE, given, seed)

    @classmethod
    def binary(cls, given: Mapping[str, Any], seed: int, **sizes: int) -> "BoostJob":
        rows = simulations.binary_example(seed, **sizes)
        return cls("logLike", rows, simulations.BINARY_ERROR_VARIANCE, given, seed)

    @classmethod
    def sparse_sine(cls, n_rows: int, n_sparse: int, density: float, seed: int) -> "BoostJob":
        rare = random_array((n_rows, n_sparse), density=density, format="csc", rng=seed)
        return replace(cls.sine(SINE_SETTINGS | {"s_points": 2}, seed, n_rows=n_rows), sparse=rare)

    def design(self) -> list[Matrix]:
        w = self.rows.w
        return [w, np.empty((len(w), 0)) if self.sparse is None else self.sparse]

    def _folds(self) -> np.ndarray:
        return assign_folds(len(self.rows.y), _NFOLDS, self.seed)

    def _mixture(self) -> gbev.Mixture:
        width = self.rows.w.shape[1]
        return gbev.Mixture(np.ones(1), np.zeros((1, width)), np.eye(width)[None])

    def solve(self) -> gbev.Boosted:
        (n, width), y = self.rows.w.shape, self.rows.y
        data = gbev.Data(gbev.Measurements.single(self.rows.w), self.design()[1], y, np.ones(n))
        settings = gbev.choose_settings(self.method, y, width, **self.given)
        known = {"mixture": self._mixture()} if self.given else {"folds": self._folds()}
        sigma_me = self.error_variance * np.eye(width)
        return gbev.fit_gbev(data, sigma_me, settings, seed=self.seed, **known)

    def accuracy(self, answer: gbev.Boosted, peer_answers: Mapping[str, Path]) -> str:
        """The mean squared error against the truth, at true values."""
        shape = _NEW_ROWS, self.rows.w.shape[1]
        x = np.random.default_rng(self.seed + 1).standard_normal(shape)
        if self.method == "L2":
            x[:, 0] = np.linspace(-2, 2, _NEW_ROWS)
            name, truth = "MSE", simulations.sine_curve(x[:, 0])
        else:
            name, truth = "Brier", simulations.binary_rule(x)
        fitted = answer.model.predict_true(
            x, self.design()[1][np.arange(_NEW_ROWS) % len(self.rows.y)]
        )
        return f"{name} {np.mean((fitted - truth) ** 2):#.3g}"

    def table(self) -> bytes:
        if self.sparse is not None:
            return matrix_market_file([self.rows.y, self.rows.w], self.sparse)
        roles = {"y": self.rows.y} | ({} if self.given else {"fold": self._folds()})
        return arrow_file(roles | numbered("w", self.rows.w))

    def spec(self) -> dict[str, Any]:
        response, *columns = (
            ["y", *numbered("w", self.rows.w)] if self.sparse is None else ["x1", "x2"]
        )
        sigma_me = self.error_variance * np.eye(len(columns))
        error_model = {"columns": columns, "sigma_me": sigma_me.tolist()}
        spec = {"kind": "gbev", "method": self.method, "response": response, "seed": self.seed}
        if not self.given:
            return spec | {"error_model": error_model, "fold_column": "fold"}
        known = {
            name: getattr(self._mixture(), name).tolist() for name in ("p_comp", "mu", "sigma_x")
        }
        given = {name.rstrip("_"): value for name, value in self.given.items()}
        return spec | given | {"error_model": error_model | known, "nfolds": 0}
