"""The tables. A change here needs a migration in `migrations/versions`."""

from datetime import UTC, datetime
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

# The version of what `Table.parts` and `Stored.to_bytes` write, kept beside each stored value.
FORMAT_VERSION = 1


class Text(sa.TypeDecorator[str]):
    """Any Python string: the databases refuse lone surrogates, and PostgreSQL refuses NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", "\ufffd")


class Json(sa.TypeDecorator[Any]):
    """JSON as text, in which NaN becomes null."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else orjson.loads(value)


class Moment(sa.TypeDecorator[datetime]):
    """Seconds since 1970, read as a time in UTC. Only the database's clock, `Now`, writes it."""

    impl = sa.Double
    cache_ok = True

    def process_result_value(self, value: float | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(round(value, 3), UTC)


class Now(FunctionElement[float]):
    """The database's clock, so that machines whose clocks differ agree on leases."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


metadata = sa.MetaData()


def _position() -> sa.Column[int]:
    """The order of creation, which list cursors follow."""
    return sa.Column(
        "position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True
    )


# One row, raised by each change that makes a cached lookup wrong.
revision = sa.Table("revision", metadata, sa.Column("number", sa.BigInteger, nullable=False))

# A blob is a set of named byte strings, each cut into chunks.
chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("blob", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# Blobs that are still being written, or are being deleted.
loose_blobs = sa.Table(
    "loose_blobs",
    metadata,
    sa.Column("blob", Text, primary_key=True),
    sa.Column("expires", sa.Double, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    _position(),
    sa.Column("id", Text, nullable=False, unique=True),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("blob", Text, nullable=False),
    sa.Column("format_version", sa.Integer, nullable=False),
    sa.Column("n_bytes", sa.BigInteger, nullable=False),
    sa.Column("description", Json, nullable=False),
    sa.Column("layout", Json, nullable=False),
)

# The long values come last, since SQLite reads a row from its start.
models = sa.Table(
    "models",
    metadata,
    _position(),
    sa.Column("id", Text, nullable=False, unique=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("dataset", Text),
    sa.Column("status", Text, nullable=False),
    sa.Column("fraction", sa.Double, nullable=False, default=0),
    sa.Column("message", Text, nullable=False, default=""),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
    sa.Column("attempt", sa.Integer, nullable=False, default=0),
    sa.Column("lost_attempts", sa.Integer, nullable=False, default=0),
    sa.Column("worker", Text),
    sa.Column("lease_expires", sa.Double),
    sa.Column("pid", sa.Integer),
    sa.Column("on_trial", sa.Boolean, nullable=False, default=False),
    sa.Column("is_long", sa.Boolean, nullable=False, default=False),
    sa.Column("peak_bytes", sa.BigInteger, nullable=False, default=0),
    sa.Column("idempotency_key", Text, unique=True),
    sa.Column("body_hash", Text),
    # Null once the training rows are gone, even if another dataset takes the same id.
    sa.Column("dataset_blob", Text),
    sa.Column("blob", Text),
    sa.Column("format_version", sa.Integer),
    sa.Column("error", Json),
    sa.Column("plots", Json, nullable=False, default=[]),
    sa.Column("warnings", Json, nullable=False),
    sa.Column("summary", Json),
    sa.Column("models_used", Json, nullable=False, default=[]),
    sa.Column("spec", Json, nullable=False),
    sa.Index("models_by_status", "status", "position"),
    sa.Index("models_by_kind", "kind", "position"),
    sa.Index("models_by_dataset", "dataset", "position"),
)

aliases = sa.Table(
    "aliases",
    metadata,
    _position(),
    sa.Column("name", Text, nullable=False, unique=True),
    sa.Column("model", Text, sa.ForeignKey("models.id"), nullable=False, index=True),
    sa.Column("updated_at", Moment, nullable=False),
)

keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("digest", Text, nullable=False, unique=True),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("revoked_at", Moment),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("expires", sa.Double, nullable=False),
    sa.Column("memory_bytes", sa.BigInteger, nullable=False),
)

# A histogram of the fits that ended, which deleting a model does not lower.
fit_times = sa.Table(
    "fit_times",
    metadata,
    sa.Column("kind", Text, primary_key=True),
    sa.Column("status", Text, primary_key=True),
    sa.Column("bucket", sa.Integer, primary_key=True),
    sa.Column("fits", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)
