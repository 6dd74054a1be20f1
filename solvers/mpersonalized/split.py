"""Rules learned from some of the rows, and how they do on the others."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from solvers.arrays import Bools, Floats, Ints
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
from solvers.mpersonalized.trial import Trial, rows_of
from solvers.progress import Progress
from solvers.threads import parallel_map


class Split:
    """A training set with its working models, which give the held-out contrasts too."""

    def __init__(
        self, trial: Trial, training: Bools, settings: Settings, progress: Progress
    ) -> None:
        self._trial, self._settings, self.training = trial, settings, training
        x = trial.x
        if has_missing(x):
            x = np.asarray(filled(x, column_fills(x, trial.weights * training)))
        self._x = x
        arms = parallel_map(
            lambda task: fit_outcome_model(trial, x, task, training, settings, progress),
            trial.tasks,
        )
        propensity = None
        if settings.estimate_propensity:
            propensity = np.array(
                parallel_map(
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
        for rows, outcome, scores in self._scores(path, among):
            total += task_loss(scores, self.contrasts[rows, outcome], self._trial.weights[rows])
        return total

    def scores_at(self, path: RulePath, point: int, among: Bools) -> Floats:
        """The benefit scores at one point: the rows `among` by outcomes."""
        chosen = np.empty(self._trial.y.shape)
        for rows, outcome, scores in self._scores(path, among):
            chosen[rows, outcome] = scores[:, point]
        return chosen[among]

    def cell_sums(self, path: RulePath, among: Bools) -> Floats:
        """The interaction plot's sums over the rows `among`: points by tasks."""
        trial, propensity = self._trial, self.expected.propensity
        sums = [
            cell_sums(trial, task, rows, propensity, scores > THRESHOLD)
            for task, (rows, _, scores) in zip(trial.tasks, self._scores(path, among), strict=True)
        ]
        return np.stack(sums, axis=1)

    def _scores(self, path: RulePath, among: Bools) -> Iterator[tuple[Ints, int, Floats]]:
        """For each task: its rows `among`, its outcome, and their scores at every point."""
        for k, task in enumerate(self._trial.tasks):
            rows = rows_of(task.rows, among)
            rule = 0 if self._settings.single_rule else k
            x = self._x[np.ix_(rows, path.support)]
            yield rows, task.outcome, x @ path.coefficients[:, rule].T + path.intercepts[:, rule]
