"""One transaction's changes to the store.

A file's version that is replaced or gone is retired, not deleted. Its chunks and postings stay, so
when the same text is back at the same path, as after a switch of branches, one row is updated.
Checksums show stored data to be intact before it is reused or copied.
"""

import os
import sqlite3
import time

import xxhash

from hayfork.semantic.store.rows import CHUNK_COLUMNS, Rows, chunk_of, terms_of
from hayfork.semantic.store.schema import KEY_BYTES, NEW_STATE, StoreDamagedError

# Retired postings are read and skipped by every question, so there must not be many.
_RETIRED_PER_PATH = 3
# The store may be this many times the largest that the tree has been, which fits any two branches.
_GROWTH = 2
_SIZE = f"1 + length(keys) / {KEY_BYTES}"  # in rows

_OF_FILE = f"""
SELECT CAST(
    hex(path) || ' ' || hex(digest) || ' ' || reason || ' ' || language || ' ' || role || ' '
    || name_words || ' ' || first_chunk || ' ' || hex(keys) || ' ' || hex(lengths) AS BLOB
), CAST((
    SELECT group_concat(
        id || ' ' || file || ' ' || start_line || ' ' || end_line || ' ' || kind || ' ' || symbol
        || ' ' || names || ' ' || text
    ) FROM chunks WHERE id >= first_chunk AND id < first_chunk + length(keys) / {KEY_BYTES}
) AS BLOB), CAST((
    SELECT hex(imports) || ' ' || hex(record) FROM structures
    WHERE structures.first_chunk = files.first_chunk AND length(keys)
) AS BLOB) FROM files WHERE id = ?
"""
# The tables in which FTS5 keeps `postings`, and the schema, which says how it splits terms.
_OF_POSTINGS = (
    "SELECT id, CAST(block AS BLOB) FROM postings_data",
    "SELECT 0, CAST(group_concat(segid || ' ' || hex(term) || ' ' || pgno) AS BLOB) "
    "FROM postings_idx",
    "SELECT 0, CAST(k || ' ' || v AS BLOB) FROM postings_config",
    "SELECT 0, CAST(sql AS BLOB) FROM sqlite_master",
)


class Transaction:
    """Postings are written last, since FTS5 flushes a segment if other writes come between."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.has_changed_postings = False
        query = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence"
        self._next_id: int = database.execute(query).fetchone()[0]
        self._added: dict[int, str] = {}  # terms, by the chunk's id
        self._inserted: list[str] = []
        self._has_changed_chunks = False

    def insert(self, rows: Rows) -> None:
        database, first = self.database, self._next_id
        self._next_id += len(rows.chunks)
        file = database.execute(
            "INSERT INTO files VALUES (NULL, 0, x'', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [os.fsencode(rows.path), *rows.file, first, rows.keys, rows.lengths],
        ).lastrowid
        assert file
        database.executemany(
            "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [(number, file, *chunk) for number, chunk in enumerate(rows.chunks, first)],
        )
        if rows.chunks:
            database.execute("INSERT INTO structures VALUES (?, ?, ?)", [first, *rows.structure])
        checksum = file_checksum(database, file)
        database.execute("UPDATE files SET checksum = ? WHERE id = ?", [checksum, file])
        self._added.update(enumerate(rows.terms, first))
        self._inserted.append(rows.path)
        self._has_changed_chunks |= bool(rows.chunks)

    def retire(self, path: str) -> None:
        query = "SELECT id, length(keys) FROM files WHERE path = ? AND NOT retired"
        for file, keys_bytes in self.database.execute(query, [os.fsencode(path)]).fetchall():
            update = "UPDATE files SET retired = ? WHERE id = ?"
            self.database.execute(update, [time.time_ns(), file])
            self._has_changed_chunks |= bool(keys_bytes)

    def restore(self, path: str, digest: bytes, stamp: int) -> bool:
        """For a path with no current version. False unless one with this digest is retired."""
        query = "SELECT id, checksum, length(keys) FROM files WHERE path = ? AND digest = ?"
        if not (row := self.database.execute(query, [os.fsencode(path), digest]).fetchone()):
            return False
        file, checksum, keys_bytes = row
        self._require_intact(file, checksum)
        self.database.execute("UPDATE files SET retired = 0, stamp = ? WHERE id = ?", [stamp, file])
        self._has_changed_chunks |= bool(keys_bytes)
        return True

    def forget(self, path: str) -> None:
        """Delete every version."""
        query = "SELECT id FROM files WHERE path = ?"
        for (file,) in self.database.execute(query, [os.fsencode(path)]).fetchall():
            self._delete(file)

    def finish(self) -> None:
        if self._inserted:
            self._make_room()
        if self._has_changed_chunks:
            self.database.execute(NEW_STATE)
        if self._added:
            self._before_changing_postings()
            insert = "INSERT INTO postings (rowid, terms) VALUES (?, ?)"
            self.database.executemany(insert, self._added.items())

    def _make_room(self) -> None:
        """What has been retired for longest goes first."""
        database = self.database
        query = "SELECT id FROM files WHERE path = ? AND retired ORDER BY retired DESC"
        for path in self._inserted:
            versions = database.execute(query, [os.fsencode(path)]).fetchall()
            for (file,) in versions[_RETIRED_PER_PATH:]:
                self._delete(file)
        query = f"SELECT total({_SIZE}), total(({_SIZE}) * (NOT retired)) FROM files"
        stored, current = database.execute(query).fetchone()
        database.execute("UPDATE meta SET value = max(value, ?) WHERE name = 'largest'", [current])
        query = "SELECT total(value) FROM meta WHERE name = 'largest'"
        if (excess := stored - _GROWTH * database.execute(query).fetchone()[0]) > 0:
            query = f"SELECT id, {_SIZE} FROM files WHERE retired ORDER BY retired"
            for file, size in database.execute(query).fetchall():
                self._delete(file)
                if (excess := excess - size) <= 0:
                    break

    def _delete(self, file: int) -> None:
        database = self.database
        query = "SELECT path, checksum, first_chunk, length(keys) FROM files WHERE id = ?"
        path, checksum, first, keys_bytes = database.execute(query, [file]).fetchone()
        # Postings are deleted by their terms, and the wrong terms would spoil other files'.
        self._require_intact(file, checksum)
        database.execute("DELETE FROM files WHERE id = ?", [file])
        if not keys_bytes:
            return
        span = first, first + keys_bytes // KEY_BYTES - 1
        query = f"SELECT {CHUNK_COLUMNS} FROM chunks WHERE id BETWEEN ? AND ? ORDER BY id"
        chunks = [chunk_of(os.fsdecode(path), each) for each in database.execute(query, span)]
        self._before_changing_postings()
        database.executemany(
            "INSERT INTO postings (postings, rowid, terms) VALUES ('delete', ?, ?)",
            enumerate(terms_of(chunks)[0], first),
        )
        database.execute("DELETE FROM chunks WHERE id BETWEEN ? AND ?", span)
        database.execute("DELETE FROM structures WHERE first_chunk = ?", [first])
        self._has_changed_chunks = True

    def _require_intact(self, file: int, checksum: object) -> None:
        if file_checksum(self.database, file) != checksum:
            raise StoreDamagedError("a file's chunks do not match their checksum")

    def _before_changing_postings(self) -> None:
        """Verify the postings first, so that the next checksum does not hide existing damage."""
        self.has_changed_postings = True
        if (recorded := recorded_postings_checksum(self.database)) is not None:
            if recorded != postings_checksum(self.database):
                raise StoreDamagedError("its postings do not match their checksum")
            self.database.execute("DELETE FROM meta WHERE name = 'postings'")


def file_checksum(database: sqlite3.Connection, file: int) -> bytes:
    """Of a row of `files` and its chunks, less the columns that change."""
    parts = database.execute(_OF_FILE, [file]).fetchone() or ()
    return xxhash.xxh3_64_digest(b"".join(filter(None, parts)))


def postings_checksum(database: sqlite3.Connection) -> bytes:
    """It takes about a millisecond for each 2,000 chunks."""
    digest = xxhash.xxh3_64()
    for query in _OF_POSTINGS:
        for number, block in database.execute(query):
            digest.update(f"{number} ".encode())
            digest.update(block or b"")
    return digest.digest()


def recorded_postings_checksum(database: sqlite3.Connection) -> object:
    """None from a change to the postings until the end of that run of writes."""
    return database.execute("SELECT max(value) FROM meta WHERE name = 'postings'").fetchone()[0]
