"""A treatment-rule model as it is stored."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import FiniteFloat, model_validator

from app.kinds.base import Findings, Fit
from app.kinds.mpersonalized import findings, plots
from app.kinds.mpersonalized.layout import Layout
from app.kinds.mpersonalized.replies import (
    PropensitySource,
    RulePlotOptions,
    RulePoint,
    RulePropensity,
    RuleSummary,
    RuleValues,
)
from app.kinds.mpersonalized.values import rule_values
from app.kinds.stored import FloatArray, IntArray, Stored
from app.plots.data import Plot
from app.problems import Problem
from app.tables.encoding import Encoding
from app.tables.labels import Levels
from solvers.arrays import ByRows, Floats, Ints, Matrix
from solvers.mpersonalized.contrasts import WorkingModels
from solvers.mpersonalized.fit import Curve
from solvers.mpersonalized.interaction import Interaction
from solvers.mpersonalized.path import Grid, RulePath
from solvers.mpersonalized.settings import Penalty, tuning_names
from solvers.mpersonalized.value import QUANTITIES, Value


class RuleRecord(Stored):
    """Each training row's fold and held-out benefit scores, in the table's order."""

    row_numbers: IntArray
    folds: IntArray
    fold_labels: Levels
    scores: FloatArray


class RuleModel(Fit):
    encoding: Encoding
    layout: Layout
    penalty: Penalty
    single_rule: bool
    grid: Grid
    path: RulePath
    # Kept so that `assess` fits nothing.
    models: WorkingModels
    interaction: Interaction
    curve: Curve | None
    value: Value | None
    converged: bool
    propensity_source: PropensitySource
    propensity_range: tuple[FiniteFloat, FiniteFloat]
    left_out: list[str]
    n_rows: int
    n_dropped: int
    n_filled: int

    @model_validator(mode="after")
    def _check(self) -> Self:
        grid, path, cells, width = self.grid, self.path, self.interaction, self.encoding.width
        points, tasks, rules = self.n_points, len(self.layout.task_names), len(self.rule_names)
        if (
            grid.lambda1.ndim != 2
            or not points
            or (grid.tau0 is None) == (self.penalty == "SGL+SL")
        ):
            raise ValueError("the grid does not match the penalty")
        _expect(grid.lambda1.shape, grid.lambda1)
        _expect(grid.lambda1.shape[:1], grid.lambda2, grid.tau0)
        _expect((path.support.size,), path.support, dtype=np.int64)
        if (np.diff(path.support, prepend=-1, append=width) <= 0).any():
            raise ValueError("the support is not among the features")
        _expect((points, rules, path.support.size), path.coefficients)
        _expect(path.support.shape, path.scales)
        _expect((points, rules), path.intercepts)
        _expect((points,), path.converged, dtype=np.bool_)
        _expect((tasks, 2, 1 + width), self.models.outcome)
        _expect((self.layout.n_studies, 1 + width), self.models.propensity)
        _expect((points, tasks, 2, 2), cells.count, dtype=np.int64)
        _expect((points, tasks, 2, 2), cells.mean, cells.se, nan_ok=True)
        if (self.curve is None) != (self.value is None):
            raise ValueError("cross-validation gives both a curve and a value")
        if self.curve is not None and self.value is not None:
            entries, value = tasks + (self.layout.n_studies > 1), self.value
            _expect((points,), self.curve.mean, self.curve.se)
            _expect((entries, len(QUANTITIES)), value.estimate)
            _expect((entries, len(QUANTITIES)), value.se, value.margin, nan_ok=True)
            _expect((entries,), value.share_recommended)
            _expect((entries,), value.n_rows, dtype=np.int64)
            if not 0 <= self.curve.best < points:
                raise ValueError("the chosen point is not on the grid")
        return self

    @property
    def n_points(self) -> int:
        return self.grid.lambda1.size

    @property
    def rule_names(self) -> list[str]:
        return ["single rule"] if self.single_rule else self.layout.task_names

    @cached_property
    def tuning(self) -> dict[str, Floats]:
        """Each value that the penalty uses, at every point."""
        grid = self.grid
        by_row = grid.lambda2 if grid.tau0 is None else grid.tau0
        slow = np.repeat(by_row, grid.lambda1.shape[1])
        return {
            name: slow if name in ("lambda2", "tau0") else grid.lambda1.ravel()
            for name in tuning_names(self.penalty, self.single_rule)
        }

    @cached_property
    def n_features_used(self) -> Ints:
        """At each point."""
        return self.path.coefficients.any(axis=1).sum(axis=1)

    @cached_property
    def values(self) -> RuleValues | None:
        if self.value is None:
            return None
        return rule_values(self.value, self.layout, self.layout.task_names)

    def point(self, penalty_index: int | None = None) -> int | None:
        """The position of the point asked for; None if that leaves the whole grid."""
        if penalty_index is None:
            return self.curve.best if self.curve else 0 if self.n_points == 1 else None
        if penalty_index > self.n_points:
            raise Problem(
                f"`penalty_index` is {penalty_index}, but the grid ends at {self.n_points}. "
                "`path` lists its points.",
                field="penalty_index",
            )
        return penalty_index - 1

    def shown_point(self, penalty_index: int | None = None) -> int:
        """The point that a plot or the report shows."""
        point = self.point(penalty_index)
        n_rows, n_columns = self.grid.lambda1.shape
        return n_rows // 2 * n_columns + n_columns // 2 if point is None else point

    def described(self, point: int) -> dict[str, Any]:
        """The fields of a `RulePoint` that apply."""
        return {"penalty_index": point + 1} | {
            name: values.item(point) for name, values in self.tuning.items()
        }

    def named(self, point: int) -> str:
        """A point in words."""
        values = [f"{name} = {values[point]:.3g}" for name, values in self.tuning.items()]
        return (
            f"{', '.join(values)} (point {point + 1} of {self.n_points})"
            if values
            else "no penalty"
        )

    def scores(self, x: Matrix | ByRows, point: int) -> Floats:
        """Benefit scores: rules by rows."""
        path = self.path
        if len(path.support) < x.shape[1]:
            x = x[:, path.support]
        return path.coefficients[point] @ x.T + path.intercepts[point][:, None]

    def summary(self) -> RuleSummary:
        point, (smallest, largest) = self.point(), self.propensity_range
        return RuleSummary(
            problem="multiple_outcomes" if self.layout.studies is None else "meta_analysis",
            penalty=self.penalty,
            n_rules=len(self.rule_names),
            left_out=self.left_out,
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
            n_filled=self.n_filled,
            propensity=RulePropensity(source=self.propensity_source, min=smallest, max=largest),
            n_points=self.n_points,
            chosen=None if point is None else RulePoint(**self.described(point)),
            n_features_used=None if point is None else self.n_features_used[point],
            value=self.values.value if self.values else None,
            converged=self.converged,
        )

    def plot_names(self) -> list[str]:
        names = ["interaction", "coefficients"]
        if self.curve is None:
            return names
        return ["value", *names, *(["cv"] if self.n_points > 1 else [])]

    def plot(self, name: str, options: RulePlotOptions) -> Plot:
        return plots.PLOTS[name](self, options)

    def findings(self) -> Findings:
        return findings.findings_of(self)


def _expect(
    shape: tuple[int, ...],
    *arrays: np.ndarray | None,
    dtype: type = np.float64,
    nan_ok: bool = False,
) -> None:
    for array in arrays:
        if array is None:
            continue
        if array.shape != shape or array.dtype != dtype:
            raise ValueError("an array has the wrong shape or type")
        if np.isinf(array).any() or (not nan_ok and np.isnan(array).any()):
            raise ValueError("an array is not finite")
