"""What the routes do. Nothing here trains: it serves the published model and leaves hints for the worker."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from cachetools import LRUCache
from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session
from threadpoolctl import threadpool_limits

from spanloop.errors import SpanloopError
from spanloop.formats.sources import Fetch
from spanloop.formats.term_lists import read_terms
from spanloop.service.job_process import JobProcess
from spanloop.service.model_calls import WorkerEncoder, WorkerTagger
from spanloop.service.prelabels import log_prelabels
from spanloop.service.store import Store
from spanloop.service.tables import SYNCING, Hint, Project, QueuedTask, Topic
from spanloop.settings import Settings, read_params
from spanloop.strategies import expert_names
from spanloop.studio.client import Studio, StudioTimeout
from spanloop.studio.text_files import TextFiles
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import shared_featurizer
from spanloop.taggers.readings import Prelabels
from spanloop.text.chunks import chunks
from spanloop.text.spans import Span

logger = logging.getLogger(__name__)

# Label Studio gives /setup three seconds.
_VERIFY_SECONDS = 1.2
_TASKS_AT_ONCE = 50
_MOST_HINTS = 5000  # from one webhook; a sync finds more than that sooner

Adjust = Callable[[str, list[Span]], Iterable[Span]]


class Jobs(Protocol):
    def wake(self, project_id: int) -> None: ...

    def ask(self, project_id: int | None, request: bytes) -> bytes: ...


def _start_jobs(store: Store) -> Jobs:
    if not store.settings.redis_url:
        return JobProcess(store.settings)
    from spanloop.service.fleet.calls import Workers

    return Workers(store)


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, Store(settings)
        threadpool_limits(1, "blas")  # waking a second thread takes longer than the products of one text
        self.jobs = _start_jobs(self.store)
        catalog.tagger_class(catalog.DEFAULT)  # so that its kernels are never compiled in a request
        self._opened: LRUCache[int, tuple[Path, Tagger | WorkerTagger]] = LRUCache(32)  # the latest of each project
        self._lock = threading.Lock()
        self._encoder = partial(WorkerEncoder, partial(self.jobs.ask, None))

    def project(self, studio_id: int, created: int, label_config: str) -> Project:
        """The project that a request names. One we do not know must be found in the configured Label Studio."""
        if (project := self.store.find(studio_id, created)) is None:
            self._verify(studio_id, created)
            project = self.store.add(studio_id, created, label_config)
            self.jobs.wake(project.id)
        return project

    def setup(self, studio_id: int, created: int, label_config: str, extra_params: Any) -> str:
        """Label Studio calls this before every task. Returns the model's version."""
        self.settings.studio_access()
        params = read_params(extra_params)
        chosen = self.settings.for_project(params)
        try:
            catalog.find_tagger(chosen.tagger)
            expert_names(chosen)
            read_terms(params.get("terms"))
        except SpanloopError as error:
            raise SpanloopError(f"extra_params: {error}") from None
        project = self.project(studio_id, created, label_config)
        # Label Studio also calls this whenever we list its backends, as a disconnect and each sync do.
        if project.disconnecting:
            return project.model_version
        unwired = not project.active or (not project.queue_title and project.phase != SYNCING)
        if not project.active or params != project.params:
            self.store.update(project.id, active=True, missing_since=None, params=params)
        if unwired or (label_config, params) != (project.label_config, project.params):
            self.hint(project, Topic.PROJECT, [None])
        return project.model_version

    def tagger(self, project: Project) -> Tagger | WorkerTagger | None:
        if not (folder := self.store.served_model(project)):
            return None
        with self._lock:
            opened = self._opened.get(project.id)
        if not opened or opened[0] != folder:
            try:
                opened = folder, self._open_model(project, folder)
            except SpanloopError:
                self.hint(project, Topic.MODEL, [None])
                raise
            with self._lock:
                self._opened[project.id] = opened
        return opened[1]

    def fetcher(self) -> Fetch:
        """For one request. It is made when a text is first fetched, as most projects never need it."""
        files = cache(lambda: TextFiles(self.settings, Studio(self.settings)))
        return lambda address: files().fetch(address)

    def hint(self, project: Project, topic: Topic, subjects: Sequence[int | None]) -> None:
        with self.store.begin() as db:
            db.execute(insert(Hint), [{"project_id": project.id, "topic": topic, "subject": one} for one in subjects])
        self.jobs.wake(project.id)

    def _open_model(self, project: Project, folder: Path) -> Tagger | WorkerTagger:
        """Only the default tagger, with no start model, is light enough for this process."""
        manifest = catalog.read_manifest(folder)
        if manifest.tagger != catalog.DEFAULT or manifest.start_model:
            return WorkerTagger(partial(self.jobs.ask, project.id), folder.relative_to(self.settings.model_dir))
        tagger = catalog.load(folder, self.settings)
        tagger.featurizer = shared_featurizer(tagger.settings, self._encoder)
        return tagger

    def _verify(self, studio_id: int, created: int) -> None:
        studio = Studio(self.settings, _VERIFY_SECONDS, retries=0)
        try:
            remote = studio.project(studio_id)
        except StudioTimeout:
            return  # it may be too busy waiting for us; the worker checks again
        if remote.created != created:
            raise SpanloopError(
                f"project: project {studio_id} at {studio.url} is not the one that is calling. "
                "Set LABEL_STUDIO_URL to the Label Studio that uses this backend."
            )


@dataclass(frozen=True)
class LiveProject:
    """One project, for the length of a request. This is what model.py works with."""

    backend: Backend
    project: Project

    def predict(self, tasks: Sequence[Mapping[str, Any]], adjust: Adjust | None = None) -> list[Any]:
        """For each task a prediction, or [] (which Label Studio does not store) if there is none to give.

        `adjust` takes a text and the model's spans, and returns the spans to show.
        """
        project, fetch, predictions = self.project, self.backend.fetcher(), list[Any]()
        try:
            tagger = self.backend.tagger(project)
        except SpanloopError as error:
            logger.error("Project %d: no pre-labels. %s", project.studio_id, error)
            tagger = None
        # A bulk action may send a whole project, and webhooks must not wait for its transaction.
        for some in chunks(tasks, lambda _: 1, _TASKS_AT_ONCE):
            predictions += self._predict(some, tagger, fetch, adjust, on_screen=len(tasks) == 1)
        self.backend.jobs.wake(project.id)
        return predictions

    def _predict(
        self,
        tasks: Sequence[Mapping[str, Any]],
        tagger: Tagger | WorkerTagger | None,
        fetch: Fetch,
        adjust: Adjust | None,
        on_screen: bool,
    ) -> list[Any]:
        project, now, pages = self.project, time.time(), {}
        for index, task in enumerate(tasks):
            try:
                pages[index] = project.labeling.read(task["data"], fetch)
            except SpanloopError as error:
                logger.warning("Project %d, task %s: %s", project.studio_id, task["id"], error)
        try:
            texts = [page.text for page in pages.values()]
            tagged = dict(zip(pages, tagger.prelabel(texts), strict=True)) if tagger else {}
        except SpanloopError as error:
            logger.error("Project %d: no pre-labels. %s", project.studio_id, error)
            tagged = {}
        if adjust:
            for index, page in pages.items():
                spans, doubt = tagged.get(index, Prelabels.none())
                tagged[index] = Prelabels(list(adjust(page.text, list(spans))), doubt)
        predictions: list[Any] = [[] for _ in tasks]
        with self.backend.store.begin() as db:
            for index, prelabels in tagged.items():
                predictions[index] = {
                    "model_version": project.model_version,
                    "result": log_prelabels(db, project, tasks[index]["id"], pages[index], prelabels, now),
                    "score": prelabels.score,
                }
            if on_screen and (pick := db.get(QueuedTask, (project.id, tasks[0]["id"]))):
                _mark_served(db, pick, now)
        return predictions

    def notify(self, event: str, data: Mapping[str, Any]) -> None:
        """Tell the worker where to look. `data` is the webhook's body."""
        task_ids = [annotation.get("task") for annotation in as_list(data.get("annotation"))]
        deleted = [annotation["id"] for annotation in as_list(data.get("annotations"))]
        if 0 < len(task_ids) <= _MOST_HINTS and all(task_ids):
            self.backend.hint(self.project, Topic.TASK, task_ids)
        elif event == "ANNOTATIONS_DELETED" and 0 < len(deleted) <= _MOST_HINTS:
            self.backend.hint(self.project, Topic.ANNOTATION, deleted)
        else:
            self.backend.hint(self.project, Topic.PROJECT, [None])


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mark_served(db: Session, pick: QueuedTask, now: float) -> None:
    """Label Studio passed over the rows before this one, so someone holds those too, or has postponed them."""
    earlier = select(QueuedTask.task_id).filter_by(project_id=pick.project_id, written=True, served_at=None)
    # Requests that waited for each other's rows could deadlock.
    free = earlier.where(QueuedTask.score < pick.score).with_for_update(skip_locked=True)
    queue = update(QueuedTask).filter_by(project_id=pick.project_id).where(QueuedTask.task_id.in_(free))
    db.execute(queue.values(served_at=now).execution_options(synchronize_session=False))
    pick.served_at = now
    db.add(Hint(project_id=pick.project_id, topic=Topic.QUEUE, subject=pick.task_id))
