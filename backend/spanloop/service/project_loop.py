"""One project's turn in the worker: take the hints, refit, then get on with the slower jobs.

A job is a generator that pauses often, so that a new annotation never waits long for its refit.
"""

import logging
import time
from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import delete, select

from spanloop.errors import SpanloopError
from spanloop.learning.forecasters import make_forecaster
from spanloop.learning.learner import Learner
from spanloop.service import history
from spanloop.service.config_changes import adopt_config
from spanloop.service.connection import check_wiring
from spanloop.service.mirror import Mirror
from spanloop.service.models import Models
from spanloop.service.queueing import Queue
from spanloop.service.removal import suspend
from spanloop.service.store import Store
from spanloop.service.tables import FAILING, IDLE, SYNCING, TRAINING, Annotation, Hint, Project, Topic
from spanloop.settings import PROJECT_SETTINGS
from spanloop.strategies import find_experts
from spanloop.studio.client import NoSuchProject, Studio

logger = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.5
_FIT_POLL_SECONDS = 0.2
# Jobs, most urgent first. Each is named by the phase that status shows.
QUEUEING, ENCODING = "writing the queue", "encoding"
_JOBS = QUEUEING, SYNCING, ENCODING


class ProjectLoop:
    def __init__(self, store: Store, studio: Studio, project: Project) -> None:
        self._store, self._studio, self._id, self._studio_id = store, studio, project.id, project.studio_id
        settings = store.settings.for_project(project.params)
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
        self._jobs: dict[str, Iterator[None]] = {}
        self._verified = False  # that this Label Studio holds the project we know by that number
        self._synced = False  # since this worker started, perhaps with other settings
        self._next_sync = self._paused_until = 0.0
        self.tasks = self._listed = 0  # in Label Studio, and gone through by the running sync
        self._shown_progress: float | None = None
        self._retry_seconds = _FIRST_RETRY_SECONDS

    def turn(self, hints: Sequence[Hint]) -> float:
        """Work for a moment. Returns the seconds until there is more to do."""
        began = time.monotonic()
        if began < self._paused_until:
            return self._paused_until - began
        try:
            if hints and self._verified:
                self._take(hints)
            elif hints and SYNCING not in self._jobs:
                self._next_sync = 0
            if self._verified and self._models.collect():
                for reading_with_the_last_model in QUEUEING, ENCODING:
                    self._jobs.pop(reading_with_the_last_model, None)
                if (project := self._store.project(self._id)).synced_until:  # else the sync will, when it is through
                    self._learn(project, refit=True)
            if self._next_sync <= began and SYNCING not in self._jobs:
                self._jobs[SYNCING] = self._sync()
            # Urgent jobs get as long as the refit took, so that a stream of annotations cannot starve them.
            self._work(until=2 * time.monotonic() - began)
            if not self._jobs and self._models.progress not in (None, self._shown_progress):
                self._shown_progress = self._models.progress
                self._store.update(self._id, progress=self._shown_progress)
        except Exception as error:
            self._fail(error)
        rest = 0 if self._jobs else max(0, self._next_sync - time.monotonic())
        return min(rest, _FIT_POLL_SECONDS) if self._models.training else rest

    @property
    def resting(self) -> bool:
        """It has caught up, and so its examples and its working set are encoded."""
        return self._verified and not self._jobs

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
        project = self._store.project(self._id)
        for _ in Mirror(self._store, self._studio, project).refresh(task_ids):
            pass
        with self._store.begin() as db:
            db.execute(delete(Hint).where(Hint.id.in_(hint.id for hint in hints)))
        # Until the first sync is through, the examples and the pool are incomplete.
        if project.synced_until:
            self._learn(project, refit=bool(task_ids))

    def _sync(self) -> Iterator[None]:
        self._next_sync = time.monotonic() + self._store.settings.sync_seconds
        try:
            remote, now = self._studio.project_and_time(self._studio_id)
        except NoSuchProject:
            self._jobs.pop(QUEUEING, None)
            suspend(self._store, self._store.project(self._id))
            return
        project = self._store.project(self._id)
        self._verified = remote.created == project.created
        if not self._verified:
            raise SpanloopError(
                f"Project {remote.id} at {self._studio.url} is not the one that was connected. Check LABEL_STUDIO_URL."
            )
        self.tasks = remote.task_number or 0
        if (remote.title or "") != project.title:
            self._store.update(self._id, title=remote.title or "")
        if remote.label_config != project.label_config:
            with self._store.begin() as db:
                adopt_config(db, project, remote.label_config)
        self._adopt_settings(project)
        if not check_wiring(self._store, self._studio, project, remote):
            # The first /setup comes before Label Studio has saved the backend.
            self._next_sync = min(self._next_sync, time.monotonic() + self._back_off())
            return
        yield
        mirror = Mirror(self._store, self._studio, self._store.project(self._id))
        for _ in mirror.sync(now, retry_all=not self._synced):
            self._listed = mirror.listed
            yield
        self._synced, self._listed = True, 0
        with self._store.begin() as db:
            queued = [pick.task_id for pick in history.open_picks(db, self._id)]
        yield from mirror.refresh(queued)
        with self._store.begin() as db:
            examples = history.examples(db, self._store.project(self._id))
        # Thousands of existing annotations take minutes to encode, which other projects should not wait for.
        yield from self._models.prepare(examples)
        self._learn(self._store.project(self._id), refit=True)

    def _adopt_settings(self, project: Project) -> None:
        learner, settings = self._learner, self._store.settings.for_project(project.params)
        learner.settings = settings
        learner.experts, learner.forecaster = find_experts(settings), make_forecaster(settings)
        if (applied := settings.model_dump(include=set(PROJECT_SETTINGS))) != project.applied_settings:
            self._store.update(self._id, applied_settings=applied)

    def _learn(self, project: Project, refit: bool) -> None:
        """The model is published first; the queue follows."""
        if refit or not self._learner.labels:
            self._models.refit(project)
        if QUEUEING not in self._jobs:
            self._jobs[QUEUEING] = self._top_up()

    def _top_up(self) -> Iterator[None]:
        for _ in self._queue.top_up():
            self._jobs.pop(ENCODING, None)  # a round moves the working set from under it
            yield
        if ENCODING not in self._jobs:
            self._jobs[ENCODING] = self._read_ahead()

    def _read_ahead(self) -> Iterator[None]:
        yield from self._queue.read_ahead()
        self._models.use_working_set()
        self._retry_seconds = _FIRST_RETRY_SECONDS  # every job has succeeded

    def _work(self, until: float) -> None:
        while phase := next((phase for phase in _JOBS if phase in self._jobs), None):
            self._store.update(self._id, phase=phase, progress=self._progress(phase))
            try:
                next(self._jobs[phase])
            except StopIteration:
                del self._jobs[phase]
                if not self._jobs:
                    self._store.record_error(
                        self._id, self._models.failure, phase=self._resting_phase(), progress=self._models.progress
                    )
            if time.monotonic() >= until or self._jobs.keys() <= {ENCODING}:
                return

    def _progress(self, phase: str) -> float | None:
        learner = self._learner
        if phase == ENCODING:
            of_pool = len(learner.working_set.members) / max(1, self.tasks - len(learner.examples))
            return min(1, max(of_pool, learner.working_set.words / learner.settings.working_set_words))
        return min(1, self._listed / max(1, self.tasks)) if phase == SYNCING and self._listed else None

    def _resting_phase(self) -> str:
        if not self._store.project(self._id).synced_until:
            return "waiting to be connected"
        return TRAINING if self._models.training else IDLE

    def _fail(self, error: Exception) -> None:
        """Begin again from a sync, after a pause. Other projects carry on."""
        expected = isinstance(error, SpanloopError)
        message = str(error) if expected else f"{type(error).__name__}; the backend's log has the details."
        self._jobs.clear()
        self._verified = False
        self._paused_until = self._next_sync = time.monotonic() + self._back_off()
        if message != self._store.project(self._id).error:
            logger.error("Project %d: %s", self._studio_id, message, exc_info=not expected)
        self._store.record_error(self._id, message, phase=FAILING, progress=None)

    def _back_off(self) -> float:
        seconds = self._retry_seconds
        self._retry_seconds = min(2 * seconds, self._store.settings.sync_seconds)
        return seconds
