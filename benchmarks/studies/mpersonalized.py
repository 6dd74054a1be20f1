"""How good the treatment rules are, and how honest their value, on the standard example.

python -m benchmarks.studies.mpersonalized [DRAWS]
"""

import sys
from typing import get_args

import numpy as np

from solvers.folds import assign_folds
from solvers.mpersonalized import Settings, fit_rules, standard_example
from solvers.mpersonalized.settings import Penalty

RULES = {f"`{penalty}`": Settings(penalty) for penalty in get_args(Penalty)}
RULES["single rule"] = Settings(single_rule=True)
HEADER = [
    "penalty",
    "agreement",
    "true value lost",
    "estimate less true value",
    "covered, by study",
    "covered, pooled",
    "chose a last lambda",
]


def one_draw(seed: int, settings: Settings) -> list[float]:
    """The figures of `HEADER` for one simulated meta-analysis."""
    trial, truth = standard_example(seed)
    folds = assign_folds(len(trial.y), 5, seed, groups=trial.study, strata=trial.treated * 1)
    fit = fit_rules(trial, settings, folds)
    assert fit.curve is not None
    assert fit.value is not None
    assert fit.converged
    intercepts = fit.path.intercepts[fit.curve.best]
    coefficients = np.zeros((len(intercepts), trial.x.shape[1]))
    coefficients[:, fit.path.support] = fit.path.coefficients[fit.curve.best]

    new_rows = np.random.default_rng([seed, 1]).standard_normal((20_000, trial.x.shape[1]))
    values = truth.value(intercepts, coefficients)
    best = truth.value(truth.effect[:, 0] + 0.5, truth.effect[:, 1:])
    errors = fit.value.estimate[:, 0] - np.append(values, values.mean())
    covered = np.abs(errors) < fit.value.margin[:, 0]
    n_rows, n_columns = fit.grid.lambda1.shape
    row, column = divmod(fit.curve.best, n_columns)
    last = 0 < column == n_columns - 1 or (fit.grid.tau0 is None and 0 < row == n_rows - 1)
    agreement = truth.agreement(intercepts, coefficients, new_rows)
    return [agreement, (best - values).mean(), errors[-1], covered[:-1].mean(), covered[-1], last]


def main(draws: int) -> None:
    print("|", " | ".join(HEADER), "|\n|" + " --- |" * len(HEADER))
    for name, settings in RULES.items():
        agreement, lost, bias, by_study, pooled, last = np.mean(
            [one_draw(seed, settings) for seed in range(draws)], axis=0
        )
        print(
            f"| {name} | {agreement:.1%} | {lost:.2f} | {bias:+.2f} | {by_study:.0%} "
            f"| {pooled * draws:.0f} of {draws} | {last * draws:.0f} of {draws} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
