"""Faults at random moments, while somebody labels."""

import random
import threading
import time
from contextlib import suppress

import psutil

from benchmarks.meters import Proxy, Reply
from benchmarks.services import kill_family
from spanloop.errors import SpanloopError
from spanloop.text.metrics import count_edits


class Webhooks(Proxy):
    """Between Label Studio and the backend. Each `fault` that is asked for befalls the next webhook."""

    def __init__(self, port):
        self.fault, self._held = None, None
        super().__init__(port)

    def answer(self, request):
        if request.path != "/webhook":
            return super().answer(request)
        (fault, self.fault), (held, self._held) = (self.fault, None), (self._held, None)
        if fault == "reorder":
            self._held = request
        elif fault != "drop":
            for _ in range(3 if fault == "repeat" else 1):
                super().answer(request)
        if held:
            super().answer(held)
        return Reply(200)


class Labeller(threading.Thread):
    """Labels, skips, corrects and deletes, and tries again when a server is down. It notes what was on screen."""

    def __init__(self, project, seed):
        super().__init__()
        self._project, self._rng, self.stopping = project, random.Random(seed), False
        self.shown, self._saved, self.acts = {}, {}, 0

    def run(self):
        while not self.stopping:
            with suppress(SpanloopError):
                self._rng.choices([self._label, self._correct, self._delete], [8, 1, 1])[0]()
                self.acts += 1
            time.sleep(0.5)

    def edits(self, task_id, spans):
        return count_edits(self.shown[task_id], spans)

    def _label(self):
        task = self._project.next_task()
        # A task that is served again may have an answer that was saved just before Label Studio was killed.
        again = task["id"] in self.shown
        self.shown[task["id"]] = self._project.shown(task) if task["predictions"] and not again else None
        spans, skipped = list(self._project.truth[task["id"]].spans), self._rng.random() < 0.1
        self._saved[task["id"]] = self._project.submit(task, spans, was_cancelled=skipped)["id"]

    def _correct(self):
        if self._saved:
            annotation = self._saved[self._rng.choice(list(self._saved))]
            self._project.studio.call("PATCH", f"/api/annotations/{annotation}/", {"result": []})

    def _delete(self):
        if self._saved:
            annotation = self._saved.pop(self._rng.choice(list(self._saved)))
            self._project.studio.call("DELETE", f"/api/annotations/{annotation}/")


class Chaos:
    """It starts again what it kills, as Compose or systemd would, unless that is the backend's own job."""

    def __init__(self, site, backend, webhooks, seed):
        self._site, self._backend, self._webhooks, self.rng = site, backend, webhooks, random.Random(seed)
        # With how often each is drawn.
        self.faults = {
            "drop a webhook": (lambda: self._webhook("drop"), 3),
            "repeat a webhook": (lambda: self._webhook("repeat"), 3),
            "reorder two webhooks": (lambda: self._webhook("reorder"), 3),
            "kill the server": (self._kill_server, 2),
            "kill a worker": (self._kill_worker, 3),
            "kill Label Studio": (lambda: self._restart(site), 1),
        }
        if site.services:
            postgres, redis = site.services
            self.faults["kill PostgreSQL"] = lambda: self._restart(postgres), 2
            self.faults["kill Redis"] = lambda: self._restart(redis), 2

    def plan(self, more):
        """One of each, and that many more."""
        names = [
            *self.faults,
            *self.rng.choices(list(self.faults), [often for _, often in self.faults.values()], k=more),
        ]
        return self.rng.sample(names, len(names))

    def _webhook(self, fault):
        self._webhooks.fault, deadline = fault, time.monotonic() + 60
        while self._webhooks.fault:
            assert time.monotonic() < deadline, "no webhook came"
            time.sleep(0.02)

    def _restart(self, service):
        service.kill()
        time.sleep(self.rng.random())
        service.start()

    def _kill_server(self):
        server = self._backend.child.process
        kill_family(server.pid)
        server.wait()
        self._backend.start_server()

    def _kill_worker(self):
        if workers := self._backend.workers:
            worker = workers.pop(self.rng.randrange(len(workers)))
            worker.kill()
            worker.wait()
            self._backend.add_worker()
            return
        while not (found := self._embedded_workers()):
            time.sleep(0.1)
        found[0].kill()

    def _embedded_workers(self):
        with suppress(psutil.Error):
            family = psutil.Process(self._backend.child.process.pid).children(recursive=True)
            return [process for process in family if "spanloop.service.embedded" in process.cmdline()]
