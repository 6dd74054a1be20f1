"""Making names and numbers fit."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

LONGEST_NAME = 44

# Line breaks would undo the layout, and XML has no way to write the rest.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LONGEST_TEXT = 1500
_BOLD_WIDENING = 1.13


def width(text: str, size: float, bold: bool = False) -> float:
    """In inches, ignoring kerning."""
    return sum(map(_advance, text)) * size / 72 * (_BOLD_WIDENING if bold else 1)


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    """Cut from the middle, since names such as `site[north]` differ at their ends."""
    name = _UNPRINTABLE.sub(" ", name)
    if len(name) <= most:
        return name
    tail = (most - 1) // 2
    return f"{name[: most - 1 - tail]}…{name[len(name) - tail :]}"


def short_names(names: Sequence[str], most: int = LONGEST_NAME) -> list[str]:
    """Shorten names. Those that would then look alike show the stretch where they differ."""
    short = [shortened(name, most) for name in names]
    alike = defaultdict(list)
    for i, text in enumerate(short):
        alike[text].append(i)
    for positions in alike.values():
        letters = enumerate(zip(*(names[i] for i in positions), strict=False))
        shared = next((at for at, each in letters if len(set(each)) > 1), 0)
        if shared > most // 4:
            for i in positions:
                short[i] = shortened("…" + names[i][shared - most // 4 :], most)
    return short


def wrapped(text: str, room: float, size: float, most_lines: int, bold: bool = False) -> list[str]:
    """Lines that fit in `room` inches."""
    text = shortened(text, _LONGEST_TEXT)
    fits = int(len(text) * room / max(width(text, size, bold), 1e-9))
    if fits >= len(text):
        return [text] if text else []
    for per_line in range(max(fits, 4), 3, -2):
        lines = textwrap.wrap(text, per_line)
        if len(lines) > most_lines:
            lines[most_lines - 1 :] = [shortened(" ".join(lines[most_lines - 1 :]), per_line)]
        if all(width(line, size, bold) <= room for line in lines):
            break
    return lines


def tick_labels(ticks: Sequence[float]) -> list[str]:
    """Enough digits to tell the ticks apart, and none of their rounding error."""
    largest = max(map(abs, ticks), default=0.0)
    labels = []
    for digits in range(6, 17):
        labels = [f"{tick + 0.0:.{digits}g}".replace("-", "\N{MINUS SIGN}") for tick in ticks]
        if len(set(labels)) == len(labels):
            break
    if ticks and min(ticks) <= 0:
        return ["0" if abs(t) < 1e-12 * largest else s for t, s in zip(ticks, labels, strict=True)]
    return labels


@lru_cache(4096)
def _advance(character: str) -> float:
    """A character's width as a share of the font size, side bearings included."""
    font = FontProperties(size=100)
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return (framed - frame) / 100
