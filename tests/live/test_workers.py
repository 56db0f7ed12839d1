"""Several workers and servers on one database."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import rq
from rq.serializers import JSONSerializer

from benchmarks.stack import Backend
from spanloop.service.fleet.queues import Queues
from spanloop.service.leases import _PROJECTS
from spanloop.text.spans import Example
from tests.corpus import sentences
from tests.live.harness import Project, eventually

pytestmark = pytest.mark.workers


@pytest.fixture(scope="module")
def fleet(site, tmp_path_factory):
    with Backend(site, tmp_path_factory.mktemp("fleet"), workers=2, sync_seconds=3600) as backend:
        eventually(lambda: backend.log.read_text().count("The encoder is ready") == 2)
        yield backend


def work_done(backend):
    """Each worker's jobs, as RQ counts them."""
    workers = rq.Worker.all(Queues(backend.settings).redis, serializer=JSONSerializer)
    return {worker.pid: worker.successful_job_count for worker in workers}


def long_texts(count):
    return [Example(f"{number}. {one.text} " * 12, ()) for number, one in enumerate(sentences(count, seed=5))]


def test_encoding_and_bulk_prelabelling_are_shared_and_rounds_go_first(site, fleet, spanloop):
    before = eventually(lambda: len(done := work_done(fleet)) == 2 and done)
    project = Project(site, fleet, long_texts(80)).connect()
    assert all(work_done(fleet)[pid] > jobs for pid, jobs in before.items())

    project.teach(1)
    project.add(long_texts(600)[80:])
    env = fleet.settings.as_environment()
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(spanloop, "prelabel", "--project", project.project_id, env=env)
        waiting = Queues(fleet.settings).of("prelabel", project.stored.id)
        eventually(lambda: waiting.started_job_registry.count == 2)
        project.teach(1)
        assert not command.done()
        fleet.workers[0].terminate()
        assert fleet.workers.pop(0).wait(10) == 0
        fleet.add_worker()
        assert "Pre-labelled 59" in command.result().stdout
    rows = site.api.call("GET", "/api/predictions/", project=project.project_id)
    bulk = Counter(row["task"] for row in rows if row["model_version"].endswith("-bulk"))
    assert set(bulk.values()) == {1} and bulk.keys() >= project.truth.keys() - project.learned().keys()
    project.call("DELETE")


def test_any_server_answers_and_the_projects_are_shared_out(site, fleet, tmp_path):
    projects = [Project(site, fleet, sentences(30)).connect() for _ in range(2)]
    projects[0].teach(2)
    # On another machine, the shared folder may have another path.
    (tmp_path / "mounted").symlink_to(fleet.settings.model_dir)
    shared = {name: getattr(fleet.settings, name) for name in ("database_url", "redis_url")}
    with Backend(site, tmp_path, workers=0, model_dir=tmp_path / "mounted", **shared) as second:
        assert len(psutil.Process(second.child.process.pid).children(recursive=True)) == 1
        [expected], projects[0].backend = projects[0].predict("Nobody flew to Lima with Bob."), second
        [found] = projects[0].predict("Nobody flew to Lima with Bob.")
        assert (found["model_version"], found["score"]) == (expected["model_version"], expected["score"])

    def leases():
        query = "SELECT count(*) FROM pg_locks JOIN pg_database d ON database = d.oid AND datname = current_database()"
        with fleet.store.engine.connect() as db:
            return db.exec_driver_sql(f"{query} WHERE classid = {_PROJECTS} AND objid > 0 GROUP BY pid").all()

    eventually(lambda: len(leases()) == 2)
    for worker in fleet.workers:
        worker.kill()
    assert projects[1].wait(lambda status: status.phase == "no worker running")
    projects[0].backend = fleet
    assert projects[0].predict("A text that nobody can encode now.") == [[]]


@pytest.mark.long
def test_postgresql_works_without_redis(site, tmp_path):
    with Backend(site, tmp_path, redis_url=None) as backend:
        project = Project(site, backend).connect()
        assert project.label(2)[1]["predictions"] and not backend.workers
    assert not (backend.store.folder / "spanloop.sqlite3").exists()
