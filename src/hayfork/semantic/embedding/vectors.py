"""One model's vectors for one tree: the sidecar, and what has been added since it was written.

The sidecar is `FINGERPRINT-EXACT_CHUNKS.hf`, so askers with other models leave it alone. It holds
three tables (see `vectors.table`): "chunk", by the key of the passage; "segment", by the same
key; and "document", by the sum of a file's keys. Segments are made and kept only once the tree's
ledger says that they are wanted.
"""

import contextlib
import threading
import time
import weakref
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hayfork.models.client import ModelClient
from hayfork.models.interface import Embedder, Embedding, ModelIdentity
from hayfork.models.vectors.quantizer import Quantizer
from hayfork.models.vectors.sidecar import (
    UnusableSidecarError,
    VectorSpace,
    open_sidecar,
    write_sidecar,
)
from hayfork.models.vectors.table import ABSENT, Places
from hayfork.semantic.budget import EmbeddingBudget
from hayfork.semantic.chunking.passages import make_passage
from hayfork.semantic.embedding.cache import Embedded, EmbeddingCache
from hayfork.semantic.embedding.coverage import Coverage, VectorTables
from hayfork.semantic.roles import Role
from hayfork.semantic.store.catalog import ChunkCatalog
from hayfork.semantic.store.snapshot import ChunkSnapshot
from hayfork.system.errors import IndexBusyError, unwritable
from hayfork.system.files import stat
from hayfork.system.paths import LOCK_NAME
from hayfork.system.settings import Settings
from hayfork.system.storage import FolderLock, lock_holder
from hayfork.workspace.location import within
from hayfork.workspace.stamps import stamp_at

_OTHER_SIDECARS = 3
_REFUSAL_SECONDS = 600
_NAMED_REFUSALS = 3
_REMEMBERED_CATALOGS = 8
# Finding what is missing takes time in proportion to the tree, so a round grows with it.
_LEAST_ROUND_CHUNKS, _ROUNDS_PER_TREE = 256, 100
_CACHE_SHARE = 10  # the cache of embeddings gets a tenth of `max_cache`
_RECALLED_AT_ONCE = 2000
# The cache already keeps new vectors safe, so the sidecar is rewritten only when enough has
# changed: a fiftieth of a finished tree's vectors, or a quarter of those of one being filled.
_FINISHED_SHARE, _FILLING_SHARE, _FILLING_CHUNKS = 50, 4, 2000
# Answers are mostly source. Tests and data rank low whatever their vectors say.
_TURNS = {Role.SOURCE: 0, Role.DOCUMENT: 1, Role.TEST: 3, Role.DATA: 4}
_TURN_OF_ROLE = np.array([_TURNS.get(role, 2) for role in Role])

Paths = tuple[str, ...]  # from the root; none means the whole tree


class TreeVectors:
    """Safe to share between threads. A search keeps the coverage that it began with."""

    def __init__(
        self, folder: Path, identity: ModelIdentity, exact_chunks: int, max_cache_mb: int
    ) -> None:
        self.identity, self._exact_chunks = identity, exact_chunks
        self.fault: str | None = None  # why the sidecar that is there is not used
        self.path = folder / f"{identity.fingerprint}-{exact_chunks}.hf"
        self.budget = EmbeddingBudget(folder.parent, identity.fingerprint, identity.name)
        self._space = VectorSpace(
            identity.fingerprint, identity.dimensions, identity.context_tokens
        )
        self._quantizer = Quantizer(identity.dimensions)
        self._cache = EmbeddingCache(identity, (max_cache_mb << 20) // _CACHE_SHARE)
        weakref.finalize(self, self._cache.close)
        self._tables = VectorTables.empty(self._quantizer)
        self._coverages: list[Coverage] = []
        self._recalled = weakref.WeakKeyDictionary[ChunkCatalog, tuple[object, bool]]()
        self._stamp: tuple[int, ...] | None = None
        self._coded = False
        self._refused: dict[int, str] = {}  # why, by key; replaced, never changed
        self._refused_at = 0.0
        self._lock = threading.RLock()

    def coverage(self, catalog: ChunkCatalog) -> Coverage:
        wants_segments = self.budget.ledger().wants_segments
        with self._lock:
            was_coded, self._coded = self._coded, len(catalog.whole.keys) > self._exact_chunks
            if self._coded and not was_coded:
                # Reload the sidecar, whose codes were unused while the tree was smaller.
                self._stamp = None
            self._follow_sidecar()
            if not self._coded and any(table.is_coded for table in self._tables.chunks.tables):
                self._tables = self._tables.without_codes()
            known = [
                each
                for each in self._coverages[-_REMEMBERED_CATALOGS:]
                if each.tables is self._tables
                and each.catalog.whole is catalog.whole
                and each.wants_segments == wants_segments
            ]
            if not (found := next((each for each in known if each.catalog is catalog), None)):
                self._coverages = [*known, found := Coverage(self._tables, catalog, wants_segments)]
            return found

    def recall_missing(self, catalog: ChunkCatalog, *, segments: bool = True) -> Coverage:
        """Take from the cache whatever is missing, unless that has just been tried."""
        if time.monotonic() - self._refused_at > _REFUSAL_SECONDS:
            self._refused = {}
        while True:  # again if the sidecar is replaced meanwhile, which drops what was added
            coverage = self.coverage(catalog)
            stored, thorough = coverage.tables.chunks.stored, segments and coverage.wants_segments
            if self._recalled.get(catalog) in ((stored, thorough), (stored, True)):
                return coverage
            keys = catalog.keys[coverage.lacking(segments=segments)]
            self._recall(sorted(set(keys.tolist())), coverage.wants_segments)
            self._add_documents(catalog)
            self._recalled[catalog] = stored, thorough

    def pending(self, coverage: Coverage, *, segments: bool = True) -> Places:
        """The chunks that are to be embedded, less those that the model has lately refused."""
        places = coverage.lacking(segments=segments)
        return places[~np.isin(coverage.catalog.keys[places], list(self._refused))]

    def refusals(self, coverage: Coverage, snapshot: ChunkSnapshot) -> tuple[str, ...]:
        """A note that names the chunks that the model refused, if there are any."""
        catalog, reasons = coverage.catalog, self._refused
        places = coverage.missing[np.isin(catalog.keys[coverage.missing], list(reasons))]
        if not len(places):
            return ()
        chunks = snapshot.chunks(catalog.ids[places[:_NAMED_REFUSALS]])
        names = [f"{chunk.path}:{chunk.start_line}-{chunk.end_line}" for chunk in chunks]
        if len(places) > len(names):
            names.append("...")
        return (
            f"the model refuses {len(places)} chunk(s), which are ranked by words "
            f"({', '.join(names)}): {reasons[int(catalog.keys[places[0]])]}",
        )

    def embed_within_budget(
        self, model: ModelClient, snapshot: ChunkSnapshot, settings: Settings, first: Paths = (),
        most: int | None = None,
    ) -> Generator[int]:  # fmt: skip
        """`embed_round`, charged to the tree. It ends where the budget does."""
        catalog = snapshot.catalog
        embedded, chunks = self.coverage(catalog).finished, len(catalog.keys)
        most = self.budget.ledger().affordable(settings, most or chunks)
        spent, own = model.spent_seconds, time.thread_time()
        with contextlib.closing(self.embed_round(model, snapshot, first, most)) as batches:
            for size in batches:
                embedded, seconds = embedded + size, model.spent_seconds - spent
                if seconds:  # what came from the cache is free
                    self.budget.record(embedded, chunks, seconds + time.thread_time() - own, size)
                yield size
                if self.budget.ledger().affordable(settings, size) < size:
                    return
                spent, own = model.spent_seconds, time.thread_time()

    def embed_round(
        self, embedder: Embedder, snapshot: ChunkSnapshot, first: Paths = (),
        most: int | None = None,
    ) -> Generator[int]:  # fmt: skip
        """Embed some of what is missing, the most useful first. Yields the size of each batch.

        This is the only way that chunks reach an embedder, and it sends only the catalog's chunks.
        """
        assert embedder.identity == self.identity
        catalog, step = snapshot.catalog, embedder.batch_size
        size = max(_LEAST_ROUND_CHUNKS, len(catalog.keys) // _ROUNDS_PER_TREE, step)
        coverage = self.coverage(catalog)
        places, segments = self.pending(coverage), coverage.wants_segments
        places = _most_useful_first(coverage, places, first)
        places = places[: size if most is None else min(size, most)]
        place_of = dict(zip(catalog.keys[places].tolist(), places.tolist(), strict=True))
        keys = list(place_of)
        try:
            for start in range(0, len(keys), step):
                batch = keys[start : start + step]
                # Another worktree's server may have got there first.
                found = self._recall(batch, segments)
                if wanted := [key for key in batch if key not in found]:
                    chunks = snapshot.chunks(catalog.ids[[place_of[key] for key in wanted]])
                    passages = list(map(make_passage, chunks))
                    if not segments:
                        passages = [replace(each, segments=()) for each in passages]
                    self._keep(wanted, embedder.embed_documents(passages), segments)
                yield len(batch)
        finally:
            self._add_documents(catalog)

    def save(self, catalog: ChunkCatalog, *, thrifty: bool, is_held: bool = False) -> None:
        """The caller must hold the vectors' lock. Other askers' vectors are kept too."""
        if not self._is_worth_saving(catalog, thrifty=thrifty, is_held=is_held):
            return
        try:
            arrays = self.coverage(catalog.whole).arrays(coded=self._coded)
            write_sidecar(self.path, self._space, arrays)
        except OSError as error:
            raise unwritable(self.path.parent, error) from error
        with self._lock:
            # What was added meanwhile is in the cache, and is recalled from there.
            self._tables, self._stamp = VectorTables.empty(self._quantizer), None
            self._follow_sidecar()

    def drop_others(self, keep: int) -> None:
        """Delete other models' sidecars, except the `keep` newest."""
        others = {*self.path.parent.glob("*.hf")} - {self.path, self.path.with_name(LOCK_NAME)}
        with contextlib.suppress(OSError):
            for old in sorted(others, key=lambda file: -stat(file).st_ctime)[keep:]:
                old.unlink()

    def save_in_turn(self, catalog: ChunkCatalog, *, is_held: bool = False) -> None:
        """Save, unless a build is running and will do so. `is_held`: embedding has stopped."""
        folder = self.path.parent
        is_due = self._is_worth_saving(catalog, thrifty=True, is_held=is_held)
        if is_due and not lock_holder(folder):
            with contextlib.suppress(IndexBusyError), FolderLock(folder, "another Hayfork"):
                self.save(catalog, thrifty=True, is_held=is_held)
                self.drop_others(keep=_OTHER_SIDECARS)

    def _is_worth_saving(self, catalog: ChunkCatalog, *, thrifty: bool, is_held: bool) -> bool:
        coverage = self.coverage(catalog.whole)
        table = coverage.tables.chunks.stored
        if table and table.is_coded != self._coded:
            return True
        stored = len(table.keys) if table else 0
        is_unsaved = coverage.chunk_places >= stored
        if coverage.tables.segments.added:
            segments = coverage.tables.segments.stored
            is_unsaved |= coverage.segment_places >= (len(segments.keys) if segments else 0)
        unsaved = int(is_unsaved.sum())
        if not thrifty:
            return bool(unsaved) or stored > coverage.embedded
        if not is_held and len(self.pending(self.coverage(catalog))):
            return unsaved > max(stored // _FILLING_SHARE, _FILLING_CHUNKS)
        return max(unsaved, stored - coverage.embedded) > stored // _FINISHED_SHARE

    def _recall(self, keys: Sequence[int], segments: bool) -> set[int]:
        """Add what the cache has of these, and return the keys that need no more."""
        found: set[int] = set()
        for start in range(0, len(keys), _RECALLED_AT_ONCE):
            embedded = self._cache.get(keys[start : start + _RECALLED_AT_ONCE])
            self._add(embedded, segments)
            found.update(each.key for each in embedded if len(each.segments) or not segments)
        return found

    def _keep(self, keys: Sequence[int], embeddings: Sequence[Embedding], segments: bool) -> None:
        embedded = []
        for key, made in zip(keys, embeddings, strict=True):
            if made.refusal:
                with self._lock:
                    self._refused = self._refused | {key: made.refusal}
                    self._refused_at = time.monotonic()
            else:
                embedded.append(Embedded(key, made.vector, self._quantizer.encode(made.segments)))
        self._cache.put(embedded)
        self._add(embedded, segments)

    def _add(self, embedded: Sequence[Embedded], segments: bool) -> None:
        with self._lock:
            tables = self._tables.with_chunks(embedded, coded=self._coded)
            self._tables = tables.with_segments(embedded) if segments else tables

    def _add_documents(self, catalog: ChunkCatalog) -> None:
        """For each file whose chunks all have vectors."""
        for keys, vectors in self.coverage(catalog).new_documents():
            with self._lock:
                self._tables = self._tables.with_documents(keys, vectors, coded=self._coded)

    def _follow_sidecar(self) -> None:
        """Another process may have replaced it, or damaged it."""
        if (stamp := stamp_at(self.path)) == self._stamp:
            return
        arrays, self._stamp, self.fault = None, stamp, None
        try:
            arrays = open_sidecar(self.path, self._space)
        except UnusableSidecarError as error:
            self.fault = f"the stored vectors {error}"
        self._tables = self._tables.with_stored(arrays)


def _most_useful_first(coverage: Coverage, places: Places, first: Paths) -> Places:
    """Chunks with no vector at all; of those the paths asked about; then by the kind of file, and
    then what was read last."""
    catalog, has_vector = coverage.catalog, coverage.chunk_places[places] != ABSENT
    is_elsewhere = ~np.array(list(map(within(*first), catalog.paths)), np.bool_)
    files = catalog.files[places]
    turns = _TURN_OF_ROLE[catalog.roles[files]]
    return places[np.lexsort((-places, turns, is_elsewhere[files], has_vector))]
