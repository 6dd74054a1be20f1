"""How a model turns posted rows into the design matrix it was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from app.kinds.stored import FloatArray
from app.problems import Problem, listed
from app.tables.design import MOST_SMALL_CELLS, DesignColumns
from app.tables.rows import Need, Rows, blank_rows, missing_problem, require_columns
from app.tables.spec import EncodingOptions
from app.tables.table import Table
from solvers.arrays import Bools, Ints, Matrix
from solvers.imputation import filled, has_missing


class PostedRows(Rows):
    """The posted rows that can be answered, and their design `x`."""

    def __init__(self, table: Table, kept: Ints | None, x: Matrix) -> None:
        super().__init__(table, kept)
        self.x = x

    def answers(self, values: Any) -> Any:
        """Spread `RowValues` for these rows over all that were posted, with null for the rest."""
        if self.kept is None:
            return values
        if isinstance(values, Mapping):
            return {key: self.answers(item) for key, item in values.items()}
        blank = np.nan if values.dtype.kind == "f" else None
        spread = np.full((self.table.n_rows, *values.shape[1:]), blank)
        spread[self.kept] = values
        return spread


class Encoding(DesignColumns):
    """Stored with a model. `missing` treats posted rows as it did the training rows."""

    missing: Literal["error", "drop", "impute"]
    # Each design column's training mean; None if nothing can ever be filled.
    fills: FloatArray | None
    # The numbers, such as -999, that stood for a missing value in the training file.
    missing_codes: list[float]

    @model_validator(mode="after")
    def _check_fills(self) -> Self:
        if self.fills is None:
            if self.missing == "impute" or self.levels:
                raise ValueError("the fills are absent")
        elif self.fills.shape != (self.width,) or not np.isfinite(self.fills).all():
            raise ValueError("the fills do not match the design")
        return self

    def rows(
        self,
        table: Table,
        options: EncodingOptions,
        needs: Sequence[Need] = (),
        *,
        order: list[str] | None = None,
        fill: bool = True,
    ) -> PostedRows:
        """Encode posted rows. `needs` are the other columns that the caller will read.

        Unnamed rows follow `order`, by default `features`. `x` may be sparse. Without `fill`, it
        keeps NaN where a fill is due, for a caller that has its own fills.
        """
        needed = [name for need in needs for name in ([need] if isinstance(need, str) else need)]
        table = self._matched(table, needed, order or self.features)
        rows = Rows(table)
        for name in table.types:
            if table.is_coded(name) and name not in self.levels and name in self.encoded:
                rows.numbers(name, blank_ok=True)  # Names the cell that is not a number.
                raise Problem(f"Column '{name}' must hold numbers, not text.", column=name)
        if self.missing_codes:
            self._refuse_missing_codes(rows, [*self.encoded, *needed])
        codes = {name: self._codes(rows, name, options, needs) for name in self.levels}
        large = table.n_rows * self.width > MOST_SMALL_CELLS
        sparse = large and (table.is_sparse or self.is_mostly_zeros)
        x = self.matrix(rows, codes, sparse)
        if np.isfinite(x.data if sparse else x).all():
            return self._complete(table, x, blank_rows(table, needs))
        for name in self.encoded:
            if name not in self.levels and table.positions[name] < table.n_dense:
                rows.numbers(name, blank_ok=True)  # Refuses infinity.
        if fill and self.fills is not None and has_missing(x):
            x = filled(x, self.fills)
        return self._complete(table, x, self._blanks(table, needs))

    def rows_to_assess(
        self,
        table: Table,
        options: EncodingOptions,
        needs: Sequence[Need],
        *,
        fill: bool = True,
    ) -> PostedRows:
        """As `rows`, with the outcomes among `needs`. There must be a row to score."""
        rows = self.rows(table, options, needs, fill=fill)
        if not rows.n_rows:
            raise Problem("There is no row with all of its values to assess the model on.")
        return rows

    def _matched(self, table: Table, needed: list[str], order: list[str]) -> Table:
        if not table.n_rows and not (table.names and table.named):
            names = list(dict.fromkeys([*self.features, *needed]))
            return Table(names, np.empty((0, len(names))))
        # A Matrix Market file with the response in it has the columns of the training file.
        if not table.named and (len(table.names) == len(order) or not table.is_sparse):
            if unplaced := [name for name in needed if name not in order]:
                raise Problem(
                    f"This request also needs {listed(unplaced)}, so send each row as an object "
                    "with column names.",
                    column=unplaced[0],
                )
            if len(table.names) != len(order):
                raise Problem(
                    f"Each row has {len(table.names)} values, but the model takes {len(order)}, "
                    f"in this order: {listed(order, 30)}."
                )
            return table.renamed(order)
        if table.omits_zeros:
            absent = [name for name in self.encoded if name not in table.positions]
            table = table.with_zeros([n for n in absent if n[0] == "x" and n[1:].isdigit()])
        require_columns(table, self.encoded + needed)
        return table

    def _refuse_missing_codes(self, rows: Rows, names: list[str]) -> None:
        table = rows.table
        names = [n for n in names if n not in table.types and table.positions[n] < table.n_dense]
        cells = table.gather(np.array([table.positions[name] for name in names], np.int64))
        is_code = np.isin(cells, self.missing_codes)
        rule = "In training that meant a missing value. Send null, or the option `missing_values`."
        for j in np.flatnonzero(is_code.any(axis=0)):
            rows.refuse(names[j], is_code[:, j], rule)

    def _codes(
        self, rows: Rows, name: str, options: EncodingOptions, needs: Sequence[Need]
    ) -> Ints:
        levels = self.levels[name]
        codes = rows.codes(name, levels, unseen_ok=True, blank_ok=True)
        if options.unseen_category == "error" and codes.min(initial=0) < 0:
            unseen = (codes < 0) & ~np.isnan(rows.table.column(name))
            # Training never saw the categories of the rows it dropped, and these get no answer.
            for blank in self._blanks(rows.table, needs).values():
                unseen &= ~blank
            advice = " To treat it as missing, add the query option `unseen_category=missing`."
            rows.refuse_unseen(name, levels, unseen, advice)
        return codes

    def _blanks(self, table: Table, needs: Sequence[Need]) -> dict[str, Bools]:
        """By column, the rows that lack a value which cannot be filled."""
        features = [] if self.missing == "impute" else self.encoded
        dense_features = [name for name in features if table.positions[name] < table.n_dense]
        return blank_rows(table, [*needs, *dense_features])

    def _complete(self, table: Table, x: Matrix, blanks: Mapping[str, Bools]) -> PostedRows:
        if not blanks:
            return PostedRows(table, None, x)
        if self.missing == "error":
            advice = "Supply them, or fit the model with `missing` set to `drop` or `impute`."
            raise missing_problem(blanks, advice)
        kept = np.flatnonzero(~np.logical_or.reduce(list(blanks.values())))
        x = np.asfortranarray(x[kept]) if isinstance(x, np.ndarray) else x[kept]
        return PostedRows(table, kept, x)
