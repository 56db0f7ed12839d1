"""What the routes refuse. tests/live has what they do."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop.formats.labeling import write_config
from spanloop.formats.sources import KINDS
from spanloop.launch.children import free_port
from spanloop.server.app import create_app
from spanloop.server.requests import MAX_BODY_BYTES
from spanloop.service.job_process import worker_lock
from spanloop.settings import PROJECT_SETTINGS, Settings

CONFIG = write_config(["A"])
VALID = {
    "/setup": {"project": "1.100", "schema": CONFIG, "extra_params": ""},
    "/predict": {"project": "1.100", "label_config": CONFIG, "tasks": [{"id": 1, "data": {"text": "Oslo"}}]},
    "/webhook": {"action": "ANNOTATION_CREATED", "project": {"id": 1}, "annotation": {"id": 1, "task": 1}},
}
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "task", "data", "text", "batch"]), inner),
    max_leaves=6,
)
texts = st.text(st.sampled_from("a <>/$\0\ud83d😀"), max_size=6)


@st.composite
def configs(draw):
    def attributes(**choices):
        return " ".join(f'{name}="{draw(st.sampled_from(values))}"' for name, values in choices.items())

    shown = attributes(
        value=["$a", "$a.b[0]", "$a, $b", "$b", "$[", "text"],
        valueType=["text", "text", "url"],
        encoding=["none", "none", "base64", "base64unicode"],
        textKey=["text", "id"],
    )
    kind, control = draw(st.sampled_from(KINDS)), attributes(toName=["t", "t", "t,u", ""])
    return f'<View><{kind} name="t" {shown}/><Labels name="l" {control}><Label value="A"/></Labels></View>'


def client_of(folder, **overrides):
    closed = f"http://127.0.0.1:{free_port()}"
    app = create_app(
        settings=Settings(model_dir=folder, label_studio_url=closed, label_studio_api_key="k", **overrides)
    )
    backend = app.extensions["spanloop"]
    if not backend.settings.redis_url:
        backend.jobs.stop()
    backend.store.add(1, 100, CONFIG)
    return app.test_client()


@pytest.fixture(scope="module", params=["embedded", "workers"])
def client(request, tmp_path_factory):
    """With no worker."""
    if request.param == "embedded":
        return client_of(tmp_path_factory.mktemp("open"))
    database, redis = (request.getfixturevalue(name).new_database() for name in ("postgres", "redis"))
    return client_of(tmp_path_factory.mktemp("open"), database_url=database, redis_url=redis)


def test_the_routes_answer_with_no_worker_and_no_label_studio(client):
    assert client.get("/health").json == {"status": "UP"}
    assert client.post("/setup", json=VALID["/setup"]).json["model_version"].endswith("-0")
    assert client.post("/predict", json=VALID["/predict"]).json == {"results": [[]]}
    assert client.post("/webhook", json=VALID["/webhook"]).json == {"status": "ok"}
    assert client.post("/webhook", json=VALID["/webhook"] | {"project": {"id": 2}}).json == {"status": "ignored"}


@pytest.mark.parametrize(
    ("path", "change", "named"),
    [
        ("/setup", {"project": None}, "project"),
        ("/setup", {"project": "../1"}, "project"),
        ("/setup", {"schema": "<View"}, "schema: The labeling config is not valid XML"),
        ("/setup", {"schema": '<!DOCTYPE a [<!ENTITY b "c">]><View/>'}, "schema"),
        ("/setup", {"schema": '<View><Image name="i" value="$i"/></View>'}, "nothing to tag"),
        ("/setup", {"extra_params": "{oops"}, "extra_params"),
        ("/setup", {"extra_params": {"batch": 0}}, "extra_params.batch"),
        ("/setup", {"extra_params": '{"encoder": "/etc"}'}, "cannot set 'encoder'"),
        ("/setup", {"extra_params": {"label_studio_url\r\nX: y": 1}}, "cannot set"),
        ("/setup", {"extra_params": {"tagger": "os:system"}}, "cannot load code"),
        ("/setup", {"extra_params": {"Strategy": "mix+os:system"}}, "cannot load code"),
        ("/setup", {"extra_params": {"entity_model": "/etc"}}, "cannot set"),
        ("/setup", {"extra_params": {"tagger": "best"}}, "extra_params: There is no tagger"),
        ("/setup", {"extra_params": {"strategy": "mix+"}}, "extra_params: There is no strategy"),
        ("/setup", {"extra_params": {"preset": ["paper"]}}, "extra_params.preset"),
        ("/setup", {"extra_params": {"label_map": '{"a":' * 2000}}, "extra_params.label_map"),
        ("/setup", {"schema": CONFIG.replace("$text", "$text " + "a" * 10_000)}, "limit is 10,000"),
        ("/predict", {"tasks": "x"}, "tasks"),
        ("/predict", {"tasks": [{"id": 1}]}, "tasks.0.data"),
        ("/predict", {"tasks": [{"id": 2**70, "data": {}}]}, "tasks.0.id"),
        ("/webhook", {"action": 3}, "action"),
        ("/webhook", {"project": {}}, "project.id"),
        ("/webhook", {"annotation": {"id": 1, "task": "x"}}, "annotation.0.task"),
        ("/webhook", {"annotation": [{"id": 1, "task": "1_2"}]}, "annotation.0.task"),
        ("/webhook", {"project": {"id": 1, "created_at": "0001-01-01T00:00:00"}}, "project.created_at"),
    ],
)
def test_a_malformed_request_names_the_field(client, path, change, named):
    reply = client.post(path, json=VALID[path] | change)
    assert reply.status_code == 400 and named in reply.json["error"] and named in reply.status


@pytest.mark.parametrize("path", VALID)
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000], ids=lambda body: ascii(body[:3]))
def test_a_body_that_is_no_object(client, path, body):
    reply = client.post(path, data=body, content_type="application/json")
    assert reply.status_code == 400 and "body" in reply.json["error"]


@given(st.sampled_from(list(VALID)), st.data())
def test_no_value_causes_a_server_error(client, path, data):
    field = data.draw(st.sampled_from([*VALID[path], "annotations"]).filter(lambda name: name != "project"))
    assert client.post(path, json=VALID[path] | {field: data.draw(json_values)}).status_code in (200, 400)


@given(
    st.dictionaries(
        st.sampled_from(PROJECT_SETTINGS), json_values | st.dictionaries(texts, texts | st.lists(texts)), max_size=2
    )
)
def test_no_extra_params_cause_a_server_error(client, params):
    assert client.post("/setup", json=VALID["/setup"] | {"extra_params": params}).status_code in (200, 400)
    assert client.get("/projects/1").status_code == 200


@given(configs(), st.dictionaries(st.sampled_from(["a", "b", "$undefined$"]), json_values | texts))
def test_no_config_or_task_causes_a_server_error(client, config, data):
    body = VALID["/predict"] | {"label_config": config, "tasks": [{"id": 1, "data": data}]}
    assert client.post("/predict", json=body).status_code in (200, 400)


@given(
    st.sampled_from(["/", "/projects/", "/projects/1/", "/static/"]), st.text("019/.-%a\0😀", max_size=30), st.text()
)
def test_no_path_or_header_causes_a_server_error(client, folder, name, header):
    headers = {"HTTP_HOST": "localhost" + header[:3], "HTTP_AUTHORIZATION": "Basic " + header}
    assert client.get(folder + name).status_code < 500
    assert client.get(folder, environ_overrides=headers).status_code < 500


def test_a_huge_body_is_refused_unread(client):
    reply = client.post("/predict", json={}, environ_overrides={"CONTENT_LENGTH": str(MAX_BODY_BYTES + 1)})
    assert reply.status_code == 413


def test_without_credentials_only_this_machine_is_served(client):
    body = VALID["/setup"]
    assert client.post("/setup", json=body, headers={"Host": "rebound.example"}).status_code == 403
    assert client.post("/setup", json=body, environ_overrides={"REMOTE_ADDR": "192.0.2.1"}).status_code == 403
    assert client.post("/setup", data="{}", content_type="text/plain").status_code == 415
    assert client.post("/setup", json=body, headers={"Host": "[::1]:9090"}).status_code == 200


def test_credentials_cover_all_but_health(tmp_path):
    client = client_of(tmp_path, basic_auth_user="u", basic_auth_pass="pässword")
    assert client.get("/health").status_code == 200
    for path, body in VALID.items():
        statuses = [
            client.post(path, json=body, auth=auth).status_code for auth in (None, ("u", "x"), ("u", "pässword"))
        ]
        assert statuses == [401, 401, 200]
    rules = [str(rule) for rule in client.application.url_map.iter_rules() if rule.endpoint != "health"]
    paths = [re.sub("<.*>", "1", rule) for rule in [*rules, "/health/", "/other"]]
    methods = "GET", "POST", "HEAD", "OPTIONS", "PUT"
    assert "/metrics" in paths and {client.open(path, method=one).status_code for path in paths for one in methods} == {
        401
    }


def test_another_sites_page_may_link_to_the_dashboard_and_no_more(client):
    def status(destination):
        return client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}).status_code

    assert [status(kind) for kind in ("document", "iframe", "image", "empty")] == [200, 403, 403, 403]
    assert client.post("/projects/1/try", data={"text": "Oslo"}).status_code == 415


def test_the_dashboard_names_what_it_refuses(client):
    assert "no project 2" in client.get("/projects/2").json["error"]
    assert "no model yet" in client.get("/projects/1/model.zip").json["error"]
    assert "at most 5000" in client.post("/projects/1/try", json={"text": "a" * 5001}).json["error"]


def test_the_dashboard_shows_progress_and_keeps_the_last_error(tmp_path):
    client = client_of(tmp_path)
    store = client.application.extensions["spanloop"].store
    project = store.add(3, 100, CONFIG)
    store.record_error(project.id, "The <disk> was full.")
    store.record_error(project.id, None, phase="encoding", progress=0.4)
    with worker_lock(store.settings):
        page = client.get("/projects/3").text
    assert "The &lt;disk&gt; was full." in page and '<progress value="0.4"' in page
    assert "<progress" not in client.get("/projects/3").text
