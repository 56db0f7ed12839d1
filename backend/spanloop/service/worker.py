"""The job process. `JobProcess` starts it, and it ends when its standard input closes."""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from sqlalchemy import select
from threadpoolctl import threadpool_limits

from spanloop.errors import SpanloopError
from spanloop.logs import start_logging
from spanloop.service.job_process import worker_lock
from spanloop.service.model_calls import answer
from spanloop.service.project_loop import ProjectLoop
from spanloop.service.removal import sweep
from spanloop.service.reporter import Reporter
from spanloop.service.store import Store
from spanloop.service.tables import Hint, Project
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from spanloop.taggers.features import local_encoder

logger = logging.getLogger("spanloop.worker")

# Hints from other processes, such as `spanloop connect`, come with no wake-up.
_POLL_SECONDS = 2
_SYNCS_A_SWEEP = 10
_HINTS_AT_ONCE = 1000


def run(store: Store, studio: Studio, woken: threading.Event) -> None:
    """Give the projects turns, for ever."""
    loops: dict[int, ProjectLoop] = {}
    next_sweep, reporter = 0.0, Reporter(store)
    while True:
        woken.clear()
        with store.begin() as db:
            projects = db.scalars(select(Project).filter_by(active=True)).all()
        for disconnected in loops.keys() - {project.id for project in projects}:
            loops[disconnected].close()
        loops = {project.id: loops.get(project.id) or ProjectLoop(store, studio, project) for project in projects}
        if next_sweep <= time.monotonic():
            next_sweep = time.monotonic() + _SYNCS_A_SWEEP * store.settings.sync_seconds
            try:
                sweep(store, studio)
            except Exception as error:
                logger.warning("Cannot check for deleted projects. %s", error)
        rest: float = _POLL_SECONDS
        for project_id, loop in loops.items():
            with store.begin() as db:
                hints = db.scalars(select(Hint).filter_by(project_id=project_id).limit(_HINTS_AT_ONCE)).all()
            rest = min(rest, loop.turn(hints))
        reporter.poll((project, loops[project.id].tasks) for project in projects if loops[project.id].resting)
        woken.wait(rest)


def _listen(woken: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 4096):
        woken.set()
    os._exit(0)  # at once: each step is safe to repeat


def _answer_web(connection: Connection, settings: Settings) -> None:
    """In its own thread, so that /predict does not wait for a fit."""
    logger.info("Loading the encoder %s. The first time, it is downloaded.", settings.encoder)
    try:
        local_encoder(settings.encoder)
        logger.info("The encoder is ready.")
    except SpanloopError as error:
        logger.error("%s", error)
    with suppress(EOFError, OSError):
        while True:
            connection.send_bytes(answer(connection.recv_bytes(), settings))


def main() -> None:
    settings, woken = Settings.read(), threading.Event()
    start_logging(settings)
    # The fit's matrix products are too thin to gain from threads, which would spin and crowd out Label Studio.
    threadpool_limits(1, "blas")
    threading.Thread(target=_listen, args=[woken], daemon=True).start()
    threading.Thread(target=_answer_web, args=[Connection(int(sys.argv[1])), settings], daemon=True).start()
    with worker_lock(settings):
        try:
            studio = Studio(settings)
        except SpanloopError as error:
            logger.error("%s Until then, no project can connect.", error)
            threading.Event().wait()
        run(Store(settings), studio, woken)


if __name__ == "__main__":
    main()
