import shutil

import psutil
import pytest

from benchmarks.stack import Backend
from spanloop.launch.children import free_port
from tests.live.harness import Project, eventually

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def own_backend(site, tmp_path_factory):
    """One that a test may stop."""
    with Backend(site, tmp_path_factory.mktemp("own"), sync_seconds=2, batch=5) as backend:
        yield backend


@pytest.fixture
def own(site, own_backend):
    yield (project := Project(site, own_backend).connect())
    project.call("DELETE")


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


def test_state_survives_a_restart_and_a_restore(own, spanloop, tmp_path):
    own.label(11)
    backend, env = own.backend, own.backend.settings.as_environment()
    before, spans = own.settle(), own.predict("Alice flew to Oslo")[0]["result"]
    spanloop("backup", tmp_path / "backup", env=env)
    backend.stop()
    assert own.status().phase in ("backend not running", "no worker running")

    # All is lost but the backup.
    shutil.rmtree(backend.settings.model_dir)
    if backend.settings.database_url:
        with backend.store.engine.begin() as db:
            db.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    backend.store.engine.dispose()
    assert "restored" in spanloop("restore", tmp_path / "backup", env=env).stdout
    backend.start()
    assert [region["value"] for region in own.predict("Alice flew to Oslo")[0]["result"]] == [r["value"] for r in spans]
    assert own.hint() == before and before.rounds == 1

    backend.stop()
    own.answer(before.queue[0])
    shutil.rmtree(backend.settings.model_dir / "models")
    backend.start()
    own.wait(lambda status: status.trained_on == 12)
    assert own.next_task()["predictions"]


@pytest.mark.long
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
    if own.backend.workers:
        pytest.skip("only the embedded worker is the server's to replace")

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
    assert own.backend.child.process.returncode == 0 and own.backend.log.read_text().endswith("has stopped.\n")
