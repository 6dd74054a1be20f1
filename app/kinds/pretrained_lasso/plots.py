"""A pretrained lasso's plots."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.kinds.elastic_net.cv_panel import MEASURE_NAMES, cv_panel
from app.kinds.pretrained_lasso.fitted import FittedModels
from app.kinds.pretrained_lasso.queries import AlphaOptions, PlotOptions
from app.plots.data import Axis, Guide, Heatmap, Layer, Panel, Plot, Series, numbers
from app.problems import Problem
from solvers.arrays import Floats, Ints
from solvers.elastic_net import LARGER_IS_BETTER, Result
from solvers.pretrained_lasso import Selection, as_loss

_MOST_CURVES = 5
_MOST_CHOSEN_CURVES = 12
_MOST_GAINS = 40
_MOST_MAPPED_TASKS = 30
_MOST_MAPPED_FEATURES = 25


class RankedFeatures(NamedTuple):
    """Positions in a `Linear`'s columns, strongest first.

    `effects` is (tasks, columns): the coefficient for one standard deviation of the feature, and
    among several classes the largest.
    """

    common: Ints
    specific: Ints
    effects: Floats


def plot_names(fit: FittedModels) -> list[str]:
    if fit.validation is None:
        return ["coefficients"]
    return ["alpha", "cv", "gain", "coefficients"]


def plot(fit: FittedModels, name: str, options: PlotOptions) -> Plot:
    draw, takes = _PLOTS[name]
    for field in options.model_dump(exclude_defaults=True):
        if field not in takes:
            raise Problem(f"`{field}` does not apply to the `{name}` plot.", field=field)
    return draw(fit, options)


def default_selection(fit: FittedModels, options: PlotOptions) -> tuple[Selection, str]:
    """The pretrained models to show, and where they were taken, in words.

    Without cross-validation, that is the middle alpha at the end of each path.
    """
    chosen: AlphaOptions = options
    s, place = options.s, options.s if isinstance(options.s, str) else f"lambda = {options.s:.4g}"
    if fit.validation is None:
        if options.alpha is None and options.alphatype == "fixed":
            chosen = AlphaOptions(alpha=float(fit.alphas[fit.n_candidates // 2]))
        if "s" not in options.model_fields_set:
            s, place = 0.0, "the smallest lambda"
    selection = fit.select(chosen, s=s)
    return selection, f"{_alpha_words(fit, chosen)} and {place}"


def rank_features(fit: FittedModels, selection: Selection, tasks: list[int]) -> RankedFeatures:
    linear = fit.model.linear(selection)
    values = linear.values[tasks] * fit.spreads[linear.columns, None]
    effects = np.take_along_axis(values, np.abs(values).argmax(axis=2)[..., None], 2)[..., 0]
    order = np.argsort(-np.abs(effects).sum(axis=0), kind="stable")
    order = order[effects[:, order].any(axis=0)]
    is_common = np.isin(linear.columns[order], fit.model.supports(selection)[0])
    return RankedFeatures(order[is_common], order[~is_common], effects)


def largest_tasks(fit: FittedModels, tasks: list[int], most: int) -> list[int]:
    """Still in their own order."""
    kept = set(sorted(tasks, key=lambda k: -fit.sizes[k])[:most])
    return [k for k in tasks if k in kept]


def _alpha_plot(fit: FittedModels, options: PlotOptions) -> Plot:
    cv, count = fit.validation, fit.n_candidates
    assert cv is not None
    x = numbers(fit.alphas[:count])

    def panel(title: str | None, pretrained: Floats, overall: Floats | None, best: int) -> Panel:
        levels = {"Individual": pretrained[-1], "Overall": np.nan if overall is None else overall}
        y = numbers(pretrained[:count])
        layers: list[Layer] = [
            Series(type="line", x=x, y=y, label="Pretrained"),
            Series(type="points", x=x, y=y, label="Pretrained"),
            *(
                Guide(type="horizontal", at=float(level), label=label)
                for label, level in levels.items()
                if np.isfinite(level)
            ),
            *(
                [Guide(type="vertical", at=fit.alphas[best], label="Best alpha")]
                if best >= 0
                else []
            ),
        ]
        y_axis = Axis(label=f"Cross-validated {MEASURE_NAMES[fit.measure]}")
        return Panel(title=title, x=Axis(label="Alpha"), y=y_axis, layers=layers)

    panels = [
        panel(
            _title(fit, k),
            cv.by_alpha.by_task[:, k],
            cv.overall.by_task[k] if cv.overall else None,
            cv.best_by_task[k],
        )
        for k in (_chosen(fit, options, _MOST_CHOSEN_CURVES) if options.group else [])
    ]
    column = "overall" if fit.alphahat_choice == "overall" else "mean"
    whole = panel(None, getattr(cv.by_alpha, column), getattr(cv.overall, column, None), cv.best)
    over = "Over all rows. " if column == "overall" else f"The mean for a {fit.noun}. "
    return Plot(
        title="Does pretraining help?",
        caption=(
            f"{'' if panels else over}{_better(fit)} At alpha = 0 the second stage only adjusts "
            "the first; at alpha = 1 it ignores it. Every model is at its lambda.min."
        ),
        panels=panels or [whole],
    )


def _cv_plot(fit: FittedModels, options: PlotOptions) -> Plot:
    model, alphas = fit.model, fit.alphas_of(options, "pretrained")
    assert alphas is not None
    staged = np.flatnonzero(model.has_stage).tolist()
    shown = largest_tasks(fit, staged, _MOST_CURVES)
    if options.group:
        shown = _chosen(fit, options, _MOST_CHOSEN_CURVES)
    fits: list[tuple[str, Result | None]] = []
    for k in shown:
        if k not in staged:
            name = fit.tasks.names[k]
            raise Problem(
                f"The {fit.noun} '{name}' has no second stage.", field="group", group=name
            )
        alpha = f"alpha = {fit.alphas[alphas[k]]:g}"
        fits.append((f"{_title(fit, k)}: pretrained, {alpha}", model.stages[k, alphas[k]]))
        fits.append((f"{_title(fit, k)}: individual", model.stages[k, len(fit.alphas) - 1]))
    fits.append(("Overall model", model.overall))
    return Plot(
        title="Cross-validation of each model",
        caption=(
            "The mean over the folds, with bars of one standard error. Each fold repeats both "
            f"stages.{_left_out(fit, options, shown, len(staged))}"
        ),
        columns=2 if shown else 1,
        panels=[
            cv_panel(one.path.lambdas, one.path.df, one.curve, title)
            for title, one in fits
            if one and one.curve
        ],
    )


def _gain_plot(fit: FittedModels, options: PlotOptions) -> Plot:
    gains, source = _gains(fit, options)
    tasks = np.array(fit.tasks_named(options.group))
    first = np.nan_to_num(gains["individual"][0][tasks])
    tasks = tasks[np.argsort(-first, kind="stable")]
    if len(tasks) > _MOST_GAINS:
        source += f" Of {len(tasks):,}, the {_MOST_GAINS // 2} at each end are shown."
        tasks = np.r_[tasks[: _MOST_GAINS // 2], tasks[-_MOST_GAINS // 2 :]]
    dodges = np.linspace(-0.15, 0.15, 2) if len(gains) > 1 else [0.0]
    layers: list[Layer] = [
        Series(
            type="points",
            x=numbers(estimate[tasks]),
            y=numbers(np.arange(len(tasks)) + dodge),
            x_error=None if margin is None else numbers(margin[tasks]),
            label=f"Over the {name} model",
        )
        for (name, (estimate, margin)), dodge in zip(gains.items(), dodges, strict=True)
    ]
    panel = Panel(
        x=Axis(label=f"Improvement in {MEASURE_NAMES[fit.measure]}"),
        y=Axis(
            label=f"{fit.noun.capitalize()} (rows)",
            categories=[f"{fit.tasks.names[k]} ({fit.sizes[k]:,})" for k in tasks],
        ),
        layers=[Guide(type="vertical", at=0), *layers],
    )
    caption = f"To the right of zero, the pretrained model is better. {source}"
    return Plot(title=f"The gain from pretraining, by {fit.noun}", caption=caption, panels=[panel])


def _gains(
    fit: FittedModels, options: PlotOptions
) -> tuple[dict[str, tuple[Floats, Floats | None]], str]:
    """Each task's gain and its margin, by the component it is over, and where they come from."""
    cv, outer = fit.validation, fit.comparison
    if outer and options.alpha is None and options.alphatype == "fixed":
        source = f"From {len(outer.alpha_hats)} outer folds, with 95% intervals."
        return {name: (gain.estimate, gain.margin) for name, gain in outer.gains.items()}, source
    assert cv is not None
    scores, alphas = cv.by_alpha.by_task, fit.alphas_of(options, "pretrained")
    pretrained = scores[alphas, np.arange(scores.shape[1])]
    others = {"individual": scores[-1]} | ({"overall": cv.overall.by_task} if cv.overall else {})
    source = (
        f"Cross-validated, at {_alpha_words(fit, options)}. These gains are a little optimistic; "
        "those from outer folds are not."
    )
    return {
        name: (as_loss(own - pretrained, fit.measure), None) for name, own in others.items()
    }, source


def _coefficients_plot(fit: FittedModels, options: PlotOptions) -> Plot:
    selection, place = default_selection(fit, options)
    everyone = fit.tasks_named([])
    tasks = largest_tasks(fit, everyone, _MOST_MAPPED_TASKS)
    if options.group:
        tasks = _chosen(fit, options, _MOST_MAPPED_TASKS)
    ranked, columns = rank_features(fit, selection, tasks), fit.model.linear(selection).columns
    x = Axis(label=fit.noun.capitalize(), categories=[fit.tasks.names[k] for k in tasks])

    def panel(title: str, order: Ints) -> Panel:
        shown = order[:_MOST_MAPPED_FEATURES]
        heatmap = Heatmap(
            values=[numbers(ranked.effects[:, j]) for j in shown],
            label="Coefficient for one standard deviation",
            diverging=True,
        )
        count = (
            f"strongest {len(shown)} of {len(order):,}" if len(order) > len(shown) else len(order)
        )
        y = Axis(label="Feature", categories=[fit.encoding.names[j] for j in columns[shown]])
        return Panel(title=f"{title} ({count})", x=x, y=y, layers=[heatmap] if len(shown) else [])

    kinds = {"Common features": ranked.common, "Specific features": ranked.specific}
    largest = " Among the classes or responses, the largest is shown." * (
        fit.stages.intercepts.shape[2] > 1
    )
    return Plot(
        title="Common and specific coefficients",
        caption=(
            f"The pretrained models at {place}, both stages together. Each panel has its own "
            f"colour scale.{largest}"
            f"{_left_out(fit, options, tasks, len(everyone))}"
        ),
        panels=[panel(title, order) for title, order in kinds.items() if len(order)]
        or [panel("No feature was chosen", ranked.common)],
    )


def _chosen(fit: FittedModels, options: PlotOptions, most: int) -> list[int]:
    tasks = fit.tasks_named(options.group)
    if len(tasks) > most:
        raise Problem(f"This plot takes `group` at most {most} times.", field="group")
    return tasks


def _left_out(fit: FittedModels, options: PlotOptions, shown: list[int], count: int) -> str:
    if options.group or len(shown) == count:
        return ""
    return f" The {len(shown)} largest of {count:,} are shown; the option group picks others."


def _title(fit: FittedModels, task: int) -> str:
    return f"{fit.noun.capitalize()} {fit.tasks.names[task]}"


def _alpha_words(fit: FittedModels, options: AlphaOptions) -> str:
    if options.alphatype == "varying":
        return f"each {fit.noun}'s best alpha"
    return f"alpha = {fit.alpha_used(options, fit.alphas_of(options, 'pretrained')):g}"


def _better(fit: FittedModels) -> str:
    return "Higher is better." if fit.measure in LARGER_IS_BETTER else "Lower is better."


# Each plot, and the options that it takes.
_PLOTS: dict[str, tuple[Callable[[FittedModels, PlotOptions], Plot], tuple[str, ...]]] = {
    "alpha": (_alpha_plot, ("group",)),
    "cv": (_cv_plot, ("group", "alpha", "alphatype")),
    "gain": (_gain_plot, ("group", "alpha", "alphatype")),
    "coefficients": (_coefficients_plot, ("group", "alpha", "alphatype", "s")),
}
