"""The response of each family: from columns to an `Outcome`, and from a fit back to its labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from app.kinds.base import RowValues
from app.kinds.elastic_net.options import PredictionType
from app.kinds.elastic_net.spec import PenalisedSpec
from app.kinds.stored import Stored
from app.problems import Problem, listed
from app.tables.labels import Label, Levels
from app.tables.roles import response_columns
from app.tables.rows import Rows
from app.tables.spec import Response, SurvivalResponse
from app.tables.training import TrainingRows
from solvers.arrays import Floats, Ints
from solvers.elastic_net import Outcome, mean_response
from solvers.elastic_net.model import Family, Ties

INTERCEPT = "(Intercept)"
MOST_CLASSES = MOST_RESPONSES = 500

_CLASSIFIERS = ("binomial", "multinomial")
# Fewer rows of a class, or events, than this leave some folds with none.
_FEW_CASES = 8


class ResponseCoding(Stored):
    """Stored with a model. `labels` are the classes, or the labels of censoring and the event."""

    family: Family
    response: Response
    labels: Levels | None = None
    strata: str | None = None
    strata_levels: Levels | None = None
    ties: Ties = "efron"

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.labels.names) if self.labels else 0
        counts = {"binomial": count == 2, "cox": count == 2, "multinomial": count >= 2}
        if not counts.get(self.family, count == 0):
            raise ValueError("the labels do not suit the family")
        if not self.response or not isinstance(self.response, _shape(self.family)):
            raise ValueError("the response does not suit the family")
        if (self.strata is None) != (self.strata_levels is None):
            raise ValueError("the strata have no labels")
        return self

    @cached_property
    def keys(self) -> list[str] | None:
        """The classes or responses, if each has its own linear predictor."""
        if self.family == "multinomial" and self.labels:
            return self.labels.names
        return self.response if isinstance(self.response, list) else None

    @property
    def width(self) -> int:
        return len(self.keys) if self.keys else 1

    @property
    def classes(self) -> Levels | None:
        return self.labels if self.family in _CLASSIFIERS else None

    @property
    def event(self) -> Label | None:
        """The label whose probability or hazard is modelled."""
        return self.labels.values[1] if self.labels and not self.keys else None

    @property
    def columns(self) -> list[str]:
        """What `outcome` reads."""
        return [*response_columns(self.response), *([self.strata] if self.strata else [])]

    def outcome(self, rows: Rows) -> Outcome:
        """The response of training rows, or of rows to assess."""
        names = response_columns(self.response)
        if self.labels is None:
            y = np.column_stack([rows.numbers(name) for name in names])
            if self.family == "poisson":
                rows.refuse(names[0], y[:, 0] < 0, "Counts cannot be negative.")
            return Outcome(self.family, y)
        codes = rows.codes(names[-1], self.labels)
        if self.family == "cox":
            y = np.column_stack([rows.times(names[0]), codes])
            return Outcome("cox", y, self.strata_codes(rows), self.ties)
        return Outcome(self.family, np.eye(self.width)[codes] if self.keys else codes.astype(float))

    def strata_codes(self, rows: Rows) -> Ints | None:
        if self.strata is None or self.strata_levels is None:
            return None
        return rows.codes(self.strata, self.strata_levels)

    def check_type(self, type: PredictionType, times: Sequence[float] = ()) -> None:
        """Refuse a type of prediction that the family does not have."""
        own = ["class"] if self.classes else ["survival"] if self.family == "cox" else []
        if type not in ("link", "response", *own):
            raise Problem(
                f"The {self.family} family has no `type={type}`. "
                f"Use one of {listed(['link', 'response', *own])}.",
                field="type",
            )
        if type == "survival" and not times:
            detail = "`type=survival` needs `times`, such as `times=30&times=365`."
            raise Problem(detail, field="times")
        if times and type != "survival":
            raise Problem("`times` applies only to `type=survival`.", field="times")

    def predictions(self, eta: Floats, type: PredictionType) -> RowValues:
        """From linear predictors, (rows, width), to any checked type but survival."""
        if type == "class" and self.classes:
            return self.classes.values[self.class_codes(eta)]
        values = mean_response(self.family, eta) if type == "response" else eta
        return dict(zip(self.keys, values.T, strict=True)) if self.keys else values[:, 0]

    def class_codes(self, eta: Floats) -> Ints:
        return eta.argmax(axis=1) if self.keys else (eta[:, 0] > 0).astype(np.int64)

    def coefficients(
        self, names: Sequence[str], values: Floats, intercept: Floats
    ) -> dict[str, Any]:
        """`values` (names, width) by name, under each class or response if there are several."""
        if self.family != "cox":
            names, values = [INTERCEPT, *names], np.vstack([intercept, values])
        # Adding zero turns -0.0 into 0.0.
        named = [dict(zip(names, column, strict=True)) for column in (values.T + 0.0).tolist()]
        return dict(zip(self.keys, named, strict=True)) if self.keys else named[0]


def read_response(rows: TrainingRows, spec: PenalisedSpec) -> tuple[ResponseCoding, Outcome]:
    """Check the response against the family. Warnings go to `rows.warnings`."""
    family, response = spec.family, _shaped(rows.response, spec.family)
    name = response_columns(response)[-1]
    labels = None
    if isinstance(response, SurvivalResponse):
        _, event, labels = rows.survival(response, spec.event_level)
        _check_events(rows, name, event, labels)
    elif family in _CLASSIFIERS:
        codes, labels = rows.labels(name)
        if family == "binomial":
            if len(labels.names) > 2:
                raise Problem(
                    f"The binomial family needs two labels, but column '{name}' has "
                    f"{len(labels.names)}: {listed(labels.names)}. For more classes, set `family` "
                    "to `multinomial`.",
                    field="family",
                    column=name,
                )
            event, labels = rows.binary(name, spec.event_level)
            codes = event.astype(np.int64)
        _check_classes(rows, name, codes, labels)
    else:
        for name in response_columns(response):
            _check_numbers(rows, name, family)
    coding = ResponseCoding(
        family=family,
        response=response,
        labels=labels,
        strata=spec.strata,
        strata_levels=rows.labels(spec.strata)[1] if spec.strata else None,
        ties=spec.cox_ties or "efron",
    )
    outcome = coding.outcome(rows)
    outcome.check_fittable(rows.weights)
    return coding, outcome


def _shape(family: Family) -> type:
    return {"cox": SurvivalResponse, "mgaussian": list}.get(family, str)


def _shaped(response: Response, family: Family) -> Response:
    """The response in the form that its family takes; a list of one is that column."""
    if isinstance(response, list) and len(response) == 1 and family != "mgaussian":
        response = response[0]
    if isinstance(response, list) and len(response) > MOST_RESPONSES:
        raise Problem(f"A model has at most {MOST_RESPONSES} responses.", field="response")
    if isinstance(response, _shape(family)):
        return response
    forms: dict[type, str] = {
        SurvivalResponse: '`{"time": ..., "event": ...}`',
        list: "a list of columns",
        str: "one column",
    }
    suited = {SurvivalResponse: "`cox`", list: "`mgaussian`", str: "one such as `gaussian`"}
    raise Problem(
        f"The {family} family takes {forms[_shape(family)]} as `response`. For "
        f"{forms[type(response)]}, set `family` to {suited[type(response)]}.",
        field="response",
    )


def _check_numbers(rows: TrainingRows, name: str, family: Family) -> None:
    try:
        values = rows.numbers(name)[rows.weights > 0]
    except Problem as problem:
        if not rows.table.is_coded(name) or name in rows.table.summary.doubts:
            raise
        raise Problem(
            f"The {family} family needs numbers, but the response '{name}' holds text, such as "
            f"{listed(rows.table.levels(name)[:3])}. To predict labels, set `family` to `binomial` "
            "or `multinomial`.",
            field="family",
            column=name,
        ) from problem
    if values.min() == values.max():
        raise Problem(
            f"The response '{name}' is constant: it is {values[0]:g} in every row that has "
            "weight, so there is nothing to predict.",
            field="response",
            column=name,
        )


def _check_classes(rows: TrainingRows, name: str, codes: Ints, labels: Levels) -> None:
    names = np.array(labels.names, object)
    if not 2 <= len(names) <= MOST_CLASSES:
        raise Problem(
            f"The response '{name}' must have from 2 to {MOST_CLASSES} classes, but has "
            f"{len(names)}: {listed(names)}.",
            field="response",
            column=name,
        )
    counts = np.bincount(codes[rows.weights > 0], minlength=len(names))
    if counts.min() < 2:
        among = "" if rows.weights.all() else " with a positive weight"
        raise Problem(
            f"Each class of '{name}' needs at least two rows{among}, which is not so for "
            f"{listed(names[counts < 2])}. Merge such a class with another, or remove its rows.",
            field="response",
            column=name,
        )
    if counts.min() < _FEW_CASES:
        rows.warnings.append(
            f"The response '{name}' has under {_FEW_CASES} rows of "
            f"{listed(names[counts < _FEW_CASES])}, so the fit and its cross-validation are "
            "unreliable."
        )


def _check_events(rows: TrainingRows, name: str, event: Floats, labels: Levels) -> None:
    count = int(event[rows.weights > 0].sum())
    if count == 0:
        raise Problem(
            f"There are no events: no row that has weight has '{labels.names[1]}' in column "
            f"'{name}'. If another label marks the event, set `event_level`.",
            field="response",
            column=name,
        )
    if count < _FEW_CASES:
        rows.warnings.append(
            f"Column '{name}' has only {count} event{'s' if count > 1 else ''}, so the fit and its "
            "cross-validation are unreliable."
        )
