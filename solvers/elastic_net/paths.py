"""Fit one path on one set of training rows."""

from dataclasses import replace

import numpy as np

from solvers.arrays import Floats
from solvers.elastic_net.columns import NO_COARSE
from solvers.elastic_net.kernels import path as kernel
from solvers.elastic_net.kernels.directions import MEMORY
from solvers.elastic_net.kernels.products import COARSE_BLOCK
from solvers.elastic_net.kernels.structures import (
    STATE,
    Factor,
    Local,
    Penalty,
    Point,
    Request,
    Step,
    Trace,
)
from solvers.elastic_net.memory import FACTOR_CAPACITY, padded, zeros
from solvers.elastic_net.results import Ending, Path
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import Target
from solvers.progress import Progress

_ENDINGS: dict[int, Ending] = {
    kernel.COMPLETE: "complete",
    kernel.SATURATED: "saturated",
    kernel.NO_GAIN: "no_gain",
    kernel.NOTHING_TO_FIT: "nothing_to_fit",
}


class PathSolver:
    """The working arrays for one path at a time. No fit depends on the one before it."""

    def __init__(self, rows: Rows, classes: int) -> None:
        self.rows, self.classes, settings = rows, classes, rows.settings
        n, count = len(rows.weights), classes * rows.width
        if settings.lambdas is not None:
            self._lambdas = np.sort(np.asarray(settings.lambdas, float))[::-1]
        else:
            ratio = settings.lambda_min_ratio or (0.01 if rows.n_rows < rows.n_features else 1e-4)
            self._lambdas = ratio ** (np.arange(settings.nlambda) / max(settings.nlambda - 1, 1))
        block = classes if settings.grouped or settings.family == "mgaussian" else 1
        capacity = min(count, FACTOR_CAPACITY) if block == 1 else 0
        # An odd number of cache lines, so that the rows do not all fall in the same cache sets.
        stride = padded(capacity + 8, 16) + 8
        self._forecast = zeros(count + COARSE_BLOCK)[:count]
        self._arrays = (
            *(Local(*zeros(4, classes, n), *zeros(2, n + 8)) for _ in range(2)),
            Penalty(*zeros(5, count), np.zeros(count, bool), block),
            Point(
                *zeros(3, count),
                forecast=self._forecast,
                members=np.zeros(count, np.uint32),
                seat=np.zeros(count, np.int64),
                picked=np.zeros(count + 1, np.uint32),
            ),
            Step(
                np.zeros(count, np.int8),
                *zeros(8, count),
                *zeros(2, MEMORY, count),
                np.zeros((2, MEMORY)),
            ),
            Factor(
                matrix=zeros(capacity + 5, stride),
                variables=np.zeros(capacity, np.uint32),
                holds=np.zeros(count, bool),
                panel=zeros(classes, 4, n),
                pairs=zeros(n, 2),
                vectors=zeros(8, stride),
            ),
        )
        solutions = 2 * len(self._lambdas) + 1
        room = count + min(count, 500) * solutions
        self._trace = Trace(
            *np.zeros((2, solutions)),
            np.zeros(solutions, bool),
            np.zeros(solutions + 1, np.int64),
            np.empty(room, np.uint32),
            np.empty(room),
            np.zeros(rows.width, bool),
            np.zeros(3),
            *zeros(2, 3, count),
        )

    def fit(
        self,
        target: Target,
        fit: int,
        training: Training,
        lambdas: Floats | None,
        progress: Progress,
    ) -> Path:
        """Follow the given `lambdas`, or else those of the settings."""
        rows, settings, design = self.rows, self.rows.settings, training.design
        relative = lambdas is None and settings.lambdas is None
        lambdas = self._lambdas if lambdas is None else lambdas
        factors, response = target.factors(fit), target.response(fit, design.weights)
        request = Request(
            factors,
            training.spread,
            rows.lower,
            rows.upper,
            float(settings.en_alpha),
            settings.family == "gaussian",
            relative,
            len(lambdas),
            bool(settings.relax),
            float(settings.tolerance),
            int(settings.max_iter),
        )
        coarse = training.table.coarse
        if coarse is not NO_COARSE and (
            settings.en_alpha == 0 or 8 * np.isfinite(factors).sum() < len(factors)
        ):
            coarse = NO_COARSE
        self._trace.lambdas[: len(lambdas)] = lambdas
        states = np.zeros(1, STATE)
        while not kernel.follow_path(
            design, coarse, response, request, *self._arrays, self._trace, states
        ):
            index = int(states["index"][0])
            progress.update(index / (len(lambdas) * (1 + settings.relax)))
            self._make_room(index)
        return self._read_path(states[0], training, response.shares, target.level)

    def _make_room(self, index: int) -> None:
        trace = self._trace
        used = trace.starts[index]
        if used + self.classes * self.rows.width > len(trace.values):
            size = 2 * len(trace.values)
            variables, values = np.empty(size, np.uint32), np.empty(size)
            variables[:used], values[:used] = trace.variables[:used], trace.values[:used]
            self._trace = trace._replace(variables=variables, values=values)

    def _read_path(self, state: np.void, training: Training, shares: Floats, level: Floats) -> Path:
        rows, trace, p = self.rows, self._trace, self.rows.n_features
        count, solutions, null = (
            int(state["n_fitted"]),
            int(state["index"]),
            float(state["null_deviance"]),
        )
        trace.ever_active[p : p + rows.n_intercepts] = True
        columns = trace.ever_active[:p].nonzero()[0]
        values = np.zeros((solutions, len(columns) + rows.n_intercepts, self.classes))
        kernel.unpack(trace, trace.ever_active.cumsum() - 1, values)
        coefficients, effects = values[:, : len(columns)], values[:, len(columns) :]
        means = training.means[columns]

        intercepts = np.zeros((solutions, self.classes))
        if rows.has_groups:
            intercepts = shares @ effects
            present = training.design.norm[p : p + rows.n_intercepts, None] > 0
            effects = (effects - intercepts[:, None]) * present
        elif rows.n_intercepts:
            intercepts, effects = effects[:, 0], effects[:, :0]
        if rows.settings.family == "cox":
            intercepts = np.zeros_like(intercepts)
        elif rows.n_intercepts:
            intercepts = intercepts + level - means @ coefficients
        if rows.settings.family == "multinomial":
            intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
            effects = effects - effects.mean(axis=2, keepdims=True)

        ratio = 1 - trace.deviance[:solutions] / null if null > 0 else np.zeros(solutions)
        lambdas, converged = trace.lambdas[:count].copy(), trace.converged[:solutions].copy()
        if lambdas[-1] == 0 and rows.settings.family in ("binomial", "multinomial"):
            # Separated classes have no unpenalised fit, however flat the loss has become.
            converged[:count] &= (lambdas > 0) | (ratio[:count] < 0.999)

        def part(span: slice) -> Path:
            return Path(
                lambdas,
                columns,
                coefficients[span],
                intercepts[span],
                effects[span],
                ratio[span],
                null,
                converged[span],
                _ENDINGS[int(state["ending"])],
                means,
            )

        path = part(slice(count))
        return replace(path, relaxed=part(slice(count, None))) if solutions > count else path
