import json
import re
import shutil
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

import spanloop as package
from benchmarks.stack import Backend
from spanloop.formats.labeling import write_config
from spanloop.service import history
from spanloop.text.spans import Example, Span
from tests.corpus import sentences
from tests.live.browser import browser_page, log_in
from tests.live.harness import Project

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = {"PER": "PER", "ORG": "ORG", "LOC": "<b>LOC</b>"}


@pytest.fixture(scope="module")
def backend(site, tmp_path_factory):
    with Backend(site, tmp_path_factory.mktemp("reporting"), sync_seconds=3600, report_seconds=0.5) as running:
        yield running


def marked_up(count):
    return [
        Example(f"{one.text} {MARKUP}", tuple(Span(span.start, span.end, NAMES[span.label]) for span in one.spans))
        for one in sentences(count)
    ]


def test_from_no_project_to_a_corrected_label(site, backend, tmp_path, spanloop):
    with browser_page(
        http_credentials=dict(zip(("username", "password"), backend.settings.credentials, strict=True))
    ) as page:
        hosts, complaints = set(), []
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        page.on("console", lambda message: "400" not in message.text and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.goto(backend.url)
        expect(page.get_by_text("No project is connected yet")).to_be_visible()

        project = Project(
            site, backend, marked_up(120), write_config([*NAMES.values(), "RARE"]), title=MARKUP
        ).connect()
        page.get_by_role("link", name=MARKUP).press("Enter")
        expect(page.locator("#quality")).to_contain_text("Too little data")
        expect(page.locator("#queue li").first).to_contain_text(f"Task {project.status().queue[0]}")
        expect(page.locator("#queue")).to_contain_text("Part of a varied start")
        page.get_by_label("A text to tag").fill(typed := f"Grace flew to Lima {MARKUP}")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#tried")).to_contain_text("no model yet")

        # Sixty right answers, one with its spans forgotten, and two annotations of one task that differ.
        page.get_by_role("link", name="Open in Label Studio").focus()
        forgotten, disputed, *_ = (key for key, one in project.truth.items() if len(one.spans) > 1)
        project.answer(forgotten, [])
        project.answer(disputed, project.truth[disputed].spans[1:])
        project.answer(disputed)
        project.wait(lambda status: status.trained_on == 2)  # else one of them may be among the 58
        project.answer_some(58)
        status = project.wait(lambda status: status.assessed == 60, 300)  # it gets only idle CPU time
        expect(page.locator("#quality")).to_contain_text("at 60 tasks", timeout=20_000)
        expect(page.get_by_role("link", name="Open in Label Studio")).to_be_focused()
        expect(page.get_by_label("A text to tag")).to_have_value(typed)
        for shown in (
            "<b>LOC</b>",
            re.compile("Too little data for .*RARE"),  # ORG too, depending on which tasks were queued
            "blind_audits",
            f"{100 * status.quality.new_text.f1.value:.1f}",
        ):
            expect(page.locator("#quality")).to_contain_text(shown)
        assert status.quality.new_text.f1.low > 0.6 and status.advice and status.suspected_tasks >= 2
        expect(page.locator("#stopping svg")).to_be_visible()
        kinds = {(one.task, one.kind) for one in status.suspects}
        assert (disputed, "annotators") in kinds and forgotten in dict(kinds) and "spot-check" in dict(kinds).values()
        expect(page.locator("#review")).to_contain_text(MARKUP)

        page.get_by_role("button", name="Tag it").click()
        expect(page.locator("#tried mark")).to_have_text(["Grace PER", "Lima <b>LOC</b>"], timeout=20_000)
        assert page.locator("main img").count() == page.locator("main b", has_text="LOC").count() == 0
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the model").click()
        shutil.unpack_archive(download.value.path(), tmp_path, "zip")
        assert package.load(tmp_path / status.model_version).tag(["Grace flew to Lima"])[0][0] == Span(0, 5, "PER")

        colours = set()
        for scheme, width in ("light", 1280), ("dark", 360):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            colours.add(page.locator("#stopping svg").evaluate("plot => getComputedStyle(plot).color"))
            page.screenshot(path=tmp_path / f"{scheme}.png", full_page=True)
        assert len(colours) == 2 and hosts == {urlsplit(backend.url).netloc} and complaints == []

        env, number = backend.settings.as_environment(), project.project_id
        lines = list(map(json.loads, spanloop("review", "--project", number, env=env).stdout.splitlines()))
        assert {line["task"] for line in lines[:2]} == {forgotten, disputed}
        text = spanloop("status", "--project", number, env=env).stdout
        assert all(words in text for words in ("new text: F1", "RARE: too little data", "Advice:", "spanloop review"))

        [line] = (line for line in lines if line["task"] == forgotten)
        expect(page.get_by_role("link", name=f"Task {forgotten}", exact=True).first).to_have_attribute(
            "href", line["url"]
        )
        page.set_viewport_size({"width": 1280, "height": 700})
        log_in(page, line["url"], *site.login)
        expect(page.locator(".lsf-htx-richtext")).to_have_text(line["text"], timeout=60_000)
    project.answer(forgotten)
    project.wait(lambda status: forgotten not in {one.task for one in status.suspects})
    assert project.status().advice.tasks == 60
    project.add(marked_up(200)[120:])
    project.wait(lambda status: status.advice.tasks == 100, 300)
    assert httpx.get(backend.url, trust_env=False).status_code == 401


def test_a_blind_audit_shows_no_prelabels_and_is_still_compared_with_them(site, backend):
    project = Project(site, backend, [one for one in sentences(60) if one.spans])
    project.add_backend(extra_params='{"blind_audits": true, "audit_share": 0.5, "batch": 2}')
    project.wait(lambda status: status.queue and status.phase == "idle")
    project.teach(8)
    served = project.label(6)[2:]  # the first two were queued before there was a model
    with backend.store.begin() as db:
        answers, picks = history.answers(db, project.stored.id), history.picks(db, project.stored.id)
    audits = [task for task in served if picks[task["id"]].picked_by == "audit"]
    assert 0 < len(audits) < len(served) and [task for task in served if not project.shown(task)] == audits
    assert [task for task in served if answers[task["id"]].blind] == audits
    # The hidden pre-labels had some of it right.
    assert sum(answers[task["id"]].edits for task in audits) < sum(len(answers[task["id"]].spans) for task in audits)
    assert not any(word in json.dumps(served) for word in ("audit", *project.status().experts))
