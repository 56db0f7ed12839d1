"""Checking each link between Label Studio and the backend. It changes no setting."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
from sqlalchemy import func, select

from spanloop.errors import SpanloopError
from spanloop.formats.labeling import parse_config
from spanloop.service.connection import USUAL_URL, find_ours, reports_our_version
from spanloop.service.leases import count_workers
from spanloop.service.store import Store
from spanloop.service.tables import FAILING, Task
from spanloop.settings import Settings, is_loopback
from spanloop.studio import wiring
from spanloop.studio.client import Studio, StudioError
from spanloop.studio.records import StudioBackend, StudioProject
from spanloop.taggers.features import local_encoder

_OLDEST_STUDIO = 1, 21
_LEAST_BYTES = 500 * 10**6
_PATIENCE_SECONDS = 20
_REACH_US = "Label Studio reaches Spanloop"
_LOCALHOST = (
    "Inside a container, localhost is the container itself. Use the other service's name, or host.docker.internal "
    "for the machine that it runs on."
)


class Check(NamedTuple):
    name: str
    fix: str | None = None  # what is wrong and what to do; None if all is well
    project: int | None = None


def examine(settings: Settings, studio_id: int | None, backend_url: str | None) -> Iterator[Check]:
    """Of that project, or else of all that are connected. A check that depends on a failed one is left out."""
    yield (disk := Check("disk space", _disk(settings)))
    store = None
    try:
        store = None if disk.fix else Store(settings)
    except SpanloopError as error:
        yield Check("database", str(error))
    if settings.redis_url:
        yield Check("Redis", _redis(settings))
    studio, checks = _reach(settings)
    yield from checks
    if store:
        idle = f"No backend is running on {settings.model_dir}. Start `spanloop serve`, or set MODEL_DIR as it has it."
        idle = "None is running on this database. Start `spanloop worker`." if settings.redis_url else idle
        yield Check("worker", None if count_workers(store) else idle)
    if store and studio:
        connected = [number for number, project in store.projects().items() if project.active]
        if studio_id is None and not connected:
            yield Check("projects", "None is connected. Run `spanloop connect --project N`, or give --project here.")
        for number in connected if studio_id is None else [studio_id]:
            try:
                visit = _Visit(store, studio, studio.project(number))
                yield from (Check(name, fix, number) for name, fix in visit.checks(backend_url))
            except StudioError as error:
                yield Check("project", str(error), number)
    yield Check("encoder", _encoder(settings))


def _disk(settings: Settings) -> str | None:
    try:
        free = shutil.disk_usage(folder := settings.folder("state")).free
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return f"Cannot write in {settings.model_dir} ({error.strerror}). Change its permissions, or MODEL_DIR."
    if free < _LEAST_BYTES:
        return (
            f"{settings.model_dir} has {free // 10**6:,} MB free, and needs {_LEAST_BYTES // 10**6} or more. "
            "Free some, or move MODEL_DIR. Its folder `vectors` is safe to delete, and SPANLOOP_DISK_BUDGET limits it."
        )
    return None


def _redis(settings: Settings) -> str | None:
    from spanloop.service.fleet.queues import Queues, reaching_redis

    try:
        with reaching_redis():
            Queues(settings).redis.ping()
    except SpanloopError as error:
        return str(error)
    return None


def _encoder(settings: Settings) -> str | None:
    try:
        local_encoder(settings.encoder).encode(["A few words."])
    except SpanloopError as error:
        return f"{error} A name needs huggingface.co, the first time."
    return None


def _reach(settings: Settings) -> tuple[Studio | None, list[Check]]:
    reach = "Spanloop reaches Label Studio"
    try:
        studio = Studio(settings, _PATIENCE_SECONDS, retries=0)
    except SpanloopError as error:
        return None, [Check("token" if settings.label_studio_url else reach, str(error))]
    try:
        next(studio.projects(), None)
        version = Check("Label Studio's version", _version(studio))
    except StudioError as error:
        if error.status in (401, 403):
            return None, [Check(reach), Check("token", str(error))]
        advice = _LOCALHOST if error.status is None and _is_local(studio.url) else "Check LABEL_STUDIO_URL."
        return None, [Check(reach, f"{error} {advice}")]
    return studio, [Check(reach), Check("token"), version]


def _version(studio: Studio) -> str | None:
    found = studio.version()
    if (numbers := re.match(r"(\d+)\.(\d+)", found)) and tuple(map(int, numbers.groups())) < _OLDEST_STUDIO:
        return "It is {}, and Spanloop is tested from {}.{} on. Upgrade it.".format(found, *_OLDEST_STUDIO)
    return None


def _is_local(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


class _Visit:
    """The checks of one project."""

    def __init__(self, store: Store, studio: Studio, remote: StudioProject) -> None:
        self._store, self._studio, self._remote = store, studio, remote
        self._project = store.find(remote.id, remote.created)
        self._connect = f"Run `spanloop connect --project {remote.id}`"
        self._moved = f"{self._connect} with --backend-url, and the address that Label Studio sees."

    def checks(self, backend_url: str | None) -> Iterator[tuple[str, str | None]]:
        remote, backends = self._remote, self._studio.backends(self._remote.id)  # Label Studio tries each just now
        yield "labeling config", self._config()
        ours = self._project and find_ours(self._project, backends)
        ours = ours or next((one for one in backends if one.title == wiring.TITLE or one.url == backend_url), None)
        url = backend_url or (ours.url if ours else USUAL_URL)
        try:
            blocked = {guard: wiring.is_blocked(self._studio, remote.id, url, guard) for guard in wiring.GUARDS}
        except StudioError as error:  # it cannot resolve the name
            yield _REACH_US, f"{error}. {self._moved}"
            return
        yield from ((guard, wiring.guard_advice(url, guard) if blocked[guard] else None) for guard in blocked)
        if not ours:
            yield "backend", f"The project does not list this backend. {self._connect}."
            return
        yield "backend", self._backend(ours, backends[0])
        if not blocked["ML_BLOCK_LOCAL_IP"]:
            yield _REACH_US, self._reach(ours)
        yield "webhook", self._webhook(ours)
        sampling = f"It is {remote.sampling!r}, so Spanloop's order is ignored. {self._connect}."
        yield "sampling mode", None if remote.sampling == wiring.SAMPLING else sampling
        yield "model version", self._version(ours)

    def _config(self) -> str | None:
        try:
            parse_config(self._remote.label_config)
        except SpanloopError as error:
            return f"{error} Change it under Settings > Labeling Interface."
        with self._store.begin() as db:
            tasks = select(func.count(), func.count(Task.problem), func.min(Task.problem))
            count, unread, problem = db.execute(
                tasks.where(Task.project_id == (self._project and self._project.id))
            ).one()
        return f"No task can be read by it. {problem}" if count and unread == count else None

    def _backend(self, ours: StudioBackend, first: StudioBackend) -> str | None:
        if first is not ours:
            return f"Label Studio asks only its first backend, {first.url}. Remove that under Settings > Model."
        if self._project and self._project.phase == FAILING and count_workers(self._store):
            return f"Its worker fails. It reads its settings only when it starts. {self._project.error}"
        if self._project and (folder := self._store.served_model(self._project)) and not folder.is_dir():
            return f"Its model is not in {folder}. Every server and worker must share one MODEL_DIR."
        if ours.state == "CO" and not (self._project and reports_our_version(self._project, ours)):
            return f"The one at {ours.url} does not use {self._store.settings.model_dir}. Set MODEL_DIR as it has it."
        return None

    def _reach(self, ours: StudioBackend) -> str | None:
        if ours.state == "ER" and (ours.error_message or "").startswith("401"):
            return f"Its login is refused. {self._connect} with the backend's BASIC_AUTH_USER and BASIC_AUTH_PASS."
        if ours.state == "ER":
            return f"The backend refuses /setup: {ours.error_message}"
        if ours.state != "DI":
            return None
        if _is_local(ours.url) and _answers(ours.url):
            listen = "The backend then needs --host 0.0.0.0, BASIC_AUTH_USER and BASIC_AUTH_PASS."
            return f"{ours.url} answers here, but not to Label Studio. {_LOCALHOST} {listen} {self._moved}"
        return f"It gets no answer from {ours.url}. Start `spanloop serve` there. Is it elsewhere? {self._moved}"

    def _webhook(self, ours: StudioBackend) -> str | None:
        webhooks = self._studio.webhooks(self._remote.id, ours)
        if not webhooks:
            return f"There is none to {ours.webhook_url}. {self._connect}; the backend's host name must have a dot."
        if not (sent := [one for one in webhooks if one.is_active and one.send_payload and one.send_for_all_actions]):
            return f"It is off, or leaves out some actions or their payload. {self._connect}."
        login = wiring.webhook_headers(self._store.settings.credentials)
        if ours.auth_method == "BASIC_AUTH" and not login:
            return "Its login cannot be checked. Set BASIC_AUTH_USER and BASIC_AUTH_PASS as the backend has them."
        if not any(login.items() <= one.headers.items() for one in sent):
            return f"Its Authorization header is not the backend's login. {self._connect}."
        return None

    def _version(self, ours: StudioBackend) -> str | None:
        if self._remote.model_version != ours.title:
            return f"It is {self._remote.model_version!r}, and the queue is under {ours.title!r}. {self._connect}."
        if not self._remote.show_collab_predictions:
            return f'"Use predictions to prelabel tasks" is off. {self._connect}.'
        return None


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url.rstrip('/')}/health", trust_env=False).is_success
    except httpx.HTTPError:
        return False
