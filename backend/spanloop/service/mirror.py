"""Making our copy of tasks and annotations equal Label Studio's. Every step is safe to repeat."""

from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from spanloop.database import insert_or
from spanloop.formats.page import Page
from spanloop.service import history
from spanloop.service.config_changes import offer_renamed
from spanloop.service.prelabels import find_shown
from spanloop.service.store import Store, digest
from spanloop.service.tables import CARRIED_OVER, Annotation, Kind, Prelabel, Project, QueuedTask, Task
from spanloop.service.task_rows import TaskReader, TaskRow
from spanloop.studio.client import FETCHED_AT_ONCE, Studio, StudioError
from spanloop.studio.records import StudioAnnotation, StudioTask
from spanloop.text.chunks import chunks
from spanloop.text.metrics import count_edits, relabelled_words
from spanloop.text.spans import Span


class Mirror:
    def __init__(self, store: Store, studio: Studio, project: Project) -> None:
        self._store, self._studio, self._project = store, studio, project
        self._reader = TaskReader(store, studio, project)
        self.fetches, self._at_once = self._reader.fetches, self._reader.at_once
        self.taken = 0  # new or changed tasks, of those that were listed

    def refresh(self, task_ids: Collection[int]) -> Iterator[None]:
        """Fetch these tasks in full, and forget those that Label Studio no longer has."""
        for wanted in chunks(sorted(task_ids), lambda _: 1, min(self._at_once, FETCHED_AT_ONCE)):
            tasks = self._studio.tasks(self._project.studio_id, wanted)
            gone, rows = self._confirm_gone(set(wanted) - {task.id for task in tasks}), self._reader.rows(tasks)
            with self._store.begin() as db:
                for column in (Task.id, Annotation.task_id, Prelabel.task_id) if gone else ():
                    db.execute(delete(column.class_).filter_by(project_id=self._project.id).where(column.in_(gone)))
                self._put(db, rows)
                for task, row in zip(tasks, rows, strict=True):
                    self._put_annotations(db, task, row.page)
                    self._check_queue_row(db, task)
            yield

    def take(self, page: Sequence[StudioTask]) -> Iterator[None]:
        """Store those of a listing that differ from our copy."""
        known = select(Task.id, Task.updated_at, Task.in_pool).filter_by(project_id=self._project.id)
        with self._store.begin() as db:
            rows = db.execute(known.where(Task.id.in_(task.id for task in page))).all()
        stamps, pool = {row.id: row.updated_at for row in rows}, {row.id for row in rows if row.in_pool}
        annotated = {task.id for task in page if task.total_annotations or task.cancelled_annotations}
        changed = [task for task in page if stamps.get(task.id) != task.updated_at.timestamp()]
        in_full = annotated & pool | {task.id for task in changed} & (annotated | stamps.keys() - pool)
        yield
        for fresh in chunks((task for task in changed if task.id not in in_full), lambda _: 1, self._at_once):
            read = self._reader.rows(fresh)
            with self._store.begin() as db:
                self._put(db, read, unless_newer=True)  # a webhook may have been acted on during a pause
            self.taken += len(read)
            yield
        yield from self.refresh(in_full)

    def _confirm_gone(self, unlisted: set[int]) -> list[int]:
        """An empty listing is no proof: a proxy or a fault can cause one. What was shown cannot be fetched again."""
        if not unlisted:
            return []
        with self._store.begin() as db:
            gone = list(db.scalars(select(Task.id).filter_by(project_id=self._project.id).where(Task.id.in_(unlisted))))
            annotated = history.annotated_task_ids(self._project.id)
            precious = set(db.scalars(annotated.where(Annotation.task_id.in_(gone))))
        for task_id in {*gone[:1], *precious}:
            if self._studio.has_task(self._project.studio_id, task_id):
                raise StudioError(
                    f"Label Studio left task {task_id} out of a listing, though it has it. Nothing is forgotten. "
                    "Check any proxy in front of it."
                )
        return gone

    def _put(self, db: Session, rows: Sequence[TaskRow], unless_newer: bool = False) -> None:
        if rows:
            new = insert_or(self._store.engine, Task.__table__)
            upsert = new.on_conflict_do_update(
                index_elements=["project_id", "id"],
                set_={name: new.excluded[name] for name in rows[0].columns},
                where=Task.updated_at <= new.excluded.updated_at if unless_newer else None,
            )
            db.execute(upsert, [row.columns for row in rows])

    def _put_annotations(self, db: Session, task: StudioTask, page: Page | None) -> None:
        of_task = {"project_id": self._project.id, "task_id": task.id}
        stored = {row.id: row for row in db.scalars(select(Annotation).filter_by(**of_task))}
        # A Label Studio that was restored from a backup gives out ids again that we have under other tasks.
        if new := {annotation.id for annotation in task.annotations} - stored.keys():
            db.execute(delete(Annotation).filter_by(project_id=self._project.id).where(Annotation.id.in_(new)))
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


def _renamed(before: Sequence[Span], after: Sequence[Span]) -> dict[str, str]:
    """Label Studio's "Rename labels" changes annotations without marking them as updated."""
    gone = {(span.start, span.end): span.label for span in set(before) - set(after)}
    return {gone[place]: span.label for span in set(after) - set(before) if (place := (span.start, span.end)) in gone}
