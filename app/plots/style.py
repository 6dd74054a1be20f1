"""The one look of all plots. Lengths are in inches and font sizes in points."""

import warnings
from dataclasses import dataclass
from typing import Literal, TypeAlias

import matplotlib

from app.plots.data import Guide, Heatmap, Plot

INK = "#1f2933"
MUTED = "#5b6672"
GREY = "#9aa5b1"
PALE = "#e4e7eb"

TITLE_SIZE = 13.0
LABEL_SIZE = 9.5
SMALL_SIZE = 8.5
LINE_HEIGHT = 0.17

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
SEQUENTIAL = matplotlib.colormaps["viridis"].with_extremes(bad=PALE)
DIVERGING = matplotlib.colormaps["RdBu_r"].with_extremes(bad=GREY)

_Dashes: TypeAlias = Literal["-", "--", ":", "-."]
_LINES: tuple[_Dashes, ...] = ("-", "--", ":", "-.")
_MARKERS = ("o", "s", "^", "D", "v")

# A matplotlibrc on the host must not change the plots.
matplotlib.rcdefaults()
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "text.color": INK,
        "font.size": LABEL_SIZE,
        "axes.edgecolor": GREY,
        "axes.labelcolor": INK,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.titley": 1.0,
        "grid.color": PALE,
        "grid.linewidth": 0.6,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "xtick.labelsize": SMALL_SIZE,
        "ytick.labelsize": SMALL_SIZE,
        "lines.linewidth": 1.6,
        "lines.markersize": 4.5,
        # Text stays text: it can be searched, and the viewer supplies fonts for any script.
        "svg.fonttype": "none",
        "svg.hashsalt": "riata",
    }
)
warnings.filterwarnings("ignore", "Glyph .* missing from font")


@dataclass(frozen=True)
class Look:
    """Shape and dashes vary with colour, so that colour is never the only cue."""

    colour: str
    line: _Dashes = "-"
    marker: str = "o"


UNLABELLED = Look(GREY)


def looks_by_label(plot: Plot) -> dict[str | None, Look]:
    """A look for each label, in order of first use."""
    looks: dict[str | None, Look] = {}
    n_guides = 0
    for layer in (layer for panel in plot.panels for layer in panel.layers):
        if isinstance(layer, Heatmap) or layer.label is None or layer.label in looks:
            continue
        if isinstance(layer, Guide):
            looks[layer.label] = Look(INK, _LINES[1 + n_guides % (len(_LINES) - 1)])
            n_guides += 1
        else:
            i = len(looks) - n_guides
            line = _LINES[i // len(COLOURS) % len(_LINES)]
            looks[layer.label] = Look(COLOURS[i % len(COLOURS)], line, _MARKERS[i % len(_MARKERS)])
    return looks
