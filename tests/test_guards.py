"""A real server without credentials, as `spanloop start` runs it, against large input and other sites' pages."""

import json
import os
import resource
import sys
from itertools import repeat

import httpx
import psutil
import pytest

from benchmarks.meters import Proxy, Reply
from benchmarks.stack import SPANLOOP
from spanloop.formats.labeling import write_config
from spanloop.launch.children import free_port, run_child
from spanloop.server.requests import MAX_BODY_BYTES
from spanloop.service.store import Store
from spanloop.service.tables import Hint
from spanloop.settings import Settings
from tests.live.browser import browser_page

CONFIG = write_config(["A"])
HEADROOM = 3 * MAX_BODY_BYTES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("guarded"), free_port()
    # With no Label Studio to call and no encoder to load, its worker rests.
    settings = Settings(model_dir=folder / "data", encoder="/none/")
    (store := Store(settings)).add(1, 100, CONFIG)
    command, environment = (
        [sys.executable, *SPANLOOP, "serve", "--port", str(port)],
        os.environ | settings.as_environment(),
    )
    with run_child("backend", command, port, environment | {"MALLOC_ARENA_MAX": "1"}, folder / "log") as child:
        child.wait_until_up()
        yield child, store


@pytest.fixture(scope="module")
def capped(server):
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can cap another process's memory")
    child, _ = server
    [web] = psutil.Process(child.process.pid).children()
    resource.prlimit(web.pid, resource.RLIMIT_AS, [web.memory_info().vms + HEADROOM] * 2)
    with httpx.Client(
        base_url=child.url, headers={"Content-Type": "application/json"}, trust_env=False, timeout=60
    ) as http:
        yield http
    assert web.is_running() and "MemoryError" not in child.log.read_text()


def predict(config=CONFIG, text="Oslo"):
    return json.dumps({"project": "1.100", "label_config": config, "tasks": [{"id": 1, "data": {"text": text}}]})


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (lambda: repeat(b" " * 2**20, 1 + MAX_BODY_BYTES // 2**20), 413, "262,144,000 bytes"),
        (lambda: b"[" + b"[]," * 20_000_000 + b"0]", 413, "5,000,000 values"),
        (lambda: b"[" * 1_000_000, 400, "nested"),
        (lambda: json.dumps({"project": "1.100", "label_config": CONFIG, "tasks": [0] * 4_000_000}), 400, "tasks.0"),
        (lambda: predict(CONFIG + " " * 1_000_000), 400, "limit is 1,000,000"),
        (lambda: predict("<View>" * 70_000 + CONFIG + "</View>" * 70_000), 400, "nested over 100"),
        (lambda: predict(write_config(list(map(str, range(501))))), 400, "501 labels"),
        (lambda: predict(CONFIG.replace("$text", "$text" * 100_000)), 400, "100,000 $keys"),
    ],
)
def test_past_a_limit_it_is_refused(capped, body, status, named):
    reply = capped.post("/predict", content=body())
    assert reply.status_code == status and named in reply.json()["error"]


@pytest.mark.parametrize(("keys", "length"), [(1, 5_000_001), (100, 4_900_000)])
def test_a_text_past_the_limit_is_left_out(capped, server, keys, length):
    reply = capped.post("/predict", content=predict(CONFIG.replace("$text", "$text " * keys), "a" * length))
    assert reply.json() == {"results": [[]]} and f"has {keys * length:,} characters" in server[0].log.read_text()


def test_at_the_limits_it_is_served(capped):
    config = "<View>" * 97 + write_config(list(map(str, range(500)))) + "</View>" * 97
    assert capped.post("/predict", content=predict(config, "a" * 5_000_000)).status_code == 200


def test_a_host_that_is_no_name_is_refused(server):
    assert httpx.get(server[0].url, headers={"Host": "[:::::]"}, trust_env=False).status_code == 403


class Stranger(Proxy):
    def answer(self, request):
        return Reply(200, b"{}")


def test_another_sites_page_can_neither_drive_nor_read_it(server):
    (child, store), hook = server, json.dumps({"action": "START_TRAINING", "project": {"id": 1}})
    attempts = """async ([url, body]) => {
        const json = {"Content-Type": "application/json"}, tried = [
            [url + "/projects/1"], [url + "/metrics"], [url + "/webhook", {method: "POST", headers: json, body}],
            [url + "/webhook", {method: "POST", mode: "no-cors", headers: json, body}],
            [url + "/webhook", {method: "POST", mode: "no-cors", body: new Blob([body], {type: "application/json"})}],
        ];
        return Promise.all(tried.map(call => fetch(...call).then(reply => reply.status, () => 0)));
    }"""

    def hints():
        with store.begin() as db:
            return db.query(Hint).count()

    with browser_page() as page:
        page.goto(Stranger(0).url)
        assert page.evaluate(attempts, [child.url, hook]) == [0] * 5 and hints() == 0
        # Chromium takes any such name for loopback, as it would a name that a stranger has pointed there.
        rebound = child.url.replace("127.0.0.1", "stranger.localhost")
        page.goto(f"{rebound}/health")
        assert page.evaluate(attempts, [rebound, hook]) == [403] * 5 and hints() == 0
        page.goto(f"{child.url}/health")
        assert page.evaluate(attempts, [child.url, hook])[:3] == [200] * 3 and hints() > 0
