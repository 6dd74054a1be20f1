"""What a user should know about a pretrained lasso, before and after it is fitted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.kinds.elastic_net.cautions import not_converged
from app.kinds.elastic_net.unbounded import FittedRows, unbounded_warning
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.inputs import Study
from app.kinds.pretrained_lasso.queries import AlphaOptions
from app.problems import listed
from solvers.arrays import Matrix
from solvers.pretrained_lasso import TASK_NOUNS, Sample, point_of

# A warning names every group, short of flooding the reply.
_MOST_NAMED = 200
_PLURALS = {"group": "groups", "class": "classes", "response": "responses"}


def small_groups(sample: Sample) -> Iterator[str]:
    """A warning for each reason why some tasks have no second stage."""
    by_reason: dict[str, list[str]] = {}
    for task in sample.tasks:
        if task.shortfall:
            by_reason.setdefault(task.shortfall, []).append(task.name)
    noun = TASK_NOUNS[sample.use_case]
    for reason, names in by_reason.items():
        named = f"{noun if len(names) == 1 else _PLURALS[noun]} {listed(names, _MOST_NAMED)}"
        yield f"No second stage for {named} ({reason}): the overall model is used instead."


def cautions(study: Study, fit: PretrainedFit, x: Matrix) -> list[str]:
    return [
        *_about_convergence(study, fit),
        *_about_unbounded(study, fit, x),
        *_about_overall(study, fit),
        *_about_groups(study, fit),
    ]


def _about_convergence(study: Study, fit: PretrainedFit) -> Iterator[str]:
    tasks = np.unique(fit.stages.keys[~fit.stages.all_converged, 0])
    places = [
        *([] if fit.overall_converged else ["the overall model"]),
        *([f"models for {listed(fit.tasks.values[tasks])}"] if len(tasks) else []),
        *(["some outer folds"] if fit.comparison and not fit.comparison.converged else []),
    ]
    if places:
        yield not_converged(study.spec, f"in {' and '.join(places)}")


def _about_unbounded(study: Study, fit: PretrainedFit, x: Matrix) -> Iterator[str]:
    """Looks at the end of each path, at alpha = 1, where any feature may enter."""
    net, factors, sample = study.recipe.net, study.recipe.penalty_factors, study.sample
    penalised = net.lambdas is None or bool(net.lambdas.all())
    if factors is None or (penalised and factors.all()):
        return
    linear = fit.model.linear(replace(fit.model.at_alpha(-1, 0.0), gamma=1.0))
    eta, found = linear.link(x, sample.groups), {}
    for k in np.flatnonzero(fit.model.has_stage):
        task = sample.tasks[k]
        own, own_eta = x[task.rows], eta[task.rows, task.outputs]
        rows = FittedRows(own, task.outcome, task.weights, own_eta, net, factors)
        if len(columns := rows.unbounded(linear.columns, linear.values[k], penalised)):
            found[task.name] = columns
    if found:
        names = [fit.encoding.names[j] for j in np.unique(np.concatenate([*found.values()]))]
        yield unbounded_warning(names, f" in the models for {listed(list(found))}")


def _about_overall(study: Study, fit: PretrainedFit) -> Iterator[str]:
    overall, asked = fit.model.overall, fit.overall_lambda
    if overall is None:
        return
    point = point_of(overall, asked)
    if not isinstance(asked, str) and asked < point.lambda_ * (1 - 1e-6):
        yield (
            f"`overall_lambda` is below the overall model's path, so that model was taken at its "
            f"last lambda, {point.lambda_:.4g}. To go lower, give `lambda`."
        )
    if not len(overall.path.at(*point).support):
        advice = " Try `overall_lambda` = `lambda.min`." if asked == "lambda.1se" else ""
        yield f"The overall model chose no feature, so there is little to pretrain with.{advice}"
    if fit.measure != study.spec.type_measure:
        yield (
            f"Cross-validation scored the {fit.measure}, because the folds have too few cases for "
            f"`{study.spec.type_measure}`. Use fewer folds."
        )


def _about_groups(study: Study, fit: PretrainedFit) -> Iterator[str]:
    if fit.validation is None:
        return
    unscored = np.isnan(fit.validation.by_alpha.by_task[-1]) & fit.model.has_stage
    if unscored.any():
        yield (
            f"The folds have too few cases to score `{fit.measure}` for "
            f"{listed(fit.tasks.values[unscored])}. There the deviance chose lambda, and the score "
            "is null. Use fewer folds."
        )
    net, linear = study.recipe.net, fit.model.linear(fit.select(AlphaOptions()))
    beyond = np.zeros(len(linear.columns), bool)
    for limits, sign in ((net.lower_limits, -1), (net.upper_limits, 1)):
        if limits is not None:
            furthest = (sign * linear.values).max(axis=(0, 2))
            beyond |= furthest > sign * limits[linear.columns] * (1 + 1e-9)
    if beyond.any():
        names = [fit.encoding.names[j] for j in linear.columns[beyond]]
        yield (
            f"Limits hold for each stage. The two stages add up to more than the limit for "
            f"{listed(names)}."
        )
