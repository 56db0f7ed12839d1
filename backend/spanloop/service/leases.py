"""Which worker has which project. Only that one syncs, fits and picks for it, and so its model stays warm.

A lease is a PostgreSQL advisory lock. It ends with its holder's connection, so a worker that is killed leaves none.
"""

import math
import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import text

from spanloop.database import is_postgres, postgres_failure
from spanloop.errors import Unavailable
from spanloop.service.job_process import worker_is_embedded
from spanloop.service.store import Store

SWEEP = 0  # held as a project is, by the worker that looks in on those that have no turns
_WORKERS, _PROJECTS = 0x53504C01, 0x53504C02
_BALANCE_SECONDS = 1
_LOCKS = """
    SELECT objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND classid = {} AND objsubid = 2 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# So that the server notices within half a minute that a worker's machine is gone.
_KEEPALIVES = {"idle": 10, "interval": 5, "count": 4}


def count_workers(store: Store) -> int:
    if not is_postgres(store.engine):
        return int(worker_is_embedded(store.settings))
    with store.engine.connect() as connection:
        return len(connection.execute(text(_LOCKS.format(_WORKERS))).all())


class SoleWorker:
    """On SQLite there is one worker, which has all."""

    lost = False

    def renew(self) -> None:
        pass

    def balance(self, projects: Collection[int], resting: Collection[int]) -> set[int]:
        return {SWEEP, *projects}


class Leases:
    def __init__(self, store: Store) -> None:
        self._engine, self._held, self._next_balance = store.engine, set[int](), 0.0
        self._session: Any = None
        # A worker that has lost its leases must not finish a round that another has begun again.
        store.commit_only_if(lambda: self._ask("SELECT 1"))

    @property
    def lost(self) -> bool:
        return self._session is None or self._session.closed

    def renew(self) -> None:
        """Join the workers, with no project yet."""
        # Not from the pool, which would replace a broken connection in silence.
        dialect, self._held = self._engine.dialect, set()
        _, options = dialect.create_connect_args(self._engine.url)
        try:
            self._session = dialect.connect(**options, autocommit=True)
        except dialect.loaded_dbapi.Error as error:
            raise postgres_failure(error) from None
        for name, value in _KEEPALIVES.items():
            self._ask(f"SELECT set_config('tcp_keepalives_{name}', '{value}', false)")
        self._ask(f"SELECT pg_advisory_lock({_WORKERS}, pg_backend_pid())")

    def balance(self, projects: Collection[int], resting: Collection[int]) -> set[int]:
        """Take free projects up to an even share, and let resting ones beyond it go. Returns those that are held."""
        for gone in self._held - {SWEEP, *projects}:
            self._release(gone)
        if self._next_balance <= time.monotonic():
            self._next_balance = time.monotonic() + _BALANCE_SECONDS
            share = math.ceil(len(projects) / len(self._ask(_LOCKS.format(_WORKERS))))
            for surplus in sorted(self._held & set(resting))[: max(0, len(self._held - {SWEEP}) - share)]:
                self._release(surplus)
            for free in sorted({SWEEP, *projects}.difference(self._ask(_LOCKS.format(_PROJECTS)))):
                wanted = free == SWEEP or len(self._held - {SWEEP}) < share
                if wanted and self._ask(f"SELECT pg_try_advisory_lock({_PROJECTS}, {free})")[0]:
                    self._held.add(free)
        return set(self._held)

    def _release(self, project: int) -> None:
        self._ask(f"SELECT pg_advisory_unlock({_PROJECTS}, {project})")
        self._held.remove(project)

    def _ask(self, query: str) -> list[Any]:
        if self.lost:
            raise Unavailable("This worker is not connected to PostgreSQL yet.")
        try:
            return [value for (value,) in self._session.execute(query)]
        except self._engine.dialect.loaded_dbapi.Error as error:
            self._session.close()
            raise postgres_failure(error) from None
