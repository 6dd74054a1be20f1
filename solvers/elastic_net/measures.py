"""How well linear predictors fit an outcome."""

import numpy as np
from scipy.special import expit, softmax, xlogy

from solvers.arrays import Floats
from solvers.elastic_net.cox import Survival
from solvers.elastic_net.kernels.ranks import concordant_pairs
from solvers.elastic_net.model import LARGER_IS_BETTER, Family, Measure, Outcome, checked_weights

LEAST_PROBABILITY = 1e-5
# Keeps a Poisson mean, and its squared error, finite.
_LARGEST_LOG_MEAN = 250.0


def mean_response(family: Family, eta: Floats, axis: int = -1) -> Floats:
    """The inverse link, with the classes along `axis`. For Cox it is the relative risk."""
    if family == "binomial":
        return expit(eta)
    if family == "multinomial":
        return softmax(eta, axis=axis)
    if family in ("poisson", "cox"):
        with np.errstate(over="ignore"):
            return np.exp(eta)
    return eta


def score(outcome: Outcome, eta: Floats, measure: Measure, weights: Floats | None = None) -> float:
    """The weighted mean loss of `eta`, (rows, width), or NaN where the measure is undefined."""
    if not len(eta) or (weights is not None and not weights.any()):
        return np.nan
    weights = checked_weights(weights, len(eta))
    if measure in LARGER_IS_BETTER:
        return float(concordance(outcome, eta.T, weights)[0])
    if outcome.family == "cox":
        return float(Survival(outcome).deviances(eta.T, weights)[0] / len(eta))
    return float(
        (row_losses(outcome.family, outcome.y.T, eta.T[None], measure) @ weights).sum() / len(eta)
    )


def row_losses(family: Family, y: Floats, etas: Floats, measure: Measure) -> Floats:
    """The losses of `etas`, (models, width, rows), to be summed over the middle axis."""
    if measure == "class":
        if family == "binomial":
            return ((etas > 0) != y).astype(float)
        return (etas.argmax(axis=1) != y.argmax(axis=0))[:, None].astype(float)
    if family == "poisson":
        etas = np.minimum(etas, _LARGEST_LOG_MEAN)
    if measure == "deviance" and family == "poisson":
        return 2 * (xlogy(y, y) - y - y * etas + np.exp(etas))
    if measure == "deviance" and family in ("binomial", "multinomial"):
        with np.errstate(over="ignore"):
            if family == "binomial":
                inverse = 1 + np.exp(etas * (1 - 2 * y))
            else:
                observed = (etas * y).sum(axis=1, keepdims=True)
                inverse = np.exp(etas - observed).sum(axis=1, keepdims=True)
        return 2 * np.log(inverse.clip(1 / (1 - LEAST_PROBABILITY), 1 / LEAST_PROBABILITY))
    errors = mean_response(family, etas, axis=1) - y
    losses = np.abs(errors, out=errors) if measure == "mae" else np.square(errors, out=errors)
    # As in glmnet, a binomial error counts once for each of the two classes.
    return 2 * losses if family == "binomial" else losses


def concordance(outcome: Outcome, etas: Floats, weights: Floats) -> Floats:
    """Harrell's C within strata. The area under the ROC curve is the case of a single time."""
    event = outcome.y[:, -1]
    time = outcome.y[:, 0] if outcome.family == "cox" else np.zeros(len(event))
    strata = np.zeros(len(event), np.int64) if outcome.strata is None else outcome.strata
    order = np.lexsort((event, -time, strata))
    counts = np.zeros((len(etas), 2))
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        # A row censored at an event's time outlived it, and two events at one time are no pair.
        keys = np.cumsum(np.r_[False, (np.diff(time[rows]) != 0) | (np.diff(event[rows]) != 0)])
        events, row_weights = event[rows], weights[rows]
        for count, eta in zip(counts, etas[:, rows], strict=True):
            ranks = np.searchsorted(np.sort(eta), eta) + 1
            count += concordant_pairs(ranks, keys, events, row_weights, np.zeros(len(rows) + 1))
    with np.errstate(invalid="ignore"):
        return counts[:, 0] / counts[:, 1]
