"""`spanloop worker`: the turns of the projects that it holds, and then any project's shards."""

import logging
import random
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn

import rq
from redis import RedisError
from rq.exceptions import DequeueTimeout, InvalidJobOperation, NoSuchJobError
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.utils import now
from sqlalchemy import select

from spanloop.errors import SpanloopError, Unavailable
from spanloop.learning.learner import check_methods
from spanloop.learning.pool import Entry
from spanloop.learning.working_set import Member
from spanloop.logs import start_logging
from spanloop.service.bulk import Shard, work_through
from spanloop.service.fleet.bulk import Outcome
from spanloop.service.fleet.calls import answer_calls
from spanloop.service.fleet.queues import ENCODE, PRELABEL, TURN, Queues, reaching_redis
from spanloop.service.history import StoredPool
from spanloop.service.store import Store
from spanloop.service.tables import Project
from spanloop.service.worker import Worker
from spanloop.settings import Settings
from spanloop.studio.client import Studio
from spanloop.taggers.features import shared_featurizer
from spanloop.text.chunks import chunks

logger = logging.getLogger(__name__)

_SHARD_CHARACTERS = 10_000  # a few of the encoder's batches
_SHORTEST_WAIT = 0.01  # to Redis, a wait of 0 has no end
_RQ_SECONDS = 60  # without a sign of life for that long, RQ takes a worker for dead
# Redis is down, or has come back without the job that is running.
_REDIS_LOST = RedisError, InvalidJobOperation, NoSuchJobError

_worker: ContextVar[Worker] = ContextVar("worker")


def run(settings: Settings) -> NoReturn:
    if not settings.redis_url:
        raise SpanloopError(
            "A worker needs SPANLOOP_REDIS_URL and SPANLOOP_DATABASE_URL. Without them, `spanloop serve` has its own."
        )
    check_methods(settings)
    start_logging(settings)
    fleet = _Fleet(settings)
    threading.Thread(target=answer_calls, args=[settings, fleet.worker.loops.copy], daemon=True).start()
    logger.info("The worker has started, with data in %s.", settings.model_dir)
    fleet.worker.run(fleet.wait)


class _RQWorker(rq.SimpleWorker):
    """It does not fork, so the encoder and the projects' models stay loaded."""

    def handle_exception(self, job: Job, *exc_info: Any) -> None:
        if not isinstance(exc_info[1], _REDIS_LOST):
            super().handle_exception(job, *exc_info)


class _Fleet:
    def __init__(self, settings: Settings) -> None:
        self._queues, studio = Queues(settings), Studio(settings)
        self.worker = Worker(Store(settings), studio, self._share)
        _worker.set(self.worker)
        with reaching_redis():
            self._queues.redis.ping()
            self._rq = _RQWorker([], connection=self._queues.redis, serializer=JSONSerializer, worker_ttl=20)
        self._warned = False

    def wait(self, seconds: float) -> None:
        """Run one job, if any comes in that time. RQ's own loop has no place for the work that nobody asks for."""
        try:
            self._take_job(seconds)
            self._warned = False
        except (*_REDIS_LOST, Unavailable) as error:
            if isinstance(error, RedisError) and not self._warned:
                logger.warning("Redis failed (%s). Until it is back, rounds go on, but no shards.", error)
                self._warned = True
            time.sleep(seconds)

    def _take_job(self, seconds: float) -> None:
        with self.worker.store.begin() as db:
            projects = list(db.scalars(select(Project.id)))
        # Its own encoding it does from the other end.
        kinds = [PRELABEL] if self.worker.busy else [ENCODE, PRELABEL]
        shards = [(kind, key) for key in projects for kind in kinds]
        random.shuffle(shards)
        wanted = [(TURN, key) for key in [*self.worker.loops] or [0]] + (shards or [(PRELABEL, 0)])
        self._rq.queues = queues = [self._queues.of(*name) for name in wanted]
        if not self._queues.redis.hexists(self._rq.key, "birth"):  # Redis may have been restarted
            self._queues.redis.delete(self._rq.key)
            self._rq.register_birth()  # type: ignore[no-untyped-call]
        self._rq.heartbeat(_RQ_SECONDS)
        if self._rq.should_run_maintenance_tasks:
            self._rq.clean_registries()  # type: ignore[no-untyped-call]
        with suppress(DequeueTimeout):
            timeout: Any = seconds if seconds > _SHORTEST_WAIT else None
            if found := rq.Queue.dequeue_any(queues, timeout, self._queues.redis, serializer=JSONSerializer):
                self._rq.execute_job(*found)

    def _share(self, project_id: int, entries: Iterable[Entry], whole: bool) -> None:
        """Others begin at the far end, and both sides pass over what is cached. So a lost shard only costs time."""
        with suppress(RedisError):
            if self._queues.of(ENCODE, project_id).is_empty():
                _, *shards = list(chunks(entries, lambda entry: len(entry.text), _SHARD_CHARACTERS)) or [[]]
                jobs = ([project_id, [entry.key for entry in shard], whole] for shard in reversed(shards))
                self._queues.add(ENCODE, project_id, *jobs)


def turn() -> None:
    _worker.get().step()


def encode(project_id: int, task_ids: list[int], whole: bool) -> None:
    store = _worker.get().store
    with suppress(SpanloopError):  # the project's own worker meets the same fault, and tells of it
        entries = StoredPool(store, project_id).entries(task_ids)
        texts = (entry.text if whole else Member.of(entry).excerpt for entry in entries)
        _between_rounds(shared_featurizer(store.settings).prepare(texts))


def prelabel(shard: dict[str, Any]) -> dict[str, Any]:
    worker, outcome = _worker.get(), Outcome()
    try:
        if _between_rounds(work_through(worker.store, worker.studio, Shard(**shard), outcome.tally)):
            outcome.error = None
    except SpanloopError as error:
        outcome.error, outcome.passing = str(error), error.passing
    return outcome.model_dump()


def _between_rounds(steps: Iterator[None]) -> bool:
    """False if the worker is stopped first."""
    worker, job = _worker.get(), rq.get_current_job()
    assert isinstance(job, Job)
    for _ in steps:
        if worker.stopping:
            return False
        worker.step()
        with suppress(RedisError):
            job.heartbeat(now(), _RQ_SECONDS, xx=True)
    return True
