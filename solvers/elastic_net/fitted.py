"""The paths of one run of fits, on the original scale."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.elastic_net.kernels import stages
from solvers.elastic_net.kernels.solutions import TILE, predict, unpack
from solvers.elastic_net.kernels.structures import State, Trace
from solvers.elastic_net.memory import padded
from solvers.elastic_net.results import Ending, Path
from solvers.elastic_net.rows import Rows, Training

_ENDINGS: dict[int, Ending] = {
    stages.COMPLETE: "complete",
    stages.SATURATED: "saturated",
    stages.NO_GAIN: "no_gain",
    stages.NOTHING_TO_FIT: "nothing_to_fit",
}


@dataclass(frozen=True)
class Fitted:
    """Arrays go by fit and then by solution, with the relaxed solutions after the penalised ones.

    `values` has, for each solution, the active `columns` by class: the features, and then how far
    each intercept is from their average.
    """

    lambdas: Floats
    columns: Ints
    values: Floats
    intercepts: Floats
    deviance: Floats
    null_deviance: Floats
    converged: Bools
    ending: Ending
    means: Floats
    n_groups: int

    def path(self, fit: int) -> Path:
        count, features, null = len(self.lambdas), self.means.shape[1], self.null_deviance[fit]
        ratio = 1 - self.deviance[fit] / null if null > 0 else np.zeros(self.deviance.shape[1])

        def part(span: slice) -> Path:
            return Path(
                self.lambdas,
                self.columns[:features],
                self.values[fit, span, :features],
                self.intercepts[fit, span],
                self.values[fit, span, features : features + self.n_groups],
                ratio[span],
                float(null),
                self.converged[fit, span],
                self.ending,
                self.means[fit],
            )

        path = part(slice(count))
        return replace(path, relaxed=part(slice(count, None))) if len(ratio) > count else path

    def etas(
        self, training: Training, solutions: slice | Ints, offsets: Floats, spans: Ints
    ) -> Floats:
        """Some solutions' linear predictors as (solutions, classes, rows), each fit on its span."""
        values = self.values[:, solutions]
        fits, count, columns, classes = values.shape
        models = np.ascontiguousarray(values.swapaxes(2, 3)).reshape(fits, count * classes, columns)
        features = self.columns[: self.means.shape[1]]
        constants = models[:, :, : len(features)] @ training.table.centre[features]
        constants += self.intercepts[:, solutions].reshape(fits, -1)
        out = np.empty((count * classes, spans[-1, 1] - spans[0, 0]))
        x, panel = training.table.columns, np.empty((4, TILE))
        lines = int(np.diff(spans).max()) + 1 if self.columns.max(initial=-1) >= len(x.dense) else 0
        across = np.empty((lines, padded(len(out))))
        predict(x, self.columns, models, constants, offsets, spans, panel, across, out)
        return out.reshape(count, classes, -1)


def joined(stretches: list[Fitted], values: Floats) -> Fitted:
    """One fit from its stretches of lambdas, whose `values` have been put end to end."""
    lambdas = np.concatenate([part.lambdas for part in stretches])
    return replace(
        stretches[0],
        lambdas=lambdas,
        values=values.reshape(1, len(lambdas), len(stretches[0].columns), -1),
        intercepts=np.hstack([part.intercepts for part in stretches]),
        deviance=np.hstack([part.deviance for part in stretches]),
        converged=np.hstack([part.converged for part in stretches]),
    )


def read_trace(
    rows: Rows, training: Training, trace: Trace, states: State, shares: Floats, level: Floats
) -> Fitted:
    """Undo the centring, and split the groups' intercepts into their average and the rest."""
    p, family, fits, state = rows.n_features, rows.settings.family, len(states), states[0]
    count, solutions = int(state["n_fitted"]), int(state["index"])
    trace.ever_active[p : p + rows.n_intercepts] = True
    columns = trace.ever_active.nonzero()[0]
    values = np.zeros((fits, solutions, len(columns), len(level)))
    unpack(trace.starts, trace.variables, trace.values, trace.ever_active.cumsum() - 1, values)
    features = len(columns) - rows.n_intercepts
    means, effects = training.means[:, columns[:features]], values[:, :, features:]

    intercepts = np.einsum("fg,fsgk->fsk", shares, effects)
    if rows.has_groups:
        effects -= intercepts[:, :, None]
        effects *= training.design.norm[:, None, p : p + rows.n_intercepts, None] > 0
    elif rows.n_intercepts:
        intercepts[:] = effects[:, :, 0]
        effects[:] = 0.0
    if family == "cox":
        intercepts[:] = 0.0
    elif rows.n_intercepts:
        intercepts += level - np.einsum("fj,fsjk->fsk", means, values[:, :, :features])
    if family == "multinomial":
        intercepts -= intercepts.mean(axis=2, keepdims=True)
        effects -= effects.mean(axis=3, keepdims=True)

    lambdas, null = trace.lambdas[:count].copy(), states["null_deviance"]
    deviance = trace.deviance[:fits, :solutions].copy()
    converged = trace.converged[:fits, :solutions].copy()
    if lambdas[-1] == 0 and family in ("binomial", "multinomial"):
        # Separated classes have no unpenalised fit, however flat the loss has become.
        converged[:, :count] &= (lambdas > 0) | (deviance[:, :count] > 1e-3 * null[:, None])
    ending, n_groups = _ENDINGS[int(state["ending"])], rows.n_intercepts * rows.has_groups
    return Fitted(
        lambdas, columns, values, intercepts, deviance, null, converged, ending, means, n_groups
    )
