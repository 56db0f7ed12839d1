"""Keeping the projects' reports fresh, one at a time, in a process that gets only the CPU time nobody else wants."""

import logging
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from sqlalchemy import select

from spanloop.errors import Unavailable
from spanloop.quality.estimate import MIN_TEXTS
from spanloop.service.store import Store
from spanloop.service.tables import Project, StoredReport

logger = logging.getLogger(__name__)

_NICENESS = 19
_RETRY_SECONDS = 600
_REST = 4  # times as long as the last report took


class Reporter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: tuple[Project, float, subprocess.Popen[bytes]] | None = None
        self._due: dict[int, float] = defaultdict(lambda: time.monotonic() + store.settings.report_seconds)
        with store.begin() as db:
            self._tried = dict(db.execute(select(StoredReport.project_id, StoredReport.stamp)).all())

    def poll(self, resting: Iterable[tuple[Project, int]]) -> None:
        """Each project comes with its number of tasks."""
        if self._running and self._running[2].poll() is not None:
            self._collect(*self._running)
        stale = [
            (self._due[project.id], project, stamp)
            for project, tasks in resting
            if self._due[project.id] <= time.monotonic()
            and self._tried.get(project.id) != (stamp := f"{project.model_version} {tasks}")
            and (project.trained_on >= MIN_TEXTS or project.id in self._tried)
        ]
        if stale and not self._running:
            self._begin(*min(stale, key=itemgetter(0))[1:])

    def close(self) -> None:
        """On a busy machine, the process would be slow to notice that we are gone."""
        if running := self._running:
            running[2].kill()

    def _begin(self, project: Project, stamp: str) -> None:
        self._tried[project.id] = stamp
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spanloop.service.report_process", str(project.id), stamp],
                stdin=subprocess.PIPE,
                env=os.environ
                | self._store.settings.as_environment()
                | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        except OSError as error:
            self._fail(project, f"could not start ({error.strerror})")
            return
        self._running = project, time.monotonic(), process
        # From here, so that its imports are covered. Linux shares the CPU by session, and may run out of memory.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
            for name, value in ("oom_score_adj", 1000), ("autogroup", _NICENESS):
                Path(f"/proc/{process.pid}/{name}").write_text(str(value))

    def _collect(self, project: Project, began: float, process: subprocess.Popen[bytes]) -> None:
        now, self._running = time.monotonic(), None
        self._due[project.id] = now + max(self._store.settings.report_seconds, _REST * (now - began))
        with process:
            if process.returncode:
                self._fail(project, f"ended with status {process.returncode}")

    def _fail(self, project: Project, how: str) -> None:
        self._tried[project.id], self._due[project.id] = "", time.monotonic() + _RETRY_SECONDS
        message = f"Its assessment {how}, and is tried again in ten minutes. The backend's log has any details."
        logger.error("Project %d: %s", project.studio_id, message)
        with suppress(Unavailable):  # the cause may be a full disk
            self._store.update(project.id, last_error=message, last_error_at=time.time())
