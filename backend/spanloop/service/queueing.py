"""Keeping Label Studio's queue topped up.

The next batch is picked as late as is safe, so that a recent model picks it. Behind the picks waits a reserve of
random tasks, since Label Studio tells an annotator that no work is left when every queued task is someone else's.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from sqlalchemy import func, select, update

from spanloop.learning.learner import Learner
from spanloop.learning.pool import Entry
from spanloop.service import history
from spanloop.service.mirror import Mirror
from spanloop.service.prelabels import log_prelabels
from spanloop.service.store import Store
from spanloop.service.tables import RESERVE, Annotation, Project, QueuedTask
from spanloop.strategies.base import LESSONS
from spanloop.studio.client import Studio, StudioError
from spanloop.studio.queue_rows import LAST_SCORE, score_of, write_row
from spanloop.taggers.base import Tagger
from spanloop.text.words import split_words

# Someone who submitted or was served a task this lately may ask for another at any moment.
_ACTIVE_SECONDS = 600
_MIN_RESERVE = 10
_LONG_WORDS = 1000


class Queue:
    def __init__(
        self, store: Store, studio: Studio, project_id: int, learner: Learner, serving: Callable[[], Tagger]
    ) -> None:
        """`serving` gives the model that makes the pre-labels."""
        self._serving = serving
        self._store, self._studio, self._project_id, self._learner = store, studio, project_id, learner

    def top_up(self) -> Iterator[None]:
        """Pick and write until the queue is deep enough, pausing after each slow step."""
        exhausted = False
        while (project := self._store.project(self._project_id)).queue_title:
            with self._store.begin() as db:
                queue = history.open_picks(db, project.id)
            annotators = self._annotators(queue)
            picks = [pick for pick in queue if pick.picked_by != RESERVE]
            reserve = [pick for pick in queue if pick.picked_by == RESERVE]
            # With no model yet, the second batch is worth waiting for.
            low_water = annotators + 1 if self._learner.tagger.trained else 0
            depth = max(_MIN_RESERVE, self._learner.settings.batch) + annotators
            shortfall = depth - sum(not pick.served_at for pick in reserve)
            if pick := next((pick for pick in picks if not pick.written), None):
                yield from self._write(pick)
            elif not exhausted and sum(not pick.served_at for pick in picks) <= low_water:
                self._store.update(project.id, phase="choosing tasks", progress=None)
                self._restore_picks()
                yield from self._learner.get_ready()
                exhausted = not self.run_round()
            elif pick := next((pick for pick in reserve if not pick.written), None):
                yield from self._write(pick)
            elif shortfall <= 0 or not self._add_reserve(project, shortfall, {pick.task_id for pick in reserve}):
                return
            yield

    def read_ahead(self, share: Callable[[Iterable[Entry]], None]) -> Iterator[None]:
        """Encode the queued tasks, and then the candidates for the next round, which other workers may `share`."""
        with self._store.begin() as db:
            queue = history.open_picks(db, self._project_id)
        serving = self._serving()
        for pick in queue:
            yield from serving.prepare(self._learner.pool.texts([pick.task_id]).values())
        self._restore_picks()
        share(self._learner.working_set.coming())
        yield from self._learner.working_set.grow()

    def _restore_picks(self) -> None:
        with self._store.begin() as db:
            self._learner.picks = history.picks(db, self._project_id)

    def _annotators(self, queue: list[QueuedTask]) -> int:
        lately = time.time() - _ACTIVE_SECONDS
        query = select(func.count(Annotation.annotator.distinct())).where(Annotation.updated_at > lately)
        with self._store.begin() as db:
            submitting = db.scalar(query.where(Annotation.project_id == self._project_id)) or 0
        return max(1, submitting, sum((pick.served_at or 0) > lately for pick in queue))

    def _no_pick_is_waiting(self) -> bool:
        with self._store.begin() as db:
            queue = history.open_picks(db, self._project_id)
        return not any(pick.written and not pick.served_at and pick.picked_by != RESERVE for pick in queue)

    def run_round(self) -> bool:
        """Pick and store a batch, whole or not at all. Says if there was anything to pick."""
        began = time.monotonic()
        with self._store.begin() as db:
            answers = history.answers(db, self._project_id)
            self._learner.picks = history.picks(db, self._project_id, answers)
            self._learner.shown = history.shown(db, list(answers.values())[-LESSONS:])
        self._learner.timings = history.timings(answers, self._learner.picks)
        place = len(self._learner.picks)
        batch = self._learner.pick()
        with self._store.begin() as db:
            for offset, pick in enumerate(batch):
                # A task from the reserve moves up, by a second row.
                db.merge(
                    QueuedTask(
                        project_id=self._project_id,
                        task_id=pick.key,
                        round=pick.round,
                        picked_by=pick.picked_by,
                        credit=pick.credit,
                        words=pick.words,
                        score=score_of(place + offset),
                        written=False,
                    )
                )
            moved = {"working_set_start": self._learner.working_set.start, "round_seconds": time.monotonic() - began}
            db.execute(update(Project).filter_by(id=self._project_id).values(moved))
        return bool(batch)

    def _add_reserve(self, project: Project, count: int, excluded: set[int]) -> bool:
        self._restore_picks()
        drawn = list(islice(self._learner.draw(excluded), count))
        with self._store.begin() as db:
            db.add_all(
                QueuedTask(
                    project_id=project.id,
                    task_id=entry.key,
                    picked_by=RESERVE,
                    words=len(split_words(entry.text)),
                    score=LAST_SCORE,
                )
                for entry in drawn
            )
        return bool(drawn)

    def _write(self, pick: QueuedTask) -> Iterator[None]:
        """The row carries pre-labels too, since Quick View shows it and does not call /predict."""
        if (text := self._learner.pool.texts([pick.task_id]).get(pick.task_id)) is None:
            return
        prelabelled = self._learner.tagger.trained
        for _ in self._serving().prepare([text] if prelabelled else []):
            # The order matters more, and a long text takes seconds to encode.
            if pick.words > _LONG_WORDS and self._no_pick_is_waiting():
                prelabelled = False
                break
            yield
        project, result = self._store.project(self._project_id), []
        if not project.queue_title:
            return
        if prelabelled and self._learner.tagger.trained:
            [prelabels] = self._serving().prelabel([text])
            with self._store.begin() as db:
                # The text may have changed during a pause.
                if (page := history.page(db, project, pick.task_id)) and page.text == text:
                    result = log_prelabels(db, project, pick.task_id, page, prelabels, served_at=None)
        try:
            write_row(self._studio, pick.task_id, project.queue_title, pick.score, result)
        except StudioError:
            # One cause is that the task was just deleted.
            yield from Mirror(self._store, self._studio, project).refresh([pick.task_id])
            if self._learner.pool.texts([pick.task_id]):
                raise
        with self._store.begin() as db:
            db.execute(update(QueuedTask).filter_by(project_id=project.id, task_id=pick.task_id).values(written=True))
