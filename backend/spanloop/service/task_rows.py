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
        self._seed = store.settings.for_project(project.params).seed
        self._files = TextFiles(store.settings, studio)
        self.fetches = any(source.by_url for source in self._labeling.sources)
        # Between pauses. Fetching a text takes as long as storing a thousand.
        self.at_once = 20 if self.fetches else 1000

    def rows(self, tasks: Sequence[StudioTask]) -> list[TaskRow]:
        """Not inside a transaction, since it may fetch. An address is fetched once, until the task gives another."""
        if not self.fetches:
            return [self._row(task, {}) for task in tasks]
        query = select(Task.origins, Task.contents, Task.text).filter_by(project_id=self._project.id, problem=None)
        with self._store.begin() as db:
            stored = db.execute(query.where(Task.id.in_(task.id for task in tasks))).all()
        fetched = {
            origin: content
            for origins, contents, text in stored
            for origin, content in zip(origins, contents or [text], strict=False)
            if origin
        }
        with ThreadPoolExecutor(_FETCHERS) as pool:
            return list(pool.map(lambda task: self._row(task, fetched), tasks))

    def _row(self, task: StudioTask, fetched: dict[str, Any]) -> TaskRow:
        origins, contents, page, problem = [], [], None, None
        try:
            for source, value in zip(self._labeling.sources, self._labeling.values_in(task.data), strict=True):
                origins.append(origin := digest(ascii((source.kind, value))) if source.by_url else "")
                contents.append(fetched[origin] if origin in fetched else source.content(value, self._files.fetch))
            page = self._labeling.page(contents)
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
            "origins": origins,
            "text": text,
            "contents": page.contents if page and page.contents != [text] else None,
        }
        return TaskRow(columns, page)
