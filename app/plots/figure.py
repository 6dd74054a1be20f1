"""Laying out a plot: title, legend, a grid of panels and the caption. Lengths are in inches.

The room for each part is worked out from its text. matplotlib's layout engines would draw the
figure twice, and shrink the panels where this grows the figure.
"""

import io
import math
from collections.abc import Mapping

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from app.plots import text
from app.plots.data import Plot
from app.plots.panel import DrawnPanel, panel_size
from app.plots.style import LINE_HEIGHT, MUTED, SMALL_SIZE, TITLE_SIZE, Look, looks_by_label

_EDGE = 0.2
_GAP = 0.22
_DOTS_PER_INCH = 130
_MOST_PIXELS = 12e6
_MOST_LEGEND_ENTRIES = 28
_LEGEND_KEY_WIDTH = 0.56
_LEGEND_LINE = 0.19
# The plotting area's width and height, by the number of panels in a row.
_PANEL_SIZES = {1: (6.6, 3.8), 2: (3.9, 2.8), 3: (2.8, 2.1)}
_SMALLEST_PANEL = (2.3, 1.7)


def image(plot: Plot, format: str) -> bytes:
    figure = laid_out(plot)
    dpi = min(_DOTS_PER_INCH, math.sqrt(_MOST_PIXELS / figure.get_size_inches().prod()))
    file = io.BytesIO()
    if format == "svg":
        figure.savefig(file, format="svg", dpi=dpi, metadata={"Date": None, "Creator": None})
    else:
        quick = {"compress_level": 3}
        figure.savefig(file, format="png", dpi=dpi, metadata={"Software": None}, pil_kwargs=quick)
    return file.getvalue()


def laid_out(plot: Plot) -> Figure:
    figure = Figure()
    looks = looks_by_label(plot)
    rows = _drawn_rows(figure, plot, looks)
    lefts, width = [], _EDGE
    for j in range(len(rows[0]) if rows else 0):
        column = [row[j] for row in rows if j < len(row)]
        lefts.append(width + max(panel.margins.left for panel in column))
        width = lefts[-1] + max(panel.size[0] + panel.margins.right for panel in column) + _GAP
    width = max(width, _PANEL_SIZES[1][0])
    room = width - 2 * _EDGE

    title = text.wrapped(plot.title, room, TITLE_SIZE, 2, bold=True)
    legend_top = _EDGE + 0.23 * len(title) + 0.06
    keys, labels = _legend_entries(plot, looks)
    entry_width = _LEGEND_KEY_WIDTH + max((text.width(s, SMALL_SIZE) for s in labels), default=0)
    legend_columns = max(1, int(room / entry_width))
    height = legend_top + _LEGEND_LINE * math.ceil(len(labels) / legend_columns) + 0.1
    tops = []
    for row in rows:
        tops.append(height + max(panel.margins.top for panel in row))
        height = tops[-1] + max(panel.size[1] + panel.margins.bottom for panel in row) + _GAP
    caption = text.wrapped(plot.caption or "", min(room, 10), SMALL_SIZE, 8)
    caption_top = height - 0.1
    height = caption_top + LINE_HEIGHT * len(caption) + 0.12

    figure.set_size_inches(width, height)
    for row, top in zip(rows, tops, strict=True):
        for panel, left in zip(row, lefts, strict=False):
            panel.place(left, top)
    x = _EDGE / width
    figure.text(x, 1 - _EDGE / height, "\n".join(title), size=TITLE_SIZE, weight="bold", va="top")
    y = 1 - caption_top / height
    figure.text(x, y, "\n".join(caption), size=SMALL_SIZE, c=MUTED, va="top", linespacing=1.35)
    if labels:
        figure.legend(
            keys,
            labels,
            loc="upper left",
            bbox_to_anchor=(x, 1 - legend_top / height),
            ncols=legend_columns,
            fontsize=SMALL_SIZE,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            columnspacing=1.5,
        )
    return figure


def _drawn_rows(
    figure: Figure, plot: Plot, looks: Mapping[str | None, Look]
) -> list[list[DrawnPanel]]:
    count = len(plot.panels)
    near_square = count if count <= 3 else min(math.ceil(math.sqrt(count)), 5)
    columns = max(1, min(plot.columns or near_square, count))
    usual = _PANEL_SIZES.get(columns, _SMALLEST_PANEL)
    drawn = [DrawnPanel(figure, panel, panel_size(panel, usual), looks) for panel in plot.panels]
    return [drawn[start : start + columns] for start in range(0, count, columns)]


def _legend_entries(plot: Plot, looks: Mapping[str | None, Look]) -> tuple[list[Artist], list[str]]:
    types: dict[str, set[str]] = {}
    for layer in (layer for panel in plot.panels for layer in panel.layers):
        if layer.label and layer.type != "heatmap":
            types.setdefault(layer.label, set()).add(layer.type)
    shown = list(types)[:_MOST_LEGEND_ENTRIES]
    keys = [_legend_key(looks[label], types[label]) for label in shown]
    labels = text.short_names(shown)
    if len(types) > len(shown):
        keys.append(Patch(visible=False))
        labels.append(f"and {len(types) - len(shown)} more")
    return keys, labels


def _legend_key(look: Look, types: set[str]) -> Artist:
    if "bars" in types:
        return Patch(color=look.colour)
    is_guide = bool(types & {"vertical", "horizontal"})
    dashes = "--" if is_guide and look.line == "-" else look.line
    return Line2D(
        [],
        [],
        color=look.colour,
        linestyle="none" if types == {"points"} else dashes,
        linewidth=1.1 if is_guide else None,
        marker=look.marker if "points" in types else "",
    )
