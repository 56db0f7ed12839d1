"""`spanloop start`: Label Studio, the backend and a connected project, until interrupted."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from spanloop.errors import SpanloopError
from spanloop.launch.children import Child, free_port, run_backend, run_studio
from spanloop.launch.logins import ensure_logins, remember_address, with_local_studio
from spanloop.launch.new_project import ProjectPlan, ensure_project
from spanloop.learning.learner import check_methods
from spanloop.service.connection import connect
from spanloop.service.job_process import check_folder_is_free
from spanloop.service.status import status_of
from spanloop.service.store import Store
from spanloop.service.tables import FAILING, IDLE
from spanloop.settings import STUDIO_FOLDER, Settings
from spanloop.studio.client import Studio

Say = Callable[[str], None]

_POLL_SECONDS = 0.3
_PATIENCE_SECONDS = 10  # with a worker that fails again and again


def start(settings: Settings, plan: ProjectPlan, ports: tuple[int, int], say: Say, announce: Say) -> None:
    """`ports` are those preferred for Label Studio and the backend. `say` tells of progress, `announce` the login."""
    check_methods(settings)
    check_folder_is_free(settings)
    folder = settings.folder(STUDIO_FOLDER)
    resuming = any(folder.iterdir())
    logins = ensure_logins(folder / "logins.env")
    studio_port, backend_port = map(free_port, ports)
    if backend_port == studio_port:
        backend_port = free_port()
    remember_address(settings, f"http://127.0.0.1:{studio_port}")
    # A line for each refit would scroll the login away.
    quiet = {} if "log_level" in settings.model_fields_set else {"log_level": "WARNING"}
    unnamed = dict.fromkeys(["label_studio_url", "label_studio_api_key"])
    settings = with_local_studio(settings.model_copy(update=unnamed | quiet))
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as running:
        say("Starting Label Studio." if resuming else f"Setting up Label Studio, and fetching {settings.encoder}.")
        studio_child = running.enter_context(run_studio(folder, studio_port, logins))
        # The first time, the encoder downloads meanwhile. Later, the backend would only complain of the wait.
        if resuming:
            studio_child.wait_until_up()
        backend = running.enter_context(run_backend(settings, backend_port))
        studio_child.wait_until_up()
        store, studio = Store(settings), Studio(settings)
        studio_id = ensure_project(studio, plan, say)
        backend.wait_until_up()
        _follow_backend(store, studio, backend.url)
        if notice := connect(store, studio, studio_id, backend.url):
            say(notice)
        _wait_for_queue(store, studio_id, [studio_child, backend], say)
        announce(
            f"\nSpanloop is ready. Log in at the address and click Label All Tasks. Ctrl-C stops it.\n\n"
            f"  Dashboard: {backend.url}/projects/{studio_id}\n"
            f"  Address:   {studio_child.url}/projects/{studio_id}/data\n"
            f"  Email:     {logins['LABEL_STUDIO_USERNAME']}\n"
            f"  Password:  {logins['LABEL_STUDIO_PASSWORD']}\n"
        )
        while True:
            time.sleep(1)
            studio_child.check()
            backend.check()


def _follow_backend(store: Store, studio: Studio, url: str) -> None:
    """The backend's port may not be last time's, which the earlier projects still call."""
    for remote in studio.projects():
        project = store.find(remote.id, remote.created)
        if project and any(old.id == project.backend_id and old.url != url for old in studio.backends(remote.id)):
            connect(store, studio, remote.id, url)


def _wait_for_queue(store: Store, studio_id: int, children: Sequence[Child], say: Say) -> None:
    say("Choosing the first tasks.")
    failing = 0.0
    while project := store.find(studio_id):
        if project.phase == IDLE or len(status_of(store, project).queue) >= store.settings.batch:
            return
        failing += _POLL_SECONDS * (project.phase == FAILING)
        if failing > _PATIENCE_SECONDS and project.error:
            raise SpanloopError(project.error)
        for child in children:
            child.check()
        time.sleep(_POLL_SECONDS)
