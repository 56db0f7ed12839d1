"""The RQ queues. Each project has its own of each kind, so that none waits behind another's work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rq
from redis import Redis, RedisError
from rq.exceptions import NoSuchJobError
from rq.job import Job
from rq.serializers import JSONSerializer

from spanloop.errors import SpanloopError, Unavailable
from spanloop.settings import Settings

# Each is also the name of its function in worker.py.
TURN, ENCODE, PRELABEL = "turn", "encode", "prelabel"
_KEPT_SECONDS = 600


class Queues:
    def __init__(self, settings: Settings, patience: float = 10) -> None:
        assert settings.redis_url
        try:
            url = settings.redis_url.get_secret_value()
            self.redis: Any = Redis.from_url(url, socket_connect_timeout=min(patience, 2), socket_timeout=patience)
        except ValueError:
            raise SpanloopError("SPANLOOP_REDIS_URL is not a valid URL. In a password, write / as %2F.") from None

    def of(self, kind: str, project_id: int) -> rq.Queue:
        return rq.Queue(f"spanloop-{kind}-{project_id}", self.redis, serializer=JSONSerializer)

    def add(self, kind: str, project_id: int, *jobs: list[Any]) -> list[Job]:
        """Each job is its arguments. They hold ids, and never a text."""
        function, kept = f"spanloop.service.fleet.worker.{kind}", _KEPT_SECONDS * (kind == PRELABEL)
        options: dict[str, Any] = {"timeout": -1, "result_ttl": kept, "failure_ttl": _KEPT_SECONDS, "description": kind}
        return self.of(kind, project_id).enqueue_many([rq.Queue.prepare_data(function, one, **options) for one in jobs])


@contextmanager
def reaching_redis() -> Iterator[None]:
    try:
        yield
    except (RedisError, NoSuchJobError) as error:
        raise Unavailable(f"Redis failed ({error}). Check that it runs, and SPANLOOP_REDIS_URL.") from None
