"""Through a real Label Studio, on PostgreSQL."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.annotator import Annotator
from benchmarks.live_loop import encoded_words, wait_for
from benchmarks.meters import PeakMemory, TimingProxy
from benchmarks.stack import SPANLOOP, Backend, Site
from spanloop.formats.labeling import parse_config, write_config
from spanloop.service import history
from spanloop.service.connection import connect
from spanloop.service.tables import IDLE, Project, Task
from spanloop.settings import Settings
from spanloop.text.spans import Example

Corpora = list[list[Example]]

EMBEDDED = {"database_url": None, "redis_url": None}
LIMITS = {"/health": 1, "/webhook": 1, "/setup": 3, "/predict": 100}  # Label Studio's, in seconds
IMPORTED_AT_ONCE = 5000
ANNOTATORS, THINK_SECONDS, TEAM_SECONDS = 20, (5, 15), 60


class Made(Annotator):
    """A project, whose first tasks may come annotated. Beyond the corpus's size, a number keeps the texts apart."""

    def __init__(self, site: Site, corpus: list[Example], tasks: int, annotated: int = 0) -> None:
        config = write_config(sorted({span.label for one in corpus for span in one.spans}))
        made = site.api.call("POST", "/api/projects/", {"title": "scale", "label_config": config})
        super().__init__(site.api, made["id"], parse_config(config))
        self._corpus = corpus
        for first in range(0, tasks, IMPORTED_AT_ONCE):
            numbers = range(first, min(tasks, first + IMPORTED_AT_ONCE))
            rows = [self._task(number, number < annotated) for number in numbers]
            site.api.call("POST", f"/api/projects/{self.project_id}/import", rows)

    def _task(self, number: int, annotated: bool) -> dict:
        lap, place = divmod(number, len(self._corpus))
        text, spans = self._corpus[place].text + f" {lap}" * bool(lap), self._corpus[place].spans
        answers = [{"result": self.labeling.page([text]).result_of(spans, "")}] if annotated else []
        return {"data": {"text": text, "place": place}, "annotations": answers}

    def connect(self, backend: Backend, url: str | None = None) -> None:
        self._store = backend.store
        connect(backend.store, self.studio, self.project_id, url or backend.url)

    @property
    def stored(self) -> Project:
        return self._store.find(self.project_id)

    def queued(self) -> int:
        with self._store.begin() as db:
            return sum(pick.written for pick in history.open_picks(db, self.stored.id))

    def synced(self) -> int:
        with self._store.begin() as db:
            return db.query(Task.id).filter_by(project_id=self.stored.id).count()

    def rest(self) -> None:
        wait_for(lambda: self.stored.phase == IDLE, 0.2)

    def label(self, annotator: Annotator | None = None, think: float = 0) -> None:
        task = (annotator or self).next_task()
        time.sleep(think)
        (annotator or self).submit(task, list(self._corpus[task["data"]["place"]].spans))

    def label_and_rest(self) -> None:
        fits = self.stored.fits
        self.label()
        wait_for(lambda: self.stored.fits > fits, 0.05)
        self.rest()


@contextmanager
def started(site: Site, workers: int, environment: dict[str, str] | None = None, **settings) -> Iterator[Backend]:
    """With the encoder loaded. No workers means the embedded one."""
    with tempfile.TemporaryDirectory() as folder:
        backend = Backend(
            site, Path(folder), workers=workers, log_level="INFO", **settings | ({} if workers else EMBEDDED)
        )
        try:
            backend.start(**environment or {})
            wait_for(lambda: backend.log.read_text().count("The encoder is ready") == max(1, workers), 0.2)
            yield backend
        finally:
            backend.stop()


def tasks(site: Site, corpora: Corpora) -> None:
    print("tasks: first batch (s), with this many synced; synced and encoded (s); refit, round (ms); memory (MB)")
    for size in 10_000, 100_000:
        project = Made(site, corpora[0], size)
        with started(site, 0) as backend:
            memory, began = PeakMemory(backend.child.process.pid), time.perf_counter()
            project.connect(backend)
            wait_for(lambda project=project: project.queued() >= backend.settings.batch, 0.1)
            first, synced = time.perf_counter() - began, project.synced()
            project.rest()
            whole, fits, rounds = time.perf_counter() - began, [], set()
            assert project.synced() == size
            untrained = project.stored.round_seconds
            for _ in range(30):
                project.label_and_rest()
                fits.append(project.stored.fit_seconds)
                rounds.add(project.stored.round_seconds)
            times = f"{1000 * median(fits):.0f}, {1000 * median(rounds - {untrained}):.0f}"
            print(f"{size:,}: {first:.1f}, {synced:,}; {whole:.0f}; {times}; {memory.bytes / 1e6:.0f}", flush=True)


def workers(site: Site, corpora: Corpora) -> None:
    speeds, one_thread = [], dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    for count in 1, 2:
        project = Made(site, corpora[0], len(corpora[0]))
        with started(site, count, one_thread, sync_seconds=3600) as backend:
            project.connect(backend)
            wait_for(lambda project=project: project.synced() == len(corpora[0]) and project.queued() > 20, 0.2)
            began, words = time.perf_counter(), encoded_words(backend.settings)
            project.rest()
            speeds.append((encoded_words(backend.settings) - words) / (time.perf_counter() - began))
            print(
                f"{count} single-threaded worker(s): {speeds[-1]:.0f} words/s, {speeds[-1] / speeds[0]:.2f}x",
                flush=True,
            )


def projects(site: Site, corpora: Corpora) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The usual MODEL_DIR's vectors, so that a second run has little to encode.
        Path(folder, "vectors").symlink_to(Settings().folder("vectors"))
        made = [Made(site, corpora[number % len(corpora)], 2500, annotated=200) for number in range(20)]
        with started(site, 0, model_dir=folder, report_seconds=30) as backend:
            memory = PeakMemory(backend.child.process.pid)
            for project in made:
                project.connect(backend)
            for project in made:
                project.rest()
                project.label_and_rest()
            [web] = psutil.Process(backend.child.process.pid).children()
            each = ", ".join(f"{one.memory_info().rss / 1e9:.2f}" for one in [web, *web.children(recursive=True)])
            models = sum(file.stat().st_size for file in Path(folder, "models").rglob("*")) / 1e6
            print(f"20 projects: {memory.bytes / 1e9:.2f} GB at most; at the end {each}; models {models:.0f} MB")


def team(site: Site, corpora: Corpora) -> None:
    users = [site.join(number) for number in range(ANNOTATORS)]
    for count in 0, 2:
        project = Made(site, corpora[0], 10_000, annotated=100)
        with started(site, count) as backend:
            project.connect(backend, (proxy := TimingProxy(backend.port)).url)
            wait_for(lambda project=project: project.queued() > 20, 0.2)
            command = [sys.executable, *SPANLOOP, "prelabel", "--project", str(project.project_id)]
            environment, fits = os.environ | backend.settings.as_environment(), project.stored.fits
            proxy.seconds.clear()
            with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as bulk:
                with ThreadPoolExecutor(ANNOTATORS) as pool:
                    labelled = sum(pool.map(lambda user, project=project: _work(project, user), users))
                assert bulk.poll() is None, "the bulk run ended too soon"
                bulk.terminate()
            print(
                f"{count} RQ workers: {labelled} tasks, {project.stored.fits - fits} refits, {proxy.failures} failures"
            )
            for route, seconds in proxy.seconds.items():
                middle, high, worst = np.percentile(seconds, [50, 99, 100]) * 1000
                late = sum(one > LIMITS[route] for one in seconds)
                print(
                    f"  {route}: median {middle:.0f}, 99% {high:.0f}, most {worst:.0f} ms; {late}/{len(seconds)} late",
                    flush=True,
                )


def _work(project: Made, user) -> int:
    annotator, rng, labelled = Annotator(user, project.project_id, project.labeling), random.Random(), 0
    end = time.monotonic() + TEAM_SECONDS
    time.sleep(rng.uniform(0, THINK_SECONDS[0]))
    while time.monotonic() < end:
        project.label(annotator, rng.uniform(*THINK_SECONDS))
        labelled += 1
    return labelled
