"""A backup is a MODEL_DIR of its own, on SQLite, with the served models and without the vector cache."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from spanloop.database import begin_snapshot
from spanloop.errors import SpanloopError
from spanloop.service.drafts import draft_in
from spanloop.service.job_process import check_folder_is_free
from spanloop.service.store import Store
from spanloop.service.stored_formats import MARK, MOVED, SQLITE, copy_tables, read_mark
from spanloop.service.tables import Project
from spanloop.settings import STUDIO_FOLDER, Settings


def back_up(store: Store, out: Path) -> int:
    """While the backend runs, or not. Returns the number of projects."""
    if out.exists() and any(out.iterdir()):
        raise SpanloopError(f"{out} is not empty. Name a new folder.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _draft(store.settings, out) as copy:
        with store.engine.connect() as source, copy.engine.begin() as target:
            begin_snapshot(source)
            projects = Session(source).scalars(select(Project)).all()
            for project in projects:
                for folder in store.model_folder(project, project.fits), store.tuned_folder(project, project.contests):
                    # One that is replaced meanwhile is fitted again after a restore.
                    with suppress(FileNotFoundError, shutil.Error):
                        shutil.copytree(folder, copy.settings.model_dir / folder.relative_to(store.settings.model_dir))
            copy_tables(source, target)
        copy.engine.dispose()
        _copy_studio(store.settings.model_dir, copy.settings.model_dir)
        # Without `state` it is no backup, so that goes last.
        for folder in sorted(copy.settings.model_dir.iterdir(), key=lambda folder: folder.name == "state"):
            folder.chmod(0o700)
            folder.rename(out / folder.name)
    return len(projects)


def restore(settings: Settings, backup: Path) -> int:
    """Into a MODEL_DIR and a database that hold no project. Returns the number of projects."""
    if not (read_mark(backup) and (backup / "state" / SQLITE).is_file()):
        raise SpanloopError(f"{backup} is not a backup: it lacks state/{MARK} or state/{SQLITE}.")
    check_folder_is_free(settings)
    store, folder = Store(settings), settings.model_dir
    if store.projects() or (folder / STUDIO_FOLDER).exists():
        raise SpanloopError(
            "There are projects here already, and a restore overwrites nothing. Set MODEL_DIR to a new folder"
            + (", and SPANLOOP_DATABASE_URL to an empty database." if settings.database_url else ".")
        )
    # On a copy, since opening it may upgrade it. The rows go last, so that a restore that fails can be repeated.
    with _draft(settings, store.folder, backup) as copy, copy.engine.connect() as source:
        if (backup / "models").is_dir():
            shutil.copytree(backup / "models", settings.folder("models"), dirs_exist_ok=True)
        _copy_studio(backup, copy.settings.model_dir)
        with store.engine.begin() as target:
            copy_tables(source, target)
        if (studio := copy.settings.model_dir / STUDIO_FOLDER).exists():
            studio.rename(folder / STUDIO_FOLDER)
    return len(store.projects())


@contextmanager
def _draft(settings: Settings, parent: Path, backup: Path | None = None) -> Iterator[Store]:
    with draft_in(parent) as scratch:
        local = settings.model_copy(update={"model_dir": scratch / "copy", "database_url": None, "redis_url": None})
        for file in (backup / "state").iterdir() if backup else ():
            if file.is_file() and file.name != MOVED:
                shutil.copyfile(file, local.folder("state") / file.name)
        yield Store(local)


def _copy_studio(source: Path, target: Path) -> None:
    if (source / STUDIO_FOLDER).is_dir():
        skipped = shutil.ignore_patterns("*.log", "*.sqlite3-*")
        shutil.copytree(source / STUDIO_FOLDER, target / STUDIO_FOLDER, ignore=skipped, copy_function=_copy_file)


def _copy_file(source: str, target: str) -> None:
    if not source.endswith(".sqlite3"):
        shutil.copy2(source, target)
        return
    with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)
