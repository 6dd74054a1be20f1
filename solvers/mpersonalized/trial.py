"""The data that rules are learned from, and how it divides into studies or outcomes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from solvers.arrays import Bools, Floats, Ints, Matrix

_FULL_STUDY_ROWS = 50
_FEWEST_CLUSTERS = 3


class Task(NamedTuple):
    """One outcome in one study: what a rule is learned for."""

    study: int
    rows: slice
    outcome: int


@dataclass(frozen=True)
class Trial:
    """Several studies of one outcome, or one study of several."""

    # NaN marks a value to impute.
    x: Matrix
    # Rows by outcomes. A binary outcome is 0 or 1.
    y: Floats
    treated: Bools
    # Codes from 0, in ascending order, so that a study's rows are a slice.
    study: Ints
    # Positive.
    weights: Floats
    larger_is_better: tuple[bool, ...]
    binary: tuple[bool, ...]
    # Each row's known chance of treatment.
    propensity: Floats | None = None
    clusters: Ints | None = None

    @cached_property
    def studies(self) -> list[slice]:
        """Each study's rows."""
        edges = np.searchsorted(self.study, np.arange(self.study[-1] + 2)).tolist()
        return [slice(start, end) for start, end in pairwise(edges)]

    @cached_property
    def tasks(self) -> list[Task]:
        return [
            Task(study, rows, outcome)
            for study, rows in enumerate(self.studies)
            for outcome in range(self.y.shape[1])
        ]

    def is_informative(self, task: Task, kept: Bools) -> bool:
        """Whether the task's `kept` rows have both arms and an outcome that varies."""
        within = kept[task.rows]
        return varies(self.treated[task.rows][within]) and varies(
            self.y[task.rows, task.outcome][within]
        )

    def is_scored(self, task: Task, training: Bools, single_rule: bool) -> bool:
        """Whether its contrasts count. A single rule can be tried on a study that it never saw."""
        unseen = single_rule and not training[task.rows].any()
        return unseen or self.is_informative(task, training)

    def clusters_to_split(self, rows: Ints) -> Ints | None:
        """The clusters that inner folds of `rows` keep whole; none if too few to make folds of."""
        if self.clusters is None or len(np.unique(self.clusters[rows])) < _FEWEST_CLUSTERS:
            return None
        return self.clusters[rows]

    @cached_property
    def largest_study(self) -> int:
        return max(rows.stop - rows.start for rows in self.studies)

    @cached_property
    def most_study_values(self) -> int:
        """The most feature values that one study stores."""
        if isinstance(self.x, np.ndarray):
            return self.largest_study * self.x.shape[1]
        return int(np.bincount(self.study[self.x.indices]).max(initial=0))

    def importance(self, task: Task, single_rule: bool) -> float:
        """The task's weight in the loss: 1, or less for a tiny study under a single rule.

        With no rule of their own to absorb them, its few rows would bend everyone's.
        """
        size = task.rows.stop - task.rows.start
        return min(size / min(_FULL_STUDY_ROWS, self.largest_study), 1.0) if single_rule else 1.0

    @cached_property
    def share_treated(self) -> Floats:
        """By study."""
        treated = np.bincount(self.study, self.weights * self.treated)
        return treated / np.bincount(self.study, self.weights)

    @cached_property
    def known_propensity(self) -> Floats:
        """Each row's given propensity, or else its study's share treated."""
        return self.share_treated[self.study] if self.propensity is None else self.propensity


def varies(values: np.ndarray) -> bool:
    return bool((values != values[:1]).any())


def rows_of(study: slice, among: Bools) -> Ints:
    """The positions of a study's rows that are `among` those marked."""
    return study.start + np.flatnonzero(among[study])
