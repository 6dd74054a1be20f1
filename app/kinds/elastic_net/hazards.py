"""Cox baseline hazards along a path, so that a model gives survival without its training rows."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import model_validator

from app.kinds.elastic_net.checked import require
from app.kinds.stored import FloatArray, IntArray, Stored
from solvers.arrays import Bools, Floats, Ints, Matrix
from solvers.elastic_net import (
    GAMMAS,
    BaselineHazard,
    Outcome,
    Path,
    baseline_hazard,
    baseline_hazards,
)
from solvers.imputation import filled, has_missing
from solvers.progress import Progress

# A stratum with more event times than this keeps this many, evenly spaced in rank.
MOST_STEPS = 5000
_LINKS_A_PASS = 8


class Hazards(Stored):
    """`log_hazard` is the log cumulative hazard by gamma, lambda and step."""

    strata: IntArray
    times: FloatArray
    log_hazard: FloatArray

    @model_validator(mode="after")
    def _check(self) -> Self:
        _, _, steps = self.log_hazard.shape
        require(self.strata, (steps,), np.int64)
        require(self.times, (steps,))
        if (np.lexsort((self.times, self.strata)) != np.arange(steps)).any():
            raise ValueError("the baseline hazard is out of order")
        return self

    @classmethod
    def along(
        cls,
        path: Path,
        x: Matrix,
        outcome: Outcome,
        weights: Floats,
        offset: Floats | None,
        progress: Progress,
    ) -> Self:
        steps = baseline_hazard(outcome, np.zeros((len(weights), 1)), weights)
        kept = _thinned(steps.strata)
        used = x if len(path.columns) == x.shape[1] else x[:, path.columns]
        used = filled(used, path.fills) if has_missing(used) else used

        gammas = _gammas(path)
        points = [(s, gamma) for gamma in gammas for s in path.lambdas]

        def links() -> Iterator[Floats]:
            for first in range(0, len(points), _LINKS_A_PASS):
                progress.check()
                models = [path.at(*point).values for point in points[first : first + _LINKS_A_PASS]]
                for eta in np.ascontiguousarray(np.hstack(models).T @ used.T):
                    yield eta[:, None] + (0 if offset is None else offset)

        found = [one.log_hazard[kept] for one in baseline_hazards(outcome, links(), weights)]
        return cls(
            strata=steps.strata[kept],
            times=steps.times[kept],
            log_hazard=np.reshape(found, (len(gammas), len(path.lambdas), -1)),
        )

    def check_fits(self, path: Path) -> None:
        require(self.log_hazard, (len(_gammas(path)), len(path.lambdas), len(self.times)))

    def at(self, path: Path, s: float, gamma: float) -> BaselineHazard:
        """Exact at the fitted lambdas and gammas, and linear on the log scale between them."""
        by_gamma = _interpolated(self.log_hazard.swapaxes(0, 1), -path.lambdas, -s)
        log_hazard = _interpolated(by_gamma, np.array(_gammas(path)), gamma)
        return BaselineHazard(self.strata, self.times, log_hazard)


def _gammas(path: Path) -> tuple[float, ...]:
    return GAMMAS if path.relaxed else (1.0,)


def _interpolated(values: Floats, grid: Floats, at: float) -> Floats:
    index, share = divmod(float(np.interp(at, grid, np.arange(len(grid)))), 1)
    before = values[int(index)]
    return before + share * (values[int(index) + 1] - before) if share else before


def _thinned(strata: Ints) -> Bools:
    """Counts back from each stratum's last step, so that the last is always kept."""
    starts, ends = strata.searchsorted(strata), strata.searchsorted(strata, "right")
    stride = -((starts - ends) // MOST_STEPS)
    return (ends - 1 - np.arange(len(strata))) % stride == 0
