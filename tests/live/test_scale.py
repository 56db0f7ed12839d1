"""What keeps a large project cheap. benchmarks/scale.py has the figures."""

import time
from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace

import pytest

from benchmarks.meters import Proxy
from spanloop.service import syncing, tidying
from spanloop.service.store import Store
from spanloop.service.tables import Task
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from spanloop.studio.wiring import TITLE
from spanloop.text.spans import Example
from tests.live.harness import Project, eventually


def numbered(count):
    return [Example(f"Note {number} came to Oslo.", ()) for number in range(count)]


class Counting(Proxy):
    listed = 0

    def answer(self, request):
        reply = super().answer(request)
        self.listed += reply.body.count(b"came to Oslo") * ("page_size=1&" not in request.path)
        return reply


@pytest.mark.service
def test_a_sync_samples_the_project_resumes_and_finds_a_deletion_without_listing_all(
    site, backend, tmp_path, monkeypatch
):
    monkeypatch.setattr(syncing, "PAGE_TASKS", 20)
    # The order is seeded by the last task's id, which depends on the tests that ran before.
    monkeypatch.setattr(syncing, "random", SimpleNamespace(Random=lambda _: Random(0)))
    project, proxy = Project(site, backend, numbered(400)), Counting(site.port)
    url = site.services and site.services[0].new_database()
    store = Store(
        Settings(model_dir=tmp_path, database_url=url, label_studio_url=proxy.url, label_studio_api_key=site.token)
    )
    stored, ids = store.add(project.project_id, project.created, project.config), list(project.truth)

    def ours():
        with store.begin() as db:
            return sorted(task_id for (task_id,) in db.query(Task.id))

    def sync():
        proxy.listed = 0
        return syncing.Sync(store, Studio(store.settings), stored).reconcile()

    next(_ for _ in sync() if len(ours()) >= 100)
    assert len(ours()) == 100 and ours()[-1] - ours()[0] > 200
    assert list(sync()) and ours() == ids and proxy.listed == 300

    project.action("delete_tasks", [ids.pop(123)])
    ids += project.add(numbered(1))
    assert list(sync()) and ours() == ids and proxy.listed <= 40


def test_the_first_batch_does_not_wait_for_the_listing(site, backend):
    project = Project(site, backend, numbered(5000))
    project.add_backend(extra_params='{"tagger": "crfsuite", "strategy": "random", "batch": 2, "preset": "paper"}')
    eventually(lambda: project.stored)
    assert project.wait(lambda status: status.queue).tasks < 5000
    project.wait(lambda status: status.tasks == 5000 and status.phase == "idle")
    project.call("DELETE")


@pytest.mark.service
def test_stale_predictions_go_and_those_that_may_be_on_screen_stay(project):
    store, studio = project.backend.store, project.studio

    def versions(task):
        return sorted(row.model_version for row in studio.tasks(project.project_id, [task["id"]])[0].predictions)

    def version_of(task):
        return task["predictions"][0]["model_version"]

    def tidy():
        time.sleep(0.01)
        list(tidying.tidy(store, studio, project.stored, datetime.now(UTC)))

    def reopened():
        project.teach(1)
        return project.next_task()

    project.teach(1)
    _, done = reopened(), reopened()
    studio.call("POST", "/api/predictions/", {"task": done["id"], "model_version": "the user's", "result": []})
    annotation = project.submit(done, [])
    project.settle()
    first, second, on_screen = reopened(), reopened(), reopened()
    project.teach(1)
    before = versions(done), versions(first)
    assert (len(before[0]), before[1]) == (4, sorted([TITLE, *map(version_of, [first, second, on_screen])]))

    tidy()  # they may have been on screen a moment ago
    assert (versions(done), versions(first)) == before
    tidy()  # as if a day later
    assert versions(done) == [version_of(done), "the user's"]
    assert versions(first) == [TITLE, version_of(on_screen)]
    assert studio.call("GET", f"/api/annotations/{annotation['id']}/") == annotation
    assert project.submit(on_screen, [])["parent_prediction"]
