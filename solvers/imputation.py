"""Mean imputation that never looks at held-out rows.

A design matrix marks a missing feature value as NaN (a stored NaN, if it is sparse).
"""

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats, Matrix
from solvers.threads import parallel_map

# A dense matrix goes in chunks of about this many values, which keeps the temporaries small.
_CHUNK_VALUES = 500_000


def has_missing(x: Matrix) -> bool:
    """Whether any value is missing. One pass and no copy: a sum is NaN if a term is."""
    return bool(np.isnan((x.data if isinstance(x, csc_array) else x).sum()))


def column_fills(x: Matrix, weights: Floats) -> Floats:
    """Each column's weighted mean over its known values. Give held-out rows a weight of zero."""
    n, p = x.shape
    if isinstance(x, csc_array) or n * p <= _CHUNK_VALUES:
        return _known_means(x, weights)
    step = max(_CHUNK_VALUES // n, 1)
    parts = parallel_map(lambda at: _known_means(x[:, at : at + step], weights), range(0, p, step))
    return np.concatenate(parts)


def _known_means(x: Matrix, weights: Floats) -> Floats:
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
