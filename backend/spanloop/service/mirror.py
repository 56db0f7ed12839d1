"""Making our copy of tasks and annotations equal Label Studio's. Every step is safe to repeat."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from spanloop.errors import SpanloopError
from spanloop.service.prelabels import find_shown
from spanloop.service.store import Store, digest
from spanloop.service.tables import Annotation, Kind, Prelabel, Project, QueuedTask, Task
from spanloop.studio.client import Studio
from spanloop.studio.records import StudioAnnotation, StudioTask
from spanloop.text.metrics import count_edits, relabelled_words

_FETCHED_AT_ONCE = 100
# A change is stamped a little before it is committed, and the clock that we read has whole seconds.
_OVERLAP_SECONDS = 10


class Mirror:
    def __init__(self, store: Store, studio: Studio, project: Project) -> None:
        self._store, self._studio, self._project = store, studio, project
        self._labeling, self._seed = project.labeling, store.settings.for_project(project.params).seed

    def sync(self, now: datetime) -> Iterator[None]:
        """Catch up with all that changed before `now`, pausing after each request."""
        since = self._project.synced_until
        yield from self._list(datetime.fromtimestamp(since, UTC) if since else None)
        # Deleted tasks, and those of a slow import, show only in the count.
        if since and self._studio.count_tasks(self._project.studio_id) != self._count():
            yield from self._list(None)
        self._store.update(self._project.id, synced_until=now.timestamp() - _OVERLAP_SECONDS)

    def refresh(self, task_ids: Collection[int]) -> Iterator[None]:
        """Fetch these tasks in full, and forget those that Label Studio no longer has."""
        ordered = sorted(task_ids)
        for first in range(0, len(ordered), _FETCHED_AT_ONCE):
            wanted = ordered[first : first + _FETCHED_AT_ONCE]
            tasks = self._studio.tasks(self._project.studio_id, wanted)
            with self._store.begin() as db:
                gone = set(wanted) - {task.id for task in tasks}
                for column in Task.id, Annotation.task_id, Prelabel.task_id:
                    db.execute(delete(column.class_).filter_by(project_id=self._project.id).where(column.in_(gone)))
                for task, row in zip(tasks, self._put(db, tasks), strict=True):
                    self._put_annotations(db, task, row["text"], row["text_hash"])
                    self._check_queue_row(db, task)
            yield

    def _list(self, since: datetime | None) -> Iterator[None]:
        listed: set[int] = set()
        for page in self._studio.list_tasks(self._project.studio_id, since):
            ids = [task.id for task in page]
            listed.update(ids)
            with self._store.begin() as db:
                known = select(Task.id, Task.updated_at, Task.in_pool).filter_by(project_id=self._project.id)
                rows = db.execute(known.where(Task.id.in_(ids))).all()
                stamps = {row.id: row.updated_at for row in rows}
                changed = [task for task in page if stamps.get(task.id, 0) < task.updated_at.timestamp()]
                annotated = {row.id for row in rows if not row.in_pool} | {
                    task.id for task in changed if task.total_annotations or task.cancelled_annotations
                }
                self._put(db, [task for task in changed if task.id not in annotated])
            yield
            yield from self.refresh([task.id for task in changed if task.id in annotated])
        if since is None:
            with self._store.begin() as db:
                missing = set(db.scalars(select(Task.id).filter_by(project_id=self._project.id))) - listed
            # Asked for by id before they are forgotten, so that one bad listing deletes nothing.
            yield from self.refresh(missing)

    def _count(self) -> int:
        with self._store.begin() as db:
            return db.query(Task.id).filter_by(project_id=self._project.id).count()

    def _put(self, db: Session, tasks: Sequence[StudioTask]) -> list[dict[str, Any]]:
        rows = [self._row(task) for task in tasks]
        if rows:
            upsert = insert(Task)
            db.execute(upsert.on_conflict_do_update(set_={name: upsert.excluded[name] for name in rows[0]}), rows)
        return rows

    def _row(self, task: StudioTask) -> dict[str, Any]:
        try:
            text, problem = self._labeling.text_of(task.data), None
        except SpanloopError as error:
            text, problem = "", str(error)
        return {
            "project_id": self._project.id,
            "id": task.id,
            "position": int(digest(f"{self._seed} {task.id}")[:13], 16) / 16**13,
            "in_pool": not problem and not task.annotations,
            "updated_at": task.updated_at.timestamp(),
            "problem": problem,
            "text_hash": digest(text),
            "text": text,
        }

    def _put_annotations(self, db: Session, task: StudioTask, text: str, text_hash: str) -> None:
        of_task = {"project_id": self._project.id, "task_id": task.id}
        stored = {row.id: row for row in db.scalars(select(Annotation).filter_by(**of_task))}
        log = db.scalars(select(Prelabel).filter_by(**of_task, text_hash=text_hash).order_by(Prelabel.id)).all()
        for annotation in task.annotations:
            row = stored.pop(annotation.id, None) or Annotation(id=annotation.id, **of_task)
            spans = self._labeling.spans_of(annotation.result, text)
            if row.updated_at != annotation.updated_at.timestamp():
                row.updated_at, row.kind = annotation.updated_at.timestamp(), _kind(annotation)
                row.text_hash, row.labels = text_hash, sorted(self._labeling.labels)
            row.annotator, row.ground_truth = annotation.completed_by, annotation.ground_truth
            row.spans, row.lead_time = spans, annotation.lead_time
            shown = next((entry for entry in log if entry.id == row.prelabel_id), None)
            shown = shown or find_shown(annotation, task.predictions, log)
            row.prelabel_id = shown.id if shown else None
            row.edits = row.relabelled = None
            if shown and row.kind == Kind.ANSWER:
                row.edits = count_edits(shown.spans, spans)
                row.relabelled = sum(relabelled_words(text, shown.spans, spans))
            db.add(row)
        for row in stored.values():
            db.delete(row)

    def _check_queue_row(self, db: Session, task: StudioTask) -> None:
        """Someone may have deleted the project's predictions."""
        if not any(row.model_version == self._project.queue_title for row in task.predictions):
            db.execute(update(QueuedTask).filter_by(project_id=self._project.id, task_id=task.id).values(written=False))


def _kind(annotation: StudioAnnotation) -> Kind:
    return Kind.SKIP if annotation.was_cancelled else Kind.CONVERTED if annotation.converted else Kind.ANSWER
