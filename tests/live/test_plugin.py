"""model.py, served through _wsgi.py."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.services import kill_family
from benchmarks.stack import Backend
from tests.live.harness import Project
from tests.manual import blocks

ROOT = Path(__file__).parents[2]


def test_the_class_is_a_real_label_studio_ml_model():
    check = "import label_studio_ml.model as ml, model; assert isinstance(model.SpanloopModel(), ml.LabelStudioMLBase)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_it_predicts_and_learns_under_label_studio_ml_start(site, tmp_path, monkeypatch):
    programs = Path(sys.executable).parent
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)  # it runs `python`
    command = [str(programs / "label-studio-ml"), "start", str(ROOT)]
    with Backend(site, tmp_path, command, sync_seconds=3600) as backend, ExitStack() as ending:
        ending.callback(kill_family, backend.child.process.pid)  # it passes no signal on
        project = Project(site, backend).connect()
        assert project.predict("Alice flew to Oslo yesterday.") == [[]]
        for task_id in list(project.truth)[:25]:
            project.answer(task_id)
        project.wait(lambda status: status.trained_on == 25)
        [prediction] = project.predict("Alice flew to Oslo yesterday.")
        found = [(region["value"]["text"], *region["value"]["labels"]) for region in prediction["result"]]
        assert found == [("Alice", "PER"), ("Oslo", "LOC")]


def test_a_customised_class_is_what_gets_served(site, tmp_path):
    shutil.copy(ROOT / "_wsgi.py", tmp_path)
    source = (ROOT / "model.py").read_text()
    [example] = blocks("docs/connecting.md", "python")
    found = "[Span(0, 1, 'ORG', 0.9), Span(2, 3, 'Place', 0.9), Span(4, 5, 'LOC', 0.1)]"
    customised = example.partition("return ")[2].strip().replace("in spans", f"in {found}")
    source = "from spanloop import Span\n" + source.replace("project.predict(tasks)", customised)
    source = source.replace(
        "project.notify(event, data)", "print('saw', event, flush=True); project.notify(event, data)"
    )
    (tmp_path / "model.py").write_text(source)
    with Backend(site, tmp_path, command=[str(tmp_path / "_wsgi.py")]) as backend:
        project = Project(site, backend).connect()
        [task] = project.label(1)
        assert [(span.start, span.end, span.label) for span in project.shown(task)] == [(0, 1, "ORG")]
        assert project.status().edits == 1 + len(project.truth[task["id"]].spans)
    assert "saw ANNOTATION_CREATED" in backend.log.read_text()
    assert "the config has no label 'Place'" in backend.log.read_text()
