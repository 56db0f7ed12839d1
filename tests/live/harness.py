import time

from benchmarks.annotator import Annotator
from spanloop.formats.labeling import parse_config, write_config
from spanloop.service import history
from spanloop.service.connection import connect
from spanloop.service.status import status_of
from spanloop.service.tables import Hint
from tests.corpus import LABELS, sentences


def eventually(probe, seconds=90):
    """The probe's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(pause := min(0.4, 1.3 * pause))  # a probe may take CPU time from what it waits for
    return value


class Project(Annotator):
    """A new project in Label Studio, whose annotator knows the right spans."""

    def __init__(self, site, backend, examples=None, config=None, **fields):
        self.backend, self.examples = backend, sentences(80) if examples is None else examples
        self.config = config or write_config(LABELS)
        made = site.api.call("POST", "/api/projects/", {"title": "test", "label_config": self.config} | fields)
        super().__init__(site.api, made["id"], parse_config(self.config))
        self.created = site.api.project(self.project_id).created
        self.truth, self.data = {}, {}
        self.add(self.examples)

    def add(self, examples, data=None):
        """`data` is that of each task, if it is more than the example's text."""
        data = data or [{self.labeling.data_key: example.text} for example in examples]
        ids = (
            self.call("POST", "/import", [{"data": one} for one in data], return_task_ids=True)["task_ids"]
            if data
            else []
        )
        self.truth |= dict(zip(ids, examples, strict=True))
        self.data |= dict(zip(ids, data, strict=True))
        return ids

    def upload(self, name, content, as_one_task):
        """As the Import page does."""
        path = f"/api/projects/{self.project_id}/import"
        reply = self.studio.http.post(path, params={"commit_to_project": False}, files={name: (name, content)})
        body = {
            "file_upload_ids": reply.raise_for_status().json()["file_upload_ids"],
            "files_as_tasks_list": not as_one_task,
        }
        self.call("POST", "/reimport", body)

    def configure(self, config):
        self.call("PATCH", "/", {"label_config": config})
        self.config, self.labeling = config, parse_config(config)
        eventually(lambda: self.stored.label_config == self.studio.project(self.project_id).label_config)
        return self.settle()

    def call(self, method, path="/", body=None, **params):
        return self.studio.call(method, f"/api/projects/{self.project_id}{path}", body, **params)

    def action(self, name, task_ids, **fields):
        body = {"selectedItems": {"all": False, "included": list(task_ids)}} | fields
        return self.studio.call("POST", "/api/dm/actions", body, id=name, project=self.project_id)

    def connect(self, url=None):
        connect(self.backend.store, self.studio, self.project_id, url or self.backend.url)
        self.wait(lambda status: status.phase == "idle")
        return self

    def backend_form(self, title="my model", **fields):
        user, password = self.backend.settings.credentials
        body = {"project": self.project_id, "url": self.backend.url, "title": title, "auth_method": "BASIC_AUTH"}
        return body | {"basic_auth_user": user, "basic_auth_pass": password} | fields

    def add_backend(self, *title, **fields):
        """What the Settings > Model page does."""
        return self.studio.call("POST", "/api/ml/", self.backend_form(*title, **fields))

    def set_params(self, extra_params):
        """Until each entry has them. Label Studio may save a backend twice, and a listing may undo an edit."""

        def saved():
            stale = [one for one in self.studio.backends(self.project_id) if one.extra_params != extra_params]
            for entry in stale:
                self.studio.call("PATCH", f"/api/ml/{entry.id}", self.backend_form(extra_params=extra_params))
            return not stale

        eventually(lambda: saved() and not time.sleep(2) and saved())

    @property
    def stored(self):
        return self.backend.store.find(self.project_id)

    def status(self):
        return status_of(self.backend.store, self.stored)

    def wait(self, condition, seconds=90):
        try:
            return eventually(lambda: condition(status := self.status()) and status, seconds)
        except AssertionError:
            raise AssertionError(f"{self.status()}\n{self.backend.log.read_text()[-3000:]}") from None

    def settle(self):
        """Until every hint so far is taken, and the work it caused is done."""

        def quiet():
            with self.backend.store.begin() as db:
                waiting = db.query(Hint).filter_by(project_id=self.stored.id).count()
            return not waiting and (status := self.status()).phase == "idle" and status

        return eventually(lambda: quiet() and not time.sleep(0.3) and quiet())

    def learned(self):
        with self.backend.store.begin() as db:
            return {key: example.spans for key, example in history.examples(db, self.stored).items()}

    def picks(self):
        with self.backend.store.begin() as db:
            return history.picks(db, self.stored.id)

    def answer(self, task_id, spans=None, **fields):
        """Annotate a task of our own choosing, without looking at pre-labels."""
        example = self.truth[task_id]
        task = {"id": task_id, "data": self.data[task_id]}
        return self.submit(task, list(example.spans if spans is None else spans), **fields)

    def answer_some(self, count):
        """Tasks that are not queued, without waiting for the model."""
        taken = {*self.status().queue, *self.learned()}
        for task_id in [task_id for task_id in self.truth if task_id not in taken][:count]:
            self.answer(task_id)

    def teach(self, count):
        expected = self.status().trained_on + count
        self.answer_some(count)
        self.wait(lambda status: status.trained_on == expected)

    def label(self, count):
        """Work through the next tasks, and return them as they were served."""
        served = []
        for _ in range(count):
            served.append(task := self.next_task())
            before = self.status().trained_on
            self.submit(task, list(self.truth[task["id"]].spans))
            self.wait(lambda status, before=before: status.trained_on > before and status.phase == "idle")
        return served

    def predict(self, *texts, key=None):
        tasks = [
            {"id": 10**9 + index, "data": {key or self.labeling.data_key: text}} for index, text in enumerate(texts)
        ]
        body = {"tasks": tasks, "project": f"{self.project_id}.{self.created}", "label_config": self.config}
        return self.backend.post("/predict", body).raise_for_status().json()["results"]

    def hint(self, action="START_TRAINING"):
        self.backend.post("/webhook", {"action": action, "project": {"id": self.project_id}}).raise_for_status()
        return self.settle()
