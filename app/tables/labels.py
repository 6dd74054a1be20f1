"""Labels of groups, classes and categories, the same whichever format they came in."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
from pydantic import model_validator

from app.kinds.stored import Stored
from solvers.arrays import Ints

ColumnType: TypeAlias = Literal["number", "text", "boolean", "date"]
Label: TypeAlias = str | bool | int | float

# Whole numbers from here up lose digits as floats.
LARGEST_EXACT = 2**53
# A leading zero makes a code, such as 007, and not a number.
NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
TRUTH = {"false": 0.0, "true": 1.0}

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_MARKED = re.compile(r"[-+\u2212]?[0-9]+(?:[.,'\u2019\s][0-9]+)+")
_PADDING = " \t\r\n\x00\x1a\u00a0\u2009\u200b\u202f\u3000\ufeff"


def tidy(text: str) -> str:
    """Text without padding, with one kind of line end and accents composed as they look."""
    return unicodedata.normalize("NFC", text.strip(_PADDING).replace("\r\n", "\n"))


def canonical(label: Label) -> str:
    """The one spelling of a label: 3, 3.0, "3" and " 3.0" all give "3"."""
    if isinstance(label, str):
        label = tidy(label)
        whole = _WHOLE_WITH_POINT.fullmatch(label)
        return whole[1] if whole else label
    if isinstance(label, bool):
        return "true" if label else "false"
    if isinstance(label, float) and label.is_integer() and abs(label) < 1e21:
        return str(int(label))
    return str(label)


def number_in(text: str) -> float | None:
    """The number or truth value that a label spells, if any."""
    return float(text) if NUMBER.fullmatch(text) else TRUTH.get(text.lower())


def is_marked_number(text: str) -> bool:
    """Whether it is like 12,5 or 1,234.5: a number, had the rest of its column been numbers."""
    return _MARKED.fullmatch(text) is not None and not NUMBER.fullmatch(text)


def numbers_among(texts: Sequence[str]) -> list[float]:
    return [float(text) for text in map(tidy, texts) if NUMBER.fullmatch(text)]


class Levels(Stored):
    """The distinct labels of a column. A row's code is the position of its label."""

    names: list[str]
    type: ColumnType

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("labels repeat")
        if self.type == "number":
            for name in self.names:
                float(name)
        return self

    @cached_property
    def values(self) -> np.ndarray:
        """The labels in the data's own type, as objects: `values[codes]` labels rows."""
        return np.array([self._typed(name) for name in self.names], object)

    def find(self, label: Label) -> int:
        """The code of a label, or -1."""
        name = canonical(label)
        code = self._codes.get(name)
        if code is not None:
            return code
        # "1.50" or "TRUE" stays text beside other words, and is read as a value when alone.
        value = number_in(name)
        return -1 if value is None else self._codes_by_value.get(value, -1)

    def find_all(self, labels: Sequence[Label]) -> Ints:
        return np.array([self.find(label) for label in labels], np.int64)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    @cached_property
    def _codes_by_value(self) -> dict[float, int]:
        codes: dict[float, int] = {}
        for code, value in enumerate(map(number_in, self.names)):
            if value is not None and abs(value) < LARGEST_EXACT:
                codes[value] = -1 if value in codes else code
        return codes

    def _typed(self, name: str) -> Label:
        if self.type == "number":
            return int(name) if name.lstrip("-").isdigit() else float(name)
        return name == "true" if self.type == "boolean" else name
