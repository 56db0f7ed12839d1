"""Giving the projects their turns. The embedded job process and `spanloop worker` both run this."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from sqlalchemy import select
from threadpoolctl import threadpool_limits

from spanloop.database import is_postgres
from spanloop.errors import SpanloopError
from spanloop.service.job_process import STOP_SECONDS
from spanloop.service.leases import SWEEP, Leases, SoleWorker
from spanloop.service.project_loop import ProjectLoop, Share, report_failure
from spanloop.service.removal import sweep
from spanloop.service.reporter import Reporter
from spanloop.service.store import Store
from spanloop.service.tables import Hint, Project
from spanloop.studio.client import Studio

logger = logging.getLogger(__name__)

# Hints from other processes, such as `spanloop connect`, come with no wake-up.
_POLL_SECONDS = 1
_SYNCS_A_SWEEP = 10
_HINTS_AT_ONCE = 1000
_URGENT_SECONDS = 3  # the longest that chores and shards are kept waiting


class Worker:
    def __init__(self, store: Store, studio: Studio, share: Share = lambda *_: None) -> None:
        self.store, self.studio, self._share = store, studio, share
        self.loops: dict[int, ProjectLoop] = {}  # the one whose chore has waited longest first
        self.stopping = False
        self._reporter = Reporter(store)
        self._leases = Leases(store) if is_postgres(store.engine) else SoleWorker()
        self._next_sweep, self._trouble = 0.0, ""

    @property
    def busy(self) -> bool:
        return any(loop.busy for loop in self.loops.values())

    def run(self, wait: Callable[[float], object]) -> NoReturn:
        """Until SIGTERM or SIGINT. `wait` takes the most seconds to wait for news."""
        # The fit's matrix products are too thin to gain from threads, which would spin and crowd out Label Studio.
        threadpool_limits(1, "blas")
        for ending in signal.SIGTERM, signal.SIGINT:
            signal.signal(ending, lambda *_: self.stop())
        while not self.stopping:
            wait(self.step())
        self._keep(set())
        logger.info("The worker has stopped.")
        self._exit()

    def stop(self) -> None:
        """After this step. One that takes long is cut short, since each is safe to repeat."""
        self.stopping = True
        threading.Timer(STOP_SECONDS, self._exit).start()

    def _exit(self) -> NoReturn:
        self._reporter.close()
        os._exit(0)  # another thread may be in the encoder

    def step(self) -> float:
        """All that is urgent, and then a moment of one chore. Returns the seconds until there is more to do."""
        try:
            until = time.monotonic() + _URGENT_SECONDS
            while self._give_turns() and time.monotonic() < until and not self.stopping:
                pass
            if waiting := next((key for key, loop in self.loops.items() if loop.busy), None):
                self.loops[waiting] = self.loops.pop(waiting)
                self.loops[waiting].do_chore()
        except (SpanloopError, OSError) as error:  # the database, or its disk
            if str(error) != self._trouble:
                logger.error("The worker is waiting: %s", error)
            self._trouble = str(error)
            return _POLL_SECONDS
        if self._trouble:
            self._trouble = ""
            logger.info("The worker carries on.")
        return min([_POLL_SECONDS, *(loop.rest for loop in self.loops.values())])

    def _give_turns(self) -> bool:
        """Says if anything urgent is left."""
        if self._leases.lost:
            self._keep(set())  # another worker may have moved them on
            self._leases.renew()
        with self.store.begin() as db:
            projects = {project.id: project for project in db.scalars(select(Project).filter_by(active=True))}
            hinted = set(db.scalars(select(Hint.project_id).distinct()))
        held = self._leases.balance(projects, [key for key, loop in self.loops.items() if loop.movable])
        self._keep(held)
        for key in held - {SWEEP} - self.loops.keys():
            try:
                self.loops[key] = ProjectLoop(self.store, self.studio, projects[key], self._share)
            except Exception as error:  # its settings may name a user's code
                report_failure(self.store, projects[key], error)
        if SWEEP in held:
            self._sweep()
        for key, loop in self.loops.items():
            loop.turn(self._hints(key) if key in hinted else [])
        self._reporter.poll((projects[key], loop.tasks) for key, loop in self.loops.items() if loop.resting)
        return any(loop.urgent for loop in self.loops.values())

    def _hints(self, project_id: int) -> Sequence[Hint]:
        with self.store.begin() as db:
            return db.scalars(select(Hint).filter_by(project_id=project_id).limit(_HINTS_AT_ONCE)).all()

    def _keep(self, projects: set[int]) -> None:
        for key in self.loops.keys() - projects:
            self.loops.pop(key).close()

    def _sweep(self) -> None:
        if self._next_sweep <= time.monotonic():
            self._next_sweep = time.monotonic() + _SYNCS_A_SWEEP * self.store.settings.sync_seconds
            try:
                sweep(self.store, self.studio)
            except Exception as error:
                logger.warning("Cannot check for deleted projects. %s", error)
