"""One fault at a time, between the backend and Label Studio or on its disk."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.meters import Proxy, Reply
from benchmarks.stack import Backend
from spanloop.database import open_engine
from spanloop.launch.children import free_port
from tests.corpus import sentences
from tests.live.harness import Project, eventually

TEXT = "Alice flew to Oslo yesterday."


class Faulty(Proxy):
    """In front of Label Studio. A `fault` may give a reply in its place."""

    fault = None

    def answer(self, request):
        return (self.fault and self.fault(request)) or super().answer(request)


@pytest.fixture(scope="module")
def between(site):
    return Faulty(site.port)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A small file system, if we may mount one."""
    folder = tmp_path_factory.mktemp("disk")
    with suppress(OSError):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=50m", "tmpfs", folder], capture_output=True)
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="module")
def taught(site, between, disk, tmp_path_factory):
    given = {"label_studio_url": between.url, "model_dir": disk / "data", "sync_seconds": 2}
    with Backend(site, tmp_path_factory.mktemp("faults"), **given) as backend:
        project = Project(site, backend).connect()
        project.teach(12)
        yield project


@pytest.fixture
def project(taught, between):
    taught.wait(lambda status: status.phase == "idle")
    yield taught
    between.fault = None


def spans_of(project):
    [prediction] = project.predict(TEXT)
    return prediction and [region["value"]["text"] for region in prediction["result"]]


@pytest.mark.parametrize("status", [401, 429, 500, 503])
def test_refusals_are_named_and_waited_out(project, between, status):
    before, asked = project.status(), []
    between.fault = lambda _: asked.append(time.monotonic()) or Reply(status, headers=(("Retry-After", "3"),))
    project.answer_some(1)
    failing = project.wait(lambda now: now.problems)
    assert ("LABEL_STUDIO_API_KEY" if status == 401 else f"answered {status}") in failing.problems[0]
    assert failing.labelled == before.labelled and spans_of(project) == ["Alice", "Oslo"]
    if status == 429:
        eventually(lambda: asked[1:])
        assert asked[1] - asked[0] >= 3
    between.fault = None
    project.wait(lambda now: now.trained_on == before.trained_on + 1 and not now.problems)


@pytest.mark.parametrize("body", [b'{"total": 0, "tasks": []}', b'{"total": 80, "tasks": []}', b"<html>", b"{}", b""])
def test_an_empty_listing_deletes_nothing(project, between, body):
    before = project.status()
    between.fault = lambda request: request.path.startswith("/api/tasks/?") and Reply(200, body)
    after = project.wait(lambda now: now.problems)
    assert "Label Studio" in after.problems[0]
    assert (after.tasks, after.labelled, after.model_version) == (80, before.labelled, before.model_version)
    between.fault = None
    assert project.wait(lambda now: now.phase == "idle" and not now.problems).queue == before.queue


def test_a_project_that_seems_gone_for_a_while_loses_nothing(project, between):
    before, between.fault = project.status(), lambda _: Reply(404)
    eventually(lambda: project.stored.missing_since)
    between.fault = None
    project.next_task()
    after = project.wait(lambda now: now.phase == "idle" and not now.problems)
    assert (after.labelled, after.model_version, after.queue) == (before.labelled, before.model_version, before.queue)


def test_a_change_that_left_no_stamp_is_found(project, site):
    if site.services:
        pytest.skip("it writes in Label Studio's SQLite file")
    project.hint()
    lost = min(project.learned().keys() - set(project.status().queue))
    # As if Label Studio had been restored from a backup, with its clock set back.
    with open_engine(site.folder / "label_studio.sqlite3").begin() as db:
        db.exec_driver_sql("DELETE FROM task_completion WHERE task_id = ?", (lost,))
    eventually(lambda: lost not in project.learned())

    # And then it gives out an id again, for another task.
    moved, other = max(project.learned()), max(project.truth.keys() - project.learned().keys())
    result = json.dumps(project.labeling.read(project.data[other]).result_of(project.truth[other].spans, "moved-"))
    with open_engine(site.folder / "label_studio.sqlite3").begin() as db:
        db.exec_driver_sql("UPDATE task_completion SET task_id=?, result=? WHERE task_id=?", (other, result, moved))
    body = {
        "action": "ANNOTATION_CREATED",
        "project": {"id": project.project_id},
        "annotation": {"id": 1, "task": other},
    }
    project.backend.post("/webhook", body)
    eventually(lambda: other in (learned := project.learned()) and moved not in learned)


@pytest.mark.service
def test_a_damaged_model_is_fitted_again(project):
    before = project.status().model_version
    project.teach(1)  # so that the web process has yet to open it
    file = Path(project.settle().model_folder, "crf.safetensors")
    file.write_bytes(file.read_bytes()[:-64] + b"\x7f" * 64)
    damaged = project.status().model_version
    assert damaged != before and spans_of(project) == []
    project.wait(lambda now: now.model_version != damaged)
    assert spans_of(project) == ["Alice", "Oslo"]


def test_a_damaged_cache_starts_afresh(project):
    if project.backend.settings.database_url:
        pytest.skip("the cache is not a file")
    for file in (project.backend.settings.model_dir / "vectors").iterdir():
        with file.open("r+b") as opened:
            opened.write(b"\x55" * file.stat().st_size)
    [new] = project.add(sentences(1, seed=77))
    trained = project.status().trained_on
    project.answer(new)
    assert project.predict("Nobody has seen this text in Lima.")[0]["model_version"]
    assert not project.wait(lambda now: now.trained_on > trained and now.phase == "idle").problems
    assert "starts afresh" in project.backend.log.read_text()


def test_a_full_disk_loses_nothing(project, disk):
    if not disk.is_mount():
        pytest.skip("only root may mount a small disk")
    before, filler = project.status(), disk / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    try:
        project.answer_some(2)
        eventually(lambda: "No space left" in (log := project.backend.log.read_text()) or "disk is full" in log)
        assert project.next_task() and httpx.get(f"{project.backend.url}/health").is_success
    finally:
        filler.unlink()
    after = project.wait(lambda now: now.trained_on == before.trained_on + 2 and now.phase == "idle")
    assert not after.problems and spans_of(project) == ["Alice", "Oslo"]
    assert "Traceback" not in project.backend.log.read_text()


@pytest.mark.service
def test_the_metrics(project):
    project.predict(TEXT)
    page = httpx.get(f"{project.backend.url}/metrics", auth=project.backend.settings.credentials).text
    found = {
        (sample.name.removeprefix("spanloop_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    status, number = project.status(), str(project.project_id)
    assert found["workers",] == found["database_up",] == 1 and found["request_seconds_count", "/predict", "200"] > 0
    assert found["project_trained_tasks", number] == status.trained_on and found["project_failing", number] == 0
    assert found["project_queued_tasks", number] == len(status.queue)


@pytest.mark.service
def test_a_recreated_label_studio_inherits_nothing(site, project):
    """Its project has the same number, tasks and config, and differs only in when it was made."""
    old, config = project.stored, project.config
    url = site.database_url
    with open_engine(url or site.folder / "label_studio.sqlite3").begin() as db:
        db.exec_driver_sql(f"UPDATE project SET created_at = '2101-01-01 00:00:00' WHERE id = {project.project_id}")
    eventually(lambda: "is not the one that was connected" in (project.backend.store.project(old.id).error or ""))
    project.action("delete_tasks_annotations", project.truth)
    project.action("delete_tasks_predictions", project.truth)
    created = site.api.project(project.project_id).created
    reply = project.backend.post("/setup", {"project": f"{project.project_id}.{created}", "schema": config})
    assert reply.json()["model_version"].endswith("-0") and old.tag not in reply.text
    project.created = created
    assert project.predict(TEXT) == [[]]
    project.connect()
    status = project.wait(lambda now: old.tag not in now.model_version and now.queue)
    assert (status.labelled, status.rounds, status.model_folder, status.tasks > 70) == (0, 0, None, True)
    assert project.backend.store.project(old.id).trained_on == old.trained_on


@pytest.mark.long
def test_without_a_network_the_encoder_is_waited_for(site, tmp_path):
    backend, cache = Backend(site, tmp_path, sync_seconds=2), tmp_path / "hub"
    cache.mkdir()
    try:
        backend.start(HF_ENDPOINT=f"http://127.0.0.1:{free_port()}", HF_HUB_CACHE=str(cache))
        project = Project(site, backend)
        project.add_backend()
        project.answer(min(project.truth))
        eventually(lambda: project.stored)
        status = project.wait(lambda now: "SPANLOOP_ENCODER" in str(now.problems))
        assert status.labelled == 1 and project.next_task()["predictions"] == []
        # Once the files are there, it needs no network.
        name = f"models--{backend.settings.encoder.replace('/', '--')}"
        (cache / name).symlink_to(Path(HF_HUB_CACHE, name))
        assert not project.wait(lambda now: now.trained_on == 1 and now.phase == "idle").problems
    finally:
        backend.stop()
