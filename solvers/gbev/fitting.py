"""A whole fit: the mixture, cross-validation of the number of rounds, and the final trees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Bools, Floats, Ints, Matrix, as_dense
from solvers.gbev.boosting import Booster, mean_loss
from solvers.gbev.design import Design, draws_kept
from solvers.gbev.measurements import Measurements
from solvers.gbev.mixture import MOST_COMPONENTS, estimate_mixture
from solvers.gbev.model import PREDICTION_POINTS, Model
from solvers.gbev.posterior import Conditioner, Mixture, sobol_points
from solvers.gbev.settings import Settings
from solvers.imputation import column_fills, filled, has_missing
from solvers.progress import SILENT, Progress
from solvers.threads import parallel_map, thread_count

# Passes over one value that a kernel call may make: about a tenth of a second.
_WORK_A_CALL = 4e8
_FITS_A_CALL = 1_000_000
# A stored value of a sparse column costs about as much as this many dense ones.
_SPARSE_COST = 20
_MOST_ROUNDS_A_CALL = 100


@dataclass(frozen=True)
class Data:
    """Training rows. `exact` may hold NaN; `y` is 0 or 1 under `logLike`; weights are positive."""

    measured: Measurements
    exact: Matrix
    y: Floats
    weights: Floats


@dataclass(frozen=True)
class CvCurve:
    """The held-out loss after each of `rounds`."""

    rounds: Ints
    mean: Floats
    se: Floats

    @property
    def best(self) -> int:
        """The place of the lowest loss."""
        return int(self.mean.argmin())

    @property
    def best_round(self) -> int:
        return int(self.rounds[self.best])

    @property
    def still_falling(self) -> bool:
        """Whether the last fifth of the rounds lowered the loss by over half a percent."""
        earlier = self.mean[self.rounds <= 0.8 * self.rounds[-1]]
        return bool(len(earlier) and self.mean.min() < 0.995 * earlier.min())


@dataclass(frozen=True)
class Boosted:
    """A model, its training `loss` after each of `rounds`, and what cross-validation found."""

    model: Model
    rounds: Ints
    loss: Floats
    cv: CvCurve | None
    # Each row's fit at the best round, from the fold that left it out.
    held_out: Floats | None


def fit_gbev(
    data: Data,
    sigma_me: Floats,
    settings: Settings,
    *,
    mixture: Mixture | None = None,
    folds: Ints | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Boosted:
    """Fit F so that E[F(X) | W] matches y. `folds` are needed unless `settings.nboost` is set."""

    def design_for(weights: Floats) -> Design:
        exact = _imputed(data.exact, weights)
        given = as_dense(exact[:, covariates])
        posterior = conditioner(data.measured.values, given, data.measured.pattern)
        return Design(posterior, exact, settings, np.random.default_rng([seed, 0]), progress)

    def booster(weights: Floats, stream: int) -> Booster:
        own = design_for(weights) if incomplete and weights is not data.weights else design
        return Booster(own, data.y, weights, settings, np.random.default_rng([seed, 2, stream]))

    if mixture is None:
        progress.update(0.0, "estimating the distribution of the true values")
        exact, rng = _imputed(data.exact, data.weights), np.random.default_rng([seed, 1])
        mixture = estimate_mixture(data.measured, sigma_me, exact, data.weights, rng, progress)
    conditioner = Conditioner(mixture, data.measured.error_shares * sigma_me)
    covariates, incomplete = mixture.covariates, has_missing(data.exact)
    design = design_for(data.weights)

    cv = held_out = None
    if folds is not None:
        tested = [folds == fold for fold in np.unique(folds)]
        boosters = [booster(data.weights * ~rows, 1 + k) for k, rows in enumerate(tested)]
        stretches = _stretches(design, settings, settings.nboost or settings.most_rounds)
        share = progress.part(0.02, 0.9, "cross-validation")
        cv, held_out = _cross_validate(boosters, tested, data, settings, stretches, share)
        del boosters
        progress = progress.part(0.9, 1.0)
        settings = replace(settings, nboost=settings.nboost or cv.best_round)
    if settings.nboost is None:
        raise ValueError("choosing the number of rounds needs folds")

    final, parts, rounds, losses = booster(data.weights, 0), [], [], []
    for numbers, recorded in _stretches(design, settings, settings.nboost):
        trees, fits = final.advance(recorded, slice(None))
        parts.append(trees)
        rounds.append(numbers[recorded])
        losses.append(mean_loss(settings.type_measure, data.y, fits, data.weights))
        progress.update(numbers[-1] / settings.nboost, f"round {numbers[-1]} of {settings.nboost}")
    model = Model(
        settings.logistic,
        final.intercept,
        final.joined(parts),
        sigma_me,
        mixture,
        column_fills(data.exact, data.weights),
        sobol_points(len(sigma_me), PREDICTION_POINTS),
    )
    return Boosted(model, np.concatenate(rounds), np.concatenate(losses), cv, held_out)


def peak_bytes(
    n_rows: int, n_noisy: int, exact_bytes: int, n_folds: int, incomplete: bool, settings: Settings
) -> int:
    """An estimate of what `fit_gbev` allocates, with its input."""
    n_exact = exact_bytes // (8 * n_rows) + 1
    n_draws = draws_kept(n_rows, n_noisy, settings)
    designs = (4 * n_draws * n_noisy + 12 * n_exact) * (1 + n_folds * incomplete)
    boosters = (1 + n_folds) * (13 + 4 * n_draws * settings.logistic)
    growing = thread_count() * 4 * (settings.mc * (settings.max_depth + 1) + settings.n_splits)
    inputs = 20 * n_exact + 8 * (n_noisy + 1) * (MOST_COMPONENTS + 4)
    trees = 3 * 56 * settings.n_splits * (settings.nboost or settings.most_rounds)
    return n_rows * (designs + boosters + growing + inputs) + trees + 40 * _FITS_A_CALL


def _imputed(exact: Matrix, weights: Floats) -> Matrix:
    return filled(exact, column_fills(exact, weights)) if has_missing(exact) else exact


def _stretches(design: Design, settings: Settings, last: int) -> Iterator[tuple[Ints, Bools]]:
    """The numbers of the rounds for each kernel call, and after which of them the loss is taken."""
    n = design.x.shape[1]
    cuts = settings.s_points * max(1, settings.max_split_attempts // 10)
    lines = np.where(design.noisy, settings.mc + 1, 2)[design.line >= 0].sum()
    stored = _SPARSE_COST * (len(design.sparse.rows) + len(design.line))
    passes = (lines + stored / n) * (cuts + 1)
    work = n * settings.n_splits * (passes + design.n_draws * settings.logistic)
    length = min(_WORK_A_CALL / work, _FITS_A_CALL * settings.interm_pred / n, _MOST_ROUNDS_A_CALL)
    step = max(1, int(length))
    for first in range(1, last + 1, step):
        numbers = np.arange(first, min(first + step, last + 1))
        yield numbers, (numbers % settings.interm_pred == 0) | (numbers == last)


def _cross_validate(
    boosters: list[Booster],
    tested: list[Bools],
    data: Data,
    settings: Settings,
    stretches: Iterator[tuple[Ints, Bools]],
    progress: Progress,
) -> tuple[CvCurve, Floats]:
    """Boost all folds in step: to `nboost`, or until the loss has long stopped falling."""
    rows = [np.flatnonzero(mask) for mask in tested]
    fold_weights = np.array([data.weights[fold].sum() for fold in rows]) / data.weights.sum()
    rounds, means, errors = [], [], []
    held_out, lowest, done = np.empty(len(data.y)), np.inf, 0.0
    # Gains of less than a few rows' loss do not keep the search going. The likelihood has the
    # higher bar: it long rewards sharper boundaries by a hair, and p(x) gets no truer.
    to_beat, last_gain, least_gain = np.inf, 0, (5 if settings.logistic else 1) / len(data.y)
    for numbers, recorded in stretches:

        def advance(k: int, recorded: Bools = recorded) -> tuple[Floats, Floats]:
            progress.check()
            _, fits = boosters[k].advance(recorded, rows[k])
            y, weights = data.y[rows[k]], data.weights[rows[k]]
            return fits, mean_loss(settings.type_measure, y, fits, weights)

        fits, scores = zip(*parallel_map(advance, range(len(rows))), strict=True)
        mean = fold_weights @ np.array(scores)
        rounds.append(numbers[recorded])
        means.append(mean)
        errors.append(np.sqrt(fold_weights @ (np.array(scores) - mean) ** 2 / (len(rows) - 1)))
        if len(mean) and mean.min() < lowest:
            best, lowest = mean.argmin(), mean.min()
            held_out[np.concatenate(rows)] = np.concatenate([fold[best] for fold in fits])
            if lowest < to_beat:
                to_beat, last_gain = lowest * (1 - least_gain), rounds[-1][best]
        goal = settings.nboost or min(settings.most_rounds, 2 * last_gain + 200)
        # The goal recedes while the loss falls, and the bar must not go back.
        done = max(done, numbers[-1] / (settings.nboost or goal + 1000))
        progress.update(done, f"round {numbers[-1]}")
        if last_gain and numbers[-1] >= goal:
            break
    return CvCurve(np.concatenate(rounds), np.concatenate(means), np.concatenate(errors)), held_out
