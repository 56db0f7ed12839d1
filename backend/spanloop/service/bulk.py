"""Pre-labelling every remaining task in Label Studio. What is done is read from there, so it resumes."""

import secrets
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel
from sqlalchemy import select

from spanloop.errors import SpanloopError
from spanloop.formats.page import Page
from spanloop.service.connection import check_identity
from spanloop.service.prelabels import log_prelabels
from spanloop.service.store import Store
from spanloop.service.tables import Prelabel, Project
from spanloop.service.task_rows import TaskReader
from spanloop.studio.client import Studio, StudioError
from spanloop.studio.filters import Condition, ids_within, unlabelled
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import scratch_featurizer
from spanloop.text.chunks import chunks

# Under the model's own version, Label Studio would show these rows and no longer tell us what it serves.
SUFFIX = "-bulk"
_REQUEST_CHARACTERS = 100_000
_REQUEST_TASKS = 500  # as many as Label Studio writes whole or not at all
_REFUSED = "Label Studio refused its pre-labels. Its log has the cause."


class Shard(BaseModel):
    project_id: int
    version: str
    done: list[str]  # a task that has a prediction of one of these versions is passed over
    model: str  # the folder of the run's copy
    ids: tuple[int, int] | None = None  # the first and the last; None for all

    @property
    def conditions(self) -> list[Condition]:
        within = ids_within(self.ids[0] - 1, self.ids[1]) if self.ids else []
        return unlabelled(self.done, predicted=False) + within


class Tally(BaseModel):
    written: int = 0
    problems: Counter[str] = Counter()


class BulkRun:
    def __init__(self, store: Store, studio: Studio, project: Project, refresh: bool) -> None:
        """With `refresh`, a task that an older model has pre-labelled counts as remaining."""
        check_identity(studio, project, studio.project(project.studio_id))
        self._store, self._studio = store, studio
        self.project = store.project(project.id)
        self._model, self.version = store.trained_model(self.project), self.project.model_version + SUFFIX
        earlier = select(Prelabel.model_version).filter_by(project_id=project.id).distinct()
        with store.begin() as db:
            done = [] if refresh else list(db.scalars(earlier.where(Prelabel.model_version.endswith(SUFFIX))))
        self._whole = Shard(
            project_id=project.id, version=self.version, done=[self.version, *done], model=secrets.token_hex(4)
        )
        self.tally = Tally()

    def remaining(self) -> int:
        return self._studio.extent(self.project.studio_id, *self._whole.conditions).tasks

    @contextmanager
    def begin(self) -> Iterator[None]:
        """Keep a copy of the model for the run, since annotators may go on and replace it."""
        folder = self._copy
        lock = FileLock(self._store.project_folder(self.project) / "bulk.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise SpanloopError(f"Project {self.project.studio_id} is being pre-labelled already.") from None
        try:
            shutil.rmtree(folder.parent, ignore_errors=True)
            shutil.copytree(self._model, folder)
            yield
        finally:
            shutil.rmtree(folder.parent, ignore_errors=True)
            lock.release()
            # Imported predictions leave no stamp on their tasks, so the next tidying must look at all.
            self._store.update(self.project.id, tidy_mark=None)

    def disown_shards(self) -> None:
        """Those that are under way write no more, so that their tasks can be given out again."""
        old, self._whole.model = self._copy, secrets.token_hex(4)
        old.rename(self._copy)

    @property
    def _copy(self) -> Path:
        return _model_folder(self._store, self.project, self._whole)

    def run_here(self) -> Iterator[None]:
        return work_through(self._store, self._studio, self._whole, self.tally)

    def shards(self) -> Iterator[Shard]:
        """Of the tasks that remain by now."""
        for page in self._studio.pages(self.project.studio_id, *self._whole.conditions):
            for tasks in chunks(page, lambda task: len(str(task.data)), _REQUEST_CHARACTERS):
                yield self._whole.model_copy(update={"ids": (tasks[0].id, tasks[-1].id)})


def work_through(store: Store, studio: Studio, shard: Shard, tally: Tally) -> Iterator[None]:
    """Pauses often, since a worker has rounds to see to."""
    project = store.project(shard.project_id)
    check_identity(studio, project, studio.project(project.studio_id))
    tagger = catalog.load(folder := _model_folder(store, project, shard), store.settings)
    reader = TaskReader(store, studio, project)
    for tasks in studio.pages(project.studio_id, *shard.conditions):
        for some in chunks(tasks, lambda _: 1, min(reader.at_once, _REQUEST_TASKS)):
            rows = reader.rows(some)
            tally.problems.update(row.columns["problem"] for row in rows if not row.page)
            pages = ((row.columns["id"], row.page) for row in rows if row.page)
            for chunk in chunks(pages, lambda pair: len(pair[1].text), _REQUEST_CHARACTERS):
                tagger.featurizer = scratch_featurizer(tagger.settings)
                yield from tagger.prepare(page.text for _, page in chunk)
                if not folder.is_dir():
                    return
                _send(studio, project, _predictions(store, project, tagger, shard.version, chunk), tally)
                yield


def _predictions(
    store: Store, project: Project, tagger: Tagger, version: str, chunk: Sequence[tuple[int, Page]]
) -> dict[int, dict[str, Any]]:
    found = list(tagger.prelabel([page.text for _, page in chunk]))
    with store.begin() as db:
        return {
            task_id: {
                "task": task_id,
                "model_version": version,
                "result": log_prelabels(db, project, task_id, page, prelabels, None, version),
                "score": prelabels.score if prelabels.spans else 1,
            }
            for (task_id, page), prelabels in zip(chunk, found, strict=True)
        }


def _send(studio: Studio, project: Project, rows: dict[int, dict[str, Any]], tally: Tally) -> None:
    # Label Studio may not check the rows against it.
    if studio.project(project.studio_id).label_config != project.label_config:
        raise SpanloopError("The labeling config has changed. Once `spanloop status` says idle, run this again.")
    path, created = f"/api/projects/{project.studio_id}/import/predictions", 0
    while rows:
        try:
            created = studio.call("POST", path, list(rows.values()))["created"]
            break
        except StudioError as error:
            if error.status != 400:
                raise
        # One deleted task fails them all. The message would quote its text.
        sent, rows = len(rows), {task.id: rows[task.id] for task in studio.tasks(project.studio_id, rows)}
        if len(rows) == sent:
            break
    tally.written += created
    # It drops a row that it dislikes, and says so only by its count.
    tally.problems += Counter({_REFUSED: len(rows) - created})


def _model_folder(store: Store, project: Project, shard: Shard) -> Path:
    return store.project_folder(project) / "bulk" / shard.model
