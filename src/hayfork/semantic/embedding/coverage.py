"""A tree's vectors at one moment, and one query's scores against them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hayfork.models.interface import Embedding
from hayfork.models.vectors.quantizer import Quantizer, Vectors
from hayfork.models.vectors.sidecar import Arrays, Streamed
from hayfork.models.vectors.table import ABSENT, Keys, Places, Scan, Stack, Table, spans
from hayfork.semantic.embedding.cache import Embedded
from hayfork.semantic.store.catalog import ChunkCatalog

_FILES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class VectorTables:
    """Everything is keyed by content, so a vector can never be taken for another text's."""

    chunks: Stack
    segments: Stack
    documents: Stack

    @classmethod
    def empty(cls, quantizer: Quantizer) -> "VectorTables":
        return cls(Stack(quantizer), Stack(quantizer), Stack(quantizer))

    def with_stored(self, arrays: Arrays | None) -> "VectorTables":
        def table(name: str) -> Table | None:
            return Table.mapped(arrays, name) if arrays else None

        return VectorTables(
            replace(self.chunks, stored=table("chunk")),
            replace(self.segments, stored=table("segment")),
            replace(self.documents, stored=table("document")),
        )

    def with_chunks(self, embedded: Sequence[Embedded], *, coded: bool) -> "VectorTables":
        if not (new := _absent_from(self.chunks, embedded)):
            return self
        keys = np.array([each.key for each in new], np.int64)
        table = self._table(keys, np.stack([each.vector for each in new]), coded)
        return replace(self, chunks=self.chunks.plus(table))

    def with_segments(self, embedded: Sequence[Embedded]) -> "VectorTables":
        if not (new := [one for one in _absent_from(self.segments, embedded) if len(one.segments)]):
            return self
        keys = np.array([each.key for each in new], np.int64)
        counts = np.array([len(each.segments) for each in new], np.uint16)
        table = Table(keys, counts, np.concatenate([each.segments for each in new]))
        return replace(self, segments=self.segments.plus(table))

    def with_documents(self, keys: Keys, vectors: Vectors, *, coded: bool) -> "VectorTables":
        return replace(self, documents=self.documents.plus(self._table(keys, vectors, coded)))

    def without_codes(self) -> "VectorTables":
        """For a tree that has become small enough to be exact. Segments are always codes."""
        return VectorTables(
            self.chunks.without_codes(), self.segments, self.documents.without_codes()
        )

    def _table(self, keys: Keys, vectors: Vectors, coded: bool) -> Table:
        return Table.of(keys, self.chunks.quantizer.encode(vectors) if coded else vectors)


def _absent_from(stack: Stack, embedded: Sequence[Embedded]) -> list[Embedded]:
    places = stack.locate(np.array([each.key for each in embedded], np.int64))
    return list(compress(embedded, places == ABSENT))


@dataclass(frozen=True, eq=False)
class Coverage:
    """Where the tables hold the vectors of a catalog's chunks and files."""

    tables: VectorTables
    catalog: ChunkCatalog
    wants_segments: bool

    @cached_property
    def chunk_places(self) -> Places:
        return self.tables.chunks.locate(self.catalog.keys)

    @cached_property
    def missing(self) -> Places:
        """The positions in the catalog of the chunks that have no vector."""
        return np.flatnonzero(self.chunk_places == ABSENT)

    @property
    def embedded(self) -> int:
        return len(self.catalog.keys) - len(self.missing)

    @cached_property
    def segment_places(self) -> Places:
        return self.tables.segments.locate(self.catalog.keys)

    @cached_property
    def unfinished(self) -> Places:
        """As `missing`, with the chunks that lack segments if those are wanted."""
        if not self.wants_segments:
            return self.missing
        return np.flatnonzero((self.chunk_places == ABSENT) | (self.segment_places == ABSENT))

    @property
    def finished(self) -> int:
        return len(self.catalog.keys) - len(self.unfinished)

    def lacking(self, *, segments: bool) -> Places:
        """What matters to a question, which may have no use for segments."""
        return self.unfinished if segments else self.missing

    @cached_property
    def document_keys(self) -> Keys:
        """A document vector is a sum over chunks, so its key is the sum of their keys."""
        return np.add.reduceat(self.catalog.keys, self.catalog.starts[:-1])

    @cached_property
    def document_places(self) -> Places:
        return self.tables.documents.locate(self.document_keys)

    def new_documents(self) -> Iterator[tuple[Keys, Vectors]]:
        """The vectors of the files that lack one but have every chunk's."""
        starts = self.catalog.starts
        is_whole = np.minimum.reduceat(self.chunk_places, starts[:-1]) != ABSENT
        wanted = np.flatnonzero(is_whole & (self.document_places == ABSENT))
        for first in range(0, len(wanted), _FILES_AT_ONCE):
            files = wanted[first : first + _FILES_AT_ONCE]
            lengths = starts[files + 1] - starts[files]
            vectors = self.tables.chunks.vectors(self.chunk_places[spans(starts[files], lengths)])
            sums = np.add.reduceat(vectors, np.cumsum(lengths) - lengths)
            yield self.document_keys[files], sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def arrays(self, *, coded: bool) -> dict[str, NDArray[Any] | Streamed]:
        """For a sidecar: the catalog's vectors, and no others."""
        tables, keys = self.tables, self.catalog.keys
        return {
            **tables.chunks.arrays("chunk", keys, coded=coded),
            **tables.segments.arrays("segment", keys, coded=True),
            **tables.documents.arrays("document", self.document_keys, coded=coded),
        }


@dataclass(frozen=True, slots=True)
class QueryScores:
    """The ranking's `Meaning`, for one tree or for those of a `JoinedSnapshot` in its order."""

    trees: Sequence[tuple[Coverage, Scan]]
    query: Embedding

    def chunk_scores(self) -> NDArray[np.float32]:
        return np.concatenate([
            each.tables.chunks.scores(each.chunk_places, self.query.vector, scan)
            for each, scan in self.trees
        ])  # fmt: skip

    def file_scores(self) -> NDArray[np.float32]:
        return np.concatenate([
            each.tables.documents.scores(each.document_places, self.query.vector, scan)
            for each, scan in self.trees
        ])  # fmt: skip

    def segment_scores(self, keys: Keys) -> NDArray[np.float32]:
        tables = (coverage.tables.segments for coverage, _ in self.trees)
        scores = [each.best_scores(each.locate(keys), self.query.segments) for each in tables]
        return np.asarray(np.fmax.reduce(scores))
