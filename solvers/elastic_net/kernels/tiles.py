"""Products of four rows of a matrix with one vector, or with a panel of four, held in registers."""

from typing import Any

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.simd import (
    LANES,
    REGISTER,
    fma,
    load_register,
    splat_register,
    store,
    total,
)

# Without AVX-512 the registers hold only half of a four by four tile, so it takes two passes.
_AT_ONCE = 4 if REGISTER == LANES else 2
# The entries of a pass, few enough that the second finds them in the nearest cache.
_PASS = 256


@inner_kernel
def four_from(first: int) -> Any:
    return np.int64(first), first + 1, first + 2, first + 3


@inner_kernel
def _lines(panel: Floats) -> Any:
    """The first four rows of `panel`, repeating its last one if it has fewer."""
    last = len(panel) - 1
    return np.int64(0), min(1, last), min(2, last), min(3, last)


@inner_kernel
def _load_four(matrix: np.ndarray, rows: Any, at: int) -> Any:
    width = matrix.shape[1]
    return (
        load_register(matrix, rows[0] * width + at),
        load_register(matrix, rows[1] * width + at),
        load_register(matrix, rows[2] * width + at),
        load_register(matrix, rows[3] * width + at),
    )


@inner_kernel
def _accumulate(z: Any, four: Any, sums: Any) -> Any:
    a, b, c, d = sums
    return fma(z, four[0], a), fma(z, four[1], b), fma(z, four[2], c), fma(z, four[3], d)


@inner_kernel
def _totals(sums: Any) -> Any:
    return total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])


@inner_kernel
def _combine(four: Any, times: Any, z: Any) -> Any:
    z = fma(four[1], splat_register(times[1]), fma(four[0], splat_register(times[0]), z))
    return fma(four[3], splat_register(times[3]), fma(four[2], splat_register(times[2]), z))


@inner_kernel
def dot_four(matrix: np.ndarray, rows: Any, vector: Floats, length: int) -> Any:
    """The products of four `rows` of `matrix` with `vector`."""
    zero = splat_register(0.0)
    sums = (zero, zero, zero, zero)
    for i in range(0, length, REGISTER):
        sums = _accumulate(load_register(vector, i), _load_four(matrix, rows, i), sums)
    return _totals(sums)


@inner_kernel
def dot_sixteen(matrix: Floats, rows: Any, panel: Floats, length: int) -> Any:
    """For each of four `rows` of `matrix`, its products with the four rows of `panel`."""
    zero, lines = splat_register(0.0), _lines(panel)
    a = b = c = d = (zero, zero, zero, zero)
    for start in range(0, length, _PASS):
        entries = range(start, min(start + _PASS, length), REGISTER)
        for i in entries:
            own, others = _load_four(matrix, rows, i), _load_four(panel, lines, i)
            a, b = _accumulate(own[0], others, a), _accumulate(own[1], others, b)
            if _AT_ONCE == 4:
                c, d = _accumulate(own[2], others, c), _accumulate(own[3], others, d)
        if _AT_ONCE == 2:
            for i in entries:
                own, others = _load_four(matrix, rows, i), _load_four(panel, lines, i)
                c, d = _accumulate(own[2], others, c), _accumulate(own[3], others, d)
    return _totals(a), _totals(b), _totals(c), _totals(d)


@inner_kernel
def add_sixteen(
    matrix: Floats, rows: Any, times: Any, panel: Floats, first: int, length: int
) -> None:
    """Add `times[r][q]` of each of four `rows` of `matrix`, from `first` on, to `panel[q]`.

    `times` must be zero for the rows that `panel` lacks.
    """
    (a, b, c, d), width, lines = times, panel.shape[1], _lines(panel)
    for start in range(0, length, _PASS):
        for half in range(0, 4, _AT_ONCE):
            for i in range(start, min(start + _PASS, length), REGISTER):
                own = _load_four(matrix, rows, first + i)
                for step in range(_AT_ONCE):
                    q = half + step
                    sums = load_register(panel, lines[q] * width + i)
                    store(
                        panel, lines[q] * width + i, _combine(own, (a[q], b[q], c[q], d[q]), sums)
                    )


@inner_kernel
def add_four(matrix: np.ndarray, rows: Any, times: Any, vector: Floats, length: int) -> None:
    """Add multiples of four `rows` of `matrix` to `vector`."""
    for i in range(0, length, REGISTER):
        store(vector, i, _combine(_load_four(matrix, rows, i), times, load_register(vector, i)))


@inner_kernel
def add_and_dot_four(
    matrix: Floats, rows: Any, times: Any, vector: Floats, out: Floats, length: int
) -> Any:
    """`add_four` to `out` and `dot_four` with `vector`, in one pass."""
    zero = splat_register(0.0)
    sums = (zero, zero, zero, zero)
    for i in range(0, length, REGISTER):
        own = _load_four(matrix, rows, i)
        sums = _accumulate(load_register(vector, i), own, sums)
        store(out, i, _combine(own, times, load_register(out, i)))
    return _totals(sums)
