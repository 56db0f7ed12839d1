"""The database, and the folders beside it."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import event, select, update
from sqlalchemy.orm import Session, sessionmaker

from spanloop.database import begin_snapshot, insert_or
from spanloop.errors import SpanloopError
from spanloop.service.stored_formats import open_database
from spanloop.service.tables import Project
from spanloop.settings import Settings


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, settings.folder("state")
        self.engine = open_database(settings)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def commit_only_if(self, check: Callable[[], object]) -> None:
        """From now on, no transaction is committed if that raises."""
        event.listen(self._sessions, "before_commit", lambda _: check())

    def begin(self) -> AbstractContextManager[Session]:
        """One transaction. Keep it short, and call neither Label Studio nor a model inside it."""
        return self._sessions.begin()

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        """For reading several tables that a worker may change meanwhile."""
        with self.begin() as db:
            begin_snapshot(db.connection())
            yield db

    def project(self, project_id: int) -> Project:
        with self.begin() as db:
            return db.get_one(Project, project_id)

    def projects(self) -> dict[int, Project]:
        """By Label Studio's number; the newest of each."""
        with self.begin() as db:
            return {row.studio_id: row for row in db.scalars(select(Project).order_by(Project.created))}

    def named(self, studio_id: int | None) -> list[Project]:
        """The project with the number that a person gave, or else all. There is at least one."""
        projects, folder = self.projects(), self.settings.model_dir
        if not projects:
            raise SpanloopError(f"{folder} holds no project. Set MODEL_DIR as the backend has it, or connect one.")
        if studio_id is None:
            return list(projects.values())
        if studio_id not in projects:
            raise SpanloopError(f"{folder} holds no project {studio_id}. Give --project one of {sorted(projects)}.")
        return [projects[studio_id]]

    def named_one(self, studio_id: int | None) -> Project:
        """It needs no number if it is the only one."""
        first, *others = self.named(studio_id)
        if others:
            raise SpanloopError(f"There are several projects. Give --project one of {sorted(self.projects())}.")
        return first

    def find(self, studio_id: int, created: int | None = None) -> Project | None:
        """By Label Studio's number; the newest, unless the creation time is given."""
        query = select(Project).filter_by(studio_id=studio_id).order_by(Project.created.desc())
        with self.begin() as db:
            return db.scalar(query if created is None else query.filter_by(created=created))

    def add(self, studio_id: int, created: int, label_config: str) -> Project:
        """The project, new unless another process was first."""
        with self.begin() as db:
            identity = {"studio_id": studio_id, "created": created}
            new = insert_or(self.engine, Project).values(**identity, label_config=label_config)
            db.execute(new.on_conflict_do_nothing())
            return db.scalars(select(Project).filter_by(**identity)).one()

    def update(self, project_id: int, **values: Any) -> None:
        with self.begin() as db:
            db.execute(update(Project).filter_by(id=project_id).values(**values))

    def record_error(self, project_id: int, message: str | None, **values: Any) -> None:
        """None once the worker has caught up."""
        if message and message != self.project(project_id).error:
            values |= {"last_error": message, "last_error_at": time.time()}
        self.update(project_id, error=message, **values)

    def applied_settings(self, project: Project) -> Settings:
        """As its worker has them, whatever this process's environment is."""
        return self.settings.for_project(project.applied_settings or project.params)

    def project_folder(self, project: Project) -> Path:
        return self.settings.folder("models") / f"{project.studio_id}-{project.tag}"

    def model_folder(self, project: Project, fits: int) -> Path:
        return self.project_folder(project) / str(fits)

    def tuned_folder(self, project: Project, contest: int) -> Path:
        return self.project_folder(project) / "tuned" / str(contest)

    def served_model(self, project: Project) -> Path | None:
        if project.serves_tuned:
            return self.tuned_folder(project, project.contests)
        return self.model_folder(project, project.fits) if project.fingerprint else None

    def trained_model(self, project: Project) -> Path:
        if folder := self.served_model(project):
            return folder
        raise SpanloopError(f"Project {project.studio_id} has no model yet. Annotate a task while the backend runs.")


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
