"""Measuring time and memory."""

import http.client
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil


class TimingProxy:
    """Stands between Label Studio and the backend, and times each call that passes."""

    def __init__(self, backend_port: int) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)
        seconds = self.seconds

        class Handler(BaseHTTPRequestHandler):
            def relay(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                began = time.perf_counter()
                backend = http.client.HTTPConnection("127.0.0.1", backend_port)
                backend.request(self.command, self.path, body, dict(self.headers))
                response = backend.getresponse()
                reply = response.read()
                backend.close()
                seconds[self.path].append(time.perf_counter() - began)
                self.send_response_only(response.status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST = relay

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"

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
