"""Deleting predictions of ours that nobody can still be looking at.

Label Studio refuses a Submit whose prediction is gone, and does not tell what is on screen. So each pass notes the time
and the model's version, and only the next, a day later, deletes what had been replaced by then.
"""

import logging
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from spanloop.service.bulk import SUFFIX
from spanloop.service.prelabels import REGION_ID
from spanloop.service.store import Store
from spanloop.service.syncing import OVERLAP_SECONDS
from spanloop.service.tables import Project, QueuedTask
from spanloop.studio.client import Studio, StudioError
from spanloop.studio.filters import changed_since, more_than
from spanloop.studio.queue_rows import RETIRED
from spanloop.studio.records import StudioPrediction, StudioTask
from spanloop.text.chunks import chunks

logger = logging.getLogger(__name__)

_TASKS_AT_ONCE = 20


class Mark(NamedTuple):
    since: float  # tasks that have not changed since then are tidy
    at: float  # by Label Studio's clock
    version: str  # the model's


def is_due(store: Store, project: Project, now: datetime) -> bool:
    wait = 3600 * store.settings.keep_predictions_hours
    return not project.tidy_mark or Mark(**project.tidy_mark).at + wait <= now.timestamp()


def tidy(store: Store, studio: Studio, project: Project, now: datetime) -> Iterator[None]:
    """`project` is as it was at that time."""
    since = 0.0
    if project.tidy_mark:
        last = Mark(**project.tidy_mark)
        try:
            yield from _delete_stale(store, studio, project, last)
            since = last.at - OVERLAP_SECONDS
        except StudioError as error:  # no reason to stop the project
            logger.warning("Project %d: old predictions are left for the next pass. %s", project.studio_id, error)
            since = last.since
    store.update(project.id, tidy_mark=Mark(since, now.timestamp(), project.model_version)._asdict())


def _delete_stale(store: Store, studio: Studio, project: Project, mark: Mark) -> Iterator[None]:
    with store.begin() as db:
        picked = set(db.scalars(select(QueuedTask.task_id).filter_by(project_id=project.id)))
    for page in studio.pages(project.studio_id, changed_since(mark.since), more_than(1, "predictions")):
        for ids in chunks((task.id for task in page), lambda _: 1, _TASKS_AT_ONCE):
            for task in studio.tasks(project.studio_id, ids):
                for row in _stale_rows(task, project, picked, mark):
                    _delete(studio, row)
                    yield
            yield


def _stale_rows(task: StudioTask, project: Project, picked: Collection[int], mark: Mark) -> list[StudioPrediction]:
    old = sorted((row for row in task.predictions if row.created_at.timestamp() < mark.at), key=lambda row: row.id)
    served = [row for row in old if (row.model_version or "").startswith(project.version_prefix)]
    queued = [
        row
        for row in old
        if task.id in picked and row.model_version in (project.queue_title, RETIRED)
        if all(REGION_ID.fullmatch(str(region.get("id"))) for region in row.result)
    ]
    # The user asked for the bulk rows, and Label Studio shows a row of the current version without telling us.
    kept = [row for row in served if (row.model_version or "").endswith(SUFFIX)][-1:]
    kept += [row for row in served if row.model_version == mark.version]
    answers = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    if not (task.is_labeled and answers and all(one.created_at.timestamp() < mark.at for one in answers)):
        # Quick View shows a queue row, or else the one at an end of the list.
        kept += [*queued, *old[:1], *old[-1:], *served[-1:]]
    needed = {row.id for row in kept} | {annotation.parent_prediction for annotation in task.annotations}
    return [row for row in served + queued if row.id not in needed]


def _delete(studio: Studio, row: StudioPrediction) -> None:
    try:
        studio.call("DELETE", f"/api/predictions/{row.id}/")
    except StudioError as error:
        if error.status != 404:
            raise
