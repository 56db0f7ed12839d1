"""A real Label Studio and a real backend in either set-up, which can be stopped, killed and started again."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from benchmarks.services import Postgres, Redis, kill_family
from spanloop.launch.children import free_port, run_child, run_studio
from spanloop.launch.logins import ensure_logins
from spanloop.service.store import Store
from spanloop.settings import Settings
from spanloop.studio.client import Studio

SPANLOOP = "-m", "spanloop.cli.main"
STUDIO_PYTHON = os.environ.get("STUDIO_PYTHON")


class Site:
    """Label Studio. Given the services, it keeps its data in PostgreSQL, and its backends have workers."""

    def __init__(self, folder: Path, services: tuple[Postgres, Redis] | None = None, **environment: str) -> None:
        self.folder, self.services, self.port = folder, services, free_port()
        self._environment = (logins := ensure_logins(folder / "logins.env")) | environment
        self.database_url = services and services[0].new_database()
        if self.database_url:
            url = urlsplit(self.database_url)
            place = {"HOST": url.hostname, "PORT": url.port, "NAME": url.path[1:], "PASSWORD": url.password}
            self._environment |= {"DJANGO_DB": "postgresql"} | {f"POSTGRE_{key}": str(place[key]) for key in place}
        self.url, self.token = f"http://127.0.0.1:{self.port}", logins["LABEL_STUDIO_API_KEY"]
        self.login = logins["LABEL_STUDIO_USERNAME"], logins["LABEL_STUDIO_PASSWORD"]
        self.api = Studio(Settings(label_studio_url=self.url, label_studio_api_key=self.token))
        self._running = ExitStack()

    def start(self):
        self.child = self._running.enter_context(run_studio(self.folder, self.port, self._environment, STUDIO_PYTHON))
        self.child.wait_until_up()
        return self

    def stop(self, *_) -> None:
        self._running.close()

    __enter__, __exit__ = start, stop

    def join(self, number: int) -> Studio:
        """A new user, by the organization's invitation."""
        invitation = "/user/signup/?" + self.api.call("GET", "/api/invite")["invite_url"].partition("?")[2]
        with httpx.Client(base_url=self.url, trust_env=False) as browser:
            browser.get(invitation)
            form = {"email": f"annotator{number}@example.com", "password": "long-enough-1"}
            browser.post(invitation, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
            token = browser.get("/api/current-user/token").raise_for_status().json()["token"]
        return Studio(Settings(label_studio_url=self.url, label_studio_api_key=token))

    def kill(self) -> None:
        kill_family(self.child.process.pid)
        self.stop()


class Backend:
    """A server with credentials, and its `workers` if the site has services."""

    def __init__(self, site: Site, folder: Path, command=(*SPANLOOP, "serve"), workers: int = 1, **overrides) -> None:
        given = {"label_studio_url": site.url, "label_studio_api_key": site.token, "model_dir": folder / "data"}
        given |= {"basic_auth_user": "user", "basic_auth_pass": "backend-password", "log_level": "DEBUG"}
        given |= {"report_seconds": 3600}
        if site.services:
            given |= {"database_url": site.services[0].new_database(), "redis_url": site.services[1].new_database()}
        self.settings = Settings(**given | overrides)
        self.command, self.port, self.log = command, free_port(), folder / "backend.log"
        self.url, self.store = f"http://127.0.0.1:{self.port}", Store(self.settings)
        self.workers: list[subprocess.Popen] = []
        self._worker_count, self._running = workers if self.settings.redis_url else 0, ExitStack()

    def start(self, **environment: str):
        self._environment = os.environ | self.settings.as_environment() | environment
        for _ in range(self._worker_count):
            self.add_worker()
        self.start_server()
        return self

    def start_server(self) -> None:
        command = [sys.executable, *self.command, "--port", str(self.port)]
        self.child = self._running.enter_context(run_child("backend", command, self.port, self._environment, self.log))
        self.child.wait_until_up()

    def add_worker(self) -> None:
        with self.log.open("ab") as log:
            command = [sys.executable, *SPANLOOP, "worker"]
            self.workers.append(subprocess.Popen(command, env=self._environment, stdout=log, stderr=log))

    def stop(self, *_) -> None:
        for worker in self.workers:
            worker.terminate()
        self._running.close()
        while self.workers:
            self.workers.pop().wait(10)
        self.store.engine.dispose()

    __enter__, __exit__ = start, stop

    @property
    def pids(self) -> list[int]:
        """Of the processes that all others descend from."""
        return [self.child.process.pid, *(worker.pid for worker in self.workers)]

    def post(self, path: str, body) -> httpx.Response:
        return httpx.post(self.url + path, json=body, auth=self.settings.credentials, timeout=100)
