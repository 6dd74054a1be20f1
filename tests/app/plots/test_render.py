import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from app.plots.data import Axis, Bars, Guide, Heatmap, Panel, Plot, Series, TopAxis
from app.plots.figure import laid_out
from app.plots.render import render
from app.plots.text import short_names, tick_labels

AWKWARD = ["cost in $ or US$", "<b>a & b</b>", "Zoë Müller", "_hidden", r"\frac{1}", "東京"]
LONG = "a very long name of a feature, as exported by some survey tool, number {} of the set"


def curve(labels=("mean",), title=None):
    x = np.geomspace(2, 1e-3, 40)
    layers = [
        Series(type="points", x=x, y=np.log(x) ** 2 + i, y_error=np.full(40, 2.0), label=label)
        for i, label in enumerate(labels)
    ]
    return Panel(
        title=title,
        x=Axis(label="Lambda", log=True),
        y=Axis(label="Mean squared error"),
        top=TopAxis(label="Features", x=x, counts=range(0, 20000, 500)),
        layers=[*layers, Guide(type="vertical", at=0.1, label="lambda.min")],
    )


def bars(names):
    layers = [Bars(values=np.sin(np.arange(len(names)) + i), label=f"b{i}") for i in range(2)]
    return Panel(x=Axis(label="Gain"), y=Axis(label="Group", categories=names), layers=layers)


def heatmap(columns, rows):
    values = np.random.default_rng(0).normal(size=(len(rows), len(columns))).tolist()
    values[0][0] = None
    return Panel(
        x=Axis(label="Group", categories=columns),
        y=Axis(label="Feature", categories=rows),
        layers=[Heatmap(values=values, label="Coefficient", diverging=True)],
    )


def plot_of(*panels, title="A plot"):
    return Plot(title=title, caption="How to read it. " * 12, panels=panels)


def long_names(count):
    return [LONG.format(i) for i in range(count)]


CROWDED = {
    "panels": lambda: plot_of(*(curve(title=name) for name in long_names(7)), title=LONG * 3),
    "legend": lambda: plot_of(curve(long_names(40))),
    "wrapped": lambda: plot_of(*[heatmap(long_names(2), ["a"])] * 4),
    "categories": lambda: plot_of(bars(long_names(160))),
    "heatmap": lambda: plot_of(heatmap(long_names(45), long_names(30)), bars(AWKWARD)),
}


def texts_in(svg):
    return {node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")}


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_are_drawn_as_typed():
    for panels in ([curve(AWKWARD)], [bars(AWKWARD)], [curve(title=name) for name in AWKWARD]):
        assert set(AWKWARD) <= texts_in(render(plot_of(*panels), "svg"))


def test_control_characters_leave_the_svg_well_formed():
    assert "a b c" in texts_in(render(plot_of(bars(["a\x00b\nc"]), title="\x1b"), "svg"))


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", CROWDED)
def test_no_text_is_cut_off_or_overlaps_another(name):
    figure = laid_out(CROWDED[name]())
    FigureCanvasAgg(figure).draw()
    texts = [each for each in figure.findobj(Text) if each.get_visible() and each.get_text()]
    boxes = [(each.get_text(), each.get_window_extent().padded(-1)) for each in texts]
    assert len(boxes) > 20
    for words, box in boxes:
        assert figure.bbox.contains(*box.min), words
        assert figure.bbox.contains(*box.max), words
    assert not [(a, b) for (a, p), (b, q) in itertools.combinations(boxes, 2) if p.overlaps(q)]


def test_each_of_160_categories_keeps_its_label():
    names = [f"school {i}" for i in range(160)]
    assert set(names) <= texts_in(render(plot_of(bars(names)), "svg"))


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_threads_get_the_same_bytes(format, start):
    plot = plot_of(curve(), heatmap(["a", "b"], ["c"]))
    with ThreadPoolExecutor(3) as pool:
        (image,) = set(pool.map(render, [plot] * 3, [format] * 3))
    assert image.startswith(start)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "layers",
    [
        [],
        [Series(type="line", x=[], y=[])],
        [Series(type="line", x=[1], y=[None], y_error=[None], label="a")],
        [Series(type="line", x=[0.5], y=[0])],
        [Series(type="line", x=[1, 0], y=[1e9, 1e9 + 1])],
        [Heatmap(values=[[None]], x=[1], y=[2], label="a")],
        [Heatmap(values=[[3, 3]], x=[1, 0.1], y=[2], label="a")],
        [Bars(values=[None])],
    ],
)
def test_degenerate_data_is_drawn(layers):
    panel = Panel(x=Axis(label="across", log=True), y=Axis(label="up"), layers=layers)
    assert {"across", "up"} <= texts_in(render(plot_of(panel), "svg"))


@pytest.mark.parametrize("at", [1.0, 0.037])
def test_one_value_on_a_log_axis_has_room_around_it(at):
    layers = [Series(type="points", x=[at], y=[2]), Guide(type="vertical", at=at)]
    panel = Panel(x=Axis(label="x", log=True), y=Axis(label="y"), layers=layers)
    low, high = laid_out(plot_of(panel)).axes[0].get_xlim()
    assert 1.2 * low < at < high / 1.2


def test_a_ceiling_caps_the_colours():
    layer = Heatmap(values=[[1, 2, 50]], label="error", ceiling=3)
    figure = laid_out(plot_of(Panel(x=Axis(label="x"), y=Axis(label="y"), layers=[layer])))
    (mesh,) = figure.axes[0].collections
    assert (mesh.get_clim(), mesh.colorbar.extend) == ((1, 3), "max")


def test_shortened_names_stay_distinct():
    names = short_names([f"{'x' * 50}{i}{'y' * 50}" for i in range(12)])
    assert len(set(names)) == 12
    assert max(map(len, names)) <= 44


def test_ticks_have_the_digits_that_tell_them_apart():
    assert tick_labels([1e9 + 1, 1e9 + 2]) == ["1000000001", "1000000002"]
    assert tick_labels([-0.1, 2e-17, 0.1 + 0.2]) == ["\N{MINUS SIGN}0.1", "0", "0.3"]


def test_matplotlib_waits_for_the_first_plot():
    code = "import sys, app.plots.render; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_few_long_names_along_the_bottom_are_wrapped_and_not_turned():
    names = ["standard care with placebo twice daily", "standard care with the drug twice daily"]
    figure = laid_out(plot_of(*[heatmap(names, ["a"])] * 4))
    labels = figure.axes[0].get_xticklabels()
    assert [label.get_text().replace("\n", " ") for label in labels] == names
    assert not any(label.get_rotation() for label in labels)
