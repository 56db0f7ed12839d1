"""Running the backend under gunicorn: one threaded web worker, which without Redis starts the job process."""

import logging
import os
import signal
import socket
import sys
from urllib.request import getproxies

from flask import Flask
from gunicorn.app.base import BaseApplication

from spanloop.errors import SpanloopError
from spanloop.learning.learner import check_methods
from spanloop.logs import start_logging
from spanloop.server.app import create_app
from spanloop.server.guard import NEEDS_CREDENTIALS
from spanloop.service.job_process import STOP_SECONDS, check_folder_is_free
from spanloop.service.store import Store
from spanloop.settings import Settings, is_loopback

logger = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, model_class: type | None = None) -> None:
    if not settings.credentials and not is_loopback(host):
        raise SpanloopError(f"Refusing to listen on {host!r}, which other machines may reach. {NEEDS_CREDENTIALS}")
    check_methods(settings)
    check_folder_is_free(settings)
    Store(settings).engine.dispose()  # a database that cannot be opened is reported here, without a traceback
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SpanloopError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Give another --host or --port."
        ) from None
    if sys.platform == "darwin":  # asking it for its proxies can crash a process that was forked, so ask now
        os.environ.update({f"{scheme}_proxy": url for scheme, url in (getproxies() or {"no": "*"}).items()})
    start_logging(settings)
    logger.info("Listening on %s port %d, with data in %s.", host, port, settings.model_dir)
    options = {
        "bind": f"fd://{listener.detach()}",
        "worker_class": "gthread",
        "workers": 1,
        "threads": 32,
        "graceful_timeout": 2 * STOP_SECONDS,
        "loglevel": "warning",
        "control_socket_disable": True,
        # Else Ctrl-C would reach the worker twice, from the terminal and from its master, which can hang it.
        "post_worker_init": lambda _: signal.signal(signal.SIGINT, lambda *_: None),
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return create_app(model_class, settings)

    Server().run()
