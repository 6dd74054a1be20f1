"""The losses that folds in lockstep minimise, each fold in a lane."""

import numpy as np

from solvers.arrays import Floats
from solvers.elastic_net.kernels.lanes import Lanes, approximate_lanes
from solvers.elastic_net.kernels.simd import LANES
from solvers.elastic_net.kernels.structures import Local
from solvers.elastic_net.memory import zeros
from solvers.elastic_net.rows import Training
from solvers.elastic_net.targets import Target


class TooSlow(Exception):
    """These folds need the safer steps that they get when fitted one by one."""


class Squares:
    """Least squares. Rows are scaled by their root weights, so a fold's have one curvature."""

    is_exact = True
    # Enough to reach the slow errors. The full fit, whose coefficients are the answer, takes more.
    fewest_sweeps = 8

    def __init__(self, target: Target, trainings: list[Training], columns: Lanes) -> None:
        rows, x, self._trainings = target.rows, columns.x, trainings
        n, roots = len(rows.weights), np.sqrt(rows.weights)
        folds = np.zeros(n, np.uint8)
        folds[: rows.n_rows] = np.repeat(np.arange(len(rows.fold_weights)), np.diff(rows.bounds))
        if (rows.weights[: rows.n_rows] != 1).any():
            x = x._replace(values=x.values * roots[x.rows])
        shares, residual = zeros(len(rows.fold_weights), LANES), zeros(n, LANES)
        self._levels = np.zeros(len(trainings))
        for lane, training in enumerate(trainings):
            kept = np.arange(len(shares)) != training.fits[0] - 1
            shares[:, lane] = kept / (rows.fold_weights @ kept)
            columns.mean[:, lane] = training.design.sums[0, : rows.n_features]
            y = target.response(training).y[0, 0]
            average = training.design.weights[0] @ y
            self._levels[lane] = target.level[0] + average
            left = y - average - _products(training, columns.beta[:, lane])
            residual[:, lane] = shares[folds, lane] * roots * left
        self.lanes = columns._replace(
            x=x,
            kinds=folds[x.rows],
            curvature=shares,
            residual=residual,
            previous_residual=zeros(n, LANES),
            shift=np.einsum("jl,jl->l", columns.mean, columns.beta),
        )

    def renew(self) -> None:
        """The quadratic model is the loss itself."""

    def intercepts(self) -> Floats:
        means = [training.means[0] for training in self._trainings]
        return self._levels - [own @ b for own, b in zip(means, self.lanes.beta.T, strict=False)]


class Likelihood:
    """The binomial or Poisson loss, by Newton's steps. They are not damped, and may fail."""

    is_exact = False
    fewest_sweeps = 2

    def __init__(
        self, target: Target, trainings: list[Training], columns: Lanes, intercepts: Floats
    ) -> None:
        n, self._count = len(target.rows.weights), len(trainings)
        self._centre = trainings[0].table.centre
        self._constants = self._centre @ columns.beta
        self._constants[: self._count] += intercepts
        y, weights, eta, slope, curvature, residual = zeros(6, n, LANES)
        for lane, training in enumerate(trainings):
            response = target.response(training)
            if response.shrinkage.any():
                raise TooSlow
            y[:, lane], weights[:, lane] = response.y[0, 0], training.design.weights[0]
            eta[:, lane] = target.offsets(training.fits)[0, 0] + self._constants[lane]
            eta[:, lane] += _products(training, columns.beta[:, lane])
        self._response = response._replace(
            y=y.reshape(1, -1),
            offset=zeros(1, 0),
            saturated=0.0,
            shrinkage=zeros(0),
            shares=zeros(0),
        )
        flat = (array.reshape(1, -1) for array in (eta, slope, curvature))
        self._local = Local._make([*flat, zeros(1, 0), zeros(0), zeros(0)])
        self._weights = weights.ravel()
        self.lanes = columns._replace(
            kinds=columns.x.rows,
            curvature=curvature,
            residual=residual,
            variance=zeros(*columns.scale.shape),
            gain=zeros(*columns.scale.shape),
        )
        self.renew()

    def renew(self) -> None:
        loss = approximate_lanes(
            self.lanes, self._response, self._weights, self._local, self._constants
        )
        if not abs(loss) < 1e200:
            raise TooSlow

    def intercepts(self) -> Floats:
        return (self._constants - self._centre @ self.lanes.beta)[: self._count]


def _products(training: Training, beta: Floats) -> Floats:
    """The columns as stored times `beta`, padded as the rows are."""
    assert training.table.compressed is not None
    products = training.table.compressed @ np.append(beta, 0.0)
    return np.pad(products, (0, -len(products) % LANES))
