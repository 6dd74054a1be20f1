"""The rows to learn from, and the second-stage tasks into which each use case splits them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.elastic_net import Outcome

UseCase: TypeAlias = Literal["input_groups", "target_groups", "multiresponse", "time_series"]

FEWEST_ROWS = 10
FEWEST_EVENTS = 3

TASK_NOUNS: dict[UseCase, str] = {
    "input_groups": "group",
    "target_groups": "class",
    "multiresponse": "response",
    "time_series": "time point",
}


@dataclass(frozen=True)
class Task:
    """A group, class, response or time point: what one second stage predicts."""

    name: str
    # Its place in a linear predictor for the whole sample.
    rows: Ints | slice
    outputs: slice
    outcome: Outcome
    weights: Floats
    folds: Ints | None
    # Its weight in a weighted mean over the tasks.
    size: float

    @cached_property
    def shortfall(self) -> str | None:
        """What the task has that rules out a second stage, if anything."""
        counted = self.weights > 0
        y, family = self.outcome.y[counted], self.outcome.family
        if len(y) < FEWEST_ROWS:
            return f"under {FEWEST_ROWS} rows"
        if family in ("cox", "poisson") and np.count_nonzero(y[:, -1]) < FEWEST_EVENTS:
            return f"under {FEWEST_EVENTS} events"
        if family in ("binomial", "multinomial"):
            members = y.sum(axis=0)
            if min(members.min(), len(y) - members.max()) < FEWEST_EVENTS:
                return f"under {FEWEST_EVENTS} members of a class"
        if self.folds is not None and np.ptp(self.folds[counted]) == 0:
            return "all rows in one fold"
        return None


@dataclass(frozen=True)
class Sample:
    """Everything about the rows but their features.

    `names` are those of the tasks. With input groups, `groups` gives each row's index into them;
    otherwise `outcome` has a column for each.
    """

    use_case: UseCase
    names: Sequence[str]
    outcome: Outcome
    weights: Floats
    groups: Ints | None = None
    folds: Ints | None = None

    @cached_property
    def tasks(self) -> list[Task]:
        if self.groups is None:
            return [self._column_task(k) for k in range(len(self.names))]
        ends = np.bincount(self.groups, minlength=len(self.names)).cumsum()
        members = np.split(np.argsort(self.groups, kind="stable"), ends[:-1])
        return list(map(self._group_task, self.names, members))

    @cached_property
    def sizes(self) -> Floats:
        return np.array([task.size for task in self.tasks])

    def take(self, rows: Ints, folds: Ints) -> "Sample":
        """Some of the rows, with folds of their own."""
        groups = None if self.groups is None else self.groups[rows]
        outcome, weights = self.outcome.take(rows), self.weights[rows]
        return replace(self, outcome=outcome, weights=weights, groups=groups, folds=folds)

    def _group_task(self, name: str, rows: Ints) -> Task:
        weights, folds = self.weights[rows], None if self.folds is None else self.folds[rows]
        return Task(name, rows, slice(None), self.outcome.take(rows), weights, folds, weights.sum())

    def _column_task(self, k: int) -> Task:
        y, family, size = self.outcome.y[:, k], self.outcome.family, self.weights.sum()
        if self.use_case == "target_groups":
            family, size = "binomial", self.weights @ y
        elif self.use_case == "multiresponse":
            family = "gaussian"
        outcome, outputs = Outcome(family, y), slice(k, k + 1)
        return Task(self.names[k], slice(None), outputs, outcome, self.weights, self.folds, size)
