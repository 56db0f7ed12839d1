"""Projects that change midway, texts behind addresses, teams, and taking a model away."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks.annotator import Annotator
from benchmarks.stack import Backend
from spanloop.errors import SpanloopError
from spanloop.formats.documents import read_documents
from spanloop.formats.labeling import write_config
from spanloop.service import history, tidying
from spanloop.service.bulk import BulkRun
from spanloop.service.connection import connect, disconnect
from spanloop.text.spans import Example, Span
from tests.corpus import LABELS, sentences
from tests.live.harness import Project, eventually


def offered(project):
    with project.backend.store.begin() as db:
        return {example.labels for example in history.examples(db, project.stored).values()}


def labels_predicted(project, text="Alice flew to Oslo yesterday."):
    return [region["value"]["labels"][0] for region in project.predict(text, key="text")[0]["result"]]


def test_labels_added_renamed_and_removed(project):
    project.teach(20)
    project.label(3)
    before = project.settle()
    project.configure(write_config([*LABELS, "Town", "Unused"]))
    assert offered(project) == {frozenset(LABELS)} and labels_predicted(project) == ["PER", "LOC"]

    project.action("rename_labels", project.truth, old_label_name="LOC", new_label_name="Town", control_tag="label")
    after = project.configure(write_config(["PER", "ORG", "Town"]))
    assert (after.trained_on, after.edits, after.problems) == (23, before.edits, [])
    assert offered(project) == {frozenset([*LABELS, "Town"])} and labels_predicted(project) == ["PER", "Town"]


def test_a_second_text_is_added_and_a_text_is_edited(project):
    project.teach(20)
    learned = project.learned()
    more = '<Text name="title" value="$title"/><Labels name="head" toName="title"><Label value="LOC"/></Labels>'
    status = project.configure(project.config.replace("<View>", f"<View>{more}"))
    assert (status.trained_on, status.problems) == (20, []) and labels_predicted(project) == ["PER", "LOC"]
    assert [len(spans) for spans in project.learned().values()] == [len(spans) for spans in learned.values()]
    assert all("label/LOC" in labels and "head/LOC" not in labels for labels in offered(project))

    edited = min(learned)
    project.studio.call("PATCH", f"/api/tasks/{edited}/", {"data": {"title": "", "text": "Quite another text"}})
    status = project.hint()
    assert status.trained_on == 19 and f"such as {edited}, changed after" in status.problems[0]


def test_a_project_that_began_with_choices_alone(site, backend):
    choices = '<Choices name="mood" toName="text"><Choice value="ok"/></Choices>'
    project = Project(site, backend, sentences(3))
    project.call("PATCH", "/", {"label_config": f'<View><Text name="text" value="$text"/>{choices}</View>'})
    before, first, after = project.truth
    mood = [{"from_name": "mood", "to_name": "text", "type": "choices", "value": {"choices": ["ok"]}}]
    site.api.call("POST", f"/api/tasks/{before}/annotations/", {"result": mood})
    with pytest.raises(SpanloopError, match="nothing to tag: it has no Labels"):
        project.connect()
    project.config = write_config(LABELS).replace("</View>", f"{choices}</View>")
    project.call("PATCH", "/", {"label_config": project.config})
    assert project.connect().status().trained_on == 0
    project.answer(first, [Span(0, 3, "PER")])
    project.answer(after, result=mood)
    project.wait(lambda status: status.trained_on == 2)
    assert project.learned() == {first: (Span(0, 3, "PER"),), after: ()}


def test_spans_that_cannot_be_learned_as_drawn_are_reported(site, backend):
    project = Project(site, backend, [Example("Oslos fjord", (Span(0, 4, "LOC"),))]).connect()
    [task_id] = project.truth
    beyond = {
        "from_name": "label",
        "to_name": "text",
        "type": "labels",
        "value": {"start": 50, "end": 60, "labels": ["PER"]},
    }
    project.answer(
        task_id, result=[*project.labeling.page(["Oslos fjord"]).result_of([Span(0, 4, "LOC")], "x"), beyond]
    )
    outside, cut = project.wait(lambda status: status.trained_on == 1).problems
    assert f"task {task_id}, do not lie within" in outside and f"task {task_id}, cut a word" in cut


@pytest.mark.long
def test_a_document_of_100_000_characters(site, backend):
    project = Project(site, backend).connect()
    project.teach(30)
    text, spans = "", []
    for example in sentences(2400, seed=3):
        spans += [Span(span.start + len(text), span.end + len(text), span.label) for span in example.spans]
        text += example.text + "\r\n"
    assert len(text) > 100_000
    predicted = project.labeling.page([text]).answer(project.predict(text)[0]["result"]).spans
    assert len(set(predicted) & set(spans)) > 0.8 * len(spans) and predicted[-1].start > len(text) - 200
    [task_id] = project.add([Example(text, tuple(spans))])
    project.answer(task_id)
    project.wait(lambda status: status.trained_on == 31)
    assert project.learned()[task_id] == tuple(spans)


@pytest.fixture
def hosts():
    """Two file servers of our own, which note the credentials that they are sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append((self.path, self.headers["Authorization"]))
            self.send_response({"/away": 302, "/late": self.server.late}.get(self.path, 200))
            self.send_header("Location", f"http://127.0.0.1:{servers[1].server_port}/a.txt")
            self.end_headers()
            self.wfile.write(b"Fly to Oslo")

    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in servers:
        server.seen, server.late = [], 503
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()


def test_texts_come_from_listed_hosts_alone_and_a_deleted_project_is_purged(site, hosts, tmp_path):
    listed, other = (f"127.0.0.1:{server.server_port}" for server in hosts)
    with Backend(
        site, tmp_path, text_hosts=f"example.com, http://{listed}/", sync_seconds=0.5, keep_deleted_days=0
    ) as backend:
        project = Project(
            site, backend, [], write_config(LABELS).replace('value="$text"', 'value="$text" valueType="url"')
        )
        addresses = [f"http://{listed}/{name}" for name in ("a.txt", "late", "away")] + [f"http://{other}/a.txt?secret"]
        addresses += [
            f"{site.url}/api/current-user/token",
            "/data/upload/1/../../../api/current-user/token",
            "Plain text",
        ]
        good, late, *_ = project.add([None] * len(addresses), [{"text": address} for address in addresses])
        result = project.labeling.page(["Fly to Oslo"]).result_of([Span(7, 11, "LOC")], "x")
        for task_id in good, late:
            site.api.call("POST", f"/api/tasks/{task_id}/annotations/", {"result": result})
        # On a busy machine, syncs that often leave it no idle moment to wait for.
        connect(backend.store, site.api, project.project_id, backend.url)
        status = project.wait(lambda status: status.trained_on == 1)
        problems = "\n".join(status.problems)
        assert status.queue == [] and "answered 503" in problems and f"on {other}. To allow that" in problems
        assert [bool(found) for found in project.predict(*addresses)] == [True] + [False] * 6

        hosts[0].late = 200
        project.wait(lambda status: status.trained_on == 2)
        assert hosts[1].seen == [] and {login for _, login in hosts[0].seen} == {None}
        assert [path for path, _ in hosts[0].seen].count("/a.txt") == 2  # for the store, and for /predict
        assert "secret" not in problems + backend.log.read_text()

        site.api.call("DELETE", f"/api/projects/{project.project_id}/")
        eventually(lambda: project.stored is None)
        files = [path for path in backend.settings.model_dir.rglob("*") if path.is_file()]
        eventually(lambda: not any(b"Fly to Oslo" in path.read_bytes() for path in files if path.exists()), 10)
        assert not any("safetensors" in path.name for path in files)


@pytest.mark.service
def test_a_deleted_project_is_kept_for_a_while_unless_it_is_forgotten(project, backend, spanloop):
    project.teach(3)
    env, number = backend.settings.as_environment(), project.project_id
    assert "disconnect" in spanloop("forget", "--project", number, env=env, status=1).stderr
    project.call("DELETE")
    backend.post("/webhook", {"action": "PROJECT_UPDATED", "project": {"id": number}})
    status = project.wait(lambda status: status.phase.startswith("deleted in Label Studio"))
    assert status.labelled == 3 and Path(status.model_folder).is_dir()
    spanloop("forget", "--project", number, env=env)
    assert project.stored is None and not Path(status.model_folder).parent.exists()


@pytest.mark.long
def test_ten_annotators_never_wait_or_share_a_task(site, backend):
    project = Project(site, backend, sentences(50))
    foreign = {"task": min(project.truth), "model_version": "another model", "score": 0.0, "result": []}
    foreign = site.api.call("POST", "/api/predictions/", foreign)
    project.connect()
    team = [Annotator(site.join(number), project.project_id, project.labeling) for number in range(10)]
    # On SQLite, Label Studio itself can hand one task to two requests that it handles in the same instant.
    one_request, served = threading.Lock(), []

    def work(annotator):
        while True:
            with one_request:
                if len(served) == len(project.truth):
                    return
                served.append((task := annotator.next_task())["id"])
            time.sleep(2)
            annotator.submit(task, list(project.truth[task["id"]].spans))

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(work, team))
    assert sorted(served) == sorted(project.truth)
    assert project.wait(lambda status: status.trained_on == 50).problems == []
    disconnect(backend.store, site.api, project.project_id)
    assert site.api.call("GET", f"/api/predictions/{foreign['id']}/") == foreign


def test_export_and_prelabel(project, backend, spanloop, tmp_path, monkeypatch):
    env, number = backend.settings.as_environment(), project.project_id
    assert "no model yet" in spanloop("export", "--project", number, env=env, status=1).stderr
    project.teach(20)
    status = project.settle()
    monkeypatch.chdir(tmp_path)
    assert spanloop("export", "--project", number, env=env).stdout.strip() == status.model_version
    assert "not empty" in spanloop("export", "--project", number, env=env, status=1).stderr
    folder = tmp_path / status.model_version
    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "crf.safetensors", "spanloop.json"]
    assert "can test whether a word" in (folder / "README.md").read_text()

    # Cut short after its first request, and then run again.
    monkeypatch.setattr("spanloop.service.bulk._REQUEST_CHARACTERS", 500)
    with (first := BulkRun(backend.store, project.studio, project.stored, refresh=False)).begin():
        next(_ for _ in first.run_here() if first.tally.written)
        with pytest.raises(SpanloopError, match="already"), first.begin():
            pass
    assert 0 < first.remaining() == 60 - first.tally.written
    assert f"Pre-labelled {first.remaining()} tasks" in spanloop("prelabel", "--project", number, env=env).stdout
    tasks = project.studio.tasks(number, project.truth.keys() - project.learned().keys())
    rows = [[row for row in task.predictions if row.model_version == first.version] for task in tasks]
    assert list(map(len, rows)) == [1] * 60 and project.hint().queue == status.queue

    script = "import json, sys, spanloop; print(json.dumps([[[s.start, s.end, s.label] for s in spans] for spans in "
    script += "spanloop.load(sys.argv[1]).tag(sys.argv[2:])]))"
    texts = [task.data["text"] for task in tasks]
    alone = subprocess.check_output(
        [sys.executable, "-c", script, folder, *texts], env=os.environ | {"MODEL_DIR": str(tmp_path / "new")}
    )
    shown = [project.labeling.page([text]).answer(row.result).spans for text, [row] in zip(texts, rows, strict=True)]
    assert [[Span(*span) for span in spans] for spans in json.loads(alone)] == shown

    project.label(1)
    assert BulkRun(backend.store, project.studio, project.stored, refresh=False).remaining() == 0
    assert BulkRun(backend.store, project.studio, project.stored, refresh=True).remaining() == 59

    # A day after each refresh, the newest is left, and the first, which Quick View may show.
    def tidy():
        list(tidying.tidy(backend.store, project.studio, project.stored, datetime.now(UTC) + timedelta(seconds=20)))

    tidy(), tidy()
    for _ in range(2):
        with (again := BulkRun(backend.store, project.studio, project.stored, refresh=True)).begin():
            list(again.run_here())
        project.teach(1)
    tidy(), tidy()
    [task] = project.studio.tasks(
        number, [max(project.truth.keys() - project.learned().keys() - set(project.status().queue))]
    )
    assert {row.model_version for row in task.predictions} == {first.version, again.version}

    (file := tmp_path / "export.conll").write_bytes(
        project.studio.http.get(f"/api/projects/{number}/export?exportType=CONLL2003").content
    )
    assert sum(len(document.spans) for document in read_documents(file)) == sum(map(len, project.learned().values()))


@pytest.mark.service
def test_bulk_prelabels_outlast_a_deleted_task_but_not_a_changed_config(backend, project):
    project.teach(1)
    doomed = max(project.truth.keys() - set(project.settle().queue))
    with (run := BulkRun(backend.store, project.studio, project.stored, refresh=False)).begin():
        next(steps := run.run_here())  # it has listed them, and is encoding
        project.action("delete_tasks", [doomed])
        list(steps)
    assert (run.tally.written, run.tally.problems, run.remaining()) == (78, {}, 0)

    project.add(sentences(1, seed=5))
    with (run := BulkRun(backend.store, project.studio, project.stored, refresh=False)).begin():
        next(steps := run.run_here())
        project.call("PATCH", "/", {"label_config": project.config.replace("</Labels>", '<Label value="X"/></Labels>')})
        with pytest.raises(SpanloopError, match="config has changed"):
            list(steps)
    assert run.remaining() == 1
