"""One state of the store. It stays the same whatever is written, and holds up no writer."""

import os
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.chunking.records import Chunk
from hayfork.semantic.store.catalog import ChunkCatalog, Postings, load_catalog
from hayfork.semantic.store.rows import CHUNK_COLUMNS, chunk_of
from hayfork.semantic.store.schema import ChunkDatabase, StoreDamagedError
from hayfork.semantic.store.structure import is_sound

Column = Literal["imports", "record"]
_MAX_REMEMBERED_TERMS = 5000  # a bug report looks up some 400
_NOWHERE = Postings(np.zeros(0, np.intp), np.zeros(0, np.intp))


class Searchable(Protocol):
    """What ranking needs: a `ChunkSnapshot`, or several that are joined."""

    catalog: ChunkCatalog

    def postings(self, term: str) -> Postings: ...

    def chunks(self, ids: NDArray[np.int64]) -> list[Chunk]: ...

    def place_of_line(self, file: int, line: int) -> int | None: ...

    def structures(self, column: Column, files: NDArray[np.intp]) -> list[bytes]: ...


class ChunkSnapshot(ChunkDatabase):
    """For one thread. `catalog` may be replaced by a part of itself, which postings then follow."""

    def __init__(self, folder: Path, known: ChunkCatalog | None = None) -> None:
        super().__init__(folder)
        with self._translated_errors():
            database = self._begin("BEGIN")
            (state,) = database.execute("SELECT max(value) FROM meta WHERE name='state'").fetchone()
            is_known = known and state and known.state == state
            self.catalog = known if known and is_known else load_catalog(database, state)

    def postings(self, term: str) -> Postings:
        """Where a term occurs, among the catalog's chunks.

        FTS5's own `bm25()` looks up each row's length, which is ten times slower than this, and
        cannot score whole files. Nor is any query syntax involved here, so none can be injected.
        """
        known = self.catalog.known_postings
        if (found := known.get(term)) is not None:
            return found
        with self.transaction() as database:
            (listed,) = database.execute(
                "SELECT group_concat(doc, ' ') FROM occurrences WHERE term = ?", [term]
            ).fetchone()
            found = self._locate(listed) if listed and self.catalog.paths else _NOWHERE
        if len(known) > _MAX_REMEMBERED_TERMS:
            known.clear()
        known[term] = found
        return found

    def chunks(self, ids: NDArray[np.int64]) -> list[Chunk]:
        """In the order asked."""
        chunks = []
        with self.transaction() as database:
            for number in ids.tolist():
                row = database.execute(
                    f"SELECT path, {CHUNK_COLUMNS} FROM chunks JOIN files ON files.id = file "
                    "WHERE chunks.id = ?",
                    [number],
                ).fetchone()
                if row is None:
                    raise StoreDamagedError("a file refers to a missing chunk")
                chunks.append(chunk_of(os.fsdecode(row[0]), row[1:]))
        return chunks

    def place_of_line(self, file: int, line: int) -> int | None:
        """Where in the catalog the chunk with a line of a file is, if there is such a line."""
        start, stop = self.catalog.starts[file : file + 2].tolist()
        first = int(self.catalog.ids[start])
        with self.transaction() as database:
            (found,) = database.execute(
                "SELECT min(id) FROM chunks WHERE id >= ? AND id < ? AND end_line >= ?",
                [first, first + stop - start, line],
            ).fetchone()
        return None if found is None else int(start + found - first)

    def structures(self, column: Column, files: NDArray[np.intp]) -> list[bytes]:
        query = f"SELECT CAST({column} AS BLOB) FROM structures WHERE first_chunk = ?"
        starts = self.catalog.starts
        firsts, counts = self.catalog.ids[starts[files]].tolist(), starts[files + 1] - starts[files]
        with self.transaction() as database:
            found = [row[0] for first in firsts for row in database.execute(query, [first])]
            is_whole = len(found) == len(firsts) and None not in found
            if not is_whole or (column == "record" and not all(map(is_sound, found, counts))):
                raise StoreDamagedError("a file's structure is missing or damaged")
        return found

    def reasons(self) -> dict[str, str]:
        """Why files are left out for their size or text."""
        with self.transaction() as database:
            rows = database.execute(
                "SELECT path, reason FROM files WHERE reason > '' AND NOT retired"
            )
            return {os.fsdecode(path): reason for path, reason in rows}

    def _locate(self, listed: str) -> Postings:
        every = np.fromstring(listed, np.int64, sep=" ")  # rising, and once for each occurrence
        ends = np.append(np.flatnonzero(every[1:] != every[:-1]) + 1, len(every))
        ids, counts = every[ends - 1], np.diff(ends, prepend=0)
        stored, own = self.catalog.stored_ids, self.catalog.ids
        places = stored.searchsorted(ids)
        if (stored.take(places, mode="clip") != ids).any():
            raise StoreDamagedError("its word index refers to missing chunks")
        if own is stored:
            return Postings(places, counts)
        places = own.searchsorted(ids)
        is_own = own.take(places, mode="clip") == ids
        return Postings(places[is_own], counts[is_own])
