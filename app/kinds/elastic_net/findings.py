"""What the report says of an elastic net."""

import numpy as np

from app.kinds.base import Findings, ReportTable
from app.kinds.elastic_net.cv_panel import MEASURE_NAMES
from app.kinds.elastic_net.plots import entry_order
from app.kinds.elastic_net.response import INTERCEPT, ResponseCoding
from solvers.elastic_net import Choice, Coefficients, Curve, Path

_TITLE = "Elastic net"
_MOST_FEATURES = 50
_MOST_OUTPUTS = 8
_MOST_PATH_ROWS = 12
_RATIOS = {"binomial": "Odds ratio", "poisson": "Rate ratio", "cox": "Hazard ratio"}


def findings(
    path: Path, curve: Curve | None, names: list[str], coding: ResponseCoding, en_alpha: float
) -> Findings:
    method = {0.0: "ridge regression", 1.0: "the lasso"}.get(en_alpha, "the elastic net")
    lambda_, gamma = (curve.best.lambda_, curve.best.gamma) if curve else (path.lambdas[-1], 1.0)
    model = path.at(lambda_, gamma)
    kept = f"{method} keeps {len(model.support):,} of {len(names):,} features"
    if curve:
        headline = f"At lambda.min = {lambda_:.4g}, {kept}, with {_score(path, curve)}."
        first = _choices_table(path, curve)
    else:
        last = ", the last of the path" if len(path.lambdas) > 1 else ""
        headline = (
            f"At lambda = {lambda_:.4g}{last}, {kept} and explains {path.deviance_ratio[-1]:.1%} "
            "of the deviance of its training rows. It was not cross-validated."
        )
        first = _path_table(path)
    where = "lambda.min" if curve else f"lambda = {lambda_:.4g}"
    return Findings(
        _TITLE, headline, [first, _coefficients_table(path, model, names, coding, where)]
    )


def _score(path: Path, curve: Curve) -> str:
    score = f"a cross-validated {MEASURE_NAMES[curve.measure]} of {curve.best.mean:.4g}"
    if curve.best.index == 0 or path.df[0]:
        return score
    return f"{score}, against {curve.mean[-1, 0]:.4g} at the largest lambda, which keeps none"


def _choices_table(path: Path, curve: Curve) -> ReportTable:
    def row(name: str, choice: Choice) -> list[str | float | None]:
        return [
            name,
            choice.lambda_,
            *([choice.gamma] if path.relaxed else []),
            int(path.df[choice.index]),
            choice.mean,
            curve.se[choice.gamma_index, choice.index],
        ]

    measure = MEASURE_NAMES[curve.measure]
    gamma = ["Gamma"] if path.relaxed else []
    return ReportTable(
        "Cross-validation",
        [
            "Choice",
            "Lambda",
            *gamma,
            "Features",
            measure[0].upper() + measure[1:],
            "Standard error",
        ],
        [row("lambda.min", curve.best), row("lambda.1se", curve.one_se)],
        f"Over {len(curve.folds)} folds. The best of many scores is a little optimistic.",
    )


def _path_table(path: Path) -> ReportTable:
    length, df = len(path.lambdas), path.df
    shown = np.unique(np.linspace(0, length - 1, _MOST_PATH_ROWS).round().astype(int))
    return ReportTable(
        "Path",
        ["Lambda", "Features", "Share of deviance explained"],
        [[path.lambdas[i], int(df[i]), path.deviance_ratio[i]] for i in map(int, shown)],
        f"{len(shown)} of {length} lambdas." if len(shown) < length else "",
    )


def _coefficients_table(
    path: Path, model: Coefficients, names: list[str], coding: ResponseCoding, where: str
) -> ReportTable:
    order = entry_order(path)
    order = order[model.values[order].any(axis=1)]
    shown = order[:_MOST_FEATURES]
    header = ["Feature", *(coding.keys or ["Coefficient"])[:_MOST_OUTPUTS]]
    values, intercept = (
        model.values[shown, :_MOST_OUTPUTS],
        model.intercept[:_MOST_OUTPUTS].tolist(),
    )
    notes = ["On the original scale, in order of entry; the penalty shrinks them towards zero."]
    if coding.family in _RATIOS:
        header.append(_RATIOS[coding.family])
        with np.errstate(over="ignore"):
            values, intercept = np.hstack([values, np.exp(values)]), [*intercept, None]
    if coding.labels and not coding.keys:
        notes.append(f"The event is '{coding.labels.names[1]}'.")
    if len(order) > len(shown):
        notes.append(f"These are the first {len(shown)} of {len(order):,} that are not zero.")
    if coding.width > _MOST_OUTPUTS:
        notes.append(f"The first {_MOST_OUTPUTS} of {coding.width} columns are shown.")
    rows = [[names[path.columns[j]], *row] for j, row in zip(shown, values.tolist(), strict=True)]
    if coding.family != "cox":
        rows.insert(0, [INTERCEPT, *intercept])
    return ReportTable(f"Coefficients at {where}", header, rows, " ".join(notes))
