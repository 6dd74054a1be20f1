"""What a rule is worth: the mean outcome if everyone followed it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from solvers.arrays import Bools, Floats, Ints
from solvers.mpersonalized.contrasts import Expectations
from solvers.mpersonalized.trial import Trial

QUANTITIES = ("rule", "treat_all", "treat_none", "rule_minus_all", "rule_minus_none")


@dataclass(frozen=True)
class Value:
    """An entry for each task and, if there are several studies, a last one for all of them."""

    # Entries by `QUANTITIES`, on the outcome's own scale.
    estimate: Floats
    se: Floats
    # Half the width of the 95% interval.
    margin: Floats
    share_recommended: Floats
    n_rows: Ints


def arm_outcomes(trial: Trial, expected: Expectations) -> Floats:
    """Each row's augmented estimate of its outcome in either arm: arms by rows by outcomes."""
    treated, chance = trial.treated[:, None], expected.propensity
    inverse = np.stack([~treated / (1 - chance), treated / chance])
    return expected.outcome + inverse * (trial.y - expected.outcome)


def estimate_value(trial: Trial, outcomes: Floats, recommended: Bools) -> Value:
    """Average `arm_outcomes`. Neither they nor the rule may have been fitted to their own rows."""
    none, everyone = outcomes
    rule = np.where(recommended, everyone, none)
    scores = np.stack([rule, everyone, none, rule - everyone, rule - none], axis=2)
    parts = [(rows, outcome) for _, rows, outcome in trial.tasks]
    if len(trial.studies) > 1:
        parts.append((slice(None), 0))

    # Studies are fixed, so a row deviates from its own study's mean in the pooled value too.
    # Not so for clusters: one that was a whole study would then seem to have no error.
    deviations = np.empty_like(scores)
    for rows in trial.studies:
        deviations[rows] = scores[rows] - np.average(scores[rows], 0, trial.weights[rows])

    estimate, se, margin = np.empty((3, len(parts), len(QUANTITIES)))
    share = np.empty(len(parts))
    for entry, (rows, outcome) in enumerate(parts):
        weights = trial.weights[rows] / trial.weights[rows].sum()
        estimate[entry] = weights @ scores[rows, outcome]
        share[entry] = np.average(recommended[rows, outcome], weights=weights)
        clusters = None if trial.clusters is None else trial.clusters[rows]
        own = (
            deviations[rows, outcome]
            if clusters is None
            else scores[rows, outcome] - estimate[entry]
        )
        se[entry], units = _standard_error(weights[:, None] * own, clusters)
        margin[entry] = se[entry] * stdtrit(units - 1, 0.975)
    n_rows = np.array([len(trial.y[rows]) for rows, _ in parts])
    return Value(estimate, se, margin, share, n_rows)


def _standard_error(influence: Floats, clusters: Ints | None) -> tuple[Floats, int]:
    """The standard errors, and the number of independent units behind them."""
    if clusters is not None:
        codes = np.unique(clusters, return_inverse=True)[1]
        influence = np.column_stack([np.bincount(codes, column) for column in influence.T])
    units = len(influence)
    correction = units / (units - 1) if units > 1 else np.nan
    return np.sqrt(correction * (influence**2).sum(axis=0)), units
