"""The worker's rounds on our own store, at sizes that Label Studio would take hours to import."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from sqlalchemy import func, insert, select, update
from threadpoolctl import threadpool_limits

from benchmarks.meters import seconds
from benchmarks.services import Postgres
from spanloop.database import update_statistics
from spanloop.formats.labeling import write_config
from spanloop.learning.learner import Learner
from spanloop.service import history
from spanloop.service.models import Models
from spanloop.service.queueing import Queue
from spanloop.service.status import status_of
from spanloop.service.store import Store, digest
from spanloop.service.tables import Annotation, Kind, Task
from spanloop.settings import Settings
from spanloop.taggers.features import shared_featurizer
from spanloop.text.spans import Example

SIZES = 10_000, 1_000_000
DISTINCT, ROUNDS = 2500, 12


def compare(folder: Path, texts: list[Example], postgres: Postgres) -> None:
    texts = texts[:DISTINCT]
    vectors = shared_featurizer(Settings())
    for _ in vectors.prepare(one.text for one in texts):
        pass
    print("database, tasks: first batch, round, status (ms), peak memory, database (MB)")
    for name in "SQLite", "PostgreSQL":
        found = []
        for size in SIZES:
            url = postgres.new_database() if name == "PostgreSQL" else None
            store = Store(Settings(model_dir=folder / f"{name}{size}", database_url=url))
            fill(store, texts, size)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                found.append([*fresh.submit(measure, store.settings, texts).result(), megabytes(store)])
            print(f"{name}, {size:,}: " + ", ".join(f"{value:.0f}" for value in found[-1]), flush=True)
        print("  ratios: " + ", ".join(f"{large / small:.2f}" for small, large in zip(*found, strict=True)))


def fill(store: Store, texts: list[Example], size: int) -> None:
    """The texts over and over, so that neither size has any to encode."""
    project = store.add(1, 1, write_config(sorted({span.label for one in texts for span in one.spans})))
    same = {"project_id": project.id, "in_pool": True, "updated_at": 1, "origins": []}
    rows = [
        same
        | {"id": key, "position": key * 2654435761 % 2**32 / 2**32, "text": one.text, "text_hash": digest(one.text)}
        for key, one in enumerate(texts)
    ]
    with store.begin() as db:
        db.execute(insert(Task), rows)
        for first in range(len(texts), size, len(texts)):
            moved = {"id": Task.id + first, "position": (Task.id + first) * 2654435761 % 2**32 / float(2**32)}
            copies = select(*(moved.get(column.name, column) for column in Task.__table__.c))
            db.execute(
                insert(Task).from_select(
                    Task.__table__.c, copies.where(Task.project_id == project.id, Task.id < len(texts))
                )
            )
        assert db.scalar(select(func.count()).select_from(Task)) == size
    update_statistics(store.engine, "tasks")  # as the sync does
    store.engine.dispose()  # else the first round would pay for clearing the log of that one huge transaction


def measure(settings: Settings, texts: list[Example]) -> list[float]:
    threadpool_limits(1, "blas")
    store = Store(settings)
    project = store.find(1)
    # With the usual MODEL_DIR's vectors.
    learner = Learner(history.StoredPool(store, project.id), [], settings=Settings())
    models = Models(store, project, learner)
    queue = Queue(store, None, project.id, learner, models.serving)

    def round_() -> list[int]:
        models.refit(store.project(project.id))
        queue.run_round()
        with store.begin() as db:
            return [pick.task_id for pick in history.open_picks(db, project.id)]

    times = []
    for _ in range(1 + ROUNDS):
        began, batch = time.perf_counter(), round_()
        times.append(time.perf_counter() - began)
        list(queue.read_ahead(lambda _: None))
        with store.begin() as db:
            db.execute(update(Task).filter_by(project_id=project.id).where(Task.id.in_(batch)).values(in_pool=False))
            db.add_all(answer(project, key, texts[key % len(texts)]) for key in batch)
    status = seconds(lambda: status_of(store, store.project(project.id)))
    memory = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
    return [1000 * times[0], 1000 * median(times[1:]), 1000 * status, memory]


def answer(project, key: int, example: Example) -> Annotation:
    return Annotation(
        project_id=project.id,
        id=key,
        task_id=key,
        kind=Kind.ANSWER,
        ground_truth=False,
        spans=list(example.spans),
        beside=False,
        misplaced=0,
        text_hash=digest(example.text),
        labels=list(project.labeling.labels),
        sources=["text"],
        updated_at=time.time(),
    )


def megabytes(store: Store) -> float:
    if not store.settings.database_url:
        return sum(file.stat().st_size for file in store.folder.iterdir()) / 1e6
    with store.begin() as db:
        return db.scalar(select(func.pg_database_size(func.current_database()))) / 1e6
