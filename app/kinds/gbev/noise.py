"""Which columns are noisy, and how rows give their measurements."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from app.kinds.stored import Stored
from app.tables.rows import Rows
from app.tables.table import Table
from solvers.arrays import Floats
from solvers.gbev.measurements import Calibration, Measurements

Source = Literal["given", "replicates", "validation"]


class Noise(Stored):
    """For each noisy feature: its name, the columns that measure it, and that of its true value."""

    source: Source
    names: list[str]
    measured_in: list[list[str]]
    true_in: list[str]
    # From validation rows only.
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        d = len(self.names)
        if not (0 < d == len(self.measured_in) == len(self.true_in) and all(self.measured_in)):
            raise ValueError("the noisy features do not agree")
        if self.calibration is not None:
            lines = np.stack([self.calibration.intercept, self.calibration.slope])
            if lines.shape != (2, d) or not np.isfinite(lines).all() or not lines[1].all():
                raise ValueError("the calibration does not match the noisy features")
        return self

    @cached_property
    def feature_of(self) -> dict[str, str]:
        """The feature that each noisy column measures."""
        pairs = zip(self.names, self.measured_in, strict=True)
        return {column: name for name, columns in pairs for column in columns}

    @cached_property
    def true_columns(self) -> list[str]:
        """The names of true values, but for those that go by the name of their own measurement."""
        if self.source == "validation":
            return self.true_in
        pairs = zip(self.true_in, self.measured_in, strict=True)
        return [truth for truth, columns in pairs if truth not in columns]

    def needs(self, table: Table, true: bool) -> list[list[str]]:
        """For each feature, the columns to read from posted rows.

        True values are looked for under their own name first, then where measurements stand.
        """
        if not table.named:
            return [[name] for name in self.names] if true else self.measured_in
        needs = []
        for columns, truth in zip(self.measured_in, self.true_in, strict=True):
            present = [name for name in columns if name in table.positions]
            if true and (truth in table.positions or not present):
                present = [truth]
            needs.append(present or columns)
        return needs

    def corrected(self, measured: Measurements) -> Measurements:
        """Measurements on the scale of the true values."""
        if self.calibration is None:
            return measured
        return Measurements.single(self.calibration.corrected(measured.values))


def read_blocks(rows: Rows, groups: list[list[str]]) -> list[Floats]:
    """For each group, rows by its columns, with NaN for blanks and for absent columns."""

    def read(name: str) -> Floats:
        if name not in rows.table.positions:
            return np.full(rows.n_rows, np.nan)
        return rows.numbers(name, blank_ok=True)

    return [np.column_stack([read(name) for name in group]) for group in groups]


def read_measurements(rows: Rows, groups: list[list[str]]) -> Measurements:
    """A measurement for each group of columns, as it was written."""
    blocks = read_blocks(rows, groups)
    if all(len(group) == 1 for group in groups):
        return Measurements.single(np.hstack(blocks))
    return Measurements.averaged(blocks)
