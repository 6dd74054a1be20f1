"""The whole procedure, and an outer cross-validation around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from solvers.arrays import Floats, Ints, Matrix, take_rows
from solvers.elastic_net import Measure
from solvers.pretrained_lasso.model import Model, Selection
from solvers.pretrained_lasso.scores import Scores, as_loss, scores_by_fold, weighted_mean
from solvers.pretrained_lasso.stages import Recipe, Reused, fit_stages
from solvers.pretrained_lasso.tasks import Sample
from solvers.pretrained_lasso.validation import HeldOut, Validation, validate
from solvers.progress import SILENT, Progress

_NOTHING = Reused()


@dataclass(frozen=True)
class Fitted:
    """Without folds there is only the model."""

    model: Model
    validation: Validation | None
    held_out: HeldOut | None


@dataclass(frozen=True)
class Gain:
    """How much better the pretrained model scores: for each task, then for the whole sample.

    `margin` is half the width of a 95% interval, from the folds' paired differences.
    """

    estimate: Floats
    se: Floats
    margin: Floats

    @property
    def lower(self) -> Floats:
        return self.estimate - self.margin

    @property
    def upper(self) -> Floats:
        return self.estimate + self.margin


@dataclass(frozen=True)
class Comparison:
    """Scores on rows that had no part in choosing alpha or any lambda.

    `scores` are by component, with `varying` for each task at its own alpha. `gains` are those of
    `pretrained` over `individual` and over `overall`.
    """

    alpha_hats: Floats
    scores: dict[str, Scores]
    gains: dict[str, Gain]
    converged: bool


def fit(
    x: Matrix,
    sample: Sample,
    recipe: Recipe,
    reused: Reused = _NOTHING,
    progress: Progress = SILENT,
) -> Fitted:
    """Fit both stages at every alpha, and cross-validate them if the sample has folds."""
    model = fit_stages(x, sample, recipe, reused, progress)
    if sample.folds is None:
        return Fitted(model, None, None)
    return Fitted(model, *validate(x, sample, recipe, model))


def compare(
    x: Matrix,
    sample: Sample,
    recipe: Recipe,
    measure: Measure,
    outer: Ints,
    inner_folds: Callable[[Ints], Ints],
    progress: Progress = SILENT,
) -> Comparison:
    """Repeat `fit` without each `outer` fold. `inner_folds` gives the folds of the rows left."""
    count, recipe = int(outer.max()) + 1, replace(recipe, hold_out_path=False)
    links: dict[str, list[Floats]] = {}
    alpha_hats, converged = [], True
    for fold in range(count):
        rows = np.flatnonzero(outer != fold)
        part = progress.part(fold / count, (fold + 1) / count, f"Outer fold {fold + 1} of {count}")
        fitted = fit(
            take_rows(x, rows), sample.take(rows, inner_folds(rows)), recipe, progress=part
        )
        model, validation = fitted.model, fitted.validation
        assert validation is not None
        selections = {
            "pretrained": model.at_alpha(validation.best),
            "varying": Selection(validation.varying),
            "individual": model.at_alpha(-1),
        } | ({"overall": Selection(None)} if model.overall else {})
        for name, selection in selections.items():
            links.setdefault(name, []).append(model.scored_link(selection, x, sample.groups))
        alpha_hats.append(model.alphas[validation.best])
        converged &= model.converged
    by_fold = {
        name: scores_by_fold(sample, outer, np.array(links[name]), measure) for name in links
    }
    means = {name: weighted_mean(*found) for name, found in by_fold.items()}
    scores = {name: Scores.of(mean[-1], mean[:-1], sample.sizes) for name, mean in means.items()}
    pretrained, weights = by_fold["pretrained"]
    gains: dict[str, Gain] = {
        name: _gain(as_loss(by_fold[name][0] - pretrained, measure), weights)
        for name in ("individual", "overall")
        if name in by_fold
    }
    return Comparison(np.array(alpha_hats), scores, gains, converged)


def _gain(differences: Floats, weights: Floats) -> Gain:
    estimate = weighted_mean(differences, weights)
    spare = np.count_nonzero(weights, axis=1) - 1.0
    spare[spare < 1] = np.nan
    variance = weighted_mean((differences - estimate[:, None]) ** 2, weights) / spare
    # The folds share training rows, so their differences vary too little. Nadeau and Bengio's
    # correction allows for that.
    se = np.sqrt(variance * (1 + (spare + 1) / spare))
    return Gain(estimate, se, stdtrit(spare, 0.975) * se)
