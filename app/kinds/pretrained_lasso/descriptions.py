"""The answers that describe the model: `coef`, `support`, `path` and `cv`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from app.kinds.base import NoOptions, StoredModel
from app.kinds.elastic_net.answers import path_reply
from app.kinds.elastic_net.options import S
from app.kinds.elastic_net.response import INTERCEPT
from app.kinds.elastic_net.several import MOST_VALUES, as_path, at_each
from app.kinds.pretrained_lasso.fit import PretrainedFit
from app.kinds.pretrained_lasso.queries import (
    CoefOptions,
    ComponentOptions,
    PathOptions,
    SupportOptions,
)
from app.problems import Problem
from solvers.elastic_net import Result
from solvers.pretrained_lasso import Comparison, Gain, Scores, Selection, Validation, point_of


def coef(model: StoredModel, options: CoefOptions) -> dict[str, Any]:
    fit = cast(PretrainedFit, model.fit)
    if options.stage and options.component == "overall":
        raise Problem("The overall model has no second stage.", field="stage")
    tasks = {fit.tasks.names[k]: k for k in fit.tasks_named(options.group)}
    outputs = len(tasks) * fit.stages.intercepts.shape[2]
    if not options.nonzero and len(tasks) > 1 and outputs * fit.encoding.width > MOST_VALUES:
        raise Problem(
            f"The answer would hold over {MOST_VALUES:,} coefficients. Add `nonzero=true`, or "
            "choose some groups with `group`.",
            field="nonzero",
        )
    # Copying the zeros is much quicker than building them anew for each group.
    zeros = {} if options.nonzero else dict.fromkeys(fit.encoding.names, 0.0)

    def answer(s: S) -> dict[str, Any]:
        selection = fit.select(options, options.component, s, options.gamma)
        selection = replace(selection, second_stage_only=bool(options.stage))
        points = {
            name: point_of(fit.model.result_of(k, selection), s, options.gamma)
            for name, k in tasks.items()
        }
        reply = context(fit, options, selection.alphas, s)
        reply["lambda"] = {name: point.lambda_ for name, point in points.items()}
        if fit.is_relaxed:
            reply["gamma"] = {name: point.gamma for name, point in points.items()}
        named = {name: _coefficients(fit, selection, k, zeros) for name, k in tasks.items()}
        return reply | {"coefficients": named}

    return as_path(at_each(options.s, answer, outputs * (len(zeros) or fit.most_columns)))


def support(model: StoredModel, options: SupportOptions) -> dict[str, Any]:
    fit = cast(PretrainedFit, model.fit)
    names = fit.encoding.names

    def answer(s: S) -> dict[str, Any]:
        selection = fit.select(options, options.component, s, options.gamma)
        common, specific = fit.model.supports(selection)
        by_task = zip(fit.tasks.names, specific, strict=True)
        return context(fit, options, selection.alphas, s) | {
            "common": [names[j] for j in common],
            "groups": {task: [names[j] for j in own] for task, own in by_task},
        }

    return as_path(at_each(options.s, answer, len(fit.tasks.names) * fit.most_columns))


def path(model: StoredModel, options: PathOptions) -> dict[str, Any]:
    fit = cast(PretrainedFit, model.fit)
    alphas = fit.alphas_of(options, options.component)
    reply = context(fit, options, alphas)
    if alphas is None:
        if options.group:
            raise Problem("The overall model has one path for all groups.", field="group")
        return reply | _path(cast(Result, fit.model.overall))
    stages = {k: fit.model.stages.get((k, alphas[k])) for k in fit.tasks_named(options.group)}
    return reply | {"groups": {fit.tasks.names[k]: one and _path(one) for k, one in stages.items()}}


def cv(model: StoredModel, options: NoOptions) -> dict[str, Any]:
    fit = cast(PretrainedFit, model.fit)
    validation, names = validation_of(fit), fit.tasks.names
    return {
        "measure": fit.measure,
        "sizes": dict(zip(names, fit.sizes.tolist(), strict=True)),
        **alpha_choices(fit),
        "overall": validation.overall and scores_reply(validation.overall, names),
        "individual": scores_reply(validation.by_alpha.at(-1), names),
        "pretrained": scores_reply(validation.by_alpha.at(slice(fit.n_candidates)), names),
        "outer": fit.comparison and _outer(fit.comparison, names),
    }


def alpha_choices(fit: PretrainedFit) -> dict[str, Any]:
    """The alphas that the spec gave, and those that cross-validation chose."""
    validation, alphas = fit.validation, fit.alphas[: fit.n_candidates].tolist()
    if validation is None:
        return {"alpha": alphas, "alpha_hat": None, "alpha_hat_by_group": None}
    own_best = [None if index < 0 else alphas[index] for index in validation.best_by_task]
    return {
        "alpha": alphas,
        "alpha_hat": alphas[validation.best],
        "alpha_hat_by_group": dict(zip(fit.tasks.names, own_best, strict=True)),
    }


def context(
    fit: PretrainedFit,
    options: ComponentOptions,
    alphas: tuple[int, ...] | None,
    s: S | None = None,
) -> dict[str, Any]:
    """What stands beside an answer: which models gave it."""
    reply = {"component": options.component, "alpha": fit.alpha_used(options, alphas)}
    if s is not None:
        reply["s"] = s
    if options.component != "pretrained" and options.picks_alpha:
        reply["warnings"] = ["`alpha` and `alphatype` apply only to `component=pretrained`."]
    return reply


def validation_of(fit: PretrainedFit) -> Validation:
    if fit.validation is None:
        raise Problem("This model was not cross-validated. Fit it with `nfolds` of 2 or more.", 409)
    return fit.validation


def scores_reply(scores: Scores, names: Sequence[str]) -> dict[str, Any]:
    return {
        "overall": scores.overall.tolist(),
        "mean": scores.mean.tolist(),
        "weighted_mean": scores.weighted_mean.tolist(),
        "groups": dict(zip(names, scores.by_task.T.tolist(), strict=True)),
    }


def _coefficients(
    fit: PretrainedFit, selection: Selection, task: int, zeros: dict[str, float]
) -> dict[str, Any]:
    linear, names = fit.model.linear(selection), fit.encoding.names
    used = linear.values[task].any(axis=1)
    used_names = [names[j] for j in linear.columns[used]]
    # A Cox model has no intercept, but its overall model has a log hazard ratio for each group.
    has_intercept = fit.family != "cox" or linear.intercepts[task].any()
    outputs = []
    for intercept, values in zip(linear.intercepts[task], linear.values[task, used].T, strict=True):
        named = zeros.copy() if not has_intercept else {INTERCEPT: float(intercept), **zeros}
        named.update(zip(used_names, (values + 0.0).tolist(), strict=True))
        outputs.append(named)
    keys = fit.codings[0].keys if fit.use_case == "input_groups" else None
    return dict(zip(keys, outputs, strict=True)) if keys else outputs[0]


def _path(fit: Result) -> dict[str, Any]:
    reply, curve = path_reply(fit.path), fit.curve
    if curve is None:
        return reply
    return reply | {
        "mean": curve.mean[curve.best.gamma_index],
        "se": curve.se[curve.best.gamma_index],
        "lambda_min": curve.best.lambda_,
        "lambda_1se": curve.one_se.lambda_,
    }


def _outer(comparison: Comparison, names: Sequence[str]) -> dict[str, Any]:
    return {
        "nfolds": len(comparison.alpha_hats),
        "alpha_hat": comparison.alpha_hats,
        "overall": None,
        **{name: scores_reply(scores, names) for name, scores in comparison.scores.items()},
        "gain_over_overall": None,
        **{f"gain_over_{name}": _gains(gain, names) for name, gain in comparison.gains.items()},
    }


def _gains(gain: Gain, names: Sequence[str]) -> dict[str, Any]:
    table = np.column_stack([gain.estimate, gain.se, gain.lower, gain.upper]).tolist()
    *by_task, whole = (
        dict(zip(("estimate", "se", "lower", "upper"), row, strict=True)) for row in table
    )
    return {
        "overall": whole,
        "groups": dict(zip(names, by_task, strict=True)),
        "helped": [names[k] for k in np.flatnonzero(gain.lower[:-1] > 0).tolist()],
        "harmed": [names[k] for k in np.flatnonzero(gain.upper[:-1] < 0).tolist()],
    }
