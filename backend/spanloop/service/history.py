"""A project's stored record in the learner's terms: its examples, its picks and its pool."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping

from sqlalchemy import ColumnElement, Select, and_, select
from sqlalchemy.orm import Session

from spanloop.formats.page import Page
from spanloop.learning.picks import Pick
from spanloop.learning.pool import Entry
from spanloop.learning.timing import Timing
from spanloop.service.store import Store
from spanloop.service.tables import Annotation, Kind, Prelabel, Project, QueuedTask, Task
from spanloop.taggers.readings import Prelabels
from spanloop.text.spans import Example


def task_of(table: type[Annotation] | type[QueuedTask]) -> ColumnElement[bool]:
    return and_(Task.project_id == table.project_id, Task.id == table.task_id)


def annotated_task_ids(project_id: int) -> Select[int]:
    return select(Annotation.task_id).filter_by(project_id=project_id)


def task_ids_with(kind: Kind, project_id: int) -> Select[int]:
    return annotated_task_ids(project_id).filter_by(kind=kind)


def answers(db: Session, project_id: int, *conditions: ColumnElement[bool]) -> dict[int, Annotation]:
    """For each task, the annotation that counts: ground truth, else the latest; none made on an older text."""
    query = (
        select(Annotation)
        .filter_by(project_id=project_id, kind=Kind.ANSWER)
        .join(Task, and_(task_of(Annotation), Task.text_hash == Annotation.text_hash, Task.problem.is_(None)))
        .where(*conditions)
        .order_by(Annotation.ground_truth, Annotation.updated_at, Annotation.id)
    )
    return {annotation.task_id: annotation for annotation in db.scalars(query)}


def examples(db: Session, project: Project, found: Mapping[int, Annotation] | None = None) -> dict[int, Example]:
    """`found` are its `answers`, if the caller has them.

    Answers to other controls from before anyone drew a span may be from before there was a Labels tag.
    """
    found = found or answers(db, project.id)
    first_span = min((answer.updated_at for answer in found.values() if answer.spans), default=math.inf)
    annotated = task_ids_with(Kind.ANSWER, project.id)
    texts = dict(
        db.execute(select(Task.id, Task.text).filter_by(project_id=project.id).where(Task.id.in_(annotated))).all()
    )
    return {
        task_id: Example(texts[task_id], tuple(answer.spans), frozenset(answer.labels))
        for task_id, answer in found.items()
        if not (answer.beside and answer.prelabel_id is None and answer.updated_at < first_span)
    }


def by_text(project: Project, tasks: Mapping[int, Example], found: Mapping[int, Annotation]) -> list[Example]:
    """An example for each text of each task."""
    return [part for key, one in tasks.items() for part in project.labeling.split(one, found[key].sources)]


def page(db: Session, project: Project, task_id: int) -> Page | None:
    task = db.get(Task, (project.id, task_id))
    # Its stamp is 0 until it is read under a changed config.
    readable = task and task.updated_at and not task.problem
    return project.labeling.page(task.contents or [task.text]) if task and readable else None


def picks(db: Session, project_id: int, found: Mapping[int, Annotation] | None = None) -> dict[int, Pick]:
    """A pick is closed once its task has left the pool: answered, skipped or deleted."""
    found = found or answers(db, project_id)
    edits = {task_id: (answer.edits, answer.relabelled) for task_id, answer in found.items()}
    columns = QueuedTask.task_id, QueuedTask.round, QueuedTask.picked_by, QueuedTask.words, QueuedTask.credit
    query = (
        select(*columns, Task.in_pool)
        .where(QueuedTask.project_id == project_id, QueuedTask.round.is_not(None))
        .outerjoin(Task, task_of(QueuedTask))
        .order_by(QueuedTask.task_id)
    )
    return {
        task_id: Pick(task_id, number or 0, picked_by, words, not in_pool, *edits.get(task_id, (None, None)), credit)
        for task_id, number, picked_by, words, credit, in_pool in db.execute(query)
    }


def timings(found: Mapping[int, Annotation], picked: Mapping[int, Pick]) -> dict[int, Timing]:
    """Oldest first. Without pre-labels, every span was an edit."""

    def edits(answer: Annotation) -> int:
        return len(answer.spans) if answer.edits is None or answer.blind else answer.edits

    return {
        key: Timing(picked[key].words, edits(answer), answer.lead_time)
        for key, answer in sorted(found.items(), key=lambda pair: pair[1].updated_at)
        if answer.lead_time and key in picked
    }


def shown(db: Session, found: Iterable[Annotation]) -> dict[int, Prelabels]:
    """The pre-labels that these answers started from."""
    rows = db.scalars(select(Prelabel).where(Prelabel.id.in_(answer.prelabel_id for answer in found)))
    return {row.task_id: Prelabels(row.spans, row.doubt) for row in rows}


def open_picks(db: Session, project_id: int) -> list[QueuedTask]:
    """The queue, in order."""
    # As a subquery, since with a join SQLite would scan the whole pool.
    is_open = select(Task.in_pool).where(task_of(QueuedTask)).scalar_subquery()
    query = select(QueuedTask).filter_by(project_id=project_id).where(is_open)
    return list(db.scalars(query.order_by(QueuedTask.score, QueuedTask.task_id)))


class StoredPool:
    def __init__(self, store: Store, project_id: int) -> None:
        self._store = store
        self._tasks = select(Task.id, Task.position, Task.text).filter_by(project_id=project_id)

    def around(self, position: float) -> Iterator[Entry]:
        size = 2  # a random draw needs one task, a working set thousands
        for after, until in (position, 1.0), (-1.0, position):
            while True:
                stretch = self._tasks.filter_by(in_pool=True).where(Task.position > after, Task.position <= until)
                with self._store.begin() as db:
                    page = [Entry(*row) for row in db.execute(stretch.order_by(Task.position).limit(size))]
                if not page:
                    break
                yield from page
                after, size = page[-1].position, min(2 * size, 128)

    def entries(self, keys: Collection[int]) -> list[Entry]:
        """Also those that have left the pool."""
        with self._store.begin() as db:
            return [Entry(*row) for row in db.execute(self._tasks.where(Task.id.in_(keys)))]

    def texts(self, keys: Collection[int]) -> dict[int, str]:
        ordered = list(keys)
        texts: dict[int, str] = {}
        with self._store.begin() as db:
            for first in range(0, len(ordered), 10_000):
                # With in_pool in the query, SQLite would scan the ring instead of looking the keys up.
                query = self._tasks.add_columns(Task.in_pool).where(Task.id.in_(ordered[first : first + 10_000]))
                texts |= {key: text for key, _, text, in_pool in db.execute(query) if in_pool}
        return texts
