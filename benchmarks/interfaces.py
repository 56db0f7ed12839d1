"""Time every command, route and Python call on a small and a large input. docs/figures.md explains the figures.

python -m benchmarks.interfaces CORPUS
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import httpx
import typer

import spanloop
from benchmarks.meters import seconds
from benchmarks.stack import SPANLOOP, Backend, Site
from spanloop.formats import writers
from spanloop.formats.documents import read_documents
from spanloop.formats.lines import Document
from spanloop.service.tables import IDLE

Timings = Iterator[tuple[str, float]]


def main(corpus: Path, small: int = 50, large: int = 1000) -> None:
    """A size is that many labelled sentences, and as many unlabelled."""
    unused = iter({document.text: document for document in read_documents(corpus)}.values())
    table = defaultdict(list)
    with tempfile.TemporaryDirectory() as name, Site(Path(name)) as site:
        for size in small, large:
            labelled, new, spare = (list(islice(unused, count)) for count in (size, size, 20))
            new = [replace(document, spans=None) for document in new]
            (folder := Path(name) / str(size)).mkdir()
            os.environ["MODEL_DIR"] = str(folder / "data")
            for file, documents in ("labelled", labelled), ("new", new), ("both", labelled + new):
                (folder / file).write_text("\n".join(writers.to_jsonl(documents)), encoding="utf-8")
            for part in on_files(folder, size), in_python(folder, labelled, new), on_a_project(folder, site, spare):
                for feature, taken in part:
                    print(f"{size}: {feature}: {taken:.3f}", file=sys.stderr)
                    table[feature].append(taken)
    for feature, (quick, slow) in table.items():
        print(f"| {feature} | {quick:.2g} | {slow:.2g} | {slow / quick:.1f} |")


def run(folder: Path, environment: dict[str, str], *arguments: str) -> float:
    options = {"cwd": folder, "env": os.environ | environment, "check": True, "stdout": subprocess.DEVNULL}
    return seconds(lambda: subprocess.run([sys.executable, *arguments], **options))


def commands(folder: Path, environment: dict[str, str], lines: dict[str, str]) -> Timings:
    return ((feature, run(folder, environment, *SPANLOOP, *line.split())) for feature, line in lines.items())


def on_files(folder: Path, size: int) -> Timings:
    split = f"--pool {size // 2} --test {size // 3}"
    lines = {
        "`--help`": "--help",
        "`convert`": "convert labelled --to conll --lossy",
        "`train`, new text": "train labelled --out model",
        "`train`": "train labelled --out model",
        "`tag`, new text": "tag model new",
        "`tag`": "tag model new",
        "`rank`": "rank model new",
        "`review FILE`": "review labelled",
        "`simulate`, 20 picks, one run": f"simulate labelled --budget 20 --runs 1 {split}",
        "`train --tagger crfsuite`": "train labelled --out paper --tagger crfsuite",
    }
    yield from commands(folder, {}, lines)
    script = "import spanloop; spanloop.load('model').tag(['A text that was never seen.'])"
    yield "A script that loads a model and tags one new text", run(folder, {}, "-c", script)


def in_python(folder: Path, labelled: list[Document], new: list[Document]) -> Timings:
    texts, model = [document.text for document in labelled + new], spanloop.load(folder / "model")
    yield "`load`", seconds(lambda: spanloop.load(folder / "model"))
    yield "`tag`, in Python", seconds(lambda: model.tag(texts[len(labelled) :]))
    learner = spanloop.Learner(texts, sorted({span.label for document in labelled for span in document.spans}))
    yield "`next_batch`, the first", seconds(learner.next_batch)
    for key, document in enumerate(labelled[1:], 1):
        learner.teach(key, document.spans)
    yield "`next_batch`, with a first fit", seconds(learner.next_batch)
    yield "`teach` and `prelabel`", seconds(lambda: (learner.teach(0, labelled[0].spans), learner.prelabel(len(new))))
    yield "`next_batch`", seconds(learner.next_batch)
    yield "`save`", seconds(lambda: learner.save(folder / "saved"))


def on_a_project(folder: Path, site: Site, spare: list[Document]) -> Timings:
    backend = Backend(site, folder)
    environment = backend.settings.as_environment()
    try:
        yield "`serve`, until it answers", seconds(backend.start)
        yield from commands(folder, environment, {"`create`": f"create both --backend-url {backend.url}"})
        [number] = backend.store.projects()
        yield "From then until the project is idle", seconds(partial(until_idle, backend, number))
        yield from routes(backend, number, spare)
        lines = {f"`{name}`": f"{name} --project {number}" for name in ("status", "doctor", "export", "connect")}
        lines |= {"`review --project`": f"review --project {number}", "`prelabel`": "prelabel"}
        lines |= {"`backup`": "backup copy"}
        lines |= {f"`{name}`": f"{name} --project {number}" for name in ("passages", "disconnect", "forget")}
        yield from commands(folder, environment, lines)
    finally:
        backend.stop()
    yield from commands(folder, {"MODEL_DIR": str(folder / "restored")}, {"`restore`": "restore copy"})


def until_idle(backend: Backend, number: int) -> None:
    while not ((project := backend.store.find(number)).trained_on and project.phase == IDLE):
        time.sleep(0.1)


def routes(backend: Backend, number: int, spare: list[Document]) -> Timings:
    """Medians of nine calls."""
    project, texts = backend.store.find(number), (document.text for document in spare)
    identity, page = {"project": f"{number}.{project.created}"}, f"/projects/{number}"

    def task(text: str) -> dict:
        return identity | {"label_config": project.label_config, "tasks": [{"id": 10**9, "data": {"text": text}}]}

    calls = {
        "`/health`": ("/health", None),
        "`/setup`": ("/setup", lambda: identity | {"schema": project.label_config}),
        "`/predict`, new text": ("/predict", lambda: task(next(texts))),
        "`/predict`": ("/predict", lambda: task(spare[0].text)),
        "The list of projects": ("/", None),
        "The dashboard": (page, None),
        "Its box to try the model": (f"{page}/try", lambda: {"text": spare[0].text}),
        "Its download": (f"{page}/model.zip", None),
        "`/metrics`": ("/metrics", None),
        "`/webhook`": ("/webhook", lambda: {"action": "START_TRAINING", "project": {"id": number}}),
    }
    with httpx.Client(base_url=backend.url, auth=backend.settings.credentials, timeout=100, trust_env=False) as http:

        def call(path: str, body) -> None:
            (http.post(path, json=body()) if body else http.get(path)).raise_for_status()

        for feature, (path, body) in calls.items():
            yield feature, statistics.median(seconds(partial(call, path, body)) for _ in range(9))


if __name__ == "__main__":
    typer.run(main)
