"""Connecting a project, noticing when its wiring changes, and handing it back."""

from itertools import pairwise

from sqlalchemy import update

from spanloop.errors import SpanloopError
from spanloop.formats.labeling import parse_config
from spanloop.service.store import Store
from spanloop.service.tables import Hint, Project, QueuedTask, Topic
from spanloop.settings import read_params
from spanloop.studio import wiring
from spanloop.studio.client import Studio
from spanloop.studio.queue_rows import retire_rows
from spanloop.studio.records import StudioBackend, StudioProject

USUAL_URL = "http://127.0.0.1:9090"


def connect(store: Store, studio: Studio, studio_id: int, backend_url: str | None) -> str | None:
    """Wire a project. Returns what still stands in the way, if anything."""
    remote = studio.project(studio_id)
    parse_config(remote.label_config)
    project = store.add(remote.id, remote.created, remote.label_config)
    backends = studio.backends(remote.id)
    ours = find_ours(project, backends)
    url = (backend_url or (ours.url if ours else USUAL_URL)).rstrip("/")
    ours = ours or next((backend for backend in backends if backend.url.rstrip("/") == url), None)
    _remember(store, project, remote, ours)
    for copy in ours, *wiring.copies_of(ours, backends)[1:]:
        registered = wiring.register(studio, remote.id, url, store.settings.credentials, copy)
    backends = studio.backends(remote.id)
    backend = wiring.copies_of(registered, backends)[0]
    _wire(store, studio, project, backend)
    with store.begin() as db:
        db.add(Hint(project_id=project.id, topic=Topic.PROJECT))
        db.execute(update(Project).filter_by(id=project.id).values(phase="waiting for the worker"))
    if not reports_our_version(project, backend):
        return (
            f"The backend at {url} does not keep its data in {store.settings.model_dir}. If it is the one you mean, "
            "run `spanloop status` with its MODEL_DIR; if not, give --backend-url."
        )
    return _hindrance(studio, project, backends, backend)


def disconnect(store: Store, studio: Studio, studio_id: int) -> None:
    """Remove the backend and restore the project's settings. What was learned stays, for a later `connect`."""
    remote = studio.project(studio_id)
    project = store.find(remote.id, remote.created)
    if project is None:
        raise SpanloopError(
            f"Project {studio_id} was never connected from {store.settings.model_dir}. Check MODEL_DIR."
        )
    stopped = {"active": False, "missing_since": None, "queue_title": None, "notice": None, "error": None}
    store.update(project.id, **stopped)
    ours = _unwire(studio, project)
    store.update(project.id, **stopped)  # again, since a /setup meanwhile would have woken it
    with store.begin() as db:
        db.execute(update(QueuedTask).filter_by(project_id=project.id).values(written=False))
    if title := project.queue_title or (ours and ours.title):
        retire_rows(studio, remote.id, title)
    _unwire(studio, project)  # Label Studio saves each backend that it lists, so a sync may have brought ours back
    store.update(project.id, backend_id=None, previous_settings=None)


def check_identity(studio: Studio, project: Project, remote: StudioProject) -> None:
    """A new Label Studio counts its projects from 1 again."""
    if remote.created != project.created:
        raise SpanloopError(
            f"Project {remote.id} at {studio.url} is not the one that was connected. Check LABEL_STUDIO_URL."
        )


def check_wiring(store: Store, studio: Studio, project: Project, remote: StudioProject) -> bool:
    """Finish the wiring once, if that overrules nothing; later only report on it. Says if our backend is there."""
    backends = studio.backends(remote.id)
    ours = find_ours(project, backends)
    advice = f"Run `spanloop connect --project {remote.id}`."
    if ours is None:
        store.update(project.id, queue_title=None, notice=f"The project does not list this backend. {advice}")
        return False
    _check_params_agree(project, backends)
    alone = wiring.copies_of(ours, backends) == backends
    if project.backend_id != ours.id and alone and remote.model_version in (None, "", ours.title):
        _remember(store, project, remote, ours)
        _wire(store, studio, project, ours)
    elif project.backend_id != ours.id:
        notice = f"The project has another backend or model version, so its order is left alone. {advice}"
        store.update(project.id, queue_title=None, notice=notice)
    elif remote.model_version != ours.title or remote.sampling != wiring.SAMPLING:
        notice = f"The project's model version or task sampling was changed, so Spanloop no longer orders it. {advice}"
        store.update(project.id, queue_title=None, notice=notice)
    else:
        store.update(project.id, queue_title=ours.title, notice=_hindrance(studio, project, backends, ours))
    return True


def reports_our_version(project: Project, backend: StudioBackend) -> bool:
    """Label Studio keeps the version that each backend reported, and ours is unlike any other's."""
    return (backend.model_version or "").startswith(project.version_prefix)


def find_ours(project: Project, backends: list[StudioBackend]) -> StudioBackend | None:
    for backend in backends:
        if reports_our_version(project, backend) or backend.id == project.backend_id:
            return backend
    return None


def _check_params_agree(project: Project, backends: list[StudioBackend]) -> None:
    """Each entry sends its own to /setup whenever they are listed, so every sync would call for another."""
    entries = [backend for backend in backends if backend.state == "CO" and reports_our_version(project, backend)]
    if any(read_params(one.extra_params) != read_params(other.extra_params) for one, other in pairwise(entries)):
        raise SpanloopError(
            f"The project lists this backend {len(entries)} times, with different extra params. "
            "Give each the same ones under Settings > Model."
        )


def _remember(store: Store, project: Project, remote: StudioProject, ours: StudioBackend | None) -> None:
    """Record the settings for `disconnect`, unless they are recorded and by now overwritten."""
    previous = wiring.settings_of(remote)
    if ours and remote.model_version == ours.title:
        previous["model_version"] = ""  # adding the backend set it
    with store.begin() as db:
        unrecorded = update(Project).filter_by(id=project.id).where(Project.previous_settings.is_(None))
        db.execute(unrecorded.values(previous_settings=previous))


def _wire(store: Store, studio: Studio, project: Project, backend: StudioBackend) -> None:
    wiring.wire(studio, project.studio_id, backend, store.settings.credentials)
    store.update(
        project.id, active=True, missing_since=None, backend_id=backend.id, queue_title=backend.title, notice=None
    )


def _unwire(studio: Studio, project: Project) -> StudioBackend | None:
    ours = find_ours(project, backends := studio.backends(project.studio_id))
    wiring.unwire(studio, project.studio_id, wiring.copies_of(ours, backends), project.previous_settings or {})
    return ours


def _hindrance(studio: Studio, project: Project, backends: list[StudioBackend], ours: StudioBackend) -> str | None:
    if backends[0].id != ours.id:
        return (
            f"Spanloop orders the tasks, but the pre-labels come from {backends[0].url}: Label Studio asks only "
            "a project's first backend. Remove that one under Settings > Model."
        )
    if not studio.webhooks(project.studio_id, ours):
        return (
            f"There is no webhook to {ours.webhook_url}, so some changes are learned only at the next sync. "
            "Label Studio wants a dot in its host name: give `spanloop connect` such a --backend-url."
        )
    return None
