"""What a kind of model gives the service. Routes, store and worker know kinds only through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from app.kinds.spec import Spec
from app.kinds.stored import Stored
from app.plots.data import Plot
from app.schema import Schema
from app.tables.table import Table
from solvers.progress import Progress


class NoOptions(Schema):
    """The query of an answer that takes no options."""


@dataclass(frozen=True)
class ReportTable:
    """A table of the HTML report. The report escapes and rounds the cells."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
    note: str = ""


@dataclass(frozen=True)
class Findings:
    """What the report says of a fit: the method's name, the result in a sentence, and tables."""

    title: str
    headline: str
    tables: Sequence[ReportTable]


class Fit(Stored, ABC):
    """A fitted model as it is stored and exported: no training rows and no per-row results."""

    @abstractmethod
    def summary(self) -> Schema:
        """The model's `summary`: a few figures, small enough for a list of models."""

    @abstractmethod
    def plot_names(self) -> list[str]:
        """The plots that this fit has."""

    @abstractmethod
    def plot(self, name: str, options: Any) -> Plot:
        """One of `plot_names`, given the kind's `plot_options`, from stored data alone."""

    @abstractmethod
    def findings(self) -> Findings:
        """The content of the report."""


@dataclass(frozen=True)
class Outcome:
    """What a finished fit leaves."""

    fit: Fit
    # What is tied to the training rows: their folds, each fold's fit, held-out predictions.
    # It is never exported, and it is deleted with the dataset.
    record: Stored | None = None
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    """A spec that passed every check short of fitting.

    The API makes one to accept a spec. The worker makes it again, from `spec`, and calls `run`.
    """

    # Every default is filled in. Posting it gives the same model.
    spec: Spec
    # An estimate of what `run` allocates at its peak, design matrix included.
    peak_bytes: int
    run: Callable[[Progress], Outcome]
    warnings: Sequence[str] = ()


class StoredModel(Protocol):
    """A model that succeeded. The methods raise a 409 `Problem` once its dataset is gone."""

    @property
    def id(self) -> str: ...
    @property
    def spec(self) -> Spec: ...
    @property
    def fit(self) -> Fit: ...
    def record(self) -> Stored: ...
    def training_table(self) -> Table: ...


# Finds a model by id or alias, or raises a `Problem`.
ModelFinder: TypeAlias = Callable[[str], StoredModel]

# An array has a row on its first axis (two axes give each row a list); labels are arrays of
# objects, None where there is no answer. A mapping gives each row an object with those keys.
RowValues: TypeAlias = np.ndarray | Mapping[str, "RowValues"]


@dataclass(frozen=True)
class Predictions:
    """An entry for each row, which the API writes as JSON, CSV or Arrow."""

    values: RowValues
    # Keys that stand beside `predictions`, such as the lambda used.
    context: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """One question that a model answers, at `/v1/models/{id}/<name>`.

    `compute` takes the `StoredModel` and the query parsed as `options`; `predict` and `assess` also
    take the posted `Table`. `predict` and `cv/predictions` return `Predictions`, or a list of them
    for `{"path": [...]}`. The others return JSON values, in which numpy arrays may stand and NaN
    becomes null. `schema` is the type of the JSON reply, for the OpenAPI document.
    """

    compute: Callable[..., Any]
    schema: Any
    options: type[Schema] = NoOptions


@dataclass(frozen=True)
class Example:
    """A spec, on an example dataset, that Swagger UI offers."""

    summary: str
    spec: Mapping[str, Any]


@dataclass(frozen=True)
class Kind:
    """One kind of model."""

    name: str
    spec: type[Spec]
    fit: type[Fit]
    record: type[Stored]
    summary: type[Schema]
    # Takes the spec, its dataset and a `ModelFinder`. It runs inside the API, so it is quick:
    # it reads the columns that have a role and leaves the design matrix to `Plan.run`.
    plan: Callable[[Any, Table, ModelFinder], Plan]
    answers: Mapping[str, Answer]
    plot_options: type[Schema]
    examples: Mapping[str, Example]
    # Simulated tables by their fixed ids, each a function that gives columns by name.
    example_datasets: Mapping[str, Callable[[], Mapping[str, np.ndarray]]]
    # Compiles every kernel that fitting or answering calls.
    warm_up: Callable[[], None]
    # Kinds that call the elastic net are compiled in turn, and any other beside them.
    shares_kernels: bool = True
