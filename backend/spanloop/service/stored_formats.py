"""The formats of MODEL_DIR and of the database: opening each, upgrading it, and refusing a newer one."""

import json
import logging
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import Connection, Engine, func, select

from spanloop.database import begin_alone, is_postgres, open_engine
from spanloop.errors import SpanloopError
from spanloop.service.job_process import check_folder_is_free
from spanloop.service.tables import Project, Table
from spanloop.settings import Settings

logger = logging.getLogger(__name__)

FOLDER_FORMAT = 1
MARK, SQLITE, MOVED = "format.json", "spanloop.sqlite3", "moved-to-postgresql.sqlite3"
_ROWS_AT_ONCE = 200


def open_database(settings: Settings) -> Engine:
    folder, url = settings.folder("state"), settings.database_url
    mark = {"format": FOLDER_FORMAT, "database": "postgresql" if url else "sqlite"}
    with FileLock(folder / "migration.lock"):
        found = read_mark(settings.model_dir)
        if found.get("database") == "postgresql" and not url:
            raise SpanloopError(
                f"{settings.model_dir} is used with PostgreSQL. Set SPANLOOP_DATABASE_URL as the backend has it."
            )
        engine = _upgraded(url.get_secret_value() if url else folder / SQLITE)
        if url and (folder / SQLITE).exists():
            _move_in(settings, engine)
        if found != mark:
            (draft := folder / f"{MARK}.new").write_text(json.dumps(mark), encoding="utf-8")
            draft.replace(folder / MARK)
    return engine


def read_mark(model_dir: Path) -> dict[str, object]:
    """Empty in a new folder."""
    file = model_dir / "state" / MARK
    try:
        mark = json.loads(file.read_bytes())
        newer = mark["format"] > FOLDER_FORMAT
    except FileNotFoundError:
        return {}
    except KeyError, TypeError, ValueError:
        raise SpanloopError(f"{file} is damaged. Delete it, and it is written again.") from None
    if newer:
        raise SpanloopError(
            f"{model_dir} has format {mark['format']}, from a newer release; this one reads up to {FOLDER_FORMAT}. "
            "Upgrade Spanloop."
        )
    return mark


def copy_tables(source: Connection, target: Connection) -> None:
    for table in Table.metadata.sorted_tables:
        for rows in source.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
        if is_postgres(target) and (serial := table.autoincrement_column) is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), func.max(serial))))


def _upgraded(place: Path | str) -> Engine:
    engine = open_engine(place)
    with engine.begin() as connection:
        if not is_postgres(engine):
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        begin_alone(connection, "migration")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "spanloop.service:migrations")
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise SpanloopError(
                f"The database {engine.url.database} is from a newer release ({error}). Upgrade Spanloop."
            ) from None
    return engine


def _move_in(settings: Settings, engine: Engine) -> None:
    """A backend that outgrew SQLite brings what it has learned."""
    check_folder_is_free(settings)
    old = _upgraded(file := settings.folder("state") / SQLITE)
    with old.connect() as source, engine.begin() as target:
        ours, theirs = (set(one.scalars(select(Project.tag))) for one in (source, target))
        if not theirs:
            copy_tables(source, target)
        elif ours - theirs:
            raise SpanloopError(
                f"Both {file} and SPANLOOP_DATABASE_URL hold projects. Name an empty database, or another MODEL_DIR."
            )
    old.dispose()
    file.replace(file.with_name(MOVED))
    logger.warning("The data of %s is now in PostgreSQL. Delete %s once all is well.", file, MOVED)
