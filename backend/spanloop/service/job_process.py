"""The web process's handle on the job process, which does all the training and holds the only encoder."""

import atexit
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from filelock import BaseFileLock, FileLock, Timeout

from spanloop.errors import SpanloopError, Unavailable
from spanloop.settings import Settings

logger = logging.getLogger(__name__)

STOP_SECONDS = 3  # for a worker to finish its step
_RESTART_SECONDS = 1


def worker_lock(settings: Settings) -> BaseFileLock:
    return FileLock(settings.folder("state") / "worker.lock")


def worker_is_embedded(settings: Settings, patience: float = 0) -> bool:
    try:
        with worker_lock(settings).acquire(timeout=patience):
            return False
    except Timeout:
        return True


def check_folder_is_free(settings: Settings) -> None:
    # The worker of a server that was just killed takes a moment to end.
    if worker_is_embedded(settings, patience=STOP_SECONDS + 2):
        raise SpanloopError(f"Another Spanloop is using {settings.model_dir}. Stop it, or set another MODEL_DIR.")


class JobProcess:
    """Starts the worker, and starts it again if it dies."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._stopped = settings, False
        self._asking = threading.Lock()
        self._spawn()
        threading.Thread(target=self._watch, daemon=True).start()
        atexit.register(self.stop)

    def wake(self, project_id: int) -> None:
        assert self._process.stdin
        with suppress(OSError):  # a worker that is starting reads the hints anyway
            os.write(self._process.stdin.fileno(), b"!")

    def stop(self) -> None:
        self._stopped = True
        self._process.terminate()
        self.wake(0)
        self._process.wait()

    def ask(self, project_id: int | None, request: bytes) -> bytes:
        with self._asking:
            connection = self._connection
            try:
                connection.send_bytes(request)
                return connection.recv_bytes()
            except EOFError, OSError:
                raise Unavailable("The worker is restarting. Try again in a moment.") from None

    def _spawn(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spanloop.service.embedded", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | self._settings.as_environment(),
                start_new_session=True,  # Ctrl-C is for the parent, which then stops it
            )
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)

    def _watch(self) -> None:
        while True:
            status = self._process.wait()
            time.sleep(_RESTART_SECONDS)
            if self._stopped:
                return
            logger.error("The worker ended with status %d. Starting another.", status)
            self._spawn()
