"""Handing a bulk run to the workers in shards, and following them."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice

from redis import RedisError
from rq.job import Job, JobStatus
from rq.serializers import JSONSerializer
from rq.utils import now

from spanloop.errors import SpanloopError
from spanloop.service.bulk import BulkRun, Tally
from spanloop.service.fleet.queues import PRELABEL, Queues, reaching_redis
from spanloop.service.leases import count_workers
from spanloop.service.store import Store

_SHARDS_A_WORKER = 2  # under way or waiting
_POLL_SECONDS = 0.2
_SILENT_SECONDS = 150  # longer than any one step of a shard, such as a request to Label Studio
_PASSES = 3


def run_on_workers(store: Store, run: BulkRun) -> Iterator[None]:
    """If a shard is lost with its worker or with Redis, another pass lists what remains."""
    queues = Queues(store.settings)
    waiting = queues.of(PRELABEL, run.project.id)
    try:
        with reaching_redis():
            waiting.empty()  # type: ignore[no-untyped-call]
            for _ in range(_PASSES):
                run.tally.problems.clear()
                if (yield from _pass(store, queues, run)):
                    return
        raise SpanloopError("Workers keep failing at their shards. Their logs have the cause. Run again, it resumes.")
    finally:
        with suppress(RedisError):
            waiting.empty()  # type: ignore[no-untyped-call]


def _pass(store: Store, queues: Queues, run: BulkRun) -> Generator[None, None, bool]:
    shards, open_ids, whole = run.shards(), list[str](), True
    while True:
        if not (workers := count_workers(store)):
            raise SpanloopError("No worker is running. Start `spanloop worker`, and run this again.")
        for shard in islice(shards, max(0, _SHARDS_A_WORKER * workers - len(open_ids))):
            open_ids += [job.id for job in queues.add(PRELABEL, run.project.id, [shard.model_dump()])]
        if not open_ids:
            return whole
        time.sleep(_POLL_SECONDS)
        jobs = Job.fetch_many(open_ids, queues.redis, JSONSerializer)
        open_ids = [job.id for job in jobs if job and _is_alive(job)]
        for job in (job for job in jobs if not job or job.id not in open_ids):
            outcome = (job and job.return_value()) or {}
            if "error" in outcome:
                raise SpanloopError(outcome["error"])
            tally, whole = Tally(**outcome.get("tally", {})), whole and outcome.get("finished", False)
            run.tally.written += tally.written
            run.tally.problems += tally.problems
        yield


def _is_alive(job: Job) -> bool:
    status = job.get_status(refresh=False)
    if status == JobStatus.QUEUED and job.get_position() is not None:
        return True
    last = max(filter(None, [job.last_heartbeat, job.enqueued_at]))
    return status in (JobStatus.QUEUED, JobStatus.STARTED) and (now() - last).total_seconds() < _SILENT_SECONDS
