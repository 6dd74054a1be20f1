"""Fit and cross-validate problems on prepared rows."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.sparse import csc_array

from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net.cox import baseline_hazard
from solvers.elastic_net.fitted import Fitted, joined
from solvers.elastic_net.lane_losses import TooSlow
from solvers.elastic_net.lockstep import Lockstep, teams, warm_up_lanes
from solvers.elastic_net.measures import score
from solvers.elastic_net.memory import MOST_FOLD_BYTES, Shelf
from solvers.elastic_net.model import Measure, Outcome, Problem, Settings, scaled_penalty_factors
from solvers.elastic_net.paths import PathSolver
from solvers.elastic_net.results import HeldOutPath, Result
from solvers.elastic_net.rows import Rows, Training
from solvers.elastic_net.targets import ArrangedOutcome, Target
from solvers.elastic_net.validation import fold_scores, held_out_etas, summarise, usable_measure
from solvers.progress import SILENT, Progress
from solvers.threads import limit_threads, parallel_map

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
    keep_held_out_path: bool = False,
) -> Result:
    """One elastic net, cross-validated if there are `folds`. The factors are scaled to mean 1."""
    factors = None if penalty_factors is None else scaled_penalty_factors(penalty_factors)
    rows = Rows(x, settings, weights, folds, progress=progress)
    problem = Problem(outcome, offset, factors)
    return solve(rows, [problem], progress, keep_held_out_path=keep_held_out_path)[0]


def solve(
    rows: Rows,
    problems: Sequence[Problem],
    progress: Progress = SILENT,
    keep_fold_paths: bool = True,
    keep_held_out_path: bool = False,
) -> list[Result]:
    """Fit each problem's path on all the rows, and then the same lambdas without each fold."""
    batch = _Batch(rows, problems, progress, keep_fold_paths, keep_held_out_path)
    if rows.n_rows * rows.n_features < _WORTH_THREADS:
        with limit_threads(1):
            return [batch.solve(problem) for problem in problems]
    return parallel_map(batch.solve, problems)


class _Batch:
    """What problems on the same rows share: their outcomes, and working arrays."""

    def __init__(
        self,
        rows: Rows,
        problems: Sequence[Problem],
        progress: Progress,
        keep_fold_paths: bool,
        keep_held_out_path: bool,
    ) -> None:
        self._rows, self._progress, self._keep_fold_paths = rows, progress, keep_fold_paths
        self._n_kept = (1 + rows.settings.relax) * (keep_held_out_path and bool(rows.folds))
        self._outcomes: dict[int, tuple[ArrangedOutcome, Measure]] = {}
        for problem in problems:
            if id(problem.outcome) not in self._outcomes:
                arranged = ArrangedOutcome(rows, problem.outcome)
                self._outcomes[id(problem.outcome)] = arranged, usable_measure(arranged)
        self._idle_solvers: dict[int, list[PathSolver]] = {}  # by number of classes
        self._n_fits = len(problems) * (1 + len(rows.folds))
        self._done, self._reported = 0, 0.0
        self._lock = threading.Lock()

    def solve(self, problem: Problem) -> Result:
        rows = self._rows
        outcome, measure = self._outcomes[id(problem.outcome)]
        target = Target(outcome, problem)
        whole = self._fit(target, rows.training(0), None)
        if whole.ending == "nothing_to_fit":
            # Its one lambda stands for any at which nothing enters, in the folds as well.
            target.exclude_penalised()
        kept = np.zeros((self._n_kept, len(whole.lambdas), rows.n_rows, len(target.level)))

        def validate(run: int) -> tuple[Fitted, Floats]:
            training = rows.training(run)
            fitted = self._fit(target, training, whole.lambdas)
            scores = fold_scores(target, training, fitted, measure, self._progress, kept)
            if not rows.small and len(rows.folds) * fitted.values.nbytes > MOST_FOLD_BYTES:
                # Without room on the disk, the path stays in memory.
                with suppress(OSError), Shelf(on_disk=True) as shelf:
                    shelf.add(fitted.values)
                    fitted = replace(fitted, values=shelf.array().reshape(fitted.values.shape))
            return fitted, scores

        def validate_team(team: list[int]) -> list[tuple[Fitted, Floats]]:
            try:
                return self._validate_together(target, team, whole.lambdas, measure, kept)
            except (TooSlow, OSError):
                return [validate(run) for run in team]

        if together := teams(rows, whole):
            with self._lock:
                self._idle_solvers.clear()  # their traces are as large as a path
            validated = list(chain.from_iterable(parallel_map(validate_team, together)))
        else:
            validated = rows.map_runs(validate)
        runs, curve, fold_paths = [fitted for fitted, _ in validated], None, {}
        if validated:
            by_fold = np.concatenate([scores for _, scores in validated])
            curve = summarise(rows, whole.lambdas, measure, by_fold)
        if self._keep_fold_paths:
            paths = (fitted.path(fit) for fitted in runs for fit in range(len(fitted.values)))
            fold_paths = dict(zip(rows.folds, paths, strict=True))
        return Result(
            whole.path(0),
            fold_paths,
            curve,
            None if curve is None else held_out_etas(target, runs, curve),
            all(fitted.converged.all() for fitted in (whole, *runs)),
            HeldOutPath(whole.lambdas, *kept) if self._n_kept else None,
        )

    def _validate_together(
        self, target: Target, team: list[int], lambdas: Floats, measure: Measure, kept: Floats
    ) -> list[tuple[Fitted, Floats]]:
        """Score and shelve each stretch of the folds' paths as it comes."""
        rows, trainings = self._rows, [self._rows.training(run) for run in team]
        lockstep = Lockstep(target, trainings, lambdas, self._within())
        on_disk = 8 * len(rows.folds) * len(lambdas) * rows.n_features > MOST_FOLD_BYTES
        parts: list[list[Fitted]] = [[] for _ in team]
        scores: list[list[Floats]] = [[] for _ in team]
        with ExitStack() as stack:
            shelves = [stack.enter_context(Shelf(on_disk)) for _ in team]
            for stretch in lockstep.stretches():
                here, kept = np.split(kept, [len(stretch[0].lambdas)], axis=1)
                for at, part in enumerate(stretch):
                    scores[at].append(
                        fold_scores(target, trainings[at], part, measure, self._progress, here)
                    )
                    shelves[at].add(part.values)
                    parts[at].append(replace(part, values=np.zeros(0)))
            self._report(0.0, finished=len(team))
            return [
                (joined(own, shelf.array()), np.concatenate(own_scores, axis=2))
                for own, shelf, own_scores in zip(parts, shelves, scores, strict=True)
            ]

    def _fit(self, target: Target, training: Training, lambdas: Floats | None) -> Fitted:
        with self._lock:
            idle = self._idle_solvers.setdefault(len(target.level), [])
            solver = idle.pop() if idle else None
        solver = solver or PathSolver(self._rows, len(target.level))
        fitted = solver.fit(target, self._rows.ready_to_fit(training), lambdas, self._within())
        idle.append(solver)
        self._report(0.0, finished=len(training.fits))
        return fitted

    def _within(self) -> Progress:
        """For a solver, which reports how many fits' worth it has done."""
        return Progress(lambda fraction, _: self._report(fraction), self._progress.should_stop)

    def _report(self, under_way: float, finished: int = 0) -> None:
        """Count fits that are `finished` and those `under_way`, without ever going backwards."""
        with self._lock:
            self._done += finished
            self._reported = max(self._reported, (self._done + under_way) / self._n_fits)
            validating = self._done and self._rows.folds
            self._progress.update(
                self._reported, "Cross-validating" if validating else "Fitting the path"
            )


def warm_up() -> None:
    """Compile, or load, every kernel."""
    x = np.cos(np.arange(6 * 17_000.0) ** 2).reshape(6, -1)
    outcome = Outcome("cox", np.column_stack([np.arange(6.0), np.ones(6)]))
    fit(x, outcome, Settings("cox", nlambda=2, lambda_min_ratio=0.9))
    fit(
        csc_array(x[:, :2]),
        Outcome("gaussian", x[:, 0]),
        Settings("gaussian", nlambda=2),
        folds=np.arange(6) % 2,
    )
    warm_up_lanes()
    baseline_hazard(outcome, x[:, :1])
    score(outcome, x[:, :1], "C")
