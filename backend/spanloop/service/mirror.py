"""Making our copy of tasks and annotations equal Label Studio's. Every step is safe to repeat."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from spanloop.formats.page import Page
from spanloop.service.config_changes import offer_renamed
from spanloop.service.prelabels import find_shown
from spanloop.service.store import Store, digest
from spanloop.service.tables import CARRIED_OVER, Annotation, Kind, Prelabel, Project, QueuedTask, Task
from spanloop.service.task_rows import TaskReader, TaskRow
from spanloop.studio.client import Studio
from spanloop.studio.records import StudioAnnotation, StudioTask
from spanloop.taggers.features import chunks
from spanloop.text.metrics import count_edits, relabelled_words
from spanloop.text.spans import Span

_FETCHED_AT_ONCE = 100
# A change is stamped a little before it is committed, and the clock that we read has whole seconds.
_OVERLAP_SECONDS = 10


class Mirror:
    def __init__(self, store: Store, studio: Studio, project: Project) -> None:
        self._store, self._studio, self._project = store, studio, project
        self._reader = TaskReader(store, studio, project)
        # Between pauses. Fetching a text takes as long as storing a thousand.
        self._at_once = 20 if self._reader.fetches else 1000
        self.listed = 0  # by a full listing, so far

    def sync(self, now: datetime, retry_all: bool) -> Iterator[None]:
        """Catch up with all that changed before `now`, pausing after each request.

        Texts that could not be fetched are tried again: all of them, or a few.
        """
        since = self._project.synced_until
        yield from self._list(datetime.fromtimestamp(since, UTC) if since else None)
        # Deleted tasks, and those of a slow import, show only in the count.
        if since and self._studio.count_tasks(self._project.studio_id) != self._count():
            yield from self._list(None)
        tasks = select(Task.id).filter_by(project_id=self._project.id)
        with self._store.begin() as db:
            again = set(db.scalars(tasks.filter_by(in_pool=False, updated_at=0)))  # marked by a change of config
            if since and self._reader.fetches:
                failed = tasks.where(Task.problem.is_not(None)).order_by(func.random())
                again.update(db.scalars(failed.limit(None if retry_all else _FETCHED_AT_ONCE)))
        yield from self.refresh(again)
        self._store.update(self._project.id, synced_until=now.timestamp() - _OVERLAP_SECONDS)

    def refresh(self, task_ids: Collection[int]) -> Iterator[None]:
        """Fetch these tasks in full, and forget those that Label Studio no longer has."""
        for wanted in chunks(sorted(task_ids), lambda _: 1, min(self._at_once, _FETCHED_AT_ONCE)):
            tasks = self._studio.tasks(self._project.studio_id, wanted)
            rows = self._reader.rows(tasks)
            with self._store.begin() as db:
                gone = set(wanted) - {task.id for task in tasks}
                for column in Task.id, Annotation.task_id, Prelabel.task_id:
                    db.execute(delete(column.class_).filter_by(project_id=self._project.id).where(column.in_(gone)))
                _put(db, rows)
                for task, row in zip(tasks, rows, strict=True):
                    self._put_annotations(db, task, row.page)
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
            yield
            for fresh in chunks((task for task in changed if task.id not in annotated), lambda _: 1, self._at_once):
                read = self._reader.rows(fresh)
                with self._store.begin() as db:
                    _put(db, read)
                yield
            yield from self.refresh([task.id for task in changed if task.id in annotated])
            self.listed = 0 if since else len(listed)
        if since is None:
            with self._store.begin() as db:
                missing = set(db.scalars(select(Task.id).filter_by(project_id=self._project.id))) - listed
            # Asked for by id before they are forgotten, so that one bad listing deletes nothing.
            yield from self.refresh(missing)

    def _count(self) -> int:
        with self._store.begin() as db:
            return db.query(Task.id).filter_by(project_id=self._project.id).count()

    def _put_annotations(self, db: Session, task: StudioTask, page: Page | None) -> None:
        of_task = {"project_id": self._project.id, "task_id": task.id}
        stored = {row.id: row for row in db.scalars(select(Annotation).filter_by(**of_task))}
        for annotation in task.annotations:
            row = stored.pop(annotation.id, None) or Annotation(id=annotation.id, **of_task)
            # Without its text an annotation cannot be read. It waits until the text is back.
            if page:
                self._read_annotation(db, row, annotation, task, page)
                db.add(row)
        for row in stored.values():
            db.delete(row)

    def _read_annotation(
        self, db: Session, row: Annotation, annotation: StudioAnnotation, task: StudioTask, page: Page
    ) -> None:
        (spans, misplaced), text_hash = page.answer(annotation.result), digest(page.text)
        saved_again = row.updated_at != annotation.updated_at.timestamp()
        if saved_again:
            row.updated_at, row.kind = annotation.updated_at.timestamp(), _kind(annotation)
            row.text_hash, row.labels = text_hash, sorted(self._project.labeling.labels)
            row.sources = [source.name for source in self._project.labeling.sources]
        elif renamed := _renamed(row.spans, spans):
            offer_renamed(db, self._project.id, renamed)
        # Our copy of the config may have been behind the annotator's.
        row.labels = sorted({*row.labels, *(span.label for span in spans)})
        if row.text_hash == CARRIED_OVER:
            row.text_hash = text_hash
        row.annotator, row.ground_truth = annotation.completed_by, annotation.ground_truth
        row.spans, row.misplaced, row.lead_time = spans, misplaced, annotation.lead_time
        row.beside = bool(annotation.result) and not (spans or misplaced)
        # Edits are counted once for each time that it is saved, so that a renamed label is not taken for one.
        if saved_again:
            log = select(Prelabel).filter_by(project_id=self._project.id, task_id=task.id, text_hash=text_hash)
            entries = db.scalars(log.order_by(Prelabel.id)).all()
            shown = next((entry for entry in entries if entry.id == row.prelabel_id), None)
            shown = shown or find_shown(annotation, task.predictions, entries)
            row.prelabel_id, row.edits, row.relabelled = shown.id if shown else None, None, None
            row.blind = bool(shown and shown.hidden)
            if shown and row.kind == Kind.ANSWER:
                row.edits = count_edits(shown.spans, spans)
                row.relabelled = sum(relabelled_words(page.text, shown.spans, spans))

    def _check_queue_row(self, db: Session, task: StudioTask) -> None:
        """Someone may have deleted the project's predictions."""
        if not any(row.model_version == self._project.queue_title for row in task.predictions):
            db.execute(update(QueuedTask).filter_by(project_id=self._project.id, task_id=task.id).values(written=False))


def _kind(annotation: StudioAnnotation) -> Kind:
    return Kind.SKIP if annotation.was_cancelled else Kind.CONVERTED if annotation.converted else Kind.ANSWER


def _put(db: Session, rows: Sequence[TaskRow]) -> None:
    if rows:
        upsert = insert(Task)
        changes = {name: upsert.excluded[name] for name in rows[0].columns}
        db.execute(upsert.on_conflict_do_update(set_=changes), [row.columns for row in rows])


def _renamed(before: Sequence[Span], after: Sequence[Span]) -> dict[str, str]:
    """Label Studio's "Rename labels" changes annotations without marking them as updated."""
    gone = {(span.start, span.end): span.label for span in set(before) - set(after)}
    return {gone[place]: span.label for span in set(after) - set(before) if (place := (span.start, span.end)) in gone}
