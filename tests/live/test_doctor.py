"""Each link is broken on a real Label Studio, and `doctor` must name that link alone."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from benchmarks.stack import Backend
from spanloop.launch import children
from spanloop.launch.children import free_port
from spanloop.launch.logins import ensure_logins
from spanloop.service import doctor
from spanloop.service.store import Store
from spanloop.service.tables import FAILING
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from tests.corpus import sentences
from tests.live.harness import Project

REACH_US, REACH_IT = "Label Studio reaches Spanloop", "Spanloop reaches Label Studio"


@pytest.fixture(scope="module")
def project(site, backend):
    return Project(site, backend, sentences(3)).connect()


def faults(project, backend_url=None, **changes):
    settings = Settings(**project.backend.settings.model_dump() | changes)
    return {check.name: check.fix for check in doctor.examine(settings, project.project_id, backend_url) if check.fix}


def assert_only(found, name, *words):
    assert list(found) == [name]
    assert all(word in found[name] for word in words), found[name]


def wiring_of(studio, number):
    backends = [(one.id, one.url) for one in studio.backends(number)]
    return studio.project(number), backends, studio.call("GET", "/api/webhooks/", project=number)


def test_the_command_passes_a_sound_project_and_changes_nothing(project, spanloop):
    env, before = project.backend.settings.as_environment(), wiring_of(project.studio, project.project_id)
    lines = spanloop("doctor", "--project", project.project_id, env=env).stdout.splitlines()
    assert len(lines) == 14 and all(line.startswith("ok ") for line in lines)
    assert wiring_of(project.studio, project.project_id) == before

    failed = spanloop("doctor", "--json", env=env | {"LABEL_STUDIO_API_KEY": "f00d" * 10}, status=1)
    assert [line["name"] for line in map(json.loads, failed.stdout.splitlines()) if not line["ok"]] == ["token"]
    assert "token" in failed.stderr and "f00d" not in failed.stdout + failed.stderr


def test_our_own_settings(project, tmp_path):
    closed = f"http://localhost:{free_port()}"
    assert_only(faults(project, label_studio_url=closed), REACH_IT, "LABEL_STUDIO_URL", "container")
    assert_only(faults(project, label_studio_url=f"{project.studio.url}/projects/1"), REACH_IT, "LABEL_STUDIO_URL")
    assert_only(faults(project, label_studio_url=None), REACH_IT, "LABEL_STUDIO_URL")
    for token in None, "0" * 40, "not.a.jwt":
        assert_only(faults(project, label_studio_api_key=token), "token", "LABEL_STUDIO_API_KEY")
    assert_only(faults(project, encoder=str(tmp_path)), "encoder", "SPANLOOP_ENCODER")
    assert_only(faults(project, basic_auth_user=None, basic_auth_pass=None), "webhook", "cannot be checked")
    assert_only(faults(project, "http://backend.invalid:9090"), REACH_US, "resolve", "--backend-url")
    elsewhere = faults(project, model_dir=tmp_path / "elsewhere")
    assert list(elsewhere) == ["worker", "backend"] and all("MODEL_DIR" in fix for fix in elsewhere.values())


def test_the_disk(project, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert_only(faults(project, model_dir=tmp_path / "file"), "disk space", "Cannot write", "MODEL_DIR")
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=7 * 10**6))
    assert_only(faults(project), "disk space", "7 MB", "SPANLOOP_DISK_BUDGET")


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"sampling": "Uniform sampling"}, "sampling mode"),
        ({"model_version": ""}, "model version"),
        ({"show_collab_predictions": False}, "model version"),
    ],
)
def test_a_project_setting_is_named_and_connect_mends_it(project, change, name):
    project.call("PATCH", body=change)
    assert_only(faults(project), name, f"spanloop connect --project {project.project_id}")
    assert faults(project.connect()) == {}


@pytest.mark.parametrize(
    ("change", "word"),
    [(None, "none"), ({"is_active": False}, "off"), ({"headers": {"Authorization": "Basic eDp5"}}, "Authorization")],
)
def test_the_webhook(project, change, word):
    [webhook] = project.studio.call("GET", "/api/webhooks/", project=project.project_id)
    project.studio.call("PATCH" if change else "DELETE", f"/api/webhooks/{webhook['id']}/", change)
    assert_only(faults(project), "webhook", word, "spanloop connect")
    assert faults(project.connect()) == {}


def test_a_config_with_nothing_to_tag_and_a_project_that_is_not_connected(site, backend):
    other = Project(site, backend, [])
    assert_only(faults(other), "backend", "spanloop connect")
    other.call("PATCH", body={"label_config": '<View><Text name="t" value="$text"/></View>'})
    assert "nothing to tag" in faults(other)["labeling config"]
    other.call("DELETE")
    assert_only(faults(other), "project", "There is no project")


@pytest.mark.long
def test_a_backend_that_is_down_or_has_another_login(site, tmp_path):
    with Backend(site, tmp_path) as backend:
        project = Project(site, backend, sentences(1)).connect()
    down = faults(project)
    assert list(down) == ["worker", REACH_US] and backend.url in down[REACH_US] and "container" not in down[REACH_US]
    backend.settings = Settings(**backend.settings.model_dump() | {"basic_auth_pass": "changed"})
    backend.store = Store(backend.settings)
    with backend:
        found = faults(project)
        assert "BASIC_AUTH_PASS" in found[REACH_US] and "Authorization" in found["webhook"]
        assert faults(project.connect()) == {}
    with backend.start(LABEL_STUDIO_API_KEY="0" * 40)._running:
        project.wait(lambda status: status.phase == FAILING)
        assert_only(faults(project), "backend", "LABEL_STUDIO_API_KEY")


@contextmanager
def restarted(site, folder, monkeypatch, **environment):
    """A copy of that Label Studio, started with other settings."""
    name = "label_studio.sqlite3"
    with closing(sqlite3.connect(site.folder / name)) as source, closing(sqlite3.connect(folder / name)) as copy:
        source.backup(copy)
    for variable, value in environment.items():
        monkeypatch.setitem(children._STUDIO_ENVIRONMENT, variable, value)
    with children.run_studio(folder, free_port(), ensure_logins(site.folder / "logins.env")) as child:
        child.wait_until_up()
        yield child.url


def test_the_guard_on_backends(site, project, tmp_path, monkeypatch, spanloop):
    with restarted(site, tmp_path, monkeypatch, ML_BLOCK_LOCAL_IP="true") as url:
        found = faults(project, label_studio_url=url)
        env = {"LABEL_STUDIO_URL": url, "LABEL_STUDIO_API_KEY": site.token, "MODEL_DIR": str(tmp_path / "data")}
        refusal = spanloop("create", "--backend-url", project.backend.url, env=env, status=1).stderr
    assert_only(found, "ML_BLOCK_LOCAL_IP", "ML_BLOCK_LOCAL_IP=false", "call any address on your network")
    assert "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false" in refusal


def test_the_guard_on_webhooks_and_a_localhost_that_is_not_ours(site, project, tmp_path, monkeypatch):
    # A dead proxy cuts it off from our loopback, as a container would.
    for variable, value in {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "example.invalid"}.items():
        monkeypatch.setenv(variable, value)
    with restarted(site, tmp_path, monkeypatch, SSRF_PROTECTION_ENABLED="true") as url:
        studio = Studio(Settings(label_studio_url=url, label_studio_api_key=site.token))
        before, found = wiring_of(studio, project.project_id), faults(project, label_studio_url=url)
        assert wiring_of(studio, project.project_id) == before
    assert list(found) == ["SSRF_PROTECTION_ENABLED", REACH_US]
    assert "container" in found[REACH_US] and "--backend-url" in found[REACH_US]
