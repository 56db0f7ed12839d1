"""The dashboard. It only shows what is stored; the assessments and plots are made in a process of their own."""

import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from flask import Blueprint, Response, render_template, send_file
from pydantic import BaseModel, Field
from werkzeug.exceptions import NotFound

from spanloop.errors import SpanloopError
from spanloop.server.requests import json_body
from spanloop.service import wording
from spanloop.service.backend import Backend
from spanloop.service.export import export
from spanloop.service.reports import read_report
from spanloop.service.status import Status, activity_of, status_of
from spanloop.service.store import Store
from spanloop.service.tables import Project
from spanloop.text.words import mend_surrogates

MAX_TRIED = 5000  # characters
_REST = 20  # a status is kept for this many times as long as it took, so that open pages cannot slow /predict
_HEADERS = {
    # Matplotlib's SVG has style attributes.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Tried(BaseModel):
    text: str = Field(max_length=MAX_TRIED)


class _View(NamedTuple):
    status: Status
    plots: dict[str, str]


class _Views:
    def __init__(self, store: Store) -> None:
        self._store, self._kept = store, dict[str, tuple[float, _View]]()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def of(self, project: Project) -> _View:
        with self._locks[project.tag]:
            began = time.monotonic()
            self._kept = {tag: kept for tag, kept in self._kept.copy().items() if kept[0] > began}
            if not (kept := self._kept.get(project.tag)):
                with self._store.begin() as db:
                    plots = read_report(db, project).plots
                view = _View(status_of(self._store, project, read_texts=False), plots)
                kept = self._kept[project.tag] = began + _REST * (time.monotonic() - began), view
        now = activity_of(self._store, project)._asdict()
        return _View(kept[1].status.model_copy(update=now), kept[1].plots)


def dashboard(backend: Backend) -> Blueprint:
    pages = Blueprint("dashboard", __name__, static_folder="static", template_folder="templates")
    store, views = backend.store, _Views(backend.store)
    pages.context_processor(lambda: {"wording": wording, "link": backend.settings.studio_link, "max_tried": MAX_TRIED})

    def find(number: int) -> Project:
        if not (project := store.projects().get(number)):
            raise NotFound(f"There is no project {number} here. The dashboard's first page lists them.")
        return project

    @pages.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @pages.get("/")
    def projects() -> str:
        found = [project for _, project in sorted(store.projects().items())]
        with store.begin() as db:
            cards = [(one, *activity_of(store, one), read_report(db, one)) for one in found]
        return render_template("projects.html", cards=cards, root="./")

    @pages.get("/projects/<int:number>")
    def project(number: int) -> str:
        return render_template("project.html", **views.of(find(number))._asdict(), root="../")

    @pages.post("/projects/<int:number>/try")
    def try_model(number: int) -> str:
        text, found = mend_surrogates(_Tried.model_validate(json_body()).text), find(number)
        if not (tagger := backend.tagger(found)):
            raise SpanloopError("There is no model yet. Annotate a task first.")
        [prelabels] = tagger.prelabel([text])
        return render_template("tried.html", text=text, spans=prelabels.spans)

    @pages.get("/projects/<int:number>/model.zip")
    def download(number: int) -> Response:
        found, packed = find(number), tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
        with tempfile.TemporaryDirectory(dir=store.folder) as scratch, ZipFile(packed, "w") as archive:
            folder = export(store, found, Path(scratch) / found.model_version)
            for file in sorted(folder.rglob("*")):
                archive.write(file, file.relative_to(scratch))
        packed.seek(0)
        return send_file(packed, as_attachment=True, download_name=f"{found.model_version}.zip")

    return pages
