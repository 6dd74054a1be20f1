"""Connections and transactions, alike on SQLite and PostgreSQL."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import structlog

from app.problems import Problem
from app.settings import MIB, Settings
from app.store import schema

log = structlog.get_logger()

_MIGRATIONS = Path(__file__).parent / "migrations"
_ADVISORY_LOCK = int.from_bytes(b"riata")
_SQLITE_PRAGMAS = (
    "foreign_keys = ON",
    "synchronous = FULL",
    # Some builds zero every deleted page, which needs as much free disk as the deletion gains.
    "secure_delete = FAST",
    f"journal_size_limit = {64 * MIB}",
)
_POSTGRESQL_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
}
_POSTGRESQL_DISK_FULL = "53100"
_POSTGRESQL_BINARY_FORMAT = 1
_OUTAGES = (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.TimeoutError)


class DatabaseUnavailable(Problem):
    """Trying again later may work."""


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._on_sqlite = settings.database_url is None
        self._engine = _create_engine(settings)
        self._revision_lock = threading.Lock()
        self._revision_connection: sa.PoolProxiedConnection | None = None

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection on which each statement is its own transaction."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except _OUTAGES as error:
            raise _unavailable(error) from error

    @contextmanager
    def transaction(self, exclusive: bool = False) -> Iterator[sa.Connection]:
        """Exclusive transactions run one at a time, so what they check holds until they commit."""
        with self.connect() as connection:
            # SQLite refuses, without waiting, to turn a read into a write after another's commit.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self._on_sqlite else "BEGIN")
            if exclusive and not self._on_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection
            # After an exception the pool rolls back.
            connection.exec_driver_sql("COMMIT")

    def rows(self, statement: sa.Executable, **values: Any) -> list[sa.Row[*tuple[Any, ...]]]:
        """Run one statement that returns rows."""
        with self.connect() as connection:
            return list(connection.execute(statement, values))

    def revision(self) -> int:
        """The number that `raise_revision` raises. Each request asks, so this uses the driver."""
        driver_error = self._engine.dialect.loaded_dbapi.Error
        with self._revision_lock:
            if self._revision_connection is not None:
                try:
                    return _read_revision(self._revision_connection)
                except driver_error:
                    # The server may have restarted since the connection was last used.
                    self._close_revision_connection()
            try:
                self._revision_connection = self._engine.raw_connection()
                return _read_revision(self._revision_connection)
            except (driver_error, *_OUTAGES) as error:
                raise _unavailable(error) from error

    def _close_revision_connection(self) -> None:
        if self._revision_connection is not None:
            self._revision_connection.invalidate()
            self._revision_connection = None

    def migrate(self) -> None:
        """Bring the tables up to date. Any number of processes may call this at once."""
        if self._on_sqlite:
            _prepare_sqlite_file(_sqlite_path(self._settings))
        known = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
        with self.connect() as connection:
            current = _schema_version(connection)
        if current == known[-1]:
            return
        if current is not None and current not in known:
            raise Problem("A newer version of Riata wrote this database. Upgrade Riata.", 503)

        # Imported here because it is slow to import and most starts have nothing to migrate.
        from alembic import command, config

        with self.transaction(exclusive=True) as connection:
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(options, "head")

    def close(self) -> None:
        self._close_revision_connection()
        self._engine.dispose()


def raise_revision(connection: sa.Connection) -> None:
    """Make every process forget its cached lookups once this transaction commits."""
    connection.execute(sa.update(schema.revision).values(number=schema.revision.c.number + 1))


def _read_revision(connection: sa.PoolProxiedConnection) -> int:
    cursor = connection.cursor()
    cursor.execute("SELECT number FROM revision")
    return cursor.fetchall()[0][0]


def _schema_version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _sqlite_path(settings: Settings) -> Path:
    return settings.data_dir.absolute() / "riata.db"


def _prepare_sqlite_file(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        path.with_suffix(".lock").open("a") as lock,
        closing(sqlite3.connect(path, 30)) as connection,
    ):
        # Of two processes that turn on write-ahead logging at once, one fails without waiting.
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Large pages make datasets quicker to read.
        connection.execute("PRAGMA page_size = 16384")
        connection.execute("PRAGMA journal_mode = WAL")


def _create_engine(settings: Settings) -> sa.Engine:
    if settings.database_url is None:
        url = sa.URL.create("sqlite", database=str(_sqlite_path(settings)))
        options: dict[str, Any] = {"connect_args": {"timeout": 30}}
        on_connect = [f"PRAGMA {pragma}" for pragma in _SQLITE_PRAGMAS]
    else:
        url = sa.make_url(settings.database_url.get_secret_value())
        url = url.set(drivername="postgresql+psycopg")
        options = {"connect_args": _POSTGRESQL_OPTIONS, "pool_pre_ping": True}
        # A frozen process must not keep its locks.
        on_connect = ["SET idle_in_transaction_session_timeout = '10s'"]
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for statement in on_connect:
            connection.execute(statement)

    if settings.database_url is not None:
        sa.event.listen(engine, "do_execute", _honour_binary_results)
    return engine


def _honour_binary_results(cursor: Any, _statement: str, _values: Any, context: Any) -> None:
    """PostgreSQL would send bytes as hexadecimal text, which is several times slower to read."""
    if context.execution_options.get("binary_results"):
        cursor.format = _POSTGRESQL_BINARY_FORMAT


def _unavailable(error: Exception) -> DatabaseUnavailable:
    cause = getattr(error, "orig", error)
    log.warning("database error", reason=str(cause))
    sqlite_code = getattr(cause, "sqlite_errorcode", None)
    if (
        sqlite_code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
        or getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL
    ):
        return DatabaseUnavailable(
            "The database's disk is full. Free some space, or delete datasets or models.", 507
        )
    return DatabaseUnavailable("The database is not answering. Try again shortly.", 503)
