"""The rules without a penalty."""

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats
from solvers.centring import Centred
from solvers.mpersonalized.descent import GRAM, SPARSE_ROWS
from solvers.mpersonalized.loss import Loss
from solvers.progress import Progress

_PRECISION = 1e-12
_OUT_OF_ITERATIONS = 7


def least_squares(loss: Loss, max_iter: int, progress: Progress) -> tuple[Floats, bool]:
    """The coefficients, the shortest where several fit equally well, and whether all were found."""
    columns, solution, solved = loss.columns, np.zeros(loss.curvature.shape), True
    for k in range(len(loss.levels)):
        progress.check()
        own, used = slice(*columns.edges[k : k + 2].tolist()), np.flatnonzero(loss.curvature[:, k])
        state = loss.state_at_zero[own]
        if columns.layout == SPARSE_ROWS:
            if len(used):
                solution[:, k], found = _iterate(_rows_of(loss, k), -state[:-1], max_iter, progress)
                solved &= found
            continue
        matrix = columns.dense[used, own].T
        if columns.layout == GRAM:
            matrix, state = matrix[used], state[used]
        solution[used, k] = np.linalg.lstsq(matrix, -state, rcond=_PRECISION)[0]
    return solution, solved


def _rows_of(loss: Loss, k: int) -> Centred:
    columns, unit = loss.columns, loss.units[k]
    starts = columns.starts[k].astype(np.int64)
    own = slice(starts[0], starts[-1])
    entries = columns.stored[own], columns.places[own] - int(columns.edges[k]), starts - starts[0]
    values = csc_array(entries, (len(unit), len(loss.scales)))
    return Centred(values, unit, columns.offsets[k], loss.centres[:, k], loss.curvature[:, k])


def _iterate(rows: Centred, y: Floats, max_iter: int, progress: Progress) -> tuple[Floats, bool]:
    """LSMR starts from zero, and so ends at the shortest solution."""
    # Imported here because it takes memory that other fits have no use for.
    from scipy.sparse.linalg import LinearOperator, lsmr

    def products(residual: Floats) -> Floats:
        progress.check()
        return rows.products(residual)

    operator = LinearOperator(rows.values.shape, rows.combination, products, dtype=float)
    solution, ending, *_ = lsmr(
        operator, y, atol=_PRECISION, btol=_PRECISION, conlim=0, maxiter=max_iter
    )
    return solution, ending != _OUT_OF_ITERATIONS
