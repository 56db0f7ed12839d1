"""Word vectors in a database, so that a text is encoded once. Processes share it, and it is safe to delete."""

import hashlib
import logging
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Column, Connection, Integer, LargeBinary, MetaData, Table, func, inspect, select
from sqlalchemy.exc import ProgrammingError

from spanloop.database import DamagedDatabase, begin_alone, compact, insert_or, is_postgres, open_engine
from spanloop.settings import Settings

logger = logging.getLogger(__name__)

Vectors = NDArray[np.float16]

# Raise it whenever words, windows or pooling change, to leave the old vectors unused.
_RECIPE = 1
_KEYS_A_QUERY = 500
_LOG_BYTES = 10**7  # for the write-ahead log
_ROWS = Table(
    "vectors",
    MetaData(),
    # It counts all the bytes ever stored, which makes eviction a range on the primary key.
    Column("total", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("key", LargeBinary, unique=True),
    Column("words", Integer),
    Column("checksum", BigInteger),
    Column("data", LargeBinary),
)
# Both give the space of evicted rows back promptly, which the disk budget relies on.
_SQLITE_SETUP = "PRAGMA auto_vacuum = FULL", "PRAGMA journal_mode = WAL"
_POSTGRES_SETUP = "ALTER TABLE vectors ALTER data SET STORAGE EXTERNAL, SET (autovacuum_vacuum_scale_factor = 0.01)"


def cache_place(settings: Settings) -> tuple[Path | str, int]:
    """Where the shared cache is, and its size. SQLite cannot be shared by machines."""
    url, size = settings.database_url, settings.disk_budget - settings.old_model_bytes - _LOG_BYTES
    return url.get_secret_value() if url else settings.folder("vectors") / "cache.sqlite3", size


class VectorCache:
    """Holds the last `max_bytes` that were stored, over all encoders. `place` is as for `open_engine`."""

    def __init__(self, place: Path | str | None, max_bytes: int, encoder: str, kind: str = "words") -> None:
        self._engine, self._max_bytes = open_engine(place), max_bytes
        self._file = place if isinstance(place, Path) else None
        self._salt = f"{_RECIPE}\0{kind}\0{_identity(encoder)}\0"
        self._lock = threading.Lock()
        self._opened: int | None = None  # the file's inode

    def missing(self, windows: Collection[str]) -> list[str]:
        stored = self._find(windows)
        return [window for window in windows if window not in stored]

    def get(self, windows: Collection[str]) -> dict[str, Vectors]:
        """Those that it holds."""
        found, damaged = dict[str, Vectors](), []
        for window, (words, checksum, data) in self._find(windows, "words", "checksum", "data").items():
            if isinstance(data, bytes) and checksum == _checksum(words, data):
                found[window] = np.frombuffer(data, dtype="<f2").reshape(words, -1)
            else:
                damaged.append(self._key(window))
        if damaged:
            logger.warning("%d texts in the vector cache are damaged, and are encoded again.", len(damaged))
            self._use(lambda db: [db.execute(_ROWS.delete().where(_ROWS.c.key == key)) for key in damaged])
        return found

    def put(self, windows: Mapping[str, Vectors]) -> None:
        def store(db: Connection) -> None:
            begin_alone(db, "vectors")
            total, rows = db.scalar(select(func.max(_ROWS.c.total))) or 0, []
            for window, vectors in windows.items():
                words, data = len(vectors), vectors.astype("<f2").tobytes()
                total += len(data) + min(len(data), 2048) + 128  # with the unfilled part of a page, and the index
                row = total, self._key(window), words, _checksum(words, data), data
                rows.append(dict(zip(_ROWS.c.keys(), row, strict=True)))
            db.execute(_ROWS.delete().where(_ROWS.c.total <= total - self._max_bytes))
            db.execute(insert_or(db, _ROWS).on_conflict_do_nothing(), rows)

        self._use(store)

    def clear(self) -> None:
        self._use(lambda db: db.execute(_ROWS.delete()))
        compact(self._engine, _ROWS.name)

    def _find(self, windows: Collection[str], *columns: str) -> dict[str, list[Any]]:
        by_key, query = {self._key(window): window for window in windows}, select(*_ROWS.c["key", *columns])
        keys = list(by_key)

        def find(db: Connection) -> dict[str, list[Any]]:
            return {
                by_key[key]: values
                for first in range(0, len(keys), _KEYS_A_QUERY)
                for key, *values in db.execute(query.where(_ROWS.c.key.in_(keys[first : first + _KEYS_A_QUERY])))
                if isinstance(key, bytes) and key in by_key
            }

        return self._use(find) if keys else {}

    def _use[Result](self, work: Callable[[Connection], Result]) -> Result:
        with self._lock:
            try:
                return self._transact(work)
            except DamagedDatabase, ProgrammingError:  # PostgreSQL's, for a table that was dropped
                logger.warning("The vector cache is damaged, so it starts afresh.")
                self._engine.dispose()
                if self._file and self._opened == self._inode():  # else another process has replaced it already
                    for ending in "-wal", "-shm", "":
                        Path(f"{self._file}{ending}").unlink(missing_ok=True)
                self._opened = None
                return self._transact(work)

    def _transact[Result](self, work: Callable[[Connection], Result]) -> Result:
        if self._opened != self._inode():
            self._open()
        with self._engine.begin() as db:
            return work(db)

    def _open(self) -> None:
        if self._file:
            self._engine.dispose()
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            with self._engine.begin() as db:
                for statement in _SQLITE_SETUP if self._file else ():
                    db.exec_driver_sql(statement)
                begin_alone(db, "vectors")
                if not inspect(db).has_table(_ROWS.name):
                    _ROWS.create(db)
                    if is_postgres(db):
                        db.exec_driver_sql(_POSTGRES_SETUP)
        except DamagedDatabase:
            self._opened = self._inode()
            raise
        self._opened = self._inode()

    def _inode(self) -> int:
        with suppress(FileNotFoundError):
            return self._file.stat().st_ino if self._file else 0
        return -1

    def _key(self, window: str) -> bytes:
        return hashlib.blake2b((self._salt + window).encode(), digest_size=16).digest()


def _checksum(words: object, data: bytes) -> int:
    return crc32(data, crc32(repr(words).encode()))


def _identity(encoder: str) -> str:
    """A folder's weights can be replaced under the same name."""
    files = sorted(Path(encoder).iterdir()) if Path(encoder).is_dir() else []
    return repr([encoder, *((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)])
