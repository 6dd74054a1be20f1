"""Products with the columns, dense or sparse, centred without being changed."""

from typing import Any

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.simd import (
    LANES,
    add_four,
    dot_four,
    dot_sixteen,
    fill,
    fma,
    load,
    splat,
    store,
    sum_of,
)
from solvers.elastic_net.kernels.structures import Coarse, Columns, Indices

# A stored value of a sparse column costs about as much as this many dense ones.
SPARSE_COST = 8
COARSE_BLOCK = 64


@inner_kernel
def _four(picked: Indices, at: int, count: int) -> Any:
    """Four entries from `at`, repeating the last one at the end of the list."""
    last = count - 1
    return (
        np.int64(picked[at]),
        np.int64(picked[min(at + 1, last)]),
        np.int64(picked[min(at + 2, last)]),
        np.int64(picked[min(at + 3, last)]),
    )


@inner_kernel
def stored_range(x: Columns, column: int) -> Any:
    """The range of a sparse column's stored values."""
    at = column - len(x.dense)
    return np.uint64(x.starts[at]), np.uint64(x.starts[at + 1])


@inner_kernel
def add_rows(matrix: Floats, picked: Indices, count: int, times: Floats, out: Floats) -> None:
    """Add each picked row of `matrix`, multiplied by its entry in `times`, to `out`."""
    for at in range(0, count, 4):
        rows = _four(picked, at, count)
        multiples = (
            times[rows[0]],
            times[rows[1]] * (at + 1 < count),
            times[rows[2]] * (at + 2 < count),
            times[rows[3]] * (at + 3 < count),
        )
        add_four(matrix, rows, multiples, out, matrix.shape[1])


@inner_kernel
def add_columns(x: Columns, picked: Indices, count: int, beta: Floats, out: Floats) -> float:
    """Add the picked columns times `beta` to `out`. Spoils `picked`, and returns the cost."""
    n_dense, shift, stored = 0, 0.0, 0.0
    for at in range(count):
        column = picked[at]
        times = beta[column]
        shift += times * x.mean[column]
        if column < len(x.dense):
            picked[n_dense] = column
            n_dense += 1
        else:
            first, end = stored_range(x, np.int64(column))
            stored += end - first
            for i in range(first, end):
                out[x.rows[i]] += times * x.values[i]
    add_rows(x.dense, picked, n_dense, beta, out)
    for i in range(0, len(out), LANES):
        store(out, i, fma(splat(shift), splat(-1.0), load(out, i)))
    return n_dense * len(out) + SPARSE_COST * stored


@inner_kernel
def column_products(x: Columns, picked: Indices, count: int, z: Floats, out: Floats) -> float:
    """Set each picked column's entry of `out` to its product with `z`. Like `add_columns`."""
    n_dense, z_sum, stored = 0, sum_of(z), 0.0
    for at in range(count):
        column = picked[at]
        if column < len(x.dense):
            picked[n_dense] = column
            n_dense += 1
        else:
            first, end = stored_range(x, np.int64(column))
            stored += end - first
            product = 0.0
            for i in range(first, end):
                product += x.values[i] * z[x.rows[i]]
            out[column] = product - z_sum * x.mean[column]
    # Backwards, to start with the columns that `add_columns` left in the cache.
    for at in range((n_dense - 1) // 4 * 4, -1, -4):
        columns = _four(picked, at, n_dense)
        products = dot_four(x.dense, columns, z, len(z))
        for q in range(4):
            out[columns[q]] = products[q] - z_sum * x.mean[columns[q]]
    return n_dense * len(z) + SPARSE_COST * stored


@inner_kernel
def read_column(x: Columns, column: int, out: Floats) -> None:
    fill(out, -x.mean[column])
    if column < len(x.dense):
        for i in range(0, len(out), LANES):
            store(out, i, fma(load(x.dense[column], i), splat(1.0), load(out, i)))
    else:
        first, end = stored_range(x, column)
        for i in range(first, end):
            out[x.rows[i]] += x.values[i]


@inner_kernel
def sparse_moments(x: Columns, column: int, weights: Floats, weight_sum: float) -> Any:
    """A sparse column's weighted sum as stored, and its weighted sum of squares once centred."""
    first, end = stored_range(x, column)
    linear = square = 0.0
    for i in range(first, end):
        linear += weights[x.rows[i]] * x.values[i]
        square += weights[x.rows[i]] * x.values[i] * x.values[i]
    return linear, square + x.mean[column] * (x.mean[column] * weight_sum - 2 * linear)


@inner_kernel
def panel_products(
    x: Columns, variables: Indices, first: int, panel: Floats, places: Indices, out: Floats
) -> None:
    """Multiply the four rows of `panel` by the `variables` of the class that starts at `first`.

    `out` is (4, variables), and `places` is scratch.
    """
    sums = sum_of(panel[0]), sum_of(panel[1]), sum_of(panel[2]), sum_of(panel[3])
    n_dense = 0
    for place in range(len(variables)):
        column = variables[place] - first
        if not 0 <= column < len(x.mean):
            continue
        p0 = p1 = p2 = p3 = 0.0
        if column < len(x.dense):
            places[n_dense] = place
            n_dense += 1
        else:
            start, end = stored_range(x, column)
            for i in range(start, end):
                row, value = x.rows[i], x.values[i]
                p0 += value * panel[0, row]
                p1 += value * panel[1, row]
                p2 += value * panel[2, row]
                p3 += value * panel[3, row]
        for q in range(4):
            out[q, place] = (p0, p1, p2, p3)[q] - sums[q] * x.mean[column]

    for at in range(0, n_dense, 4):
        four = _four(places, at, n_dense)
        columns = (
            variables[four[0]] - first,
            variables[four[1]] - first,
            variables[four[2]] - first,
            variables[four[3]] - first,
        )
        products = dot_sixteen(x.dense, columns, panel, panel.shape[1])
        for r in range(min(4, n_dense - at)):
            for q in range(4):
                out[q, four[r]] += products[r][q]


@inner_kernel
def coarse_products(coarse: Coarse, z: Floats, z_norm: float, out: Floats) -> None:
    """Every feature's product with `z`, uncentred, in its `unit`s and over `z_norm`."""
    scale = 1.0 / z_norm if z_norm > 0 else 0.0
    for block in range(len(coarse.codes)):
        codes = coarse.codes[block]
        a = b = c = d = e = f = g = h = splat(np.float32(0.0))
        for row in range(0, len(z), 2):
            at = row * COARSE_BLOCK
            even, odd = splat(np.float32(z[row] * scale)), splat(np.float32(z[row + 1] * scale))
            a = fma(load(codes, at), even, a)
            b = fma(load(codes, at + 16), even, b)
            c = fma(load(codes, at + 32), even, c)
            d = fma(load(codes, at + 48), even, d)
            e = fma(load(codes, at + 64), odd, e)
            f = fma(load(codes, at + 80), odd, f)
            g = fma(load(codes, at + 96), odd, g)
            h = fma(load(codes, at + 112), odd, h)
        at, one = block * COARSE_BLOCK, splat(np.float32(1.0))
        store(out, at, fma(a, one, e))
        store(out, at + 16, fma(b, one, f))
        store(out, at + 32, fma(c, one, g))
        store(out, at + 48, fma(d, one, h))
