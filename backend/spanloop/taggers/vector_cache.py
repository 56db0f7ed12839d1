"""Word vectors on disk, so that a text is encoded once. Processes share it, and it is safe to delete."""

import hashlib
import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float16]

# Raise it whenever words, windows or pooling change, to leave the old vectors unused.
_RECIPE = 1


class VectorCache:
    """Holds the last `max_words` words stored, over all encoders."""

    def __init__(self, folder: Path, encoder: str, max_words: int, kind: str = "words") -> None:
        self._max_words = max_words
        self._salt = f"{_RECIPE}\0{kind}\0{_identity(encoder)}\0"
        self._lock = threading.Lock()
        self._db = sqlite3.connect(folder / "vectors.sqlite3", timeout=60, check_same_thread=False)
        # `total` counts all the words ever stored, which makes eviction a range on the primary key.
        self._db.executescript("""
            PRAGMA page_size = 16384;
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS windows (total INTEGER PRIMARY KEY, key BLOB UNIQUE, words INTEGER, data BLOB);
        """)

    def __contains__(self, window: str) -> bool:
        with self._lock:
            return bool(self._db.execute("SELECT 1 FROM windows WHERE key = ?", [self._key(window)]).fetchone())

    def get(self, window: str) -> Vectors | None:
        with self._lock:
            row = self._db.execute("SELECT words, data FROM windows WHERE key = ?", [self._key(window)]).fetchone()
        return row and np.frombuffer(row[1], dtype="<f2").reshape(row[0], -1)

    def put(self, windows: Mapping[str, Vectors]) -> None:
        newest = "(SELECT coalesce(max(total), 0) FROM windows)"
        with self._lock, self._db:
            self._db.executemany(
                f"INSERT OR IGNORE INTO windows VALUES ({newest} + :words, :key, :words, :data)",
                (
                    {"key": self._key(window), "words": len(vectors), "data": vectors.astype("<f2").tobytes()}
                    for window, vectors in windows.items()
                ),
            )
            self._db.execute(f"DELETE FROM windows WHERE total <= {newest} - ?", [self._max_words])

    def clear(self) -> None:
        with self._lock:
            self._db.executescript("DELETE FROM windows; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def _key(self, window: str) -> bytes:
        return hashlib.blake2b((self._salt + window).encode(), digest_size=16).digest()


def _identity(encoder: str) -> str:
    """A folder's weights can be replaced under the same name."""
    files = sorted(Path(encoder).iterdir()) if Path(encoder).is_dir() else []
    return repr([encoder, *((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)])
