"""One panel: its axes, their labels, and the room that these need. Lengths are in inches."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from app.plots import text
from app.plots.data import Axis, Bars, Heatmap, Panel, Series, TopAxis
from app.plots.layers import draw_layers
from app.plots.style import LABEL_SIZE, LINE_HEIGHT, MUTED, SMALL_SIZE, Look

# Each category has a line of its own up to this length of axis; beyond it, labels are skipped.
_LONGEST_AXIS = 32.0
_CATEGORY_PITCH = 0.16
_TICK_ROOM = 0.12
_BAR_GAP, _BAR_WIDTH, _TALLEST_BAR = 0.14, 0.14, 3.2
_LONGEST_UPRIGHT_NAME = 28
_NARROWEST_WRAPPED_NAME = 1.1


class Margins(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float


def panel_size(panel: Panel, usual: tuple[float, float]) -> tuple[float, float]:
    """The usual width and height of the plotting area, or what its categories need."""
    width, height = usual
    if panel.x.categories:
        width = max(width, _CATEGORY_PITCH * len(panel.x.categories))
    if panel.y.categories:
        count = len(panel.y.categories)
        n_bars = sum(isinstance(layer, Bars) for layer in panel.layers)
        height = max(min(height, 0.7 + 0.36 * count), max(_CATEGORY_PITCH, 0.09 * n_bars) * count)
    return min(width, _LONGEST_AXIS), min(height, _LONGEST_AXIS)


class DrawnPanel:
    """A panel that is drawn but has no place yet. `margins` is the room it needs around it."""

    def __init__(
        self,
        figure: Figure,
        panel: Panel,
        size: tuple[float, float],
        looks: Mapping[str | None, Look],
    ) -> None:
        self.figure, self.size = figure, size
        self.axes = axes = figure.add_axes((0, 0, 1, 1))
        if _is_log(panel, "x"):
            axes.set_xscale("log", nonpositive="mask")
        if _is_log(panel, "y"):
            axes.set_yscale("log", nonpositive="mask")
        mesh = draw_layers(axes, panel, looks)
        for drawn, set_limits in ((axes.xaxis, axes.set_xlim), (axes.yaxis, axes.set_ylim)):
            low, high = drawn.get_view_interval()
            # One value, give or take the rounding of its logarithm.
            if drawn.get_scale() == "log" and math.isclose(low, high, rel_tol=1e-6):
                set_limits(low / 3, high * 3)
        bottom, left = self._x_axis(panel.x), self._y_axis(panel.y)
        top = self._top_axis(panel.top) if panel.top else 0.0
        if panel.title:
            lines = text.wrapped(panel.title, size[0], LABEL_SIZE, 2, bold=True)
            self._above("\n".join(lines), 0, top + 0.08, weight="bold")
            top += 0.08 + LINE_HEIGHT * len(lines)
        self.bar, right = None, 0.2
        if mesh is None:
            axes.grid(axis="x" if panel.y.categories and not panel.x.categories else "y")
            if panel.y.categories and not any(isinstance(each, Bars) for each in panel.layers):
                axes.grid(True, axis="y")
        else:
            heatmap = next(each for each in panel.layers if isinstance(each, Heatmap))
            self.bar = figure.add_axes((0, 0, 1, 1))
            is_capped = (np.array(heatmap.values, float) > mesh.get_clim()[1]).any()
            scale = figure.colorbar(mesh, cax=self.bar, extend="max" if is_capped else "neither")
            scale.outline.set_visible(False)
            length = min(size[1], _TALLEST_BAR)
            right = _BAR_GAP + _BAR_WIDTH + _widest(_number_ticks(self.bar.yaxis, length / 0.5))
            right += _label(self.bar.yaxis, heatmap.label, length)
        self.margins = Margins(left, right, top, bottom)

    def place(self, left: float, top: float) -> None:
        """Put the plotting area's corner this far from the figure's top left."""
        across, down = self.figure.get_size_inches()
        width, height = self.size
        boxes = [(self.axes, left, width, height)]
        if self.bar is not None:
            boxes.append((self.bar, left + width + _BAR_GAP, _BAR_WIDTH, min(height, _TALLEST_BAR)))
        for axes, x, w, h in boxes:
            axes.set_position((x / across, 1 - (top + h) / down, w / across, h / down))

    def _x_axis(self, axis: Axis) -> float:
        drawn, length = self.axes.xaxis, self.size[0]
        room = _TICK_ROOM + LINE_HEIGHT
        if axis.categories:
            self.axes.set_xlim(-0.5, len(axis.categories) - 0.5)
            pitch = length / len(axis.categories)
            wraps = pitch >= _NARROWEST_WRAPPED_NAME
            most = text.LONGEST_NAME if wraps else _LONGEST_UPRIGHT_NAME
            names = _category_ticks(drawn, axis.categories, length, most)
            if wraps:
                lines = [text.wrapped(name, pitch - _TICK_ROOM, SMALL_SIZE, 4) for name in names]
                drawn.set_ticklabels(["\n".join(each) for each in lines])
                room = _TICK_ROOM + LINE_HEIGHT * max(map(len, lines))
            elif _widest(names) > length / len(names):
                drawn.set_tick_params(labelrotation=90)
                room = _widest(names)
        else:
            labels = _number_ticks(drawn, length / 0.7)
            if _widest(labels) * len(labels) > length:
                _number_ticks(drawn, length / _widest(labels) / 1.5)
        return room + _label(drawn, axis.label, length)

    def _y_axis(self, axis: Axis) -> float:
        drawn, length = self.axes.yaxis, self.size[1]
        if axis.categories:
            self.axes.set_ylim(len(axis.categories) - 0.5, -0.5)
            labels = _category_ticks(drawn, axis.categories, length, text.LONGEST_NAME)
        else:
            labels = _number_ticks(drawn, length / 0.5)
        return _widest(labels) + _label(drawn, axis.label, length)

    def _top_axis(self, top: TopAxis) -> float:
        axes = self.axes
        to_share = axes.transScale + axes.transLimits
        shares = to_share.transform(np.column_stack([top.x, np.ones(len(top.x))]))[:, 0]
        gap = (_widest([str(count) for count in top.counts]) + 0.25) / self.size[0]
        last = -math.inf
        for i in shares.argsort():
            if 0 <= shares[i] <= 1 and shares[i] - last >= gap:
                last = shares[i]
                self._above(str(top.counts[i]), last, 0.04, ha="center", size=SMALL_SIZE, c=MUTED)
        label = "".join(text.wrapped(top.label, self.size[0], SMALL_SIZE, 1))
        self._above(label, 0.5, 0.04 + LINE_HEIGHT, ha="center", size=SMALL_SIZE, c=MUTED)
        return 0.04 + 2 * LINE_HEIGHT

    def _above(self, words: str, share: float, rise: float, **font: str | float) -> None:
        raised = offset_copy(self.axes.transAxes, self.figure, y=rise)
        self.axes.text(share, 1, words, dict(font), transform=raised, va="bottom")


def _is_log(panel: Panel, direction: str) -> bool:
    """A logarithmic axis would hide zero, such as a lambda of 0, so it then stays linear."""
    values = [
        value
        for layer in panel.layers
        if isinstance(layer, Series | Heatmap)
        for value in getattr(layer, direction) or ()
        if value is not None
    ]
    return getattr(panel, direction).log and min(values, default=0) > 0


def _widest(labels: list[str]) -> float:
    return _TICK_ROOM + max((text.width(label, SMALL_SIZE) for label in labels), default=0)


def _label(drawn: DrawnAxis, label: str, length: float) -> float:
    lines = text.wrapped(label, length + 0.3, LABEL_SIZE, 3)
    drawn.set_label_text("\n".join(lines))
    return 0.06 + LINE_HEIGHT * len(lines)


def _category_ticks(drawn: DrawnAxis, names: list[str], length: float, most: int) -> list[str]:
    step = math.ceil(len(names) * _CATEGORY_PITCH / length - 1e-9)
    labels = text.short_names(names[::step], most)
    drawn.set_tick_params(length=0)
    drawn.set_ticks(range(0, len(names), step), labels)
    return labels


def _number_ticks(drawn: DrawnAxis, most: float) -> list[str]:
    low, high = sorted(drawn.get_view_interval())
    count = max(2, min(8, int(most)))
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(low, high)
    if drawn.get_scale() == "log" and high > 8 * low:
        decades = math.log10(high / low)
        multiples = (1, 2, 5) if 3 * decades <= count else (1, 3) if decades < 2 else (1,)
        locator = LogLocator(subs=multiples, numticks=count + 1 if len(multiples) == 1 else 99)
        ticks = locator.tick_values(low, high)
    slack = 1e-9 * (low if drawn.get_scale() == "log" else high - low)
    inside = [float(tick) for tick in ticks if low - slack <= tick <= high + slack]
    labels = text.tick_labels(inside)
    drawn.set_minor_locator(NullLocator())
    drawn.set_ticks(inside, labels)
    return labels
