"""Mean imputation that never looks at held-out rows.

A design matrix marks a missing feature value as NaN (a stored NaN, if it is sparse).
"""

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats, Matrix


def has_missing(x: Matrix) -> bool:
    """Whether any value is missing. One pass and no copy: a sum is NaN if a term is."""
    return bool(np.isnan((x.data if isinstance(x, csc_array) else x).sum()))


def column_fills(x: Matrix, weights: Floats) -> Floats:
    """Each column's weighted mean over its known values. Give held-out rows a weight of zero."""
    if isinstance(x, csc_array):
        gaps = csc_array((np.isnan(x.data).astype(float), x.indices, x.indptr), x.shape)
    else:
        gaps = np.isnan(x)
    totals = weights @ filled(x, np.zeros(x.shape[1]))
    known = weights.sum() - weights @ gaps
    return np.divide(totals, known, out=np.zeros_like(totals), where=known > 1e-12 * weights.sum())


def filled(x: Matrix, fills: Floats) -> Matrix:
    """A copy of `x` with each missing value replaced by its column's fill."""
    if isinstance(x, csc_array):
        values = np.where(np.isnan(x.data), np.repeat(fills, np.diff(x.indptr)), x.data)
        return csc_array((values, x.indices, x.indptr), x.shape)
    return np.asfortranarray(np.where(np.isnan(x), fills, x))
