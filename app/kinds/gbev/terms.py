"""Features as users name them, and the model's columns behind each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.kinds.gbev.noise import Noise
from app.kinds.stored import FloatArray, Stored
from app.tables.design import DesignColumns
from app.tables.labels import Label, Levels
from solvers.arrays import Floats, Matrix, as_dense
from solvers.gbev.dependence import Sweep, partial_dependence
from solvers.gbev.model import ALL_TREES, Model
from solvers.progress import SILENT, Progress

# Grid points along a number, by how many features are varied.
DEFAULT_NGRID = {1: 50, 2: 20}
MOST_CELLS = 2500
_MOST_DISTINCT = 10


@dataclass(frozen=True)
class Term:
    """One feature. A category has a column for each level, or one for the second of two."""

    name: str
    columns: range
    levels: Levels | None
    noisy: bool

    def grid(self, background: Matrix, ngrid: int) -> Floats:
        """Codes of levels, a number's few values, or an even grid over its central 98%."""
        if self.levels is not None:
            return np.arange(float(len(self.levels.names)))
        values = as_dense(background[:, self.columns.start])
        distinct = np.unique(values)
        if len(distinct) <= min(ngrid, _MOST_DISTINCT):
            return distinct
        low, high = np.quantile(values, [0.01, 0.99])
        return np.linspace(low, high, ngrid)

    def sweep(self, grid: Floats) -> Sweep:
        columns = np.array(self.columns)
        if self.levels is None:
            return Sweep(columns, grid[:, None])
        return Sweep(columns, np.eye(len(grid))[:, -len(columns) :])

    def labelled(self, grid: Floats) -> list[Label]:
        """The grid in the data's own terms."""
        return (grid if self.levels is None else self.levels.values).tolist()


def terms_of(columns: DesignColumns, noise: Noise) -> dict[str, Term]:
    """In the order of the features. Replicates make one term, where the first of them stands."""
    terms, d = {}, len(noise.names)
    for feature in columns.features:
        if (name := noise.feature_of.get(feature)) is not None:
            j = noise.names.index(name)
            terms[name] = Term(name, range(j, j + 1), None, True)
        else:
            span = columns.spans[feature]
            shifted = range(d + span.start, d + span.stop)
            terms[feature] = Term(feature, shifted, columns.levels.get(feature), False)
    return terms


class Dependence(Stored):
    """Partial dependence: `values` has an axis for each feature, along its grid."""

    features: list[str]
    grids: list[FloatArray]
    values: FloatArray

    def ordered(self, features: Sequence[str]) -> "Dependence":
        """The same, with its axes in this order."""
        if list(features) == self.features:
            return self
        values = np.ascontiguousarray(self.values.T)
        return Dependence(features=self.features[::-1], grids=self.grids[::-1], values=values)


def count_cells(terms: Sequence[Term], ngrid: int) -> int:
    """The most grid points that `dependence_on` these terms can have."""
    return math.prod(ngrid if term.levels is None else len(term.levels.names) for term in terms)


def dependence_on(
    terms: Sequence[Term],
    model: Model,
    background: Matrix,
    ngrid: int,
    trees: slice = ALL_TREES,
    progress: Progress = SILENT,
) -> Dependence:
    grids = [term.grid(background, ngrid) for term in terms]
    sweeps = [term.sweep(grid) for term, grid in zip(terms, grids, strict=True)]
    values = partial_dependence(model, background, sweeps, trees, progress)
    return Dependence(features=[term.name for term in terms], grids=grids, values=values)


def importance_shares(terms: dict[str, Term], model: Model, trees: slice) -> dict[str, float]:
    """Each feature's share of the gain, largest first; all zero if no tree split."""
    gains = model.importance(trees)
    gains /= gains.sum() or 1.0
    shares = {name: float(gains[term.columns].sum()) for name, term in terms.items()}
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
