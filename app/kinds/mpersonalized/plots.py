"""The four plots of a treatment-rule model."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtrit

from app.kinds.mpersonalized.replies import RulePlotOptions
from app.plots.data import (
    Axis,
    Bars,
    Guide,
    Heatmap,
    Layer,
    Panel,
    Plot,
    Series,
    TopAxis,
    capitalised,
    numbers,
)
from app.problems import Problem, suggestion
from solvers.arrays import Ints

if TYPE_CHECKING:
    from app.kinds.mpersonalized.fit import RuleModel

_MOST_PANELS, _MOST_COLUMNS, _MOST_FEATURES = 12, 25, 30
_POLICIES = ("The rule", "Treat everyone", "Treat no one")


def interaction(fit: "RuleModel", options: RulePlotOptions) -> Plot:
    point, layout, cells = fit.shown_point(options.penalty_index), fit.layout, fit.interaction
    tasks, note = shown_tasks(fit, options.rules, _MOST_PANELS)
    arms = layout.arms.names[:2]
    margins = cells.se[point] * stdtrit(cells.count[point] - 1, 0.975)
    panels = [
        Panel(
            title=layout.task_names[k],
            x=Axis(label="Received", categories=arms),
            y=Axis(label=capitalised(layout.outcome_of(k).description)),
            layers=[
                Series(
                    type="line",
                    # Nudged apart, so that neither line's error bars hide the other's.
                    x=[0.06 * advised - 0.03, 0.06 * advised + 0.97],
                    y=numbers(cells.mean[point, k, advised]),
                    y_error=numbers(margins[k, advised]),
                    label=f"Recommended {arm}",
                )
                for advised, arm in enumerate(arms)
            ],
        )
        for k in tasks
    ]
    source = (
        "Recommendations are held out."
        if fit.curve
        else "These are the rows that the rules were fitted to, which flatters them."
    )
    return Plot(
        title="Outcome by treatment received and recommended",
        caption="With a useful rule, each line is best at the arm it recommends. Bars are 95% "
        f"intervals; a cell of under 3 rows is blank. {source} "
        f"At {fit.named(point)}.{note}",
        panels=panels,
    )


def coefficients(fit: "RuleModel", options: RulePlotOptions) -> Plot:
    point = fit.shown_point(options.penalty_index)
    if fit.single_rule:
        _refuse_rules(options, "A single rule has one set of coefficients")
    rules, note = ([0], "") if fit.single_rule else shown_tasks(fit, options.rules, _MOST_COLUMNS)
    used = strongest_features(fit, point)
    if len(used) > _MOST_FEATURES:
        note += f" Shown: the {_MOST_FEATURES} strongest of {len(used):,} features in use."
    used = used[:_MOST_FEATURES]
    effects = fit.path.coefficients[point, rules][:, used] * fit.path.scales[used]
    names = [fit.encoding.names[j] for j in fit.path.support[used]]
    if not names:
        names, effects = ["(no feature is used)"], np.zeros((len(rules), 1))
    label = "Benefit score per standard deviation"
    if len(rules) == 1:
        x, layer = Axis(label=label), Bars(values=effects[0].tolist())
        layers: list[Layer] = [layer]
    else:
        x = Axis(label=fit.layout.noun.capitalize(), categories=[fit.rule_names[k] for k in rules])
        layers = [Heatmap(values=effects.T.tolist(), label=label, diverging=True)]
    treated = fit.layout.arms.names[1]
    return Plot(
        title="Coefficients" if fit.single_rule else f"Coefficients by {fit.layout.noun}",
        caption=f"Positive values favour arm '{treated}'. At {fit.named(point)}.{note}",
        panels=[Panel(x=x, y=Axis(label="Feature", categories=names), layers=layers)],
    )


def cv(fit: "RuleModel", options: RulePlotOptions) -> Plot:
    assert fit.curve is not None
    _refuse_rules(options, "The held-out loss is summed over all rules")
    point = fit.shown_point(options.penalty_index)
    mark = "Least loss" if point == fit.curve.best else f"Point {point + 1}"
    two_way = min(fit.grid.lambda1.shape) > 1
    panel = (_loss_surface if two_way else _loss_curve)(fit, point, mark)
    bars = "" if two_way else " Bars are one standard error."
    return Plot(
        title="Cross-validated loss",
        caption=f"The least loss is at {fit.named(fit.curve.best)}.{bars}",
        panels=[panel],
    )


def value(fit: "RuleModel", options: RulePlotOptions) -> Plot:
    assert fit.value is not None
    if fit.point(options.penalty_index) != fit.point():
        detail = "The value is that of the cross-validated choice. Leave out `penalty_index`."
        raise Problem(detail, field="penalty_index")
    layout, estimate, margin = fit.layout, fit.value.estimate, fit.value.margin

    def panel(entries: list[int], names: list[str], task: int) -> Panel:
        outcome = layout.outcome_of(task)
        better = "larger" if outcome.larger_is_better else "smaller"
        layers: list[Layer] = [
            Series(
                type="points",
                x=numbers(estimate[entries, policy]),
                y=numbers(np.arange(len(entries)) + 0.22 * (policy - 1)),
                x_error=numbers(margin[entries, policy]),
                label=label,
            )
            for policy, label in enumerate(_POLICIES)
        ]
        return Panel(
            x=Axis(label=f"{capitalised(outcome.description)} ({better} is better)"),
            y=Axis(label=layout.noun.capitalize(), categories=names),
            layers=layers,
        )

    tasks, note = shown_tasks(fit, options.rules, _MOST_PANELS)
    if layout.studies is None:
        # Outcomes have scales of their own.
        panels = [panel([k], [layout.task_names[k]], k) for k in tasks]
    else:
        names = [layout.task_names[k] for k in tasks]
        if layout.n_studies > 1:
            tasks, names = [-1, *tasks], ["All studies", *names]
        panels = [panel(tasks, names, 0)]
    return Plot(
        title="The rule's value against treating everyone and no one",
        caption="Held-out estimates with 95% intervals. Each fold's rule and penalty came from the "
        f"other folds.{note}",
        columns=1 if len(panels) <= 4 else 2,
        panels=panels,
    )


PLOTS = {"interaction": interaction, "coefficients": coefficients, "cv": cv, "value": value}


def shown_tasks(fit: "RuleModel", asked: list[str], most: int) -> tuple[list[int], str]:
    """The studies or outcomes asked for, or else the largest, and a sentence on those left out."""
    layout = fit.layout
    names = layout.task_names
    for name in asked:
        if name not in names:
            detail = f"The model has no {layout.noun} '{name}'.{suggestion(name, names)}"
            raise Problem(detail, field="rules", group=name)
    if asked:
        return [names.index(name) for name in dict.fromkeys(asked)], ""
    sizes = fit.interaction.count[0].sum(axis=(1, 2))
    tasks = sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
    which = "first" if layout.studies is None else "largest"
    note = f" Shown: the {which} {most} of {len(names)} {layout.plural}."
    return tasks, note if len(names) > most else ""


def strongest_features(fit: "RuleModel", point: int) -> Ints:
    """Positions in the support of the features in use, by their mean standardised size."""
    sizes = np.abs(fit.path.coefficients[point]).mean(axis=0) * fit.path.scales
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]


def _loss_curve(fit: "RuleModel", point: int, mark: str) -> Panel:
    assert fit.curve is not None
    names = list(fit.tuning)
    name = names[0] if fit.grid.lambda1.shape[1] > 1 else names[-1]
    order = np.argsort(fit.tuning[name])
    x = fit.tuning[name][order].tolist()
    mean, se = fit.curve.mean[order].tolist(), fit.curve.se[order].tolist()
    return Panel(
        x=Axis(label=name, log=x[0] > 0),
        y=Axis(label="Held-out loss"),
        top=TopAxis(label="Features used", x=x, counts=fit.n_features_used[order].tolist()),
        layers=[
            Series(type="points", x=x, y=mean, y_error=se, label="Mean over the folds"),
            Guide(type="vertical", at=fit.tuning[name][point], label=mark),
        ],
    )


def _loss_surface(fit: "RuleModel", point: int, mark: str) -> Panel:
    assert fit.curve is not None
    lambda1, slow_name = fit.grid.lambda1, list(fit.tuning)[-1]
    slow = fit.tuning[slow_name][:: lambda1.shape[1]]
    rows, columns = np.argsort(slow), np.argsort(lambda1[0])
    fast, fast_name = lambda1[0], "lambda1"
    if (lambda1 != fast).any():
        fast, fast_name = fast / fast.max(), "lambda1, as a share of the largest at that tau0"
    row, column = divmod(point, lambda1.shape[1])
    losses = fit.curve.mean.reshape(lambda1.shape)[np.ix_(rows, columns)]
    ceiling = float(np.quantile(losses, 0.7))
    x, y = [columns.tolist().index(column)], [rows.tolist().index(row)]
    return Panel(
        x=Axis(label=fast_name, categories=[_short(each) for each in fast[columns]]),
        y=Axis(label=slow_name, categories=[_short(each) for each in slow[rows]]),
        layers=[
            # Rules with no features do so badly that they would leave the rest all one colour.
            Heatmap(
                values=losses.tolist(),
                label="Held-out loss",
                ceiling=ceiling if ceiling > losses.min() else None,
            ),
            Series(type="points", x=x, y=y, label=mark),
        ],
    )


def _short(number: float) -> str:
    """Two digits, with 100 not written as 1e+02."""
    return f"{float(f'{number:.2g}'):g}"


def _refuse_rules(options: RulePlotOptions, reason: str) -> None:
    if options.rules:
        raise Problem(f"{reason}. Leave out `rules`.", field="rules")
