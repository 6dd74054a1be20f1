"""The inverse Cholesky factor of the active variables' Hessian, as they come and go.

Unlike a triangular solve, a product with the inverse factor has no chain of dependent steps. It
need not be exact, because it only chooses directions.
"""

from typing import Any

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.families import apply_hessian
from solvers.elastic_net.kernels.objective import shrinkage_curvature
from solvers.elastic_net.kernels.products import panel_products, read_column
from solvers.elastic_net.kernels.simd import LANES, fma, load, splat, store
from solvers.elastic_net.kernels.structures import (
    Design,
    Factor,
    Indices,
    Local,
    Response,
    State,
    signed,
)
from solvers.elastic_net.kernels.tiles import (
    add_four,
    add_sixteen,
    dot_four,
    dot_sixteen,
    four_from,
)

# Added to each pivot, as a share of the variable's own curvature. A variable that depends on the
# others gets a long step along the flat direction, which ends when one of them reaches zero. With
# much less, the rounding errors of such steps would swamp the rest of the factor.
DAMPING = 1e-8


@inner_kernel
def _clear(vector: Floats, length: int) -> None:
    for i in range(0, length, LANES):
        store(vector, i, splat(0.0))


@inner_kernel
def apply_inverse(matrix: Floats, rank: int, vector: Floats, out: Floats) -> None:
    for i in range(rank, rank + LANES):
        vector[i] = 0.0
    _clear(out, rank)
    for i in range(0, rank, 4):
        rows = four_from(i)
        a, b, c, d = dot_four(matrix, rows, vector, i + 4)
        times = (a, b * (i + 1 < rank), c * (i + 2 < rank), d * (i + 3 < rank))
        add_four(matrix, rows, times, out, i + 4)


@inner_kernel
def append(
    design: Design,
    response: Response,
    frozen: Local,
    ridge: Floats,
    factor: Factor,
    count: int,
    scratch: Indices,
    state: State,
) -> None:
    """Take in the `count` variables, at most four, that follow the factor's own in its list."""
    width, rank = len(design.norm), state.rank
    variables, hessian = factor.variables[: rank + count], factor.vectors[:4]
    for q in range(4):
        _clear(hessian[q], rank + count + LANES)
    for q in range(count):
        own, column = divmod(signed(variables[rank + q]), width)
        if len(design.gram):
            gram, row = design.gram[column], hessian[q]
            for place in range(len(variables)):
                other = np.uint64(variables[place] - own * width)
                if other < np.uint64(width):
                    row[place] = gram[other]
        else:
            read_column(design.columns, column, factor.panel[own, q])
            apply_hessian(response, design.weights, frozen, own, factor.panel, q)
    if not len(design.gram):
        for k in range(len(factor.panel)):
            panel_products(design.columns, variables, k * width, factor.panel[k], scratch, hessian)

    damping = factor.matrix[-1]  # a spare row
    for q in range(count):
        variable = variables[rank + q]
        column = variable % width
        first = variable - column + design.n_features
        if len(response.shrinkage) and variable >= first:
            for place in range(len(variables)):
                other = variables[place] - first
                hessian[q, place] += shrinkage_curvature(response, variable - first, other)
        hessian[q, rank + q] += state.lam * ridge[variable]
        usual = state.mean_curvature * design.norm[column] ** 2
        damping[q] = DAMPING * max(hessian[q, rank + q], 1e-3 * usual)
        factor.holds[variable] = True
    _border(factor.matrix, rank, count, hessian, damping, factor.vectors[4:])
    state.rank += count


@inner_kernel
def _border(
    matrix: Floats, rank: int, count: int, hessian: Floats, damping: Floats, solved: Floats
) -> None:
    """Add a row to `matrix` for each of `count` rows of the Hessian, in one pass over it."""
    for q in range(4):
        _clear(solved[q], rank + count)
    explained = (0.0, 0.0, 0.0, 0.0)
    for i in range(0, rank - 3, 4):
        products = dot_sixteen(matrix, four_from(i), hessian, i + 4)
        add_sixteen(matrix, four_from(i), products, solved, signed(0), i + 4)
        for four in products:
            explained = _add_squares(explained, four)
    for i in range(rank // 4 * 4, rank + count):
        row = matrix[i]
        if i >= rank:
            q = i - rank
            scale = 1.0 / np.sqrt(max(hessian[q, i] - explained[q], 0.0) + damping[q])
            for at in range(0, i + 1, LANES):
                store(row, at, fma(load(solved[q], at), splat(-scale), splat(0.0)))
            row[i] = scale
        four = dot_four(hessian, four_from(0), row, i + 1)
        explained = _add_squares(explained, four)
        for q in range(max(i + 1 - rank, 0), count):
            for at in range(0, i + 1, LANES):
                store(solved[q], at, fma(load(row, at), splat(four[q]), load(solved[q], at)))


@inner_kernel
def _add_squares(sums: Any, four: Any) -> Any:
    a, b, c, d = four
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d


@inner_kernel
def _rotate(
    row: Floats, skip: int, carried: Floats, target: Floats, at: int, length: int, angle: Any
) -> None:
    cos, sin = angle
    for i in range(0, length, LANES):
        z, held = load(row, at + skip + i), load(carried, i)
        store(target, at + i, fma(z, splat(cos), fma(held, splat(-sin), splat(0.0))))
        store(carried, i, fma(z, splat(sin), fma(held, splat(cos), splat(0.0))))


@inner_kernel
def remove(factor: Factor, place: int, state: State) -> None:
    """Drop a variable.

    Leaves in `vectors[0]` how far the others move, at the minimum, when it is moved by one unit.
    """
    matrix, before, after = factor.matrix, factor.vectors[0], factor.vectors[1]
    for i in range(0, place, LANES):
        store(before, i, load(matrix[place], i))
    _clear(after, state.rank - place)
    pivot = matrix[place, place]
    factor.holds[factor.variables[place]] = False
    # Rotations gather the variable's column into one row, which is then left out.
    for i in range(place + 1, state.rank):
        length = np.sqrt(pivot * pivot + matrix[i, place] ** 2)
        angle = (pivot / length, matrix[i, place] / length)
        _rotate(matrix[i], signed(0), before, matrix[i - 1], signed(0), place, angle)
        _rotate(matrix[i], signed(1), after, matrix[i - 1], place, i - place, angle)
        factor.variables[i - 1] = factor.variables[i]
        pivot = length
    state.rank -= 1
    state.work += state.rank * (state.rank - place)
    for i in range(state.rank):
        before[i] = (before[i] if i < place else after[i - place]) / pivot
