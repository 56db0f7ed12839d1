"""Label Studio's HTTP API. The token goes to the configured address alone, and redirects are not followed."""

import json
import re
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, NamedTuple

import httpx

from spanloop.errors import SpanloopError
from spanloop.settings import Settings, is_loopback
from spanloop.studio.filters import Condition, id_after
from spanloop.studio.records import StudioBackend, StudioProject, StudioTask, StudioWebhook
from spanloop.text.chunks import chunks

_LISTED = "id,data,updated_at,total_annotations,cancelled_annotations"
# Pages grow and shrink towards this size, since a task may be a line or a book.
_PAGE_BYTES = 4_000_000
PAGE_TASKS = 1000
FETCHED_AT_ONCE = 100  # their ids go in the address, of which nginx takes 8 kB
_LONGEST_NAP = 2  # a longer Retry-After is left to the caller
# Without `review`, a project that retrieves predictions automatically would call /predict for every task listed.
_AS_STORED = {"review": True, "resolve_uri": False}


class StudioError(SpanloopError):
    """`status` is the HTTP status, or None if no reply came."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def passing(self) -> bool:
        """It is down or busy, and has not refused the request."""
        return self.status is None or self.status >= 500 or self.status == 429


class StudioTimeout(StudioError):
    pass


class NoSuchProject(StudioError):
    pass


class Extent(NamedTuple):
    tasks: int
    last_id: int  # 0 if there are none


class _TokenAuth(httpx.Auth):
    """A legacy token is sent as it is. A personal one is a JWT, which buys access tokens that last minutes."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token
        self._personal = token.count(".") == 2
        self._header = None if self._personal else f"Token {token}"

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response]:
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
        self._page_sizes: dict[int, int] = {}  # by project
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

    def version(self) -> str:
        return str(self.call("GET", "/api/version/").get("release"))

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

    def extent(self, project_id: int, *conditions: Condition) -> Extent:
        page, _ = self._list(project_id, _query(conditions, "-tasks:id"), include="id", page_size=1)
        return Extent(page["total"], page["tasks"][0]["id"] if page["tasks"] else 0)

    def first_id(self, project_id: int) -> int | None:
        page, _ = self._list(project_id, _query([]), include="id", page_size=1)
        return page["tasks"][0]["id"] if page["tasks"] else None

    def tasks(self, project_id: int, ids: Collection[int]) -> list[StudioTask]:
        """Those that still exist, with annotations and predictions. Fetching one by its URL would call /predict."""
        return [task for some in chunks(ids, lambda _: 1, FETCHED_AT_ONCE) for task in self._tasks(project_id, some)]

    def _tasks(self, project_id: int, ids: list[int]) -> list[StudioTask]:
        query = {"selectedItems": {"all": False, "included": ids}}
        page, _ = self._list(project_id, query, fields="all", page_size=len(ids))
        found = [StudioTask.model_validate(task) for task in page["tasks"]]
        cut_short = 0 < len(found) < page["total"]  # by its TASK_API_PAGE_SIZE_MAX
        return found + self.tasks(project_id, set(ids) - {task.id for task in found} if cut_short else ())

    def has_task(self, project_id: int, task_id: int) -> bool:
        """A second opinion, which does not go through the listing."""
        try:
            return self.call("GET", f"/api/tasks/{task_id}/")["project"] == project_id
        except StudioError as error:
            if error.status == 404:
                return False
            raise

    def pages(self, project_id: int, *conditions: Condition) -> Iterator[list[StudioTask]]:
        """In order of id. Each page begins after the last id, so that deletions meanwhile cannot hide a task."""
        last_id = 0
        while True:
            size = self._page_sizes.get(project_id, 100)
            page, length = self._list(
                project_id, _query([id_after(last_id), *conditions]), include=_LISTED, page_size=size
            )
            tasks = [StudioTask.model_validate(task) for task in page["tasks"]]
            if tasks:
                fitting, last_id = 1 + len(tasks) * _PAGE_BYTES // length, tasks[-1].id
                self._page_sizes[project_id] = min(PAGE_TASKS, max(size, 10 * len(tasks)), fitting)
            yield tasks
            if not tasks or len(tasks) >= page["total"]:
                return

    def _list(self, project_id: int, query: dict[str, Any], **params: Any) -> tuple[dict[str, Any], int]:
        """A page of tasks, and its length in bytes."""
        params |= _AS_STORED | {"project": project_id, "query": json.dumps(query)}
        page = self._parse(response := self._send("GET", "/api/tasks/", None, params))
        if not (isinstance(page, dict) and page.keys() >= {"tasks", "total"}):
            raise self._stranger()
        return page, len(response.content)

    def _send(self, method: str, path: str, body: Any, params: dict[str, Any]) -> httpx.Response:
        for attempt in range(self._retries if method == "GET" else 0):
            try:
                return self._send_once(method, path, body, params)
            except StudioError as error:
                if error.status is None or not error.passing or error.retry_after > _LONGEST_NAP:
                    raise
                time.sleep(max(error.retry_after, 0.2 * 2**attempt))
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
            pause = response.headers.get("Retry-After", "")
            raise StudioError(self._explain(response), response.status_code, float(pause) if pause.isdecimal() else 0)
        return response

    def _parse(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise self._stranger() from None

    def _stranger(self) -> StudioError:
        return StudioError(f"{self.url} does not answer as Label Studio does. Check LABEL_STUDIO_URL.")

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
        except ValueError, KeyError, AttributeError:
            detail = response.reason_phrase
        request, plain = response.request, re.sub("<a href.*?backend[.] ", "", str(detail)[:1000])
        return f"Label Studio answered {response.status_code} to {request.method} {request.url.path}: {plain}"


def _query(conditions: Sequence[Condition], order: str = "tasks:id") -> dict[str, Any]:
    return {"ordering": [order], "filters": {"conjunction": "and", "items": conditions}}
