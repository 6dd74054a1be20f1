"""The loss, the penalty and the gradient at the current coefficients."""

import numpy as np

from solvers.arrays import Floats
from solvers.compiled import inner_kernel
from solvers.elastic_net.kernels.blocks import add_shared_columns, shared_products
from solvers.elastic_net.kernels.families import differentiate
from solvers.elastic_net.kernels.products import add_columns, add_gram_rows, column_products
from solvers.elastic_net.kernels.simd import copy, dot
from solvers.elastic_net.kernels.structures import Design, Local, Penalty, Point, Response, State

# The cost of a row's loss and derivatives, in matrix entries.
ROW_COST = 16


@inner_kernel
def update_loss(
    design: Design, response: Response, local: Local, point: Point, state: State
) -> None:
    """Set the loss. With a Gram matrix the whole gradient comes with it."""
    width = len(design.norm)
    cost, loss = 0.0, state.loss_at_zero
    shared = _pick_shared(design, point, state)
    if shared:
        copy(response.offset, local.eta)
        add_shared_columns(design.columns, point.picked, shared, point.beta, local.eta)
        cost = 2.0 * shared * local.eta.size
    for k in range(0 if shared else len(local.eta)):
        first, count = k * width, 0
        beta = point.beta[first : first + width]
        for at in range(state.size):
            variable = point.members[at]
            point.picked[count] = variable - first
            count += (first <= variable) & (variable < first + width) & (point.beta[variable] != 0)
        if len(design.gram):
            gradient = point.gradient[first : first + width]
            at_zero = point.gradient_at_zero[first : first + width]
            copy(at_zero, gradient)
            cost += add_gram_rows(design.gram, point.picked, count, beta, gradient)
            loss += 0.5 * (dot(beta, gradient, width) + dot(beta, at_zero, width))
        else:
            copy(response.offset[k], local.eta[k])
            cost += 2 * add_columns(
                design.columns, point.picked, count, beta, local.eta[k], state.rounded
            )
    if not len(design.gram):
        loss = differentiate(response, design.weights, local)
        cost += ROW_COST * local.eta.size
    state.shrinkage_loss = _shrink_intercepts(design, response, point.beta, point.gradient[:0])
    state.loss = loss + state.shrinkage_loss
    state.pass_cost = cost
    state.work += cost


@inner_kernel
def update_gradient(
    design: Design, response: Response, local: Local, point: Point, state: State
) -> None:
    """Set the members' gradient, after `update_loss`."""
    if len(design.gram):
        return
    width, shared = len(design.norm), _pick_shared(design, point, state)
    if shared:
        shared_products(design.columns, point.picked, shared, local.residual, point.gradient)
    for k in range(0 if shared else len(local.eta)):
        first, count = k * width, 0
        for at in range(state.size):
            variable = point.members[at]
            point.picked[count] = variable - first
            count += (first <= variable) & (variable < first + width)
        gradient = point.gradient[first : first + width]
        column_products(
            design.columns, point.picked, count, local.residual[k], gradient, state.rounded
        )
    _shrink_intercepts(design, response, point.beta, point.gradient)


@inner_kernel
def _pick_shared(design: Design, point: Point, state: State) -> int:
    """Pick the members' columns, if all classes share them and they are dense."""
    if state.block == 1 or state.rounded or len(design.gram) or len(design.columns.values):
        return 0
    for at in range(state.size // state.block):
        point.picked[at] = point.members[at * state.block]
    return state.size // state.block


@inner_kernel
def _shrink_intercepts(design: Design, response: Response, beta: Floats, gradient: Floats) -> float:
    """The ridge on intercepts that would be infinite. Adds to `gradient` unless that is empty."""
    loss, groups = 0.0, len(response.shrinkage)
    for first in range(design.n_features, len(beta), len(design.norm)):
        average = pull = 0.0
        for g in range(groups):
            average += response.shares[g] * beta[first + g]
        for g in range(groups):
            distance = beta[first + g] - average
            loss += 0.5 * response.shrinkage[g] * distance * distance
            pull += response.shrinkage[g] * distance
        for g in range(groups if len(gradient) else 0):
            distance = beta[first + g] - average
            gradient[first + g] += response.shrinkage[g] * distance - response.shares[g] * pull
    return loss


@inner_kernel
def shrinkage_curvature(response: Response, one: int, other: int) -> float:
    """That ridge's second derivative in two intercepts of one class, or zero for other columns."""
    ridge, shares = response.shrinkage, response.shares
    if not (0 <= one < len(ridge) and 0 <= other < len(ridge)):
        return 0.0
    mixed = ridge[one] * ((one == other) - shares[other]) - ridge[other] * shares[one]
    return mixed + shares[one] * shares[other] * ridge.sum()


@inner_kernel
def penalty_value(penalty: Penalty, point: Point, state: State) -> float:
    value = 0.0
    if penalty.block == 1:
        for at in range(state.size):
            variable = point.members[at]
            size = abs(point.beta[variable])
            value += size * (penalty.lasso[variable] + 0.5 * penalty.ridge[variable] * size)
    else:
        for first in range(0, state.size, penalty.block):
            square, variable = 0.0, point.members[first]
            for at in range(first, first + penalty.block):
                square += point.beta[point.members[at]] ** 2
            value += (
                penalty.lasso[variable] * np.sqrt(square) + 0.5 * penalty.ridge[variable] * square
            )
    return state.lam * value
