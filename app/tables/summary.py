"""What is known of each column without reading it, so that a spec is checked at once."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csc_array

from app.kinds.stored import FloatArray, IntArray, Stored
from app.tables.labels import NUMBER, ColumnType, is_marked_number
from solvers.arrays import Floats, Ints

# In fewer rows, a measurement may count up, or a category never repeat, by chance.
_FEWEST_FOR_ID = 10
# More distinct numbers than this are measurements, not the names of categories.
_MOST_NUMBERED_LEVELS = 10
_SAMPLE_LEVELS = 1000
_UNNAMED = re.compile(r"\(column [0-9]+\)")
# A number as it is displayed: with a bound, a unit, a currency or grouped digits.
_DRESSED_NUMBER = re.compile(
    r"[-+\u2212(<>=\u2264\u2265~$\u20ac\u00a3\u00a5 ]*[0-9][0-9.,'\u2019\s]{0,40}"
    r"(?:[eE][-+]?[0-9]+)?"
    r"(?:[-%)*$\u20ac\u00a3\s]*|\s[^\s0-9]{1,8})"
)
# What people type where a number could not be had.
_NO_NUMBER = re.compile(
    r"n[./]?[ad]\.?|null|missing|[-?]+|#.+[!?]|[<>]\s*[lu]?lo[dq]", re.IGNORECASE
)


@dataclass(frozen=True)
class Doubt:
    """Why a column may not be what it seems. `text` is a sentence that names the column."""

    cause: Literal["infinite", "not_numbers", "near_twins", "id", "date", "unnamed"]
    text: str
    row: int | None = None


class Summary(Stored):
    """An entry for each column. Those of text columns describe their codes."""

    n_missing: IntArray
    minimum: FloatArray
    maximum: FloatArray
    mean: FloatArray
    # For sparse columns, the count of stored values; otherwise that of rows.
    n_stored: IntArray
    doubts: dict[str, Doubt]


def unnamed_column(position: int) -> str:
    """The name of a column that has none, such as R's row names. It is no default feature."""
    return f"(column {position + 1})"


def summarise(
    names: Sequence[str],
    dense: Floats,
    sparse: csc_array | None,
    types: Mapping[str, ColumnType],
    levels: Mapping[str, Sequence[str]],
) -> Summary:
    figures = [_dense_figures(dense)] + ([] if sparse is None else [_sparse_figures(sparse)])
    n_missing, minimum, maximum, mean, n_stored = map(np.concatenate, zip(*figures, strict=True))
    n_rows, n_dense = dense.shape
    doubts: dict[str, Doubt | None] = {}
    if n_rows >= _FEWEST_FOR_ID:
        head = dense[:_FEWEST_FOR_ID]
        may_count = (head == np.round(head)).all(axis=0)
        may_count &= maximum[:n_dense] >= minimum[:n_dense] + n_rows - 1
        for j in np.flatnonzero(may_count).tolist():
            if names[j] not in types and _counts_rows(dense[:, j], minimum[j], maximum[j]):
                doubts[names[j]] = Doubt("id", f"Column '{names[j]}' counts the rows, like an id.")
    for j in np.flatnonzero(np.isinf(minimum[:n_dense]) | np.isinf(maximum[:n_dense])).tolist():
        row = int(np.isinf(dense[:, j]).argmax()) + 1
        text = f"Column '{names[j]}' has an infinite value in row {row}."
        doubts[names[j]] = Doubt("infinite", text, row)
    for j, name in enumerate(names[:n_dense] if levels else ()):
        if types.get(name) == "date":
            doubts[name] = Doubt("date", f"Column '{name}' holds dates.")
        elif name in levels:
            doubts[name] = _text_doubt(name, dense[:, j], levels[name])
    for name in filter(_UNNAMED.fullmatch, names[:n_dense]):
        text = f"Column '{name}' has no name in the file, so it is not a feature by default."
        doubts[name] = Doubt("unnamed", text)
    return Summary(
        n_missing=n_missing,
        minimum=minimum,
        maximum=maximum,
        mean=mean,
        n_stored=n_stored,
        doubts={name: doubt for name, doubt in doubts.items() if doubt},
    )


def _dense_figures(dense: Floats) -> tuple[Ints, Floats, Floats, Floats, Ints]:
    n_rows, width = dense.shape
    n_missing = np.zeros(width, np.int64)
    with np.errstate(all="ignore"):
        totals = dense.sum(axis=0)
        for j in np.flatnonzero(np.isnan(totals)):
            known = dense[:, j][~np.isnan(dense[:, j])]
            n_missing[j], totals[j] = n_rows - len(known), known.sum()
        mean = totals / (n_rows - n_missing)
    minimum = np.fmin.reduce(dense, axis=0, initial=np.nan)
    maximum = np.fmax.reduce(dense, axis=0, initial=np.nan)
    return n_missing, minimum, maximum, mean, np.full(width, n_rows)


def _sparse_figures(sparse: csc_array) -> tuple[Ints, Floats, Floats, Floats, Ints]:
    """The readers of sparse formats admit only finite values."""
    return (
        np.zeros(sparse.shape[1], np.int64),
        sparse.min(axis=0).toarray(),
        sparse.max(axis=0).toarray(),
        sparse.sum(axis=0) / sparse.shape[0],
        np.diff(sparse.indptr).astype(np.int64),
    )


def _counts_rows(values: Floats, least: float, most: float) -> bool:
    """Whole numbers that mostly step by one, or a shuffled run of them."""
    if not np.isfinite(most - least):
        return False
    if most - least == len(values) - 1:
        return bool((np.diff(np.sort(values)) == 1).all())
    steps = np.diff(values)
    return bool((steps == 1).mean() >= 0.8 and (steps > 0).all())


def _text_doubt(name: str, codes: Floats, levels: Sequence[str]) -> Doubt | None:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=len(levels))
    # A sample of the labels clears a column of words, however many it has.
    sample = levels[:: len(levels) // _SAMPLE_LEVELS + 1]
    if any(map(_DRESSED_NUMBER.fullmatch, sample)) and (
        strays := _strays_among_numbers(levels, counts)
    ):
        row = int(np.isin(codes, strays).argmax())
        cell = levels[int(codes[row])][:60]
        text = f"Column '{name}' looks like numbers, but row {row + 1} holds '{cell}'."
        return Doubt("not_numbers", text, row + 1)
    if len(levels) >= _FEWEST_FOR_ID and len(levels) >= 0.95 * counts.sum():
        often = "never" if counts.max() == 1 else "hardly ever"
        return Doubt("id", f"Column '{name}' is text that {often} repeats, like an id.")
    seen: dict[str, int] = {}
    for code, level in enumerate(levels):
        twin = seen.setdefault(_plainest(level), code)
        if twin != code:
            usual, rare = (twin, code) if counts[twin] >= counts[code] else (code, twin)
            row = int((codes == rare).argmax()) + 1
            same_letters = level.casefold() == levels[twin].casefold()
            difference = "letter case" if same_letters else "how they are typed"
            text = (
                f"Column '{name}' has labels that differ only in {difference}: "
                f"'{levels[usual]}', and '{levels[rare]}' in row {row}."
            )
            return Doubt("near_twins", text, row)
    return None


def _plainest(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def _strays_among_numbers(levels: Sequence[str], counts: Ints) -> list[int]:
    """The codes of the cells that keep a column of measurements from being numbers.

    Codes such as 007, and scales such as 0, 1, 2, 3+, are honest categories.
    """
    marked = [code for code, level in enumerate(levels) if is_marked_number(level)]
    numbers = [code for code, level in enumerate(levels) if NUMBER.fullmatch(level)] + marked
    known = set(numbers)
    strays = [
        code for code, level in enumerate(levels) if code not in known and not level.isdigit()
    ]
    dressed = sum(_DRESSED_NUMBER.fullmatch(levels[code]) is not None for code in strays)
    share = counts[numbers].sum() / max(counts.sum(), 1)
    has_fractions = any("." in levels[code] or "," in levels[code] for code in numbers)
    are_many = len(numbers) + dressed > max(_MOST_NUMBERED_LEVELS, len(strays) - dressed)
    are_gaps = all(_NO_NUMBER.fullmatch(levels[code]) for code in strays)
    if are_many or are_gaps or share >= 0.9 or (share >= 0.5 and has_fractions):
        # With no other stray, the column mixes decimal marks.
        return strays or marked
    return []
