"""The other taggers, strategies and forecasters, in a real Label Studio."""

import json
import math
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.stack import Backend
from spanloop.formats.labeling import write_config
from spanloop.service import history
from spanloop.service.connection import disconnect
from spanloop.strategies import MIXTURES
from spanloop.text.metrics import relabelled_words
from spanloop.text.spans import count_overlaps
from spanloop.text.words import split_words
from tests.corpus import POS_LABELS, nested_sentences, pos_sentences
from tests.live.browser import browser_page, served_by, start_labelling, submit_button
from tests.live.harness import Project, eventually
from tests.manual import blocks


def with_params(project, **params):
    """What typing the extra params under Settings > Model does."""
    project.add_backend(extra_params=json.dumps(params))
    eventually(lambda: project.stored)
    project.wait(lambda status: status.queue and status.phase == "idle")
    return project


def spans_predicted(project, text):
    [prediction] = project.predict(text)
    return project.labeling.page([text]).answer(prediction["result"]).spans


def fits_of(backend):
    children = psutil.Process(backend.child.process.pid).children(recursive=True)
    return [
        child for child in children if child.status() != "zombie" and "spanloop.service.fit_process" in child.cmdline()
    ]


def test_the_papers_system_by_extra_params(site, backend):
    project = with_params(Project(site, backend), preset="paper", budget=60, batch=6)
    served = {task["id"]: task for task in project.label(11)}
    status = project.settle()
    assert (status.tagger, status.forecaster, status.rounds, status.problems) == ("crfsuite", "paper", 1, [])
    assert status.picked_by == {"first-batch": 5} | dict.fromkeys(MIXTURES["paper"], 1)

    picks = project.picks()
    raw = {}
    for task_id, task in list(served.items())[5:]:
        truth = project.truth[task_id]
        edited = relabelled_words(truth.text, project.shown(task), truth.spans)
        raw[picks[task_id].picked_by] = math.exp(math.sqrt(8 * math.log(6) / 10) * sum(edited) / len(edited))
    assert status.experts == pytest.approx({name: weight / sum(raw.values()) for name, weight in raw.items()})
    assert len(set(raw.values())) > 1

    # Other methods take over the same annotations.
    project.set_params('{"strategy": "mix+learned"}')
    after = project.wait(lambda now: now.model_version != status.model_version and now.phase == "idle")
    assert (after.tagger, after.trained_on, list(after.experts)[-1]) == ("neural-crf", 11, "learned")
    assert (Path(after.model_folder) / "crf.safetensors").exists()


def test_a_bandit_and_the_learned_strategy_have_what_they_need(site, backend):
    project = with_params(Project(site, backend), strategy="learned+random", forecaster="exp4", batch=4, audit_share=0)
    last = project.label(13)[-1]
    status = project.settle()
    assert status.rounds >= 1 and status.problems == [] and status.experts["learned"] != pytest.approx(0.5)
    with backend.store.begin() as db:
        shown = history.shown(db, list(history.answers(db, project.stored.id).values())[-5:])
    assert len(shown) == 5 and shown[last["id"]].spans == project.shown(last)
    assert len(shown[last["id"]].doubt) == len(split_words(last["data"]["text"]))


@pytest.mark.long
def test_bert_learns_nested_spans_while_the_last_model_serves(site, backend):
    project = with_params(Project(site, backend, nested_sentences(90)), tagger="bert")
    project.answer_some(50)
    first = project.wait(lambda status: status.trained_on == 50 and status.phase == "idle", seconds=480)
    text = "Alice and Bob argued about the map in Bank of Oslo."
    assert count_overlaps(spans_predicted(project, text)) == 1 and first.problems == []

    project.answer_some(1)
    project.wait(lambda status: status.phase == "training")
    task = project.next_task()
    assert task["predictions"][0]["model_version"] == first.model_version and spans_predicted(project, text)
    web = psutil.Process(backend.child.process.pid).children()[0]
    assert not any("libtorch" in region.path for region in web.memory_maps())

    assert fits_of(backend)
    disconnect(backend.store, site.api, project.project_id)
    eventually(lambda: not fits_of(backend), 10)


@pytest.mark.long
def test_a_fit_that_hangs_or_crashes_stops_nothing(site, tmp_path):
    (tmp_path / "mine.py").write_text(blocks("docs/extending.md", "python")[0], encoding="utf-8")
    backend = Backend(
        site, tmp_path, tagger="tests.live.faulty:Faulty", strategy="mine:most_spans", batch=2, audit_share=0
    )
    try:
        backend.start(FAULTS=str(tmp_path), PYTHONPATH=f"{tmp_path}:{Path(__file__).parents[2]}")
        project = Project(site, backend).connect()
        project.answer_some(20)
        good = project.wait(lambda status: status.trained_on == 20 and status.phase == "idle")

        (tmp_path / "hold").touch()
        for count in range(21, 27):
            task = project.next_task()
            assert task["predictions"][0]["model_version"] == good.model_version
            project.submit(task, list(project.truth[task["id"]].spans))
            held = project.wait(lambda status, count=count: status.labelled == count and status.phase == "training")
        assert held.picked_by["mine:most_spans"] >= 4 and len(fits_of(backend)) == 1

        (tmp_path / "crash").touch()
        (tmp_path / "hold").unlink()
        failed = project.wait(lambda status: status.problems and status.phase == "idle")
        assert "ended with status -6" in failed.problems[0] and failed.model_version == good.model_version
        assert spans_predicted(project, "Alice flew to Oslo yesterday.")
        assert "The worker ended" not in backend.log.read_text()

        (tmp_path / "crash").unlink()
        project.answer_some(1)
        mended = project.wait(lambda status: status.trained_on == 27 and status.phase == "idle")
        assert mended.problems == [] and not list(Path(mended.model_folder).parent.glob("unfinished*"))
    finally:
        backend.stop()


@pytest.mark.parametrize("preset", ["default", pytest.param("paper", marks=pytest.mark.long)])
def test_parts_of_speech_in_the_editor(site, backend, preset, tmp_path):
    project = with_params(Project(site, backend, pos_sentences(60), write_config(POS_LABELS)), preset=preset)
    project.answer_some(25)
    before = project.wait(lambda status: status.trained_on == 25 and status.phase == "idle")
    with browser_page() as page:
        task = start_labelling(page, f"{site.url}/projects/{project.project_id}/data", *site.login)
        truth = project.truth[task["id"]]
        assert any(left.label == right.label for left, right in pairwise(truth.spans))
        expect(page.locator(".htx-highlight")).to_have_text(truth.text.rstrip(".").split(), timeout=30_000)
        page.screenshot(path=tmp_path / "editor.png")
        served_by(page, submit_button(page).click)
    after = project.wait(lambda status: status.trained_on == 26 and status.phase == "idle")
    assert project.learned()[task["id"]] == truth.spans and after.edits == before.edits
