"""Fit several folds of a large sparse least-squares problem at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from solvers.arrays import Floats
from solvers.elastic_net.fitted import Fitted
from solvers.elastic_net.kernels.lanes import Lanes, check_lanes, extrapolate_lanes, sweep_lanes
from solvers.elastic_net.kernels.simd import LANES
from solvers.elastic_net.kernels.structures import Columns
from solvers.elastic_net.kernels.sweeps import OVER_RELAXATION
from solvers.elastic_net.memory import zeros
from solvers.elastic_net.paths import PathSolver
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import Target
from solvers.progress import Progress

# Enough to reach the slow errors. The full fit, whose coefficients are the answer, takes more.
_FEWEST_SWEEPS = 8
# Past this many sweeps at one lambda, the columns are too alike for coordinate descent.
_MOST_SWEEPS = 60
# How many lambdas' solutions are held at once.
_STRETCH = 4


class TooSlow(Exception):
    """These folds need the quasi-Newton steps that they get when fitted one by one."""


def teams(rows: Rows, whole: Fitted) -> list[list[int]]:
    """The runs of folds to fit together, given the full fit. Empty if that would not pay."""
    settings, lambdas = rows.settings, whole.lambdas
    suits = (
        settings.family == "gaussian"
        and not (settings.relax or rows.small or rows.has_groups)
        and settings.intercept
        and settings.max_iter >= _MOST_SWEEPS
        and rows.share_sparse_columns
        and np.isinf([rows.lower, rows.upper]).all()
        and len(rows.folds) >= 4
        and len(rows.fold_weights) <= 256
        and lambdas[-1] > 0
        # The lanes hold every column, and start each lambda from the one before.
        and 4 * len(whole.columns) >= rows.n_features
        and (lambdas[1:] > 0.5 * lambdas[:-1]).all()
    )
    if not suits:
        return []
    count = max(-(-len(rows.folds) // LANES), 2)
    return [team.tolist() for team in np.array_split(np.arange(1, len(rows.runs)), count)]


class Lockstep:
    """Each fold's first solution, its penalty and its stopping rule come from the `PathSolver`."""

    def __init__(
        self, target: Target, trainings: list[Training], lambdas: Floats, progress: Progress
    ) -> None:
        rows, x = target.rows, trainings[0].table.columns
        self._lambdas, self._progress, self._trainings = lambdas, progress, trainings
        n, p, roots = len(rows.weights), rows.n_features, np.sqrt(rows.weights)
        folds = np.zeros(n, np.uint8)
        folds[: rows.n_rows] = np.repeat(np.arange(len(rows.fold_weights)), np.diff(rows.bounds))
        if (rows.weights[: rows.n_rows] != 1).any():
            x = x._replace(values=x.values * roots[x.rows])
        shares, residual = zeros(len(rows.fold_weights), LANES), zeros(n, LANES)
        beta, previous, mean, variance, lasso, ridge = zeros(6, p, LANES)
        variance[:] = 1.0
        self._firsts: list[Fitted] = []
        self._totals, self._levels = np.zeros((2, len(trainings)))
        self._least_gain, self._threshold = np.full((2, LANES), np.inf)
        solver = PathSolver(rows, 1)
        for lane, training in enumerate(trainings):
            first = solver.fit(target, training, lambdas[:1], progress)
            self._firsts.append(first)
            penalty, state, design = solver.penalty, solver.states[0], training.design
            self._threshold[lane] = state["path_threshold"]
            self._least_gain[lane] = min(state["gap"], state["path_threshold"] ** 2) / 2
            kept = np.arange(len(shares)) != training.fits[0] - 1
            self._totals[lane] = rows.fold_weights @ kept
            shares[:, lane] = kept / self._totals[lane]
            mean[:, lane] = design.sums[0, :p]
            variance[:, lane] = np.where(penalty.allowed[:p], design.norm[0, :p] ** 2, 1.0)
            lasso[:, lane], ridge[:, lane] = penalty.lasso[:p], penalty.ridge[:p]
            beta[first.columns[:-1], lane] = first.values[0, 0, :-1, 0]

            y = target.response(training).y[0, 0]
            average = design.weights[0] @ y
            self._levels[lane] = target.level[0] + average
            assert training.table.compressed is not None
            left = y - average
            left[: rows.n_rows] -= training.table.compressed @ np.append(beta[:, lane], 0.0)
            residual[:, lane] = shares[folds, lane] * roots * left
        shift, swept = np.einsum("jl,jl->l", mean, beta), beta.any(axis=1)
        self._lanes = Lanes(
            x, folds[x.rows], shares, residual, shift,
            beta, previous, mean, variance, lasso, ridge, swept,
        )  # fmt: skip

    def stretches(self) -> Iterator[list[Fitted]]:
        """Each fold's solutions, a few lambdas at a time. Raises `TooSlow`."""
        lanes, count = self._lanes, len(self._firsts)
        columns = np.arange(len(lanes.swept))
        for start in range(0, len(self._lambdas), _STRETCH):
            lambdas = self._lambdas[start : start + _STRETCH]
            values = np.empty((count, len(lambdas), len(columns), 1))
            deviance = np.empty((count, len(lambdas)))
            for at in range(len(lambdas)):
                self._solve(start + at)
                values[:, at, :, 0] = lanes.beta.T[:count]
                squares = np.einsum("il,il->l", lanes.residual, lanes.residual)[:count]
                deviance[:, at] = np.maximum(squares * self._totals - lanes.shift[:count] ** 2, 0)
            yield [
                replace(
                    first,
                    lambdas=lambdas,
                    columns=columns,
                    values=values[lane, None],
                    intercepts=(self._levels[lane] - training.means[0] @ values[lane])[None],
                    deviance=deviance[lane, None],
                    converged=np.ones((1, len(lambdas)), bool),
                    means=training.means,
                )
                for lane, (first, training) in enumerate(
                    zip(self._firsts, self._trainings, strict=True)
                )
            ]

    def _solve(self, index: int) -> None:
        lanes, lam = self._lanes, float(self._lambdas[index])
        gains, squares = np.zeros((2, LANES)), np.zeros(LANES)
        if index:
            last, before = self._lambdas[index - 1], self._lambdas[max(index - 2, 0)]
            near = last - lam < 3 * (before - last)
            extrapolate_lanes(lanes, float((last - lam) / (before - last)) if near else 0.0)
        for done in range(_MOST_SWEEPS):
            self._progress.update(len(self._firsts) * index / len(self._lambdas))
            sweep_lanes(lanes, lam, OVER_RELAXATION if done else 1.0, gains)
            best, gain = gains
            settled = (best <= 2 * self._least_gain) & (done + 1 >= _FEWEST_SWEEPS)
            if (settled | (gain <= self._least_gain)).all():
                missed = check_lanes(lanes, lam, squares)
                if not missed and (squares <= self._threshold**2).all():
                    return
        raise TooSlow


def warm_up_lanes() -> None:
    none = np.zeros((0, LANES))
    x = Columns(none, np.zeros(0), np.zeros(0, np.uint32), np.zeros(1, np.int64), np.zeros(0))
    lanes = Lanes._make(
        [x, np.zeros(0, np.uint8), none, none, np.zeros(LANES), *[none] * 6, np.zeros(0, bool)]
    )
    extrapolate_lanes(lanes, 0.0)
    sweep_lanes(lanes, 1.0, 1.0, np.zeros((2, LANES)))
    check_lanes(lanes, 1.0, np.zeros(LANES))
