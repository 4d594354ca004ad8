"""The evidence that words give: BM25 of chunks, functions and files, and of their names."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hayfork.semantic.ranking import tuning
from hayfork.semantic.ranking.fusion import Mask, Places, Scores
from hayfork.semantic.store import terms
from hayfork.semantic.store.snapshot import Searchable

_NOWHERE = np.zeros(0, np.intp)


class Occurrences(NamedTuple):
    """A row for each term in each holder, such as a chunk or a file, sorted in that order."""

    terms: Places
    holders: Places
    counts: Scores

    def within(self, owners: Places) -> "Occurrences":
        """The same in larger holders. `owners` has each holder's, rising, or -1 to leave it out."""
        holders = owners[self.holders]
        is_kept = holders >= 0
        terms, holders, counts = self.terms[is_kept], holders[is_kept], self.counts[is_kept]
        starts = np.flatnonzero(np.diff(terms, prepend=-1) | np.diff(holders, prepend=-1))
        return Occurrences(terms[starts], holders[starts], np.add.reduceat(counts, starts))

    def plus(self, other: "Occurrences", count: float) -> "Occurrences":
        """With each row of `other` counted so many times. The rows are sorted again."""
        keys = np.concatenate([each.terms << 32 | each.holders for each in (self, other)])
        keys, rows = np.unique(keys, return_inverse=True)
        counts = np.bincount(rows, np.append(self.counts, [count] * len(other.terms)), len(keys))
        return Occurrences(keys >> 32, keys & 0xFFFFFFFF, counts.astype(np.float64))

    def rarities_within(self, owners: Places) -> Scores:
        """For each row, from 0 to 1: how rare its term is among the holders of the same owner."""
        own = owners[self.holders]
        sizes, pairs = np.bincount(owners)[own], self.terms * (owners[-1] + 1) + own
        return relative_rarity(np.bincount(pairs)[pairs], sizes)


class Words:
    """Where some terms occur in a tree. Each row of weights gives a row of scores.

    Rarity is counted over the whole catalog, so filters do not change what a word is worth.
    """

    def __init__(
        self, snapshot: Searchable, rows: Sequence[Mapping[str, float]], is_major: Mask
    ) -> None:
        """`is_major` marks the files of the kinds that the question is about."""
        catalog = self._catalog = snapshot.catalog
        self._terms = list(dict.fromkeys(term for row in rows for term in row))
        self.weights = np.array([[row.get(term, 0.0) for term in self._terms] for row in rows])
        self._snapshot, self._is_major = snapshot, is_major
        self.in_chunks, self.in_symbols = self._in_field(""), self._in_field(terms.SYMBOL)
        self.in_names = self._in_field(terms.FILE_NAME).within(catalog.files)
        self.in_files = self.in_chunks.within(catalog.files).plus(self.in_names, tuning.NAME_WORDS)
        self.in_folders = self._in_field(terms.FOLDER).within(catalog.files)
        self.chunk_rarities = rarity_of(self._holder_counts(self.in_chunks), len(catalog.ids))

    def _in_field(self, mark: str) -> Occurrences:
        found = [self._snapshot.postings(mark + term) for term in self._terms]
        return Occurrences(
            np.arange(len(found)).repeat([len(each.chunks) for each in found]),
            np.concatenate([_NOWHERE, *(each.chunks for each in found)]),
            np.concatenate([np.zeros(0), *(each.counts for each in found)]),
        )

    def _holder_counts(self, found: Occurrences, counted: Mask | None = None) -> Scores:
        weights = None if counted is None else counted[found.holders]
        return np.bincount(found.terms, weights, len(self._terms)).astype(np.float64)

    def file_rarities(self, found: Occurrences) -> Scores:
        """Among the major files: a word that fills the tests may still single out one source."""
        return rarity_of(self._holder_counts(found, self._is_major), self._is_major.sum())

    def scores(
        self, found: Occurrences, rarities: Scores, damping: Scores, factors: Scores | float = 1
    ) -> Scores:
        """BM25, with a column for each holder. `factors` are for the rows of `found`."""
        worth = factors * found.counts / (found.counts + damping[found.holders])
        rows = ((weights * rarities)[found.terms] * worth for weights in self.weights)
        return np.array([np.bincount(found.holders, row, len(damping)) for row in rows], np.float64)

    def of_chunks(self) -> Scores:
        lengths = self._catalog.lengths
        return self.scores(self.in_chunks, self.chunk_rarities, damping(lengths, *tuning.CHUNK))

    def of_files(self) -> Scores:
        of_files = damping(self._catalog.file_lengths, *tuning.FILE)
        return self.scores(self.in_files, self.file_rarities(self.in_files), of_files)

    def of_paths(self, found: Occurrences) -> Scores:
        """For `in_names` or `in_folders`. A word that one file alone has there counts 1."""
        rarities = relative_rarity(self._holder_counts(found, self._is_major), self._is_major.sum())
        return self.scores(found, rarities, np.zeros(len(self._catalog.paths)))

    def path_rarities(self, among: Mask) -> Scores:
        """From 0 to 1: how few of those files have each term in their paths."""
        counts = sum(self._holder_counts(each, among) for each in (self.in_names, self.in_folders))
        return relative_rarity(np.minimum(counts, among.sum()), among.sum())

    def name_shares(self) -> Scores:
        """For each file, the share of its name's words that are among the terms."""
        counts = np.bincount(self.in_names.holders, minlength=len(self._catalog.paths))
        return np.minimum(counts / np.maximum(self._catalog.name_words, 1), 1)

    def coverage(self, found: Occurrences, holders: int) -> Scores:
        """The share of the first row's words that each holder has, by their rarity."""
        worth = (self.weights[0] == 1) * self.file_rarities(self.in_files)
        worth *= self._holder_counts(self.in_files) > 0
        return np.bincount(found.holders, worth[found.terms], holders) / (float(worth.sum()) or 1)


def rarity(snapshot: Searchable, term: str) -> float:
    return float(rarity_of(len(snapshot.postings(term).chunks), len(snapshot.catalog.ids)))


def rarity_of(holders: ArrayLike, total: ArrayLike) -> Scores:
    rarities: Scores = np.log(np.add(total, 1) / np.add(holders, 0.5))
    return rarities


def relative_rarity(holders: ArrayLike, total: ArrayLike) -> Scores:
    """About 1 for a term that has one holder."""
    return rarity_of(holders, total) / rarity_of(1, np.add(total, 1))


def damping(lengths: NDArray[Any], k1: float, b: float) -> Scores:
    dampings: Scores = k1 * (1 - b + b * lengths / float(lengths.mean()))
    return dampings
