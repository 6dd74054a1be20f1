"""Which groups and features the plots and the report show, when there are too many for all."""

from dataclasses import dataclass

import numpy as np

from app.kinds.pretrained_lasso.fitted import FittedModels
from app.kinds.pretrained_lasso.queries import AlphaOptions, PlotOptions
from app.problems import Problem
from solvers.arrays import Floats, Ints


@dataclass(frozen=True)
class FeatureMap:
    """The pretrained coefficients of some tasks, which were taken at `place`.

    `values` and `effects`, which are for one standard deviation, are (tasks, features). Where a
    task has several classes or responses, a feature stands for its strongest, and is named with it.
    `kinds` lists the common and the specific features, strongest first, and `users` says how many
    second stages use each.
    """

    place: str
    names: list[str]
    values: Floats
    effects: Floats
    kinds: dict[str, Ints]
    users: Ints


def feature_map(fit: FittedModels, options: PlotOptions, tasks: list[int]) -> FeatureMap:
    """Without cross-validation, the default is the middle alpha at the end of each path."""
    chosen: AlphaOptions = options
    s, place = options.s, options.s if isinstance(options.s, str) else f"lambda = {options.s:.4g}"
    if fit.validation is None:
        if not options.picks_alpha:
            chosen = AlphaOptions(alpha=float(fit.alphas[fit.n_candidates // 2]))
        if "s" not in options.model_fields_set:
            s, place = 0.0, "the smallest lambda"
    selection = fit.select(chosen, s=s)
    linear = fit.model.linear(selection)
    names = [fit.encoding.names[j] for j in linear.columns]
    strongest = np.abs(linear.values).sum(axis=0).argmax(axis=1)
    if linear.values.shape[2] > 1 and (keys := fit.codings[0].keys):
        names = [f"{name}, for {keys[k]}" for name, k in zip(names, strongest, strict=True)]
    values = linear.values[tasks][:, np.arange(len(names)), strongest]
    effects = values * fit.spreads[linear.columns]
    users = linear.values[staged_tasks(fit)].any(axis=2).sum(axis=0)
    order = np.lexsort((-users, -np.abs(effects).sum(axis=0)))
    order = order[users[order] > 0]
    is_common = np.isin(linear.columns[order], fit.model.supports(selection)[0])
    return FeatureMap(
        f"{alpha_words(fit, chosen)} and {place}",
        names,
        values,
        effects,
        {"common": order[is_common], "specific": order[~is_common]},
        users,
    )


def staged_tasks(fit: FittedModels) -> list[int]:
    """Those that have a second stage."""
    return np.flatnonzero(fit.model.has_stage).tolist()


def largest_tasks(fit: FittedModels, tasks: list[int], most: int) -> list[int]:
    """Still in their own order."""
    kept = set(sorted(tasks, key=lambda k: -fit.sizes[k])[:most])
    return [k for k in tasks if k in kept]


def chosen_tasks(fit: FittedModels, options: PlotOptions, most: int) -> list[int]:
    """Those that the option `group` names."""
    tasks = fit.tasks_named(options.group)
    if len(tasks) > most:
        raise Problem(f"This plot takes `group` at most {most} times.", field="group")
    for name in (fit.tasks.names[k] for k in tasks if not fit.model.has_stage[k]):
        detail = f"The {fit.noun} '{name}' has no second stage to plot: it has the overall model."
        raise Problem(detail, field="group", group=name)
    return tasks


def left_out(fit: FittedModels, shown: list[int]) -> str:
    """Sentences, each led by a space, on the tasks that are not among the largest `shown`."""
    staged, text = len(staged_tasks(fit)), ""
    if len(shown) < staged:
        text += f" The {len(shown)} largest of {staged:,} are shown."
    if small := len(fit.tasks.names) - staged:
        text += f" Left out: {small:,} with no second stage, for which the overall model is used."
    return text


def alpha_words(fit: FittedModels, options: AlphaOptions) -> str:
    if options.alphatype == "varying":
        return f"each {fit.noun}'s best alpha"
    return f"alpha = {fit.alpha_used(options, fit.alphas_of(options, 'pretrained')):g}"
