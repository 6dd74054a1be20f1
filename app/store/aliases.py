"""Movable names for models."""

import re
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from app.problems import Problem
from app.store.database import Database, raise_revision
from app.store.models import named, no_such_model
from app.store.pages import Page, columns_for, newest_first
from app.store.schema import Now, aliases, models

_MODEL_ID = re.compile("m_[0-9a-f]{20}")


@dataclass(frozen=True)
class AliasRow:
    name: str
    model: str
    updated_at: datetime


_ROW = columns_for(AliasRow, aliases)


class Aliases:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, name: str, reference: str) -> AliasRow:
        """Point `name` at the model, which must have succeeded, with this id or alias."""
        if _MODEL_ID.fullmatch(name):
            raise Problem("An alias cannot have the form of a model's id.", field="name")
        with self._database.transaction(exclusive=True) as connection:
            query = sa.select(models.c.id, models.c.status).where(named(reference))
            if (model := connection.execute(query).one_or_none()) is None:
                raise no_such_model(reference)
            if model.status != "succeeded":
                raise Problem(
                    f"An alias needs a model that succeeded; this one's status is {model.status}.",
                    409,
                    field="model",
                )
            connection.execute(sa.delete(aliases).filter_by(name=name))
            insert = sa.insert(aliases).values(name=name, model=model.id, updated_at=Now())
            alias = AliasRow(*connection.execute(insert.returning(*_ROW)).one())
            raise_revision(connection)
        return alias

    def get(self, name: str) -> AliasRow:
        if not (rows := self._database.rows(sa.select(*_ROW).filter_by(name=name))):
            raise _no_such_alias(name)
        return AliasRow(*rows[0])

    def list(self, limit: int, cursor: str | None = None) -> Page[AliasRow]:
        return newest_first(self._database, AliasRow, aliases, limit, cursor)

    def delete(self, name: str) -> None:
        with self._database.transaction(exclusive=True) as connection:
            if not connection.execute(sa.delete(aliases).filter_by(name=name)).rowcount:
                raise _no_such_alias(name)
            raise_revision(connection)


def _no_such_alias(name: str) -> Problem:
    return Problem(f"There is no alias '{name}'. GET /v1/aliases lists them.", 404)
