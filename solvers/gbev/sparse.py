"""Kernels for exact columns that are mostly zero. They read only the rows that are not."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import Floats
from solvers.compiled import inner_kernel

Singles = NDArray[np.float32]


class Sparse(NamedTuple):
    """Feature `j` has `ranks` in the `rows` from `starts[j]` on, and `zero[j]` in the others."""

    starts: NDArray[np.uint64]
    rows: NDArray[np.uint32]
    ranks: Singles
    zero: Singles


class Sums(NamedTuple):
    """Over a node's rows. Less those over a column's stored rows, they are those of its zeros."""

    n_inside: int
    squares: float
    fit: float
    size: float


@inner_kernel
def sum_node(total: Singles, shares: Singles, residual: Singles) -> Sums:
    count, squares, fit, size = 0, 0.0, 0.0, 0.0
    for i in range(len(total)):
        pull = np.float64(total[i])
        count += bool(pull > 0)
        squares += pull * pull
        fit += pull * residual[i]
        size += shares[i]
    return Sums(count, squares, fit, size)


@inner_kernel
def stored_range(sparse: Sparse, j: int, total: Singles, node: Sums) -> tuple[float, float]:
    """The least and the greatest rank in the node."""
    top = np.int32(np.iinfo(np.int32).max)
    low, high, count = top, np.int32(0), 0
    for at in range(sparse.starts[j], sparse.starts[j + 1]):
        inside, rank = bool(total[sparse.rows[at]] > 0), np.int32(sparse.ranks[at])
        low = min(low, np.int32(rank if inside else top))
        high = max(high, np.int32(rank if inside else 0))
        count += inside
    if count < node.n_inside:
        low, high = min(low, np.int32(sparse.zero[j])), max(high, np.int32(sparse.zero[j]))
    return float(low), float(high)


@inner_kernel
def stored_moments(
    sparse: Sparse,
    j: int,
    total: Singles,
    shares: Singles,
    residual: Singles,
    node: Sums,
    trial: Floats,
) -> None:
    """Fill in a trial of `growing` from its cut."""
    zero_is_left = sparse.zero[j] <= trial[6]
    squares = fit = size = 0.0
    for at in range(sparse.starts[j], sparse.starts[j + 1]):
        i, apart = sparse.rows[at], np.float64((sparse.ranks[at] <= trial[6]) != zero_is_left)
        pull = apart * total[i]
        squares += pull * pull
        fit += pull * residual[i]
        size += apart * shares[i]
    rest = node.squares - squares, node.fit - fit, node.size - size
    trial[0], trial[3], trial[5] = rest if zero_is_left else (squares, fit, size)
    trial[2], trial[4], _ = (squares, fit, size) if zero_is_left else rest


@inner_kernel
def spell_out(sparse: Sparse, j: int, line: Singles) -> None:
    for i in range(len(line)):
        line[i] = sparse.zero[j]
    for at in range(sparse.starts[j], sparse.starts[j + 1]):
        line[sparse.rows[at]] = sparse.ranks[at]
