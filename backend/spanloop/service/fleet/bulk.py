"""Handing a bulk run to the workers in shards, and following them."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from pydantic import BaseModel
from redis import RedisError
from rq.job import Job, JobStatus
from rq.serializers import JSONSerializer
from rq.utils import now

from spanloop.errors import SpanloopError, Unavailable
from spanloop.service.bulk import BulkRun, Tally
from spanloop.service.fleet.queues import PRELABEL, Queues, reaching_redis
from spanloop.service.leases import count_workers
from spanloop.service.store import Store

_SHARDS_A_WORKER = 2  # under way or waiting
_POLL_SECONDS = 0.2
_SILENT_SECONDS = 150  # longer than any one step of a shard, such as a request to Label Studio
_PAUSE_SECONDS = 5  # for a write that is under way to land, or a service to come back
_FRUITLESS_PASSES = 5


class Outcome(BaseModel):
    """Of a shard. The defaults are those of one that was never finished."""

    tally: Tally = Tally()
    error: str | None = "Workers keep failing at their shards. Their logs have the cause. Run again, it resumes."
    passing: bool = True


def run_on_workers(store: Store, run: BulkRun) -> Iterator[None]:
    """After a fault that passes, or a shard that is lost with its worker, another pass lists what remains."""
    if not count_workers(store):
        raise SpanloopError("No worker is running. Start `spanloop worker`, and run this again.")
    queues, fruitless = Queues(store.settings), 0
    while True:
        written = run.tally.written
        try:
            with reaching_redis():
                yield from _pass(store, queues, run)
            return
        except SpanloopError as error:
            fruitless = 0 if run.tally.written > written else fruitless + 1
            if not error.passing or fruitless == _FRUITLESS_PASSES:
                raise
        finally:
            with suppress(RedisError):
                queues.of(PRELABEL, run.project.id).empty()  # type: ignore[no-untyped-call]
        run.disown_shards()
        run.tally.problems.clear()
        time.sleep(_PAUSE_SECONDS)


def _pass(store: Store, queues: Queues, run: BulkRun) -> Iterator[None]:
    queues.of(PRELABEL, run.project.id).empty()  # type: ignore[no-untyped-call]
    shards, open_ids, fault = run.shards(), list[str](), None
    while True:
        if not (workers := count_workers(store)):
            raise Unavailable("No worker is running any more. Start `spanloop worker`, and run this again.")
        for shard in islice(shards, 0 if fault else max(0, _SHARDS_A_WORKER * workers - len(open_ids))):
            open_ids += [job.id for job in queues.add(PRELABEL, run.project.id, [shard.model_dump()])]
        if not open_ids:
            break
        time.sleep(_POLL_SECONDS)
        jobs = Job.fetch_many(open_ids, queues.redis, JSONSerializer)
        open_ids = [job.id for job in jobs if job and _is_alive(job)]
        for job in (job for job in jobs if not job or job.id not in open_ids):
            outcome = Outcome(**(job and job.return_value()) or {})
            run.tally.written += outcome.tally.written
            run.tally.problems += outcome.tally.problems
            if outcome.error:
                fault = (Unavailable if outcome.passing else SpanloopError)(outcome.error)
        yield
    if fault:
        raise fault


def _is_alive(job: Job) -> bool:
    status = job.get_status(refresh=False)
    if status == JobStatus.QUEUED and job.get_position() is not None:
        return True
    last = max(filter(None, [job.last_heartbeat, job.enqueued_at]))
    return status in (JobStatus.QUEUED, JobStatus.STARTED) and (now() - last).total_seconds() < _SILENT_SECONDS
