"""One project's work in a worker: take the hints, refit, then get on with the slower jobs."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import numpy as np
from sqlalchemy import delete, select

from spanloop.errors import SpanloopError
from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.learner import Learner
from spanloop.learning.pool import Entry
from spanloop.service import history, tidying
from spanloop.service.agenda import Agenda, Job
from spanloop.service.config_changes import adopt_config
from spanloop.service.connection import check_identity, check_wiring
from spanloop.service.mirror import Mirror
from spanloop.service.models import Models
from spanloop.service.queueing import Queue
from spanloop.service.removal import suspend
from spanloop.service.store import Store
from spanloop.service.syncing import Recount, Sync, synced_until
from spanloop.service.tables import FAILING, IDLE, TRAINING, Annotation, Hint, Project, Topic
from spanloop.settings import PROJECT_SETTINGS
from spanloop.strategies import find_experts
from spanloop.studio.client import NoSuchProject, Studio, StudioError
from spanloop.studio.records import StudioProject
from spanloop.taggers import catalog

logger = logging.getLogger(__name__)

# Offers a project's texts to other workers for encoding. The flag says if they are whole, and not excerpts.
Share = Callable[[int, Iterable[Entry], bool], None]

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_AFTER = 600
_FIT_POLL_SECONDS = 0.2
_ENOUGH_TO_BEGIN = 200  # tasks; the rest are listed while people label
# Label Studio is slow to count a large project. Beyond this, syncs are spaced out in step, up to tenfold.
_QUICK_REPLY_SECONDS = 0.5


class ProjectLoop:
    def __init__(self, store: Store, studio: Studio, project: Project, share: Share) -> None:
        self._store, self._studio, self._id, self._studio_id = store, studio, project.id, project.studio_id
        settings, self._share = store.settings.for_project(project.params), share
        self._learner = Learner(
            history.StoredPool(store, project.id),
            [],
            settings=settings,
            # Not the same draws again after a restart.
            rng=np.random.default_rng([settings.seed, project.fits]),
        )
        self._learner.working_set.start = project.working_set_start
        self._models = Models(store, project, self._learner)
        self._queue = Queue(store, studio, project.id, self._learner, self._models.serving)
        self._jobs, self._recount = Agenda(), Recount()
        self._verified = False  # that this Label Studio holds the project we know by that number
        self._synced = False  # since this worker started, perhaps with other settings
        self._next_sync = self._paused_until = 0.0
        self.tasks = self._listed = 0  # in Label Studio, and gone through by the running listing
        self._read_ahead_for: object = None
        self._shown_progress: float | None = None
        self._retry_seconds = _FIRST_RETRY_SECONDS

    @property
    def urgent(self) -> bool:
        return bool(self._jobs.urgent)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def resting(self) -> bool:
        """It has caught up, and so its examples and its working set are encoded."""
        return self._verified and self._jobs.keys() <= {Job.TIDY}

    @property
    def movable(self) -> bool:
        """Little would be lost if another worker took it over now."""
        return not (self.urgent or self._models.in_progress)

    @property
    def rest(self) -> float:
        """The seconds until there is more to do."""
        rest = 0 if self._jobs else max(0, max(self._next_sync, self._paused_until) - time.monotonic())
        return min(rest, _FIT_POLL_SECONDS) if self._models.training else rest

    def turn(self, hints: Sequence[Hint]) -> None:
        """Do a moment's urgent work, if there is any."""
        began = time.monotonic()
        if began < self._paused_until:
            return
        with self._failing_alone():
            if hints and self._verified:
                self._take(hints)
            elif hints and Job.SYNC not in self._jobs:
                self._next_sync = 0
            if self._verified and self._models.collect():
                self._jobs.drop(Job.QUEUE, Job.READ_AHEAD)  # they are reading with the last model
                self._learn(refit=True)
            if self._next_sync <= began and Job.SYNC not in self._jobs:
                self._jobs[Job.SYNC] = self._sync()
            # They get as long as the refit took, so that a stream of annotations cannot starve them.
            until = 2 * time.monotonic() - began
            while job := self._jobs.urgent:
                self._advance(job)
                if time.monotonic() >= until:
                    break
            if not self._jobs and self._models.progress not in (None, self._shown_progress):
                self._shown_progress = self._models.progress
                self._store.update(self._id, progress=self._shown_progress)

    def do_chore(self) -> None:
        with self._failing_alone():
            if job := self._jobs.take_chore():
                self._advance(job)

    def close(self) -> None:
        self._models.close()

    def _take(self, hints: Sequence[Hint]) -> None:
        subjects = {topic: {hint.subject or 0 for hint in hints if hint.topic == topic} for topic in Topic}
        task_ids = subjects[Topic.TASK]
        with self._store.begin() as db:
            deleted = select(Annotation.task_id).where(Annotation.id.in_(subjects[Topic.ANNOTATION]))
            task_ids |= set(db.scalars(deleted.filter_by(project_id=self._id)))
            if subjects[Topic.QUEUE]:
                # Whoever was just served may have left one of the others, and its webhook may be lost.
                served = {pick.task_id for pick in history.open_picks(db, self._id) if pick.served_at}
                task_ids |= served - subjects[Topic.QUEUE]
        if subjects[Topic.PROJECT]:
            self._next_sync = 0
        if subjects[Topic.MODEL]:
            self._models.check_files()
        for _ in Mirror(self._store, self._studio, self._store.project(self._id)).refresh(task_ids):
            pass
        with self._store.begin() as db:
            db.execute(delete(Hint).where(Hint.id.in_(hint.id for hint in hints)))
        self._learn(refit=bool(task_ids or subjects[Topic.MODEL]))

    def _sync(self) -> Iterator[None]:
        began, interval = time.monotonic(), self._store.settings.sync_seconds
        try:
            remote, now = self._studio.project_and_time(self._studio_id)
        except NoSuchProject:
            self._jobs.drop(*set(Job) - {Job.SYNC})
            self._verified, self._next_sync = False, began + interval
            suspend(self._store, self._store.project(self._id))
            return
        self._next_sync = began + interval * min(10, max(1, (time.monotonic() - began) / _QUICK_REPLY_SECONDS))
        if not self._adopt(remote):
            # The first /setup comes before Label Studio has saved the backend.
            self._next_sync = min(self._next_sync, time.monotonic() + self._back_off())
            return
        yield
        sync = Sync(self._store, self._studio, self._store.project(self._id))
        yield from sync.catch_up(retry_all=not self._synced)
        self._synced = True
        if Job.LIST not in self._jobs:
            listing, taken = sync.reconcile(), sync.mirror.taken
            for _ in listing:
                if sync.mirror.taken - taken >= _ENOUGH_TO_BEGIN and sync.compared < self.tasks - sync.mirror.taken:
                    self._jobs[Job.LIST] = self._list_the_rest(sync, listing)
                    break
                yield
            else:
                yield from self._recount.check(sync, remote)
        self._jobs.begin(Job.STUDY, self._study(now))
        if Job.TIDY not in self._jobs and tidying.is_due(self._store, project := self._store.project(self._id), now):
            self._jobs[Job.TIDY] = tidying.tidy(self._store, self._studio, project, now)

    def _adopt(self, remote: StudioProject) -> bool:
        """The project's own settings. Says if it lists our backend."""
        project = self._store.project(self._id)
        check_identity(self._studio, project, remote)
        self._verified, self.tasks = True, remote.task_number or 0
        if (remote.title or "") != project.title:
            self._store.update(self._id, title=remote.title or "")
        if remote.label_config != project.label_config:
            self._jobs.drop(Job.LIST, Job.STUDY)  # they are reading by the last config
            with self._store.begin() as db:
                adopt_config(db, project, remote.label_config)
        learner, settings = self._learner, self._store.settings.for_project(project.params)
        learner.settings = settings
        learner.experts, learner.forecaster = find_experts(settings), make_forecaster(settings)
        if (applied := settings.model_dump(include=set(PROJECT_SETTINGS))) != project.applied_settings:
            self._store.update(self._id, applied_settings=applied)
        return check_wiring(self._store, self._studio, project, remote)

    def _list_the_rest(self, sync: Sync, listing: Iterator[None]) -> Iterator[None]:
        for _ in listing:
            self._listed = sync.compared
            yield
        self._listed, self._next_sync = 0, 0

    def _study(self, synced: datetime) -> Iterator[None]:
        """Thousands of existing annotations take minutes to encode, which other projects should not wait for."""
        with self._store.begin() as db:
            examples = history.examples(db, db.get_one(Project, self._id))
        yield from self._models.prepare(examples, lambda entries: self._offer(entries, whole=True))
        self._store.update(self._id, synced_until=synced_until(synced))
        self._learn(refit=True)

    def _learn(self, refit: bool) -> None:
        """The model is published first; the queue follows."""
        # Until the first sync is through, the examples and the pool are incomplete.
        if (project := self._store.project(self._id)).synced_until:
            if refit or not self._learner.labels:
                self._models.refit(project)
            if Job.QUEUE not in self._jobs:
                self._jobs[Job.QUEUE] = self._top_up()

    def _top_up(self) -> Iterator[None]:
        for _ in self._queue.top_up():
            self._jobs.drop(Job.READ_AHEAD)  # a round moves the working set from under it
            self._read_ahead_for = None
            yield
        if Job.READ_AHEAD not in self._jobs:
            self._jobs[Job.READ_AHEAD] = self._read_ahead()

    def _read_ahead(self) -> Iterator[None]:
        # An idle project would else load its vectors at each sync, and push those of the busy ones out of memory.
        state = self._store.project(self._id).model_version, self.tasks, Job.LIST in self._jobs, self._learner.settings
        if state != self._read_ahead_for:
            yield from self._queue.read_ahead(lambda entries: self._offer(entries, whole=False))
            self._read_ahead_for = state
        self._models.use_working_set()
        self._retry_seconds = _FIRST_RETRY_SECONDS  # every job has succeeded

    def _offer(self, entries: Iterable[Entry], whole: bool) -> None:
        if catalog.find_tagger(self._learner.settings.tagger) == catalog.DEFAULT:
            self._share(self._id, entries, whole)

    def _advance(self, job: Job) -> None:
        self._store.update(self._id, phase=self._jobs.foremost.phase, progress=self._progress(self._jobs.foremost))
        if not self._jobs.advance(job):
            return
        if not self._jobs and self._next_sync:
            resting = {"phase": self._resting_phase(), "progress": self._models.progress}
            self._store.record_error(self._id, self._models.failure, **resting)
        elif job is Job.READ_AHEAD:  # all is well, though a long chore goes on
            self._store.record_error(self._id, self._models.failure)

    def _progress(self, job: Job) -> float | None:
        learner = self._learner
        if job is Job.READ_AHEAD:
            of_pool = len(learner.working_set.members) / max(1, self.tasks - len(learner.examples))
            return min(1, max(of_pool, learner.working_set.words / learner.settings.working_set_words))
        return min(1, self._listed / max(1, self.tasks)) if job is Job.LIST else None

    def _resting_phase(self) -> str:
        if not self._store.project(self._id).synced_until:
            return "waiting to be connected"
        return TRAINING if self._models.training else IDLE

    @contextmanager
    def _failing_alone(self) -> Iterator[None]:
        """Begin again from a sync, after a pause. Other projects carry on."""
        try:
            yield
        except Exception as error:
            asked = min(error.retry_after, _LONGEST_RETRY_AFTER) if isinstance(error, StudioError) else 0
            self._jobs.clear()
            self._verified, self._read_ahead_for = False, None
            self._paused_until = self._next_sync = time.monotonic() + max(asked, self._back_off())
            report_failure(self._store, self._store.project(self._id), error)

    def _back_off(self) -> float:
        seconds = self._retry_seconds
        self._retry_seconds = min(2 * seconds, self._store.settings.sync_seconds)
        return seconds


def report_failure(store: Store, project: Project, error: Exception) -> None:
    """In the project's status, and once in the log."""
    expected = isinstance(error, SpanloopError | OSError)
    message = str(error) if expected else f"{type(error).__name__}; the backend's log has the details."
    if message != project.error:
        logger.error("Project %d: %s", project.studio_id, message, exc_info=not expected)
    store.record_error(project.id, message, phase=FAILING, progress=None)
