"""A plot as an image."""

import threading
from typing import Literal, TypeAlias

from app.plots.data import Plot

ImageFormat: TypeAlias = Literal["png", "svg"]

# matplotlib's font and text caches are shared by all figures.
_drawing = threading.Lock()


def render(plot: Plot, format: ImageFormat) -> bytes:
    """The same plot always gives the same bytes. Any thread may call this."""
    with _drawing:
        # matplotlib takes about half a second to import, which the API's start should not pay.
        from app.plots.figure import image

        return image(plot, format)
