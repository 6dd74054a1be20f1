"""Scores of a linear predictor, for the whole sample and for each task.

A predictor for target groups holds each class's log odds against the rest.
"""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.elastic_net import LARGER_IS_BETTER, Measure, Outcome, cox_fold_deviance, score
from solvers.pretrained_lasso.model import multinomial_link
from solvers.pretrained_lasso.tasks import Sample, Task


@dataclass(frozen=True)
class Scores:
    """NaN is a score that the rows leave undefined. `by_task` has the tasks on its last axis.

    Any axes before that, which the other arrays share, run over alphas or folds.
    """

    overall: Floats
    mean: Floats
    weighted_mean: Floats
    by_task: Floats

    @classmethod
    def of(cls, pooled: Floats | float | None, by_task: Floats, sizes: Floats) -> "Scores":
        """Without a `pooled` score, the weighted mean stands for it."""
        weighted = weighted_mean(by_task, sizes)
        overall = weighted if pooled is None else np.asarray(pooled)
        return cls(overall, weighted_mean(by_task, np.ones(len(sizes))), weighted, by_task)

    def at(self, index: int | slice) -> "Scores":
        """Along the first axis."""
        return Scores(*(np.asarray(values[index]) for values in vars(self).values()))


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Over the last axis, leaving out NaN."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        total = (np.where(known, values, 0) * weights).sum(axis=-1)
        return np.asarray(total / (known * weights).sum(axis=-1))


def as_loss(values: Floats, measure: Measure) -> Floats:
    """Signed so that smaller is better."""
    return -values if measure in LARGER_IS_BETTER else values


def sample_scores(sample: Sample, eta: Floats, measure: Measure) -> Scores:
    """Score rows that the model has not seen."""
    by_task = [score(t.outcome, eta[t.rows, t.outputs], measure, t.weights) for t in sample.tasks]
    pooled = None
    if whole := _pooled(sample, sample.folds, eta[None]):
        task, links = whole
        pooled = score(task.outcome, links[0], measure, task.weights)
    return Scores.of(pooled, np.array(by_task), sample.sizes)


def task_cv_score(task: Task, links: Floats, measure: Measure) -> float:
    """The mean score over the task's folds, given each fold's predictor for all of its rows."""
    assert task.folds is not None
    if task.outcome.family != "cox" and measure != "auc":
        # A mean of the rows' losses need not be split by fold.
        held_out = links[task.folds, np.arange(len(task.folds))]
        return score(task.outcome, held_out, measure, task.weights)
    return float(weighted_mean(*_fold_scores(task, task.folds, links, measure)))


def pooled_cv_score(sample: Sample, held_out: Floats, measure: Measure) -> float | None:
    """The same for the whole sample, given each row's out-of-fold predictor."""
    assert sample.folds is not None
    if not (whole := _pooled(sample, sample.folds, held_out[None])):
        return None
    task, links = whole
    return task_cv_score(
        task, np.broadcast_to(links, (sample.folds.max() + 1, *links.shape[1:])), measure
    )


def scores_by_fold(
    sample: Sample, folds: Ints, links: Floats, measure: Measure
) -> tuple[Floats, Floats]:
    """Each fold's score and weight: a row for each task, then one for the whole sample."""
    found = [
        _fold_scores(task, folds[task.rows], links[:, task.rows, task.outputs], measure)
        for task in sample.tasks
    ]
    if whole := _pooled(sample, folds, links):
        task, pooled_links = whole
        assert task.folds is not None
        found.append(_fold_scores(task, task.folds, pooled_links, measure))
    else:
        scores, weights = map(np.array, zip(*found, strict=True))
        found.append((weighted_mean(scores.T, weights.T), weights.sum(axis=0)))
    scores, weights = map(np.array, zip(*found, strict=True))
    return scores, weights


def _fold_scores(task: Task, folds: Ints, links: Floats, measure: Measure) -> tuple[Floats, Floats]:
    weights = np.bincount(folds, task.weights, len(links))
    scores = np.full(len(links), np.nan)
    for fold in np.flatnonzero(weights):
        held = folds == fold
        if task.outcome.family == "cox" and measure == "deviance":
            scores[fold] = cox_fold_deviance(task.outcome, links[fold], held, task.weights)
        else:
            outcome = task.outcome.take(held)
            scores[fold] = score(outcome, links[fold, held], measure, task.weights[held])
    return scores, np.where(np.isnan(scores), 0, weights)


def _pooled(sample: Sample, folds: Ints | None, links: Floats) -> tuple[Task, Floats] | None:
    """All the tasks as one. Cox scores compare only within a group, so they have no such form."""
    outcome, weights = sample.outcome, sample.weights
    if outcome.family == "cox":
        return None
    if sample.use_case == "target_groups":
        links = multinomial_link(links)
    elif sample.use_case == "time_series":
        times = outcome.width
        outcome, weights = Outcome(outcome.family, outcome.y.ravel()), weights.repeat(times)
        folds = None if folds is None else folds.repeat(times)
        links = links.reshape(len(links), -1, 1)
    return Task("", slice(None), slice(None), outcome, weights, folds, weights.sum()), links
