"""Texts that a task gives by address. They come from Label Studio's files or the operator's hosts, and nowhere else."""

import re
import time
from functools import cache
from urllib.parse import quote

import httpx

from spanloop.errors import SpanloopError
from spanloop.settings import Settings, is_loopback
from spanloop.studio.client import Studio
from spanloop.text.spans import MAX_TEXT_LENGTH

# The token opens all of Label Studio's API, so a task may name only its files.
_STUDIO_FILE = re.compile(r"/data/upload/\d+/[^/\\]+|/data/local-files/?|/storage-data/uploaded/?")
_MAX_BYTES = 4 * MAX_TEXT_LENGTH
_PATIENCE_SECONDS = 10
_MAX_REDIRECTS = 3


class TextFiles:
    def __init__(self, settings: Settings, studio: Studio) -> None:
        self._studio, self._base = studio, httpx.URL(studio.url)
        self._hosts = {
            host.split("://")[-1].strip("/") for host in re.findall(r"[^\s,;]+", settings.text_hosts.lower())
        }
        self._silent: set[bytes] = set()  # so that a host that is down is waited for once, and not for each task

    def fetch(self, address: str) -> str:
        """UTF-8 with its own line ends, as a browser reads it. Errors name only the host: a query may be secret."""
        try:
            url = httpx.URL(address.strip())
        except httpx.InvalidURL, ValueError:
            raise SpanloopError("Its text must be given by an address, since the config says valueType=url.") from None
        ours = (url.scheme, url.netloc) in (("", b""), (self._base.scheme, self._base.netloc))
        path = url.path.removeprefix(self._base.path.rstrip("/"))
        # An upload's name is unique, and it may be listed under another of Label Studio's own names.
        ours |= path.startswith("/data/upload/") and not self._is_listed(url)
        if ours and _STUDIO_FILE.fullmatch(path) and not path.endswith("/.."):
            return self._read(self._studio.http, httpx.URL(path=quote(path), query=url.query or None), self._base)
        return self._from_listed_host(url, _MAX_REDIRECTS)

    def _is_listed(self, url: httpx.URL) -> bool:
        usual_port = url.port is None and url.host in self._hosts
        return url.scheme in ("http", "https") and (usual_port or url.netloc.decode() in self._hosts)

    def _from_listed_host(self, url: httpx.URL, redirects: int) -> str:
        if url.scheme not in ("http", "https"):
            raise SpanloopError("Its address must be that of a file in Label Studio, or begin with http or https.")
        if not self._is_listed(url):
            raise SpanloopError(
                f"Its text is on {url.netloc.decode()[:100]}. To allow that, add it to SPANLOOP_TEXT_HOSTS."
            )
        with httpx.Client(verify=_certificates(), trust_env=not is_loopback(url.host)) as client:
            return self._read(client, url, url, redirects)

    def _read(self, client: httpx.Client, url: httpx.URL, host: httpx.URL, redirects: int = _MAX_REDIRECTS) -> str:
        name, deadline, content = host.netloc.decode(), time.monotonic() + 6 * _PATIENCE_SECONDS, bytearray()
        unanswered = SpanloopError(f"Its text is on {name}, which does not answer. It will be tried again.")
        if host.netloc in self._silent:
            raise unanswered
        try:
            # Uncompressed, so that the limit holds for what is in memory.
            with client.stream("GET", url, headers={"Accept-Encoding": "identity"}, timeout=_PATIENCE_SECONDS) as reply:
                if reply.next_request and redirects:
                    return self._from_listed_host(reply.next_request.url, redirects - 1)
                if not reply.is_success:
                    raise SpanloopError(
                        f"Its text is on {name}, which answered {reply.status_code}. It will be tried again."
                    )
                for chunk in reply.iter_bytes():
                    content += chunk
                    if len(content) > _MAX_BYTES or time.monotonic() > deadline:
                        raise SpanloopError(
                            f"Its text on {name} takes over {_MAX_BYTES:,} bytes or a minute. Split it."
                        )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if isinstance(error, httpx.TimeoutException):
                self._silent.add(host.netloc)
            raise unanswered from None
        return content.decode("utf-8-sig", "replace")


# Loading them takes 20 ms.
_certificates = cache(httpx.create_ssl_context)
