"""Head starts, real times, passages and fine-tuning, in a real Label Studio."""

import json

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.annotator import Annotator
from benchmarks.stack import Backend
from spanloop.formats.labeling import write_config
from spanloop.service.status import status_of
from spanloop.text.spans import Example, Span
from spanloop.text.words import split_words
from tests.corpus import riddles, sentences
from tests.live.browser import browser_page, start_labelling
from tests.live.harness import Project, eventually
from tests.live.test_methods import fits_of, spans_predicted, with_params


def test_a_projects_terms_prelabel_its_first_task(site, backend, tmp_path):
    examples = [Example(f"Flight {number} to Oslo is {'very ' * number}late.", ()) for number in range(12)]
    project = with_params(Project(site, backend, examples), terms={"location": ["Oslo"]})
    with browser_page() as page:
        start_labelling(page, f"{site.url}/projects/{project.project_id}/data", *site.login)
        expect(page.locator(".htx-highlight")).to_have_text(["Oslo"], timeout=30_000)
        page.screenshot(path=tmp_path / "editor.png")
    before = project.status()
    assert (before.trained_on, before.problems) == (0, [])

    project.set_params(json.dumps({"terms": {"ORG": ["Flight"]}}))
    project.wait(lambda now: now.model_version != before.model_version)
    assert spans_predicted(project, "Flight to Oslo") == [Span(0, 6, "ORG")]


@pytest.mark.long
def test_the_seconds_of_a_task_a_word_and_an_edit_are_learned(site, backend):
    examples = [Example("so " * (index % 7 * 6) + one.text, ()) for index, one in enumerate(sentences(60))]
    project = Project(site, backend, examples).connect()
    for count in range(1, 25):
        task = project.next_task()
        seconds = 900 if count == 9 else 5 + 0.2 * len(split_words(task["data"]["text"]))
        project.submit(task, [], lead_time=seconds)
        project.wait(lambda status, count=count: status.labelled == count and status.phase == "idle")
    found = project.status().seconds
    assert (found["task"], found["word"]) == pytest.approx((5, 0.2), rel=0.15)


def joined(examples):
    text, spans = "", []
    for example in examples:
        spans += [span.moved(len(text)) for span in example.spans]
        text += example.text + "\r\n"
    return Example(text, tuple(spans))


def test_passages_are_labelled_in_a_companion_and_mapped_back(site, backend, spanloop):
    project = Project(site, backend, [joined(sentences(40, seed)) for seed in range(4)]).connect()
    command = "passages", "--project", project.project_id
    spanloop(*command, "--count", 10, env=backend.settings.as_environment())
    done = spanloop(*command, "--count", 15, env=backend.settings.as_environment())
    companion = Annotator(site.api, int(done.stdout.split()[1]), project.labeling)

    def status():
        return status_of(backend.store, backend.store.find(companion.project_id))

    eventually(lambda: status().tasks == 15 and status().queue and status().phase == "idle")
    for count in range(1, 5):
        task = companion.next_task()
        source, start, text = (task["data"][key] for key in ("source_task", "source_start", "text"))
        whole = project.truth[source]
        assert whole.text[start:].startswith(text) and len(split_words(text)) <= 64
        spans = [span.moved(-start) for span in whole.spans if start <= span.start < start + len(text)]
        # One answer that no model would give.
        spans = spans if count < 4 else [Span(0, len(text), "ORG")]
        companion.submit(task, spans)
        eventually(lambda count=count: status().trained_on == count and status().phase == "idle")

    assert project.hint().labelled == 0 and project.learned() == {}
    shown = spans_predicted(project, whole.text)
    assert [span for span in shown if start <= span.start < start + len(text)] == [
        Span(start, start + len(text), "ORG")
    ]
    assert len(set(shown) & set(whole.spans)) >= 5  # by a model that has only the passages to learn from
    refused = spanloop("passages", "--project", companion.project_id, env=backend.settings.as_environment(), status=1)
    assert "already holds passages" in refused.stderr


@pytest.mark.long
def test_a_fine_tuned_model_takes_over_once_it_has_won(site, tmp_path, shallow_encoder):
    examples = riddles(240)
    given = {"encoder": shallow_encoder, "fine_tune": True, "fine_tune_words": 100, "sync_seconds": 3600}
    with Backend(site, tmp_path, **given) as backend:
        project = Project(site, backend, examples[200:])
        tasks = [
            {
                "data": {"text": one.text},
                "annotations": [{"result": project.labeling.page([one.text]).result_of(one.spans, "")}],
            }
            for one in examples[:200]
        ]
        project.call("POST", "/import", tasks)
        project.connect().wait(lambda status: status.trained_on == 200)
        eventually(lambda: fits_of(backend))
        project.label(2)
        assert project.status().tagger == "neural-crf" and fits_of(backend)

        won = project.wait(lambda status: status.fine_tuning, seconds=600)
        assert (won.tagger, won.problems) == ("bert", []) and won.fine_tuning.startswith("won on 40 held-out")
        served = project.label(6)
        assert all(task["predictions"][0]["model_version"].endswith("-tuned-1") for task in served)
        assert sum(project.shown(task) == list(project.truth[task["id"]].spans) for task in served) >= 5
        web = psutil.Process(backend.child.process.pid).children()[0]
        assert not fits_of(backend) and not any("libtorch" in region.path for region in web.memory_maps())

        # It does not know a new label, so the default tagger is back until the next contest is decided.
        assert project.configure(write_config(["PER", "ORG", "NEW"])).tagger == "neural-crf" and fits_of(backend)
