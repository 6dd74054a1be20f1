"""The outcome and propensity models, and the contrasts that they give."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from solvers import elastic_net
from solvers.arrays import Bools, ByRows, Floats, Ints, Matrix, take_rows
from solvers.folds import assign_folds
from solvers.mpersonalized.outcome_design import OutcomeDesign
from solvers.mpersonalized.settings import Settings
from solvers.mpersonalized.trial import Task, Trial, rows_of, varies
from solvers.progress import Progress

# Estimated propensities stay this far from 0 and 1.
PROPENSITY_FLOOR = 0.01
# With fewer rows, or fewer of either class, cross-validation cannot tell one lasso from another.
FEWEST_ROWS, FEWEST_OF_A_CLASS = 10, 3
# A path as deep as the engine's default would spend half of so few values on overfitting.
_LAMBDAS, _LAMBDA_MIN_RATIO = 10, 0.01


@dataclass(frozen=True)
class WorkingModels:
    """Linear predictors, each an intercept and then a coefficient for every feature."""

    # Tasks by arm (control, treated). Those of binary outcomes are log odds.
    outcome: Floats
    # By study: the log odds of treatment, if it is estimated.
    propensity: Floats | None


@dataclass(frozen=True)
class Expectations:
    """What the working models say of each row."""

    # Arms by rows by outcomes.
    outcome: Floats
    # Rows by 1: the chance of treatment.
    propensity: Floats


def fit_outcome_model(
    trial: Trial, x: ByRows, task: Task, training: Bools, settings: Settings, progress: Progress
) -> Floats:
    """Regress the outcome on x, t and t*x. Without augmentation or enough rows, take arm means."""
    rows = rows_of(task.rows, training)
    if not len(rows):
        # A study that is held out whole borrows the model of all the others.
        rows = np.flatnonzero(training)
    y, treated, weights = trial.y[rows, task.outcome], trial.treated[rows], trial.weights[rows]
    binary, n_features = trial.binary[task.outcome], x.shape[1]
    arms = np.zeros((2, 1 + n_features))
    if not (settings.eff_aug and varies(treated) and varies(y) and _enough(y, binary)):
        for arm, own in enumerate([~treated, treated]):
            among = own if own.any() else ~own
            mean = np.average(y[among], weights=weights[among])
            arms[arm, 0] = logit(np.clip(mean, 1e-9, 1 - 1e-9)) if binary else mean
        return arms

    design = OutcomeDesign(x, rows, np.where(treated, 1.0, -1.0), weights)
    penalised = settings.response_model == "lasso" or not has_room_for_linear(treated, n_features)
    fitted = _regress(trial, rows, design.matrix(), y, binary, penalised, settings, progress)
    average, half_effect = fitted[: n_features + 1], fitted[n_features + 1 :]
    half_effect[0] -= half_effect[1:] @ design.centres
    arms[0], arms[1] = average - half_effect, average + half_effect
    return arms


def has_room_for_linear(treated: Bools, n_features: int) -> bool:
    """Whether each arm has more rows than an unpenalised model has coefficients for it."""
    return min(treated.sum(), (~treated).sum()) > n_features + 1


def fit_propensity_model(
    trial: Trial, x: ByRows, study: slice, training: Bools, settings: Settings, progress: Progress
) -> Floats:
    """A logistic lasso of treatment; with too few rows, the study's share treated."""
    rows = rows_of(study, training)
    if not len(rows):
        # A study that is held out whole has its own habits of treatment, which tell no outcome.
        rows = np.arange(study.start, study.stop)
    treated = trial.treated[rows].astype(float)
    if _enough(treated, binary=True):
        return _regress(trial, rows, take_rows(x, rows), treated, True, True, settings, progress)
    share = np.average(trial.treated[study], weights=trial.weights[study])
    return np.pad([logit(share)], (0, x.shape[1]))


def expectations(trial: Trial, x: ByRows, models: WorkingModels) -> Expectations:
    """Apply the working models to every row."""
    outcome = np.empty((2, *trial.y.shape))
    for arms, (_, rows, column) in zip(models.outcome, trial.tasks, strict=True):
        link = arms[:, :1] + arms[:, 1:] @ x[rows].T
        outcome[:, rows, column] = expit(link) if trial.binary[column] else link
    if models.propensity is None:
        return Expectations(outcome, trial.known_propensity[:, None])
    link = np.concatenate(
        [b[0] + x[rows] @ b[1:] for b, rows in zip(models.propensity, trial.studies, strict=True)]
    )
    return Expectations(outcome, expit(link).clip(PROPENSITY_FLOOR, 1 - PROPENSITY_FLOOR)[:, None])


def contrasts_of(trial: Trial, expected: Expectations, augmented: bool) -> Floats:
    """Each row's unbiased estimate of its benefit from treatment: rows by outcomes."""
    chance, y = expected.propensity, trial.y
    if augmented:
        y = y - (1 - chance) * expected.outcome[1] - chance * expected.outcome[0]
    signs = np.where(trial.larger_is_better, 1.0, -1.0)
    return signs * y / np.where(trial.treated[:, None], chance, chance - 1)


def _enough(y: Floats, binary: bool) -> bool:
    return len(y) >= FEWEST_ROWS and (
        not binary or min(y.sum(), len(y) - y.sum()) >= FEWEST_OF_A_CLASS
    )


def _regress(
    trial: Trial,
    rows: Ints,
    design: Matrix | elastic_net.Computed,
    y: Floats,
    binary: bool,
    penalised: bool,
    settings: Settings,
    progress: Progress,
) -> Floats:
    """The intercept and coefficients of a lasso at its best lambda, or of an unpenalised fit."""
    family: elastic_net.Family = "binomial" if binary else "gaussian"
    folds = None
    if penalised:
        engine = elastic_net.Settings(family, nlambda=_LAMBDAS, lambda_min_ratio=_LAMBDA_MIN_RATIO)
        folds = assign_folds(
            len(rows),
            settings.contrast_folds,
            settings.seed,
            strata=y.astype(np.int64) if binary else None,
            clusters=trial.clusters_to_split(rows),
        )
    else:
        engine = elastic_net.Settings(family, lambdas=np.zeros(1))
    # The engine's own messages would scramble those of the fits running beside it.
    quiet = Progress(should_stop=progress.should_stop)
    prepared = elastic_net.prepare(design, engine, trial.weights[rows], folds, progress=quiet)
    problem = elastic_net.Problem(elastic_net.Outcome(family, y))
    (result,) = elastic_net.solve(prepared, [problem], quiet, keep_fold_paths=False)
    best = result.path.at(result.curve.best.lambda_ if result.curve else result.path.lambdas[0])
    return np.concatenate([best.intercept, best.dense(design.shape[1])[:, 0]])
