"""The log of pre-labels: writing an entry, and finding the one that an annotator started from."""

import logging
import re
from collections.abc import Sequence

from sqlalchemy.orm import Session

from spanloop.formats.page import Page, Region
from spanloop.learning.picks import AUDIT
from spanloop.service.passages import with_answers
from spanloop.service.store import digest
from spanloop.service.tables import Prelabel, Project, QueuedTask
from spanloop.studio.records import StudioAnnotation, StudioPrediction
from spanloop.taggers.readings import Prelabels

logger = logging.getLogger(__name__)

# A region keeps its id when it is accepted or relabelled, so the id carries the entry's.
REGION_ID = re.compile(r"sl(\d{1,18})-\d+")


def log_prelabels(
    db: Session,
    project: Project,
    task_id: int,
    page: Page,
    prelabels: Prelabels,
    served_at: float | None,
    version: str | None = None,
) -> list[Region]:
    """Log the spans, and return them as a Label Studio result. That of a blind audit is empty."""
    if unknown := {span.label for span in prelabels.spans} - page.labels.keys():
        logger.warning(
            "Project %d: the config has no label %r, so its spans are not shown.", project.studio_id, min(unknown)
        )
    pick = db.get(QueuedTask, (project.id, task_id))
    hidden = bool(pick and pick.picked_by == AUDIT and (project.applied_settings or {}).get("blind_audits"))
    entry = Prelabel(
        project_id=project.id,
        task_id=task_id,
        model_version=version or project.model_version,
        model_kind=project.model_kind,
        hidden=hidden,
        text_hash=digest(page.text),
        spans=page.showable(with_answers(db, project, page.text, prelabels.spans)),
        doubt=prelabels.doubt,
        picked_by=pick.picked_by if pick else None,
        served_at=served_at,
    )
    db.add(entry)
    db.flush()
    return page.result_of([] if hidden else entry.spans, f"sl{entry.id}-")


def find_shown(
    annotation: StudioAnnotation, predictions: Sequence[StudioPrediction], log: Sequence[Prelabel]
) -> Prelabel | None:
    """The entry of the task's log, oldest first, that was on screen; None if it was none of ours."""
    parent = next((row for row in predictions if row.id == annotation.parent_prediction), None)
    by_id = {entry.id: entry for entry in log}
    for region in (parent or annotation).result:
        if (match := REGION_ID.fullmatch(str(region.get("id")))) and int(match[1]) in by_id:
            return by_id[int(match[1])]
    if parent:
        empty = [] if parent.result else [entry for entry in log if entry.hidden or not entry.spans]
        return max(empty, key=lambda entry: entry.model_version == parent.model_version, default=None)
    # A resumed draft has no parent, and resuming may have fetched pre-labels that were never shown.
    begun = (annotation.draft_created_at or annotation.created_at).timestamp()
    arrived = {row.model_version for row in predictions}  # we may have been killed between logging and replying
    served = (entry for entry in reversed(log) if entry.served_at and entry.served_at <= begun)
    return next((entry for entry in served if entry.model_version in arrived), None)
