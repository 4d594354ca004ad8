"""The snapshots of several trees, read as if one store held them all.

Word rarity and file length are then measured over all the trees, so scores need no adjusting.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.chunking.records import Chunk
from hayfork.semantic.store.catalog import ChunkCatalog, Postings
from hayfork.semantic.store.snapshot import ChunkSnapshot, Column
from hayfork.semantic.store.terms import FOLDER, path_terms


class JoinedSnapshot:
    """A prefix leads from the common folder to a tree, and is empty or ends in a slash."""

    def __init__(self, snapshots: Sequence[ChunkSnapshot], prefixes: Sequence[str]) -> None:
        self._snapshots, self._prefixes = snapshots, prefixes
        catalogs = [each.catalog for each in snapshots]
        self._first_chunks = np.cumsum([0, *(len(each.ids) for each in catalogs)])
        self._first_files = np.cumsum([0, *(len(each.paths) for each in catalogs)])
        # The name of a repository says as much about its files as that of any folder.
        self._folder_terms = [
            {term for term in path_terms(f"{prefix}file").split() if term.startswith(FOLDER)}
            for prefix in prefixes
        ]
        sizes = np.concatenate([np.diff(each.starts) for each in catalogs])
        ids = np.arange(self._first_chunks[-1], dtype=np.int64)
        self.catalog = ChunkCatalog(
            state=b"".join(each.state for each in catalogs),
            paths=[
                prefix + path
                for prefix, each in zip(prefixes, catalogs, strict=True)
                for path in each.paths
            ],
            languages=list(chain.from_iterable(each.languages for each in catalogs)),
            needs_include=list(chain.from_iterable(each.needs_include for each in catalogs)),
            roles=np.concatenate([each.roles for each in catalogs]),
            name_words=np.concatenate([each.name_words for each in catalogs]),
            file_lengths=np.concatenate([each.file_lengths for each in catalogs]),
            starts=np.concatenate([[0], sizes.cumsum()]),
            ids=ids,
            keys=np.concatenate([each.keys for each in catalogs]),
            files=np.repeat(np.arange(len(sizes)), sizes),
            lengths=np.concatenate([each.lengths for each in catalogs]),
            stored_ids=ids,
        )

    def postings(self, term: str) -> Postings:
        known = self.catalog.known_postings
        if term not in known:
            each = (self._postings_in(tree, term) for tree in range(len(self._snapshots)))
            known[term] = Postings(*map(np.concatenate, zip(*each, strict=True)))
        return known[term]

    def chunks(self, ids: NDArray[np.int64]) -> list[Chunk]:
        chunks = []
        for number in ids.tolist():
            snapshot = self._snapshots[tree := _holder(self._first_chunks, number)]
            (chunk,) = snapshot.chunks(snapshot.catalog.ids[[number - self._first_chunks[tree]]])
            chunks.append(replace(chunk, path=self._prefixes[tree] + chunk.path))
        return chunks

    def place_of_line(self, file: int, line: int) -> int | None:
        tree = _holder(self._first_files, file)
        place = self._snapshots[tree].place_of_line(file - int(self._first_files[tree]), line)
        return None if place is None else place + int(self._first_chunks[tree])

    def structures(self, column: Column, files: NDArray[np.intp]) -> list[bytes]:
        """`files` is rising."""
        parts = np.split(files, files.searchsorted(self._first_files[1:-1]))
        each = zip(self._snapshots, parts, self._first_files, strict=False)
        return [one for tree, own, first in each for one in tree.structures(column, own - first)]

    def _postings_in(self, tree: int, term: str) -> Postings:
        if term in self._folder_terms[tree]:
            chunks = self._snapshots[tree].catalog.starts[:-1]
            counts = np.ones_like(chunks)
        else:
            chunks, counts = self._snapshots[tree].postings(term)
        return Postings(chunks + self._first_chunks[tree], counts)


def _holder(firsts: NDArray[np.intp], number: int) -> int:
    return int(firsts.searchsorted(number, "right")) - 1
