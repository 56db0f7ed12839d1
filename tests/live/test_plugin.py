"""model.py, served through _wsgi.py."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.stack import Backend
from tests.live.harness import Project

ROOT = Path(__file__).parents[2]


def test_the_class_is_a_real_label_studio_ml_model():
    check = "import label_studio_ml.model as ml, model; assert isinstance(model.SpanloopModel(), ml.LabelStudioMLBase)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_it_predicts_and_learns(site, tmp_path):
    with Backend(site, tmp_path, command=[str(ROOT / "_wsgi.py")], sync_seconds=3600) as backend:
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
    customised = "project.predict(tasks, adjust=lambda text, spans: [Span(0, 1, 'ORG'), Span(2, 3, 'Place')])"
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
