"""An elastic net's plots."""

import numpy as np

from app.kinds.elastic_net.cv_panel import cv_panel
from app.kinds.elastic_net.queries import PathAxis
from app.plots.data import Axis, Guide, Layer, Panel, Plot, Series, TopAxis, numbers
from solvers.arrays import Floats, Ints
from solvers.elastic_net import Curve, Path

_MOST_NAMED = 10
_MOST_LINES = 200
_MOST_PANELS = 12


def entry_order(path: Path) -> Ints:
    """Positions in `path.columns`, first to enter first: unlike size, this ignores the units."""
    sizes = np.abs(path.coefficients).max(axis=2)
    entry = (sizes > 0).argmax(axis=0)
    order = np.lexsort((-sizes[-1], entry))
    return order[sizes.any(axis=0)[order]]


def cv_plot(path: Path, curve: Curve) -> Plot:
    return Plot(
        title="Cross-validation",
        caption=(
            f"The mean over {len(curve.folds)} folds, with bars of one standard error. lambda.min "
            "scores best; lambda.1se is the simplest model within one standard error of it."
        ),
        panels=[cv_panel(path.lambdas, path.df, curve)],
    )


def path_plot(
    path: Path, curve: Curve | None, names: list[str], keys: list[str] | None, xvar: PathAxis
) -> Plot:
    order, df = entry_order(path), path.df.tolist()
    shown = order[:_MOST_LINES]
    axis, x = _horizontal(path, xvar)
    choices = {"lambda.min": curve.best, "lambda.1se": curve.one_se} if curve else {}
    guides = [Guide(type="vertical", at=x[at.index], label=name) for name, at in choices.items()]

    def panel(k: int, title: str | None) -> Panel:
        lines: list[Layer] = [
            Series(
                type="line",
                x=numbers(x),
                y=numbers(path.coefficients[:, j, k]),
                label=names[path.columns[j]] if rank < _MOST_NAMED else None,
            )
            for rank, j in enumerate(shown)
            if rank < _MOST_NAMED or path.coefficients[:, j, k].any()
        ]
        return Panel(
            title=title,
            x=axis,
            y=Axis(label="Coefficient"),
            top=TopAxis(label="Features in the model", x=numbers(x), counts=df),
            layers=[*lines, *guides],
        )

    notes = ["Each line is a feature's coefficient, on its original scale."]
    if len(order) > _MOST_NAMED:
        notes.append(f"The first {_MOST_NAMED} to enter the model are named.")
    if len(order) > len(shown):
        notes.append(f"Of the {len(order):,} that enter, the first {len(shown)} are drawn.")
    if keys and len(keys) > _MOST_PANELS:
        notes.append(f"The first {_MOST_PANELS} of {len(keys)} panels are drawn.")
    if path.relaxed:
        notes.append("These are the penalised coefficients, before relaxing.")
    panels = [panel(k, key) for k, key in enumerate(keys[:_MOST_PANELS])] if keys else None
    return Plot(
        title="Coefficient paths", caption=" ".join(notes), panels=panels or [panel(0, None)]
    )


def _horizontal(path: Path, xvar: PathAxis) -> tuple[Axis, Floats]:
    if xvar == "norm":
        return Axis(label="L1 norm of the coefficients"), np.abs(path.coefficients).sum(axis=(1, 2))
    if xvar == "dev":
        return Axis(label="Share of deviance explained"), np.nan_to_num(path.deviance_ratio)
    return Axis(label="Lambda", log=True), path.lambdas
