"""Removing what is no longer needed: replaced models, and projects that were deleted in Label Studio.

Those are suspended at once, and purged after a grace period or on request.
"""

import logging
import shutil
import time

from sqlalchemy import delete, select, update

from spanloop.database import compact
from spanloop.errors import SpanloopError
from spanloop.service.leases import count_workers
from spanloop.service.store import Store
from spanloop.service.tables import Annotation, Hint, Prelabel, Project, QueuedTask, StoredReport, Table, Task
from spanloop.studio.client import NoSuchProject, Studio
from spanloop.taggers.vector_cache import VectorCache, cache_place

logger = logging.getLogger(__name__)


def remove_old_models(store: Store, project: Project, served: int) -> None:
    """All but the last two, which a request may still be opening; those too if they pass its share of the budget."""
    with store.begin() as db:
        room = store.settings.old_model_bytes / db.query(Project.id).count()
    numbers = (int(folder.name) for folder in store.project_folder(project).glob("*") if folder.name.isdecimal())
    for number in sorted((number for number in numbers if number < served), reverse=True):
        folder = store.model_folder(project, number)
        room -= sum(file.stat().st_size for file in folder.rglob("*"))
        if room < 0 or number < served - 2:
            shutil.rmtree(folder, ignore_errors=True)


def suspend(store: Store, project: Project) -> None:
    store.update(project.id, active=False, missing_since=time.time(), notice=None, error=None)
    days = store.settings.keep_deleted_days
    logger.warning("Project %d is gone from Label Studio. Its data is kept for %g days.", project.studio_id, days)


def purge_time(store: Store, project: Project) -> float | None:
    return project.missing_since and project.missing_since + store.settings.keep_deleted_days * 86400


def sweep(store: Store, studio: Studio) -> None:
    """Look in on the projects that have no turns. Raises if Label Studio cannot say, and then nothing is purged."""
    with store.begin() as db:
        idle = db.scalars(select(Project).filter_by(active=False)).all()
    for project in idle:
        try:
            present = studio.project(project.studio_id).created == project.created
        except NoSuchProject:
            present = False
        if present and project.missing_since:
            store.update(project.id, missing_since=None, active=project.backend_id is not None)
        elif not present and not project.missing_since:
            suspend(store, project)
        elif (due := purge_time(store, project)) and due <= time.time():
            next(studio.projects(), None)  # a server that says 404 to everything is not Label Studio
            _purge(store, project)


def forget(store: Store, project: Project) -> None:
    if project.active and count_workers(store):
        raise SpanloopError(
            f"Project {project.studio_id} is in use. Run `spanloop disconnect --project {project.studio_id}` first. "
            f"If it was just deleted, try again in {store.settings.sync_seconds:g} seconds."
        )
    _purge(store, project)


def _purge(store: Store, project: Project) -> None:
    """The rows go last, so that a purge that is cut short is done again."""
    if (models := store.project_folder(project)).exists():
        shutil.rmtree(models)
    # Word vectors say much of their text, and the cache does not know whose they are.
    VectorCache(*cache_place(store.settings), store.settings.encoder).clear()
    with store.begin() as db:
        for table in Hint, StoredReport, QueuedTask, Prelabel, Annotation, Task:
            db.execute(delete(table).filter_by(project_id=project.id))
        db.execute(update(Project).filter_by(source_id=project.id).values(source_id=None))
        db.execute(delete(Project).filter_by(id=project.id))
    compact(store.engine, *Table.metadata.tables)
    logger.info("Project %d: its data is purged.", project.studio_id)
