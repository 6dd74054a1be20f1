"""Models, as the API sees them. `queue` has what workers do to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import sqlalchemy as sa

from app.memory import fit_memory_limit, not_enough_memory
from app.problems import Problem, listed
from app.settings import Settings
from app.store import blobs
from app.store.database import Database, raise_revision
from app.store.pages import Page, columns_for, new_id, newest_first
from app.store.schema import FORMAT_VERSION, Now, aliases, datasets, models
from app.store.statistics import count_ended_fit
from app.store.workers import LARGEST_MEMORY

if TYPE_CHECKING:
    from app.kinds.base import Fit, Plan
    from app.kinds.spec import Spec

Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")

# The names of the two values in a model's blob.
FIT, RECORD = "fit", "record"


@dataclass(frozen=True)
class ModelState:
    id: str
    status: Status
    fraction: float
    message: str

    @property
    def done(self) -> bool:
        return self.status not in UNFINISHED


@dataclass(frozen=True)
class ModelRow(ModelState):
    kind: str
    # None for an imported model.
    dataset: str | None
    spec: dict[str, Any]
    summary: dict[str, Any] | None
    warnings: list[str]
    # `detail`, and any of `field`, `column`, `row` and `group`.
    error: dict[str, Any] | None
    plots: list[str]
    # How many times a worker started it.
    attempt: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


@dataclass(frozen=True)
class Idempotency:
    key: str
    body_hash: str


_ROW = columns_for(ModelRow, models)


def no_such_model(reference: str) -> Problem:
    return Problem(f"There is no model or alias '{reference}'. GET /v1/models lists models.", 404)


def named(reference: str) -> sa.ColumnElement[bool]:
    """Selects the model with this id or alias."""
    name = sa.bindparam("reference", reference, models.c.id.type)
    by_alias = sa.select(aliases.c.model).where(aliases.c.name == name).scalar_subquery()
    return models.c.id == sa.func.coalesce(by_alias, name)


# Callers poll these, and building a query takes longer than running it.
_GET_ROW = sa.select(*_ROW).where(named(""))
_GET_STATE = sa.select(*columns_for(ModelState, models)).where(named(""))


def success_values(fit: "Fit", warnings: Sequence[str]) -> dict[str, Any]:
    """The columns of a model that succeeded, but for its blob."""
    return {
        "status": "succeeded",
        "fraction": 1,
        "message": "",
        "finished_at": Now(),
        "format_version": FORMAT_VERSION,
        "summary": fit.summary().model_dump(mode="json"),
        "plots": fit.plot_names(),
        "warnings": list(dict.fromkeys(warnings)),
    }


class Models:
    """A `reference` is a model's id or an alias."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def submit(self, plan: "Plan", idempotency: Idempotency | None = None) -> ModelRow:
        """Queue a fit, or return the one that this idempotency key already queued."""
        spec = plan.spec
        with self._database.transaction(exclusive=True) as connection:
            if idempotency and (earlier := _replay(connection, idempotency)):
                return earlier
            dataset_blob = self._admit(connection, plan)
            insert = sa.insert(models).values(created_at=Now()).returning(*_ROW)
            values = {
                "id": new_id("m"),
                "kind": spec.kind,
                "dataset": spec.dataset,
                "dataset_blob": dataset_blob,
                "status": "queued",
                "spec": spec.model_dump(mode="json"),
                "warnings": list(plan.warnings),
                "peak_bytes": int(plan.peak_bytes),
                "models_used": spec.models_used(),
                "idempotency_key": idempotency and idempotency.key,
                "body_hash": idempotency and idempotency.body_hash,
            }
            return ModelRow(*connection.execute(insert, values).one())

    def _admit(self, connection: sa.Connection, plan: "Plan") -> str:
        """Check what may have changed since the plan was made; give the dataset's blob."""
        dataset_blob, memory, queued = connection.execute(
            sa.select(
                sa.select(datasets.c.blob).filter_by(id=plan.spec.dataset).scalar_subquery(),
                LARGEST_MEMORY,
                sa.select(sa.func.count()).where(models.c.status == "queued").scalar_subquery(),
            )
        ).one()
        if dataset_blob is None:
            raise Problem(f"Dataset '{plan.spec.dataset}' was just deleted.", 409, field="dataset")
        for used in plan.spec.models_used():
            if connection.scalar(sa.select(models.c.id).where(named(used))) is None:
                raise Problem(f"Model '{used}' was just deleted.", 409)
        if plan.peak_bytes > (limit := memory or fit_memory_limit(self._settings)):
            raise not_enough_memory(plan.peak_bytes, limit)
        if queued >= self._settings.max_queued_fits:
            raise Problem(f"The queue is full, with {queued} fits waiting. Try again later.", 429)
        return dataset_blob

    def replay(self, idempotency: Idempotency) -> ModelRow | None:
        """The model that this key queued, if any. Raises a `Problem` if the body differed."""
        with self._database.connect() as connection:
            return _replay(connection, idempotency)

    def add_imported(self, spec: "Spec", fit: "Fit", warnings: Sequence[str]) -> ModelRow:
        """Store a model that was fitted elsewhere."""
        values = success_values(fit, warnings)
        with blobs.storing(self._database, [(FIT, fit.to_bytes())]) as blob:
            insert = sa.insert(models).values(
                id=new_id("m"),
                kind=spec.kind,
                spec=spec.model_dump(mode="json"),
                created_at=Now(),
                blob=blob.id,
                **values,
            )
            return ModelRow(*blob.connection.execute(insert.returning(*_ROW)).one())

    def get(self, reference: str) -> ModelRow:
        return ModelRow(*self._one(_GET_ROW, reference))

    def state(self, reference: str) -> ModelState:
        """Cheap enough to poll."""
        return ModelState(*self._one(_GET_STATE, reference))

    def _one(self, query: sa.Executable, reference: str) -> sa.Row[*tuple[Any, ...]]:
        if not (rows := self._database.rows(query, reference=reference)):
            raise no_such_model(reference)
        return rows[0]

    def list(
        self,
        limit: int,
        cursor: str | None = None,
        *,
        kind: str | None = None,
        status: str | None = None,
        dataset: str | None = None,
    ) -> Page[ModelRow]:
        filters = {"kind": kind, "status": status, "dataset": dataset}
        return newest_first(self._database, ModelRow, models, limit, cursor, **filters)

    def cancel(self, reference: str) -> ModelRow:
        """End a fit now; its worker stops at its next heartbeat. Cancelling twice is no error."""
        cancel = (
            sa.update(models)
            .where(named(reference), models.c.status.in_(UNFINISHED))
            .values(status="cancelled", message="", finished_at=Now())
        )
        with self._database.transaction() as connection:
            if row := connection.execute(cancel.returning(*_ROW)).one_or_none():
                count_ended_fit(connection, row)
                return ModelRow(*row)
        model = self.get(reference)
        if model.status != "cancelled":
            raise Problem(f"The fit has already {model.status}: there is nothing to cancel.", 409)
        return model

    def delete(self, reference: str) -> None:
        """Delete a model, stopping its fit if that is running."""
        with self._database.transaction(exclusive=True) as connection:
            model_id = connection.scalar(sa.select(models.c.id).where(named(reference)))
            if model_id is None:
                raise no_such_model(reference)
            _require_unused(connection, model_id)
            delete = sa.delete(models).filter_by(id=model_id).returning(models.c.blob)
            if blob := connection.scalar(delete):
                blobs.loosen(connection, blob)
            raise_revision(connection)
        blobs.purge(self._database)


def _replay(connection: sa.Connection, idempotency: Idempotency) -> ModelRow | None:
    query = sa.select(models.c.body_hash, *_ROW).filter_by(idempotency_key=idempotency.key)
    if (row := connection.execute(query).one_or_none()) is None:
        return None
    if row.body_hash != idempotency.body_hash:
        raise Problem(
            f"This Idempotency-Key came with another body, for model '{row.id}'. Use a new key.",
            field="Idempotency-Key",
        )
    return ModelRow(*row[1:])


def _require_unused(connection: sa.Connection, model_id: str) -> None:
    if names := connection.scalars(sa.select(aliases.c.name).filter_by(model=model_id)).all():
        raise Problem(
            f"An alias points to this model: {listed(names)}. Move or delete it first.", 409
        )
    unfinished = sa.select(models.c.id, models.c.models_used).where(models.c.status.in_(UNFINISHED))
    if users := [user for user, used in connection.execute(unfinished) if model_id in used]:
        raise Problem(
            f"Fits that are queued or running reuse this model: {listed(users)}. "
            "Wait for them or cancel them first.",
            409,
        )
