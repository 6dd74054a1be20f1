"""API keys. Only their digests are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from app.problems import Problem
from app.store.database import Database, raise_revision
from app.store.pages import columns_for
from app.store.schema import Now, keys


@dataclass(frozen=True)
class KeyRow:
    id: str
    name: str
    created_at: datetime
    revoked_at: datetime | None


@dataclass(frozen=True)
class KeyRing:
    """The keys at one moment."""

    # Revoked keys count, so that revoking the last key does not open the service.
    any_made: bool
    digests: frozenset[str]

    def accepts(self, secret: str) -> bool:
        return _digest(secret) in self.digests


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str) -> str:
        """Make a key and give its secret, which cannot be read again."""
        with self._database.transaction(exclusive=True) as connection:
            return _insert(connection, name)

    def create_first(self, name: str) -> str | None:
        """Make a key unless one works. Of several callers at once, only one gets a secret."""
        with self._database.transaction(exclusive=True) as connection:
            if connection.scalar(sa.select(sa.exists().where(keys.c.revoked_at.is_(None)))):
                return None
            return _insert(connection, name)

    def list(self) -> list[KeyRow]:
        query = sa.select(*columns_for(KeyRow, keys)).order_by(keys.c.created_at)
        return [KeyRow(*row) for row in self._database.rows(query)]

    def revoke(self, key_id: str) -> None:
        revoked_at = sa.func.coalesce(keys.c.revoked_at, Now())
        with self._database.transaction(exclusive=True) as connection:
            revoke = sa.update(keys).filter_by(id=key_id).values(revoked_at=revoked_at)
            if not connection.execute(revoke).rowcount:
                raise Problem("No key has this id. `riata keys list` shows the ids.", 404)
            raise_revision(connection)

    def ring(self) -> KeyRing:
        rows = self._database.rows(sa.select(keys.c.digest, keys.c.revoked_at))
        return KeyRing(bool(rows), frozenset(row.digest for row in rows if row.revoked_at is None))


def _insert(connection: sa.Connection, name: str) -> str:
    # The id stands in the secret, so whoever finds a leaked key knows which one to revoke.
    key_id = secrets.token_hex(4)
    secret = f"riata_{key_id}_{secrets.token_hex(24)}"
    connection.execute(
        sa.insert(keys).values(id=key_id, name=name, digest=_digest(secret), created_at=Now())
    )
    raise_revision(connection)
    return secret


def _digest(secret: str) -> str:
    # 192 random bits cannot be guessed, so a slow password hash would only slow every request.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
