"""Give the kernels their working arrays, and run them."""

import numpy as np

from solvers.arrays import Floats
from solvers.elastic_net.columns import NO_COARSE
from solvers.elastic_net.fitted import Fitted, read_trace
from solvers.elastic_net.kernels.directions import MEMORY
from solvers.elastic_net.kernels.path import follow_paths
from solvers.elastic_net.kernels.products import COARSE_BLOCK
from solvers.elastic_net.kernels.stages import FINISHED
from solvers.elastic_net.kernels.structures import (
    STATE,
    Factor,
    Local,
    Penalty,
    Point,
    Request,
    State,
    Step,
    Trace,
)
from solvers.elastic_net.memory import factor_capacity, padded, zeros
from solvers.elastic_net.model import Family, default_min_ratio
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import Target
from solvers.progress import Progress


class PathSolver:
    """The working arrays for one path at a time. No fit depends on the one before it.

    `penalty` and `states` are those of the last fit.
    """

    def __init__(self, rows: Rows, classes: int) -> None:
        self.rows, self.classes, settings = rows, classes, rows.settings
        n, count = len(rows.weights), classes * rows.width
        if settings.lambdas is not None:
            self._lambdas = np.sort(np.asarray(settings.lambdas, float))[::-1]
        else:
            ratio = settings.lambda_min_ratio or default_min_ratio(rows.n_rows, rows.n_features)
            self._lambdas = ratio ** (np.arange(settings.nlambda) / max(settings.nlambda - 1, 1))
        block = classes if settings.grouped or settings.family == "mgaussian" else 1
        self._local, self._frozen = (_new_local(settings.family, classes, n) for _ in range(2))
        lasso, ridge, lower, upper, unit = zeros(5, count)
        self.penalty = Penalty(lasso, ridge, lower, upper, unit, np.zeros(count, bool), block)
        self._point, self._step = _new_point(count, n), _new_step(count)
        capacity = min(count, factor_capacity(rows.stored_values)) * (block == 1)
        self._factor = _new_factor(capacity, count, classes, n)
        solutions, fits = 2 * len(self._lambdas), max(map(len, rows.runs))
        room = count + min(count, 500) * len(self._lambdas) * fits
        self._trace = Trace(
            np.zeros((fits, solutions)),
            np.zeros((fits, solutions), bool),
            np.zeros((fits, solutions + 1), np.int64),
            np.zeros(solutions),
            np.empty(room, np.uint32),
            np.empty(room),
            np.zeros(rows.width, bool),
            np.zeros(3),
            *zeros(2, 3, count),
        )

    def fit(
        self, target: Target, training: Training, lambdas: Floats | None, progress: Progress
    ) -> Fitted:
        """Follow the given `lambdas`, or else those of the settings, for each of the fits."""
        rows, settings = self.rows, self.rows.settings
        relative = lambdas is None and settings.lambdas is None
        lambdas = self._lambdas if lambdas is None else lambdas
        factors, response = target.factors(training.fits), target.response(training)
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
        if len(coarse.codes) and (settings.en_alpha == 0 or np.isfinite(factors).mean() < 0.1):
            coarse = NO_COARSE  # there is too little to rule out
        self._trace.lambdas[: len(lambdas)] = lambdas
        self._trace.ever_active[:] = False
        self.states = states = np.zeros(len(training.fits), STATE)
        while not follow_paths(
            training.design,
            coarse,
            response,
            request,
            self._local,
            self._frozen,
            self.penalty,
            self._point,
            self._step,
            self._factor,
            self._trace,
            states,
        ):
            progress.update(states["index"].sum() / (len(lambdas) * (1 + settings.relax)))
            self._make_room(states)
        return read_trace(rows, training, self._trace, states, response.shares, target.level)

    def _make_room(self, states: State) -> None:
        trace, fit = self._trace, np.argmax(states["stage"] != FINISHED)
        used = trace.starts[fit, states["index"][fit]]
        if used + self.classes * self.rows.width > len(trace.values):
            size = 2 * len(trace.values)
            variables, values = np.empty(size, np.uint32), np.empty(size)
            variables[:used], values[:used] = trace.variables[:used], trace.values[:used]
            self._trace = trace._replace(variables=variables, values=values)


def _new_local(family: Family, classes: int, n_rows: int) -> Local:
    """Only a family whose loss has denominators uses the last three arrays."""
    rest = n_rows if family in ("multinomial", "cox") else 0
    eta, residual, curvature = zeros(3, classes, n_rows)
    return Local(eta, residual, curvature, zeros(classes, rest), *zeros(2, rest + 8))


def _new_point(count: int, n_rows: int) -> Point:
    marks = np.zeros(count, bool)
    return Point(
        beta=zeros(count),
        gradient=zeros(count),
        gradient_at_zero=zeros(count),
        # A coarse product, which goes by whole blocks, uses it as scratch.
        forecast=zeros(count + COARSE_BLOCK)[:count],
        members=np.zeros(count, np.uint32),
        seat=np.zeros(count, np.int64),
        picked=np.zeros(max(count + 1, n_rows // 2), np.uint32),
        marks=marks,
        mark_words=marks.view(np.int64),
    )


def _new_step(count: int) -> Step:
    history = *zeros(2, MEMORY, count), np.zeros((2, MEMORY))
    return Step._make([np.zeros(count, np.int8), *zeros(8, count), *history])


def _new_factor(capacity: int, count: int, classes: int, n_rows: int) -> Factor:
    # An odd number of cache lines, so that the rows do not all fall in the same cache sets.
    stride = padded(capacity + 8, 16) + 8
    return Factor(
        matrix=zeros(capacity + 5, stride),
        variables=np.zeros(capacity, np.uint32),
        holds=np.zeros(count, bool),
        panel=zeros(classes, 4, n_rows),
        pairs=zeros(n_rows, 2),
        vectors=zeros(8, stride),
    )
