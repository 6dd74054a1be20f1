"""Survival probabilities from a pretrained Cox model."""

from functools import cached_property
from typing import cast

import numpy as np

from app.kinds.base import StoredModel
from app.kinds.pretrained_lasso.baselines import Baselines
from app.kinds.pretrained_lasso.fitted import FittedModels
from app.kinds.pretrained_lasso.inputs import training_rows
from app.kinds.pretrained_lasso.spec import MOST_LISTED, PretrainedLassoSpec
from app.problems import Problem, listed
from app.tables.encoding import PostedRows
from solvers.arrays import Floats, Ints, Matrix
from solvers.elastic_net import BaselineHazard, baseline_hazard
from solvers.pretrained_lasso import Sample, Selection


class Survival:
    """For one request. A baseline hazard that was not stored is found from the training rows."""

    def __init__(self, model: StoredModel) -> None:
        self._model, self._fit = model, cast(FittedModels, model.fit)
        self._stored = cast(Baselines, self._fit.baselines)

    def at(
        self, times: Floats, selection: Selection, rows: PostedRows, groups: Ints, eta: Floats
    ) -> Floats:
        coding = self._fit.codings[0]
        strata = coding.strata_codes(rows)
        # Each row has its group's baseline, or at -1 that of the overall model.
        has_own = np.append(self._fit.model.has_stage, False) & (selection.alphas is not None)
        owners = np.where(has_own[groups], groups, -1)
        if coding.strata and strata is not None:
            rule = "Its group had no such rows in training, so use `component=overall`."
            lacking = (owners >= 0) & ~self._stored.has_stratum[owners, strata]
            rows.refuse(coding.strata, lacking, rule)
        survival = np.empty((len(eta), len(times)))
        for owner in np.unique(owners).tolist():
            own = np.flatnonzero(owners == owner)
            own_strata = None if strata is None else strata[own]
            survival[own] = self._baseline(owner, selection).survival(eta[own], times, own_strata)
        return survival

    def _baseline(self, owner: int, selection: Selection) -> BaselineHazard:
        fit = self._fit
        if selection.gamma is None and selection.s in fit.stops:
            hazards, index = self._stored.overall, 0
            if selection.alphas is not None and owner >= 0 and (own := self._stored.groups[owner]):
                hazards, index = own, selection.alphas[owner]
            log_hazard = hazards.log_hazard[index, fit.stops.index(selection.s)]
            return BaselineHazard(hazards.strata, hazards.times, log_hazard)
        x, sample = self._training
        if owner < 0:
            overall = fit.model.linear(Selection(None, selection.s, selection.gamma))
            return baseline_hazard(sample.outcome, overall.link(x, sample.groups), sample.weights)
        task = sample.tasks[owner]
        members = np.full(len(task.weights), owner)
        eta = fit.model.linear(selection).link(x[task.rows], members)
        return baseline_hazard(task.outcome, eta, task.weights)

    @cached_property
    def _training(self) -> tuple[Matrix, Sample]:
        fit = self._fit
        try:
            table = self._model.training_table()
        except Problem as problem:
            stops = listed(fit.stops, 2 + MOST_LISTED)
            advice = f"Without them, survival is known only with `s` at {stops}, and no `gamma`."
            raise Problem(f"{problem.detail} {advice}", problem.status, field="s") from None
        rows = training_rows(cast(PretrainedLassoSpec, self._model.spec), table)
        outcome, groups = fit.codings[0].outcome(rows), rows.codes(cast(str, fit.groups), fit.tasks)
        sample = Sample(fit.use_case, fit.tasks.names, outcome, rows.weights, groups)
        return rows.design()[0], sample
