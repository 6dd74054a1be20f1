"""A whole fit: the rules along a grid, their cross-validation, and the value of the choice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from solvers import elastic_net
from solvers.arrays import Bools, Floats, Ints
from solvers.errors import InvalidProblem
from solvers.folds import assign_folds
from solvers.mpersonalized.contrasts import WorkingModels
from solvers.mpersonalized.grid import make_grid
from solvers.mpersonalized.interaction import Interaction, interaction_of
from solvers.mpersonalized.path import THRESHOLD, Grid, RulePath, fit_path
from solvers.mpersonalized.settings import Settings
from solvers.mpersonalized.split import MOST_SHARED_VALUES, Item, Result, Split, each
from solvers.mpersonalized.trial import Trial
from solvers.mpersonalized.value import Value, arm_outcomes, estimate_value
from solvers.progress import SILENT, Progress
from solvers.threads import thread_count

# Inner folds are merged down to this many, so that the work grows only linearly with the folds.
_MOST_INNER_FOLDS = 5


@dataclass(frozen=True)
class Curve:
    """The held-out loss at each point of the grid."""

    mean: Floats
    se: Floats
    best: int
    nfolds: int


@dataclass(frozen=True)
class RuleFit:
    grid: Grid
    path: RulePath
    models: WorkingModels
    # Each row's chance of treatment in the fit to all rows.
    propensity: Floats
    # From held-out recommendations if there are folds.
    interaction: Interaction
    # Whether every fit did, those of the folds included.
    converged: bool
    curve: Curve | None = None
    value: Value | None = None
    # Rows by outcomes: out-of-fold benefit scores. With `value`, these are the ones it rests on.
    held_out_scores: Floats | None = None


class _Fold(NamedTuple):
    """What the fit without a fold says of that fold's rows."""

    losses: Floats
    cell_sums: Floats
    arm_outcomes: Floats
    converged: bool
    # At the fold's own choice of penalty, if it made one.
    scores: Floats | None


class _InnerSplit(NamedTuple):
    """Rows to leave out, and the folds among them whose choice the other left-out rows inform."""

    held: Bools
    serves: list[int]


def check_folds(trial: Trial, folds: Ints, single_rule: bool) -> None:
    """Refuse folds that cannot choose a penalty."""
    if not any(
        trial.is_scored(task, folds != fold, single_rule)
        for task in trial.tasks
        for fold in np.unique(folds[task.rows])
    ):
        raise InvalidProblem(
            "No fold leaves its study with both arms and a varying outcome to learn from. "
            "Spread each study over the folds, or set `nfolds` to 0.",
            "nfolds",
        )


def peak_bytes(
    trial: Trial,
    n_features: int,
    stored_values: int | None,
    n_points: int,
    single_rule: bool,
    incomplete: bool,
) -> int:
    """About the most that `fit_rules` allocates, with such a dense or sparse x in the trial."""
    n_rows, n_tasks = len(trial.y), len(trial.tasks)
    largest, width = trial.largest_study, 2 * n_features + 1
    if stored_values is None:
        design, study_values = 8 * n_rows * n_features, largest * n_features
        loss = n_features * min(2 * n_features * n_tasks, trial.y.size)
        outcome_model = elastic_net.peak_bytes(largest, width, None, nlambda=10)
    else:
        # Each split also has the design by rows.
        design, study_values = 2 * 12 * stored_values, stored_values * largest // n_rows
        loss = 3 * stored_values * trial.y.shape[1] + 12 * n_features * n_tasks
        outcome_model = elastic_net.peak_bytes(largest, width, 4 * study_values, nlambda=10)
    path = 2 * n_points * n_tasks * min(n_features, n_rows)
    scores = 3 * n_points * largest + 12 * trial.y.size
    # A single rule's loss centres all the rows at once, and each split fills a copy of its own.
    split = max(8 * loss + single_rule * design, outcome_model) + 8 * (path + scores)
    split += incomplete * design * 5 // 4
    at_once = 1 if study_values > MOST_SHARED_VALUES else thread_count()
    return design + 8 * path + at_once * split


def fit_rules(
    trial: Trial,
    settings: Settings,
    folds: Ints | None = None,
    *,
    with_value: bool = True,
    progress: Progress = SILENT,
) -> RuleFit:
    """Fit the grid. With `folds`, numbered from 0 with none empty, choose a point and value it."""
    if folds is not None:
        check_folds(trial, folds, settings.single_rule)
    progress.update(0, "fitting all rows")
    whole = Split(trial, np.ones(len(trial.y), bool), settings, progress)
    loss = whole.loss()
    grid = make_grid(loss, settings, progress)
    path = fit_path(loss, grid, settings, progress)
    del loss
    fitted = grid, path, whole.models, whole.expected.propensity[:, 0]
    converged = bool(path.converged.all())
    if folds is None:
        sums = whole.cell_sums(path, whole.training)
        return RuleFit(*fitted, interaction_of(trial, sums), converged)
    del whole

    nfolds = int(folds.max()) + 1
    choices: Sequence[int | None] = [0 if with_value else None] * nfolds
    outer = progress.part(0.1, 1, "cross-validating")
    if with_value and grid.lambda1.size > 1:
        inner = progress.part(0.1, 0.7, "choosing each fold's penalty")
        choices, inner_converged = _inner_choices(trial, settings, grid, folds, inner)
        converged &= inner_converged
        outer = progress.part(0.7, 1, "cross-validating")

    def hold_out(fold: int) -> _Fold:
        held, choice = folds == fold, choices[fold]
        split = Split(trial, ~held, settings, outer)
        rules = fit_path(split.loss(), grid, settings, outer)
        return _Fold(
            split.held_out_loss(rules, held),
            split.cell_sums(rules, held),
            arm_outcomes(trial, split.expected)[:, held],
            bool(rules.converged.all()),
            None if choice is None else split.scores_at(rules, choice, held),
        )

    results = _map_with_progress(trial, hold_out, range(nfolds), outer)
    converged &= all(result.converged for result in results)
    losses = np.array([result.losses for result in results])
    mean = losses.mean(axis=0)
    curve = Curve(mean, losses.std(axis=0, ddof=1) / nfolds**0.5, _best(mean), nfolds)
    sums = np.sum([result.cell_sums for result in results], axis=0)
    if not with_value:
        return RuleFit(*fitted, interaction_of(trial, sums), converged, curve)

    scores, outcomes = np.empty(trial.y.shape), np.empty((2, *trial.y.shape))
    for fold, result in enumerate(results):
        scores[folds == fold], outcomes[:, folds == fold] = result.scores, result.arm_outcomes
    value = estimate_value(trial, outcomes, scores > THRESHOLD)
    # The chosen point's plot shows the recommendations that the value rests on.
    sums[curve.best] = np.sum(
        [result.cell_sums[choice] for result, choice in zip(results, choices, strict=True)], axis=0
    )
    return RuleFit(*fitted, interaction_of(trial, sums), converged, curve, value, scores)


def _inner_choices(
    trial: Trial, settings: Settings, grid: Grid, folds: Ints, progress: Progress
) -> tuple[list[int], bool]:
    """For each fold, the point that cross-validation on the other folds alone chooses."""
    nfolds = int(folds.max()) + 1
    splits = _paired_folds(folds) if nfolds > 2 else _divided_folds(trial, folds, settings.seed)

    def hold_out(inner: _InnerSplit) -> tuple[Floats, bool]:
        split = Split(trial, ~inner.held, settings, progress)
        rules = fit_path(split.loss(), grid, settings, progress)
        losses = [split.held_out_loss(rules, inner.held & (folds != f)) for f in inner.serves]
        return np.array(losses), bool(rules.converged.all())

    results = _map_with_progress(trial, hold_out, splits, progress)
    totals = np.zeros((nfolds, grid.lambda1.size))
    for inner, (losses, _) in zip(splits, results, strict=True):
        totals[inner.serves] += losses
    return [_best(total) for total in totals], all(converged for _, converged in results)


def _paired_folds(folds: Ints) -> list[_InnerSplit]:
    """The fit without folds f and g is scored on g for f's choice, and on f for g's."""
    nfolds = int(folds.max()) + 1
    served: dict[frozenset[int], list[int]] = {}
    for fold in range(nfolds):
        for first in range(min(nfolds, _MOST_INNER_FOLDS)):
            held = frozenset([fold, *range(first, nfolds, _MOST_INNER_FOLDS)])
            if len(held) > 1:
                served.setdefault(held, []).append(fold)
    return [_InnerSplit(np.isin(folds, list(held)), serves) for held, serves in served.items()]


def _divided_folds(trial: Trial, folds: Ints, seed: int) -> list[_InnerSplit]:
    """With two folds there is no third to score on, so the other one is divided."""
    splits, strata = [], 2 * trial.study + trial.treated
    for fold in range(2):
        rest, parts = np.flatnonzero(folds != fold), np.full(len(folds), -1)
        clusters = trial.clusters_to_split(rest)
        parts[rest] = assign_folds(
            len(rest), _MOST_INNER_FOLDS, seed, strata=strata[rest], clusters=clusters
        )
        held = [np.isin(parts, [-1, part]) for part in np.unique(parts[rest])]
        splits += [_InnerSplit(rows, [fold]) for rows in held if not rows.all()]
    return splits


def _best(losses: Floats) -> int:
    """The first of the points that tie for the least loss, but for the solver's tolerance."""
    return int(np.argmax(losses <= losses.min() * (1 + 1e-7)))


def _map_with_progress(
    trial: Trial, function: Callable[[Item], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    finished = count(1)

    def run(item: Item) -> Result:
        result = function(item)
        done = next(finished)
        progress.update(done / len(items), f"{done} of {len(items)}")
        return result

    progress.update(0)
    return each(trial, run, items)
