"""Test errors on the standard example, and how near each kind of cross-validation comes to them.

python -m benchmarks.studies.pretrained_lasso [DRAWS]
"""

import sys

import numpy as np

from app.kinds.pretrained_lasso.examples import standard_example
from solvers.arrays import Floats
from solvers.elastic_net import Outcome, Settings
from solvers.folds import assign_folds
from solvers.pretrained_lasso import Recipe, Sample, Selection, compare, fit, sample_scores

COMPONENTS = ("overall", "pretrained", "individual")
RECIPE = Recipe(Settings("gaussian"), alphas=[0.5])


def draw(seed: int) -> tuple[Floats, Sample]:
    columns = standard_example(seed)
    y, groups = columns.pop("y"), columns.pop("group") - 1
    folds = assign_folds(len(y), 10, seed, groups=groups)
    sample = Sample("input_groups", "12345", Outcome("gaussian", y), np.ones(len(y)), groups, folds)
    return np.array(list(columns.values())).T, sample


def errors(seed: int) -> tuple[list[float], list[float]]:
    """Each component's mean squared error on new rows, and by cross-validation."""
    (x, sample), (new_x, new) = draw(2 * seed), draw(2 * seed + 1)
    fitted = fit(x, sample, RECIPE)
    model, cv = fitted.model, fitted.validation
    assert cv
    assert cv.overall
    links = (
        model.scored_link(selection, new_x, new.groups)
        for selection in (Selection(None), model.at_alpha(0), model.at_alpha(1))
    )
    tested = [float(sample_scores(new, link, "mse").overall) for link in links]
    return tested, [float(cv.overall.overall), *cv.by_alpha.overall]


def outer_errors(seed: int) -> list[float]:
    x, sample = draw(2 * seed)
    folds = sample.folds
    assert folds is not None
    scores = compare(x, sample, RECIPE, "mse", folds, folds.__getitem__).scores
    return [float(scores[name].overall) for name in COMPONENTS]


def main(draws: int) -> None:
    found = np.array([[*errors(seed), outer_errors(seed)] for seed in range(draws)])
    print(f"| mean squared error | {' | '.join(COMPONENTS)} |\n|{' --- |' * 4}")
    titles = ("new rows", "cross-validation", "10 outer folds")
    for title, values in zip(titles, found.swapaxes(0, 1), strict=True):
        cells = (f"{one.mean():.0f} ± {one.std(ddof=1) / draws**0.5:.0f}" for one in values.T)
        print(f"| {title} | {' | '.join(cells)} |")
    print(f"Pretrained is best on new rows in {(found[:, 0].argmin(axis=1) == 1).sum()} draws.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
