"""Pre-labelling every remaining task in Label Studio. What is done is read from there, so it resumes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sqlalchemy import select

from spanloop.errors import SpanloopError
from spanloop.formats.page import Page
from spanloop.service.prelabels import log_prelabels
from spanloop.service.store import Store
from spanloop.service.tables import Prelabel, Project
from spanloop.service.task_rows import TaskReader
from spanloop.studio.client import Studio, unlabelled
from spanloop.taggers import catalog
from spanloop.taggers.base import Tagger
from spanloop.taggers.features import chunks

# Under the model's own version, Label Studio would show these rows and no longer tell us what it serves.
_SUFFIX = "-bulk"
_REQUEST_CHARACTERS = 100_000


class BulkRun:
    def __init__(self, store: Store, studio: Studio, project: Project, refresh: bool) -> None:
        """With `refresh`, a task that an older model has pre-labelled counts as remaining."""
        if studio.project(project.studio_id).created != project.created:
            raise SpanloopError(f"Project {project.studio_id} at {studio.url} is not the one that was connected.")
        self._store, self._studio, self._project = store, studio, project
        self._tagger: Tagger = catalog.load(store.trained_model(project), store.settings)
        self.version = project.model_version + _SUFFIX
        earlier = select(Prelabel.model_version).filter_by(project_id=project.id).distinct()
        with store.begin() as db:
            self._done = {
                self.version,
                *(() if refresh else db.scalars(earlier.where(Prelabel.model_version.endswith(_SUFFIX)))),
            }
        self.remaining = studio.count_tasks(project.studio_id, *unlabelled(self._done, predicted=False))
        self.written = 0
        self.problems: Counter[str] = Counter()

    def run(self) -> Iterator[None]:
        """Pauses after each request."""
        reader = TaskReader(self._store, self._studio, self._project)
        for tasks in self._studio.pages(self._project.studio_id, *unlabelled(self._done, predicted=False)):
            rows = reader.rows(tasks)
            self.problems.update(row.columns["problem"] for row in rows if not row.page)
            pages = ((row.columns["id"], row.page) for row in rows if row.page)
            for chunk in chunks(pages, lambda pair: len(pair[1].text), _REQUEST_CHARACTERS):
                self._write(chunk)
                yield

    def _write(self, chunk: Sequence[tuple[int, Page]]) -> None:
        found = list(self._tagger.prelabel([page.text for _, page in chunk]))
        with self._store.begin() as db:
            rows = [
                {
                    "task": task_id,
                    "model_version": self.version,
                    "result": log_prelabels(db, self._project, task_id, page, prelabels, None, self.version),
                    "score": prelabels.score if prelabels.spans else 1,
                }
                for (task_id, page), prelabels in zip(chunk, found, strict=True)
            ]
        # It drops a row that it dislikes, and says so only by this count.
        created = self._studio.call("POST", f"/api/projects/{self._project.studio_id}/import/predictions", rows)[
            "created"
        ]
        self.written += created
        if created < len(rows):
            self.problems["Label Studio refused its pre-labels, as it does if the config has changed."] += (
                len(rows) - created
            )
