"""What a trial's columns mean: its arms, outcomes and studies."""

from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from pydantic import model_validator

from app.kinds.mpersonalized.spec import MOST_STUDIES, OutcomeType, RuleSpec
from app.kinds.stored import Stored
from app.problems import Problem, listed, suggestion
from app.tables.labels import Label, Levels
from app.tables.roles import response_columns
from app.tables.rows import Rows
from app.tables.training import TrainingRows
from solvers.arrays import Floats, Ints
from solvers.elastic_net.model import LARGEST_VALUE
from solvers.mpersonalized import Trial

Item = TypeVar("Item")

_BINARY_NUMBERS = ({0.0}, {1.0}, {0.0, 1.0}, {1.0, 2.0})


class OutcomeColumn(Stored):
    name: str
    larger_is_better: bool
    # For a binary outcome: the other label, then the event.
    events: Levels | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.events is not None and len(self.events.names) != 2:
            raise ValueError("a binary outcome has two labels")
        return self

    @property
    def description(self) -> str:
        """What its mean is, for axes and tables."""
        if self.events is None:
            return f"mean {self.name}"
        return f"share with {self.name} = {self.events.names[1]}"

    def read(self, rows: Rows) -> Floats:
        if self.events is not None:
            return rows.codes(self.name, self.events).astype(float)
        y = rows.numbers(self.name)
        rows.refuse(self.name, np.abs(y) >= LARGEST_VALUE, "Outcomes must be under 1e100.")
        return y


class Layout(Stored):
    """Reads training rows and rows to assess alike."""

    outcomes: list[OutcomeColumn]
    # The control, the treated, then any arms that were left out.
    arms: Levels
    # The studies that have a rule, then those that were left out.
    studies: Levels | None
    n_studies: int

    @model_validator(mode="after")
    def _check(self) -> Self:
        most = 1 if self.studies is None else len(self.studies.names)
        if not self.outcomes or len(self.arms.names) < 2 or not 1 <= self.n_studies <= most:
            raise ValueError("the trial lacks an outcome, an arm or a study")
        if self.studies is not None and len(self.outcomes) > 1:
            raise ValueError("a meta-analysis has one outcome")
        return self

    @cached_property
    def task_names(self) -> list[str]:
        """The studies or outcomes, in the solver's order."""
        if self.studies is None:
            return [outcome.name for outcome in self.outcomes]
        return self.studies.names[: self.n_studies]

    @property
    def noun(self) -> str:
        return "outcome" if self.studies is None else "study"

    @property
    def plural(self) -> str:
        return "outcomes" if self.studies is None else "studies"

    def outcome_of(self, task: int) -> OutcomeColumn:
        return self.outcomes[task if self.studies is None else 0]

    def trial(self, rows: Rows, spec: RuleSpec, study: Ints) -> tuple[Trial, Ints]:
        """The trial, with no features yet, and its rows' positions in `rows`.

        `study` is each row's code, or -1 to leave it out. Rows in other arms or of no weight are
        left out too, and the studies that remain are numbered from 0.
        """
        arm, weights = rows.codes(spec.treatment, self.arms), rows.row_weights(spec.weights)
        used = (study >= 0) & (arm < 2) & (weights > 0)
        order = np.flatnonzero(used)
        order = order[np.argsort(study[order], kind="stable")]
        propensity = None
        if isinstance(spec.propensity, float):
            propensity = np.full(len(order), spec.propensity)
        elif column := propensity_column(spec):
            given = rows.numbers(column)
            rule = "A propensity must be above 0 and below 1: every row could have had either arm."
            rows.refuse(column, used & ~((given > 1e-12) & (given < 1 - 1e-12)), rule)
            propensity = given[order]
        trial = Trial(
            x=np.empty((len(order), 0)),
            y=np.column_stack([outcome.read(rows)[order] for outcome in self.outcomes]),
            treated=arm[order] == 1,
            study=np.unique(study[order], return_inverse=True)[1],
            weights=weights[order] / weights.max(),
            larger_is_better=tuple(outcome.larger_is_better for outcome in self.outcomes),
            binary=tuple(outcome.events is not None for outcome in self.outcomes),
            propensity=propensity,
            clusters=None if spec.cluster is None else rows.labels(spec.cluster)[0][order],
        )
        return trial, order


def propensity_column(spec: RuleSpec) -> str | None:
    given = spec.propensity
    return given if isinstance(given, str) and given != "estimate" else None


def read_layout(rows: TrainingRows, spec: RuleSpec) -> Layout:
    """Every outcome and study of the table, before any is left out."""
    names = response_columns(rows.response)
    larger = _by_outcome(spec.larger_is_better, names, "larger_is_better")
    if lacking := [name for name in names if name not in larger]:
        detail = f"`larger_is_better` does not say which way is better for {listed(lacking)}."
        raise Problem(detail, field="larger_is_better", column=lacking[0])
    types: dict[str, OutcomeType] = _by_outcome(spec.outcome_type or {}, names, "outcome_type")
    given = spec.event_level
    events: dict[str, Label] = _by_outcome({} if given is None else given, names, "event_level")
    shared = len(names) > 1 and not isinstance(given, dict)
    outcomes = [
        OutcomeColumn(
            name=name,
            larger_is_better=larger[name],
            events=_events(rows, name, types.get(name), events.get(name), shared),
        )
        for name in names
    ]
    studies = None if spec.study is None else rows.labels(spec.study)[1]
    n_studies = 1 if studies is None else len(studies.names)
    if n_studies > MOST_STUDIES:
        detail = f"Column '{spec.study}' has {n_studies:,} studies; the limit is {MOST_STUDIES:,}."
        raise Problem(detail, field="study", column=spec.study)
    return Layout(outcomes=outcomes, arms=_arms(rows, spec), studies=studies, n_studies=n_studies)


def _by_outcome(given: Item | dict[str, Item], names: list[str], field: str) -> dict[str, Item]:
    if not isinstance(given, dict):
        return dict.fromkeys(names, given)
    for name in given:
        if name not in names:
            detail = f"'{name}' in `{field}` is not a response.{suggestion(name, names)}"
            raise Problem(detail, field=field, column=name)
    return given


def _events(
    rows: Rows, name: str, given: OutcomeType | None, event_level: Label | None, shared: bool
) -> Levels | None:
    """The labels of a binary outcome; None for a continuous one.

    An `event_level` that is `shared` by several outcomes applies to the binary ones that have it.
    """
    if given == "continuous":
        return None
    if given is None and not rows.table.is_coded(name):
        values = np.unique(rows.numbers(name))
        named = event_level is not None and len(values) == 2 and not shared
        if len(values) > 2 or not (named or set(values.tolist()) in _BINARY_NUMBERS):
            return None
    labels = rows.labels(name)[1]
    if len(labels.names) == 1:
        # It is about to be left out or refused as constant, so any second label will do.
        other = "0" if labels.find("0") < 0 else "1"
        return Levels(names=[*labels.names, other], type=labels.type)
    if given is None and len(labels.names) > 2:
        return None
    if not shared:
        return rows.binary(name, event_level)[1]
    if event_level is not None and labels.find(event_level) < 0:
        event_level = None
    return rows.binary(name, event_level, f"event_level.{name}")[1]


def _arms(rows: Rows, spec: RuleSpec) -> Levels:
    column = spec.treatment
    levels = rows.labels(column)[1]
    names = levels.names

    def find(field: str, label: Label | None, when: str) -> str:
        if label is None:
            detail = f"Set `{field}` to the {field} arm's label{when}. Column '{column}' has "
            raise Problem(f"{detail}{listed(names)}.", field=field, column=column)
        if (code := levels.find(label)) < 0:
            detail = f"`{field}` is '{label}', but column '{column}' has {listed(names)}."
            raise Problem(detail + suggestion(str(label), names), field=field, column=column)
        return names[code]

    if len(names) == 1:
        detail = f"A rule needs two arms, but every row of column '{column}' has '{names[0]}'."
        raise Problem(detail, field="treatment", column=column)
    label = spec.treated
    if label is None and names in (["0", "1"], ["false", "true"]):
        label = names[1]
    treated = find("treated", label, "")
    others = [name for name in names if name != treated]
    label = others[0] if spec.control is None and len(others) == 1 else spec.control
    control = find("control", label, ", since there are more than two arms")
    if control == treated:
        detail = f"'{control}' cannot be both the treated and the control arm. Set `treated` too."
        raise Problem(detail, field="control", column=column)
    others.remove(control)
    return Levels(names=[control, treated, *others], type=levels.type)
