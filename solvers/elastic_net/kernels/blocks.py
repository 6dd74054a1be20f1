"""Products with dense columns that every class uses, as under a penalty on blocks."""

from typing import Any

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.products import four_of, subtract
from solvers.elastic_net.kernels.simd import sum_of
from solvers.elastic_net.kernels.structures import Columns, Indices, signed
from solvers.elastic_net.kernels.tiles import add_sixteen, dot_sixteen


@inner_kernel
def add_shared_columns(x: Columns, picked: Indices, count: int, beta: Floats, out: Floats) -> None:
    """`add_columns` for every class, a row of `out`. One read of a dense column serves four."""
    width = len(x.mean)
    for first in range(0, len(out), 4):
        own = beta[first * width :]
        for at in range(0, count, 4):
            columns = four_of(picked, at, count)
            times = (
                _by_class(own, columns[0], width, at < count),
                _by_class(own, columns[1], width, at + 1 < count),
                _by_class(own, columns[2], width, at + 2 < count),
                _by_class(own, columns[3], width, at + 3 < count),
            )
            add_sixteen(x.dense, columns, times, out[first:], signed(0), out.shape[1])
    for k in range(len(out)):
        shift = 0.0
        for column in picked[:count]:
            shift += beta[k * width + column] * x.mean[column]
        subtract(shift, out[k])


@inner_kernel
def _by_class(beta: Floats, column: int, width: int, counts: bool) -> Any:
    """A column's coefficients in the first four classes, or zero where there is none."""
    end = len(beta) * counts
    return (
        beta[column] if column < end else 0.0,
        beta[column + width] if column + width < end else 0.0,
        beta[column + 2 * width] if column + 2 * width < end else 0.0,
        beta[column + 3 * width] if column + 3 * width < end else 0.0,
    )


@inner_kernel
def shared_products(x: Columns, picked: Indices, count: int, z: Floats, out: Floats) -> None:
    """`column_products` of dense columns for every class, a row of `z`."""
    width = len(x.mean)
    for first in range(0, len(z), 4):
        panel, own = z[first : first + 4], out[first * width :]
        for at in range((count - 1) // 4 * 4, -1, -4):
            columns = four_of(picked, at, count)
            products = dot_sixteen(x.dense, columns, panel, z.shape[1])
            for r in range(4):
                for q in range(len(panel)):
                    own[q * width + columns[r]] = products[r][q]
    for k in range(len(z)):
        z_sum = sum_of(z[k])
        for column in picked[:count]:
            out[k * width + column] -= z_sum * x.mean[column]
