"""A fitted elastic net, as it is stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from app.kinds.base import Findings, Fit
from app.kinds.elastic_net.checked import StoredCurve, StoredPath, check_path_fits
from app.kinds.elastic_net.findings import findings
from app.kinds.elastic_net.hazards import Hazards
from app.kinds.elastic_net.options import S
from app.kinds.elastic_net.plots import cv_plot, path_plot
from app.kinds.elastic_net.queries import ElasticNetPlotOptions
from app.kinds.elastic_net.replies import ElasticNetSummary
from app.kinds.elastic_net.response import ResponseCoding
from app.kinds.stored import IntArray, Stored
from app.plots.data import Plot
from app.problems import Problem
from app.tables.encoding import Encoding
from app.tables.labels import Levels
from solvers.elastic_net import Coefficients, Curve, HeldOutPath, Path

# What a record may spend on answering for the held-out rows at every lambda.
MOST_RECORD_BYTES = 64 << 20
# Fold paths up to this size are always whole, since a pretrained lasso can reuse them.
_SMALL_FOLD_BYTES = 2 << 20


@dataclass(frozen=True)
class Point:
    """A place on the path. `gamma` is 1 unless the fit is relaxed."""

    lambda_: float
    gamma: float


class ElasticNetFit(Fit):
    encoding: Encoding
    coding: ResponseCoding
    # The columns that posted rows are read by.
    offset: list[str]
    weights: str | None
    path: StoredPath
    curve: StoredCurve | None
    hazards: Hazards | None
    # Whether the spec asked for one fit, rather than a path.
    single: bool
    en_alpha: float
    converged: bool
    n_rows: int
    n_dropped: int
    n_filled: int

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_path_fits(self.path, self.encoding.width, self.coding.width)
        if len(self.offset) not in (0, self.coding.width):
            raise ValueError("the offsets do not match the response")
        if self.curve and self.curve.mean.shape[1] != len(self.path.lambdas):
            raise ValueError("the cross-validation curve does not match the path")
        if (self.hazards is None) == (self.coding.family == "cox"):
            raise ValueError("the baseline hazard does not suit the family")
        if self.hazards:
            self.hazards.check_fits(self.path)
        return self

    def point(self, s: S, gamma: float | None = None) -> Point:
        """Where `s` lies on the path. `gamma` defaults to that chosen by cross-validation."""
        lambdas, curve = self.path.lambdas, self.curve
        if gamma is not None and self.path.relaxed is None:
            raise Problem("`gamma` applies only to a model fitted with `relax`.", field="gamma")
        choice = curve and (curve.one_se if s == "lambda.1se" else curve.best)
        if gamma is None:
            gamma = choice.gamma if choice else 1.0
        if not isinstance(s, str):
            return Point(float(min(max(s, lambdas[-1]), lambdas[0])), gamma)
        if choice is None and len(lambdas) > 1:
            raise Problem(
                f"This model was not cross-validated, so it has no `{s}`. Give `s` as a number "
                f"from {lambdas[-1]:.4g} to {lambdas[0]:.4g}, or fit it with `nfolds`.",
                field="s",
            )
        return Point(choice.lambda_ if choice else float(lambdas[0]), gamma)

    def at(self, point: Point) -> Coefficients:
        return self._chosen.get(point) or self.path.at(point.lambda_, point.gamma)

    @cached_property
    def _chosen(self) -> dict[Point, Coefficients]:
        """The models that nearly every request asks for, ready and without their zeros."""
        chosen = {}
        if self.curve or len(self.path.lambdas) == 1:
            for point in (self.point("lambda.min"), self.point("lambda.1se")):
                model = self.path.at(point.lambda_, point.gamma)
                used = model.values.any(axis=1)
                chosen[point] = replace(
                    model,
                    columns=model.columns[used],
                    values=model.values[used],
                    fills=model.fills[used],
                )
        return chosen

    def summary(self) -> ElasticNetSummary:
        curve, relaxed = self.curve, self.path.relaxed is not None
        chosen = self.point("lambda.min") if self._chosen else None
        classes = self.coding.classes
        return ElasticNetSummary(
            family=self.coding.family,
            classes=classes.values.tolist() if classes else None,
            event=self.coding.event,
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
            n_filled=self.n_filled,
            n_columns=self.encoding.width,
            n_selected=len(self.at(chosen).support) if chosen else None,
            n_lambdas=len(self.path.lambdas),
            lambda_min=curve.best.lambda_ if curve else None,
            lambda_1se=curve.one_se.lambda_ if curve else None,
            gamma_min=curve.best.gamma if curve and relaxed else None,
            measure=curve.measure if curve else None,
            cv_score=curve.best.mean if curve and np.isfinite(curve.best.mean) else None,
            converged=self.converged,
        )

    def plot_names(self) -> list[str]:
        return ["cv", "path"] if self.curve else ["path"]

    def plot(self, name: str, options: ElasticNetPlotOptions) -> Plot:
        if name == "cv" and self.curve:
            if options.xvar != "lambda":
                raise Problem("`xvar` applies only to the `path` plot.", field="xvar")
            return cv_plot(self.path, self.curve)
        return path_plot(self.path, self.curve, self.encoding.names, self.coding.keys, options.xvar)

    def findings(self) -> Findings:
        return findings(self.path, self.curve, self.encoding.names, self.coding, self.en_alpha)


class ElasticNetRecord(Stored):
    """The cross-validation of a fit: its rows' folds, and by fold the path fitted without it.

    Paths that are not whole have only the two lambdas that cross-validation chose.
    """

    row_numbers: IntArray
    folds: IntArray
    fold_labels: Levels
    fold_paths: list[StoredPath]
    whole_paths: bool
    # In place of whole paths, where it is smaller.
    held_out_path: HeldOutPath | None = None

    def covers(self, lambda_: float) -> bool:
        """Whether `fold_paths` give each fold's model at this lambda."""
        return self.whole_paths or lambda_ in self.fold_paths[0].lambdas


def paths_to_keep(
    paths: list[Path], curve: Curve, held_out: HeldOutPath | None = None
) -> tuple[list[Path], bool]:
    """The fold paths for a record, and whether they are whole."""
    size = sum(path.coefficients.nbytes for path in paths)
    room = MOST_RECORD_BYTES // (2 if paths[0].relaxed else 1)
    if size <= (room if held_out is None else max(held_out.etas.nbytes, _SMALL_FOLD_BYTES)):
        return paths, True
    chosen = sorted({curve.best.index, curve.one_se.index})
    return [_only(path, chosen) for path in paths], False


def _only(path: Path, indexes: list[int]) -> Path:
    return replace(
        path,
        lambdas=path.lambdas[indexes],
        coefficients=path.coefficients[indexes],
        intercepts=path.intercepts[indexes],
        group_effects=path.group_effects[indexes],
        deviance_ratio=path.deviance_ratio[indexes],
        converged=path.converged[indexes],
        relaxed=path.relaxed and _only(path.relaxed, indexes),
    )
