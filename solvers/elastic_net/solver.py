"""Fit and cross-validate problems on prepared rows."""

import threading
from collections.abc import Sequence

import numpy as np

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net.cox import baseline_hazard
from solvers.elastic_net.measures import score
from solvers.elastic_net.model import Measure, Outcome, Problem, Settings, scaled_penalty_factors
from solvers.elastic_net.paths import PathSolver
from solvers.elastic_net.results import Curve, Path, Result
from solvers.elastic_net.rows import Rows
from solvers.elastic_net.targets import ArrangedOutcome, Target
from solvers.elastic_net.validation import Predictor, fold_scores, summarise, usable_measure
from solvers.progress import SILENT, Progress
from solvers.threads import parallel_map

# Below this many values, a fit is mostly Python, and threads would only wait for each other.
_WORTH_THREADS = 4000


def fit(
    x: Matrix,
    outcome: Outcome,
    settings: Settings,
    weights: Floats | None = None,
    folds: Ints | None = None,
    offset: Floats | None = None,
    penalty_factors: Floats | None = None,
    progress: Progress = SILENT,
) -> Result:
    """One elastic net, cross-validated if there are `folds`. The factors are scaled to mean 1."""
    factors = None if penalty_factors is None else scaled_penalty_factors(penalty_factors)
    rows = Rows(x, settings, weights, folds, progress=progress)
    return solve(rows, [Problem(outcome, offset, factors)], progress)[0]


def solve(
    rows: Rows,
    problems: Sequence[Problem],
    progress: Progress = SILENT,
    keep_fold_paths: bool = True,
) -> list[Result]:
    """Fit each problem's path on all the rows, and then the same lambdas without each fold."""
    batch = _Batch(rows, problems, progress, keep_fold_paths)
    return batch.each(batch.solve, problems)


class _Batch:
    """What problems on the same rows share: their outcomes, and each thread's working arrays."""

    def __init__(
        self, rows: Rows, problems: Sequence[Problem], progress: Progress, keep_fold_paths: bool
    ) -> None:
        self._rows, self._progress, self._keep_fold_paths = rows, progress, keep_fold_paths
        self._outcomes: dict[int, tuple[ArrangedOutcome, Measure]] = {}
        for problem in problems:
            if id(problem.outcome) not in self._outcomes:
                arranged = ArrangedOutcome(rows, problem.outcome)
                self._outcomes[id(problem.outcome)] = arranged, usable_measure(arranged)
        self._solvers: dict[tuple[int, int], PathSolver] = {}
        self._n_fits = len(problems) * (1 + len(rows.folds))
        self._done, self._reported = 0, 0.0
        self._lock = threading.Lock()
        threads_pay = rows.n_rows * rows.n_features >= _WORTH_THREADS
        self.each = parallel_map if threads_pay else lambda function, items: [*map(function, items)]

    def solve(self, problem: Problem) -> Result:
        rows = self._rows
        outcome, measure = self._outcomes[id(problem.outcome)]
        target = Target(outcome, problem)
        key = threading.get_ident

        def solver() -> PathSolver:
            slot = key(), problem.outcome.width
            if slot not in self._solvers:
                self._solvers[slot] = PathSolver(rows, problem.outcome.width)
            return self._solvers[slot]

        within = Progress(lambda fraction, _: self._report(fraction), self._progress.should_stop)
        path = solver().fit(target, 0, rows.training(0), None, within)
        self._report(0.0, finished=1)

        def validate(fold: int) -> tuple[Path, Floats]:
            training = rows.training(1 + fold)
            fold_path = solver().fit(target, 1 + fold, training, path.lambdas, within)
            losses = fold_scores(target, fold, training, fold_path, measure)
            self._report(0.0, finished=1)
            return fold_path, losses

        validated = self.each(validate, rows.folds)
        fold_paths = {fold: own for fold, (own, _) in zip(rows.folds, validated, strict=True)}
        by_fold = np.array([losses for _, losses in validated])
        curve = summarise(rows, path.lambdas, measure, by_fold) if validated else None
        return Result(
            path,
            fold_paths if self._keep_fold_paths else {},
            curve,
            None if curve is None else _held_out(target, fold_paths, curve),
            all(_converged(own) for own in (path, *fold_paths.values())),
        )

    def _report(self, fraction: float, finished: int = 0) -> None:
        """Count `finished` fits, and a `fraction` of another, without ever going backwards."""
        with self._lock:
            self._done += finished
            self._reported = max(self._reported, (self._done + fraction) / self._n_fits)
            self._progress.update(self._reported)


def _converged(path: Path) -> bool:
    return bool(path.converged.all()) and (path.relaxed is None or _converged(path.relaxed))


def _held_out(target: Target, fold_paths: dict[int, Path], curve: Curve) -> Floats:
    rows, choices = target.rows, (curve.best, curve.one_se)
    indices = [choice.index for choice in choices]
    gammas = np.array([choice.gamma for choice in choices])[:, None, None]
    etas = np.empty((2, len(target.level), rows.n_rows))
    for fold, path in fold_paths.items():
        span = rows.held_out(fold)
        predictor = Predictor(target, fold, rows.training(1 + fold), path, span)
        etas[:, :, span] = predictor.blended(indices, gammas)
    held_out = np.empty((2, rows.n_rows, len(target.level)))
    held_out[:, rows.order] = etas.swapaxes(1, 2)
    return held_out


def warm_up() -> None:
    """Compile, or load, every kernel."""
    x = np.cos(np.arange(6 * 512.0) ** 2).reshape(6, -1)
    outcome = Outcome("cox", np.column_stack([np.arange(6.0), np.ones(6)]))
    fit(x, outcome, Settings("cox", nlambda=2, lambda_min_ratio=0.9))
    baseline_hazard(outcome, x[:, :1])
    score(outcome, x[:, :1], "C")
