"""Names for the arrays that solvers take and give."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

# Rows by columns. Dense matrices arrive in Fortran order, so a column is contiguous.
Matrix: TypeAlias = Floats | csc_array
