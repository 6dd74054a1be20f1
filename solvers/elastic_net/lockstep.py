"""Fit several folds of a large sparse problem at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats
from solvers.elastic_net.fitted import Fitted
from solvers.elastic_net.kernels.lanes import (
    Lanes,
    check_lanes,
    extrapolate_lanes,
    settle_lanes,
    sweep_lanes,
)
from solvers.elastic_net.kernels.simd import LANES
from solvers.elastic_net.kernels.sweeps import relaxation
from solvers.elastic_net.lane_losses import Likelihood, Squares, TooSlow
from solvers.elastic_net.memory import zeros
from solvers.elastic_net.model import Family, Outcome, Problem, Settings
from solvers.elastic_net.paths import PathSolver
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import ArrangedOutcome, Target
from solvers.progress import SILENT, Progress

# Past this many sweeps at one lambda, the columns are too alike for coordinate descent.
_MOST_SWEEPS = 60
# How many lambdas' solutions are held at once.
_STRETCH = 8
# A step with this share of the least gain that matters marks its column as unsettled.
_NOTABLE_SHARE = 0.2


def teams(rows: Rows, whole: Fitted) -> list[list[int]]:
    """The runs of folds to fit together, given the full fit. Empty if that would not pay."""
    settings, lambdas = rows.settings, whole.lambdas
    suits = (
        settings.family in ("gaussian", "binomial", "poisson")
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
        and (lambdas[1:] > 0.7 * lambdas[:-1]).all()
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
        rows, p = target.rows, target.rows.n_features
        self._lambdas, self._progress, self._trainings = lambdas, progress, trainings
        beta, previous, mean, scale, lasso, ridge = zeros(6, p, LANES)
        scale[:] = 1.0
        self._firsts: list[Fitted] = []
        self._busy = np.empty(p, np.int64)
        self._gap, self._threshold = np.ones((2, LANES))
        solver = PathSolver(rows, 1)
        for lane, training in enumerate(trainings):
            first = solver.fit(target, training, lambdas[:1], progress)
            self._firsts.append(first)
            penalty, state = solver.penalty, solver.states[0]
            self._threshold[lane], self._gap[lane] = state["path_threshold"], state["gap"]
            scale[:, lane] = np.where(penalty.allowed[:p], training.design.norm[0, :p] ** 2, 1.0)
            lasso[:, lane], ridge[:, lane] = penalty.lasso[:p], penalty.ridge[:p]
            beta[first.columns[:-1], lane] = first.values[0, 0, :-1, 0]
        # The loss fills in what goes by row.
        columns = Lanes(
            trainings[0].table.columns, np.zeros(0), zeros(0), zeros(0), zeros(0, LANES),
            zeros(LANES), np.ones(LANES), beta, previous, mean, scale, scale, lasso, ridge,
            zeros(0, LANES), beta.any(axis=1),
        )  # fmt: skip
        intercepts = np.array([first.intercepts.item() for first in self._firsts])
        self._loss = (
            Squares(target, trainings, columns)
            if rows.settings.least_squares
            else Likelihood(target, trainings, columns, intercepts)
        )

    def stretches(self) -> Iterator[list[Fitted]]:
        """Each fold's solutions, a few lambdas at a time, without deviances. Raises `TooSlow`.

        Each stretch overwrites the values of the one before.
        """
        lanes, count = self._loss.lanes, len(self._firsts)
        columns = np.arange(len(lanes.swept))
        room = np.empty((count, _STRETCH, len(columns), 1))
        for start in range(0, len(self._lambdas), _STRETCH):
            lambdas = self._lambdas[start : start + _STRETCH]
            values, intercepts = room[:, : len(lambdas)], np.empty((count, len(lambdas), 1))
            for at in range(len(lambdas)):
                self._solve(start + at)
                values[:, at, :, 0] = lanes.beta.T[:count]
                intercepts[:, at, 0] = self._loss.intercepts()
            yield [
                replace(
                    first,
                    lambdas=lambdas,
                    columns=columns,
                    values=values[lane, None],
                    intercepts=intercepts[lane, None],
                    deviance=np.full((1, len(lambdas)), np.nan),
                    converged=np.ones((1, len(lambdas)), bool),
                    means=training.means,
                )
                for lane, (first, training) in enumerate(
                    zip(self._firsts, self._trainings, strict=True)
                )
            ]

    def _solve(self, index: int) -> None:
        loss, lanes, lam = self._loss, self._loss.lanes, float(self._lambdas[index])
        best, gain = gains = np.zeros((2, LANES))
        worst, unclaimed, all_unclaimed = left = np.zeros((3, LANES))
        if index:
            last, before = self._lambdas[index - 1], self._lambdas[max(index - 2, 0)]
            near = last - lam < 3 * (before - last)
            extrapolate_lanes(lanes, float((last - lam) / (before - last)) if near else 0.0)
            loss.renew()
        least_gain = np.minimum(self._gap, self._threshold**2 / lanes.mass.clip(1e-12)) / 2
        for done in range(_MOST_SWEEPS):
            self._progress.update(len(self._firsts) * index / len(self._lambdas))
            reach, earlier_gain = 1.0, gain.copy()
            if loss.is_exact:
                reach = relaxation(done, int(np.count_nonzero(lanes.swept)), len(lanes.residual))
            sweep_lanes(lanes, lam, reach, gains)
            if not loss.is_exact:
                settle_lanes(lanes, lam, _NOTABLE_SHARE * least_gain, self._busy)
            settled = (best <= 2 * least_gain) & (done + 1 >= loss.fewest_sweeps)
            settled |= gain <= least_gain
            # If gains go on shrinking at this rate, the next would be too small to matter.
            likely = loss.is_exact & (gain**2 <= earlier_gain * self._gap / 2)
            if not (settled | likely).all():
                continue
            loss.renew()
            if check_lanes(lanes, lam, left):
                continue
            unclaimed += lanes.shift**2 / (2 * lanes.mass.clip(1e-300))
            if loss.is_exact:
                little_left = settled | (all_unclaimed <= self._gap / 2)
            else:
                little_left = unclaimed <= self._gap / 2
            if (little_left & (worst <= self._threshold**2)).all():
                return
            if not loss.is_exact:
                # A renewal costs several sweeps, so the next one waits for a closer solution.
                least_gain /= 3
        raise TooSlow


def warm_up_lanes() -> None:
    families: list[Family] = ["gaussian", "poisson"]
    for family in families:
        rows = Rows(csc_array(np.eye(8, 2)), Settings(family))
        outcome = Outcome(family, np.linspace(1, 8, 8))
        target = Target(ArrangedOutcome(rows, outcome), Problem(outcome))
        list(Lockstep(target, [rows.training(0)], np.array([1.0, 0.9]), SILENT).stretches())
