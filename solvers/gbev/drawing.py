"""Kernels for the distribution of X given W. Each row is worked out alone, whatever the batch."""

import numpy as np

from solvers.arrays import Floats, Ints
from solvers.compiled import exact_kernel


@exact_kernel
def condition(
    w: Floats,
    covariates: Floats,
    pattern: Ints,
    slopes: Floats,
    mu: Floats,
    precision: Floats,
    log_height: Floats,
    pull_back: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Each row's component shares, its component means, and the log density of its `w`.

    The last three arguments are indexed by error pattern, then component.
    """
    (n, d), n_components = w.shape, len(mu)
    shares, means = np.empty((n, n_components)), np.empty((n, n_components, d))
    log_density, centred = np.empty(n), np.empty(d)
    for i in range(n):
        g, highest = pattern[i], -np.inf
        for j in range(d):
            centred[j] = w[i, j]
            for c in range(len(slopes)):
                centred[j] -= covariates[i, c] * slopes[c, j]
        for k in range(n_components):
            distance = 0.0
            for j in range(d):
                error = 0.0
                for m in range(d):
                    gap = centred[m] - mu[k, m]
                    distance += (centred[j] - mu[k, j]) * precision[g, k, j, m] * gap
                    error += pull_back[g, k, j, m] * gap
                means[i, k, j] = w[i, j] - error
            # Far enough out the distance overflows; then no component is likelier than another.
            shares[i, k] = log_height[g, k] - (distance / 2 if abs(distance) < 1e300 else 1e300)
            highest = max(highest, shares[i, k])
        total = 0.0
        for k in range(n_components):
            shares[i, k] = np.exp(shares[i, k] - highest)
            total += shares[i, k]
        for k in range(n_components):
            shares[i, k] /= total
        log_density[i] = highest + np.log(total)
    return shares, means, log_density


@exact_kernel
def draw(
    shares: Floats,
    means: Floats,
    factors: Floats,
    pattern: Ints,
    points: Ints,
    shifts: Ints,
    quantiles: Floats,
) -> Floats:
    """Columns by rows by draws: a value of X for each row at each of `points`.

    A point has an index into the normal `quantiles` for each column, and one more that picks the
    component. A row's `shifts` flip bits of them, which keeps Sobol points evenly spread.
    """
    n, n_components, d = means.shape
    n_points = points.shape[1]
    out, normal = np.empty((d, n, n_points)), np.empty((d, n_points))
    component = np.empty(n_points, np.int64)
    for i in range(n):
        for j in range(d):
            for q in range(n_points):
                normal[j, q] = quantiles[np.uint64(points[j, q] ^ shifts[i, j])]
        for q in range(n_points):
            component[q] = 0
        passed = 0.0
        for k in range(n_components - 1):
            passed += shares[i, k] * len(quantiles)
            for q in range(n_points):
                component[q] += (points[d, q] ^ shifts[i, d]) + 0.5 > passed
        for k in range(n_components):
            for j in range(d):
                mean = means[i, k, j]
                for q in range(n_points):
                    out[j, i, q] = mean if component[q] >= k else out[j, i, q]
                for m in range(d):
                    factor = factors[pattern[i], k, j, m]
                    if factor != 0.0:
                        for q in range(n_points):
                            step = factor * normal[m, q]
                            out[j, i, q] += step if component[q] == k else 0.0
    return out
