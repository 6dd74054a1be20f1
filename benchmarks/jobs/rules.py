"""Fits of treatment rules on the standard example."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csc_array, hstack, random_array

from benchmarks.jobs.base import Job, arrow_file, matrix_market_file, numbered
from solvers.arrays import Matrix
from solvers.folds import assign_folds
from solvers.mpersonalized import RuleFit, Settings, Trial, fit_rules, standard_example
from solvers.mpersonalized.settings import Penalty
from solvers.mpersonalized.simulate import Truth

_NFOLDS = 5
_NEW_ROWS = 20_000


@dataclass(frozen=True)
class RuleJob(Job):
    """5-fold cross-validation over the default grid."""

    trial: Trial
    truth: Truth
    settings: Settings
    with_value: bool = False

    @classmethod
    def simulated(
        cls, penalty: Penalty, seed: int, single_rule: bool = False, **sizes: Any
    ) -> "RuleJob":
        return cls(*standard_example(seed, **sizes), Settings(penalty, single_rule, seed=seed))

    def _folds(self) -> np.ndarray:
        study, arm = self.trial.study, self.trial.treated.astype(np.int64)
        return assign_folds(len(study), _NFOLDS, self.settings.seed, groups=study, strata=arm)

    def solve(self) -> RuleFit:
        return fit_rules(self.trial, self.settings, self._folds(), with_value=self.with_value)

    def served(self) -> "RuleJob":
        return replace(self, with_value=True)

    def accuracy(self, answer: RuleFit, peer_answers: Mapping[str, Path]) -> str:
        """The share of new subjects to whom the chosen rules give their true best treatment."""
        assert answer.curve is not None
        path, best, n_features = answer.path, answer.curve.best, self.trial.x.shape[1]
        coefficients = np.zeros((path.intercepts.shape[1], n_features))
        coefficients[:, path.support] = path.coefficients[best]
        share = self.truth.agreement(path.intercepts[best], coefficients, self.new_rows())
        return f"{'' if answer.converged else 'NOT CONVERGED '}{share:.1%}"

    def new_rows(self) -> Matrix:
        rng = np.random.default_rng(self.settings.seed + 1)
        return rng.standard_normal((_NEW_ROWS, self.trial.x.shape[1]))

    def design(self) -> list[Matrix]:
        return [self.trial.x]

    def table(self) -> bytes:
        trial = self.trial
        roles = {"study": trial.study, "treated": trial.treated, "fold": self._folds()}
        return arrow_file(roles | numbered("y", trial.y) | numbered("x", trial.x))

    def spec(self) -> dict[str, Any]:
        outcomes = list(numbered("y", self.trial.y))
        problem = {"response": outcomes} if outcomes[1:] else {"response": "y1", "study": "study"}
        return problem | {
            "kind": "mpersonalized",
            "features": [f"x{j}" for j in range(1, 1 + self.trial.x.shape[1])],
            "treatment": "treated",
            "larger_is_better": True,
            "fold_column": "fold",
            "penalty": self.settings.penalty,
            "single_rule": self.settings.single_rule,
            "seed": self.settings.seed,
        }


class SparseRuleJob(RuleJob):
    """The standard example's ten features, and beside them many sparse ones without an effect."""

    @classmethod
    def of_size(cls, n_rows: int, n_sparse: int, density: float, seed: int) -> RuleJob:
        trial, truth = standard_example(seed, n_rules=3, n_rows=n_rows // 3, n_features=10)
        rare = random_array((len(trial.y), n_sparse), density=density, format="csc", rng=seed)
        x = hstack([csc_array(trial.x), rare], format="csc")
        truth = replace(truth, effect=np.pad(truth.effect, [(0, 0), (0, n_sparse)]))
        return cls(replace(trial, x=x), truth, Settings(seed=seed))

    def new_rows(self) -> Matrix:
        x, rng = self.trial.x, np.random.default_rng(self.settings.seed + 1)
        return hstack([csc_array(rng.standard_normal((x.shape[0], 10))), x[:, 10:]], format="csc")

    def table(self) -> bytes:
        trial = self.trial
        return matrix_market_file([trial.y, trial.study, trial.treated, self._folds()], trial.x)

    def spec(self) -> dict[str, Any]:
        names = [f"x{j}" for j in range(1, 5 + self.trial.x.shape[1])]
        roles = dict(zip(["response", "study", "treatment", "fold_column"], names, strict=False))
        return super().spec() | roles | {"features": names[4:]}
