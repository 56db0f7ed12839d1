"""Label Studio's HTTP API. The token goes to the configured address alone, and redirects are not followed."""

import json
import re
import time
from collections.abc import Collection, Generator, Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

import httpx

from spanloop.errors import SpanloopError
from spanloop.settings import Settings, is_loopback
from spanloop.studio.records import StudioBackend, StudioProject, StudioTask, StudioWebhook

_LISTED = "id,data,updated_at,total_annotations,cancelled_annotations"
# Pages grow and shrink towards this size, since a task may be a line or a book.
_PAGE_BYTES = 4_000_000
_PAGE_TASKS = 1000
# Without `review`, a project that retrieves predictions automatically would call /predict for every task listed.
_AS_STORED = {"review": True, "resolve_uri": False}


class StudioError(SpanloopError):
    """`status` is the HTTP status, or None if no reply came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class StudioTimeout(StudioError):
    pass


class NoSuchProject(StudioError):
    pass


class _TokenAuth(httpx.Auth):
    """A legacy token is sent as it is. A personal one is a JWT, which buys access tokens that last minutes."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token
        self._personal = token.count(".") == 2
        self._header = None if self._personal else f"Token {token}"

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if self._header:
            request.headers["Authorization"] = self._header
            response = yield request
            if response.status_code != 401 or not self._personal:
                return
        response = yield httpx.Request(
            "POST", f"{self._url}/api/token/refresh/", json={"refresh": self._token}, extensions=request.extensions
        )
        if response.is_success:
            self._header = request.headers["Authorization"] = f"Bearer {json.loads(response.read())['access']}"
            yield request


class Studio:
    def __init__(self, settings: Settings, timeout: float = 120, retries: int = 2) -> None:
        self.url, token = settings.studio_access()
        self._retries = retries
        local = is_loopback(httpx.URL(self.url).host)
        self.http = httpx.Client(
            base_url=self.url,
            auth=_TokenAuth(self.url, token),
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            # `label-studio start` takes 40 ms longer to answer on a reused connection (Nagle's algorithm).
            limits=httpx.Limits(max_keepalive_connections=0 if self.url.startswith("http:") else 5),
            trust_env=not local,  # a proxy has no business with a local token
        )

    def call(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        return self._parse(self._send(method, path, body, params))

    def projects(self) -> Iterator[StudioProject]:
        for number in count(1):
            page = self.call("GET", "/api/projects/", page=number)
            yield from map(StudioProject.model_validate, page["results"])
            if not page["next"]:
                return

    def project(self, project_id: int) -> StudioProject:
        return self.project_and_time(project_id)[0]

    def project_and_time(self, project_id: int) -> tuple[StudioProject, datetime]:
        """The time is by Label Studio's clock, which ours may not match."""
        try:
            response = self._send("GET", f"/api/projects/{project_id}/", None, {})
        except StudioError as error:
            if error.status == 404:
                raise NoSuchProject(
                    f"There is no project {project_id} at {self.url}. Check the number, and LABEL_STUDIO_URL.", 404
                ) from None
            raise
        now = parsedate_to_datetime(response.headers["date"]) if "date" in response.headers else datetime.now(UTC)
        return StudioProject.model_validate(self._parse(response)), now

    def backends(self, project_id: int) -> list[StudioBackend]:
        """Oldest first. Only the first is asked for pre-labels."""
        found = map(StudioBackend.model_validate, self.call("GET", "/api/ml/", project=project_id))
        return sorted(found, key=lambda backend: backend.id)

    def webhooks(self, project_id: int, backend: StudioBackend) -> list[StudioWebhook]:
        found = map(StudioWebhook.model_validate, self.call("GET", "/api/webhooks/", project=project_id))
        return [webhook for webhook in found if webhook.url == backend.webhook_url]

    def count_tasks(self, project_id: int, *conditions: dict[str, object]) -> int:
        query = json.dumps({"filters": {"conjunction": "and", "items": conditions}})
        return self.call(
            "GET", "/api/tasks/", project=project_id, include="id", page_size=1, query=query, **_AS_STORED
        )["total"]

    def tasks(self, project_id: int, ids: Collection[int]) -> list[StudioTask]:
        """Those that still exist, with annotations and predictions. Fetching one by its URL would call /predict."""
        if not ids:
            return []
        query = json.dumps({"selectedItems": {"all": False, "included": list(ids)}})
        page = self.call(
            "GET", "/api/tasks/", project=project_id, fields="all", page_size=len(ids), query=query, **_AS_STORED
        )
        return [StudioTask.model_validate(task) for task in page["tasks"]]

    def list_tasks(self, project_id: int, changed_since: datetime | None = None) -> Iterator[list[StudioTask]]:
        if changed_since is None:
            return self.pages(project_id)
        return self.pages(project_id, _filter("updated_at", "Datetime", "greater", f"{changed_since:%FT%T.%fZ}"))

    def pages(self, project_id: int, *conditions: dict[str, object]) -> Iterator[list[StudioTask]]:
        """In order of id. Each page begins after the last id, so that deletions meanwhile cannot hide a task."""
        last_id, size = 0, 100
        while True:
            filters = {"conjunction": "and", "items": [_filter("id", "Number", "greater", last_id), *conditions]}
            query = json.dumps({"ordering": ["tasks:id"], "filters": filters})
            params = {
                "project": project_id,
                "include": _LISTED,
                "page_size": size,
                "query": query,
            }
            response = self._send("GET", "/api/tasks/", None, params | _AS_STORED)
            page = self._parse(response)
            tasks = [StudioTask.model_validate(task) for task in page["tasks"]]
            yield tasks
            if not tasks or len(tasks) >= page["total"]:
                return
            last_id, size = tasks[-1].id, min(_PAGE_TASKS, 1 + len(tasks) * _PAGE_BYTES // len(response.content))

    def _send(self, method: str, path: str, body: Any, params: dict[str, Any]) -> httpx.Response:
        for attempt in range(self._retries if method == "GET" else 0):
            try:
                return self._send_once(method, path, body, params)
            except StudioError as error:
                if error.status is None or (error.status < 500 and error.status != 429):
                    raise
                time.sleep(0.2 * 2**attempt)
        return self._send_once(method, path, body, params)

    def _send_once(self, method: str, path: str, body: Any, params: dict[str, Any]) -> httpx.Response:
        try:
            response = self.http.request(method, path, json=body, params=params)
        except httpx.ReadTimeout:
            raise StudioTimeout(f"Label Studio at {self.url} (LABEL_STUDIO_URL) did not answer in time.") from None
        except (httpx.TransportError, ValueError, KeyError) as error:
            raise StudioError(
                f"Cannot reach Label Studio at {self.url} ({error}). Check that it is running, and that "
                "LABEL_STUDIO_URL is its address as this backend sees it."
            ) from None
        if not response.is_success:
            raise StudioError(self._explain(response), response.status_code)
        return response

    def _parse(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise StudioError(f"{self.url} does not answer as Label Studio does. Check LABEL_STUDIO_URL.") from None

    def _explain(self, response: httpx.Response) -> str:
        if response.status_code == 401:
            return (
                f"Label Studio at {self.url} refused LABEL_STUDIO_API_KEY. Copy a personal access token from "
                "Account & Settings; a legacy token works only where the organization has enabled those."
            )
        if response.is_redirect:
            return f"{self.url} redirects elsewhere. Set LABEL_STUDIO_URL to Label Studio's final address."
        try:
            reply = response.json()
            faults = reply.get("validation_errors") or {}
            detail = " ".join(faults.get("non_field_errors", [])) or faults or reply["detail"]
        except (ValueError, KeyError, AttributeError):
            detail = response.reason_phrase
        request, plain = response.request, re.sub("<a href.*?backend[.] ", "", str(detail)[:1000])
        return f"Label Studio answered {response.status_code} to {request.method} {request.url.path}: {plain}"


def unlabelled(model_versions: Collection[str], predicted: bool) -> list[dict[str, object]]:
    """Conditions for tasks with no annotation, and with or without a prediction of one of these versions."""
    return [
        _filter("predictions_model_versions", "List", "contains" if predicted else "not_contains", [*model_versions]),
        _filter("total_annotations", "Number", "equal", 0),
    ]


def _filter(field: str, kind: str, operator: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}
