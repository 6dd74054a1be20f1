"""One problem's outcome, offsets and penalty factors, arranged for each of its fits."""

from functools import cached_property

import numpy as np
from scipy.special import xlogy

from solvers.arrays import Bools, Floats, Ints
from solvers.elastic_net.cox import Survival
from solvers.elastic_net.kernels import families
from solvers.elastic_net.kernels.structures import Response, RiskSets
from solvers.elastic_net.memory import zeros
from solvers.elastic_net.model import LARGEST_VALUE, Outcome, Problem
from solvers.elastic_net.rows import Rows, Training
from solvers.errors import InvalidProblem

# The ridge on an intercept that would be infinite: a normal prior with standard deviation 2.
WEAK_RIDGE = 0.25

_CODES = {
    "gaussian": families.GAUSSIAN,
    "mgaussian": families.GAUSSIAN,
    "binomial": families.BINOMIAL,
    "poisson": families.POISSON,
    "multinomial": families.MULTINOMIAL,
    "cox": families.COX,
}
_NONE, _NO_INDICES = np.zeros(0), np.zeros(0, np.uint32)
_NO_RISK_SETS = RiskSets(_NO_INDICES, _NONE, _NO_INDICES, _NO_INDICES, _NONE, _NONE)


class ArrangedOutcome:
    """An outcome in the order of `rows`, with what its fits need whatever their offsets are."""

    def __init__(self, rows: Rows, outcome: Outcome) -> None:
        self.rows = rows
        self.whole = outcome.take(rows.order)
        self.survival = Survival(self.whole) if outcome.family == "cox" else None
        self.y = rows.arranged(outcome.y[:, 1:] if self.survival else outcome.y)
        self._responses: dict[int, Response] = {}

    def response(self, training: Training) -> Response:
        """The response of each of the fits, still without their offsets."""
        rows, weights = self.rows, training.design.weights
        if (known := self._responses.get(training.fits[0])) is not None:
            return known
        family, risk_sets, saturated = self.whole.family, _NO_RISK_SETS, np.zeros(len(weights))
        if self.survival:
            risk_sets, saturated[0] = self.survival.risk_sets(weights[0])
        elif family == "poisson":
            saturated = weights @ (self.y[0] - xlogy(self.y[0], self.y[0]))
        sizes = training.design.sums[:, rows.n_features : rows.n_features + rows.n_intercepts]
        infinite = np.zeros(sizes.shape, bool)
        if rows.n_intercepts and not rows.settings.least_squares:
            infinite[:] = [self._infinite_intercepts(own[: rows.n_rows]) for own in weights]
        shrinkage = infinite * (sizes > 0) * WEAK_RIDGE / (weights > 0).sum(axis=1, keepdims=True)
        shares = sizes * ~infinite
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        y = self.y[None]
        response = Response(_CODES[family], y, y, saturated, risk_sets, shrinkage, shares)
        if rows.n_rows * len(rows.folds) < 1_000_000:
            self._responses[training.fits[0]] = response
        return response

    def _infinite_intercepts(self, weights: Floats) -> Bools:
        groups, count, family = self.rows.groups, self.rows.n_intercepts, self.whole.family
        y = self.y[:, : len(weights)]
        needed, present = [y[0] > 0, y[0] == 0] if family == "binomial" else y > 0, weights > 0
        seen = np.zeros((len(needed), count), bool)
        for own, part in zip(seen, needed, strict=True):
            if count == 1:
                own[0] = (part & present).any()
            else:
                own[groups[part & present]] = True
        infinite = seen.sum(axis=0) < len(needed)
        if self.survival and count > 1:
            # Likewise if a group is never at risk at another's event, or the reverse.
            time = self.survival.time
            events = present & (self.survival.event > 0)
            last, first_event = np.full(count, -np.inf), np.full(count, np.inf)
            np.maximum.at(last, groups[present], time[present])
            np.minimum.at(first_event, groups[events], time[events])
            infinite |= last < _least_of_others(first_event)
            infinite |= first_event > -_least_of_others(-last)
        return infinite


def _least_of_others(values: Floats) -> Floats:
    least, second = np.partition(values, 1)[:2]
    return np.where(values == least, second, least)


class Target:
    """A problem as its fits see it. The intercepts are less `level`, so they start near zero."""

    def __init__(self, outcome: ArrangedOutcome, problem: Problem) -> None:
        rows, family = outcome.rows, problem.outcome.family
        self.rows, self.outcome = rows, outcome
        factors = problem.penalty_factors
        factors = np.ones(rows.n_features) if factors is None else factors
        self._factors = np.array(factors, float, order="C", ndmin=2)
        self._offsets = self._zero = zeros(1, *outcome.y.shape)
        if problem.offset is not None:
            if not np.abs(problem.offset).max() < LARGEST_VALUE:
                raise InvalidProblem("The offset must be finite and under 1e100.", "offset")
            self._offsets = rows.arranged(problem.offset).reshape(-1, *outcome.y.shape)

        self.level = np.zeros(len(outcome.y))
        shares, offset = rows.weights / rows.n_rows, self._offsets[0]
        if family == "cox" or (rows.n_intercepts and family in ("binomial", "multinomial")):
            self.level = -offset @ shares
        elif rows.n_intercepts and rows.settings.least_squares:
            self.level = (outcome.y - offset) @ shares
        elif rows.n_intercepts and (mean := outcome.y[0] @ shares) > 0:
            top = offset[0, shares > 0].max()
            self.level[0] = np.log(mean / (np.exp(np.minimum(offset[0] - top, 0)) @ shares)) - top

    def exclude_penalised(self) -> None:
        self._factors[self._factors > 0] = np.inf

    def factors(self, fits: Ints) -> Floats:
        return self._factors[fits] if len(self._factors) > 1 else self._factors

    def offsets(self, fits: Ints) -> Floats:
        return self._offsets[fits] if len(self._offsets) > 1 else self._offsets

    def response(self, training: Training) -> Response:
        response = self.outcome.response(training)
        shared = len(self._offsets) == 1
        moved = self._moved_for_all if shared else self._moved(self.offsets(training.fits))
        if response.family == families.GAUSSIAN:
            return response._replace(y=moved, offset=self._zero)
        return response._replace(offset=moved)

    @cached_property
    def _moved_for_all(self) -> Floats:
        return self._moved(self._offsets)

    def _moved(self, offsets: Floats) -> Floats:
        """The offsets at the intercepts' level or, for least squares, what they leave of y."""
        if self.rows.settings.least_squares:
            return self.outcome.y - offsets - self.level[:, None]
        return offsets + self.level[:, None]
