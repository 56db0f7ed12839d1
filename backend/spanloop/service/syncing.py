"""Finding what differs between Label Studio and our copy, with requests that stay small in any project."""

import math
import random
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Select, func, select

from spanloop.database import update_statistics
from spanloop.service import history
from spanloop.service.mirror import Mirror
from spanloop.service.store import Store
from spanloop.service.tables import UNREAD, Annotation, Kind, Project, Task
from spanloop.studio.client import FETCHED_AT_ONCE, PAGE_TASKS, Extent, Studio
from spanloop.studio.filters import Condition, changed_since, id_until, ids_within, more_than
from spanloop.studio.records import StudioProject

# A change is stamped a little before it is committed, and the clock that we read has whole seconds.
OVERLAP_SECONDS = 10
_SEARCH_PIECES = 8  # a range that differs little is searched in this many; any other is cut into pages

# The ids after the first, up to and including the second.
Range = tuple[int, int]


def synced_until(now: datetime) -> float:
    return now.timestamp() - OVERLAP_SECONDS


class Sync:
    def __init__(self, store: Store, studio: Studio, project: Project) -> None:
        self._store, self._studio, self._project = store, studio, project
        self.mirror = Mirror(store, studio, project)
        self._tasks = select(Task.id).filter_by(project_id=project.id)
        self.compared = 0  # tasks that `reconcile` is through with
        self._analysed = PAGE_TASKS

    def catch_up(self, retry_all: bool) -> Iterator[None]:
        """With the tasks that we know, or the first time with those that are annotated.

        Texts that could not be fetched are tried again: all of them, or a few.
        """
        if since := self._project.synced_until:
            with self._store.begin() as db:
                last_known = db.scalar(self._tasks.order_by(Task.id.desc()).limit(1)) or 0
            yield from self._list(changed_since(since), id_until(last_known))
        else:
            yield from self._list(more_than(0, "annotations"))
        with self._store.begin() as db:
            annotated = history.annotated_task_ids(self._project.id)
            again = set(
                db.scalars(annotated.where(select(UNREAD).where(history.task_of(Annotation)).scalar_subquery()))
            )
            again.update(pick.task_id for pick in history.open_picks(db, self._project.id))
            if since and self.mirror.fetches:
                failed = self._tasks.where(Task.problem.is_not(None)).order_by(func.random())
                again.update(db.scalars(failed.limit(None if retry_all else FETCHED_AT_ONCE)))
        yield from self.mirror.refresh(again)

    def reconcile(self) -> Iterator[None]:
        """New and deleted tasks, found by comparing counts over ever smaller ranges of ids. So it resumes by itself.

        The ranges are taken in random order, so that what is stored so far is a fair sample of the project.
        """
        waiting: list[Range | None] = [None]
        while waiting:
            (ours, unread), (after, until) = self._ours(ids := waiting.pop()), ids or (0, 0)
            within = ids_within(*ids) if ids else []
            if ids and until - after <= PAGE_TASKS and not ours.tasks:
                yield from self._compare(ids)
                continue
            theirs = self._studio.extent(self._project.studio_id, *within)
            yield
            size, until = max(ours.tasks, theirs.tasks), max(ours.last_id, theirs.last_id)
            if ours == theirs and not unread:
                self.compared += size
            elif size <= PAGE_TASKS:
                yield from self._compare((after, until))
            else:
                mostly_there = abs(ours.tasks - theirs.tasks) + unread < size / _SEARCH_PIECES
                pieces = min(math.ceil(size / PAGE_TASKS), _SEARCH_PIECES if mostly_there else size)
                waiting += _shuffled_pieces(after if ids else self._first_id() - 1, until, pieces)

    def miscount(self, remote: StudioProject) -> int:
        """How many more annotations they have than we do."""
        with self._store.begin() as db:
            answers = select(func.count()).where(
                Annotation.project_id == self._project.id, Annotation.kind != Kind.SKIP
            )
            ours, theirs = db.scalar(answers) or 0, remote.total_annotations_number
        return 0 if theirs is None else theirs - ours

    def reread_annotations(self) -> Iterator[None]:
        """For changes that left no stamp on their task, as when Label Studio was killed, or restored from a backup."""
        with self._store.begin() as db:
            annotated = set(db.scalars(history.annotated_task_ids(self._project.id)))
        yield from self.mirror.refresh(annotated)
        yield from self._list(more_than(0, "annotations"))

    def _list(self, *conditions: Condition) -> Iterator[None]:
        for page in self._studio.pages(self._project.studio_id, *conditions):
            yield from self.mirror.take(page)

    def _compare(self, ids: Range) -> Iterator[None]:
        with self._store.begin() as db:
            unlisted = set(db.scalars(self._within(ids)))
        for page in self._studio.pages(self._project.studio_id, *ids_within(*ids)):
            unlisted -= {task.id for task in page}
            yield from self.mirror.take(page)
            self.compared += len(page)
        yield from self.mirror.refresh(unlisted)
        if self.mirror.taken > 2 * self._analysed:
            self._analysed = self.mirror.taken
            update_statistics(self._store.engine, Task.__tablename__)

    def _within(self, ids: Range | None) -> Select[int]:
        return self._tasks.where(Task.id > ids[0], Task.id <= ids[1]) if ids else self._tasks

    def _ours(self, ids: Range | None) -> tuple[Extent, int]:
        """With the number that must be read again."""
        tasks = self._within(ids)
        counting = tasks.with_only_columns(func.count(), maintain_column_froms=True)
        with self._store.begin() as db:
            last = db.scalar(tasks.order_by(Task.id.desc()).limit(1))
            return Extent(db.scalar(counting) or 0, last or 0), db.scalar(counting.where(UNREAD)) or 0

    def _first_id(self) -> int:
        with self._store.begin() as db:
            ours = db.scalar(self._tasks.order_by(Task.id).limit(1))
        return min(filter(None, [ours, self._studio.first_id(self._project.studio_id)]), default=1)


class Recount:
    """While people annotate, the counts often differ for a moment. A difference that stays is looked into once."""

    _last = _explained = 0

    def check(self, sync: Sync, remote: StudioProject) -> Iterator[None]:
        before, self._last = self._last, sync.miscount(remote)
        if self._last == before != self._explained:
            if before:
                yield from sync.reread_annotations()
            self._explained = sync.miscount(remote)  # by those of unreadable tasks


def _shuffled_pieces(after: int, until: int, count: int) -> list[Range]:
    width = math.ceil((until - after) / count)
    pieces = [(start, min(start + width, until)) for start in range(after, until, width)]
    random.Random(until).shuffle(pieces)
    return pieces
