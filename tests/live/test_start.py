"""`spanloop start` from a wheel, with the default encoder and the bundled sample, used through Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
from playwright.sync_api import expect

from spanloop.formats.labeling import parse_config
from spanloop.launch.logins import ensure_logins
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from spanloop.text.spans import Span
from tests.corpus import SMALL_ENCODER, sentences
from tests.live.browser import browser_page, served_by, start_labelling, submit_button
from tests.live.harness import eventually

ROOT = Path(__file__).parents[2]


@contextmanager
def started(env, ending):
    command = [sys.executable, "-m", "spanloop.cli.main", "start", "--port", "0", "--backend-port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(command, env=os.environ | env, start_new_session=True, **output)
    try:
        login = {}
        for line in process.stdout:
            login |= dict(re.findall(r"(\w+): +(\S+)", line))
            if "Password" in login:
                break
        children = psutil.Process(process.pid).children(recursive=True)
        listening = {link.laddr.ip for child in children for link in child.net_connections() if link.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        assert not any(login["Password"] in str(child.cmdline()) for child in children)
        yield login
    finally:
        (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)  # Ctrl-C reaches all of them
        assert "Traceback" not in process.communicate(timeout=30)[0] and process.returncode == 0
    eventually(lambda: not any(child.is_running() for child in children), 10)


def installed_from_a_wheel(folder):
    """Ahead of the checkout on the path, so that a template, a migration or a sample that is left out is missed."""
    shutil.copytree(ROOT / "backend/spanloop", folder / "source/backend/spanloop")
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, folder / "source")
    options = "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, folder / "source"], check=True)
    assert (folder / "site/bin/spanloop").exists()
    return str(folder / "site")


def test_a_person_corrects_a_prelabel_and_gets_our_next_task(tmp_path, spanloop):
    env = {"MODEL_DIR": str(tmp_path / "data"), "SPANLOOP_ENCODER": "", "PYTHONPATH": installed_from_a_wheel(tmp_path)}

    def status():
        return json.loads(spanloop("status", "--json", env=env).stdout)

    with started(env, signal.SIGINT) as login, browser_page() as page:
        root = login["Address"].split("/projects")[0]
        assert status()["tasks"] == 360 and status()["model_folder"] is None

        # A few answers to learn from, on tasks that are not queued.
        token = ensure_logins(tmp_path / "data/label-studio/logins.env")["LABEL_STUDIO_API_KEY"]
        studio = Studio(Settings(label_studio_url=root, label_studio_api_key=token))
        labeling = parse_config(studio.project(1).label_config)
        names = {"PER": "Person", "ORG": "Organization", "LOC": "Location"}
        tasks = [
            {"data": {"text": text.text}, "annotations": [{"result": labeling.page([text.text]).result_of(spans, "x")}]}
            for text in sentences(30)
            if (spans := [Span(span.start, span.end, names[span.label]) for span in text.spans])
        ]
        studio.call("POST", "/api/projects/1/import", tasks)
        eventually(lambda: status()["trained_on"] == len(tasks))

        hosts = set()
        page.on("request", lambda request: request.method == "POST" and hosts.add(urlsplit(request.url).hostname))
        task = start_labelling(page, login["Address"], login["Email"], login["Password"])
        submit = submit_button(page)
        while not task["predictions"][0]["result"]:
            expect(page.get_by_text(task["data"]["text"]).first).to_be_visible()
            task = served_by(page, submit.click)

        regions = task["predictions"][0]["result"]
        highlights = page.locator(".htx-highlight")
        expect(highlights).to_have_count(len(regions), timeout=30_000)
        before = eventually(
            lambda: (now := status())["phase"] == "idle" and now["trained_on"] == now["labelled"] and now
        )
        other = next(label for label in labeling.labels if label not in regions[0]["value"]["labels"])
        highlights.first.click()
        page.locator(".lsf-label").filter(has_text=other).click()
        page.screenshot(path=tmp_path / "editor.png")
        following = served_by(page, submit.click)

        after = eventually(lambda: (now := status())["trained_on"] > before["trained_on"] and now)
        assert after["edits"] == before["edits"] + 2  # one span removed and one added
        assert after["model_version"] not in (before["model_version"], task["predictions"][0]["model_version"])
        assert [task["id"], following["id"]] == before["queue"][:2]
        assert hosts == {"127.0.0.1"}

        with httpx.Client(base_url=root, trust_env=False) as stranger:
            stranger.get("/user/signup/")
            form = {
                "email": "x@example.com",
                "password": "long-enough-1",
                "csrfmiddlewaretoken": stranger.cookies["csrftoken"],
            }
            assert stranger.post("/user/signup/", data=form).status_code == 403
            assert "Forbidden (CSRF" not in (tmp_path / "data/label-studio/label-studio.log").read_text()

    with started(env, signal.SIGTERM) as again:
        assert again["Password"] == login["Password"] and again["Address"].endswith("/projects/1/data")
        resumed = eventually(lambda: (now := status())["phase"] == "idle" and now)
        kept = "labelled", "edits", "model_version", "trained_on", "experts", "picked_by", "queue", "problems"
        assert [resumed[name] for name in kept] == [after[name] for name in kept]
        assert "ok    token" in spanloop("doctor", env=env | {"SPANLOOP_ENCODER": SMALL_ENCODER}).stdout
        assert (
            spanloop("export", "--out", tmp_path / "model", env=env).stdout and (tmp_path / "model/README.md").exists()
        )
        assert "How good is it?" in httpx.get(again["Dashboard"], trust_env=False).text
