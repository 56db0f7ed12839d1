"""Label Studio's tasks as rows of ours, with their texts read or fetched."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sqlalchemy import select

from spanloop.errors import SpanloopError
from spanloop.formats.page import Page
from spanloop.service.store import Store, digest
from spanloop.service.tables import Project, Task
from spanloop.studio.client import Studio
from spanloop.studio.records import StudioTask
from spanloop.studio.text_files import TextFiles

_FETCHERS = 4


class TaskRow(NamedTuple):
    columns: dict[str, Any]
    page: Page | None  # None if the task has a problem


class TaskReader:
    def __init__(self, store: Store, studio: Studio, project: Project) -> None:
        self._store, self._project, self._labeling = store, project, project.labeling
        self._seed, self._sources = store.settings.for_project(project.params).seed, repr(self._labeling.sources)
        self._files = TextFiles(store.settings, studio)
        self.fetches = any(source.by_url for source in self._labeling.sources)

    def rows(self, tasks: Sequence[StudioTask]) -> list[TaskRow]:
        """Not inside a transaction, since it may fetch. An address is fetched once, until the task gives another."""
        if not self.fetches:
            return [self._row(task, {}) for task in tasks]
        query = select(Task.origin, Task.contents, Task.text).filter_by(project_id=self._project.id, problem=None)
        with self._store.begin() as db:
            stored = db.execute(query.where(Task.id.in_(task.id for task in tasks)))
            fetched = {origin: contents or [text] for origin, contents, text in stored}
        with ThreadPoolExecutor(_FETCHERS) as pool:
            return list(pool.map(lambda task: self._row(task, fetched), tasks))

    def _row(self, task: StudioTask, fetched: dict[str, list[Any]]) -> TaskRow:
        origin, page, problem = "", None, None
        try:
            if self.fetches:
                origin = digest(self._sources + ascii(self._labeling.values_in(task.data)))
            known = fetched.get(origin)
            page = self._labeling.page(known) if known else self._labeling.read(task.data, self._files.fetch)
        except SpanloopError as error:
            problem = str(error)
        text = page.text if page else ""
        columns = {
            "project_id": self._project.id,
            "id": task.id,
            "position": int(digest(f"{self._seed} {task.id}")[:13], 16) / 16**13,
            "in_pool": not problem and not task.annotations,
            "updated_at": task.updated_at.timestamp(),
            "problem": problem,
            "text_hash": digest(text),
            "origin": origin,
            "text": text,
            "contents": page.contents if page and page.contents != [text] else None,
        }
        return TaskRow(columns, page)
