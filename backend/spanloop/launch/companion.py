"""Making the companion project, whose tasks are passages of another project's long texts."""

from collections.abc import Callable

from spanloop.errors import SpanloopError
from spanloop.launch.new_project import ProjectPlan, ensure_project
from spanloop.service import passages
from spanloop.service.store import Store
from spanloop.service.tables import Project
from spanloop.studio.client import Studio


def ensure_companion(
    store: Store, studio: Studio, source: Project, count: int, say: Callable[[str], None]
) -> tuple[int, str]:
    """The companion's number, and the address of the backend to connect it to."""
    number = source.studio_id
    if source.source_id is not None:
        raise SpanloopError(f"Project {number} already holds passages. Give --project the one that they are from.")
    backend = next((backend for backend in studio.backends(number) if backend.id == source.backend_id), None)
    if not (backend and source.synced_until and studio.project(number).created == source.created):
        raise SpanloopError(
            f"Project {number} is not connected, or not yet read. "
            f"Run `spanloop connect --project {number}`, and try again once `spanloop status` says idle."
        )
    if not (documents := passages.sample(store, source, count)):
        raise SpanloopError(f"Project {number} has no unlabelled text. Import some first.")
    plan = ProjectPlan(f"passages of project {number}", f"{number}.{source.created}", source.labeling.labels, documents)
    remote = studio.project(ensure_project(studio, plan, say))
    store.update(store.add(remote.id, remote.created, remote.label_config).id, source_id=source.id)
    return remote.id, backend.url
