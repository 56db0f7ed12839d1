"""The job process of a backend without Redis. `JobProcess` starts it, and it ends when its standard input closes."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from spanloop.errors import SpanloopError
from spanloop.logs import start_logging
from spanloop.service.job_process import STOP_SECONDS, worker_lock
from spanloop.service.model_calls import answer, load_encoder
from spanloop.service.store import Store
from spanloop.service.worker import Worker
from spanloop.settings import Settings
from spanloop.studio.client import Studio

logger = logging.getLogger("spanloop.worker")


def _listen(woken: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 4096):
        woken.set()
    os.kill(os.getpid(), signal.SIGTERM)
    woken.set()
    time.sleep(STOP_SECONDS)
    os._exit(0)


def _answer_web(connection: Connection, settings: Settings) -> None:
    """In its own thread, so that /predict does not wait for a fit."""
    load_encoder(settings)
    with suppress(EOFError, OSError):
        while True:
            connection.send_bytes(answer(connection.recv_bytes(), settings))


def main() -> None:
    settings, woken = Settings.read(), threading.Event()
    start_logging(settings)
    threading.Thread(target=_listen, args=[woken], daemon=True).start()
    threading.Thread(target=_answer_web, args=[Connection(int(sys.argv[1])), settings], daemon=True).start()

    def wait(seconds: float) -> None:
        woken.wait(seconds)
        woken.clear()

    with worker_lock(settings):
        try:
            studio = Studio(settings)
        except SpanloopError as error:
            logger.error("%s Until then, no project can connect.", error)
            threading.Event().wait()
        while True:
            try:
                Worker(Store(settings), studio).run(wait)
            except (SpanloopError, OSError) as error:
                logger.error("The worker cannot start yet: %s", error)
                time.sleep(STOP_SECONDS)


if __name__ == "__main__":
    main()
