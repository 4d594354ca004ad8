"""The files and chunks of one state of the store, as arrays."""

import os
import sqlite3
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.roles import Role
from hayfork.semantic.store.schema import KEY_BYTES, StoreDamagedError
from hayfork.semantic.store.terms import file_name


class Postings(NamedTuple):
    chunks: NDArray[np.intp]  # places in the catalog, rising
    counts: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class ChunkCatalog:
    """Immutable. The same object is handed out until the store's chunks change."""

    state: bytes
    # For each file that has chunks:
    paths: list[str]
    languages: list[str]
    needs_include: list[bool]  # it is left out, unless `ask_include` names it
    roles: NDArray[np.intp]
    name_words: NDArray[np.intp]
    file_lengths: NDArray[np.float64]  # in terms
    starts: NDArray[np.intp]  # file `i` has the chunks from `starts[i]` up to `starts[i + 1]`
    # For each chunk:
    ids: NDArray[np.int64]  # rising, and never reused
    keys: NDArray[np.int64]  # of its passage
    files: NDArray[np.intp]
    lengths: NDArray[np.int32]
    stored_ids: NDArray[np.int64]  # of all the chunks in the store, the retired ones too
    source: "ChunkCatalog | None" = None  # the whole store's, if this is a part of it
    known_postings: dict[str, Postings] = field(default_factory=dict)
    known_imports: dict[int, set[int]] = field(default_factory=dict)

    @property
    def whole(self) -> "ChunkCatalog":
        return self.source or self

    @cached_property
    def files_by_stem(self) -> dict[str, list[int]]:
        """By their names in lower case, without extensions. A package's entry has its folder's."""
        files: dict[str, list[int]] = {}
        for file, path in enumerate(self.paths):
            files.setdefault(file_name(path).lower(), []).append(file)
        return files

    def only(self, keep: list[bool]) -> "ChunkCatalog":
        """What the catalog would be if the store held just the files that are marked."""
        if all(keep):
            return self
        files = np.array(keep)
        chunks, counts = files[self.files], np.diff(self.starts)[files]
        return ChunkCatalog(
            self.state, list(compress(self.paths, keep)), list(compress(self.languages, keep)),
            list(compress(self.needs_include, keep)), self.roles[files], self.name_words[files],
            self.file_lengths[files], np.concatenate([[0], counts.cumsum()]), self.ids[chunks],
            self.keys[chunks], np.repeat(np.arange(len(counts)), counts), self.lengths[chunks],
            self.stored_ids, source=self,
        )  # fmt: skip


def load_catalog(database: sqlite3.Connection, state: bytes) -> ChunkCatalog:
    rows = database.execute(
        "SELECT path, language, reason, role, name_words, first_chunk, keys, lengths FROM files "
        "WHERE length(keys) AND NOT retired ORDER BY first_chunk"
    ).fetchall()
    retired = database.execute("SELECT first_chunk, length(keys) FROM files WHERE retired")
    columns = zip(*rows, strict=True) if rows else [()] * 8
    paths, languages, reasons, roles, name_words, firsts, keys, lengths = columns
    try:
        counts = np.array([len(each) // KEY_BYTES for each in keys], np.intp)
        starts = np.concatenate([[0], counts.cumsum()])
        files = np.repeat(np.arange(len(rows)), counts)
        chunk_lengths = np.frombuffer(b"".join(lengths), "<i4")
        ids = np.arange(len(files)) + (np.array(firsts, np.int64) - starts[:-1])[files]
        others = [np.arange(first, first + size // KEY_BYTES) for first, size in retired]
        return ChunkCatalog(
            state=state,
            paths=[os.fsdecode(path) for path in paths],
            languages=list(languages),
            needs_include=list(map(bool, reasons)),
            roles=np.array([Role(role) for role in roles], np.intp),
            name_words=np.array(name_words, np.intp),
            file_lengths=np.bincount(files, chunk_lengths).astype(np.float64),
            starts=starts,
            ids=ids,
            keys=np.frombuffer(b"".join(keys), "<i8"),
            files=files,
            lengths=chunk_lengths,
            stored_ids=np.sort(np.concatenate([ids, *others])) if others else ids,
        )
    except (TypeError, ValueError) as error:
        raise StoreDamagedError(error) from error
