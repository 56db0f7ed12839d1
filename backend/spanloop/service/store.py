"""The database, and the folders beside it."""

import hashlib
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, create_engine, event, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session, sessionmaker

from spanloop.errors import SpanloopError
from spanloop.service.tables import Project
from spanloop.settings import Settings


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = settings.folder("state")
        url = URL.create("sqlite", database=str(self.folder / "spanloop.sqlite3"))
        # Without hide_parameters a database error would put task text in the log.
        self.engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True, max_overflow=-1)
        event.listen(self.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = NORMAL"))
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        self._migrate()

    def begin(self) -> AbstractContextManager[Session]:
        """One transaction. Keep it short, and call neither Label Studio nor a model inside it."""
        return self._sessions.begin()

    def project(self, project_id: int) -> Project:
        with self.begin() as db:
            return db.get_one(Project, project_id)

    def projects(self) -> dict[int, Project]:
        """By Label Studio's number; the newest of each."""
        with self.begin() as db:
            return {row.studio_id: row for row in db.scalars(select(Project).order_by(Project.created))}

    def find(self, studio_id: int, created: int | None = None) -> Project | None:
        """By Label Studio's number; the newest, unless the creation time is given."""
        query = select(Project).filter_by(studio_id=studio_id).order_by(Project.created.desc())
        with self.begin() as db:
            return db.scalar(query if created is None else query.filter_by(created=created))

    def add(self, studio_id: int, created: int, label_config: str) -> Project:
        """The project, new unless another process was first."""
        with self.begin() as db:
            identity = {"studio_id": studio_id, "created": created}
            db.execute(insert(Project).values(**identity, label_config=label_config).on_conflict_do_nothing())
            return db.scalars(select(Project).filter_by(**identity)).one()

    def update(self, project_id: int, **values: Any) -> None:
        with self.begin() as db:
            db.execute(update(Project).filter_by(id=project_id).values(**values))

    def record_error(self, project_id: int, message: str | None, **values: Any) -> None:
        """None once the worker has caught up."""
        if message and message != self.project(project_id).error:
            values |= {"last_error": message, "last_error_at": time.time()}
        self.update(project_id, error=message, **values)

    def compact(self) -> None:
        """Rewrite the files, so that nothing of deleted rows stays in them."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def model_folder(self, project: Project, fits: int) -> Path:
        return self.settings.folder("models") / f"{project.studio_id}-{project.tag}" / str(fits)

    def tuned_folder(self, project: Project, contest: int) -> Path:
        return self.model_folder(project, 0).parent / "tuned" / str(contest)

    def served_model(self, project: Project) -> Path | None:
        if project.serves_tuned:
            return self.tuned_folder(project, project.contests)
        return self.model_folder(project, project.fits) if project.fingerprint else None

    def trained_model(self, project: Project) -> Path:
        if folder := self.served_model(project):
            return folder
        raise SpanloopError(f"Project {project.studio_id} has no model yet. Annotate a task while the backend runs.")

    def _migrate(self) -> None:
        with FileLock(self.folder / "migration.lock"), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN")  # the driver would commit each CREATE on its own
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "spanloop.service:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise SpanloopError(
                    f"The database in {self.folder} is from a newer release ({error}). Upgrade Spanloop."
                ) from None
            connection.commit()


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
