"""Reading the columns that have a role, with refusals that name the column and the row."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from app.problems import Problem, listed, suggestion
from app.tables.labels import Label, Levels, canonical, is_marked_number, number_in
from app.tables.spec import SurvivalResponse
from app.tables.table import Table
from solvers.arrays import Bools, Floats, Ints

# A column that a row must have a value in, or several of which it must have one.
Need: TypeAlias = str | Sequence[str]

NOT_NUMBERS_ADVICE = (
    "Correct the cell, or send the table with the option `missing_values` to read it as missing."
)

# Pairs whose second label is the event by convention, in the order in which a lone label is tried.
_CONVENTIONS = [("0", "1"), ("1", "2"), ("false", "true"), ("no", "yes"), ("n", "y")]


class Rows:
    """Some of a table's rows. Every array has an entry for each of them."""

    def __init__(self, table: Table, kept: Ints | None = None) -> None:
        self.table = table
        # The rows' positions in the table; None for all of them.
        self.kept = kept
        self.n_rows = table.n_rows if kept is None else len(kept)

    @property
    def row_numbers(self) -> Ints:
        """Each row's number in the table, counted from 1."""
        return (np.arange(self.n_rows) if self.kept is None else self.kept) + 1

    def refuse(self, name: str, wrong: Bools, rule: str) -> None:
        """Raise a `Problem` at the first row that is `wrong`. `rule` is a sentence."""
        if wrong.any():
            first = int(wrong.argmax())
            row = int(self.row_numbers[first])
            cell = self._cells(name)[first]
            held = "no value" if np.isnan(cell) else f"'{self._spelt(name, [cell])[0][:60]}'"
            raise Problem(f"Column '{name}' has {held} in row {row}. {rule}", column=name, row=row)

    def numbers(self, name: str, *, blank_ok: bool = False) -> Floats:
        """A new array of finite numbers, with NaN for blanks if they are allowed."""
        values = self._cells(name)
        if self.table.is_coded(name):
            blank = np.isnan(values)
            levels, codes = self.table.levels(name), np.where(blank, -1, values).astype(np.int64)
            values = np.array([*map(number_in, levels), None], float)[codes]
            rule = f"It must hold numbers. {NOT_NUMBERS_ADVICE}"
            # Beside <LOD, a cell such as 12,5 is not the one at fault.
            marked = np.array([*map(is_marked_number, levels), False])[codes]
            self.refuse(name, np.isnan(values) & ~blank & ~marked, rule)
            self.refuse(name, marked, "It must hold numbers, all with the same decimal mark.")
        if not np.isfinite(values).all():
            self.refuse(name, np.isinf(values), "Numbers must be finite.")
            if not blank_ok:
                self.refuse(name, np.isnan(values), "Every row needs one.")
        return values.copy()

    def row_weights(self, name: str | None) -> Floats:
        """Checked weights from a column, or ones."""
        if name is None:
            return np.ones(self.n_rows)
        weights = self.numbers(name)
        self.refuse(name, weights < 0, "Weights cannot be negative.")
        if self.n_rows and not weights.any():
            raise Problem(f"Every weight in column '{name}' is zero.", field="weights", column=name)
        return weights

    def labels(self, name: str, *, blank_ok: bool = False) -> tuple[Ints, Levels]:
        """Each row's code (-1 if blank) and the labels that occur, numbers in numeric order."""
        codes, names = self._distinct(name, blank_ok)
        return codes, Levels(names=names, type=self.table.type_of(name))

    def codes(
        self, name: str, levels: Levels, *, unseen_ok: bool = False, blank_ok: bool = False
    ) -> Ints:
        """Each row's code among the `levels` of training; -1 if it is allowed to have none."""
        own, names = self._distinct(name, blank_ok)
        if "NA" in self.table.read_as_missing and levels.find("NA") >= 0:
            rule = "To the model NA is a label, so send the option `keep_na=true`."
            self.refuse(name, own < 0, rule)
        known = [levels.find(label) for label in names]
        codes = np.array([*known, -1], np.int64)[own]
        if -1 in known and not unseen_ok:
            self.refuse_unseen(name, levels, (codes < 0) & (own >= 0))
        return codes

    def refuse_unseen(self, name: str, levels: Levels, unseen: Bools, advice: str = "") -> None:
        if unseen.any():
            label = self._spelt(name, [self._cells(name)[unseen.argmax()]])[0]
            rule = f"The model was trained on {listed(levels.names)} only."
            self.refuse(name, unseen, rule + suggestion(label, levels.names) + advice)

    def binary(
        self, name: str, event_level: Label | None, field: str = "event_level"
    ) -> tuple[Floats, Levels]:
        """1.0 for an event and 0.0 otherwise, with the two labels in that order of codes."""
        codes, levels = self.labels(name)
        if len(levels.names) == 1:
            detail = f"Column '{name}' needs two labels, but every row has '{levels.names[0]}'."
            raise Problem(detail, column=name)
        return _events(name, codes, levels, event_level, field)

    def survival(
        self, response: SurvivalResponse, event_level: Label | None
    ) -> tuple[Floats, Floats, Levels]:
        """Times, then events and their labels as from `binary`. No row need be censored."""
        codes, levels = self.labels(response.event)
        events = _events(response.event, codes, levels, event_level, "event_level")
        return self.times(response.time), *events

    def times(self, name: str) -> Floats:
        times = self.numbers(name)
        self.refuse(name, times < 0, "Times cannot be negative.")
        return times

    def _cells(self, name: str) -> Floats:
        if name not in self.table.positions:
            require_columns(self.table, [name])
        cells = self.table.column(name)
        return cells if self.kept is None else cells[self.kept]

    def _spelt(self, name: str, cells: Sequence[float]) -> list[str]:
        if self.table.is_coded(name):
            levels = self.table.levels(name)
            return [levels[int(cell)] for cell in cells]
        as_type = bool if self.table.type_of(name) == "boolean" else float
        return [canonical(as_type(cell)) for cell in cells]

    def _distinct(self, name: str, blank_ok: bool) -> tuple[Ints, list[str]]:
        cells = self._cells(name)
        # NaN sorts last. One row is the usual request, and np.unique would be most of its cost.
        distinct = cells if len(cells) == 1 else np.unique(cells)
        codes, values = distinct.searchsorted(cells), distinct.tolist()
        if values and values[-1] != values[-1]:
            values.pop()
            codes[codes == len(values)] = -1
            if not blank_ok:
                self.refuse(name, codes < 0, "Every row needs one.")
        return codes, self._spelt(name, values)


def require_columns(table: Table, names: Sequence[str], field: str | None = None) -> None:
    """Refuse names that are not columns, offering the nearest."""
    known = table.positions
    absent = [name for name in names if name not in known]
    if absent:
        plural = "s" if len(absent) > 1 else ""
        hint = suggestion(absent[0], known.keys() - set(names))
        raise Problem(
            f"The table has no column{plural} {listed(absent)}."
            + (hint or f" Its columns are {listed(table.names)}."),
            field=field,
            column=absent[0],
        )


def blank_rows(table: Table, needs: Sequence[Need]) -> dict[str, Bools]:
    """For each need that some rows do not meet, its first column and those rows."""
    blanks = {}
    for need in needs:
        first, *others = [need] if isinstance(need, str) else need
        blank = np.isnan(table.column(first))
        for name in others:
            blank &= np.isnan(table.column(name))
        if blank.any():
            blanks[first] = blank
    return blanks


def counted(blanks: Mapping[str, Bools]) -> str:
    """The columns with most blanks and their counts, for a message."""
    counts = sorted(((-int(blank.sum()), name) for name, blank in blanks.items()))
    rest = f" and {len(counts) - 10} more columns" if len(counts) > 10 else ""
    return ", ".join(f"'{name}' ({-count})" for count, name in counts[:10]) + rest


def missing_problem(blanks: Mapping[str, Bools], advice: str) -> Problem:
    row, column = min((int(blank.argmax()) + 1, name) for name, blank in blanks.items())
    return Problem(
        f"Values are missing in {counted(blanks)}, first in row {row} of '{column}'. {advice}",
        field="missing",
        column=column,
        row=row,
    )


def _events(
    name: str, codes: Ints, levels: Levels, event_level: Label | None, field: str
) -> tuple[Floats, Levels]:
    names = levels.names
    if len(names) > 2:
        detail = f"Column '{name}' must have two labels, but has {len(names)}: {listed(names)}."
        raise Problem(detail, column=name)
    folded = {label.casefold(): label for label in names}
    usual = next((pair for pair in _CONVENTIONS if folded.keys() <= set(pair)), None)
    if usual and len(folded) == len(names):
        names = [folded.get(label, label) for label in usual]
    elif event_level is None:
        detail = f"Set `{field}` to one of the labels of column '{name}': {listed(names)}."
        raise Problem(detail, field=field, column=name)
    if event_level is not None:
        event = Levels(names=names, type=levels.type).find(event_level)
        if event < 0:
            raise Problem(
                f"`{field}` is '{event_level}', but column '{name}' has {listed(levels.names)}.",
                field=field,
                column=name,
            )
        other = names[1 - event] if len(names) == 2 else "1" if names == ["0"] else "0"
        names = [other, names[event]]
    is_event = np.array([label == names[1] for label in levels.names], float)
    return is_event[codes], Levels(names=names, type=levels.type)
