"""Cross-validation of the three components, and the choice of alpha."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net import MEASURES, Measure
from solvers.pretrained_lasso.linear import out_of_fold, stacked_links
from solvers.pretrained_lasso.model import Lambda, Model, class_log_odds
from solvers.pretrained_lasso.scores import Scores, as_loss, pooled_cv_score, task_cv_score
from solvers.pretrained_lasso.stages import AlphaChoice, Recipe, fold_models
from solvers.pretrained_lasso.tasks import Sample


@dataclass(frozen=True)
class Validation:
    """Every model at its `lambda.min`. `by_alpha` runs along the model's alphas.

    `best` and `best_by_task` index those alphas; the latter is -1 where alpha makes no difference.
    """

    measure: Measure
    overall: Scores | None
    by_alpha: Scores
    best: int
    best_by_task: Ints

    @property
    def varying(self) -> tuple[int, ...]:
        """Each task's own best alpha."""
        return tuple(np.where(self.best_by_task < 0, self.best, self.best_by_task).tolist())


@dataclass(frozen=True)
class HeldOut:
    """Out-of-fold predictors at the recipe's stops.

    `overall` is (stops, rows, width), and `by_alpha` has such an array for each alpha.
    """

    overall: Floats | None
    by_alpha: Floats


def validate(x: Matrix, sample: Sample, recipe: Recipe, model: Model) -> tuple[Validation, HeldOut]:
    """Score what the folds of both stages predicted."""
    assert sample.folds is not None
    measure = recipe.net.measure or MEASURES[model.family][0]
    overall_held_out, overall_scores = None, None
    if model.overall is not None:
        measure = model.overall.curve.measure if model.overall.curve else measure
        links = _overall_links(x, sample, model, "lambda.min")
        overall_scores = _overall_scores(sample, links, measure)
        others = (_overall_links(x, sample, model, s) for s in recipe.stops[1:])
        overall_held_out = np.stack(
            [out_of_fold(links, sample.folds), *(out_of_fold(o, sample.folds) for o in others)]
        )
    shape = (len(model.alphas), len(recipe.stops), len(sample.weights), sample.outcome.width)
    held_out = np.zeros(shape) + (0 if overall_held_out is None else overall_held_out)
    by_task = np.full((len(model.alphas), model.n_tasks), np.nan)
    if overall_scores is not None:
        by_task[:] = overall_scores.by_task
    for (k, index), stage in model.stages.items():
        task, curve = sample.tasks[k], stage.curve
        if stage.held_out is not None:
            held_out[index][:, task.rows, task.outputs] = stage.held_out
        # The engine falls back on the deviance where the folds leave a measure undefined.
        by_task[index, k] = curve.best.mean if curve and curve.measure == measure else np.nan
    at_best = held_out[:, 0]
    if sample.use_case == "target_groups" and overall_held_out is not None:
        at_best = class_log_odds(at_best, overall_held_out[0], model.has_stage)
    pooled = [pooled_cv_score(sample, eta, measure) for eta in at_best]
    by_alpha = Scores.of(None if None in pooled else np.array(pooled), by_task, sample.sizes)
    if overall_scores is not None:
        # A task counts for all of the components or for none.
        comparable = np.where(np.isnan(by_task[-1]), np.nan, overall_scores.by_task)
        whole = None if None in pooled else overall_scores.overall
        overall_scores = Scores.of(whole, comparable, sample.sizes)
    candidates = by_alpha.at(slice(len(set(recipe.alphas))))
    best, best_by_task = _choose(candidates, measure, recipe.alphahat_choice)
    best_by_task[~model.has_stage] = -1
    if sample.use_case == "time_series":
        best_by_task[0] = -1
    validation = Validation(measure, overall_scores, by_alpha, best, best_by_task)
    return validation, HeldOut(overall_held_out, held_out)


def _overall_links(x: Matrix, sample: Sample, model: Model, s: Lambda) -> Floats:
    assert model.overall is not None
    return stacked_links(fold_models(model.overall, s, sample), x, sample.groups)


def _overall_scores(sample: Sample, links: Floats, measure: Measure) -> Scores:
    assert sample.folds is not None
    if sample.use_case == "target_groups":
        links = class_log_odds(links, links, np.array(False))
    by_task = [task_cv_score(t, links[1:, t.rows, t.outputs], measure) for t in sample.tasks]
    pooled = pooled_cv_score(sample, out_of_fold(links, sample.folds), measure)
    return Scores.of(pooled, np.array(by_task), sample.sizes)


def _choose(scores: Scores, measure: Measure, choice: AlphaChoice) -> tuple[int, Ints]:
    """The best alpha for all and for each task."""
    whole = scores.overall if choice == "overall" else scores.mean
    best_by_task = _first_best(as_loss(scores.by_task, measure))
    best_by_task[np.isnan(scores.by_task).all(axis=0)] = -1
    return int(_first_best(as_loss(whole, measure))), best_by_task


def _first_best(losses: Floats) -> Ints:
    """A tie, give or take rounding, goes to the smaller alpha, which shares more."""
    least = np.fmin.reduce(losses, axis=0)
    return (losses <= least + 1e-12 * np.abs(least)).argmax(axis=0)
