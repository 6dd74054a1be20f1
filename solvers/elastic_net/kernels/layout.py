"""Copy the columns into the order and the precision that the solver reads."""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.compiled import lean_kernel
from solvers.elastic_net.kernels.products import COARSE_BLOCK, coarse_scale
from solvers.elastic_net.kernels.structures import Coarse, Indices

# How many units of a rounded column make one of a coarse column.
FINER = 256


@lean_kernel
def gather(
    source: Floats,
    order: Indices,
    centre: Floats,
    weights: Floats,
    bounds: Ints,
    out: Floats,
    moments: Floats,
    skip: int,
) -> None:
    """Reorder and centre each column, a row of `source`.

    `moments`, after `skip` columns, gets its weighted sum and squares between each two `bounds`.
    """
    for j in range(len(source)):
        column, target, middle = source[j], out[j], centre[j]
        for i in range(len(order)):
            target[i] = column[order[i]] - middle
        for fold in range(len(bounds) - 1):
            first = second = 0.0
            for i in range(np.uint64(bounds[fold]), np.uint64(bounds[fold + 1])):
                first += weights[i] * target[i]
                second += weights[i] * target[i] * target[i]
            moments[fold, 0, skip + j], moments[fold, 1, skip + j] = first, second


@lean_kernel
def coarsen(dense: Floats, first: int, end: int, coarse: Coarse, rounded: np.ndarray) -> None:
    """Round columns `first` to `end` to bytes and, unless `rounded` is empty, to shorts."""
    for j in range(first, end):
        column, codes = dense[j], coarse.codes[j // COARSE_BLOCK]
        top = np.int64(0)  # the bits of positive numbers sort as they do, and vectorise
        for i in range(len(column)):
            top = max(top, np.float64(abs(column[i])).view(np.int64))
        unit = max(np.int64(top).view(np.float64), 1e-300) / 127
        lost = size = 0.0
        for i in range(len(column)):
            lost += (column[i] - unit * np.rint(column[i] / unit)) ** 2
            size += column[i] ** 2
        for i in range(len(column)):
            codes[i >> 1, j % COARSE_BLOCK, i & 1] = np.int8(np.rint(column[i] / unit))
        for i in range(len(column) if len(rounded) else 0):
            rounded[j, i] = np.int16(np.rint(column[i] / unit * FINER))
        coarse.unit[j] = unit
        # The second term covers the rounding of the other factor.
        rounding = 0.5 * np.sqrt(len(column)) / coarse_scale(len(column))
        coarse.error[j] = np.sqrt(lost) + rounding * (np.sqrt(size) + np.sqrt(lost))


@lean_kernel
def centre_grams(grams: Floats, totals: Floats, means: Floats, shifts: Floats) -> None:
    """Turn sums of products into mean products of the columns less their `shifts`."""
    for fit in range(len(grams)):
        mean, shift, scale = means[fit], shifts[fit], 1.0 / totals[fit]
        for j in range(len(mean)):
            row, own_shift, own_rest = grams[fit, j], shift[j], mean[j] - shift[j]
            for i in range(len(mean)):
                row[i] = row[i] * scale - own_shift * mean[i] - own_rest * shift[i]


@lean_kernel
def add_row_products(
    starts: Ints, columns: Indices, values: Floats, weights: Floats, out: Floats
) -> None:
    """Add the weighted outer products of compressed rows to `out`."""
    for row in range(len(weights)):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        for one in entries:
            target, times = out[columns[one]], weights[row] * values[one]
            for other in entries:
                target[columns[other]] += times * values[other]
