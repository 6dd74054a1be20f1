"""A plot as data: what `format=json` answers and what the renderer draws."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from app.schema import Schema

Numbers = list[float | None]


def numbers(values: ArrayLike) -> Any:
    """An array as lists for a layer, with a gap in place of NaN and infinity."""
    array = np.asarray(values, float)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def capitalised(words: str) -> str:
    """Words as a label. `str.capitalize` would lower the names among them."""
    return words[:1].upper() + words[1:]


class Series(Schema):
    """Values along x, drawn as a line or as points."""

    type: Literal["line", "points"]
    """How the values are drawn."""
    x: Numbers
    """Positions; indexes into the axis's `categories` if it has them."""
    y: Numbers
    """Positions; indexes into the axis's `categories` if it has them."""
    x_error: Numbers | None = None
    """Half-widths of horizontal error bars."""
    y_error: Numbers | None = None
    """Half-widths of vertical error bars."""
    label: str | None = None
    """The legend entry. One label has one colour in all panels; no label is drawn grey."""


class Bars(Schema):
    """A horizontal bar for each of the y axis's `categories`."""

    type: Literal["bars"] = "bars"
    """How the values are drawn."""
    values: Numbers
    """The bars' lengths."""
    label: str | None = None
    """The legend entry."""


class Heatmap(Schema):
    """A value for each pair of an x and a y."""

    type: Literal["heatmap"] = "heatmap"
    """How the values are drawn."""
    values: list[Numbers]
    """A list for each y, with an entry for each x."""
    x: list[float] | None = None
    """Cell centres, unless the axis has `categories`."""
    y: list[float] | None = None
    """Cell centres, unless the axis has `categories`."""
    label: str
    """What the colour measures."""
    diverging: bool = False
    """Whether the colours are centred on zero."""
    ceiling: float | None = None
    """Values above this share its colour, so that a few large ones do not wash out the rest."""


class Guide(Schema):
    """A dashed line across the panel."""

    type: Literal["vertical", "horizontal"]
    """The line's direction."""
    at: float
    """Its position."""
    label: str | None = None
    """The legend entry."""


class Axis(Schema):
    """One axis of a panel."""

    label: str
    """What the axis measures."""
    log: bool = False
    """Whether the scale is logarithmic."""
    categories: list[str] | None = None
    """Names for the positions 0, 1, 2 and so on."""


class TopAxis(Schema):
    """Counts along the top of a panel, such as the number of features at each lambda."""

    label: str
    """What is counted."""
    x: list[float]
    """Positions on the x axis."""
    counts: list[int]
    """The count at each position."""


Layer = Annotated[Series | Bars | Heatmap | Guide, Field(discriminator="type")]


class Panel(Schema):
    """One pair of axes."""

    title: str | None = None
    """The panel's heading."""
    x: Axis
    """The horizontal axis."""
    y: Axis
    """The vertical axis."""
    top: TopAxis | None = None
    """A second horizontal axis."""
    layers: list[Layer]
    """What is drawn, back to front."""


class Plot(Schema):
    """A plot's data."""

    title: str
    """The plot's heading."""
    caption: str | None = None
    """How to read it, and what was left out to keep it readable."""
    columns: int | None = None
    """Panels in a row. Default: a near-square grid."""
    panels: list[Panel]
    """The panels, row by row."""
