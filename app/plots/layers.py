"""Drawing a panel's layers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection, QuadMesh
from matplotlib.colors import Normalize

from app.plots import style
from app.plots.data import Bars, Guide, Heatmap, Numbers, Panel, Series
from app.plots.style import Look
from solvers.arrays import Floats

# Above this many cells, a heatmap is smaller and quicker as a picture inside an SVG.
_MOST_VECTOR_CELLS = 400
_MOST_LARGE_MARKERS = 40


def draw_layers(axes: Axes, panel: Panel, looks: Mapping[str | None, Look]) -> QuadMesh | None:
    """Draw back to front. Gives the heatmap, if there is one, for its colour bar."""
    bars = [layer for layer in panel.layers if isinstance(layer, Bars)]
    mesh = None
    # A path may have hundreds of unnamed lines, and one artist for all is far quicker.
    background = []
    for depth, layer in enumerate(panel.layers, start=2):
        look = looks.get(layer.label, style.UNLABELLED)
        if isinstance(layer, Heatmap):
            mesh = _heatmap(axes, layer)
        elif isinstance(layer, Guide):
            _guide(axes, layer, look, depth)
        elif isinstance(layer, Bars):
            slot = [other is layer for other in bars].index(True)
            _bars(axes, layer, look.colour if layer.label else style.COLOURS[0], slot, len(bars))
        elif layer.label is None and _is_bare_line(layer):
            background.append(np.column_stack([_floats(layer.x), _floats(layer.y)]))
        else:
            _series(axes, layer, look, depth)
    if background:
        _segments(axes, background, style.GREY, 0.8, depth=1.9)
    axes.autoscale_view()
    return mesh


def _floats(values: Numbers | list[Numbers]) -> Floats:
    return np.array(values, float)


def _is_bare_line(series: Series) -> bool:
    return series.type == "line" and len(series.x) > 1 and not (series.x_error or series.y_error)


def _segments(
    axes: Axes, lines: Sequence[Floats], colour: str, thickness: float, depth: float
) -> None:
    collection = LineCollection(lines, colors=colour, linewidths=thickness, alpha=0.6, zorder=depth)
    axes.add_collection(collection, autolim=False)
    axes.update_datalim(np.concatenate(lines))


def _series(axes: Axes, series: Series, look: Look, depth: float) -> None:
    points = np.column_stack([_floats(series.x), _floats(series.y)])
    for errors, direction in ((series.x_error, [1, 0]), (series.y_error, [0, 1])):
        if errors:
            reach = np.outer(_floats(errors), direction)
            ends = np.stack([points - reach, points + reach], axis=1)
            _segments(axes, list(ends), look.colour, 1.0, depth)
    is_line, is_large = series.type == "line", len(points) <= _MOST_LARGE_MARKERS
    axes.plot(
        *points.T,
        color=look.colour,
        linestyle=look.line if is_line else "none",
        marker="" if is_line and np.isfinite(points).all(axis=1).sum() > 1 else look.marker,
        markersize=7 if is_large else 3,
        # The rim keeps a marker visible on a dark cell of a heatmap.
        markeredgecolor="white" if is_large else look.colour,
        zorder=depth,
    )


def _guide(axes: Axes, guide: Guide, look: Look, depth: float) -> None:
    draw = axes.axvline if guide.type == "vertical" else axes.axhline
    dashes = "--" if look.line == "-" else look.line
    draw(guide.at, color=look.colour, linestyle=dashes, linewidth=1.1, zorder=depth)
    # Left to itself, a guide at the edge of the data would lie on the frame.
    vertical = guide.type == "vertical"
    axes.update_datalim([(guide.at, guide.at)], updatex=vertical, updatey=not vertical)


def _bars(axes: Axes, bars: Bars, colour: str, slot: int, n_slots: int) -> None:
    thickness = 0.76 / n_slots
    boxes = []
    for position, value in enumerate(bars.values):
        if value is not None:
            top = position - 0.38 + slot * thickness
            boxes.append([(0, top), (value, top), (value, top + thickness), (0, top + thickness)])
    collection = PolyCollection(boxes, facecolors=colour, linewidths=0, zorder=1.8)
    collection.sticky_edges.x.append(0)
    axes.add_collection(collection)


def _heatmap(axes: Axes, heatmap: Heatmap) -> QuadMesh | None:
    values = _floats(heatmap.values)
    if not values.size:
        return None
    x = np.array(heatmap.x or range(values.shape[1]), float)
    y = np.array(heatmap.y or range(values.shape[0]), float)
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
    if heatmap.ceiling is not None and low < heatmap.ceiling < high:
        high = heatmap.ceiling
    if heatmap.diverging:
        high = max(-low, high) or 1.0
        low = -high
    return axes.pcolormesh(
        _edges(np.sort(x), axes.get_xscale() == "log"),
        _edges(np.sort(y), axes.get_yscale() == "log"),
        values[np.ix_(y.argsort(), x.argsort())],
        cmap=style.DIVERGING if heatmap.diverging else style.SEQUENTIAL,
        norm=Normalize(low, high),
        rasterized=values.size > _MOST_VECTOR_CELLS,
    )


def _edges(centres: Floats, log: bool) -> Floats:
    if log:
        return np.exp(_edges(np.log(centres), False))
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    inner = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - inner[0]], inner, [2 * centres[-1] - inner[-1]]])
