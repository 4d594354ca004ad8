"""The store's format, and the connection that readers and the writer share.

`chunks.sqlite` is in WAL mode, so a reader sees one committed state and never waits.

- `meta`: `format`, which must equal `FORMAT`; `state`, which is new whenever chunks change;
  `largest`, the most rows that the current files have had; and `postings`, their checksum.
- `files`: every file that some asker's rules admitted by its path. One that is left out for its
  size or text has a `reason`, and has chunks only if an asker's `ask_include` named it. A file's
  chunks have consecutive ids from `first_chunk`. `keys` (int64) and `lengths` (int32) repeat a
  figure of each, little-endian, so that a catalog reads this table alone. A path has at most
  one current version. The others have in `retired` the time when they stopped being so.
- `chunks`: text and metadata. `names` is JSON: a `Chunk`'s `defines`, `types` and `symbols`.
- `structures`: for each file that has chunks, its imports and its record; see `structure`.
- `postings`: FTS5 over each chunk's terms, under the chunk's id; see `terms`. It keeps no copy of
  them, so they are worked out again from the chunk when it is deleted.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from hayfork.semantic.chunking.passages import PASSAGE_VERSION
from hayfork.semantic.store.terms import MARKS, TERMS_VERSION
from hayfork.system.errors import HayforkError, unwritable
from hayfork.system.readonly import connect_read_only, database_uri
from hayfork.system.sandbox import refuses_writing

FILE_NAME = "chunks.sqlite"
# Raise it when the tables change, or what selection, chunking, roles or terms make of a file.
# 1: first layout.  2: chunks have their symbols, and postings no text; notebooks; more scripts.
# 3: retired versions of files, and checksums.  4: no secrets.
# 5: definitions as navigation finds them; more languages and encodings.
# 6: a chunk's names are JSON; no mark for undecoded bytes; test blocks in more languages.
# 7: no HTTP archives, and no .NET settings with credentials.
# 8: structures.
FORMAT_VERSION = 8
FORMAT = f"hayfork chunks {FORMAT_VERSION}, passages {PASSAGE_VERSION}, {TERMS_VERSION}"
SCHEMA = f"""
CREATE TABLE meta (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE files (
    id INTEGER PRIMARY KEY, retired INTEGER NOT NULL, checksum BLOB NOT NULL,
    path BLOB NOT NULL, stamp INTEGER NOT NULL,
    digest BLOB NOT NULL, reason TEXT NOT NULL, language TEXT NOT NULL, role INTEGER NOT NULL,
    name_words INTEGER NOT NULL, first_chunk INTEGER NOT NULL,
    keys BLOB NOT NULL, lengths BLOB NOT NULL, UNIQUE (path, digest)
);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER NOT NULL,
    start_line INTEGER NOT NULL, end_line INTEGER NOT NULL, kind TEXT NOT NULL,
    symbol TEXT NOT NULL, names BLOB NOT NULL, text TEXT NOT NULL
);
CREATE TABLE structures (
    first_chunk INTEGER PRIMARY KEY, imports BLOB NOT NULL, record BLOB NOT NULL
);
CREATE VIRTUAL TABLE postings USING fts5(
    terms, tokenize = "ascii tokenchars '{MARKS}'", columnsize = 0, content = ''
);
-- Fewer and larger merges, which halves the time of a first reading.
INSERT INTO postings (postings, rank) VALUES ('automerge', 16), ('hashsize', 16000000);
CREATE VIRTUAL TABLE occurrences USING fts5vocab(postings, instance);
INSERT INTO meta VALUES ('format', '{FORMAT}'), ('state', randomblob(16)), ('largest', 0);
"""
NEW_STATE = "UPDATE meta SET value = randomblob(16) WHERE name = 'state'"
KEY_BYTES = 8
_BUSY_SECONDS = 30
# Errors that do not mean damage: a rebuilt store would fail in the same way.
_OUTSIDE_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class StoreDamagedError(HayforkError):
    """The store is missing, damaged or of another format. `ChunkStore.reset` mends that."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"the semantic index cannot be read ({cause}); run `hayfork index --semantic`"
        )


class ChunkDatabase:
    """For one thread at a time. It follows the file when another process replaces it."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self.is_damaged = False  # it has raised StoreDamagedError

    def paths(self, *, retired_too: bool = False) -> set[str]:
        """Every file that is known, whether indexed or left out."""
        with self.transaction() as database:
            rows = database.execute("SELECT path FROM files WHERE ? OR NOT retired", [retired_too])
            try:
                return {os.fsdecode(path) for (path,) in rows}
            except TypeError as error:
                raise StoreDamagedError(error) from error

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextlib.contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[sqlite3.Connection]:
        """All that is read inside comes from one state. An inner one joins the outer."""
        with self._translated_errors():
            if self._connection and self._connection.in_transaction:
                yield self._connection
            else:
                with self._begin(begin) as database:
                    yield database

    def _begin(self, begin: str) -> sqlite3.Connection:
        database = self._connect()
        database.execute(begin)
        found = database.execute("SELECT value FROM meta WHERE name = 'format'").fetchone()
        if found != (FORMAT,):
            self.close()
            raise StoreDamagedError("it has another format")
        return database

    def _connect(self) -> sqlite3.Connection:
        try:
            inode = self._file.stat().st_ino
        except OSError as error:
            raise StoreDamagedError(error.strerror) from error
        if self._connection is None or inode != self._inode:
            self.close()
            self._inode = inode
            self._connection = sqlite3.connect(
                database_uri(str(self._file.absolute()), "rw"),
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            # A power cut can then lose the last commits, which stamps notice, and nothing more.
            try:
                self._connection.execute("PRAGMA synchronous = NORMAL")
            except sqlite3.OperationalError:
                if not refuses_writing(self._file.parent):
                    raise
                self.close()
                path = str(self._file.absolute())
                self._connection = connect_read_only(
                    path, sqlite3.Connection, check_same_thread=False
                )
        return self._connection

    @contextlib.contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except StoreDamagedError:
            self.is_damaged = True
            raise
        # SQLite's message quotes a damaged schema, which need not be text.
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            self.close()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _OUTSIDE_FAULTS:
                self.is_damaged = True
                raise StoreDamagedError(error) from error
            raise unwritable(self._file, error) from error
