"""Test errors on the standard example, and how near each kind of cross-validation comes to them.

python -m benchmarks.studies.pretrained_lasso [DRAWS]
"""

import sys

import numpy as np

from app.kinds.pretrained_lasso.examples import standard_example
from solvers.arrays import Floats
from solvers.elastic_net import Outcome, Settings
from solvers.folds import assign_folds
from solvers.pretrained_lasso import Fitted, Recipe, Sample, Selection, compare, fit, sample_scores

COMPONENTS = ("overall", "pretrained", "individual")
ESTIMATES = ("new rows", "cross-validation", "10 outer folds")
RECIPE = Recipe(Settings("gaussian"), alphas=[0.5])


def draw(seed: int) -> tuple[Floats, Sample]:
    columns = standard_example(seed)
    y, groups = columns.pop("y"), columns.pop("group") - 1
    folds = assign_folds(len(y), 10, seed, groups=groups)
    sample = Sample("input_groups", "12345", Outcome("gaussian", y), np.ones(len(y)), groups, folds)
    return np.array(list(columns.values())).T, sample


def fit_and_test(seed: int, test_draws: int = 1) -> tuple[Fitted, Floats]:
    """A fit, and the mean squared errors of `COMPONENTS` on new rows."""
    fitted = fit(*draw(100 * seed), RECIPE)
    model, errors = fitted.model, []
    selections = Selection(None), model.at_alpha(0), model.at_alpha(1)
    for x, new in map(draw, 100 * seed + 1 + np.arange(test_draws)):
        links = (model.scored_link(selection, x, new.groups) for selection in selections)
        errors.append([sample_scores(new, link, "mse").overall for link in links])
    return fitted, np.mean(errors, axis=0)


def one_draw(seed: int) -> tuple[list[Floats], bool]:
    """The errors by each of `ESTIMATES`, and whether the interval covers the gain on new rows."""
    (fitted, tested), (x, sample) = fit_and_test(seed, test_draws=10), draw(100 * seed)
    cv, folds = fitted.validation, sample.folds
    assert cv is not None
    assert cv.overall is not None
    assert folds is not None
    outer = compare(x, sample, RECIPE, "mse", folds, folds.__getitem__)
    gain = outer.gains["individual"]
    return [
        tested,
        np.append(cv.overall.overall, cv.by_alpha.overall),
        np.array([outer.scores[name].overall for name in COMPONENTS]),
    ], gain.lower[-1] < tested[2] - tested[1] < gain.upper[-1]


def main(draws: int) -> None:
    errors, covered = map(np.array, zip(*map(one_draw, range(draws)), strict=True))
    print(f"| mean squared error | {' | '.join(COMPONENTS)} |\n|{' --- |' * 4}")
    for title, values in zip(ESTIMATES, errors.swapaxes(0, 1), strict=True):
        cells = (f"{one.mean():.0f} ({one.std(ddof=1):.0f})" for one in values.T)
        print(f"| {title} | {' | '.join(cells)} |")
    print(f"Pretrained is best on new rows in {(errors[:, 0].argmin(axis=1) == 1).sum()} draws.")
    print(f"The interval for its gain over individual covers that on new rows in {covered.sum()}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
