"""Read the solutions out of a trace, and predict with them."""

from typing import Any

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.compiled import inner_kernel, lean_kernel
from solvers.elastic_net.kernels.products import stored_range
from solvers.elastic_net.kernels.simd import LANES, fill, fma, load, splat, store
from solvers.elastic_net.kernels.structures import Columns, Indices, signed
from solvers.elastic_net.kernels.tiles import add_sixteen

# Rows predicted at a time, so that their columns stay in the cache from model to model.
TILE = 256


@lean_kernel
def unpack(starts: Ints, variables: Indices, values: Floats, places: Ints, out: Floats) -> None:
    """Fill `out`, (fits, solutions, columns, classes), by each column's place in it."""
    width = len(places)
    for fit in range(out.shape[0]):
        for index in range(out.shape[1]):
            for at in range(starts[fit, index], starts[fit, index + 1]):
                v = variables[at]
                k = 0 if v < width else v // width
                out[fit, index, places[v - k * width], k] = values[at]


@lean_kernel
def predict(
    x: Columns,
    columns: Ints,
    models: Floats,
    constants: Floats,
    offsets: Floats,
    spans: Ints,
    panel: Floats,
    across: Floats,
    out: Floats,
) -> None:
    """Each fit's linear predictors, from the columns as stored, on its own span of the rows.

    `models` is (fits, models, columns), `constants` is (fits, models), and `out` is (models, rows
    of all spans). The models go through the classes of `offsets`, (fits or 1, classes, rows), in
    turn. `panel` is scratch, (4, TILE). So is `across`, if a column is sparse: (one more than the
    longest span, padded models).
    """
    n_dense = 0
    for column in columns:
        n_dense += column < len(x.dense)
    origin, count = spans[0, 0], models.shape[1]
    for fit in range(len(spans)):
        start, end = spans[fit, 0], spans[fit, 1]
        for tile in range(start // LANES * LANES, end, TILE):
            low, high = max(tile, start), min(tile + TILE, end)
            for first in range(0, count, 4):
                _dense_part(
                    x.dense, columns[:n_dense], models[fit], first, tile, high - tile, panel
                )
                for model in range(first, min(first + 4, count)):
                    offset = offsets[fit % len(offsets), model % offsets.shape[1], low:high]
                    sums, target = panel[model - first, low - tile :], out[model, low - origin :]
                    constant = constants[fit, model]
                    for i in range(high - low):
                        target[i] = sums[i] + constant + offset[i]
        if n_dense < len(columns):
            _sparse_part(x, columns, models[fit], n_dense, start, end, across)
            for row in range(end - start):
                for model in range(count):
                    out[model, start - origin + row] += across[row, model]


@inner_kernel
def _sparse_part(
    x: Columns, columns: Ints, models: Floats, n_dense: int, start: int, end: int, across: Floats
) -> None:
    """Set a line of `across` for each row, so that one stored value serves a vector of models."""
    fill(across, 0.0)
    times, width = across[-1], across.shape[1]
    for place in range(n_dense, len(columns)):
        used = False
        for model in range(len(models)):
            times[model] = models[model, place]
            used |= times[model] != 0
        if not used:
            continue
        column = columns[place]
        for i in range(_stored_from(x, column, start), _stored_from(x, column, end)):
            line, value = (x.rows[i] - start) * width, splat(x.values[i])
            for at in range(0, width, LANES):
                store(across, line + at, fma(value, load(times, at), load(across, line + at)))


@inner_kernel
def _four_models(models: Floats, first: int, place: int, end: int) -> Any:
    if place >= end:
        return 0.0, 0.0, 0.0, 0.0
    last = len(models) - 1
    return (
        models[first, place],
        models[min(first + 1, last), place],
        models[min(first + 2, last), place],
        models[min(first + 3, last), place],
    )


@inner_kernel
def _dense_part(
    dense: Floats, columns: Ints, models: Floats, first: int, row: int, length: int, panel: Floats
) -> None:
    for q in range(4):
        fill(panel[q, :length], 0.0)
    end, at = len(columns), 0
    while at < end:
        times = _four_models(models, first, at, end)
        if times[0] == 0 and times[1] == 0 and times[2] == 0 and times[3] == 0:
            at += 1
            continue
        block = (
            times,
            _four_models(models, first, at + 1, end),
            _four_models(models, first, at + 2, end),
            _four_models(models, first, at + 3, end),
        )
        rows = (
            columns[at],
            columns[min(at + 1, end - 1)],
            columns[min(at + 2, end - 1)],
            columns[min(at + 3, end - 1)],
        )
        add_sixteen(dense, rows, block, panel, row, length)
        at += 4


@inner_kernel
def _stored_from(x: Columns, column: int, row: int) -> int:
    """The place of a sparse column's first stored value in or after `row`."""
    first, last = stored_range(x, column)
    low, high = signed(first), signed(last)
    while high - low > 64:
        middle = (low + high) // 2
        low, high = (middle, high) if x.rows[middle] < row else (low, middle)
    # Counting has no branch to mispredict, unlike the end of a search.
    found = low
    for i in range(np.uint64(low), np.uint64(high)):
        found += x.rows[i] < row
    return found
