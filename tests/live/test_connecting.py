import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from benchmarks.stack import Backend
from spanloop.launch.children import free_port
from spanloop.service.connection import disconnect
from spanloop.service.status import status_of
from spanloop.service.tables import FAILING
from spanloop.studio.client import Studio, StudioError
from spanloop.studio.queue_rows import RETIRED
from spanloop.studio.wiring import SAMPLING, TITLE, settings_of
from tests.corpus import sentences
from tests.live.harness import Project, eventually


def wiring_of(project):
    number = project.project_id
    webhooks = project.studio.call("GET", "/api/webhooks/", project=number)
    return settings_of(project.studio.project(number)), len(project.studio.backends(number)), len(webhooks)


def test_connect_twice_then_disconnect_and_connect_again(site, backend, spanloop):
    project = Project(site, backend, sampling="Uniform sampling", show_collab_predictions=False)
    before, env = wiring_of(project), backend.settings.as_environment()
    for _ in range(2):
        spanloop("connect", "--project", project.project_id, "--backend-url", backend.url, env=env)
    assert wiring_of(project) == ({"sampling": SAMPLING, "model_version": TITLE, "show_collab_predictions": True}, 1, 1)
    project.wait(lambda status: status.phase == "idle")
    project.label(2)
    status = json.loads(spanloop("status", "--project", project.project_id, "--json", env=env).stdout)
    assert (status["labelled"], status["model_version"]) == (2, project.stored.model_version)
    assert sum(status["experts"].values()) == pytest.approx(1)

    on_screen = project.next_task()
    queue = project.settle().queue
    for _ in range(2):
        spanloop("disconnect", "--project", project.project_id, env=env)
    assert wiring_of(project) == before
    rows = [row for task in project.studio.tasks(project.project_id, queue) for row in task.predictions]
    assert len(rows) >= len(queue) and TITLE not in {row.model_version for row in rows}
    project.submit(on_screen, [])
    assert "disconnected" in spanloop("status", "--project", project.project_id, env=env).stdout

    project.connect().wait(lambda status: status.trained_on == 3 and len(status.queue) > 10)
    assert project.next_task()["id"] == project.settle().queue[0]


def test_adding_the_url_is_enough_and_a_later_choice_is_respected(site, backend):
    project = Project(site, backend)
    project.add_backend(extra_params='{"batch": 3}')
    queue = project.wait(lambda status: status.queue and status.phase == "idle").queue
    assert project.stored.previous_settings["sampling"] == "Sequential sampling"
    assert project.next_task()["id"] == queue[0]
    assert len(project.picks()) == 3
    # Only a webhook can bring this one, and it needs the login that the backend put on it.
    project.answer(queue[-1])
    project.wait(lambda status: status.trained_on == 1)

    project.call("PATCH", body={"sampling": "Uniform sampling"})
    project.wait(lambda status: "spanloop connect" in str(status.problems))
    assert project.studio.project(project.project_id).sampling == "Uniform sampling"
    # Each sync makes Label Studio call /setup, which must not ask for the next sync.
    synced = project.settle() and project.stored.synced_until
    time.sleep(2)
    assert project.stored.synced_until == synced


@pytest.mark.parametrize("by", ["connect", "the settings page"])
def test_a_backend_that_label_studio_adds_twice_counts_as_one(site, backend, monkeypatch, by):
    project, request = Project(site, backend, sentences(30)), site.api.http.request
    before = wiring_of(project)

    def repeating(method, path, **more):
        """As Label Studio does when SQLite is busy just after the row is saved."""
        if (method, path) == ("POST", "/api/ml/"):
            request(method, path, **more).raise_for_status()
        return request(method, path, **more)

    monkeypatch.setattr(site.api.http, "request", repeating)
    project.connect() if by == "connect" else project.add_backend()
    status = project.hint()
    assert status.problems == [] and project.next_task()["id"] == status.queue[0]
    assert wiring_of(project)[1] >= 2
    disconnect(backend.store, site.api, project.project_id)
    assert wiring_of(project) == before


def test_two_entries_with_different_params_are_named_and_not_followed_in_turn(site, backend):
    project = Project(site, backend, sentences(30)).connect()
    project.add_backend(TITLE, extra_params='{"batch": 2}')
    status = project.wait(lambda status: status.phase == FAILING, 30)
    assert "different extra params" in status.problems[0]
    project.set_params('{"batch": 3}')
    project.wait(lambda status: status.phase == "idle" and not status.problems)
    assert project.stored.applied_settings["batch"] == 3


def test_disconnect_removes_a_backend_that_a_sync_brings_back(site, backend, monkeypatch):
    project, request, revived = Project(site, backend, []), site.api.http.request, []
    before = wiring_of(project)

    def undoing_once(method, path, **more):
        reply = request(method, path, **more)
        if method == "DELETE" and path.startswith("/api/ml/") and not revived:
            revived.append(project.add_backend(TITLE))
        return reply

    project.connect()
    monkeypatch.setattr(site.api.http, "request", undoing_once)
    disconnect(backend.store, site.api, project.project_id)
    assert revived and wiring_of(project) == before and not project.stored.active


def test_another_model_version_is_left_alone_until_connect(site, backend, spanloop):
    project = Project(site, backend)
    theirs = site.api.call(
        "POST", "/api/predictions/", {"task": min(project.truth), "model_version": "theirs", "result": []}
    )
    project.call("PATCH", body={"model_version": "theirs"})
    before = wiring_of(project)
    project.add_backend()
    status = project.wait(lambda status: "another backend or model version" in str(status.problems))
    assert status.queue == [] and wiring_of(project)[0] == before[0]

    project.connect().wait(lambda status: status.queue and not status.problems)
    spanloop("disconnect", "--project", project.project_id, env=backend.settings.as_environment())
    assert wiring_of(project) == before
    assert site.api.call("GET", f"/api/predictions/{theirs['id']}/")["model_version"] == "theirs"


def test_a_personal_token_works_and_is_never_logged(site, tmp_path):
    token = site.api.call("POST", "/api/token/", {})["token"]
    with Backend(site, tmp_path, label_studio_api_key=token) as backend:
        project = Project(site, backend)
        project.studio = Studio(backend.settings)
        project.connect().label(1)
        # What an expired access token meets: a 401.
        project.studio.http.auth._header = "Bearer expired.access.token"
        project.label(1)
    log = backend.log.read_text()
    assert "model 2" in log
    assert not any(secret in log for secret in (token, "eyJ", "backend-password"))


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"label_studio_api_key": None}, "LABEL_STUDIO_API_KEY"),
        ({"label_studio_api_key": "0" * 40}, "LABEL_STUDIO_API_KEY"),
        ({"label_studio_api_key": "not.a.jwt"}, "LABEL_STUDIO_API_KEY"),
        ({"label_studio_url": f"http://127.0.0.1:{free_port()}"}, "LABEL_STUDIO_URL"),
    ],
    ids=["no token", "wrong legacy token", "wrong personal token", "closed port"],
)
def test_label_studio_shows_which_setting_is_wrong(site, tmp_path, overrides, named):
    with Backend(site, tmp_path, **overrides) as backend, pytest.raises(StudioError, match=named):
        Project(site, backend, []).add_backend()


def test_connect_explains_its_failures(site, backend, spanloop):
    env, project = backend.settings.as_environment(), Project(site, backend, [])
    assert "no project 99999" in spanloop("connect", "--project", 99999, env=env, status=1).stderr
    nowhere = f"http://127.0.0.1:{free_port()}"
    failed = spanloop("connect", "--project", project.project_id, "--backend-url", nowhere, env=env, status=1)
    assert "--backend-url" in failed.stderr and "backend-password" not in failed.stderr and "<a" not in failed.stderr


@pytest.mark.long
def test_connect_waits_for_a_starting_backend_and_works_from_another_folder(site, tmp_path, spanloop):
    backend = Backend(site, tmp_path)
    project = Project(site, backend)
    env = backend.settings.as_environment() | {"MODEL_DIR": str(tmp_path / "elsewhere")}
    with ThreadPoolExecutor() as pool:
        arguments = "connect", "--project", project.project_id, "--backend-url", backend.url
        connecting = pool.submit(spanloop, *arguments, env=env)
        eventually((tmp_path / "elsewhere").exists)
        with backend:
            assert "MODEL_DIR" in connecting.result().stderr
            queue = project.wait(lambda status: status.phase == "idle" and status.queue).queue
            spanloop("disconnect", "--project", project.project_id, env=env)
    rows = [row for task in site.api.tasks(project.project_id, queue) for row in task.predictions]
    assert {row.model_version for row in rows} == {RETIRED}
    assert site.api.project(project.project_id).sampling == "Sequential sampling"


def test_a_project_of_another_label_studio_is_refused(site, backend):
    project = Project(site, backend, [])
    reply = backend.post("/setup", {"project": f"{project.project_id}.{project.created - 5}", "schema": project.config})
    assert reply.status_code == 400 and "LABEL_STUDIO_URL" in reply.json()["error"]
    assert project.stored is None


def test_the_host_in_a_request_is_never_called(site, backend):
    project = Project(site, backend, [])
    with socket.create_server(("127.0.0.1", 0)) as trap:
        body = {"project": f"{project.project_id}.{project.created}", "schema": project.config, "access_token": "x"}
        assert backend.post("/setup", body | {"hostname": f"http://127.0.0.1:{trap.getsockname()[1]}"}).is_success
        project.wait(lambda status: status.problems)
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_create_imports_a_file_once_and_later_its_new_lines(site, backend, spanloop, tmp_path):
    file, env = tmp_path / "notes.jsonl", backend.settings.as_environment()
    file.write_text('{"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "<Place> & co"}]}\n{"text": "Lima"}\n')
    outputs = {spanloop("create", file, "--backend-url", backend.url, env=env).stdout for _ in range(2)}
    file.write_text(file.read_text() + '{"text": "Lima"}\n')
    [output] = outputs | {spanloop("create", file, env=env).stdout}
    stored = backend.store.find(int(output.split()[1]))
    eventually(lambda: (status := status_of(backend.store, stored)).tasks == 3 and status.labelled == 1)
    assert stored.labeling.labels == ("<Place> & co",)


def test_a_page_that_fails_is_asked_for_again(site, backend, monkeypatch):
    project, asked = Project(site, backend, sentences(150)), []

    def failing_once(method, path, **more):
        asked.append(path)
        return (
            httpx.Response(502, request=httpx.Request(method, path))
            if len(asked) == 2
            else request(method, path, **more)
        )

    request = site.api.http.request
    monkeypatch.setattr(site.api.http, "request", failing_once)
    assert [task.id for page in site.api.pages(project.project_id) for task in page] == list(project.truth)
    assert len(asked) == 3
