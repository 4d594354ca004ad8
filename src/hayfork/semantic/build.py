"""Building a tree's whole semantic index in the foreground."""

import contextlib
from collections.abc import Callable

from hayfork.models.client import ModelClient
from hayfork.models.interface import Embedder, ModelUnavailableError
from hayfork.semantic.asking import walker
from hayfork.semantic.budget import BUILDER
from hayfork.semantic.embedding.vectors import TreeVectors
from hayfork.semantic.indexing.indexer import Indexer, Need
from hayfork.semantic.indexing.view import View
from hayfork.semantic.question import SemanticReport
from hayfork.semantic.trees import Part
from hayfork.system.errors import IndexBusyError
from hayfork.system.settings import Settings
from hayfork.system.storage import FolderLock, lock_holder
from hayfork.system.users import usable_cores
from hayfork.workspace.location import TreeLocation

# A server holds the lock only while it saves.
_LOCK_SECONDS = 10.0

OnStage = Callable[[str, int, int], object]  # "reading" or "embedding"; done; in all


def build(
    location: TreeLocation, settings: Settings, cluster: str | None, report: OnStage
) -> SemanticReport:
    """A server goes on answering meanwhile, and leaves the embedding to this.

    It ignores the budget and the pause, since the user asked for it. Unlike a question, it drops
    the stored files that its settings do not admit.
    """
    whole = Part(location, [location.root])
    indexer = Indexer(location, walker(whole), usable_cores() * settings.max_cpu // 100)
    rules = whole.rules(settings, None)
    need = Need(on_progress=lambda *counts: report("reading", *counts))
    with contextlib.closing(indexer), contextlib.ExitStack() as cleanup:
        embedder: Embedder = ModelClient(settings)
        if cluster is not None:
            from hayfork.models.cluster.embedder import ClusterEmbedder

            embedder = cleanup.enter_context(ClusterEmbedder(cluster, settings))
        indexer.keep_only(indexer.with_view(rules, need, lambda view: view.wanted))
        location.divided_mark.unlink(missing_ok=True)
        with FolderLock(location.vectors_folder, BUILDER, _LOCK_SECONDS):
            try:
                return indexer.with_view(
                    rules, need, lambda view: _embed_all(location, view, embedder, settings, report)
                )
            except ModelUnavailableError as error:
                advice = "`hayfork ask` ranks by words meanwhile. Run this again to continue"
                raise ModelUnavailableError(f"{str(error).rstrip('.')}. {advice}") from error


def _embed_all(
    location: TreeLocation, view: View, embedder: Embedder, settings: Settings, report: OnStage
) -> SemanticReport:
    if view.unread:
        owner = lock_holder(location.semantic_folder) or "another process"
        raise IndexBusyError(f"{owner} is stuck writing to {location.semantic_folder}; end it")
    catalog, total = view.snapshot.catalog, len(view.snapshot.catalog.keys)
    vectors = TreeVectors(
        location.vectors_folder, embedder.identity, settings.exact_chunks, settings.max_cache
    )
    before = vectors.recall_missing(catalog).finished
    while len(vectors.pending(coverage := vectors.coverage(catalog))):
        report("embedding", done := coverage.finished, total)
        vectors.budget.record(done, total)
        for size in vectors.embed_round(embedder, view.snapshot):
            report("embedding", done := done + size, total)
        vectors.save(catalog, thrifty=True)
    vectors.save(catalog, thrifty=False)
    vectors.drop_others(keep=0)
    vectors.budget.record(coverage.finished, total)
    return SemanticReport(
        files=len(catalog.paths),
        left_out=len(view.left_out()),
        chunks=total,
        embedded=coverage.finished - before,
        model=embedder.identity.name,
        index_bytes=sum(
            p.stat().st_size for p in location.semantic_folder.rglob("*") if p.is_file()
        ),
        notes=vectors.refusals(coverage, view.snapshot),
    )
