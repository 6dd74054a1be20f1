"""Weighted, centred columns for least squares. A sparse matrix keeps its zeros."""

from dataclasses import dataclass

import numpy as np

from solvers.arrays import ByRows, Floats, Ints, Matrix

# A column whose spread is below this share of its size is constant but for rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Centred:
    """Columns less their `means`, times the root weights: `values - outer(unit, offsets)`.

    `unit` is the root weights at length 1. Only sparse columns have offsets, since subtracting
    their means would fill them in.
    """

    values: Matrix
    unit: Floats
    offsets: Floats
    means: Floats
    # Each column's sum of squares: exactly zero for a constant one.
    squares: Floats

    def products(self, rows: Floats) -> Floats:
        """Each column times `rows`, which is one vector or several side by side."""
        return self.values.T @ rows - np.multiply.outer(self.offsets, self.unit @ rows)

    def combination(self, coefficients: Floats) -> Floats:
        return self.values @ coefficients - self.unit * (self.offsets @ coefficients)

    def gram(self) -> Floats:
        gram = self.values.T @ self.values
        if isinstance(gram, np.ndarray):
            return gram
        return gram.toarray() - np.outer(self.offsets, self.offsets)


def centred(
    x: Matrix | ByRows, kept: Ints, weights: Floats, sizes: Floats | None = None
) -> Centred:
    """The `kept` rows of `x`, with these positive `weights`, in units of the columns' `sizes`."""
    total, roots = weights.sum(), np.sqrt(weights)
    # Measuring from the first row makes a constant column exactly zero.
    if isinstance(x, np.ndarray):
        values = x.T[:, kept].T
        if sizes is not None:
            values /= sizes
        origin = values[0].copy()
        values -= origin
        rest = weights @ values / total
        values -= rest
        values *= roots[:, None]
        squares, offsets = np.einsum("ij,ij->j", values, values), np.zeros(x.shape[1])
    else:
        values = x[kept].tocsc()
        counts = np.diff(values.indptr)
        if sizes is not None:
            values.data /= np.repeat(sizes, counts)
        # A column with a zero in it has a spread that is not far below its mean.
        origin = values[[0]].toarray()[0] * (counts == len(kept))
        values.data -= np.repeat(origin, counts)
        rest = weights @ values / total
        values.data *= roots[values.indices]
        offsets = rest * np.sqrt(total)
        squares = values.power(2).sum(axis=0) - offsets**2
    squares[squares <= total * (_ROUNDING * origin) ** 2] = 0
    return Centred(values, roots / np.sqrt(total), offsets, origin + rest, squares)
