"""Unpenalised coefficients that have no finite best value.

The loss flattens out along such a coefficient, so the solver meets its tolerance at some large
value. What gives it away is that a still larger one fits no worse.
"""

from dataclasses import dataclass

import numpy as np

from app.problems import listed
from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net import Outcome, Settings, score
from solvers.imputation import column_fills, filled, has_missing

# A coefficient that moves the linear predictor by less than this has not run away.
_LARGE_EFFECT = 3.0
# With the rows' predictors this far apart, the loss is too flat to compare.
_RUNAWAY_SPREAD = 50.0
_MOST_TRIED = 50
# A step doubles a coefficient, but moves the predictor by at most this, so that nothing overflows.
_LONGEST_STEP = 10.0


@dataclass(frozen=True)
class FittedRows:
    """Training rows with one model's linear predictor."""

    x: Matrix
    outcome: Outcome
    weights: Floats
    eta: Floats
    settings: Settings
    penalty_factors: Floats

    def unbounded(self, columns: Ints, values: Floats, penalised: bool) -> Ints:
        """Those of the model's `columns` that run away."""
        tried = values.any(axis=1) & ((self.penalty_factors[columns] == 0) | (not penalised))
        for limits, sign in ((self.settings.lower_limits, -1), (self.settings.upper_limits, 1)):
            if limits is not None:
                tried &= np.isinf(limits[columns]) | (sign * values <= 0).all(axis=1)
        if self.outcome.family in ("gaussian", "mgaussian") or not tried.any():
            return columns[:0]
        columns, values = columns[tried], values[tried]
        x = self.x[:, columns]
        x = filled(x, column_fills(x, self.weights)) if has_missing(x) else x
        lows, highs = _dense(x.min(axis=0)), _dense(x.max(axis=0))
        effects = np.abs(values) * (highs - lows)[:, None]
        limit = self._loss(0.0) * (1 + 1e-9)
        found = np.zeros(len(columns), bool)
        for place in np.argsort(-effects, axis=None)[:_MOST_TRIED]:
            j, k = divmod(int(place), values.shape[1])
            if effects[j, k] < _LARGE_EFFECT:
                break
            for pivot in (lows[j], highs[j]):
                step = np.zeros_like(self.eta)
                step[:, k] = values[j, k] * (_dense(x[:, [j]])[:, 0] - pivot)
                found[j] |= self._loss(step) <= limit
        large = effects.max(axis=1) >= _LARGE_EFFECT
        if not penalised and large.any() and not found.any():
            # Together they may separate what none does alone.
            spread = np.ptp(np.quantile(self.eta[self.weights > 0], [0.1, 0.9], axis=0), axis=0)
            found = large & (spread.max() > _RUNAWAY_SPREAD or self._loss(self.eta) <= limit)
        return columns[found]

    def _loss(self, step: Floats | float) -> float:
        step = step * _LONGEST_STEP / max(np.ptp(step), _LONGEST_STEP)
        return score(self.outcome, self.eta + step, "deviance", self.weights)


def unbounded_warning(names: list[str], where: str) -> str:
    return (
        f"There is no finite estimate for {listed(names)}{where}: the fit keeps improving as the "
        "coefficient grows, so its size means nothing. A feature with no penalty separates the "
        "outcomes, as a category with no events does. Penalise it, merge rare categories, or set "
        "limits."
    )


def _dense(values: Matrix) -> Floats:
    return values if isinstance(values, np.ndarray) else values.toarray()
