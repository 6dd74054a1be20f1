"""Risk sets, the partial likelihood's deviance, and the baseline hazard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from solvers.arrays import Bools, Floats, Ints
from solvers.elastic_net.kernels.families import cox_losses, list_events
from solvers.elastic_net.kernels.structures import RiskSets
from solvers.elastic_net.model import Outcome, checked_weights


class Survival:
    """A Cox outcome, sorted once for any number of sets of weights."""

    def __init__(self, outcome: Outcome) -> None:
        self.time, self.event = np.array(outcome.y.T, order="C")
        self.strata = (
            np.zeros(len(self.time), np.int64) if outcome.strata is None else outcome.strata
        )
        self._efron = outcome.ties == "efron"
        self._order = np.lexsort((self.event, -self.time, self.strata)).astype(np.uint32)
        self._continues = np.concatenate([[0.0], np.diff(self.strata[self._order]) == 0])

    def risk_sets(self, weights: Floats) -> tuple[RiskSets, float]:
        """The risk sets of the rows with a positive weight, and the saturated model's loss."""
        ends, numbers = np.empty((2, len(self.time)), np.uint32), np.empty((2, len(self.time)))
        sets = RiskSets(self._order, self._continues, *ends, *numbers)
        count, saturated = list_events(self.time, self.event, weights, self._efron, sets)
        return RiskSets(
            self._order, self._continues, *ends[:, :count], *numbers[:, :count]
        ), saturated

    def deviances(self, etas: Floats, weights: Floats) -> Floats:
        """The deviance at each row of `etas`."""
        sets, saturated = self.risk_sets(weights)
        return 2 * (self.losses(etas, weights, sets)[0] - saturated)

    def losses(self, etas: Floats, weights: Floats, sets: RiskSets) -> tuple[Floats, Floats, float]:
        """Each row's loss; and the last row's denominators, with the shift in eta they assume."""
        n = len(self.time)
        shifts = etas @ (weights[:n] / (weights.sum() or 1.0))
        losses, scratch = np.empty(len(etas)), np.empty((3, n + 1))
        centred = np.subtract(etas, shifts[:, None], order="C")
        cox_losses(self.event, weights, sets, centred, scratch, losses)
        return losses, scratch[2, : len(sets.weight)], shifts[-1]


def cox_fold_deviance(
    outcome: Outcome, eta: Floats, held_out: Bools, weights: Floats | None = None
) -> float:
    """The deviance of all rows less that of the training rows, over the held-out weight."""
    weights = checked_weights(weights, len(eta))
    survival = Survival(outcome)
    added = survival.deviances(eta.T, weights) - survival.deviances(eta.T, weights * ~held_out)
    return float(added[0] / weights[held_out].sum())


@dataclass(frozen=True)
class BaselineHazard:
    """The log of the cumulative hazard at eta = 0, at each event time, by stratum and then time."""

    strata: Ints
    times: Floats
    log_hazard: Floats

    def survival(self, eta: Floats, times: Floats, strata: Ints | None = None) -> Floats:
        """The chance that each row outlives each of `times`, as (rows, times)."""
        strata = np.zeros(len(eta), np.int64) if strata is None else strata
        log_hazard = np.empty((len(eta), len(times)))
        for stratum in np.unique(strata):
            own = slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))
            steps = np.concatenate([[-np.inf], self.log_hazard[own]])
            log_hazard[strata == stratum] = steps[np.searchsorted(self.times[own], times, "right")]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(log_hazard + eta))


def baseline_hazard(outcome: Outcome, eta: Floats, weights: Floats | None = None) -> BaselineHazard:
    """Breslow's estimate, with Efron's correction for ties if the outcome has it."""
    return next(baseline_hazards(outcome, [eta], weights))


def baseline_hazards(
    outcome: Outcome, etas: Iterable[Floats], weights: Floats | None = None
) -> Iterator[BaselineHazard]:
    """`baseline_hazard` for each of `etas`, with the rows sorted once."""
    weights = checked_weights(weights, len(outcome.y))
    survival = Survival(outcome)
    sets, _ = survival.risk_sets(weights)
    ends, tie = np.unique(sets.with_ties, return_inverse=True)
    rows = sets.order[ends - 1]
    rising = np.lexsort((survival.time[rows], survival.strata[rows]))
    strata, times = survival.strata[rows[rising]], survival.time[rows[rising]]
    changes = np.flatnonzero(np.diff(strata)) + 1
    for eta in etas:
        _, denominators, shift = survival.losses(eta.T, weights, sets)
        jumps = np.bincount(tie, sets.weight / denominators)[rising]
        hazard = np.concatenate([np.cumsum(part) for part in np.split(jumps, changes)])
        yield BaselineHazard(strata, times, np.log(hazard) - shift)
