"""The user's cache of embeddings, by model and content, shared by every tree and branch.

One SQLite file, `<cache>/embeddings/cache.sqlite`, whose `user_version` is the format's. A row's
`data` is the float32 vector, a TQ-MSE code for each segment if those were made, then 8 bytes of
XXH3 checksum.
"""

import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from hayfork.models.interface import ModelIdentity
from hayfork.models.vectors import CODE_VERSION
from hayfork.models.vectors.quantizer import Codes, Quantizer, Vectors
from hayfork.system import make_private_folder, open_private
from hayfork.system.paths import cache_folder
from hayfork.system.readonly import connect_read_only
from hayfork.system.sandbox import refuses_writing

_log = logging.getLogger("hayfork")

# 1: first layout.  2: the same, but with no vectors of secrets.
# 3: a row may have no segments. A file of version 2 is taken over as it is.
FORMAT_VERSION = 3
_USER_VERSION, _VERSION_2 = FORMAT_VERSION << 8 | CODE_VERSION, 2 << 8 | CODE_VERSION
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS embeddings (model TEXT, key INTEGER, used_day INTEGER, data BLOB);
    CREATE UNIQUE INDEX IF NOT EXISTS by_key ON embeddings (model, key);
    CREATE INDEX IF NOT EXISTS by_use ON embeddings (used_day);
    PRAGMA user_version = {_USER_VERSION};
    COMMIT;
"""
_CHECKSUM_BYTES = 8
_BUSY_SECONDS = 2.0
_EVICTED_AT_ONCE = 64
_USED_BYTES = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_LISTED = "model = ? AND key IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, slots=True, eq=False)
class Embedded:
    """All that is kept of one passage."""

    key: int
    vector: Vectors
    segments: Codes  # none, unless they were asked for


class EmbeddingCache:
    """Never raises: what cannot be read is a miss, and what cannot be written is made again."""

    def __init__(self, model: ModelIdentity, max_bytes: int) -> None:
        self._path = Path(cache_folder(), "embeddings", "cache.sqlite")
        self._model, self._max_bytes = model, max_bytes
        self._code_bytes = Quantizer(model.dimensions).code_bytes
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._lock = threading.Lock()

    def get(self, keys: Sequence[int]) -> list[Embedded]:
        rows, listed = [], (self._model.fingerprint, str(list(keys)))
        with self._forgiving():
            database, today = self._database(), _today()
            query = f"SELECT key, used_day, data FROM embeddings WHERE {_LISTED}"
            rows = database.execute(query, listed).fetchall()
            if any(day < today for _, day, _ in rows):
                with database:
                    update = f"UPDATE embeddings SET used_day = ? WHERE {_LISTED}"
                    database.execute(update, (today, *listed))
        return [
            self._unpacked(key, data[:-_CHECKSUM_BYTES])
            for key, _, data in rows
            if data[-_CHECKSUM_BYTES:] == _checksum(key, data[:-_CHECKSUM_BYTES])
        ]

    def put(self, embedded: Sequence[Embedded]) -> None:
        rows = []
        for each in embedded:
            data = each.vector.astype("<f4").tobytes() + each.segments.tobytes()
            data += _checksum(each.key, data)
            rows.append((self._model.fingerprint, each.key, _today(), data))
        with self._forgiving(), self._database() as database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)", rows)
            oldest = "SELECT rowid FROM embeddings ORDER BY used_day, rowid LIMIT ?"
            evict = f"DELETE FROM embeddings WHERE rowid IN ({oldest})"
            while database.execute(_USED_BYTES).fetchone()[0] > self._max_bytes:
                if not database.execute(evict, [_EVICTED_AT_ONCE]).rowcount:
                    break

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _unpacked(self, key: int, data: bytes) -> Embedded:
        vector = np.frombuffer(data, "<f4", self._model.dimensions)
        segments = np.frombuffer(data, np.uint8, offset=vector.nbytes)
        return Embedded(key, vector, segments.reshape(-1, self._code_bytes))

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (OSError, sqlite3.OperationalError) as error:  # full, read-only or busy
                _log.info("the cache in %s cannot be used now: %s", self._path, error)
                self._disconnect()
            except sqlite3.DatabaseError as error:
                _log.info("the cache in %s is damaged, so it is deleted: %s", self._path, error)
                with contextlib.suppress(OSError):
                    self._discard()

    def _database(self) -> sqlite3.Connection:
        if not self._path.exists():
            make_private_folder(self._path.parent)
            os.close(open_private(self._path, os.O_CREAT))
        inode = self._path.stat().st_ino
        if self._connection and inode == self._inode:
            return self._connection
        self._disconnect()
        if refuses_writing(self._path.parent):
            path = str(self._path)
            database = connect_read_only(path, sqlite3.Connection, check_same_thread=False)
        else:
            database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)
        self._connection, self._inode = database, inode
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version in (0, _VERSION_2):
            database.executescript(_SCHEMA)
        elif version != _USER_VERSION:
            self._discard()
            return self._database()
        database.execute("PRAGMA synchronous = NORMAL")
        return database

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _discard(self) -> None:
        self._disconnect()
        for suffix in ("-wal", "-shm", ""):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)


def _checksum(key: int, data: bytes) -> bytes:
    return xxhash.xxh3_64_digest(data, key % (1 << 64))


def _today() -> int:
    return int(time.time() // 86400)
