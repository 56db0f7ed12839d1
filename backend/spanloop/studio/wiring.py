"""The settings in Label Studio that hand a project's order and pre-labels to a backend."""

import base64
import time
from typing import Any

from spanloop.errors import SpanloopError
from spanloop.studio.client import Studio, StudioError
from spanloop.studio.records import StudioBackend, StudioProject

TITLE = "Spanloop"
# Under it the task with the lowest score among predictions of the project's model version comes next.
SAMPLING = "Uncertainty sampling"
_START_SECONDS = 10
# Label Studio's two guards against local addresses, with the API that each covers.
GUARDS = {"ML_BLOCK_LOCAL_IP": "/api/ml/", "SSRF_PROTECTION_ENABLED": "/api/webhooks/"}

Credentials = tuple[str, str] | None


def register(
    studio: Studio, project_id: int, url: str, credentials: Credentials, existing: StudioBackend | None
) -> StudioBackend:
    """Add the backend, or bring its address and login up to date. Label Studio calls it before it answers."""
    body: dict[str, Any] = {"project": project_id, "url": url, "auth_method": "BASIC_AUTH" if credentials else "NONE"}
    if credentials:
        body["basic_auth_user"], body["basic_auth_pass"] = credentials
    try:
        if existing is None:
            return StudioBackend.model_validate(_patiently(studio, "POST", "/api/ml/", body | {"title": TITLE}))
        # It tries /setup with only the fields that are sent.
        body |= {"extra_params": existing.extra_params} if existing.extra_params else {}
        backend = StudioBackend.model_validate(_patiently(studio, "PATCH", f"/api/ml/{existing.id}", body))
    except StudioError as error:
        if error.status == 403:
            raise SpanloopError(f"{error}\n{guard_advice(url, *GUARDS)}") from None
        if error.status == 400:
            raise SpanloopError(
                f"{error}\nCheck that `spanloop serve` is running, that {url} (--backend-url) is its address as "
                "Label Studio sees it, and that it has the same settings as this command."
            ) from None
        raise
    if backend.webhook_url != existing.webhook_url:
        _remove_webhooks(studio, project_id, existing)
    return backend


def copies_of(backend: StudioBackend | None, backends: list[StudioBackend]) -> list[StudioBackend]:
    """With itself. Label Studio repeats a request that met a busy SQLite, and so may add one backend twice."""
    return [other for other in backends if backend and other.webhook_url == backend.webhook_url]


def guard_advice(url: str, *guards: str) -> str:
    return (
        f"Label Studio does not call local or private addresses such as {url}, unless it is started with "
        f"{' and '.join(f'{guard}=false' for guard in guards)}. That lets its users make it call any address on your "
        "network, so do it only if you trust them all."
    )


def is_blocked(studio: Studio, project_id: int, url: str, guard: str) -> bool:
    """Asked by a request that is invalid in any case, so that nothing is saved or called."""
    try:
        studio.call("POST", GUARDS[guard], {"project": project_id, "url": url, "auth_method": "?", "is_active": "?"})
    except StudioError as error:
        if error.status not in (400, 403):
            raise
        return error.status == 403 and "URL" in str(error)
    raise SpanloopError(f"Label Studio accepted an invalid request to {GUARDS[guard]}. Remove what it added.")


def webhook_headers(credentials: Credentials) -> dict[str, str]:
    """The backend's login is not sent with webhooks."""
    login = credentials and base64.b64encode(":".join(credentials).encode()).decode()
    return {"Authorization": f"Basic {login}"} if login else {}


def _patiently(studio: Studio, method: str, path: str, body: dict[str, Any]) -> Any:
    """A backend that was started a moment ago may not be listening yet."""
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            return studio.call(method, path, body)
        except StudioError as error:
            if "health check failed" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def settings_of(project: StudioProject) -> dict[str, Any]:
    """What `wire` overwrites."""
    return project.model_dump(include={"sampling", "model_version", "show_collab_predictions"})


def wire(studio: Studio, project_id: int, backend: StudioBackend, credentials: Credentials) -> None:
    headers = webhook_headers(credentials)
    webhook = {"is_active": True, "send_payload": True, "send_for_all_actions": True}
    webhooks = studio.webhooks(project_id, backend)
    for old in webhooks:
        studio.call("PATCH", f"/api/webhooks/{old.id}/", webhook | {"headers": old.headers | headers})
    if not webhooks:
        new = {"project": project_id, "url": backend.webhook_url, "headers": headers}
        try:
            studio.call("POST", "/api/webhooks/", webhook | new)
        except StudioError as error:
            # It takes no host name without a dot. The loop turns without a webhook too, and status says so.
            if error.status != 400:
                raise
    settings = {"sampling": SAMPLING, "model_version": backend.title, "show_collab_predictions": True}
    studio.call("PATCH", f"/api/projects/{project_id}/", settings)


def unwire(studio: Studio, project_id: int, backends: list[StudioBackend], previous: dict[str, Any]) -> None:
    for backend in backends:
        _remove_webhooks(studio, project_id, backend)
        studio.call("DELETE", f"/api/ml/{backend.id}")
    try:
        studio.call("PATCH", f"/api/projects/{project_id}/", previous)
    except StudioError as error:
        if error.status != 400:
            raise
        # The earlier model is gone, and Label Studio accepts no version that it cannot find.
        studio.call("PATCH", f"/api/projects/{project_id}/", previous | {"model_version": ""})


def _remove_webhooks(studio: Studio, project_id: int, backend: StudioBackend) -> None:
    for webhook in studio.webhooks(project_id, backend):
        studio.call("DELETE", f"/api/webhooks/{webhook.id}/")
