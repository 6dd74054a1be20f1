"""Rows as dataclasses, and lists of them a page at a time."""

import secrets
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from app.problems import Problem
from app.store.database import Database

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    # The cursor of the following page.
    next: str | None


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def columns_for(row_type: Any, table: sa.Table) -> list[sa.Column[Any]]:
    """The columns that fill the dataclass `row_type`, in its order."""
    return [table.c[field.name] for field in fields(row_type)]


def newest_first(
    database: Database,
    row_type: type[Item],
    table: sa.Table,
    limit: int,
    cursor: str | None,
    **equal_to: str | None,
) -> Page[Item]:
    """One page of the rows whose columns equal those of `equal_to` that are not None."""
    query = sa.select(table.c.position, *columns_for(row_type, table))
    query = query.filter_by(
        **{name: value for name, value in equal_to.items() if value is not None}
    )
    if cursor is not None:
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
            raise Problem("This is not a cursor. Pass the `next` of a page.", field="cursor")
        query = query.where(table.c.position < int(cursor))
    rows = database.rows(query.order_by(table.c.position.desc()).limit(limit + 1))
    following = str(rows[limit - 1].position) if len(rows) > limit else None
    return Page([row_type(*row[1:]) for row in rows[:limit]], following)
