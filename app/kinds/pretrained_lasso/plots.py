"""A pretrained lasso's plots."""

from collections.abc import Callable

import numpy as np

from app.kinds.elastic_net.cv_panel import MEASURE_NAMES, cv_panel
from app.kinds.pretrained_lasso.fitted import FittedModels
from app.kinds.pretrained_lasso.overview import (
    alpha_words,
    chosen_tasks,
    feature_map,
    largest_tasks,
    left_out,
    staged_tasks,
)
from app.kinds.pretrained_lasso.queries import PlotOptions
from app.plots.data import Axis, Guide, Heatmap, Layer, Panel, Plot, Series, numbers
from app.problems import Problem
from solvers.arrays import Floats, Ints
from solvers.elastic_net import LARGER_IS_BETTER, Curve, Path, Result
from solvers.pretrained_lasso import as_loss

_MOST_CURVES = 5
_MOST_CHOSEN_CURVES = 12
_MOST_GAINS = 40
_MOST_MAPPED_TASKS = 30
_MOST_MAPPED_FEATURES = 25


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
        for k in (chosen_tasks(fit, options, _MOST_CHOSEN_CURVES) if options.group else [])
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
    shown, note = _shown(fit, options, _MOST_CURVES, _MOST_CHOSEN_CURVES)
    fits: list[tuple[str, Result | None]] = []
    for k in shown:
        alpha = f"alpha = {fit.alphas[alphas[k]]:g}"
        fits.append((f"{_title(fit, k)}: pretrained, {alpha}", model.stages[k, alphas[k]]))
        fits.append((f"{_title(fit, k)}: individual", model.stages[k, len(fit.alphas) - 1]))
    fits.append(("Overall model", model.overall))
    return Plot(
        title="Cross-validation of each model",
        caption=(
            "The mean over the folds, with bars of one standard error. Each fold repeats both "
            f"stages.{note}"
        ),
        columns=2 if shown else 1,
        panels=[_curve(title, one.path, one.curve) for title, one in fits if one and one.curve],
    )


def _curve(title: str, path: Path, curve: Curve) -> Panel:
    panel = cv_panel(path.lambdas, path.df, curve, title)
    if path.ending != "nothing_to_fit" or len(path.lambdas) > 1:
        return panel
    # The one point has no real lambda.
    best = curve.best
    score, se = numbers(np.array([best.mean, curve.se[best.gamma_index, best.index]]))
    return Panel(
        title=title,
        x=Axis(label="Lambda", categories=["Any: no feature can enter"]),
        y=panel.y,
        layers=[Series(type="points", x=[0], y=[score], y_error=[se])],
    )


def _gain_plot(fit: FittedModels, options: PlotOptions) -> Plot:
    gains, source = _gains(fit, options)
    chosen = chosen_tasks(fit, options, _MOST_GAINS) if options.group else None
    tasks = np.array(chosen or staged_tasks(fit), np.int64)
    source += left_out(fit, staged_tasks(fit)) if chosen is None else ""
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
            categories=[f"{fit.tasks.names[k]} ({fit.sizes[k]:,})" for k in tasks] or None,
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
        f"Cross-validated, at {alpha_words(fit, options)}. These gains are a little optimistic; "
        "those from outer folds are not."
    )
    return {
        name: (as_loss(own - pretrained, fit.measure), None) for name, own in others.items()
    }, source


def _coefficients_plot(fit: FittedModels, options: PlotOptions) -> Plot:
    tasks, note = _shown(fit, options, _MOST_MAPPED_TASKS, _MOST_MAPPED_TASKS)
    features = feature_map(fit, options, tasks)
    x = Axis(label=fit.noun.capitalize(), categories=[fit.tasks.names[k] for k in tasks] or None)

    def panel(kind: str, order: Ints) -> Panel:
        shown = order[:_MOST_MAPPED_FEATURES]
        heatmap = Heatmap(
            values=[numbers(features.effects[:, j]) for j in shown],
            label="Coefficient per standard deviation",
            diverging=True,
        )
        strongest = f"strongest {len(shown)} of " if len(order) > len(shown) else ""
        title = f"{kind.capitalize()} features ({strongest}{len(order):,})"
        y = Axis(label="Feature", categories=[features.names[j] for j in shown])
        return Panel(title=title, x=x, y=y, layers=[heatmap])

    panels = [panel(kind, order) for kind, order in features.kinds.items() if len(order)]
    caption = f"The pretrained models at {features.place}, both stages together."
    if len(panels) > 1:
        caption += " Each panel has its own colour scale."
    nothing = Axis(label="Feature", categories=["None"])
    empty = Panel(title="No feature was chosen", x=x, y=nothing, layers=[])
    return Plot(
        title="Common and specific coefficients", caption=caption + note, panels=panels or [empty]
    )


def _shown(
    fit: FittedModels, options: PlotOptions, most: int, most_chosen: int
) -> tuple[list[int], str]:
    """The tasks to draw, and a note on the others."""
    if options.group:
        return chosen_tasks(fit, options, most_chosen), ""
    tasks = largest_tasks(fit, staged_tasks(fit), most)
    return tasks, left_out(fit, tasks)


def _title(fit: FittedModels, task: int) -> str:
    return f"{fit.noun.capitalize()} {fit.tasks.names[task]}"


def _better(fit: FittedModels) -> str:
    return "Higher is better." if fit.measure in LARGER_IS_BETTER else "Lower is better."


# Each plot, and the options that it takes.
_PLOTS: dict[str, tuple[Callable[[FittedModels, PlotOptions], Plot], tuple[str, ...]]] = {
    "alpha": (_alpha_plot, ("group",)),
    "cv": (_cv_plot, ("group", "alpha", "alphatype")),
    "gain": (_gain_plot, ("group", "alpha", "alphatype")),
    "coefficients": (_coefficients_plot, ("group", "alpha", "alphatype", "s")),
}
