"""What differs between SQLite and PostgreSQL, for the store and the vector cache."""

import sqlite3
from pathlib import Path
from typing import Any
from zlib import crc32

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext

from spanloop.errors import SpanloopError, Unavailable

# A server that has vanished is given up on after half a minute, and not after TCP's two hours.
_POSTGRES_PATIENCE = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_REFUSALS = "42501", "25006"  # no privilege; a read-only server
# A missing table is a plain SQLITE_ERROR.
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR


class DamagedDatabase(Unavailable):
    pass


def open_engine(place: Path | str | None) -> Engine:
    """An SQLite file, a PostgreSQL URL, or else SQLite in memory."""
    # Without hide_parameters an error would put task text in the log.
    if isinstance(place, str):
        engine = create_engine(_postgres_url(place), hide_parameters=True, max_overflow=-1, pool_pre_ping=True)
    else:
        url = URL.create("sqlite", database=str(place or ":memory:"))
        pool: dict[str, Any] = {"max_overflow": -1} if place else {"poolclass": StaticPool}
        engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True, **pool)
        event.listen(engine, "connect", _tune_sqlite)
    event.listen(engine, "handle_error", _explain)
    return engine


def is_postgres(bind: Engine | Connection) -> bool:
    return bind.dialect.name == "postgresql"


def insert_or(bind: Engine | Connection, table: Any) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return postgresql.insert(table) if is_postgres(bind) else sqlite.insert(table)


def begin_alone(connection: Connection, purpose: str) -> None:
    """Begin a transaction, once no other process has one for that purpose. It covers CREATE TABLE too."""
    if is_postgres(connection):
        connection.execute(select(func.pg_advisory_xact_lock(crc32(purpose.encode()))))
    else:
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def begin_snapshot(connection: Connection) -> None:
    """Begin a transaction that sees nothing that is committed later."""
    repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    connection.exec_driver_sql(repeatable if is_postgres(connection) else "BEGIN")


def update_statistics(engine: Engine, table: str) -> None:
    """PostgreSQL scans a project that it believes to be small, and is slow to look again by itself."""
    if is_postgres(engine):
        with engine.begin() as connection:
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table}")


def compact(engine: Engine, *tables: str) -> None:
    """Free the space of deleted rows. SQLite rewrites its files, so that nothing of those stays in them."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if is_postgres(engine):
            connection.exec_driver_sql(f"VACUUM {', '.join(tables)}")
        else:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def postgres_failure(cause: BaseException) -> Unavailable:
    reason = str(cause).partition("\n")[0]
    return Unavailable(
        f"PostgreSQL failed ({reason}). Check that it runs and has room, "
        "and that the user in SPANLOOP_DATABASE_URL owns the database."
    )


def _postgres_url(given: str) -> URL:
    try:
        url = make_url(given)
    except exc.ArgumentError, ValueError:
        url = None
    # Else part of the password would be taken for the host, and quoted in errors.
    if url is None or "@" in f"{url.host}{url.database}":
        raise SpanloopError("SPANLOOP_DATABASE_URL is not a valid URL. In a password, write @ as %40 and / as %2F.")
    return url.set(drivername="postgresql+psycopg", query=_POSTGRES_PATIENCE | dict(url.query))


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4000000;")


def _explain(context: ExceptionContext) -> None:
    kind, cause = type(context.sqlalchemy_exception), context.original_exception
    if getattr(cause, "sqlstate", None) in _REFUSALS:
        raise postgres_failure(cause)
    if context.is_pre_ping or kind not in (exc.OperationalError, exc.InterfaceError, exc.DatabaseError):
        return
    if not isinstance(cause, sqlite3.Error):
        raise postgres_failure(cause)
    file = context.engine and context.engine.url.database
    if getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF in _DAMAGE:
        raise DamagedDatabase(f"{file} is damaged ({cause}). Restore a backup, or set another MODEL_DIR.")
    raise Unavailable(f"Cannot use {file} ({cause}). Check that its disk has room, and that you may write there.")
