"""A model as the API shows it."""

from typing import Any

from pydantic import AwareDatetime

from app.api.errors import Fault
from app.api.specs import union_of
from app.kinds.registry import KINDS
from app.schema import Schema
from app.store.models import ModelRow, ModelState, Status

_AnySpec: Any = union_of(kind.spec for kind in KINDS.values())
_AnySummary: Any = union_of([*(kind.summary for kind in KINDS.values()), type(None)])


class FitProgress(Schema):
    fraction: float
    """How much of the fit is done, from 0 to 1."""
    message: str
    """What is being fitted now."""


class FitState(Schema):
    """Where a fit stands."""

    id: str
    """The model's id."""
    status: Status
    """Where the fit stands."""
    done: bool
    """Whether the status is final."""
    progress: FitProgress
    """How far the fit has come."""


class Model(FitState):
    """A model, and the fit that makes it."""

    kind: str
    """The spec's `kind`."""
    name: str | None
    """The spec's `name`."""
    dataset: str | None
    """The dataset it was fitted on; null for an imported model."""
    summary: _AnySummary
    """The main figures, once the fit has succeeded."""
    warnings: list[str]
    """What to know before trusting the model."""
    error: Fault | None
    """Why the fit failed."""
    plots: list[str]
    """The names of its plots, for `/v1/models/{id}/plots/{name}`."""
    attempt: int
    """How many times a worker has started the fit."""
    created_at: AwareDatetime
    """When the spec was accepted."""
    started_at: AwareDatetime | None
    """When a worker last started the fit."""
    finished_at: AwareDatetime | None
    """When the fit ended."""
    spec: _AnySpec
    """The spec with every default filled in. Posting it gives the same model."""


def state_document(state: ModelState) -> dict[str, Any]:
    progress = {"fraction": state.fraction, "message": state.message}
    return {"id": state.id, "status": state.status, "done": state.done, "progress": progress}


def model_document(row: ModelRow) -> dict[str, Any]:
    derived = state_document(row) | {"name": row.spec["name"]}
    return {
        name: derived[name] if name in derived else getattr(row, name)
        for name in Model.model_fields
    }
