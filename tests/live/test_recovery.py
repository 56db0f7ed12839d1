import shutil

import psutil
import pytest

from benchmarks.stack import Backend
from spanloop.launch.children import free_port
from tests.live.harness import Project, eventually


@pytest.fixture
def own(site, tmp_path):
    """A project on a backend that the test may stop."""
    with Backend(site, tmp_path, sync_seconds=1) as backend:
        yield Project(site, backend).connect()


def test_the_periodic_sync_repairs_lost_webhooks(own):
    for webhook in own.studio.call("GET", "/api/webhooks/", project=own.project_id):
        own.studio.call("DELETE", f"/api/webhooks/{webhook['id']}/")
    kept, unlabelled, deleted = list(own.truth)[:3]
    annotations = [own.answer(task_id) for task_id in (kept, unlabelled, deleted)]
    own.wait(lambda status: status.trained_on == 3)
    own.studio.call("PATCH", f"/api/annotations/{annotations[0]['id']}/", {"result": []})
    own.studio.call("DELETE", f"/api/annotations/{annotations[1]['id']}/")
    own.action("delete_tasks", [deleted])
    status = own.wait(lambda status: status.trained_on == 1 and status.tasks == 79)
    assert own.learned() == {kept: ()}
    assert "no webhook" in str(status.problems)


def test_state_survives_a_restart(own):
    own.label(21)
    before, spans = own.settle(), own.predict("Alice flew to Oslo")[0]["result"]
    own.backend.stop()
    assert own.status().phase == "backend not running"
    own.backend.start()
    assert [region["value"] for region in own.predict("Alice flew to Oslo")[0]["result"]] == [r["value"] for r in spans]
    assert own.hint() == before and before.rounds == 1

    own.backend.stop()
    own.answer(before.queue[0])
    shutil.rmtree(own.backend.settings.model_dir / "vectors")
    shutil.rmtree(own.backend.settings.model_dir / "models")
    own.backend.start()
    own.wait(lambda status: status.trained_on == 22)
    assert own.next_task()["predictions"]


def test_predictions_go_on_while_label_studio_is_out_of_reach(own):
    own.label(2)
    own.backend.stop()
    closed = f"http://127.0.0.1:{free_port()}"
    own.backend.start(LABEL_STUDIO_URL=closed)
    own.submit(task := own.next_task(), [])
    assert task["predictions"]
    status = own.wait(lambda status: closed in str(status.problems) and "LABEL_STUDIO_URL" in str(status.problems))
    assert (status.labelled, status.tasks) == (2, 80)

    own.backend.stop()
    own.backend.start()
    own.wait(lambda status: status.trained_on == 3 and not status.problems)


def test_a_killed_worker_is_replaced_and_none_outlives_the_server(own, spanloop):
    def family():
        return psutil.Process(own.backend.child.process.pid).children(recursive=True)

    web, worker = family()
    assert "libtorch" in str(worker.memory_maps()) and "libtorch" not in str(web.memory_maps())
    second = spanloop("serve", "--port", free_port(), env=own.backend.settings.as_environment(), status=1)
    assert "MODEL_DIR" in second.stderr
    worker.kill()
    own.answer(min(own.truth))
    own.wait(lambda status: status.trained_on == 1 and status.phase == "idle")
    assert own.predict("A text that nobody has encoded")[0]["model_version"] == own.stored.model_version

    processes = family()
    own.backend.stop()
    eventually(lambda: not any(process.is_running() for process in processes))
