"""The one writer: brings the index up to date with the tree, and keeps its segments few."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hayfork.grep.index.arrays import NO_IDS, ids_of, mask_of, padded
from hayfork.grep.index.build import Budget, build_segments
from hayfork.grep.index.builder import BLOCKS_PER_SIZE
from hayfork.grep.index.paths import Ids
from hayfork.grep.index.segment import Segment
from hayfork.grep.index.sharing import rewritten_files, shared_layers
from hayfork.grep.index.snapshot import Layer, Snapshot
from hayfork.grep.live.listing import Listed
from hayfork.grep.live.tree import Tree
from hayfork.system.errors import HayforkError
from hayfork.system.files import lstat

# A segment's weight is its files plus blocks. The overlay is the segment that is kept only in
# memory. It is rebuilt with every edit, so it stays small.
_OVERLAY_WEIGHT = 512
_SMALL_WEIGHT = BLOCKS_PER_SIZE // 4
_MAX_SMALL_SEGMENTS = 6
# Fewer files than this are read again without a look at other worktrees' indexes.
_FILES_WORTH_SHARING = 100
# A large file is reread only after a pause that grows with its size. A growing log would otherwise
# be read, and its segment written, again for every line.
_LARGE_FILE_BYTES = 1 << 20
_REREAD_BYTES_PER_SECOND = 200_000
_MAX_REST_SECONDS = 3600
# Larger builds take turns, so that a server's trees keep to `max_memory` and `max_cpu` together.
_LARGE_BUILD_FILES, _TURN_SECONDS = 2000, 0.2
_building = threading.Lock()

Progress = Callable[[int, int], None]  # files done, and in all


@dataclass(frozen=True, slots=True)
class Tally:
    files: int = 0  # that belong in the index
    indexed: int = 0
    read: int = 0  # by the latest update
    shared: int = 0  # of those, how many another worktree's index already held


@dataclass(frozen=True, slots=True)
class Update:
    ended_ns: int
    phase: str  # "initial" for a first build, "stale_check" on opening one, then "watch"
    changed: int
    added: int
    deleted: int
    walk_ms: float
    update_ms: float
    total_ms: float


class Writer:
    """Only one thread at a time may call it."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._monitor = tree, tree.monitor
        self.tally = Tally()
        self.position = 0  # in the monitor's journal, at the latest update
        self.listing_error: str | None = None
        self.due = math.inf  # when an update is needed even if nothing changes
        self._rest_until: dict[int, float] = {}  # by path id
        self._has_loaded = self._has_built = False

    def load(self) -> str | None:
        """Open the stored segments. Returns what was wrong with them, if anything."""
        segments, fault = self._tree.store.load()
        snapshot, paths = Snapshot(), self._tree.paths
        for segment in segments:
            snapshot = snapshot.plus(segment, paths.add(segment.paths.tobytes()), len(paths))
        self._monitor.settle(snapshot, NO_IDS)
        self._has_loaded = bool(segments)
        return fault

    def update(
        self, on_progress: Progress, *, everything: bool = True,
        on_listed: Callable[[], object] | None = None,
    ) -> Update:  # fmt: skip
        """Index the changes that finished before this call. `on_progress` may raise to stop.

        Without `everything`, large files that keep changing wait until `due`. `on_listed` is called
        once the folders are watched, and before any file is opened.
        """
        tree, monitor = self._tree, self._monitor
        began = time.monotonic()
        phase = "watch" if self._has_built else "stale_check" if self._has_loaded else "initial"
        monitor.sweep(tree.descriptor)
        monitor.begin_update()
        if phase == "stale_check" and monitor.watcher:
            self._watch_indexed_folders()
        listed = self._extend_watches()
        if listed.error and not listed.files.any():
            raise HayforkError(f"ripgrep cannot list {tree.site.root}: {listed.error}")
        self.listing_error, tree.has_warnings = listed.error, bool(listed.warnings)
        if on_listed:
            on_listed()
        changed, unsure = monitor.claim()
        self.position = monitor.position
        wanted = padded(listed.files, len(changed), False)

        snapshot = monitor.snapshot
        doubted = ids_of(wanted & unsure)
        with monitor.locked():
            rules = monitor.folders.ignore_files()  # which may themselves be ignored
        in_use = monitor.guard(np.union1d(doubted[snapshot.holds(doubted)], rules))
        unchanged = snapshot.unchanged(doubted, tree.paths, tree.descriptor)
        unchanged &= ~np.isin(doubted, in_use)
        if phase == "stale_check" and not monitor.has_sure_stamps:
            unchanged &= ~np.isin(doubted, rewritten_files(snapshot, tree.descriptor, tree.paths))
        stale = np.union1d(ids_of(wanted & changed), doubted[~unchanged]).astype(np.int32)
        held = padded(snapshot.indexed, len(wanted), False)
        unwanted = ids_of(~wanted & (changed | unsure | held))
        snapshot = snapshot.without(np.concatenate((stale, unwanted)))
        monitor.settle(snapshot, np.concatenate((doubted[unchanged], unwanted)))
        monitor.unwanted = ~wanted

        walk_ms = 1000 * (time.monotonic() - began)
        stale = self._without_resting(stale, everything)
        # A file that is open for writing stays out of the index, so each search reads it.
        stale = stale[~np.isin(stale, monitor.guard(stale, again=True))]
        reread, deleted = int(held[stale].sum()), int(held[unwanted].sum())
        total = int(np.count_nonzero(wanted))
        read = len(stale)
        done = total - read

        def advance(files: int) -> None:
            nonlocal done
            done = min(done + files, total)
            self.tally = Tally(total, done, read)
            on_progress(done, total)

        advance(0)
        self._commit()
        budget = Budget.within(tree.site.settings, total)
        with _turn_to_build(advance) if read > _LARGE_BUILD_FILES else contextlib.nullcontext():
            if read > _FILES_WORTH_SHARING or phase == "initial":
                stale = self._share(stale, advance)
            if len(stale):
                overlay = [layer.live_ids() for layer in self._layers(stored=False)]
                self._index(np.concatenate([*overlay, stale]), budget, advance)
                self._rest_large_files(stale)
        if len(crowded := self._crowded_files()):
            # Each thread would leave a small segment of its own, to be merged again.
            self._index(crowded, replace(budget, threads=1), lambda _: advance(0))
        indexed = int(np.count_nonzero(monitor.snapshot.indexed))
        self.tally = Tally(total, indexed, read, read - len(stale))
        self._has_built = True
        total_ms = 1000 * (time.monotonic() - began)
        added, timings = read - reread, (walk_ms, total_ms - walk_ms, total_ms)
        return Update(time.time_ns(), phase, reread, added, deleted, *timings)

    def flush(self) -> None:
        """Store the overlay, so that the next start need not read its files again."""
        snapshot = self._monitor.snapshot
        if self._layers(stored=False):
            layers = tuple(
                layer if self._is_stored(layer) else self._stored(layer)
                for layer in snapshot.layers
            )
            self._monitor.settle(replace(snapshot, layers=layers), NO_IDS)
        self._commit()

    def _extend_watches(self) -> Listed:
        """Watch the folders that ripgrep enters, and no others."""
        monitor, listing = self._monitor, self._tree.indexable
        listed = listing.current(for_writer=True)
        position, waiting = monitor.position, set(listed.unwatched)
        monitor.unwatch(set(listed.skipped))  # ignored since the index was stored
        while waiting:
            waiting |= monitor.watch(waiting.pop()) - listed.skipped
        if monitor.position != position:
            listed = listing.current(for_writer=True)
            monitor.unwatch(set(listed.skipped))  # ignored, but made after the first walk
        return listed

    def _watch_indexed_folders(self) -> None:
        """Only a walk that follows the watches can be trusted, so this guess saves a whole one."""
        paths = self._tree.paths
        known, waiting = set(paths.split(np.unique(paths.described()[0]))), {b""}
        while waiting:
            waiting |= self._monitor.watch(waiting.pop()) & known

    def _without_resting(self, stale: Ids, everything: bool) -> Ids:
        """Leave out the large files that were read a short while ago; ripgrep searches them."""
        now = time.monotonic()
        self._rest_until = {i: end for i, end in self._rest_until.items() if end > now}
        resting = np.isin(stale, [] if everything else list(self._rest_until))
        self.due = min((self._rest_until[i] for i in stale[resting].tolist()), default=math.inf)
        return stale[~resting]

    def _rest_large_files(self, tried: Ids) -> None:
        """Delay the next read of each large file, even one that grew and was not indexed."""
        tree = self._tree
        if not self._has_built:
            tried = tried[~self._monitor.snapshot.holds(tried)]
        for path_id, path in zip(tried.tolist(), tree.paths.split(tried), strict=True):
            with contextlib.suppress(OSError):
                if (size := lstat(tree.root + b"/" + path).st_size) > _LARGE_FILE_BYTES:
                    rest = min(size / _REREAD_BYTES_PER_SECOND, _MAX_REST_SECONDS)
                    self._rest_until[path_id] = time.monotonic() + rest

    def _share(self, stale: Ids, advance: Callable[[int], None]) -> Ids:
        """Take what other worktrees have indexed, and return the files that are left."""
        tree, missing = self._tree, mask_of(stale, len(self._tree.paths))
        root = str(tree.site.root)
        for layer in shared_layers(tree.store, root, tree.descriptor, tree.paths, missing, advance):
            self._add(layer)
        self._commit()
        return ids_of(missing)

    def _index(self, ids: Ids, budget: Budget, advance: Callable[[int], None]) -> None:
        """Read the files again. That is how segments are merged too: the tree is the source."""
        tree = self._tree

        def adopt(segment: Segment) -> None:
            layer = Layer(segment, tree.paths.add(segment.paths.tobytes()))
            self._add(self._stored(layer) if layer.weights()[1] > _OVERLAY_WEIGHT else layer)

        build_segments(
            tree.descriptor, tree.paths, ids, budget, on_segment=adopt, on_progress=advance
        )

    def _add(self, layer: Layer) -> None:
        snapshot = self._monitor.snapshot.plus(layer.segment, layer.path_ids, len(self._tree.paths))
        self._monitor.settle(snapshot, layer.live_ids())
        self._commit()

    def _crowded_files(self) -> Ids:
        """The live files of segments to merge: mostly tombstones, or small and too many."""
        stored = self._layers(stored=True)
        merged = [layer for layer in stored if layer.is_mostly_dead()]
        weighed = [(layer.weights()[0], layer) for layer in stored if layer not in merged]
        small = [row for row in weighed if row[0] < _SMALL_WEIGHT]
        if len(small) > _MAX_SMALL_SEGMENTS:
            small.sort(key=lambda row: row[0])
            merged += [layer for _, layer in small[: len(small) - _MAX_SMALL_SEGMENTS // 2]]
        if merged:
            merged += self._layers(stored=False)
        return np.sort(np.concatenate([NO_IDS, *(layer.live_ids() for layer in merged)]))

    def _layers(self, *, stored: bool) -> list[Layer]:
        return [
            layer for layer in self._monitor.snapshot.layers if self._is_stored(layer) == stored
        ]

    def _is_stored(self, layer: Layer) -> bool:
        return self._tree.store.holds(layer.segment)

    def _stored(self, layer: Layer) -> Layer:
        return Layer(self._tree.store.save(layer.segment), layer.path_ids)

    def _commit(self) -> None:
        self._tree.store.commit([layer.segment for layer in self._monitor.snapshot.layers])


@contextlib.contextmanager
def _turn_to_build(advance: Callable[[int], None]) -> Iterator[None]:
    while not _building.acquire(timeout=_TURN_SECONDS):
        advance(0)  # which raises if the work is to stop
    try:
        yield
    finally:
        _building.release()
