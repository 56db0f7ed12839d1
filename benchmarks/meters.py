"""Measuring time and memory."""

import http.client
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import psutil


class Request(NamedTuple):
    method: str
    path: str
    body: bytes
    headers: dict[str, str]


class Reply(NamedTuple):
    status: int
    body: bytes = b"{}"
    headers: tuple[tuple[str, str], ...] = ()


class Proxy:
    """In front of a server on loopback. A subclass decides how to `answer`."""

    def __init__(self, port: int) -> None:
        self._port, proxy = port, self

        class Handler(BaseHTTPRequestHandler):
            def relay(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = proxy.answer(Request(self.command, self.path, body, dict(self.headers)))
                with suppress(OSError):
                    self.send_response_only(reply.status)
                    for header in ("Content-Type", "application/json"), *reply.headers:
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply.body)

            do_GET = do_POST = do_PATCH = do_DELETE = relay

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"

    def answer(self, request: Request) -> Reply:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
                connection.request(*request)
                response = connection.getresponse()
                return Reply(response.status, response.read())
        except OSError, http.client.HTTPException:
            return Reply(502)


class TimingProxy(Proxy):
    """Stands between Label Studio and the backend, and times each call that passes."""

    def __init__(self, port: int) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.failures = 0
        super().__init__(port)

    def answer(self, request: Request) -> Reply:
        began, reply = time.perf_counter(), super().answer(request)
        self.seconds[request.path].append(time.perf_counter() - began)
        self.failures += reply.status != 200
        return reply

    @property
    def total(self) -> float:
        return sum(map(sum, self.seconds.values()))


class PeakMemory:
    """The most resident memory that a process and its descendants held together, sampled ten times a second."""

    def __init__(self, pid: int) -> None:
        self.bytes = 0
        threading.Thread(target=self._watch, args=[psutil.Process(pid)], daemon=True).start()

    def _watch(self, root: psutil.Process) -> None:
        family: list[psutil.Process] = []
        while root.is_running():
            with suppress(psutil.Error):
                family = [root, *root.children(recursive=True)]
                for _ in range(10):
                    self.bytes = max(self.bytes, sum(process.memory_info().rss for process in family))
                    time.sleep(0.1)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
