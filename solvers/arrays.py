"""The arrays that solvers take and give."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

# Rows by columns. Dense matrices arrive in Fortran order, so a column is contiguous.
Matrix: TypeAlias = Floats | csc_array
# A matrix that stretches of rows are cheap to take from.
ByRows: TypeAlias = Floats | csr_array


def by_rows(x: Matrix | ByRows) -> ByRows:
    return x if isinstance(x, np.ndarray) else x.tocsr()


def as_dense(x: Matrix | ByRows) -> Floats:
    """For a few rows or columns."""
    return x if isinstance(x, np.ndarray) else x.toarray()


def take_rows(x: Matrix | ByRows, rows: Any) -> Matrix:
    """Some rows, laid out by column."""
    return x.T.take(rows, axis=1).T if isinstance(x, np.ndarray) else x[rows].tocsc()
