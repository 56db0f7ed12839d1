"""The web process's handle on the workers, and the workers' end of its model calls.

A call does not go through RQ, where it would wait for a fit. A thread of each worker answers them.
"""

import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from redis import RedisError

from spanloop.errors import Unavailable
from spanloop.service.fleet.queues import TURN, Queues, reaching_redis
from spanloop.service.leases import count_workers
from spanloop.service.model_calls import answer, load_encoder
from spanloop.service.store import Store
from spanloop.settings import Settings

_WAKE_SECONDS = 0.2  # Label Studio gives a webhook one second
_CALL_SECONDS = 15


class Workers:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, Queues(store.settings).redis
        self._hasty = Queues(store.settings, _WAKE_SECONDS)

    def wake(self, project_id: int) -> None:
        with suppress(RedisError):  # its worker also looks for hints every second
            if self._hasty.of(TURN, project_id).is_empty():
                self._hasty.add(TURN, project_id, [])

    def ask(self, project_id: int | None, request: bytes) -> bytes:
        """Of that project's worker, which holds its model; or of any."""
        call, deadline = f"spanloop:call:{secrets.token_hex(8)}", time.monotonic() + _CALL_SECONDS
        with reaching_redis():
            # It expires, since it holds a text.
            sending = self._redis.pipeline().set(call, request, ex=_CALL_SECONDS).rpush(_line(project_id), call)
            sending.expire(_line(project_id), _CALL_SECONDS).execute()
            try:
                while not (reply := self._redis.blpop(f"{call}:reply", 1)):
                    if time.monotonic() > deadline or not count_workers(self._store):
                        raise Unavailable("No worker answered. Check that `spanloop worker` runs, with these settings.")
            finally:
                self._redis.delete(call)
        return reply[1]


def answer_calls(settings: Settings, projects: Callable[[], Iterable[int]]) -> None:
    """For ever."""
    redis = Queues(settings).redis
    load_encoder(settings)
    while True:
        try:
            if (found := redis.blpop([*map(_line, projects()), _line(None)], 1)) and (request := redis.get(found[1])):
                reply = found[1] + b":reply"
                redis.pipeline().rpush(reply, answer(request, settings)).expire(reply, _CALL_SECONDS).execute()
        except RedisError:  # the main thread tells of it
            time.sleep(1)


def _line(project_id: int | None) -> str:
    return f"spanloop:calls:{project_id or 'any'}"
