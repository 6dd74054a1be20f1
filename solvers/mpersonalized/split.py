"""Rules learned from some of the rows, and how they do on the others."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from solvers.arrays import Bools, Floats, Ints, by_rows
from solvers.imputation import column_fills, filled, has_missing
from solvers.mpersonalized.contrasts import (
    WorkingModels,
    contrasts_of,
    expectations,
    fit_outcome_model,
    fit_propensity_model,
)
from solvers.mpersonalized.interaction import cell_sums
from solvers.mpersonalized.loss import Loss, build_loss, task_loss
from solvers.mpersonalized.path import THRESHOLD, RulePath
from solvers.mpersonalized.settings import Settings
from solvers.mpersonalized.trial import Task, Trial, rows_of
from solvers.progress import Progress
from solvers.threads import parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

# An outcome model holds twice its study's values. Past this many, one is fitted at a time.
MOST_SHARED_VALUES = 3_000_000


def each(trial: Trial, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map side by side or, for a large study, in turn: the elastic net then uses the threads."""
    if trial.most_study_values > MOST_SHARED_VALUES:
        return [function(item) for item in items]
    return parallel_map(function, items)


class Split:
    """A training set with its working models, which give the held-out contrasts too."""

    def __init__(
        self, trial: Trial, training: Bools, settings: Settings, progress: Progress
    ) -> None:
        self._trial, self._settings, self.training = trial, settings, training
        whole = trial.x
        if has_missing(whole):
            whole = filled(whole, column_fills(whole, trial.weights * training))
        self._x = x = by_rows(whole)
        arms = each(
            trial,
            lambda task: fit_outcome_model(trial, x, task, training, settings, progress),
            trial.tasks,
        )
        propensity = None
        if settings.estimate_propensity:
            propensity = np.array(
                each(
                    trial,
                    lambda rows: fit_propensity_model(trial, x, rows, training, settings, progress),
                    trial.studies,
                )
            )
        self.models = WorkingModels(np.array(arms), propensity)
        self.expected = expectations(trial, x, self.models)

    @cached_property
    def contrasts(self) -> Floats:
        """Zero throughout a task whose training rows say nothing of the treatment's effect."""
        contrasts = contrasts_of(self._trial, self.expected, self._settings.eff_aug)
        for task in self._trial.tasks:
            if not self._trial.is_scored(task, self.training, self._settings.single_rule):
                contrasts[task.rows, task.outcome] = 0
        return contrasts

    def loss(self) -> Loss:
        single_rule = self._settings.single_rule
        return build_loss(self._trial, self._x, self.contrasts, self.training, single_rule)

    def held_out_loss(self, path: RulePath, among: Bools) -> Floats:
        """The loss at each point on the rows `among`."""
        total = np.zeros(len(path.intercepts))
        for task, rows, scores in self._scores(path, among):
            loss = task_loss(scores, self.contrasts[rows, task.outcome], self._trial.weights[rows])
            total += self._trial.importance(task, self._settings.single_rule) * loss
        return total

    def scores_at(self, path: RulePath, point: int, among: Bools) -> Floats:
        """The benefit scores at one point: the rows `among` by outcomes."""
        chosen = np.empty(self._trial.y.shape)
        for task, rows, scores in self._scores(path, among):
            chosen[rows, task.outcome] = scores[:, point]
        return chosen[among]

    def cell_sums(self, path: RulePath, among: Bools) -> Floats:
        """The interaction plot's sums over the rows `among`: points by tasks."""
        trial, propensity = self._trial, self.expected.propensity
        sums = [
            cell_sums(trial, task, rows, propensity, scores > THRESHOLD)
            for task, rows, scores in self._scores(path, among)
        ]
        return np.stack(sums, axis=1)

    def _scores(self, path: RulePath, among: Bools) -> Iterator[tuple[Task, Ints, Floats]]:
        """Each task, its rows `among`, and their scores at every point."""
        for k, task in enumerate(self._trial.tasks):
            rows = rows_of(task.rows, among)
            rule = 0 if self._settings.single_rule else k
            x = self._x[np.ix_(rows, path.support)]
            yield task, rows, x @ path.coefficients[:, rule].T + path.intercepts[:, rule]
