"""A boosting model as it is stored."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from app.kinds.base import Findings, Fit
from app.kinds.gbev import findings, plots
from app.kinds.gbev.noise import Noise
from app.kinds.gbev.replies import GbevErrorsUsed, GbevPlotOptions, GbevSummary
from app.kinds.gbev.terms import Dependence, Term, importance_shares, terms_of
from app.kinds.stored import FloatArray, IntArray, SparseArray, Stored
from app.plots.data import Plot
from app.problems import Problem, listed, suggestion
from app.tables.encoding import Encoding
from app.tables.labels import Levels
from solvers.gbev import CvCurve, Model
from solvers.gbev.model import ALL_TREES
from solvers.gbev.settings import Measure


class GbevFit(Fit):
    model: Model
    encoding: Encoding
    noise: Noise
    mixture_given: bool
    response: str
    # Under `logLike`: the other label, then the event.
    classes: Levels | None
    weights: str | None
    measure: Measure
    rounds: IntArray
    loss: FloatArray
    cv: CvCurve | None
    # The curves and surfaces of the most important features, at the default grid.
    dependences: list[Dependence]
    n_rows: int
    n_dropped: int
    n_filled: int

    @model_validator(mode="after")
    def _check(self) -> Self:
        model, curves = self.model, [(self.rounds, self.loss)]
        model.check()
        if (len(model.sigma_me), len(model.fills)) != (len(self.noise.names), self.encoding.width):
            raise ValueError("the trees do not match the features")
        if set(self.noise.feature_of) != set(self.encoding.no_main_effect):
            raise ValueError("the noisy columns are not among the features")
        if model.logistic != (self.classes is not None and len(self.classes.names) == 2):
            raise ValueError("the labels do not match the loss")
        if self.cv is not None:
            curves += [(self.cv.rounds, self.cv.mean), (self.cv.rounds, self.cv.se)]
        if any(x.ndim != 1 or not len(x) or x.shape != y.shape for x, y in curves):
            raise ValueError("the losses do not match their rounds")
        for each in self.dependences:
            shape = tuple(len(grid) for grid in each.grids)
            known = set(each.features) <= self.terms.keys()
            if not known or each.values.shape != shape or len(shape) != len(each.features):
                raise ValueError("a partial dependence does not match its features")
        return self

    @cached_property
    def terms(self) -> dict[str, Term]:
        return terms_of(self.encoding, self.noise)

    @cached_property
    def column_names(self) -> list[str]:
        """A name for each of the model's columns."""
        return [*self.noise.names, *self.encoding.names]

    @cached_property
    def importance(self) -> dict[str, float]:
        return importance_shares(self.terms, self.model, ALL_TREES)

    @property
    def outcome(self) -> str:
        """What is predicted, in words."""
        if self.classes is None:
            return f"mean {self.response}"
        return f"probability that {self.response} is {self.classes.names[1]}"

    def terms_named(self, features: list[str]) -> list[Term]:
        """The terms of the query option `features`."""
        for name in features:
            if name not in self.terms:
                hint = suggestion(self.noise.feature_of.get(name, name), self.terms)
                detail = f"'{name}' is not a feature.{hint or f' They are {listed(self.terms)}.'}"
                raise Problem(detail, field="features")
        if len(set(features)) < len(features):
            raise Problem("Give two different `features`, or one.", field="features")
        return [self.terms[name] for name in features]

    def stored_dependence(self, features: list[str]) -> Dependence | None:
        found = (each for each in self.dependences if set(each.features) == set(features))
        return next((each.ordered(features) for each in found), None)

    def summary(self) -> GbevSummary:
        return GbevSummary(
            method="logLike" if self.model.logistic else "L2",
            event=None if self.classes is None else self.classes.values[1],
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
            n_filled=self.n_filled,
            n_trees=len(self.model.trees),
            measure=self.measure,
            training_loss=self.loss[-1],
            best_round=None if self.cv is None else self.cv.best_round,
            cv_loss=None if self.cv is None else self.cv.mean.min(),
            error_model=self.errors_used(),
        )

    def errors_used(self) -> GbevErrorsUsed:
        mixture, line, sigma_me = self.model.mixture, self.noise.calibration, self.model.sigma_me
        covariates = [self.encoding.names[j] for j in mixture.covariates]
        return GbevErrorsUsed(
            source=self.noise.source,
            features=self.noise.names,
            sigma_me=(sigma_me * np.outer(line.slope, line.slope) if line else sigma_me).tolist(),
            intercept=line.intercept.tolist() if line else None,
            slope=line.slope.tolist() if line else None,
            mixture="given" if self.mixture_given else "estimated",
            p_comp=mixture.p_comp.tolist(),
            mu=mixture.mu.tolist(),
            sigma_x=mixture.sigma_x.tolist(),
            conditioned_on=dict(zip(covariates, mixture.slopes.tolist(), strict=True)),
        )

    def plot_names(self) -> list[str]:
        return plots.plot_names(self)

    def plot(self, name: str, options: GbevPlotOptions) -> Plot:
        return plots.plot(self, name, options)

    def findings(self) -> Findings:
        return findings.findings(self)


class HeldOut(Stored):
    """Each training row's fold, and its prediction at the best round from the other folds."""

    row_numbers: IntArray
    folds: IntArray
    fold_labels: Levels
    predictions: FloatArray


class GbevRecord(Stored):
    # The sample of training rows that partial dependence averages over.
    background: FloatArray | SparseArray
    held_out: HeldOut | None
