"""One problem's outcome, offsets and penalty factors, arranged for each of its fits."""

import numpy as np
from scipy.special import logsumexp, xlogy

from solvers.arrays import Bools, Floats
from solvers.elastic_net.cox import Survival
from solvers.elastic_net.kernels import families
from solvers.elastic_net.kernels.structures import Response, RiskSets
from solvers.elastic_net.memory import zeros
from solvers.elastic_net.model import LARGEST_VALUE, Outcome, Problem
from solvers.elastic_net.rows import Rows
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
        self.held_out = {fold: self.whole.take(rows.held_out(fold)) for fold in rows.folds}
        self.survival = Survival(self.whole) if outcome.family == "cox" else None
        self.y = rows.arranged(outcome.y[:, 1:] if self.survival else outcome.y)
        self._responses: dict[int, Response] = {}

    def response(self, fit: int, weights: Floats) -> Response:
        """The fit's response, still without its offset."""
        if fit in self._responses:
            return self._responses[fit]
        family, risk_sets, saturated = self.whole.family, _NO_RISK_SETS, 0.0
        if self.survival:
            risk_sets, saturated = self.survival.risk_sets(weights)
        elif family == "poisson":
            saturated = float((self.y[0] - xlogy(self.y[0], self.y[0])) @ weights)
        shrinkage, shares = self._intercept_ridge(weights[: self.rows.n_rows])
        response = Response(_CODES[family], self.y, self.y, saturated, risk_sets, shrinkage, shares)
        if self.rows.n_rows * len(self.rows.folds) < 1_000_000:
            self._responses[fit] = response
        return response

    def _intercept_ridge(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each intercept's ridge, empty if none has one, and its share in their average."""
        rows = self.rows
        if not rows.n_intercepts:
            return _NONE, _NONE
        sizes = np.bincount(rows.groups, weights, rows.n_intercepts)
        infinite = self._infinite_intercepts(weights) & (sizes > 0)
        shares = sizes * ~infinite
        shares /= shares.sum() or 1.0
        return (
            infinite * (WEAK_RIDGE / np.count_nonzero(weights)) if infinite.any() else _NONE
        ), shares

    def _infinite_intercepts(self, weights: Floats) -> Bools:
        groups, count, family = self.rows.groups, self.rows.n_intercepts, self.whole.family
        if self.rows.settings.least_squares:
            return np.zeros(count, bool)
        y = self.y[:, : len(weights)]
        needed = [y[0], 1 - y[0]] if family == "binomial" else y
        infinite = np.any([np.bincount(groups, weights * part, count) == 0 for part in needed], 0)
        if self.survival and count > 1:
            # Nor is there a finite answer if a group is never at risk at another's event, or the reverse.
            time, present = self.survival.time, weights > 0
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
    """A problem as its fits see it. They fit intercepts less `level`, which starts them near zero."""

    def __init__(self, outcome: ArrangedOutcome, problem: Problem) -> None:
        rows, family = outcome.rows, problem.outcome.family
        self.rows, self.outcome = rows, outcome
        factors = problem.penalty_factors
        factors = np.ones(rows.n_features) if factors is None else factors
        self._factors = np.array(factors, float, order="C", ndmin=2)
        self._zero = zeros(*outcome.y.shape)
        self._offsets = self._zero[None]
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
            self.level[0] = np.log(mean) - logsumexp(offset[0], b=shares)

    def factors(self, fit: int) -> Floats:
        return self._factors[fit if len(self._factors) > 1 else 0]

    def offset(self, fit: int) -> Floats:
        return self._offsets[fit if len(self._offsets) > 1 else 0]

    def response(self, fit: int, weights: Floats) -> Response:
        code, y, _, *rest = self.outcome.response(fit, weights)
        if code == families.GAUSSIAN:
            return Response(code, y - self.offset(fit) - self.level[:, None], self._zero, *rest)
        return Response(code, y, self.offset(fit) + self.level[:, None], *rest)
