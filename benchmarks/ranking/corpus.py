"""A tree indexed in this process, with its vectors taken from the user's cache where possible."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.ranking.packages import check_out
from hayfork.models.client import ModelClient
from hayfork.models.interface import Embedding, Passage
from hayfork.models.vectors.quantizer import Quantizer
from hayfork.semantic.embedding.coverage import Coverage, QueryScores
from hayfork.semantic.embedding.vectors import TreeVectors
from hayfork.semantic.indexing.feed import WalkingFeed
from hayfork.semantic.indexing.indexer import Indexer, Need
from hayfork.semantic.question import Hit, Question
from hayfork.semantic.ranking.query import ParsedQuery, parse_query
from hayfork.semantic.ranking.search import search
from hayfork.semantic.roles import Role
from hayfork.semantic.selection import Rules
from hayfork.semantic.store.schema import FORMAT
from hayfork.semantic.store.snapshot import ChunkSnapshot
from hayfork.system.programs import ripgrep
from hayfork.system.settings import load_settings
from hayfork.workspace.location import TreeLocation


@functools.cache
def model() -> ModelClient:
    return ModelClient(load_settings(max_cpu=100))


@functools.cache
def embed_query(query: ParsedQuery) -> Embedding:
    return model().embed_query(Passage(query.text, segments=query.spans))


@functools.cache
def _rerank(query: str, texts: tuple[str, ...]) -> list[float]:
    return model().rerank(query, texts)


def rerank(query: str, texts: Sequence[str]) -> list[float]:
    return _rerank(query, tuple(texts))


@functools.cache
def corpus_at(root: Path, commit: str, indexes: Path, name: str) -> "Corpus":
    """Its index is kept for the next run, and starts as a copy of the last commit's."""
    folder = indexes / f"{name}-{commit[:8]}"
    if not (mark := folder / "format").exists() or mark.read_text() != FORMAT:
        if commit:
            check_out(commit, root)
        others = sorted(indexes.glob(f"{name}-*/format"), key=lambda each: each.stat().st_mtime)
        if commit and others and not folder.exists():
            shutil.copytree(others[-1].parent, folder, ignore=shutil.ignore_patterns("format"))
        indexer = Indexer(TreeLocation(root, folder), WalkingFeed(root, ripgrep()), cores=1)
        indexer.keep_only(indexer.with_view(Rules(), Need(), lambda view: view.wanted))
        indexer.close()
        mark.write_text(FORMAT)
    return Corpus(TreeLocation(root, folder).semantic_folder)


class Corpus:
    def __init__(self, folder: Path) -> None:
        self._folder, self.snapshot = folder, ChunkSnapshot(folder)
        self.coverage = functools.cache(self._embed)

    def _embed(self, only_source: bool = False) -> Coverage:
        settings, catalog = load_settings(), self.snapshot.catalog
        vectors = TreeVectors(
            self._folder, model().identity, settings.exact_chunks, settings.max_cache
        )
        vectors.budget.want_segments()
        is_needed = (catalog.roles[catalog.files] == Role.SOURCE) | (not only_source)
        while is_needed[vectors.pending(vectors.recall_missing(catalog))].any():
            sum(vectors.embed_round(model(), self.snapshot))
        vectors.save(catalog, thrifty=False)
        return vectors.coverage(catalog)

    def meaning(self, query: ParsedQuery, only_source: bool = False) -> QueryScores:
        return QueryScores([(self.coverage(only_source), Quantizer.scores)], embed_query(query))

    def ask(self, text: str, profile: str, reranker=None, **options) -> list[Hit]:
        query, question = parse_query(text), Question(text, profile=profile, **options)
        meaning = None if profile == "lexical" else self.meaning(query)
        return search(self.snapshot, question, query, meaning, reranker)
