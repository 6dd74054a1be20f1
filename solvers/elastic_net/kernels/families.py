"""Each family's loss, its derivatives in the linear predictor, and its Hessian times a vector."""

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel, lean_kernel
from solvers.elastic_net.kernels.simd import copy, exp, fill, log
from solvers.elastic_net.kernels.structures import Local, Response, RiskSets

GAUSSIAN, BINOMIAL, POISSON, MULTINOMIAL, COX = range(5)


@inner_kernel
def differentiate(response: Response, weights: Floats, local: Local) -> float:
    """Fill in `local` from its `eta`, and return the loss."""
    if response.family == MULTINOMIAL:
        return _multinomial(response.y, weights, local)
    if response.family == COX:
        return _cox(response.y[0], weights, response.risk_sets, local)
    loss = 0.0
    for k in range(len(local.eta)):
        y, eta = response.y[k], local.eta[k]
        residual, curvature = local.residual[k], local.curvature[k]
        if response.family == GAUSSIAN:
            for i in range(len(y)):
                error = eta[i] - y[i]
                loss += 0.5 * weights[i] * error * error
                residual[i] = weights[i] * error
                curvature[i] = weights[i]
        elif response.family == BINOMIAL:
            for i in range(len(y)):
                odds = exp(-abs(eta[i]))
                likelier = 1.0 / (1.0 + odds)
                mean = likelier if eta[i] > 0 else odds * likelier
                loss += weights[i] * (max(eta[i], 0.0) - y[i] * eta[i] - log(likelier))
                residual[i] = weights[i] * (mean - y[i])
                curvature[i] = weights[i] * odds * likelier * likelier
        else:
            for i in range(len(y)):
                mean = exp(eta[i])
                loss += weights[i] * (mean - y[i] * eta[i])
                residual[i] = weights[i] * (mean - y[i])
                curvature[i] = weights[i] * mean
    return loss


@inner_kernel
def apply_hessian(
    response: Response, weights: Floats, local: Local, own: int, panel: Floats, q: int
) -> None:
    """Turn `panel[own, q]`, a change in one class's predictor, into the change in all residuals."""
    z = panel[own, q]
    for k in range(len(panel)):
        if k == own:
            continue
        other, mean, own_mean = panel[k, q], local.mean[k], local.mean[own]
        if response.family == MULTINOMIAL:
            for i in range(len(z)):
                other[i] = -weights[i] * mean[i] * own_mean[i] * z[i]
        else:
            fill(other, 0.0)

    curvature = local.curvature[own]
    if response.family == COX:
        sets, risk, by_event, by_row = (
            response.risk_sets,
            local.mean[0],
            local.eta[0],
            local.residual[0],
        )
        for i in range(len(z)):
            by_row[i] = risk[i] * z[i]
        _sum_over_risk_sets(sets, by_row, local.running, by_event)
        for e in range(len(sets.weight)):
            by_event[e] = sets.weight[e] * (by_event[e] / local.denominators[e])
        for e in range(len(sets.weight)):
            by_event[e] /= local.denominators[e]
        _sum_over_events(sets, by_event, local.running, by_row)
        for i in range(len(z)):
            z[i] = curvature[i] * z[i] - risk[i] * by_row[i]
    else:
        for i in range(len(z)):
            z[i] *= curvature[i]


@inner_kernel
def _multinomial(y: Floats, weights: Floats, local: Local) -> float:
    top, totals = local.running, local.denominators
    copy(local.eta[0], top)
    fill(totals, 0.0)
    for k in range(1, len(y)):
        eta = local.eta[k]
        for i in range(len(weights)):
            top[i] = max(top[i], eta[i])
    loss = 0.0
    for k in range(len(y)):
        eta, mean, observed = local.eta[k], local.mean[k], y[k]
        for i in range(len(weights)):
            mean[i] = exp(eta[i] - top[i])
            totals[i] += mean[i]
            loss += weights[i] * observed[i] * (top[i] - eta[i])
    for i in range(len(weights)):
        loss += weights[i] * log(totals[i])
        totals[i] = 1.0 / totals[i]
    for k in range(len(y)):
        mean, residual, curvature, observed = (
            local.mean[k],
            local.residual[k],
            local.curvature[k],
            y[k],
        )
        for i in range(len(weights)):
            mean[i] *= totals[i]
        for i in range(len(weights)):
            residual[i] = weights[i] * (mean[i] - observed[i])
            curvature[i] = weights[i] * mean[i] * (1.0 - mean[i])
    return loss


@inner_kernel
def _cox(event: Floats, weights: Floats, sets: RiskSets, local: Local) -> float:
    """`curvature` leaves out the risk sets' own term, which `apply_hessian` subtracts."""
    eta, risk, residual, curvature = (
        local.eta[0],
        local.mean[0],
        local.residual[0],
        local.curvature[0],
    )
    loss = _partial_likelihood(event, weights, sets, eta, risk, local.running, local.denominators)
    for e in range(len(sets.weight)):
        residual[e] = sets.weight[e] / local.denominators[e]
    _sum_over_events(sets, residual, local.running, curvature)
    for i in range(len(eta)):
        curvature[i] *= risk[i]
        residual[i] = curvature[i] - weights[i] * event[i]
    return loss


@inner_kernel
def _partial_likelihood(
    event: Floats,
    weights: Floats,
    sets: RiskSets,
    eta: Floats,
    risk: Floats,
    running: Floats,
    denominators: Floats,
) -> float:
    loss = 0.0
    for i in range(len(eta)):
        risk[i] = weights[i] * exp(eta[i])
        # Beyond the range of `exp` the loss must rise, or a wild step would pass for a good one.
        loss += weights[i] * (2.0 * max(abs(eta[i]) - 700.0, 0.0) - event[i] * eta[i])
    _sum_over_risk_sets(sets, risk, running, denominators)
    for e in range(len(sets.weight)):
        loss += sets.weight[e] * log(denominators[e])
    return loss


@inner_kernel
def _sum_over_risk_sets(sets: RiskSets, by_row: Floats, running: Floats, by_event: Floats) -> None:
    running[0] = so_far = 0.0
    for at in range(len(sets.order)):
        so_far = so_far * sets.continues[at] + by_row[sets.order[at]]
        running[at + 1] = so_far
    for e in range(len(sets.weight)):
        share = sets.tied_share[e]
        by_event[e] = (
            share * running[sets.with_ties[e]] + (1 - share) * running[sets.without_ties[e]]
        )


@inner_kernel
def _sum_over_events(sets: RiskSets, by_event: Floats, running: Floats, by_row: Floats) -> None:
    """The transpose of `_sum_over_risk_sets`."""
    fill(running, 0.0)
    for e in range(len(sets.weight)):
        running[sets.with_ties[e]] += sets.tied_share[e] * by_event[e]
        running[sets.without_ties[e]] += (1 - sets.tied_share[e]) * by_event[e]
    fill(by_row, 0.0)
    so_far, continues = 0.0, 0.0
    for back in range(len(sets.order)):
        at = np.uint64(len(sets.order) - 1 - back)
        so_far = so_far * continues + running[at + np.uint64(1)]
        by_row[sets.order[at]] = so_far
        continues = sets.continues[at]


@lean_kernel
def cox_losses(
    event: Floats, weights: Floats, sets: RiskSets, etas: Floats, scratch: Floats, out: Floats
) -> None:
    """The loss at each row of `etas`. The last one's denominators are left in `scratch[2]`."""
    for at in range(len(etas)):
        out[at] = _partial_likelihood(
            event, weights, sets, etas[at], scratch[0], scratch[1], scratch[2]
        )


@lean_kernel
def list_events(
    time: Floats, event: Floats, weights: Floats, efron: bool, sets: RiskSets
) -> tuple[int, float]:
    """Fill in the events of `sets`, whose order has tied events last.

    Returns their number and the saturated model's loss.
    """
    order, count, saturated, first = sets.order, 0, 0.0, 0
    while first < len(order):
        if not event[order[first]]:
            first += 1
            continue
        end, tied, weight = first, 0, 0.0
        while end == first or (
            end < len(order) and sets.continues[end] and time[order[end]] == time[order[first]]
        ):
            tied += weights[order[end]] > 0
            weight += weights[order[end]]
            end += 1
        terms = tied if efron else min(tied, 1)
        for term in range(terms):
            sets.with_ties[count] = end
            sets.without_ties[count] = first if sets.continues[first] else 0
            sets.tied_share[count] = 1.0 - term / terms
            sets.weight[count] = weight / terms
            saturated += weight / terms * log(weight * sets.tied_share[count])
            count += 1
        first = end
    return count, saturated
