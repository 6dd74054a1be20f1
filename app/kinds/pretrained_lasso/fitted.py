"""What is stored of a pretrained lasso, and which of its models a request means."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from app.kinds.elastic_net.checked import StoredCurve, StoredPath, check_path_fits, require
from app.kinds.elastic_net.fit import ElasticNetRecord
from app.kinds.elastic_net.options import S
from app.kinds.elastic_net.response import ResponseCoding
from app.kinds.pretrained_lasso.baselines import Baselines
from app.kinds.pretrained_lasso.packed import PackedStages, Unpacked
from app.kinds.pretrained_lasso.queries import AlphaOptions, Component
from app.kinds.stored import FloatArray, IntArray, Stored
from app.problems import Problem, listed, suggestion
from app.tables.encoding import Encoding
from app.tables.labels import Levels
from solvers.elastic_net import MEASURES, Family, Measure, Result
from solvers.pretrained_lasso import (
    TASK_NOUNS,
    AlphaChoice,
    Comparison,
    HeldOut,
    Model,
    Scores,
    Selection,
    UseCase,
    Validation,
)

# An alpha this near a fitted one is that one, so that 0.1 + 0.2 finds 0.3.
_ALPHA_ROUNDING = 1e-9


class PretrainedRecord(ElasticNetRecord):
    """The overall model's folds (none in a time series), and all the held-out predictions."""

    groups: IntArray | None
    held_out: HeldOut


class FittedModels(Stored):
    use_case: UseCase
    encoding: Encoding
    # One, or in a time series one for each time point.
    codings: list[ResponseCoding]
    # The groups, classes or responses, and how many rows each has.
    tasks: Levels
    sizes: IntArray
    # The columns that posted rows are read by.
    groups: str | None
    weights: str | None
    # Each design column's standard deviation, which makes coefficients comparable.
    spreads: FloatArray

    # Those that the spec gave come first; the last is 1.
    alphas: FloatArray
    n_candidates: int
    overall_lambda: S
    overall_path: StoredPath | None
    overall_curve: StoredCurve | None
    overall_converged: bool
    stages: PackedStages
    # Where held-out predictions and baseline hazards are kept.
    stops: list[S]
    baselines: Baselines | None

    measure: Measure
    alphahat_choice: AlphaChoice
    validation: Validation | None
    comparison: Comparison | None
    n_rows: int
    n_dropped: int
    n_filled: int

    @property
    def family(self) -> Family:
        return self.codings[0].family

    @property
    def noun(self) -> str:
        return TASK_NOUNS[self.use_case]

    @property
    def is_relaxed(self) -> bool:
        return self.stages.intercepts.shape[1] > 1

    @cached_property
    def most_columns(self) -> int:
        """About the most columns that one task's model uses."""
        overall = len(self.overall_path.columns) if self.overall_path else 0
        return max(overall, int(self.stages.counts[:, 1].max(initial=1)))

    @cached_property
    def model(self) -> Model:
        path, curve = self.overall_path, self.overall_curve
        overall = Result(path, {}, curve, None, self.overall_converged) if path else None
        count, stages = len(self.tasks.names), Unpacked(self.stages)
        return Model(
            self.use_case, self.family, count, self.alphas, self.overall_lambda, overall, stages
        )

    def select(
        self,
        options: AlphaOptions,
        component: Component = "pretrained",
        s: S = "lambda.min",
        gamma: float | None = None,
    ) -> Selection:
        if gamma is not None and not self.is_relaxed:
            raise Problem("`gamma` applies only to a model fitted with `relax`.", field="gamma")
        if isinstance(s, str) and self.validation is None and len(self.stops) != 3:
            detail = f"This model was not cross-validated, so it has no `{s}`."
            raise Problem(f"{detail} Give `s` as a number, or fit it with `nfolds`.", field="s")
        return Selection(self.alphas_of(options, component), s, gamma)

    def alphas_of(self, options: AlphaOptions, component: Component) -> tuple[int, ...] | None:
        """For each task the index of its alpha, or None for the overall model."""
        if component == "overall":
            if self.overall_path is None:
                detail = "A time series has no overall model. Use `pretrained` or `individual`."
                raise Problem(detail, field="component")
            return None
        if component == "individual":
            index = len(self.alphas) - 1
        elif options.alphatype == "fixed":
            index = self._alpha_index(options.alpha)
        elif options.alpha is not None:
            raise Problem("Give either `alpha` or `alphatype=varying`, not both.", field="alpha")
        elif self.validation is None:
            detail = "This model was not cross-validated, so no group has a best alpha."
            raise Problem(f"{detail} Give `alpha` instead.", field="alphatype")
        else:
            return self.validation.varying
        return (index,) * len(self.tasks.names)

    def alpha_used(self, options: AlphaOptions, alphas: tuple[int, ...] | None) -> Any:
        """A number, a number for each task if it varies, or None for the overall model."""
        if alphas is None:
            return None
        if options.alphatype == "varying":
            return dict(zip(self.tasks.names, self.alphas[list(alphas)].tolist(), strict=True))
        return float(self.alphas[alphas[0]])

    def tasks_named(self, names: list[str]) -> list[int]:
        """The tasks that the query option `group` picks; by default all."""
        found = [self.tasks.find(name) for name in names]
        if -1 in found:
            name = names[found.index(-1)]
            hint = suggestion(name, self.tasks.names) or f" It has {listed(self.tasks.names)}."
            raise Problem(
                f"The model has no {self.noun} '{name}'.{hint}", field="group", group=name
            )
        return list(dict.fromkeys(found or range(len(self.tasks.names))))

    def _alpha_index(self, alpha: float | None) -> int:
        if alpha is None and (self.validation or self.n_candidates == 1):
            return self.validation.best if self.validation else 0
        gaps = np.abs(self.alphas - (np.inf if alpha is None else alpha))
        if gaps.min() <= _ALPHA_ROUNDING:
            return int(gaps.argmin())
        cause = f"Alpha {alpha} was not fitted"
        if alpha is None:
            cause = "This model was not cross-validated, so no alpha was chosen"
        fitted = ", ".join(f"{value:.10g}" for value in self.alphas)
        raise Problem(f"{cause}. Give `alpha` as one of: {fitted}.", field="alpha")

    @model_validator(mode="after")
    def _check(self) -> Self:
        count, by_group = len(self.tasks.names), self.use_case == "input_groups"
        in_time = self.use_case == "time_series"
        require(self.sizes, (count,), np.int64)
        require(self.spreads, (self.encoding.width,))
        require(self.alphas, (len(self.alphas),))
        widths = [coding.width for coding in self.codings]
        sound = (
            count > 1
            and widths == ([1] * count if in_time else widths[:1] if by_group else [count])
            and len({coding.family for coding in self.codings}) == 1
            and self.measure in MEASURES[self.family]
            and (self.groups is not None) == by_group
            and (self.overall_path is None) == in_time
            and (self.baselines is not None) == (self.family == "cox")
            and (by_group or self.family != "cox")
            and self.stops[:2] == ["lambda.min", "lambda.1se"]
            and 1 <= self.n_candidates <= len(self.alphas)
            and ((self.alphas >= 0) & (self.alphas <= 1)).all()
            and np.isfinite(self.spreads).all()
        )
        if not sound:
            raise ValueError("the parts of the model do not agree")
        self._check_models(widths[0] if by_group else 1)
        self._check_scores()
        return self

    def _check_models(self, stage_width: int) -> None:
        count, path, curve = len(self.tasks.names), self.overall_path, self.overall_curve
        if path:
            check_path_fits(path, self.encoding.width, self.codings[0].width)
        if curve and (not path or curve.mean.shape[1] != len(path.lambdas)):
            raise ValueError("the cross-validation curve does not match the path")
        staged = np.flatnonzero(self.model.has_stage) if path else range(count)
        expected = [[task, index] for task in staged for index in range(len(self.alphas))]
        if (
            self.stages.keys.tolist() != expected
            or self.stages.intercepts.shape[2] != stage_width
            or self.stages.columns.max(initial=-1) >= self.encoding.width
        ):
            raise ValueError("the second stages do not match the model")
        if self.baselines:
            strata = self.codings[0].strata_levels
            self.baselines.check_fits(
                self.model, len(self.stops), len(strata.names) if strata else 1
            )

    def _check_scores(self) -> None:
        count, validation, comparison = len(self.tasks.names), self.validation, self.comparison
        baselines = {"individual", *(["overall"] if self.overall_path else [])}
        if validation:
            _check_scores(validation.by_alpha, (len(self.alphas),), count)
            if validation.overall:
                _check_scores(validation.overall, (), count)
            require(validation.best_by_task, (count,), np.int64)
            chosen = (validation.best, *validation.varying)
            if not 0 <= min(chosen) <= max(chosen) < self.n_candidates:
                raise ValueError("a chosen alpha was not fitted")
            if (validation.overall is None) != (self.overall_path is None):
                raise ValueError("the scores do not match the components")
        if comparison:
            scored = baselines | {"pretrained", "varying"}
            if not validation or (set(comparison.gains), set(comparison.scores)) != (
                baselines,
                scored,
            ):
                raise ValueError("the comparison does not match the components")
            require(comparison.alpha_hats, (comparison.alpha_hats.size,))
            for scores in comparison.scores.values():
                _check_scores(scores, (), count)
            for gain in comparison.gains.values():
                for values in (gain.estimate, gain.se, gain.margin):
                    require(values, (count + 1,))


def _check_scores(scores: Scores, shape: tuple[int, ...], n_tasks: int) -> None:
    for values in (scores.overall, scores.mean, scores.weighted_mean):
        require(values, shape)
    require(scores.by_task, (*shape, n_tasks))
