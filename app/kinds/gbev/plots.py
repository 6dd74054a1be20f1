"""The plots of a boosting model, from what was stored at fit time."""

from typing import TYPE_CHECKING

import numpy as np

from app.kinds.gbev.replies import GbevPlotOptions
from app.kinds.gbev.terms import Dependence, Term
from app.plots.data import (
    Axis,
    Bars,
    Guide,
    Heatmap,
    Layer,
    Panel,
    Plot,
    Series,
    capitalised,
    numbers,
)
from app.problems import Problem, listed
from solvers.arrays import Floats, Ints

if TYPE_CHECKING:
    from app.kinds.gbev.fit import GbevFit

MEASURE_NAMES = {"mse": "mean squared error", "deviance": "deviance"}
_MOST_ROUNDS_DRAWN = 500
_MOST_BARS = 30
_MOST_LEVELS = 12


def plot_names(fit: "GbevFit") -> list[str]:
    widths = {len(each.features) for each in fit.dependences}
    return ["loss", "importance", "partial-dependence", *(["surface"] if 2 in widths else [])]


def plot(fit: "GbevFit", name: str, options: GbevPlotOptions) -> Plot:
    if options.features and name != "partial-dependence":
        raise Problem("`features` applies only to the plot `partial-dependence`.", field="features")
    if name == "loss":
        return _loss(fit)
    if name == "importance":
        return _importance(fit)
    if name == "surface":
        return _surface(fit, next(each for each in fit.dependences if len(each.features) == 2))
    if not options.features:
        return _curves(fit, [each for each in fit.dependences if len(each.features) == 1])
    fit.terms_named(options.features)
    found = fit.stored_dependence(options.features)
    if found is None:
        width = len(options.features)
        stored = [
            " and ".join(each.features) for each in fit.dependences if len(each.grids) == width
        ]
        raise Problem(
            f"Plots are kept for the most important features only: {listed(stored, 12) or 'none'}. "
            "`GET .../partial-dependence` gives the numbers for any others.",
            field="features",
        )
    return _curves(fit, [found]) if len(found.features) == 1 else _surface(fit, found)


def _loss(fit: "GbevFit") -> Plot:
    layers: list[Layer] = [_by_round(fit.rounds, fit.loss, "Training")]
    caption = "Each row is predicted from its measurements, so noise keeps the loss above zero."
    if fit.noise.source == "validation":
        caption += " Validation rows are predicted from their true values."
    if fit.cv is not None:
        layers.append(_by_round(fit.cv.rounds, fit.cv.mean, "Cross-validated"))
        best = fit.cv.best_round
        layers.append(Guide(type="vertical", at=best, label=f"Best round, {best:,}"))
    x, y = Axis(label="Trees", log=True), Axis(label=capitalised(MEASURE_NAMES[fit.measure]))
    return Plot(title="Loss by round", caption=caption, panels=[Panel(x=x, y=y, layers=layers)])


def _by_round(rounds: Ints, loss: Floats, label: str) -> Series:
    kept = np.unique(np.geomspace(1, len(rounds), _MOST_ROUNDS_DRAWN).round().astype(int)) - 1
    style = "line" if len(kept) > 1 else "points"
    return Series(type=style, x=numbers(rounds[kept]), y=numbers(loss[kept]), label=label)


def _importance(fit: "GbevFit") -> Plot:
    shown, count = list(fit.importance)[:_MOST_BARS], len(fit.importance)
    panel = Panel(
        x=Axis(label="Share of the fall in training loss"),
        y=Axis(label="Feature", categories=shown),
        layers=[Bars(values=[fit.importance[name] for name in shown])],
    )
    caption = (
        f"The {len(shown)} most important of {count:,} features." if count > len(shown) else None
    )
    return Plot(title="Feature importance", caption=caption, panels=[panel])


def _curves(fit: "GbevFit", curves: list[Dependence]) -> Plot:
    panels, cut_down = [], False
    for curve in curves:
        term = fit.terms[curve.features[0]]
        axis, kept = _axis(term, curve.grids[0], curve.values)
        cut_down |= len(kept) < len(curve.values)
        values, outcome = numbers(curve.values[kept]), Axis(label=capitalised(fit.outcome))
        label = "Measured with error" if term.noisy else "Exact"
        if term.levels is None:
            style = "line" if len(kept) > 1 else "points"
            series = Series(type=style, x=numbers(curve.grids[0]), y=values, label=label)
            panels.append(Panel(x=axis, y=outcome, layers=[series]))
        else:
            series = Series(type="points", x=values, y=numbers(range(len(kept))), label=label)
            panels.append(Panel(x=outcome, y=axis, layers=[series]))
    caption = "Each panel has its own scale. " if len(curves) > 1 else ""
    return Plot(
        title="Partial dependence", caption=caption + _caption(fit, 1, cut_down), panels=panels
    )


def _surface(fit: "GbevFit", surface: Dependence) -> Plot:
    across, up = (fit.terms[name] for name in surface.features)
    if across.levels is not None and up.levels is None:
        # Names of categories read best on the vertical axis.
        across, up, surface = up, across, surface.ordered(surface.features[::-1])
    x, columns = _axis(across, surface.grids[0], surface.values.mean(axis=1))
    y, rows = _axis(up, surface.grids[1], surface.values.mean(axis=0))
    heatmap = Heatmap(
        values=numbers(surface.values.T[np.ix_(rows, columns)]),
        x=None if across.levels else surface.grids[0].tolist(),
        y=None if up.levels else surface.grids[1].tolist(),
        label=capitalised(fit.outcome),
    )
    return Plot(
        title="Partial dependence on two features",
        caption=_caption(fit, 2, len(rows) * len(columns) < surface.values.size),
        panels=[Panel(x=x, y=y, layers=[heatmap])],
    )


def _axis(term: Term, grid: Floats, effects: Floats) -> tuple[Axis, Ints]:
    """The axis, and the grid points to draw: of many categories, the lowest and the highest."""
    kept = np.arange(len(grid))
    if term.levels is None:
        return Axis(label=f"True {term.name}" if term.noisy else term.name), kept
    if len(kept) > _MOST_LEVELS:
        ranked = np.argsort(-effects, kind="stable")
        kept = np.concatenate([ranked[: _MOST_LEVELS // 2], ranked[-_MOST_LEVELS // 2 :]])
    return Axis(label=term.name, categories=[term.levels.names[code] for code in kept]), kept


def _caption(fit: "GbevFit", n_varied: int, cut_down: bool) -> str:
    averaged = ", averaged over the other features" if len(fit.terms) > n_varied else ""
    left_out = " Of many categories, only the highest and the lowest are drawn." if cut_down else ""
    return f"The {fit.outcome} at true values{averaged}.{left_out}"
