"""What the report says of a pretrained lasso."""

from typing import TypeAlias

import numpy as np

from app.kinds.base import Findings, ReportTable
from app.kinds.elastic_net.cv_panel import MEASURE_NAMES
from app.kinds.pretrained_lasso.fitted import FittedModels
from app.kinds.pretrained_lasso.overview import feature_map, largest_tasks, left_out, staged_tasks
from app.kinds.pretrained_lasso.queries import PlotOptions
from solvers.pretrained_lasso import Comparison, Scores, Validation, as_loss

_TITLE = "Pretrained lasso"
_MOST_TASK_ROWS = 200
_MOST_TASK_COLUMNS = 6
_MOST_FEATURES = 20

_Row: TypeAlias = list[str | float | None]


def findings(fit: FittedModels) -> Findings:
    cv, outer = fit.validation, fit.comparison
    if cv is None:
        headline = "The models were not cross-validated, so it is not known if pretraining helps."
        return Findings(_TITLE, headline, [_coefficients_table(fit)])
    scores = {"pretrained": cv.by_alpha.at(cv.best), "individual": cv.by_alpha.at(-1)}
    scores |= {"overall": cv.overall} if cv.overall else {}
    headline = (
        f"At the best alpha, {fit.alphas[cv.best]:g}, the pretrained models have a cross-validated "
        f"{_against(fit, scores)}{_unless_overall_is_best(fit, scores)}."
    )
    tables = [_cv_table(fit, cv, scores), _coefficients_table(fit)]
    if outer:
        headline = (
            f"In {len(outer.alpha_hats)} outer folds, the pretrained models have a "
            f"{_against(fit, outer.scores)}: {_verdict(outer)}."
        )
        tables.insert(0, _outer_table(fit, outer))
    return Findings(_TITLE, headline, tables)


def _against(fit: FittedModels, scores: dict[str, Scores]) -> str:
    text = (
        f"{MEASURE_NAMES[fit.measure]} of {scores['pretrained'].overall:.4g}, against "
        f"{scores['individual'].overall:.4g} for each {fit.noun} fitted alone"
    )
    overall = scores.get("overall")
    return f"{text} and {overall.overall:.4g} for one overall model" if overall else text


def _unless_overall_is_best(fit: FittedModels, scores: dict[str, Scores]) -> str:
    best = min(scores, key=lambda name: float(as_loss(scores[name].overall, fit.measure)))
    return ", which does best here" if best == "overall" else ""


def _verdict(outer: Comparison) -> str:
    others = {"individual": "fitting alone", "overall": "the overall model"}
    parts = []
    for name, gain in outer.gains.items():
        verdict = "not clearly different from"
        if gain.lower[-1] > 0 or gain.upper[-1] < 0:
            verdict = "clearly better than" if gain.estimate[-1] > 0 else "clearly worse than"
        parts.append(f"{verdict} {others[name]}")
    return "pretraining is " + ", and ".join(parts)


def _cv_table(fit: FittedModels, cv: Validation, scores: dict[str, Scores]) -> ReportTable:
    tasks = largest_tasks(fit, fit.tasks_named([]), _MOST_TASK_ROWS)
    rows: list[_Row] = [
        [
            "All rows",
            fit.n_rows,
            *(float(one.overall) for one in scores.values()),
            fit.alphas[cv.best],
        ]
    ]
    for k in tasks:
        alpha = fit.alphas[cv.best_by_task[k]] if cv.best_by_task[k] >= 0 else None
        own = [one.by_task[k] for one in scores.values()]
        rows.append([fit.tasks.names[k], int(fit.sizes[k]), *own, alpha])
    note = "Every model is at its lambda.min. The best of many scores is a little optimistic."
    if not fit.model.has_stage.all():
        note += f" A {fit.noun} with no second stage has the overall model's score throughout."
    return ReportTable(
        f"Cross-validated {MEASURE_NAMES[fit.measure]}",
        [fit.noun.capitalize(), "Rows", *map(str.capitalize, scores), "Best alpha"],
        rows,
        note + _cut(fit, tasks),
    )


def _outer_table(fit: FittedModels, outer: Comparison) -> ReportTable:
    tasks = largest_tasks(fit, fit.tasks_named([]), _MOST_TASK_ROWS)
    pretrained = outer.scores["pretrained"]
    header, columns = ["Pretrained"], [np.append(pretrained.by_task, pretrained.overall)]
    for name, gain in outer.gains.items():
        header += [f"Gain over {name}", "95% margin"]
        columns += [gain.estimate, gain.margin]
    names, table = [*fit.tasks.names, "All rows"], np.column_stack(columns).tolist()
    return ReportTable(
        f"Did pretraining help? The {MEASURE_NAMES[fit.measure]} in outer folds",
        [fit.noun.capitalize(), *header],
        [[names[k], *table[k]] for k in (-1, *tasks)],
        "These rows had no part in choosing alpha or any lambda. A gain larger than its margin "
        f"means that pretraining helped.{_cut(fit, tasks)}",
    )


def _coefficients_table(fit: FittedModels) -> ReportTable:
    tasks = largest_tasks(fit, staged_tasks(fit), _MOST_TASK_COLUMNS)
    features = feature_map(fit, PlotOptions(), tasks)
    rows: list[_Row] = [
        [features.names[j], kind, int(features.users[j]), *features.values[:, j].tolist()]
        for kind, order in features.kinds.items()
        for j in order[:_MOST_FEATURES]
    ]
    common, specific = map(len, features.kinds.values())
    note = f"There are {common:,} common and {specific:,} specific features."
    if len(rows) < common + specific:
        note += f" The strongest {len(rows)} are listed."
    if rows:
        note += " Coefficients are on the original scale, both stages together."
    noun = fit.noun.capitalize()
    return ReportTable(
        f"Pretrained coefficients at {features.place}",
        ["Feature", "Kind", "Models using it", *(f"{noun} {fit.tasks.names[k]}" for k in tasks)],
        rows,
        note + left_out(fit, tasks),
    )


def _cut(fit: FittedModels, shown: list[int]) -> str:
    count = len(fit.tasks.names)
    return f" Only the {len(shown)} largest of {count:,} are shown." if len(shown) < count else ""
