"""The rows and columns that a spec trains on."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import ValidationError
from scipy.sparse import csc_array

from app.problems import Problem
from app.tables.design import MOST_DESIGN_COLUMNS, MOST_SMALL_CELLS, DesignColumns
from app.tables.encoding import Encoding
from app.tables.labels import Levels, numbers_among
from app.tables.roles import Roles, Selection, response_of, select_columns
from app.tables.rows import Need, Rows, blank_rows, counted, missing_problem
from app.tables.spec import MOST_FOLDS, TableSpec
from app.tables.table import Table
from solvers.arrays import Floats, Ints, Matrix
from solvers.folds import assign_folds
from solvers.imputation import column_fills

# A table keeps a design up to this size, so that the next fit of it need not read it again.
_MOST_KEPT_BYTES = 96 << 20


class TrainingRows(Rows):
    """A spec checked against a table, reading only the columns with a role, labels or blanks.

    `roles` are the kind's own, by spec field. A row needs a value in each of their columns but
    those that `may_be_blank`. `own_features` are groups of features that the kind reads for
    itself: they make no design column and are never filled, and a row needs one value of each.
    """

    def __init__(
        self,
        table: Table,
        spec: TableSpec,
        roles: Roles | None = None,
        *,
        may_be_blank: Collection[str] = (),
        own_features: Sequence[Sequence[str]] = (),
    ) -> None:
        own = [name for group in own_features for name in group]
        selection = select_columns(table, spec, roles or {}, own)
        self.spec = spec
        self.response = response_of(spec)
        self.warnings: list[str] = []
        needs = [name for name in selection.others if name not in may_be_blank]
        features = set(selection.features).difference(own)
        kept, self.n_filled = self._apply_missing(table, [*needs, *own_features], features)
        super().__init__(table, kept)
        self.n_dropped = table.n_rows - self.n_rows
        self.weights = self.row_weights(spec.weights)
        self._codes: dict[str, Ints] = {}
        self.columns = self._design_columns(selection, features)
        for name in spec.categorical:
            if name not in features and name not in table.summary.doubts:
                self.warnings.append(f"`categorical` has no effect on '{name}': not a feature.")

    @property
    def resolved(self) -> dict[str, Any]:
        """The defaults that were filled in, for `spec.model_copy(update=...)`."""
        return {} if self.spec.formula else {"features": self.columns.features}

    @cached_property
    def is_sparse(self) -> bool:
        return self.columns.is_mostly_zeros or bool((self._positions >= self.table.n_dense).any())

    @property
    def is_small(self) -> bool:
        return self.n_rows * self.columns.width <= MOST_SMALL_CELLS

    @property
    def stored_values(self) -> int | None:
        """About how many values a sparse design has. None if it is dense."""
        if not self.is_sparse:
            return None
        columns, summary = self.columns, self.table.summary
        stored = summary.n_stored[self._positions].sum() + self.n_rows * len(columns.interactions)
        for name, codes in self._codes.items():
            stored += (codes < 0).sum() * len(columns.levels[name].names)
        return int(stored)

    def design_bytes(self, *, dense: bool = False) -> int:
        """About the size of what `design` gives."""
        if dense or (stored := self.stored_values) is None:
            return 8 * self.n_rows * self.columns.width
        return 12 * stored + 4 * self.columns.width

    def design(self, *, dense: bool = False) -> tuple[Matrix, Encoding]:
        """The design, not to be written to and NaN where a fill is due, and its encoding."""
        sparse = self.is_sparse and not dense
        recipe = self.columns.model_dump(), self.kept is None or self.kept.tobytes(), sparse
        if (last := self.table.last_design) and last[0] == recipe:
            x = last[1]
        else:
            last = self.table.last_design = None
            x = self.columns.matrix(self, self._codes, sparse)
            (x.data if isinstance(x, csc_array) else x).flags.writeable = False
            if self.design_bytes(dense=dense) <= _MOST_KEPT_BYTES:
                self.table.last_design = recipe, x
        may_fill = self.spec.missing == "impute" or self.columns.levels
        fills = _means(x, self.weights) if may_fill else None
        fields = {name: getattr(self.columns, name) for name in DesignColumns.model_fields}
        codes = numbers_among(self.table.read_as_missing)
        return x, Encoding(**fields, missing=self.spec.missing, fills=fills, missing_codes=codes)

    def folds(
        self,
        nfolds: int,
        seed: int,
        *,
        groups: tuple[Ints, Levels] | None = None,
        strata: Ints | None = None,
    ) -> Ints | None:
        """Each row's fold, from 0 with none empty; None if `nfolds` is 0.

        `fold_column` decides if it is set, so the number of folds is the largest plus one.
        """
        spec = self.spec
        if nfolds == 0:
            for field in ("fold_column", "cluster"):
                warning = f"`{field}` has no effect without cross-validation."
                if getattr(spec, field) is not None and warning not in self.warnings:
                    self.warnings.append(warning)
            return None
        if spec.fold_column is not None:
            folds, levels = self.labels(spec.fold_column)
            if not 2 <= len(levels.names) <= MOST_FOLDS:
                raise Problem(
                    f"Column '{spec.fold_column}' must give from 2 to {MOST_FOLDS} folds, "
                    f"but gives {len(levels.names)}.",
                    field="fold_column",
                    column=spec.fold_column,
                )
            return folds
        clusters = None if spec.cluster is None else self.labels(spec.cluster)[0]
        units = self.n_rows if clusters is None else int(clusters.max()) + 1
        if not 2 <= nfolds <= units:
            raise Problem(
                f"`nfolds` is {nfolds}, but must be from 2 to the number of "
                f"{'rows' if clusters is None else 'clusters'}, {units}, or 0 for no "
                "cross-validation.",
                field="nfolds",
            )
        folds = assign_folds(
            self.n_rows,
            nfolds,
            seed,
            groups=groups[0] if groups else None,
            group_names=groups[1].names if groups else None,
            strata=None if strata is None else strata.astype(np.int64),
            clusters=clusters,
        )
        # Groups that are all smaller than `nfolds` can leave a fold empty.
        folds = (np.cumsum(np.bincount(folds) > 0) - 1)[folds]
        if not folds.any():
            raise Problem("The groups are too small to be split into folds.", field="nfolds")
        return folds

    def fold_labels(self, nfolds: int) -> Levels:
        """The folds as users know them: their own column's labels, or numbers from 1."""
        if self.spec.fold_column is not None:
            return self.labels(self.spec.fold_column)[1]
        return Levels(names=[str(fold + 1) for fold in range(nfolds)], type="number")

    @cached_property
    def _positions(self) -> Ints:
        return np.array([self.table.positions[name] for name in self.columns.encoded], np.int64)

    def _apply_missing(
        self, table: Table, needs: Sequence[Need], features: Collection[str]
    ) -> tuple[Ints | None, int]:
        """The rows to keep, and how many of them have a value to fill."""
        gappy = dict.fromkeys(table.names[j] for j in np.flatnonzero(table.summary.n_missing))
        blanks = blank_rows(table, [n for n in needs if not isinstance(n, str) or n in gappy])
        gaps = blank_rows(table, [name for name in gappy if name in features])
        if self.spec.missing != "impute":
            blanks, gaps = blanks | gaps, {}
        dropped = np.zeros(table.n_rows, bool)
        if blanks:
            if self.spec.missing == "error":
                advice = "Set `missing` to `drop` or `impute`, or leave out those columns."
                raise missing_problem(blanks, advice)
            dropped = np.logical_or.reduce(list(blanks.values()))
            share = f"{dropped.sum()} of {table.n_rows} rows"
            if 2 * dropped.sum() > table.n_rows:
                advice = f"That would drop {share}, over half. Leave out the emptiest columns"
                more = ", or set `missing` to `impute`." if self.spec.missing == "drop" else "."
                raise missing_problem(blanks, advice + more)
            self.warnings.append(f"Dropped {share} for missing values in {counted(blanks)}.")
        gaps = {name: left for name, gap in gaps.items() if (left := gap & ~dropped).any()}
        for name, gap in gaps.items():
            if (gap | dropped).all():
                detail = f"Column '{name}' has no values to fill from. Put it in `exclude`."
                raise Problem(detail, column=name)
        n_filled = int(np.logical_or.reduce(list(gaps.values())).sum())
        if gaps:
            self.warnings.append(f"Filled missing values in {n_filled} rows: {counted(gaps)}.")
        return np.flatnonzero(~dropped) if blanks else None, n_filled

    def _design_columns(self, selection: Selection, features: Collection[str]) -> DesignColumns:
        table = self.table
        levels = {}
        for name in dict.fromkeys([*filter(table.is_coded, table.types), *self.spec.categorical]):
            if name in features:
                self._codes[name], levels[name] = self.labels(name, blank_ok=True)
        try:
            columns = DesignColumns(
                features=selection.features,
                levels=levels,
                no_main_effect=selection.no_main_effect,
                interactions=selection.interactions,
            )
        except ValidationError:
            raise Problem(
                f"The features make over {MOST_DESIGN_COLUMNS:,} columns. Leave out categories "
                "with very many levels, or their interactions.",
                field="features",
            ) from None
        names = ["(Intercept)", *columns.names]
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            detail = f"Two coefficients would be called '{name}'. Rename that column."
            raise Problem(detail, column=name)
        return columns


def _means(x: Matrix, weights: Floats) -> Floats:
    means = (weights / weights.sum()) @ x
    gappy = np.flatnonzero(np.isnan(means))
    means[gappy] = column_fills(x[:, gappy], weights)
    return means
