"""Fits of the elastic net and the pretrained lasso."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from benchmarks.jobs.base import Job, arrow_file, matrix_market_file, numbered
from benchmarks.objective import Solutions, mean_deviance, objectives
from benchmarks.workloads import Shape, Workload, simulate
from solvers import elastic_net, pretrained_lasso
from solvers.arrays import Floats, Ints, Matrix
from solvers.folds import assign_folds

_NFOLDS = 10
# As a share of the null objective.
_ALLOWED_EXCESS = 1e-7


@dataclass
class LinearJob(Job):
    """What the elastic net and the pretrained lasso share. Every side gets the same folds."""

    kind: ClassVar[str]

    rows: Workload
    seed: int = 0
    new_rows: Workload | None = None
    en_alpha: float = 1.0
    lambda_min_ratio: float | None = None
    relax: bool = False
    weighted: bool = False
    weights: Floats = field(init=False)
    folds: Ints = field(init=False)

    def __post_init__(self) -> None:
        n, family = len(self.rows.y), self.rows.family
        spread = np.random.default_rng(self.seed).exponential(size=n)
        self.weights = spread if self.weighted else np.ones(n)
        stratified = family in ("binomial", "multinomial", "cox")
        strata = self.rows.y[:, -1].astype(np.int64) if stratified else None
        self.folds = assign_folds(n, _NFOLDS, self.seed, groups=self.rows.groups, strata=strata)

    @classmethod
    def simulated(cls, shape: Shape, seed: int, **options: Any) -> "LinearJob":
        rows, new_rows = simulate(shape, seed)
        return cls(rows, seed, new_rows, **options)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.rows.x, np.ndarray)

    @property
    def settings(self) -> elastic_net.Settings:
        return elastic_net.Settings(self.rows.family, **self._options)

    @property
    def _options(self) -> dict[str, Any]:
        """Those that the solver, the spec and the peers' scripts know by the same names."""
        return {name: getattr(self, name) for name in ("en_alpha", "lambda_min_ratio", "relax")}

    def outcome(self) -> elastic_net.Outcome:
        family, y = self.rows.family, self.rows.y
        if family == "multinomial":
            return elastic_net.Outcome(family, y == np.unique(y))
        return elastic_net.Outcome(family, y, ties=self._ties)

    @property
    def _ties(self) -> elastic_net.Ties:
        """Where times are tied, the two rules differ and all sides take glmnet's default."""
        tied = self.rows.family == "cox" and len(np.unique(self.rows.y[:, 0])) < len(self.rows.y)
        return "breslow" if tied else "efron"

    def design(self) -> list[Matrix]:
        return [self.rows.x]

    def table(self) -> bytes:
        if self.is_sparse and self.rows.family == "cox":
            return matrix_market_file([self.rows.y], self.rows.x)
        if self.is_sparse:
            return _svmlight_file(self.rows)
        roles = {"fold": self.folds} | ({"weight": self.weights} if self.weighted else {})
        if self.rows.groups.any():
            roles["group"] = self.rows.groups
        return arrow_file(roles | numbered("y", self.rows.y) | numbered("x", self.rows.x))

    def spec(self) -> dict[str, Any]:
        family = self.rows.family
        spec = {"kind": self.kind, "family": family, **self._options}
        if self.is_sparse:
            response = {"time": "x1", "event": "x2"} if family == "cox" else "y"
            return spec | {"response": response, "seed": self.seed}
        spec |= {"response": "y1", "fold_column": "fold"}
        if family == "cox":
            spec |= {"response": {"time": "y1", "event": "y2"}, "cox_ties": self._ties}
        elif family == "mgaussian":
            spec["response"] = list(numbered("y", self.rows.y))
        return spec | ({"weights": "weight"} if self.weighted else {})

    def for_peers(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        x, family = self.rows.x, self.rows.family
        settings = {"family": family, "n": x.shape[0], "p": x.shape[1], "sparse": self.is_sparse}
        settings |= {**self._options, "weighted": self.weighted}
        arrays = {"y": self.rows.y, "folds": self.folds, "weights": self.weights}
        if isinstance(x, np.ndarray):
            return settings, arrays | {"x": x}
        return settings, arrays | {"x": x.data, "indices": x.indices, "indptr": x.indptr}


class NetJob(LinearJob):
    """10-fold cross-validation over the default path."""

    kind = "elastic_net"

    @property
    def peers(self) -> tuple[str, ...]:
        return ("glmnet",) if self.relax else ("glmnet", "adelie")

    def solve(self) -> elastic_net.Result:
        return elastic_net.fit(self.rows.x, self.outcome(), self.settings, self.weights, self.folds)

    def accuracy(self, answer: elastic_net.Result, peer_answers: Mapping[str, Path]) -> str:
        """The most by which our objective exceeds glmnet's, over all of glmnet's lambdas."""
        unconverged = "" if answer.converged else "NOT CONVERGED "
        if "glmnet" not in peer_answers:
            return f"{unconverged}not compared"
        theirs = _read_glmnet(peer_answers["glmnet"], self.rows.x.shape[1], self.outcome().width)
        reference = objectives(self.rows, self.weights, self.en_alpha, theirs)
        path, count = answer.path, len(theirs.lambdas)
        excess = self._objectives(path, theirs.lambdas) - reference
        fitted = np.isclose(theirs.lambdas[:, None], path.lambdas, rtol=1e-6, atol=0).any(axis=1)
        if not fitted.all():
            given = replace(self.settings, lambdas=theirs.lambdas, relax=False)
            refit = elastic_net.fit(self.rows.x, self.outcome(), given, self.weights).path
            excess[~fitted] = (self._objectives(refit, theirs.lambdas) - reference)[~fitted]
        worst = excess.max() / reference[0]
        verdict = "" if worst <= _ALLOWED_EXCESS else "WORSE "
        return f"{unconverged}{verdict}{worst:+.0e} ({len(path.lambdas)}/{count})"

    def _objectives(self, path: elastic_net.Path, lambdas: Floats) -> Floats:
        models = [path.at(lambda_) for lambda_ in lambdas]
        intercepts = np.array([model.intercept for model in models])
        coefficients = np.array([model.dense(self.rows.x.shape[1]) for model in models])
        solutions = Solutions(lambdas, intercepts, coefficients)
        return objectives(self.rows, self.weights, self.en_alpha, solutions)


@dataclass
class PretrainedJob(LinearJob):
    """10-fold cross-validation of both stages at 11 alphas."""

    kind = "pretrained_lasso"

    use_case: pretrained_lasso.UseCase = "input_groups"

    @property
    def peers(self) -> tuple[str, ...]:
        plain = self.en_alpha == 1 and not (self.relax or self.weighted or self.is_sparse)
        known = self.rows.family in ("gaussian", "binomial", "multinomial")
        return ("ptlasso",) if plain and known and self.use_case == "input_groups" else ()

    def solve(self) -> pretrained_lasso.Fitted:
        outcome, settings = self.outcome(), self.settings
        groups = self.rows.groups if self.use_case == "input_groups" else None
        n_tasks = outcome.width if groups is None else groups.max() + 1
        if self.use_case == "target_groups":
            settings = replace(settings, grouped=True)
        elif self.use_case == "time_series":
            outcome = replace(outcome, family="gaussian")
            settings = replace(settings, family="gaussian")
        names = [str(task) for task in range(n_tasks)]
        sample = pretrained_lasso.Sample(
            self.use_case, names, outcome, self.weights, groups, self.folds
        )
        return pretrained_lasso.fit(self.rows.x, sample, pretrained_lasso.Recipe(settings))

    def accuracy(self, answer: pretrained_lasso.Fitted, peer_answers: Mapping[str, Path]) -> str:
        """The mean deviance on new rows at the chosen alpha, beside that of other models."""
        model, new = answer.model, self.new_rows
        assert new is not None
        assert answer.validation is not None
        groups = new.groups if self.use_case == "input_groups" else None

        def deviance(eta: Floats) -> str:
            if self.use_case == "target_groups":
                eta = pretrained_lasso.multinomial_link(eta)
            total = sum(
                rows.sum() * mean_deviance(new.family, new.y[rows], eta[rows], np.ones(rows.sum()))
                for rows in np.unique(new.groups)[:, None] == new.groups
            )
            return f"{total / len(eta):#.4g}"

        chosen, individual = (
            deviance(model.scored_link(model.at_alpha(index), new.x, groups))
            for index in (answer.validation.best, -1)
        )
        others = [f"individual {individual}"] + [
            f"{peer} {deviance(np.fromfile(file).reshape(len(new.y), -1))}"
            for peer, file in peer_answers.items()
        ]
        return f"{'' if model.converged else 'NOT CONVERGED '}{chosen} ({', '.join(others)})"

    def spec(self) -> dict[str, Any]:
        spec = super().spec() | {"use_case": self.use_case}
        if self.use_case == "time_series":
            spec["family"] = "gaussian"
        elif self.use_case == "input_groups":
            spec["groups"] = "qid" if self.is_sparse else "group"
        return spec

    def for_peers(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        assert self.new_rows is not None
        settings, arrays = super().for_peers()
        new = {"new_x": self.new_rows.x, "new_groups": self.new_rows.groups}
        return settings, arrays | new | {"groups": self.rows.groups}


def _read_glmnet(file: Path, n_columns: int, width: int) -> Solutions:
    """The file has a row a lambda: the lambda, then each output's intercept and coefficients."""
    rows = np.fromfile(file).reshape(-1, 1 + width * (1 + n_columns))
    models = rows[:, 1:].reshape(len(rows), width, -1).transpose(0, 2, 1)
    return Solutions(rows[:, 0], models[:, 0], models[:, 1:])


def _svmlight_file(table: Workload) -> bytes:
    entries = csr_array(table.x).tocoo()
    cells = pl.DataFrame({"row": entries.row, "index": entries.col + 1, "value": entries.data})
    lines = cells.group_by("row").agg(pl.format("{}:{}", "index", "value").str.join(" ").alias("x"))
    labels = pl.DataFrame({"y": table.y[:, 0]})
    if table.groups.any():
        labels = labels.with_columns(qid="qid:" + pl.Series(table.groups).cast(pl.String))
    labels = labels.with_row_index("row").cast({"row": lines["row"].dtype})
    joined = labels.join(lines, "row", "left", maintain_order="left").drop("row")
    return joined.write_csv(include_header=False, separator=" ", quote_style="never").encode()
