"""The elastic net's objective in plain numpy, which shares no code with the solvers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, xlogy

from benchmarks.workloads import Workload
from solvers.arrays import Floats, Matrix


@dataclass(frozen=True)
class Solutions:
    """`intercepts` is (lambdas, outputs) and `coefficients` is (lambdas, columns, outputs)."""

    lambdas: Floats
    intercepts: Floats
    coefficients: Floats


def mean_deviance(family: str, y: Floats, eta: Floats, weights: Floats) -> float:
    """The deviance over the total weight. For Cox, ties are Breslow's."""
    if family == "cox":
        return _cox_deviance(y[:, 0], y[:, 1], eta[:, 0], weights) / weights.sum()
    if family == "binomial":
        each = 2 * (np.logaddexp(0, eta) - y * eta)
    elif family == "poisson":
        each = 2 * (xlogy(y, y) - y * eta - y + np.exp(eta))
    elif family == "multinomial":
        observed = np.take_along_axis(eta, y.astype(int), axis=1)
        each = 2 * (logsumexp(eta, axis=1, keepdims=True) - observed)
    else:
        each = (y - eta) ** 2
    return float(weights @ each.sum(axis=1) / weights.sum())


def objectives(table: Workload, weights: Floats, en_alpha: float, path: Solutions) -> Floats:
    """Half the mean deviance plus the penalty on standardised columns, at each lambda."""
    scales = _standard_deviations(table.x, weights)[:, None]
    response_scale = _standard_deviations(table.y, weights)[0] if table.family == "gaussian" else 1
    links = np.stack([table.x @ b.T for b in path.coefficients.transpose(2, 0, 1)], axis=2)
    values = []
    for point, lambda_ in enumerate(path.lambdas):
        scaled = path.coefficients[point] * scales
        sizes = np.linalg.norm(scaled, axis=1) if table.family == "mgaussian" else np.abs(scaled)
        penalty = en_alpha * sizes.sum() + (1 - en_alpha) * (sizes**2).sum() / (2 * response_scale)
        eta = links[:, point] + path.intercepts[point]
        values.append(mean_deviance(table.family, table.y, eta, weights) / 2 + lambda_ * penalty)
    return np.array(values)


def _standard_deviations(x: Matrix, weights: Floats) -> Floats:
    shares = weights / weights.sum()
    means = shares @ x
    if isinstance(x, np.ndarray):
        return np.sqrt(shares @ (x - means) ** 2)
    return np.sqrt(shares @ (x * x) - means**2)


def _cox_deviance(time: Floats, event: Floats, eta: Floats, weights: Floats) -> float:
    _, moment = np.unique(time, return_inverse=True)
    eta = eta - eta.max()
    at_risk = np.bincount(moment, weights * np.exp(eta))[::-1].cumsum()[::-1]
    deaths = np.bincount(moment, weights * event)
    return float(
        2 * (xlogy(deaths, at_risk) - xlogy(deaths, deaths)).sum() - 2 * weights @ (event * eta)
    )
