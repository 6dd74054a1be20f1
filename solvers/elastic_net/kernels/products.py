"""Products with the columns, dense or sparse, centred without being changed."""

from typing import Any

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inlined_kernel, inner_kernel
from solvers.elastic_net.kernels.simd import (
    LANES,
    add_byte_pairs,
    fill,
    fma,
    load,
    splat,
    store,
    sum_of,
    total,
)
from solvers.elastic_net.kernels.structures import Coarse, Columns, Indices, signed
from solvers.elastic_net.kernels.tiles import (
    add_and_dot_four,
    add_four,
    dot_four,
    dot_sixteen,
    four_from,
)

# A stored value of a sparse column costs about as much as this many dense ones.
SPARSE_COST = 8
COARSE_BLOCK = 64
_WIDEST_CACHED_GRAM = 256
_ONE = np.uint64(1)


@inner_kernel
def four_of(picked: Indices, at: int, count: int) -> Any:
    """Four entries from `at`, repeating the last one at the end of the list."""
    last = count - 1
    return (
        signed(picked[at]),
        signed(picked[min(at + 1, last)]),
        signed(picked[min(at + 2, last)]),
        signed(picked[min(at + 3, last)]),
    )


@inner_kernel
def stored_range(x: Columns, column: int) -> Any:
    """The range of a sparse column's stored values."""
    at = column - len(x.dense)
    return np.uint64(x.starts[at]), np.uint64(x.starts[at + 1])


@inlined_kernel
def sparse_product(x: Columns, first: np.uint64, end: np.uint64, z: Floats) -> float:
    """Two running sums, since one would wait on itself and a vector gather is slower still."""
    even, odd, i, last = 0.0, 0.0, first, end - _ONE
    if first == end:
        return 0.0
    while i < last:
        even += x.values[i] * z[x.rows[i]]
        odd += x.values[i + _ONE] * z[x.rows[i + _ONE]]
        i += _ONE + _ONE
    return even + odd + (i == last) * x.values[last] * z[x.rows[last]]


@inner_kernel
def _add_rows(
    matrix: np.ndarray, unit: Floats, picked: Indices, count: int, times: Floats, out: Floats
) -> None:
    """Add each picked row of `matrix` to `out`, by its entry in `times` and in `unit`, if any."""
    for at in range(0, count, 4):
        rows = four_of(picked, at, count)
        a, b = times[rows[0]], times[rows[1]] * (at + 1 < count)
        c, d = times[rows[2]] * (at + 2 < count), times[rows[3]] * (at + 3 < count)
        if len(unit):
            a, b, c, d = a * unit[rows[0]], b * unit[rows[1]], c * unit[rows[2]], d * unit[rows[3]]
        add_four(matrix, rows, (a, b, c, d), out, matrix.shape[1])


@inner_kernel
def add_gram_rows(gram: Floats, picked: Indices, count: int, beta: Floats, out: Floats) -> float:
    """Add `gram` times `beta`, which is zero unless it is picked, to `out`. Returns the cost."""
    width = len(gram)
    if width < _WIDEST_CACHED_GRAM or 5 * count < 3 * width:
        _add_rows(gram, beta[:0], picked, count, beta, out)
        return count * width
    # Each entry below the diagonal is read once, and stands for its mirror image as well.
    for i in range(0, width, 4):
        rows, corner = four_from(i), i // LANES * LANES
        times = beta[i], beta[i + 1], beta[i + 2], beta[i + 3]
        products = add_and_dot_four(gram, rows, times, beta, out, corner)
        for q in range(4):
            own = fma(load(gram[i + q], corner), load(beta, corner), splat(0.0))
            out[i + q] += products[q] + total(own)
    return width * width * 3 / 5


@inner_kernel
def add_columns(
    x: Columns, picked: Indices, count: int, beta: Floats, out: Floats, rounded: bool
) -> float:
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
            first, end = stored_range(x, signed(column))
            stored += end - first
            for i in range(first, end):
                out[x.rows[i]] += times * x.values[i]
    if rounded:
        _add_rows(x.rounded, x.unit, picked, n_dense, beta, out)
    else:
        _add_rows(x.dense, beta[:0], picked, n_dense, beta, out)
    subtract(shift, out)
    return n_dense * len(out) + SPARSE_COST * stored


@inner_kernel
def subtract(shift: float, out: Floats) -> None:
    for i in range(0, len(out), LANES):
        store(out, i, fma(splat(shift), splat(-1.0), load(out, i)))


@inner_kernel
def column_products(
    x: Columns, picked: Indices, count: int, z: Floats, out: Floats, rounded: bool
) -> float:
    """Set each picked column's entry of `out` to its product with `z`. Like `add_columns`."""
    n_dense, z_sum, stored = 0, sum_of(z), 0.0
    for at in range(count):
        column = picked[at]
        if column < len(x.dense):
            picked[n_dense] = column
            n_dense += 1
        else:
            first, end = stored_range(x, signed(column))
            stored += end - first
            out[column] = sparse_product(x, first, end, z) - z_sum * x.mean[column]
    # Backwards, to start with the columns that `add_columns` left in the cache.
    for at in range((n_dense - 1) // 4 * 4, -1, -4):
        columns = four_of(picked, at, n_dense)
        if rounded:
            products = dot_four(x.rounded, columns, z, len(z))
        else:
            products = dot_four(x.dense, columns, z, len(z))
        for q in range(4):
            unit = x.unit[columns[q]] if rounded else 1.0
            out[columns[q]] = unit * products[q] - z_sum * x.mean[columns[q]]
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
        four = four_of(places, at, n_dense)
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
def coarse_products(coarse: Coarse, z: Floats, scale: float, pairs: Indices, out: Floats) -> None:
    """Every feature's codes times `z` * `scale`, rounded to 16 bits. `pairs` is scratch."""
    for row in range(len(z) // 2):
        even, odd = np.int32(np.rint(z[2 * row] * scale)), np.int32(np.rint(z[2 * row + 1] * scale))
        pairs[row] = (even & 0xFFFF) | (odd << 16)
    for block in range(len(coarse.codes)):
        codes = coarse.codes[block]
        a = b = c = d = splat(np.int32(0))
        for row in range(len(z) // 2):
            at, pair = row * 2 * COARSE_BLOCK, splat(np.int32(pairs[row]))
            a = add_byte_pairs(codes, at, pair, a)
            b = add_byte_pairs(codes, at + 32, pair, b)
            c = add_byte_pairs(codes, at + 64, pair, c)
            d = add_byte_pairs(codes, at + 96, pair, d)
        for q in range(4):
            store(out, block * COARSE_BLOCK + 16 * q, (a, b, c, d)[q])


@inner_kernel
def coarse_scale(n_rows: int) -> float:
    """The norm to which `z` may be scaled, without overflow in its entries or in a product."""
    return min(32_000.0, 1e7 / np.sqrt(n_rows))
