"""The first look: a rough score for every file, which chooses those that are worth a closer one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.question import Question
from hayfork.semantic.ranking import targets, tuning
from hayfork.semantic.ranking.filters import allowed_files
from hayfork.semantic.ranking.fusion import Mask, Places, Scores, above_lowest, best_of, relative
from hayfork.semantic.ranking.lexical import Words
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.roles import Role
from hayfork.semantic.store.catalog import ChunkCatalog
from hayfork.semantic.store.snapshot import Searchable

# A chunk half as good as the best counts for a sixteenth of it.
_NEIGHBOUR_POWER = 4
_MAJOR_FILES, _MINOR_FILES = 100, 10  # the latter for tests, and again for the other kinds


class Meaning(Protocol):
    """Cosines between one query and a tree's vectors: NaN wherever a vector is missing."""

    def chunk_scores(self) -> NDArray[np.float32]:
        """One for each of the catalog's chunks."""

    def file_scores(self) -> NDArray[np.float32]:
        """One for each of its files, against the file's document vector."""

    def segment_scores(self, keys: NDArray[np.int64]) -> NDArray[np.float32]:
        """A row for each key and a column for each of `ParsedQuery.spans`: the best segment's."""


@dataclass(frozen=True, slots=True)
class Survey:
    """Arrays cover the whole catalog. Scores by words have a row for the title and the text."""

    words: Words
    allowed: Mask  # for each file, as is the next: whether the filters admit it
    is_major: Mask  # it is of a kind that the question is about
    leading: Mask  # scores are relative to the best of these files
    shares: Scores  # how much of each file's score comes from meaning
    chunk_words: Scores
    file_words: Scores
    good_chunks: Scores  # for each file, how many it has
    name_words: Scores
    folder_words: Scores
    by_words: Scores  # for each file, as is the next
    by_meaning: Scores
    cosines: Scores  # for each chunk
    file_cosines: Scores
    references: targets.References
    pointers: dict[str, Scores]  # for each chunk
    rough: Scores  # for each file; 0 if nothing speaks for it

    def best_files(self, catalog: ChunkCatalog, limit: int) -> Places:
        """The best major files, and the tests and documents that may lead to them."""
        is_test = catalog.roles == Role.TEST
        groups = [
            (self.is_major & self.allowed, max(limit, _MAJOR_FILES)),
            (~self.is_major & self.allowed, limit),
            (is_test, _MINOR_FILES),
            (~self.is_major & ~is_test, _MINOR_FILES),
        ]
        chosen = [best_of(self.rough * among, count, catalog.paths) for among, count in groups]
        return np.unique(np.concatenate(chosen))


def survey_of(
    snapshot: Searchable, question: Question, query: ParsedQuery, meaning: Meaning | None
) -> Survey | None:
    """None if the filters admit no file."""
    catalog = snapshot.catalog
    if not (allowed := allowed_files(catalog, question)).any():
        return None
    wanted = [Role.SOURCE, *query.roles, *([Role.TEST] if question.include_tests else [])]
    is_major, starts = np.isin(catalog.roles, wanted), catalog.starts[:-1]
    leading = major if (major := allowed & is_major).any() else allowed

    # The title and the whole text are scored apart, so a long text cannot outweigh the title.
    words = Words(snapshot, [query.title_weights, dict(query.details)], is_major)
    chunk_words = relative(words.of_chunks(), leading[catalog.files])
    file_words, name_words = relative(words.of_files(), leading), words.of_paths(words.in_names)
    folder_words = relative(words.of_paths(words.in_folders), leading)
    of_chunks = relative(chunk_words.sum(axis=0), leading[catalog.files])
    good = relative(np.log1p(np.add.reduceat(of_chunks**_NEIGHBOUR_POWER, starts)), leading)
    by_words = np.maximum.reduceat(of_chunks, starts) + relative(file_words.sum(axis=0), leading)
    by_words += tuning.GOOD_CHUNKS * good
    by_words += tuning.FILE_NAME * relative(name_words.sum(axis=0), leading) * words.name_shares()
    by_words += tuning.FOLDER * folder_words.max(axis=0)
    by_words = relative(by_words, leading)

    share = _semantic_share(question, query)
    cosines, file_cosines = np.full(len(catalog.ids), np.nan), np.full(len(starts), np.nan)
    if meaning and share:
        cosines, file_cosines = meaning.chunk_scores().astype(float), meaning.file_scores()
    best_cosines = np.fmax.reduceat(cosines, starts)
    file_cosines = np.where(np.isnan(file_cosines), best_cosines, file_cosines)
    if query.is_broad:  # no one chunk answers it
        cosines, best_cosines = file_cosines[catalog.files], file_cosines
    # With few vectors the best match is seldom good, so their weight grows with their coverage.
    share *= 1 - float(np.isnan(cosines[leading[catalog.files]]).mean())
    has_vectors = ~np.isnan(best_cosines)
    shares = np.where(has_vectors, share, 0)
    mixed = best_cosines + tuning.DOCUMENT_VECTOR * (file_cosines - best_cosines)
    by_meaning = relative(above_lowest(mixed, has_vectors), leading)

    references = targets.find_references(snapshot, query)
    pointers = {
        "definition": targets.definitions(snapshot, query),
        "traceback": references.traceback,
        "path": references.paths,
        "quote": targets.quotes(snapshot, query),
        "overview": targets.overviews(snapshot, query),
    }
    rough = (1 - shares) * by_words + shares * by_meaning
    rough += tuning.POINTER * sum(np.maximum.reduceat(each, starts) for each in pointers.values())
    return Survey(
        words, allowed, is_major, leading, shares, chunk_words, file_words, good, name_words,
        folder_words, by_words, by_meaning, cosines, file_cosines, references, pointers, rough,
    )  # fmt: skip


def _semantic_share(question: Question, query: ParsedQuery) -> float:
    """The share of the score that comes from meaning. A missing weight is 1 minus the other."""
    semantic, lexical = question.semantic_weight, question.lexical_weight
    if semantic is None:
        usual = tuning.REPORT_SEMANTIC_SHARE if query.details else 0.5
        semantic = usual if lexical is None else 1 - lexical
    total = semantic + (1 - semantic if lexical is None else lexical)
    return {"lexical": 0.0, "fast": 1.0}.get(question.profile, semantic / total)
