"""From the views of one tree or several to an answer: vectors, ranking and notes."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hayfork.models.catalog import ENGLISH_ONLY
from hayfork.models.client import ModelClient
from hayfork.models.interface import (
    LargeDownloadError,
    ModelNotReadyError,
    ModelUnavailableError,
    Passage,
)
from hayfork.models.vectors.table import Scan
from hayfork.semantic.embedding.coverage import Coverage, QueryScores
from hayfork.semantic.embedding.vectors import TreeVectors
from hayfork.semantic.indexing.view import JoinedView, View
from hayfork.semantic.notes import notes_on_files
from hayfork.semantic.question import Answer, Question
from hayfork.semantic.ranking.query import ParsedQuery, Writing
from hayfork.semantic.ranking.search import search
from hayfork.semantic.ranking.survey import Meaning
from hayfork.system.errors import HayforkError
from hayfork.system.settings import Settings
from hayfork.workspace.location import within

# The most chunks that a question waits for: to embed (about one edit), and to load from the cache
# (about one branch switch).
_EMBEDDED_ON_THE_SPOT, _RECALLED_ON_THE_SPOT = 32, 50_000
_EMBEDDED_IN_ALL_TREES = 4 * _EMBEDDED_ON_THE_SPOT
MODEL_WAIT_SECONDS = 10.0
_RERANKER_WAIT_SECONDS = 30.0
# With no vectors the model cannot help yet. This wait only finds out if it is unavailable.
_MODEL_PROBE_SECONDS = 1.0
# After this long, a question skips that check and leaves it to the server.
_LATE_SECONDS = 2.5
_ONLY_ENGLISH = (
    "the model knows only English, so it cannot match this question's meaning; ask in English, "
    "or choose a multilingual model with `hayfork setup --model`"
)


@dataclass(slots=True)
class OpenTree:
    """One tree's state while one question is answered."""

    view: View
    vectors: Callable[[ModelClient, Settings], TreeVectors]
    scan: Scan
    has_server: bool  # a server does in the background what the question does not wait for
    is_first: bool  # it had no index before
    fault: str | None  # what stops the work in the background
    embedded: int = 0
    finished: int = 0  # of those, the ones that have segments too, if the question uses any
    pending: int = 0  # chunks that should get a vector, or such segments
    hold: str = ""  # why they are not being embedded

    @property
    def has_work(self) -> bool:
        """Whether it has more to do than the next question would wait for."""
        return bool(self.view.unread) or (self.pending > _EMBEDDED_ON_THE_SPOT and not self.hold)


def answer_from(
    root: Path, view: View | JoinedView, trees: Sequence[OpenTree], question: Question,
    query: ParsedQuery, settings: Settings, began: float,
) -> Answer:  # fmt: skip
    """`view` is that of all the trees, with paths from `root`."""
    catalog, meaning = view.snapshot.catalog, None
    notes: list[str] = []
    if question.profile != "lexical" and catalog.paths:
        is_late = trees[0].has_server and time.monotonic() - began > _LATE_SECONDS
        filled = [tree for tree in trees if tree.view.snapshot.catalog.paths]
        meaning = _meaning(filled, question, query, settings, notes, is_late=is_late)
    if question.profile == "quality" and not any(tree.finished for tree in trees):
        question = replace(question, profile="balanced")
    rank = functools.partial(search, view.snapshot, question, query, meaning)
    hits, is_reranked = None, question.rerank
    if question.rerank:
        try:
            rerank = ModelClient(settings).rerank
            hits = rank(functools.partial(rerank, wait_seconds=_RERANKER_WAIT_SECONDS))
        except ModelUnavailableError as error:
            is_reranked = False
            notes.append(f"the results are not reranked: {error}")
    hits = rank() if hits is None else hits
    unread = sum(map(within(*question.paths), view.unread))
    notes[:0] = notes_on_files(root, view, question, query, hits)
    return Answer(
        str(root), tuple(hits), question.profile if meaning else "lexical", is_reranked,
        len(catalog.keys), sum(tree.embedded for tree in trees), unread, tuple(notes),
    )  # fmt: skip


def _meaning(
    trees: Sequence[OpenTree], question: Question, query: ParsedQuery, settings: Settings,
    notes: list[str], *, is_late: bool,
) -> Meaning | None:  # fmt: skip
    """The query's scores, or None if there are no usable vectors or no model."""
    model, scores = ModelClient(settings), None
    try:
        stores = [tree.vectors(model, settings) for tree in trees]
        coverages = _coverages(trees, stores, model, settings, question.profile == "quality")
        is_unknown = query.writing != Writing.ENGLISH and stores[0].identity.name in ENGLISH_ONLY
        if is_unknown:
            notes.append(_ONLY_ENGLISH)
        if is_unknown and query.writing == Writing.OTHER_SCRIPT:
            pass  # the nearest vectors would be random
        elif any(tree.embedded for tree in trees):
            has_segments = question.profile == "quality" and any(t.finished for t in trees)
            spans = query.spans if has_segments else ()
            vector = model.embed_query(Passage(query.text, segments=spans), MODEL_WAIT_SECONDS)
            scans = (tree.scan for tree in trees)
            scores = QueryScores(list(zip(coverages, scans, strict=True)), vector)
        elif not (is_late or all(tree.hold for tree in trees)):
            try:
                model.prepare(_MODEL_PROBE_SECONDS)
            except LargeDownloadError as error:
                notes.append(str(error))
            except ModelNotReadyError:
                pass
    except ModelUnavailableError as error:
        embedded, total = _counts(trees)
        notes.append(f"ranked by words alone (vectors: {embedded}/{total} chunks): {error}")
        return None
    for tree, vectors, coverage in zip(trees, stores, coverages, strict=True):
        notes += vectors.refusals(coverage, tree.view.snapshot)
        # Among several trees, only a few are worked on in the background.
        if not (tree.has_server and len(trees) == 1) and not tree.view.unread:
            with contextlib.suppress(HayforkError):  # the cache has them too
                vectors.save_in_turn(coverage.catalog)
    if any(tree.pending for tree in trees):
        faults = (each.fault for each in stores if each.fault)
        notes.append(_note_on_vectors(trees, next(faults, None)))
    return scores


def _coverages(
    trees: Sequence[OpenTree], stores: Sequence[TreeVectors], model: ModelClient,
    settings: Settings, segments: bool,
) -> list[Coverage]:  # fmt: skip
    """Load cached vectors and embed a few missing ones. Also sets each tree's counts."""

    def counted(tree: OpenTree, vectors: TreeVectors) -> Coverage:
        coverage = vectors.coverage(catalog := tree.view.snapshot.catalog)
        if len(coverage.lacking(segments=segments)) <= _RECALLED_ON_THE_SPOT:
            coverage = vectors.recall_missing(catalog, segments=segments)
        tree.embedded = coverage.embedded
        tree.finished = coverage.finished if segments else coverage.embedded
        tree.pending = len(vectors.pending(coverage, segments=segments))
        return coverage

    coverages = []
    for tree, vectors in zip(trees, stores, strict=True):
        if segments:
            vectors.budget.want_segments()
        coverages.append(counted(tree, vectors))
        tree.hold = vectors.budget.ledger().hold(settings) if tree.pending else ""
    room = _EMBEDDED_IN_ALL_TREES
    for at, (tree, vectors) in enumerate(zip(trees, stores, strict=True)):
        is_quick = 0 < tree.pending <= min(_EMBEDDED_ON_THE_SPOT, room)
        if is_quick and not (tree.is_first or tree.view.unread or tree.hold):
            room -= tree.pending
            model.prepare(MODEL_WAIT_SECONDS if _counts(trees)[0] else _MODEL_PROBE_SECONDS)
            urgent, snapshot = ModelClient(settings, urgent=True), tree.view.snapshot
            sum(vectors.embed_within_budget(urgent, snapshot, settings, most=tree.pending))
            coverages[at] = counted(tree, vectors)
    return coverages


def _counts(trees: Sequence[OpenTree]) -> tuple[int, int]:
    """The number of chunks that have vectors, and the number of all chunks."""
    total = sum(len(tree.view.snapshot.catalog.keys) for tree in trees)
    return sum(tree.embedded for tree in trees), total


def _note_on_vectors(trees: Sequence[OpenTree], fault: str | None) -> str:
    embedded, total = _counts(trees)
    state = f"vectors: {embedded}/{total} chunks ({100 * embedded // total}%)"
    if fault:
        state += f", because {fault}"
    if embedded < total:
        state += "; the rest are ranked by words" if embedded else "; ranked by words alone"
    if (finished := sum(tree.finished for tree in trees)) < embedded:
        state += f"; {finished} of them have vectors for the segments that `quality` compares"
    tree = min((each for each in trees if each.pending), key=lambda each: bool(each.hold))
    if tree.hold:
        return f"{state}. {tree.hold[0].upper()}{tree.hold[1:]}"
    if not tree.has_server:
        return f"{state}. `hayfork index --semantic` makes the vectors"
    if len(trees) > 1:
        return f"{state}. After each question, vectors are made for a few of the trees"
    return f"{state}. {tree.fault or 'They are being made in the background'}"
