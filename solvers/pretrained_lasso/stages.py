"""The two stages. Each fold repeats both, so no held-out row informs the model that predicts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from solvers.arrays import Bools, Floats, Ints, Matrix, by_rows, take_rows
from solvers.elastic_net import (
    Coefficients,
    Problem,
    Result,
    Rows,
    Settings,
    prepare,
    scaled_penalty_factors,
    solve,
)
from solvers.pretrained_lasso.linear import stacked_links
from solvers.pretrained_lasso.model import Lambda, Model, point_of
from solvers.pretrained_lasso.tasks import TASK_NOUNS, Sample, Task
from solvers.progress import Progress
from solvers.threads import parallel_map, thread_count

AlphaChoice: TypeAlias = Literal["overall", "mean"]

DEFAULT_ALPHAS = tuple(step / 10 for step in range(11))

# The overall model's share of the progress bar.
_FIRST_SHARE = 0.15


@dataclass(frozen=True)
class Timeline:
    """For a time series whose features differ by time point.

    `measured` is (time points, columns). Columns with one `variable` are the same feature at
    different times: when one is chosen, the others count as chosen.
    """

    measured: Bools
    variable: Ints


@dataclass(frozen=True)
class Recipe:
    """How to fit. `net` is for the whole sample; `penalty_factors` are not yet scaled."""

    net: Settings
    alphas: Sequence[float] = DEFAULT_ALPHAS
    alphahat_choice: AlphaChoice = "overall"
    overall_lambda: Lambda = "lambda.1se"
    group_intercepts: bool = True
    penalty_factors: Floats | None = None
    timeline: Timeline | None = None
    # Whether to keep held-out predictions at each of `net.lambdas`, beside the two choices of CV.
    hold_out_path: bool = False

    @property
    def stops(self) -> list[Lambda]:
        """Where held-out predictions are kept."""
        lambdas = self.net.lambdas if self.hold_out_path else None
        listed = [] if lambdas is None else np.sort(lambdas)[::-1].tolist()
        return ["lambda.min", "lambda.1se", *listed]

    @property
    def overall_net(self) -> Settings:
        """A given path is extended to reach a given `overall_lambda`."""
        lambdas, at = self.net.lambdas, self.overall_lambda
        if lambdas is None or isinstance(at, str) or lambdas.min() <= at <= lambdas.max():
            return self.net
        return replace(self.net, lambdas=np.append(lambdas, at))

    @property
    def fitted_alphas(self) -> Floats:
        """Those to choose from, and 1 for the individual models."""
        return np.unique([*self.alphas, 1.0])


@dataclass(frozen=True)
class Reused:
    """Fits from the same rows, folds and settings. `overall` has its fold paths."""

    overall: Result | None = None
    individual: Mapping[int, Result] = field(default_factory=dict)


@dataclass(frozen=True)
class _Start:
    """What a first stage hands on, for the full fit and then for each fold."""

    link: Floats
    support: Bools


def fit_stages(
    x: Matrix, sample: Sample, recipe: Recipe, reused: Reused, progress: Progress
) -> Model:
    """Fit the overall model, and each task's second stage at each alpha."""
    stages = _SecondStages(x, sample, recipe, reused.individual)
    overall = None
    if sample.use_case == "time_series":
        stages.fit_in_order(progress)
    else:
        first = progress.part(0, _FIRST_SHARE, "Overall model")
        overall = reused.overall or _fit_overall(x, sample, recipe, stages.factors, first)
        # A Cox second stage has no use for its group's intercept.
        groups = None if sample.outcome.family == "cox" else sample.groups
        start = _start_from(fold_models(overall, recipe.overall_lambda, sample), x, groups)
        second = progress.part(_FIRST_SHARE, 1)
        if sample.use_case == "input_groups":
            stages.fit_groups(start, second)
        else:
            stages.fit_outputs(start, second)
    return Model(
        sample.use_case,
        sample.outcome.family,
        len(sample.names),
        recipe.fitted_alphas,
        recipe.overall_lambda,
        overall,
        dict(sorted(stages.results.items())),
    )


def fold_models(result: Result, s: Lambda, sample: Sample) -> list[Coefficients]:
    """The full fit at `s`, then each fold's. A fold that holds nothing out is the full fit."""
    point = point_of(result, s)
    folds = range(0 if sample.folds is None else sample.folds.max() + 1)
    paths = [result.path, *(result.fold_paths.get(fold, result.path) for fold in folds)]
    return [path.at(*point) for path in paths]


def _fit_overall(
    x: Matrix, sample: Sample, recipe: Recipe, factors: Floats, progress: Progress
) -> Result:
    progress.update(0)
    groups = sample.groups if recipe.group_intercepts else None
    rows = prepare(
        x, recipe.overall_net, sample.weights, sample.folds, groups, progress.part(0, 0.3)
    )
    return solve(rows, [Problem(sample.outcome, None, factors)], progress.part(0.3, 1))[0]


def _start_from(models: Sequence[Coefficients], x: Matrix, groups: Ints | None) -> _Start:
    support = np.zeros((len(models), x.shape[1]), bool)
    for chosen, model in zip(support, models, strict=True):
        chosen[model.support] = True
    return _Start(stacked_links(models, x, groups), support)


class _SecondStages:
    """Fills `results`, by task and index of alpha."""

    def __init__(
        self, x: Matrix, sample: Sample, recipe: Recipe, individual: Mapping[int, Result]
    ) -> None:
        self._x, self._sample, self._recipe = x, sample, recipe
        self._alphas = recipe.fitted_alphas
        self._tasks = {k: task for k, task in enumerate(sample.tasks) if not task.shortfall}
        self._net = replace(recipe.net, family=sample.tasks[0].outcome.family)
        given = np.ones(x.shape[1]) if recipe.penalty_factors is None else recipe.penalty_factors
        self.factors = scaled_penalty_factors(given)
        self.results = {(k, len(self._alphas) - 1): fit for k, fit in individual.items()}

    def fit_groups(self, start: _Start, progress: Progress) -> None:
        """Each group on its own rows."""
        x = by_rows(self._x)
        sizes = {k: len(task.weights) for k, task in self._tasks.items()}
        total = sum(sizes.values())
        done: list[int] = []

        def fit_group(k: int, alone: bool = False) -> None:
            task, before = self._tasks[k], sum(done)
            part = progress.part(before / total, (before + sizes[k]) / total, self._label(task))
            part.update(0)
            # Groups that run side by side would pull the bar back and forth.
            part = part if alone else Progress(should_stop=progress.should_stop)
            own = take_rows(x, task.rows)
            rows = prepare(own, self._net, task.weights, task.folds, progress=part.part(0, 0))
            self._fit_task(k, rows, [_within(start, task)] * len(self._alphas), part)
            done.append(sizes[k])

        # A large group shares the threads among its alphas; the small ones take a thread each.
        by_size = sorted(sizes, key=sizes.__getitem__, reverse=True)
        large = sum(size * 4 * thread_count() > total for size in sizes.values())
        for k in by_size[:large]:
            fit_group(k, alone=True)
        parallel_map(fit_group, by_size[large:])

    def fit_outputs(self, start: _Start, progress: Progress) -> None:
        """Each class or response, on all rows."""
        rows = self._all_rows(progress)
        for k, task in self._tasks.items():
            starts = [_within(start, task)] * len(self._alphas)
            self._fit_task(k, rows, starts, self._part(progress, k))

    def fit_in_order(self, progress: Progress) -> None:
        """Each time point, pretrained by the one before at the same alpha."""
        rows, last = self._all_rows(progress), len(self._alphas) - 1
        problem = Problem(self._tasks[0].outcome, None, self._factors_of(0))
        (first,) = self._solve(rows, [problem], self._part(progress, 0))
        kept = self._to_keep(first)
        self.results |= {(0, index): kept for index in range(last + 1)}
        starts = [self._handed_on(first)] * last
        for k in range(1, len(self._tasks)):
            fits = self._fit_task(k, rows, starts, self._part(progress, k))
            for index, earlier in enumerate(starts):
                own = self._handed_on(fits[index])
                link = own.link + (1 - self._alphas[index]) * earlier.link
                starts[index] = _Start(link, own.support | earlier.support)

    def _fit_task(
        self, k: int, rows: Rows, starts: Sequence[_Start], progress: Progress
    ) -> list[Result]:
        """Fit every alpha, given a start for each that is under 1."""
        task, factors = self._tasks[k], self._factors_of(k)
        problems = [
            Problem(task.outcome, (1 - alpha) * start.link, _penalties(factors, start, alpha))
            for alpha, start in zip(self._alphas[:-1], starts, strict=False)
        ]
        if (k, len(problems)) not in self.results:
            problems.append(Problem(task.outcome, None, factors))
        fits = self._solve(rows, problems, progress) if problems else []
        for index, fit in enumerate(fits):
            self.results[k, index] = self._to_keep(fit)
        return fits

    def _solve(self, rows: Rows, problems: Sequence[Problem], progress: Progress) -> list[Result]:
        hands_on = self._sample.use_case == "time_series"
        return solve(rows, problems, progress, hands_on, len(self._recipe.stops) > 2)

    def _to_keep(self, fit: Result) -> Result:
        """Without its fold paths, and with held-out predictions at each of the recipe's stops."""
        held_out, path = fit.held_out, fit.held_out_path
        if held_out is not None and path is not None and fit.curve is not None:
            along = [path.at(float(s), fit.curve.best.gamma) for s in self._recipe.stops[2:]]
            held_out = np.concatenate([held_out, along])
        return replace(fit, fold_paths={}, held_out=held_out, held_out_path=None)

    def _handed_on(self, result: Result) -> _Start:
        models = fold_models(result, self._recipe.overall_lambda, self._sample)
        start, timeline = _start_from(models, self._x, None), self._recipe.timeline
        if timeline is None:
            return start
        support = [np.isin(timeline.variable, timeline.variable[own]) for own in start.support]
        return _Start(start.link, np.array(support))

    def _factors_of(self, k: int) -> Floats:
        timeline = self._recipe.timeline
        if timeline is None:
            return self.factors
        return np.where(timeline.measured[k], self.factors, np.inf)

    def _all_rows(self, progress: Progress) -> Rows:
        sample = self._sample
        return prepare(self._x, self._net, sample.weights, sample.folds, None, progress.part(0, 0))

    def _part(self, progress: Progress, k: int) -> Progress:
        count = len(self._sample.tasks)
        part = progress.part(k / count, (k + 1) / count, self._label(self._tasks[k]))
        part.update(0)
        return part

    def _label(self, task: Task) -> str:
        return f"Models for {TASK_NOUNS[self._sample.use_case]} '{task.name}'"


def _penalties(factors: Floats, start: _Start, alpha: float) -> Floats:
    """An unpenalised column stays so, even at alpha = 0."""
    with np.errstate(divide="ignore", over="ignore"):
        raised = np.divide(factors, alpha, out=factors.copy(), where=factors > 0)
    return np.where(start.support, factors, raised)


def _within(start: _Start, task: Task) -> _Start:
    return _Start(start.link[:, task.rows, task.outputs], start.support)
