"""A fitted pretrained lasso, and the linear models that can be read from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import log_expit, log_softmax

from solvers.arrays import Bools, Floats, Ints, Matrix
from solvers.elastic_net import Family, Result
from solvers.pretrained_lasso.linear import Linear, Term
from solvers.pretrained_lasso.tasks import UseCase

Lambda: TypeAlias = Literal["lambda.min", "lambda.1se"] | float

_MOST_RECENT = 8
# A lambda this near a fitted one is that one. A hair below it, the features that enter next would
# count as chosen.
_ROUNDING = 1e-9
# Keeps the odds of a certain class finite.
_NEARLY_ONE = 1 - 1e-16


class Point(NamedTuple):
    """A place on a path; `gamma` is 1 unless the fit is relaxed."""

    lambda_: float
    gamma: float


def point_of(result: Result, s: Lambda, gamma: float | None = None) -> Point:
    """Where `s` lies on one model's path. Unless it is given, gamma is the choice of CV."""
    path, curve = result.path, result.curve
    choice = None if curve is None else curve.one_se if s == "lambda.1se" else curve.best
    if gamma is None:
        gamma = 1.0 if choice is None else choice.gamma
    if not isinstance(s, str):
        inside = min(max(s, path.lambdas[-1]), path.lambdas[0])
        nearest = path.lambdas[np.abs(path.lambdas - inside).argmin()]
        return Point(
            float(nearest if abs(inside - nearest) <= _ROUNDING * inside else inside), gamma
        )
    # With no curve to choose by, the simplest model is the safe one.
    return Point(float(path.lambdas[0]) if choice is None else choice.lambda_, gamma)


@dataclass(frozen=True)
class Selection:
    """For each task an index into the model's alphas, or None for the overall model."""

    alphas: tuple[int, ...] | None
    s: Lambda = "lambda.min"
    gamma: float | None = None
    second_stage_only: bool = False


@dataclass(frozen=True)
class Model:
    """`alphas` ascend and end with 1, the individual models.

    `stages` holds the second stages by task and index of alpha; a task that has none is left to
    the overall model. `overall_lambda` is where a model is taken to pretrain another.
    """

    use_case: UseCase
    family: Family
    n_tasks: int
    alphas: Floats
    overall_lambda: Lambda
    overall: Result | None
    stages: Mapping[tuple[int, int], Result]

    @cached_property
    def has_stage(self) -> Bools:
        return np.array([(task, 0) in self.stages for task in range(self.n_tasks)])

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in (self.overall, *self.stages.values()) if fit)

    def at_alpha(self, index: int, s: Lambda = "lambda.min") -> Selection:
        """One alpha for every task."""
        return Selection((index % len(self.alphas),) * self.n_tasks, s)

    def result_of(self, task: int, selection: Selection) -> Result:
        """The fit whose path `selection.s` lies on."""
        if selection.alphas is not None and (task, selection.alphas[task]) in self.stages:
            return self.stages[task, selection.alphas[task]]
        assert self.overall is not None
        return self.overall

    def linear(self, selection: Selection) -> Linear:
        """The coefficients of the selected models, with their share of the first stage."""
        linear = self._recent.get(selection)
        if linear is None:
            unseen = [-1] if self.use_case == "input_groups" else []
            tasks = [*range(self.n_tasks), *unseen]
            linear = Linear.of_sums([self._terms(task, selection) for task in tasks])
            if len(self._recent) >= _MOST_RECENT:
                self._recent.clear()
            self._recent[selection] = linear
        return linear

    def scored_link(self, selection: Selection, x: Matrix, groups: Ints | None) -> Floats:
        """The predictor that scores take: for target groups, the log odds against the rest."""
        eta = self.linear(selection).link(x, groups)
        own = self.has_stage & (selection.alphas is not None)
        if self.use_case != "target_groups" or own.all():
            return eta
        overall = self.linear(replace(selection, alphas=None)).link(x, groups)
        return class_log_odds(eta, overall, own)

    def supports(self, selection: Selection) -> tuple[Ints, list[Ints]]:
        """The common columns, and the other columns that each task uses.

        Common are those that the first stage chose (in a time series, the first time point), or
        without pretraining those that over half of the tasks chose.
        """
        linear = self.linear(selection)
        used = linear.values[: self.n_tasks].any(axis=2)
        if selection.alphas is None:
            common = linear.columns
        elif min(selection.alphas) == len(self.alphas) - 1:
            common = linear.columns[2 * used.sum(axis=0) > self.n_tasks]
        else:
            first = self.overall or self.stages[0, 0]
            common = first.path.at(*point_of(first, self.overall_lambda)).support
        return common, [linear.columns[own] for own in used & ~np.isin(linear.columns, common)]

    @cached_property
    def _recent(self) -> dict[Selection, Linear]:
        return {}

    def _terms(self, task: int, selection: Selection) -> list[Term]:
        """The linear models that add up to a task's."""
        if selection.alphas is None or (task, 0) not in self.stages:
            share = 0.0 if selection.second_stage_only else 1.0
            return [self._overall_term(task, selection.s, selection.gamma).times(share)]
        index = selection.alphas[task]
        stage = self.stages[task, index]
        own = Term.of(stage.path.at(*point_of(stage, selection.s, selection.gamma)))
        share = 1 - self.alphas[index]
        if selection.second_stage_only or not share:
            return [own]
        if self.overall is not None:
            first = self._overall_term(task, self.overall_lambda, None)
            if self.family == "cox":  # The group's own baseline hazard absorbs its intercept.
                first = first._replace(intercept=0 * first.intercept)
            return [own, first.times(share)]
        if task == 0:
            return [own]
        earlier = self._terms(task - 1, self.at_alpha(index, self.overall_lambda))
        return [own, *(term.times(share) for term in earlier)]

    def _overall_term(self, task: int, s: Lambda, gamma: float | None) -> Term:
        assert self.overall is not None
        overall = self.overall.path.at(*point_of(self.overall, s, gamma))
        term = Term.of(overall)
        if self.use_case != "input_groups":
            outputs = slice(task, task + 1)
            return term._replace(values=term.values[:, outputs], intercept=term.intercept[outputs])
        if 0 <= task < len(overall.group_effects):
            return term._replace(intercept=term.intercept + overall.group_effects[task])
        return term


def class_log_odds(eta: Floats, overall: Floats, has_stage: Bools) -> Floats:
    """For target groups: each class's log odds against the rest.

    A class without a second stage takes them from the multinomial predictor `overall`.
    """
    log_shares = log_softmax(overall, axis=-1)
    return np.where(has_stage, eta, log_shares - np.log1p(-_NEARLY_ONE * np.exp(log_shares)))


def multinomial_link(log_odds: Floats) -> Floats:
    """A predictor whose softmax scales the classes' own probabilities to a sum of 1."""
    return log_expit(log_odds)
