"""Keeping the projects' reports fresh, one at a time, in a process that gets only the CPU time nobody else wants."""

import logging
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from spanloop.quality.estimate import MIN_TEXTS
from spanloop.service.store import Store
from spanloop.service.tables import Project, StoredReport

logger = logging.getLogger(__name__)

_NICENESS = 19
_REST = 4  # times as long as the last report took


class Reporter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: tuple[Project, float, subprocess.Popen[bytes]] | None = None
        self._due: dict[int, float] = defaultdict(lambda: time.monotonic() + store.settings.report_seconds)
        with store.begin() as db:
            self._tried = dict(db.execute(select(StoredReport.project_id, StoredReport.model_version)).all())

    def poll(self, resting: Sequence[Project]) -> None:
        if self._running and self._running[2].poll() is not None:
            self._collect(*self._running)
        stale = [
            project
            for project in resting
            if self._due[project.id] <= time.monotonic()
            and self._tried.get(project.id) != project.model_version
            and (project.trained_on >= MIN_TEXTS or project.id in self._tried)
        ]
        if stale and not self._running:
            self._begin(min(stale, key=lambda project: self._due[project.id]))

    def _begin(self, project: Project) -> None:
        self._tried[project.id] = project.model_version
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spanloop.service.report_process", str(project.id)],
                stdin=subprocess.PIPE,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        except OSError as error:
            logger.error("Project %d: cannot start its assessment. %s", project.studio_id, error)
            return
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)  # from here, so that its imports are covered
        self._running = project, time.monotonic(), process

    def _collect(self, project: Project, began: float, process: subprocess.Popen[bytes]) -> None:
        now, self._running = time.monotonic(), None
        self._due[project.id] = now + max(self._store.settings.report_seconds, _REST * (now - began))
        with process:
            if process.returncode:
                message = f"Its assessment ended with status {process.returncode}; the backend's log has any details."
                logger.error("Project %d: %s", project.studio_id, message)
                self._store.update(project.id, last_error=message, last_error_at=time.time())
