"""Play annotator through a real Label Studio, and measure the loop. docs/figures.md explains the figures.

python -m benchmarks.live_loop CORPUS
python -m benchmarks.live_loop CORPUS --tasks 2000 --task-words 5000 --label 20
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import psutil
import typer

from benchmarks.annotator import Annotator
from benchmarks.meters import PeakMemory, TimingProxy
from spanloop.database import open_engine
from spanloop.formats import jsonl
from spanloop.formats.documents import read_documents
from spanloop.formats.labeling import parse_config
from spanloop.formats.lines import Document
from spanloop.launch.children import free_port, run_backend, run_studio
from spanloop.launch.logins import ensure_logins
from spanloop.launch.new_project import ProjectPlan, ensure_project
from spanloop.service.connection import connect
from spanloop.service.status import Status, status_of
from spanloop.service.store import Store
from spanloop.service.wording import figure
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from spanloop.studio.wiring import TITLE
from spanloop.taggers.vector_cache import cache_place
from spanloop.text.metrics import span_f1
from spanloop.text.spans import Span
from spanloop.text.words import split_words

TEST_SENTENCES = 800
PATIENCE_SECONDS = 600


@dataclass
class Session:
    answers: list[Document] = field(default_factory=list)
    from_queue: int = 0
    studio_seconds: list[float] = field(default_factory=list)
    model_seconds: list[float] = field(default_factory=list)
    assessing: list[bool] = field(default_factory=list)


def main(
    corpus: Path, tasks: int = 5000, label: int = 250, task_words: int = 0, think: float = 0, seed: int = 0
) -> None:
    """--task-words joins sentences into tasks of that length. --think is the pause before each submit, in seconds."""
    rng = np.random.default_rng(seed)
    distinct = list({document.text: document for document in read_documents(corpus)}.values())
    sentences = [distinct[index] for index in rng.permutation(len(distinct))]
    test, rest = sentences[:TEST_SENTENCES], sentences[TEST_SENTENCES:]
    pool = [join_sentences(rest, task_words, rng) for _ in range(tasks)] if task_words else rest[:tasks]
    labels = sorted({span.label for document in sentences for span in document.spans})

    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        logins = ensure_logins(folder / "logins.env")
        studio_child = running.enter_context(run_studio(folder, free_port(), logins))
        studio_child.wait_until_up()
        token = logins["LABEL_STUDIO_API_KEY"]
        settings = Settings(
            label_studio_url=studio_child.url, label_studio_api_key=token, model_dir=folder / "data", seed=seed
        )
        studio, store = Studio(settings), Store(settings)
        plan = ProjectPlan(corpus.name, "benchmark", labels, [Document(document.text) for document in pool])
        project_id = ensure_project(studio, plan, lambda message: None)

        began, port = time.perf_counter(), free_port()
        backend = running.enter_context(run_backend(settings, port, folder / "backend.log"))
        memory, proxy = PeakMemory(backend.process.pid), TimingProxy(port)
        backend.wait_until_up()
        connect(store, studio, project_id, proxy.url)

        def status() -> Status:
            return status_of(store, store.find(project_id))

        wait_for(lambda: len(status().queue) >= settings.batch, 0.2)
        first_batch, first_words = time.perf_counter() - began, encoded_words(settings)
        running.callback((done := threading.Event()).set)
        threading.Thread(target=watch, args=[f"{backend.url}/projects/{project_id}", done]).start()
        session = annotate(studio, project_id, backend.url, proxy, pool, label, think)
        end, peak = status(), memory.bytes
        pool_words = sum(len(split_words(document.text)) for document in pool)
        print(f"First batch queued {first_batch:.1f} s after the backend was started, {first_words:,} words encoded")
        print(f"Words encoded in all: {encoded_words(settings):,} of {pool_words:,}")
        print(f"Tasks from our queue: {session.from_queue} of {label}; picked by {end.picked_by}")
        print(f"Weights after {end.rounds} rounds:", {name: round(weight, 3) for name, weight in end.experts.items()})
        print(f"Edits counted: {end.edits}; problems: {end.problems or 'none'}")
        if end.quality:
            print(f"F1 on new text, as estimated at {end.assessed} tasks: {figure(end.quality.new_text.f1)}")
        report_times(session, proxy)
        print(f"Peak memory of the backend's processes: {peak / 1e9:.2f} GB")
        report_quality(settings, Path(end.model_folder), session.answers, test)


def watch(dashboard: str, done: threading.Event) -> None:
    """As an open page does."""
    with httpx.Client(trust_env=False) as http:
        while not done.wait(3):
            http.get(dashboard).raise_for_status()


def is_assessing() -> bool:
    children = psutil.Process().children(recursive=True)
    with suppress(psutil.Error):
        return any("spanloop.service.report_process" in child.cmdline() for child in children if child.nice() == 19)
    return False


def annotate(
    studio: Studio,
    project_id: int,
    backend_url: str,
    proxy: TimingProxy,
    pool: list[Document],
    count: int,
    think: float,
) -> Session:
    remote, session = studio.project(project_id), Session()
    annotator = Annotator(studio, project_id, parse_config(remote.label_config))
    truth = {document.text: document for document in pool}
    setup = {"project": f"{remote.id}.{remote.created}", "schema": remote.label_config}
    http = httpx.Client(trust_env=False)

    def served_version() -> str:
        return http.post(f"{backend_url}/setup", json=setup).json()["model_version"]

    def next_model(old: str) -> float:
        wait_for(lambda: served_version() != old, 0.02)
        return time.perf_counter()

    task = annotator.next_task()
    with ThreadPoolExecutor(1) as watcher:
        for _ in range(count):
            [stored] = studio.tasks(project_id, [task["id"]])
            session.from_queue += any(row.model_version == TITLE for row in stored.predictions)
            session.answers.append(truth[task["data"]["text"]])
            time.sleep(think)
            session.assessing.append(is_assessing())
            version, ours, began = served_version(), proxy.total, time.perf_counter()
            annotator.submit(task, list(session.answers[-1].spans))
            published = watcher.submit(next_model, version)
            task = annotator.next_task()  # at once, as the editor does
            session.studio_seconds.append(time.perf_counter() - began - (proxy.total - ours))
            session.model_seconds.append(published.result() - began)
    return session


def report_times(session: Session, proxy: TimingProxy) -> None:
    unit = np.median(session.studio_seconds)
    print(f"{'milliseconds':38}{'median':>8}{'95%':>8}{'max':>8}  median / Label Studio's")
    rows = {
        "Label Studio's own submit + next task": session.studio_seconds,
        "submit to new model": session.model_seconds,
    }
    for name, wanted in ("  of those, during an assessment", True), ("  and at other times", False):
        if some := np.array(session.model_seconds)[np.array(session.assessing) == wanted].tolist():
            rows[f"{name} ({len(some)})"] = some
    for name, seconds in (rows | proxy.seconds).items():
        median, high, worst = np.percentile(seconds, [50, 95, 100]) * 1000
        print(f"{name:38}{median:8.1f}{high:8.1f}{worst:8.1f}  {np.median(seconds) / unit:.3f}")


def report_quality(settings: Settings, live_model: Path, answers: list[Document], test: list[Document]) -> None:
    def spanloop(*arguments: object) -> str:
        command = [sys.executable, "-m", "spanloop.cli.main", *map(str, arguments)]
        environment = os.environ | settings.as_environment()
        return subprocess.run(command, env=environment, check=True, capture_output=True, encoding="utf-8").stdout

    folder = settings.model_dir
    for name, documents in ("train", answers), ("test", test):
        lines = (jsonl.dump(document, document.spans) + "\n" for document in documents)
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    spanloop("train", folder / "train.jsonl", "--out", folder / "trained")
    for name, model in ("the live model", live_model), ("`spanloop train`", folder / "trained"):
        records = map(json.loads, spanloop("tag", model, folder / "test.jsonl").splitlines())
        predicted = [[Span(**span) for span in record["spans"]] for record in records]
        print(f"Span F1 of {name}: {100 * span_f1([document.spans for document in test], predicted):.1f}")


def join_sentences(sentences: list[Document], words: int, rng: np.random.Generator) -> Document:
    text, spans = "", []
    while words > 0:
        sentence = sentences[rng.integers(len(sentences))]
        spans += [Span(span.start + len(text), span.end + len(text), span.label) for span in sentence.spans]
        text += sentence.text + " "
        words -= len(sentence.text.split())
    return Document(text, tuple(spans))


def encoded_words(settings: Settings) -> int:
    with open_engine(cache_place(settings)[0]).connect() as cache:
        return cache.exec_driver_sql("SELECT sum(words) FROM vectors").scalar()


def wait_for(condition: Callable[[], bool], interval: float) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The backend made no progress in {PATIENCE_SECONDS} s.")
        time.sleep(interval)


if __name__ == "__main__":
    typer.run(main)
